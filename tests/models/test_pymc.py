"""Fits that go to PyMC and ArviZ, and draws that come from them."""

import warnings
from itertools import permutations

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from families import Counts, SlowCounts, outcome_for
from trials import linear, make_trial, quick_fit, tobit

from riverside.models import (
    FitWarning,
    HierarchicalProbit,
    HierarchicalTwoPart,
    Wishart,
    cross_check,
    load_fit,
)
from riverside.reports import site_report

pytestmark = pytest.mark.filterwarnings("ignore::riverside.models.FitWarning")

DATA = make_trial(size=40, share=np.linspace(0.3, 0.7, 8)).sample(frac=1, random_state=0)
QUIET = {"progressbar": False, "compile_kwargs": {"mode": "FAST_COMPILE"}}
MODELS = {
    "tobit": tobit(site_covariates=["age"]),
    "root": tobit(power=0.5, prior=Wishart()),
    "linear": linear("y ~ age + race", varying=["age"]),
    "pooled": linear(pooling="complete"),
    "probit": HierarchicalProbit("y ~ age", "treated", "site", pooling="none"),
    "two-part": HierarchicalTwoPart("y ~ age + race", "treated", "site", varying=["age"]),
}


@pytest.mark.parametrize("name", MODELS)
def test_pymc_takes_a_fit_for_the_built_models_posterior(name, tmp_path):
    model = MODELS[name]
    data = outcome_for(model, DATA)
    quick_fit(model, data, draws=40, tune=100).save(tmp_path / "fit.nc", min_cell=1)
    fit, built = load_fit(tmp_path / "fit.nc", data), model.build(data)
    assert {rv.name for rv in built.free_RVs} <= set(fit.posterior)
    theirs = pm.compute_log_likelihood(fit.idata, model=built, extend_inferencedata=False, **QUIET)
    ours, rows = fit.log_likelihood()["log_likelihood"]["y"], data["y"].to_numpy() > 0
    rows |= model.floor == 0  # the linear model's zeros are scored in another way
    np.testing.assert_allclose(theirs["y"][..., rows], ours[..., rows], rtol=1e-6, atol=1e-6)
    drawn = pm.sample_posterior_predictive(fit.idata, model=built, random_seed=0, **QUIET)
    y = drawn["posterior_predictive"]["y"]
    assert float(y.mean()) == pytest.approx(data["y"].mean(), rel=0.1)
    assert float(y.mean("row").std()) < 0.15 * data["y"].mean()  # the prior's is several times it


def test_no_order_of_variables_mislabels_the_summary():
    model = HierarchicalTwoPart("y ~ age + race", "treated", "site", varying=[])
    for fit in (quick_fit(model, DATA, draws=10), quick_fit(linear(), DATA, draws=10)):
        posterior = fit.posterior
        for pair in permutations(posterior, 2):
            if posterior[pair[1]].ndim > 3:  # ArviZ labels by the order in which dims first appear
                dims, own = list(posterior[list(pair)].dims), list(posterior[pair[1]].dims)
                assert [dim for dim in dims if dim in own] == own, pair
    summary = az.summary(
        fit.idata, ["tau", "gamma", "Sigma", "beta"], kind="stats", round_to="none"
    )
    expected = posterior["beta"].sel(site=3, term="treated").mean()
    assert summary.loc["beta[3, treated]", "mean"] == pytest.approx(float(expected))


@pytest.fixture(scope="module")
def counts():
    """A family that only PyMC can sample, its data, and its fit."""
    model = SlowCounts("y ~ 1", "treated", "site")
    data = outcome_for(model, DATA)
    with warnings.catch_warnings(action="ignore", category=FitWarning):
        return model, data, model.fit(data, draws=3000, chains=2, random_state=0, n_jobs=1)


def test_pymc_and_the_fast_sampler_agree(counts):
    model, data, fit = counts
    assert fit.settings.sampler == "pymc" and "by PyMC" in fit.title
    assert cross_check(fit, quick_fit(model.recast(Counts), data, draws=3000)).ok
    assert fit.next_site()["sd"] > fit.average_effect()["sd"]


def sampled(model):
    run = {"tune": 300, "chains": 2, "cores": 1, "random_seed": 0, "quiet": True}
    return pm.sample(2000, model=model, **run)


def test_draws_of_the_built_model_become_a_whole_fit(counts):
    model, data, own = counts
    with model.build(data) as built:
        pm.Deterministic("twice", 2 * built["tau"])  # which changes nothing
    fit = model.from_pymc(data, idata := sampled(built))
    assert not fit.changed and "twice" in fit.posterior and cross_check(fit, own).ok
    assert len(fit.reimplement()) == 8
    with pytest.raises(ValueError, match="other data or other settings"):
        model.from_pymc(data.assign(y=data["y"] + 1), idata)
    del idata["constant_data"]  # as for a likelihood of the user's own
    with pytest.raises(ValueError, match="subclass HierarchicalGLM"):
        model.from_pymc(data, idata)


def test_a_model_with_another_level_answers_only_what_still_holds(counts, tmp_path):
    model, data, own = counts
    pieces, county = model.declaration(data), np.arange(8) % 4
    with pm.Model(coords=pieces.coords) as extended:
        pieces.coefficients(offset=pm.Normal("county", 0, 0.1, shape=(4, 2))[county])
        pieces.outcome()
    fit = model.from_pymc(data, sampled(extended))
    assert fit.changed and "county" in fit.convergence.table.index
    gaps = fit.site_effects()["effect"] - own.site_effects()["effect"]
    assert (gaps.abs() < own.site_effects()["sd"]).all()
    assert fit.loo().elpd == pytest.approx(own.loo().elpd, abs=3)
    for ask in (fit.next_site, fit.reimplement, fit.leave_out, fit.refit):
        with pytest.raises(ValueError, match="was changed"):
            ask()
    assert "was changed" in site_report(fit, min_cell=1).html()

    for private in (False, True):
        fit.save(tmp_path / "fit.nc", include_data=private, min_cell=1)
        loaded = load_fit(tmp_path / "fit.nc")
        assert loaded.changed and ("county" in loaded.posterior) == private
        pd.testing.assert_series_equal(
            loaded.site_effects()["effect"], fit.site_effects()["effect"]
        )
