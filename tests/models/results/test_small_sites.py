"""A fit that is saved without its data gives nobody away, and the fit in hand stays whole."""

import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from trials import linear, make_trial, quick_fit, tobit

from riverside.models import FitWarning, load_fit
from riverside.models.results.small_sites import small_sites
from riverside.reports import site_report

DATA = make_trial(sites=6, size=[2, 40, 60, 60, 80, 80])


@pytest.fixture(scope="module", params=[linear(), tobit()], ids=["linear", "Tobit"])
def fit(request):
    return quick_fit(request.param, DATA)


@pytest.fixture
def path(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    return tmp_path / "fit.nc"


def test_the_file_withholds_the_small_site_and_the_next(fit, path):
    tree = xr.load_datatree(path)
    for name, values in tree["constant_data"].data_vars.items():
        if "site" in values.dims and values.size:
            assert values.sel(site=[1, 2]).isnull().all() and values.sel(site=3).notnull().all(), (
                name
            )
    for name in ("beta", "treated_mean", "control_mean"):
        assert tree["posterior"][name].sel(site=[1, 2]).isnull().all()
    scaling = json.loads(tree.attrs["riverside_fit"])["scaling"]
    assert all(v[0] == v[1] for v in (scaling["site_scale"], *scaling["derived"].values()))
    assert fit.site_effects()[["experimental", "control", "people"]].notna().all(axis=None)


def test_the_file_alone_gives_the_effects_and_predictions(fit, path):
    loaded, columns = load_fit(path), ["effect", "lower", "upper", "prob_positive", "reliable"]
    pd.testing.assert_series_equal(loaded.average_effect(), fit.average_effect())
    pd.testing.assert_frame_equal(loaded.site_effects()[columns], fit.site_effects()[columns])
    ours, whole = (each.predict_sites(DATA) for each in (loaded, fit))
    assert ((ours["effect"] - whole["effect"]).abs() < 0.1 * whole["sd"]).all()
    assert loaded.problems == fit.problems and "small sites withheld" in repr(loaded)
    assert loaded.league_table()["rank"].count() == 4
    pd.testing.assert_series_equal(loaded.spread(), fit.spread(without=[1, 2]))
    loaded.save(path)
    pd.testing.assert_frame_equal(load_fit(path).overview(), loaded.overview())


@pytest.mark.filterwarnings("ignore", category=FitWarning)
def test_the_data_make_it_whole_again(fit, path):
    with pytest.raises(ValueError, match=r"withholds the small sites.*load_fit\(path, data="):
        load_fit(path).check(DATA)
    with pytest.raises(ValueError, match="not the data that were fitted"):
        load_fit(path, DATA.iloc[1:])
    pd.testing.assert_frame_equal(load_fit(path, DATA).site_effects(), fit.site_effects())


@pytest.mark.parametrize("options", [{"min_cell": 1}, {"include_data": True}])
def test_a_file_for_oneself_withholds_nothing(fit, path, options):
    fit.save(path, **options)
    pd.testing.assert_frame_equal(load_fit(path).site_effects(), fit.site_effects())


@pytest.mark.parametrize("pooling", ["partial", "none", "complete"])
def test_an_effect_that_follows_a_few_people_is_withheld(pooling, tmp_path):
    data = make_trial(sites=6, size=[6, 40, 60, 60, 80, 80], censor=False)
    data.loc[(data["site"] == 1) & (data["treated"] == 1), "y"] += 50_000
    fit = quick_fit(linear("y ~ 1", pooling=pooling), data)
    fit.save(tmp_path / "fit.nc")
    loaded = load_fit(tmp_path / "fit.nc")
    withheld = loaded.site_effects()[["effect", "sd", "prob_positive"]].isna()
    assert withheld.all(axis=1).tolist() == withheld.any(axis=1).tolist() == [1, 1, 0, 0, 0, 0]
    assert list(loaded.prob_beats()) == [3, 4, 5, 6]
    assert loaded.average_effect()["effect"] == pytest.approx(fit.average_effect()["effect"])
    assert np.isfinite(loaded.league_table()["shrinkage"]).all()


def withheld_effects(sizes, means, sds, shared_sd=0):
    rng = np.random.default_rng(0)
    draws = rng.normal(means, sds, (2000, len(sizes))) + rng.normal(0, shared_sd, (2000, 1))
    people = np.ones((len(sizes), 2, 3), dtype=int) * np.array(sizes)[:, None, None]
    return small_sites([people], draws, np.ones(len(sizes), dtype=bool), 5).effect


def test_a_pair_keeps_its_effect_only_if_that_was_borrowed():
    spread, pairs = np.linspace(-1, 1, 20), [1] * 20
    assert not withheld_effects(pairs, 0.2 * spread, 1).any()
    assert withheld_effects(pairs, spread, 0.1).all()  # each is the pair's own difference
    sizes = [1, 40, 50, 50, 50]
    assert not withheld_effects(sizes, 0, 1, shared_sd=30).any()
    assert withheld_effects(sizes, [10, 0, 0, 0, 0], 1, shared_sd=30).tolist() == [1, 1, 0, 0, 0]
    assert withheld_effects([1, 50], [10, 0], 1).all()


def test_sites_with_one_arm_do_not_cover_for_a_pair():
    data = make_trial(sites=6, size=[2, 20, 20, 60, 80, 80], censor=False)
    data["treated"] = data["treated"].mask(data["site"] == 2, 0).mask(data["site"] == 3, 1)
    own = quick_fit(linear("y ~ 1"), data).small_sites(5).own
    assert own[[0, 3]].all() and not own[4:].any()


def test_a_large_site_is_small_if_only_a_pair_share_a_lottery():
    data = make_trial(sites=5, size=[40, 50, 60, 80, 80], censor=False)
    alone = (data["site"] == 5) & (data.groupby(["site", "treated"]).cumcount() > 0)
    data["block"] = np.where(alone, 1 + data["treated"], 0)
    own = quick_fit(linear("y ~ 1", blocks="block"), data).small_sites(5).own
    assert own.tolist() == [1, 0, 0, 0, 1]


@pytest.mark.filterwarnings("ignore", category=FitWarning)
def test_a_report_is_made_from_the_file_and_the_data(fit, path):
    sites = site_report(load_fit(path), data=DATA, quick=True).tables["estimates"]
    pd.testing.assert_frame_equal(sites.loc[3:], fit.site_effects().loc[3:], check_dtype=False)


def test_a_trial_of_a_few_people_is_refused(tmp_path):
    fit = quick_fit(linear("y ~ 1"), make_trial(sites=2, size=4, censor=False))
    with pytest.raises(ValueError, match=r"Fewer than 5 people.*min_cell=1"):
        fit.save(tmp_path / "fit.nc")
    with pytest.raises(ValueError, match="min_cell must be a whole number"):
        fit.save(tmp_path / "fit.nc", min_cell=0)
