"""Checking a fit, comparing fits, and choosing a model."""

import re
from dataclasses import replace

import arviz as az
import numpy as np
import pytest
import xarray as xr
from scipy.stats import norm
from trials import make_trial, quick_fit, tobit

from riverside.data import load_rand_hie
from riverside.models import (
    FitWarning,
    HierarchicalLinear,
    HierarchicalTobit,
    choose_model,
    compare,
    fit_chosen,
    selection,
)
from riverside.models.checks import folds, loo
from riverside.models.checks.checking import effect_checks
from riverside.models.effects.summaries import ALL

LINEAR = HierarchicalLinear("y ~ age", "treated", "site")
MEDDOL = HierarchicalTobit("meddol ~ xage + female + disea + physlm", "free", "site")


def test_a_correct_model_passes():
    check = quick_fit(tobit(), make_trial(size=150), draws=1000, chains=4).check()
    assert check.ok
    assert (check.table["verdict"] == "agrees").all()
    assert set(check.table.index.unique("statistic")) == {"effect", "zeros", "mean", "upper tail"}


def test_observed_statistics_are_the_datas_own():
    data = make_trial()
    observed = quick_fit(tobit(), data, draws=50).check().table["observed"]
    cell, treated = data.query("site == 3 and treated == 0")["y"], data.query("treated == 1")["y"]
    assert observed["zeros", 3, "control"] == pytest.approx((cell == 0).mean())
    assert observed["mean", ALL, "treated"] == pytest.approx(treated.mean())
    assert observed["upper tail", 3, "control"] == pytest.approx(
        (cell > data["y"].quantile(0.95)).mean()
    )


def test_the_tobit_fails_on_medical_spending_and_says_so_everywhere():
    data = load_rand_hie()
    with pytest.warns(FitWarning, match="experiment's is 4.*HierarchicalLinear"):
        fit = MEDDOL.fit(data, draws=500, random_state=0, n_jobs=1)
    assert not fit.check().ok
    assert fit.check().table.loc[("effect", ALL, "both"), "verdict"] == "fails"
    for table in (
        fit.site_effects(),
        fit.reimplement(),
        fit.move_people(1),
        fit.predict_sites(data),
    ):
        assert not table["reliable"].any()


def test_misfit_that_leaves_the_effects_alone_is_detectable_but_passes():
    check = quick_fit(LINEAR, make_trial(size=800), draws=1000, chains=4).check()
    assert check.ok
    assert "detectable" in check.table.loc["upper tail", "verdict"].to_numpy()
    assert "does not change the effects" in check.advice


def test_a_gap_fails_only_if_it_is_both_clear_and_large():
    idata = quick_fit(tobit(), make_trial(), draws=100).idata.copy(deep=True)
    effect = float(idata["posterior"]["average_effect"].mean())

    def verdict(gap, error):
        idata["constant_data"]["experimental_average"] = effect * (1 + gap)
        idata["constant_data"]["experimental_average_se"] = effect * error
        return effect_checks(idata)["verdict"].iloc[0]

    assert [verdict(0.2, 0.3), verdict(0.05, 0.005), verdict(0.3, 0.05)] == [
        "agrees",
        "detectable",
        "fails",
    ]


def test_complete_pooling_fails_where_sites_differ():
    data = make_trial(size=600, baseline=np.zeros(8))
    data["y"] *= np.where((data["site"] == 2) & (data["treated"] == 1), 2, 1)
    fit = quick_fit(tobit(pooling="complete"), data, draws=1000)
    assert re.search("at the sites 2.* Try partial pooling", fit.check().advice)


def test_loo_by_blocks_equals_arviz_on_the_whole_matrix(monkeypatch):
    monkeypatch.setattr("riverside.models.checks.pointwise.BLOCK", 10_000)
    data = make_trial(size=50).round({"age": -1}).sample(frac=1, random_state=0)  # with equal rows
    fit = quick_fit(tobit(), data)
    beta = fit.posterior["beta"].sel(site=data["site"].to_numpy()).to_numpy()
    x = data.eval("one = 1").eval("both = age * treated")[["one", "age", "treated", "both"]]
    mu, sigma = np.vecdot(beta, x.to_numpy()), fit.posterior["sigma"].to_numpy()[..., None]
    whole = np.where(data["y"] > 0, norm.logpdf(data["y"], mu, sigma), norm.logcdf(0, mu, sigma))
    idata = fit.idata.copy()
    idata["log_likelihood"] = xr.Dataset({"y": (("chain", "draw", "row"), whole)})
    ours, theirs = fit.loo(), az.loo(idata, reff=1.0)
    np.testing.assert_allclose(ours.elpd_i, theirs.elpd_i, atol=1e-8)
    np.testing.assert_allclose([ours.elpd, ours.se, ours.p], [theirs.elpd, theirs.se, theirs.p])


@pytest.mark.parametrize("floor", [None, 0.0])
def test_loo_of_a_large_trial_by_cumulants_equals_that_by_smoothing(floor, monkeypatch):
    data = make_trial(sites=3, size=1500).eval("age = age // 5")  # so that many rows are equal
    fit = quick_fit(tobit() if floor is None else LINEAR, data)
    trial = fit.rows().trial
    arguments = fit.model, trial, fit.site_draws, np.ones(len(data)), fit.settings, (0.0, np.inf)
    smoothed = loo.loo(*arguments)
    monkeypatch.setattr(loo, "LARGE", 0)
    quick = loo.loo(*arguments)
    assert 0.9 < (quick.pareto_k == 0).mean() < 1
    np.testing.assert_allclose(quick.elpd_i, smoothed.elpd_i, atol=2e-3)
    assert quick.elpd == pytest.approx(smoothed.elpd, abs=0.2)


def test_comparison_finds_the_true_power_in_any_units():
    data, gaps = make_trial(size=120), []
    for unit in (1e-6, 1.0):
        squared = data.assign(y=unit * data["y"] ** 2)
        models = {"plain": tobit(), "root": tobit(power=0.5), "linear": LINEAR}
        table = compare({name: quick_fit(model, squared) for name, model in models.items()})
        assert list(table.index) == ["root", "plain", "linear"]
        gaps.append(table["elpd_diff"])
    np.testing.assert_allclose(*gaps, atol=5)  # zeros scored as densities would move this by 1,000s


def test_an_extreme_outcome_leaves_the_stacking_weights_meaningful():
    data = make_trial(sites=2, size=6000)
    data["y"] += 3 * data["y"].std() * (data["site"] % 2)
    data.loc[0, "y"] = 100 * data["y"].std()
    model = replace(LINEAR, formula="y ~ 1")
    fits = {p: quick_fit(replace(model, pooling=p), data, draws=50) for p in ("none", "complete")}
    assert all(fit.loo().elpd_i.min() < -750 for fit in fits.values())  # where exp() gives 0
    table = compare(fits)
    assert table.loc["none", "weight"] > 0.9
    assert table.loc["none", "elpd"] == pytest.approx(fits["none"].loo().elpd)


def test_loo_leaves_out_whole_people_and_refuses_unlike_units():
    data = make_trial(size=20, rows=3, persistence=0.5)
    panel, rows = (
        quick_fit(m, data, draws=100) for m in (tobit(person="id"), tobit(independent=True))
    )
    assert (panel.loo().n_data_points, rows.loo().n_data_points) == (160, 480)
    with pytest.raises(ValueError, match="same person column"):
        compare({"panel": panel, "rows": rows})


@pytest.mark.parametrize("power", [1, 1 / 2, 1 / 3])
def test_the_rule_picks_the_power_that_made_the_data(power):
    trials = [make_trial(seed, size=1000) for seed in range(7)]
    choices = [choose_model(tobit(), data.assign(y=data["y"] ** (1 / power))) for data in trials]
    powers = [choice.model.power for choice in choices if hasattr(choice.model, "power")]
    assert set(powers) == {power}  # the others, by chance, went to another family
    assert len(powers) >= 4


def test_the_rule_falls_back_on_the_linear_model():
    skewed = choose_model(replace(MEDDOL, person="zper"), load_rand_hie())
    assert isinstance(skewed.model, HierarchicalLinear)
    assert skewed.model.person == "zper"
    assert "no other fits" in skewed.reason
    assert "not censored at 0" in choose_model(tobit(), make_trial(censor=False)).reason


def test_a_chosen_tobit_that_fails_in_full_is_replaced(monkeypatch):
    monkeypatch.setattr(selection, "TOLERANCE", 100 * selection.TOLERANCE)
    monkeypatch.setattr(selection, "_allowed", lambda model, trial: [replace(model, power=1 / 3)])
    fit, choice = fit_chosen(MEDDOL, load_rand_hie(), random_state=0, n_jobs=1)
    assert isinstance(fit.model, HierarchicalLinear)
    assert "failed their check" in choice.reason
    assert fit.average_effect()["effect"] == pytest.approx(40, abs=5)


@pytest.mark.parametrize("leave_out", [None, "county"])
def test_compare_keeps_to_each_fits_threads_and_progress(leave_out, monkeypatch):
    data, asked = make_trial(size=30), set()
    run = {"draws": 30, "tune": 30, "progress": False}
    fits = {"tobit": quick_fit(tobit(), data, **run), "linear": quick_fit(LINEAR, data, **run)}

    def spy(module, name, position):
        function = getattr(module, name)

        def recording(*arguments, **options):
            asked.add((name, *arguments[position : position + 1]))
            return function(*arguments, **options)

        monkeypatch.setattr(module, name, recording)

    spy(loo, "progress_bar", 2)
    spy(loo, "map_threads", 2)
    spy(folds, "progress_bar", 2)
    spy(folds, "run_tasks", 3)
    compare(fits, leave_out)
    assert asked == {("progress_bar", False), ("run_tasks" if leave_out else "map_threads", 1)}
