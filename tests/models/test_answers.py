"""Fits against peers' stored answers, known truths and each other."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from trials import JTPA, make_trial, quick_fit, tobit

from riverside.data import load_lalonde, load_rand_hie
from riverside.models import HierarchicalLinear, HierarchicalTobit, Wishart
from riverside.models.design.experiment import experimental_estimate
from riverside.models.inputs.reading import read_trial

ANSWERS = json.loads((Path(__file__).parent / "reference" / "answers.json").read_text())
RAND = "outpdol ~ xage + female + disea"


@pytest.mark.parametrize("sampler", ["nuts", "gibbs"])
@pytest.mark.parametrize("case", ["rand", "rand_above_20", "nsw"])
def test_complete_pooling_agrees_with_aer_tobit(case, sampler):
    if case == "nsw":
        data = load_lalonde().assign(site=1)
        model = HierarchicalTobit("re78 ~ age + educ", "treat", "site", pooling="complete")
    else:
        lower, data = 20 * (case != "rand"), load_rand_hie().query("year == 1")
        data = data.assign(outpdol=data["outpdol"].clip(lower))
        model = HierarchicalTobit(RAND, "free", "site", pooling="complete", lower=lower)
    posterior = quick_fit(model, data, sampler=sampler, draws=1500).posterior
    beta = posterior["beta"].isel(site=0).stack(sample=["chain", "draw"]).to_pandas().T
    answer = pd.DataFrame(ANSWERS[case]).rename({"(Intercept)": "Intercept"}).loc[beta.columns]
    np.testing.assert_allclose((beta.mean() - answer["beta"]) / answer["se"], 0, atol=0.1)
    np.testing.assert_allclose(beta.std(), answer["se"], rtol=0.08)
    assert posterior["sigma"].mean() == pytest.approx(ANSWERS[case]["sigma"], rel=0.02)


def test_linear_model_agrees_with_lme4_where_variances_are_equal():
    data = make_trial(7, sites=40, size=100, rows=3, persistence=0.4, censor=False)
    fit = quick_fit(HierarchicalLinear("y ~ age", "treated", "site", person="id"), data, draws=500)
    table, answer, posterior = fit.site_effects(), ANSWERS["panel"], fit.posterior
    gaps = (table["effect"] - answer["site_effect"]) / table["sd"]
    assert np.sqrt((gaps**2).mean()) < 0.25
    assert abs(gaps.mean()) < 0.05
    sigma = np.sqrt((posterior["sigma"] ** 2).mean())
    assert sigma == pytest.approx(answer["sigma"], rel=0.03)
    assert sigma * posterior["person_ratio"].mean() == pytest.approx(answer["person_sd"], rel=0.03)


@pytest.mark.parametrize("sampler", ["nuts", "gibbs"])
def test_minimal_smoothing_agrees_with_no_pooling(sampler):
    data = make_trial(1, size=200)
    minimal, separate, pooled = (
        quick_fit(tobit(**options), data, sampler=sampler, draws=1500).site_effects()
        for options in ({"prior": Wishart(1e-4)}, {"pooling": "none"}, {"pooling": "complete"})
    )
    np.testing.assert_allclose(
        (minimal["effect"] - separate["effect"]) / separate["sd"], 0, atol=0.12
    )
    np.testing.assert_allclose(minimal["sd"], separate["sd"], rtol=0.1)
    assert ((pooled["effect"] - separate["effect"]).abs() / separate["sd"]).max() > 1


def test_strong_smoothing_pools_without_shrinking_to_zero():
    data = make_trial(1, size=200, baseline=np.zeros(8))
    strong = quick_fit(tobit(prior=Wishart(1e4, df=50)), data).site_effects()
    pooled = quick_fit(tobit(pooling="complete"), data).site_effects()
    np.testing.assert_allclose(strong["effect"], pooled["effect"], rtol=0.05)


def test_unbiased_when_treated_shares_go_with_baselines():
    errors, naive = [], []
    for seed in range(6):
        baseline = np.linspace(-0.6, 0.6, 60)
        data = make_trial(seed, 60, 20, baseline=baseline, share=0.5 + baseline / 2)
        fit = quick_fit(tobit("y ~ 1"), data, draws=150, tune=150)
        errors.append(fit.average_effect()[["effect", "sd"]] - [data["truth"].mean(), 0])
        naive.append(data.groupby("treated")["y"].mean().diff()[1] - data["truth"].mean())
    bias, sd = np.mean(errors, axis=0)
    assert abs(bias) < 2.5 * sd / np.sqrt(6) < np.mean(naive) / 2


@pytest.mark.parametrize(("power", "lower"), [(1, 0), (1 / 3, 0), (0.5, 250)])
def test_effects_are_expectations_in_the_outcomes_units(power, lower):
    data = make_trial(2, sites=3, size=20, rows=3, persistence=0.5).iloc[4:]
    data = data.assign(y=data["y"] + lower)
    fit = quick_fit(tobit(power=power, lower=lower, person="id"), data, draws=20)
    draw = fit.posterior.isel(chain=1, draw=7)
    sd, errors = np.hypot(draw["sigma"], draw["person_sd"]).item(), np.linspace(-9, 9, 20001)
    effects = {}
    for site, rows in data.groupby("site"):
        b0, b1, t0, t1 = draw["beta"].sel(site=site).to_numpy()
        mu = b0 + b1 * rows["age"].to_numpy() + [[0], [1]] * (t0 + t1 * rows["age"].to_numpy())
        y = lower + np.maximum(mu[..., None] + sd * errors - lower, 0) ** (1 / power)
        effects[site] = np.diff(np.average(y, axis=-1, weights=norm.pdf(errors)).mean(axis=1))[0]
    np.testing.assert_allclose(draw["site_effect"], list(effects.values()), rtol=1e-5)
    people = data.groupby("site")["id"].nunique()
    assert draw["average_effect"] == pytest.approx(np.average(draw["site_effect"], weights=people))


def test_person_intercepts_recover_the_persistence_and_widen_intervals():
    data = make_trial(5, size=60, rows=10, persistence=0.7)
    panel, independent = (
        quick_fit(tobit(person=p, pooling="none", independent=True), data) for p in ("id", None)
    )
    share = 1 / (1 + (panel.posterior["sigma"] / panel.posterior["person_sd"]) ** 2)
    assert abs(share.mean() - 0.7) < 3 * share.std()
    widening = (panel.site_effects()["sd"] / independent.site_effects()["sd"]).mean()
    assert widening == pytest.approx(np.sqrt(1 + 9 * 0.7), rel=0.2)


def test_experimental_estimate_is_a_clustered_within_site_regression():
    data = make_trial(6, sites=3, size=300, rows=3, persistence=0.6).sample(
        frac=0.8, random_state=0
    )
    ours = experimental_estimate(read_trial(data, tobit(person="id").roles)[0])
    sites, t = pd.get_dummies(data["site"]).to_numpy(float), data[["treated"]].to_numpy()
    age = (data["age"] - data.groupby("site")["age"].transform("mean")).to_numpy()[:, None]
    x = np.hstack([sites * t, sites, age, age * t])
    coefficients = np.linalg.lstsq(x, data["y"])[0]
    residual = (data["y"] - x @ coefficients).to_numpy()[:, None]
    scores = pd.DataFrame(x * residual).groupby(data["id"].to_numpy()).sum().to_numpy()
    influence = scores @ np.linalg.inv(x.T @ x)[:, :3]
    np.testing.assert_allclose(ours.effect, coefficients[:3])
    np.testing.assert_allclose(ours.std_error, np.linalg.norm(influence, axis=0), rtol=0.02)


def tiny_sites():
    rng = np.random.default_rng(0)
    sizes = rng.integers(2, 41, 150)
    return tobit(site_covariates=["age"]), make_trial(
        0, 150, sizes, share=rng.uniform(0.2, 0.8, 150)
    )


@pytest.mark.parametrize("case", ["rand", "tiny sites", "jtpa"])
def test_defaults_converge_without_divergences(case, request):
    if case == "rand":
        model, data = HierarchicalTobit(RAND, "free", "site"), load_rand_hie().query("year == 1")
    elif case == "jtpa":
        model = HierarchicalTobit(JTPA, "assignmt", "site", site_covariates=["age", "prevearn"])
        data = request.getfixturevalue("jtpa")
    else:
        model, data = tiny_sites()
    fit = model.fit(data, random_state=0, n_jobs=1)
    assert fit.problems == []
    assert not fit.idata["sample_stats"]["diverging"].any()


@pytest.mark.parametrize("sampler", ["nuts", "gibbs"])
def test_awkward_sites_get_honest_estimates(sampler):
    data = make_trial(8, sites=12, size=[150, 150, 150, 1, *[150] * 8])
    data = data[(data["site"] != 1) | (data["treated"] == 1)]  # one arm
    data.loc[data["site"] == 2, "y"] = 0.0  # only zeros
    data.loc[data["site"] == 3, "age"] = 40.0  # no variation
    model = tobit(prior=Wishart()) if sampler == "gibbs" else tobit()
    thin = 25 if sampler == "gibbs" else None  # a site with only zeros mixes slowly under Gibbs
    fit = quick_fit(model, data, sampler=sampler, draws=1000, chains=4, thin=thin)
    table, truth = fit.site_effects(), data.groupby("site")["truth"].mean()
    assert fit.problems == []
    assert table.loc[[1, 4], "experimental"].isna().all()
    assert (table.loc[[1, 4], "sd"] > table.loc[5:, "sd"].max()).all()
    assert truth.between(table["lower"], table["upper"])[[1, 3, 4]].all()
    assert table.loc[2, ["treated", "control"]].max() < 0.05 * table["control"].median()
