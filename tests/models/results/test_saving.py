"""Saving and loading fits."""

import json
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from trials import make_trial, quick_fit, tobit

from riverside.models import HierarchicalLinear, Wishart, load_fit
from riverside.models.results.storage import FORMAT, checksum

DATA = make_trial(size=30, rows=2, persistence=0.5, share=np.linspace(0.4, 0.7, 8))
DATA = DATA.assign(secret="person " + DATA["id"].astype(str), **{"pay/week": DATA["age"] % 7})
REFERENCE = Path(__file__).parents[1] / "reference"
RICH = "y ~ poly(age, 2) + center(`pay/week`) + race + C(quarter)"


@pytest.fixture(scope="module")
def fit():
    return quick_fit(tobit(site_covariates=["age"], person="id"), DATA, draws=40, tune=60)


@pytest.fixture
def path(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    return tmp_path / "fit.nc"


@pytest.mark.parametrize("include_data", [False, True])
@pytest.mark.parametrize(
    ("model", "sampler", "labels"),
    [
        (tobit(RICH, site_covariates=["race"], power=0.5), "nuts", "category"),
        (tobit("y ~ bs(age, df=4)", prior=Wishart(2, df=3), person="id"), "gibbs", str),
        (tobit("y ~ 1", pooling="complete"), "gibbs", float),
        (HierarchicalLinear("y ~ age", "treated", "site", person="id"), "nuts", int),
    ],
    ids=["terms", "gibbs", "pooled", "linear"],
)
def test_a_loaded_fit_gives_the_same_answers(model, sampler, labels, include_data, tmp_path):
    data = DATA.astype({"site": labels, "race": pd.CategoricalDtype(["c", "unused", "a", "b"])})
    fit = quick_fit(model, data, sampler=sampler, draws=30, tune=40)
    fit.save(tmp_path / "fit.nc", include_data=include_data)
    loaded = load_fit(tmp_path / "fit.nc")
    assert (loaded.model, loaded.problems) == (model, fit.problems)
    new = DATA.iloc[5:50].assign(site="new")
    pd.testing.assert_frame_equal(loaded.site_effects(), fit.site_effects(), check_exact=True)
    pd.testing.assert_frame_equal(loaded.predict_sites(new), fit.predict_sites(new))
    again = None if include_data else data.sample(frac=1, random_state=0)
    pd.testing.assert_frame_equal(loaded.reimplement(data=again), fit.reimplement())
    assert loaded.groups("county", again).tolist() == list("ABCDABCD")
    loaded.save(tmp_path / "fit.nc", include_data=include_data)  # over the file that it came from
    assert len(load_fit(tmp_path / "fit.nc", data).rows().table) == len(data)


def test_new_rows_are_coded_as_the_fitted_ones_were():
    fit = quick_fit(tobit(RICH), DATA, draws=10, tune=20)
    trial = fit.rows().trial
    few = trial.position[:3]  # too few to hold every level, or to learn the same centring
    np.testing.assert_allclose(fit.encoding.terms.matrix(DATA.iloc[few]), trial.c[:3])


def test_new_rows_may_lack_the_reference_level():
    fit = quick_fit(tobit("y ~ C(race, Treatment('b'))"), DATA, draws=10, tune=20)
    matrix = fit.encoding.terms.matrix(pd.DataFrame({"race": ["c", "a"]}))
    np.testing.assert_array_equal(matrix, [[1, 0, 1], [1, 1, 0]])


def test_arviz_opens_the_file(path):
    assert len(az.summary(az.from_netcdf(path), var_names=["site_effect"])) == 8


def test_rows_are_saved_only_on_request(fit, tmp_path):
    fit.posterior_predictive(2)
    fit.save(tmp_path / "bare.nc")
    assert all("row" not in node.dims for node in xr.load_datatree(tmp_path / "bare.nc").subtree)
    fit.save(tmp_path / "full.nc", include_data=True)
    assert "posterior_predictive" in load_fit(tmp_path / "full.nc").idata
    assert (
        b"person 17" not in (tmp_path / "full.nc").read_bytes()
    )  # a column that the model never read


def test_what_needs_rows_takes_them_again_and_checks_them(fit, path, tmp_path):
    with pytest.raises(ValueError, match="saved without them"):
        load_fit(path).check()
    DATA.iloc[::-1].to_csv(tmp_path / "again.csv")
    assert load_fit(path, pd.read_csv(tmp_path / "again.csv")).check().advice == fit.check().advice
    for other in (
        DATA.iloc[1:],
        DATA.assign(y=DATA["y"].to_numpy()[::-1]),
        DATA.assign(age=DATA["age"] + 0.01),
    ):
        with pytest.raises(ValueError, match="not the data that were fitted"):
            load_fit(path).check(other)


def test_a_failed_save_leaves_the_old_file_whole(fit, path, monkeypatch):
    def half_written(draft, content):
        draft.write_text("half")
        raise OSError(28, "The disk is full")

    before = path.read_bytes()
    monkeypatch.setattr(Path, "write_bytes", half_written)
    with pytest.raises(OSError, match=f"disk is full: .*{path.name}"):
        fit.save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_damaged_foreign_and_newer_files_are_named(fit, path):
    whole, tree = path.read_bytes(), xr.load_datatree(path)
    at = whole.index(fit.posterior["sigma"].to_numpy().tobytes())
    for content in (
        b"",
        b"site,effect\n",
        whole[: len(whole) // 2],
        whole[:at] + b"12345678" + whole[at + 8 :],
    ):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="damaged"):
            load_fit(path)
    fit.idata.to_netcdf(path)
    with pytest.raises(ValueError, match="not a fit that riverside saved"):
        load_fit(path)
    tree.attrs["riverside_format"] = FORMAT + 1
    tree.to_netcdf(path)
    with pytest.raises(ValueError, match="newer riverside"):
        load_fit(path)


@pytest.mark.parametrize("place", ["formula", "terms", "site_terms", "site_covariates"])
@pytest.mark.parametrize(
    "term", ["I(open('{}', 'w').write('x'))", "np.save('{}', age)", "C(age, [open('{}', 'w')])"]
)
def test_code_in_a_stored_formula_is_refused_and_never_run(path, place, term):
    term, tree = term.format(path.parent / "ran"), xr.load_datatree(path)
    saved = json.loads(tree.attrs["riverside_fit"])
    if place in saved["encoding"]:
        saved["encoding"][place]["right"] = term
    else:
        saved["model"][place] = f"y ~ {term}" if place == "formula" else [term]
    tree.attrs["riverside_fit"] = json.dumps(saved)
    tree.attrs["riverside_checksum"] = checksum(tree)
    tree.to_netcdf(path)
    with pytest.raises(ValueError, match=r"may use only columns|no column"):
        load_fit(path).predict_sites(DATA)
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_every_released_format_still_opens(version):
    stem = REFERENCE / f"format_{version}"
    fit, answers = (
        load_fit(stem.with_suffix(".nc")),
        pd.read_csv(stem.with_suffix(".csv"), index_col=[0, 1]),
    )
    np.testing.assert_allclose(fit.site_effects()[answers.columns], answers.loc["site_effects"])
    predicted = fit.predict_sites(fit.rows().table)[answers.columns]
    np.testing.assert_allclose(predicted, answers.loc["predict_sites"], rtol=1e-6)
    if version >= 2:
        pooled, columns = load_fit(f"{stem}_pooled.nc"), ["effect", "lower", "upper"]
        np.testing.assert_allclose(pooled.site_effects()[columns], answers.loc["pooled", columns])
        predicted = pooled.predict_sites(pd.DataFrame({"kind": list("aabb")}))
        np.testing.assert_allclose(predicted[columns], answers.loc["pooled_new", columns])


@pytest.mark.filterwarnings("ignore::riverside.models.FitWarning")
@pytest.mark.parametrize(
    "name", ["format_1", "format_2", "format_3", "format_3_design", "format_4_design"]
)
def test_a_file_of_any_format_answers_every_question(name, tmp_path):
    fit = load_fit(REFERENCE / f"{name}.nc")
    sites = fit.site_effects()
    for table in (fit.site_effects(noise=True), fit.reimplement(), fit.move_people(1)):
        assert (table["lower"] < table["upper"]).sum() == len(sites)
    assert fit.league_table()["rank"].count() == len(fit.prob_beats()) == len(sites)
    assert fit.spread()["raw_sd"] == pytest.approx(sites["experimental"].std())
    assert fit.experiment.effect == fit.average_effect()["experimental"]
    assert fit.next_site()["sd"] > 0
    assert list(fit.site_covariate_effects().index) == ["age"]
    assert len(fit.effect_checks) == 1 + len(sites) < len(fit.check().table)
    assert fit.posterior_predictive(2)["posterior_predictive"].sizes["row"] == len(fit.rows().table)
    assert "all sites" in repr(fit) and "all sites" in fit._repr_html_()
    assert fit.leave_out(exact=True, n_jobs=1)["log_score"].lt(0).all()
    assert fit.refit(pooling="complete").people.equals(fit.people)

    fit.save(tmp_path / "bare.nc", min_cell=1)
    bare = load_fit(tmp_path / "bare.nc")
    pd.testing.assert_frame_equal(bare.league_table(), fit.league_table())
    new = fit.rows().table
    pd.testing.assert_frame_equal(bare.predict_sites(new), fit.predict_sites(new))


@pytest.mark.parametrize("version", range(3, FORMAT + 1))
def test_a_stored_fit_keeps_its_design_its_scales_and_its_benchmark(version):
    fit = load_fit(REFERENCE / f"format_{version}_design.nc")
    answers = pd.read_csv(REFERENCE / f"format_{version}.csv", index_col=[0, 1])
    assert ("shared" in fit.posterior) == (version >= 4)
    assert fit.model.roles.design == {"cluster": "room", "blocks": "block", "weights": "w"}
    assert np.ptp(fit.scaling.site_scale) > 0
    assert fit.average_effect()["effect"] == pytest.approx(fit.experiment.effect)
    np.testing.assert_allclose(fit.site_effects()[answers.columns], answers.loc["design"])
    predicted = fit.predict_sites(fit.rows().table)[answers.columns]
    np.testing.assert_allclose(predicted, answers.loc["design_new"], rtol=1e-6)


def test_the_advice_on_missing_rows_works_where_no_data_can_be_passed(fit, path):
    with pytest.raises(ValueError, match=r"load_fit\(path, data=\.\.\.\)"):
        load_fit(path).next_site()
    pd.testing.assert_series_equal(load_fit(path, data=DATA).next_site(), fit.next_site())


@pytest.mark.parametrize("method", ["site_effects", "average_effect"])
def test_a_subgroup_is_never_given_the_whole_trials_effect(fit, method):
    with pytest.raises(ValueError, match="For a subgroup, fit its own rows"):
        getattr(fit, method)(data=DATA.query("age > 35"))
    assert getattr(fit, method)(data=DATA).equals(getattr(fit, method)())


def test_a_subclass_loads_where_it_is_defined_and_is_named_where_it_is_not(tmp_path):
    class Ours(HierarchicalLinear):
        pass

    path, model = tmp_path / "fit.nc", Ours("y ~ 1", "treated", "site", person="id")
    quick_fit(model, DATA, draws=10, tune=20).save(path)
    assert load_fit(path).model == model
    Ours.__name__ = "Renamed"
    with pytest.raises(ValueError, match=r"class 'Ours'.*Define or import"):
        load_fit(path)
