"""Clusters, blocks and weights, through everything that a fit can be asked."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from trials import DESIGNS, designed, linear, make_grouped, make_trial, quick_fit, tobit

from riverside.models import CostBenefit, choose_model, compare, fit_chosen, load_fit

pytestmark = pytest.mark.filterwarnings(
    "error::RuntimeWarning", "ignore::riverside.models.FitWarning", "ignore:Estimated shape"
)
DATA, STATED = designed("everything", sites=5, censor=True)
BRIEF = {"draws": 150, "tune": 150}
EFFECT = ["effect", "lower", "upper"]


@pytest.fixture(scope="module", params=[tobit, linear], ids=["tobit", "linear"])
def fit(request):
    return quick_fit(request.param(**STATED), DATA, draws=500)


@pytest.mark.parametrize("design", DESIGNS)
def test_a_tobit_is_as_sure_as_the_experiment_and_agrees_with_it(design):
    data, stated = designed(design, censor=True)
    fit = quick_fit(tobit(**stated), data, **BRIEF)
    average = fit.average_effect()
    assert abs(average["effect"] - average["experimental"]) < average["experimental_se"]
    assert 0.7 < average["sd"] / average["experimental_se"] < 1.3
    assert not fit.effect_checks["verdict"].eq("fails").any()


def test_weights_change_whose_effect_it_is():
    data = make_grouped(units=3000, censor=True)
    weighted, plain = np.average(data["truth"], weights=data["w"]), data["truth"].mean()
    average = quick_fit(tobit(weights="w"), data, **BRIEF).average_effect()
    assert abs(average["effect"] - weighted) < 2.5 * average["sd"] < abs(average["effect"] - plain)


def test_blocks_that_treat_more_people_do_not_pass_for_an_effect():
    data, stated = designed("blocks", units=300, censor=True)
    for named, right in ((stated, True), ({}, False)):
        average = quick_fit(tobit(**named), data, **BRIEF).average_effect()
        assert (abs(average["effect"] - data["truth"].mean()) < 2.5 * average["sd"]) == right


def test_the_fit_passes_its_check_and_prints_its_design(fit):
    assert not fit.check().table["verdict"].eq("fails").any()
    assert fit.site_effects()["people"].tolist() == DATA.groupby("site")["id"].nunique().tolist()
    assert all(word in repr(fit.model) for word in ("each room", "mix of block", "weighted by w"))


def test_loo_leaves_out_whole_clusters(fit):
    loo = fit.loo()
    assert loo.n_data_points == DATA["room"].nunique()
    assert np.isfinite([loo.elpd, loo.se, loo.p]).all()
    assert np.isfinite(loo.pareto_k).all()
    assert np.mean(loo.pareto_k > 0.7) < 0.05


def test_fits_compare_only_under_one_design(fit):
    fits = {"partial": fit, "complete": fit.rerun(replace(fit.model, pooling="complete"), **BRIEF)}
    assert compare(fits).loc["partial", "elpd"] == pytest.approx(fit.loo().elpd)
    with pytest.raises(ValueError, match="same person column, clusters and weights"):
        compare({"weighted": fit, "not": fit.rerun(replace(fit.model, weights=None), **BRIEF)})


def test_sites_left_out_are_predicted_and_scored(fit):
    table = fit.leave_out({1: "a", 2: "a", 3: "b", 4: "b", 5: "c"}, n_jobs=1)
    np.testing.assert_allclose(table["error"], table["effect"] - table["experimental"])
    assert table["covered"].sum() >= 4
    assert table["log_score"].sum() == pytest.approx(fit.loo().elpd, rel=0.03)


def test_new_sites_are_weighted_if_they_have_weights(fit):
    new = pd.DataFrame({"site": "new", "id": [0, 1], "age": [20, 50], "w": [1, 3]})
    copies = pd.DataFrame({"site": "new", "id": range(4), "age": [20, 50, 50, 50]})
    weighted, repeated = (fit.predict_sites(x)[[*EFFECT, "control"]] for x in (new, copies))
    pd.testing.assert_frame_equal(weighted, repeated)
    np.testing.assert_allclose(fit.predict_sites(DATA)[EFFECT], fit.reimplement()[EFFECT])


def test_noise_is_shared_within_clusters_and_weighted():
    fit = quick_fit(linear(**STATED), DATA, draws=2000)
    share = DATA["w"] / DATA.groupby("site")["w"].transform("sum")
    rows = (share**2).groupby(DATA["site"]).sum().to_xarray()
    rooms = (share.groupby([DATA["site"], DATA["room"]]).sum() ** 2).groupby("site").sum()
    own = rows + rooms.to_xarray() * fit.posterior["cluster_ratio"] ** 2
    added = (fit.posterior["sigma"] ** 2 * own).sum("arm").mean(["chain", "draw"])
    noisy, plain = fit.site_effects(noise=True), fit.site_effects()
    np.testing.assert_allclose(noisy["sd"] ** 2, plain["sd"] ** 2 + added, rtol=0.08)


def test_noise_leaves_the_weighted_means_alone(fit):
    noisy, plain = fit.site_effects(noise=True), fit.site_effects()
    for column in ("effect", "control"):
        np.testing.assert_allclose((noisy[column] - plain[column]) / noisy["sd"], 0, atol=0.1)


def test_replicated_rows_share_their_clusters_intercept(fit):
    y = fit.posterior_predictive(200)["posterior_predictive"]["y"].to_numpy().reshape(400, -1)
    z = (y - y.mean(axis=0)) / y.std(axis=0)
    correlation, steps = (z[:, 1:] * z[:, :-1]).mean(axis=0), DATA[["room", "id"]].diff()[1:]
    roommates, strangers = steps.eval("room == 0 and id > 0"), steps["room"] > 0
    assert correlation[roommates].mean() > 0.15 > 0.05 > correlation[strangers].mean()


@pytest.mark.parametrize("include_data", [False, True])
def test_the_design_survives_saving(fit, include_data, tmp_path):
    fit.save(tmp_path / "fit.nc", include_data=include_data)
    again = None if include_data else DATA.sample(frac=1, random_state=0)
    loaded = load_fit(tmp_path / "fit.nc", again)
    assert loaded.model == fit.model
    for method in ("site_effects", "league_table", "reimplement"):
        pd.testing.assert_frame_equal(getattr(loaded, method)(), getattr(fit, method)())
    pd.testing.assert_frame_equal(loaded.check().table, fit.check().table)
    pd.testing.assert_series_equal(loaded.spread(), fit.spread())
    for other in (DATA.assign(w=1), DATA.assign(block=0), DATA.assign(room=DATA["id"])):
        with pytest.raises(ValueError, match="not the data that were fitted"):
            loaded.check(other)


def test_refitting_and_choosing_keep_the_design():
    fit, choice = fit_chosen(tobit(**STATED), DATA, chains=1, random_state=0, **BRIEF)
    refitted = fit.refit(pooling="none")
    assert choice.model.roles == refitted.model.roles == tobit(**STATED).roles
    assert refitted.experiment == fit.experiment


def test_the_choice_is_made_on_the_weighted_people():
    data = make_trial(size=500).assign(w=1.0)
    strays = data.sample(200, random_state=0).assign(y=50_000.0, w=1e-9)
    data = pd.concat([data, strays]).drop(columns=["id", "truth"])
    assert choose_model(tobit(weights="w", real=True), data).reason.startswith("The Tobit leads")
    assert not choose_model(tobit(real=True), data).reason.startswith("The Tobit leads")


@pytest.fixture(scope="module")
def whole():
    data, stated = designed("whole sites", censor=True)
    return fit_chosen(tobit(**stated), data, random_state=0)[0]


def test_whole_sites_give_an_average(whole, tmp_path):
    whole.save(tmp_path / "fit.nc", include_data=True)
    for fit in (whole, load_fit(tmp_path / "fit.nc")):
        assert fit.assigned_sites == fit.loo().n_data_points == 30
        assert fit.average_effect()["effect"] == pytest.approx(fit.experiment.effect)
        assert fit.average_effect(noise=True)["sd"] > fit.average_effect()["sd"]
        assert fit.check().ok
        plan = CostBenefit(100, years=1, discount=0)
        assert list(fit.overview().index) == list(plan.evaluate(fit).index) == ["all sites"]
        assert "all sites" in repr(fit) and "all sites" in fit._repr_html_()


@pytest.mark.parametrize(
    "ask",
    [
        lambda fit: fit.site_effects(),
        lambda fit: fit.league_table(),
        lambda fit: fit.prob_beats(),
        lambda fit: fit.spread(),
        lambda fit: fit.next_site(),
        lambda fit: fit.reimplement(),
        lambda fit: fit.move_people(1),
        lambda fit: fit.leave_out(),
        lambda fit: fit.predict_sites(DATA),
        lambda fit: fit.site_covariate_effects(),
        lambda fit: compare({"a": fit, "b": fit}, leave_out="site"),
    ],
)
def test_whole_sites_give_nothing_about_a_site(whole, ask):
    with pytest.raises(ValueError, match="Whole sites were assigned"):
        ask(whole)


def awkward():
    plain = make_trial(sites=6, size=60)
    first, rare = plain["site"] == 1, (plain["y"] > 1500).astype(int)
    return {
        "one room in each arm": (
            make_grouped(sites=15, units=2, size=20, censor=True),
            {"cluster": "room"},
        ),
        "sites with one arm": (make_trial(sites=6, share=[0, 0.5, 0.5, 0.5, 0.5, 1]), {}),
        "sites of one and two": (make_trial(sites=6, size=[1, 2, 60, 60, 60, 60]), {}),
        "a site with no variation": (plain.assign(y=plain["y"].mask(first, 0)), {}),
        "yes or no": (plain.assign(y=(plain["y"] > 0).astype(int)), {}),
        "rarely yes, and at one site never": (plain.assign(y=rare.mask(first, 0)), {}),
        "hundreds of pairs": (make_grouped(blocks=150, units=2, censor=True), {"blocks": "block"}),
        "a site whose blocks all have one arm": (
            plain.assign(block=first * plain["treated"]),
            {"blocks": "block"},
        ),
    }


@pytest.mark.parametrize("case", awkward())
def test_awkward_trials_get_a_sound_answer(case):
    data, stated = awkward()[case]
    fit = quick_fit(linear(**stated), data)
    sites, average = fit.site_effects(), fit.average_effect()
    seen = sites.dropna(subset="experimental")
    assert np.average(seen["effect"], weights=seen["people"]) == pytest.approx(
        average["experimental"]
    )
    assert (sites["lower"] < sites["upper"]).all()
    assert not fit.check().table.query("statistic == 'effect'")["verdict"].eq("fails").any()
    assert fit.convergence.table["r_hat"].max() < 1.05
    assert fit.league_table()["rank"].count() == len(seen)
    assert np.isfinite([*fit.next_site()[EFFECT], fit.loo().elpd]).all()
    if case == "one room in each arm":  # the sites' effects cannot be told from the rooms' noise
        with pytest.raises(ValueError, match="two sites with an estimate and a standard error"):
            fit.spread()
    else:
        assert np.isfinite(fit.spread()).all()
