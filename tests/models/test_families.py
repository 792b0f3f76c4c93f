"""The probit, the two-part model, top-coding and a user's own family, against known truths."""

import arviz as az
import numpy as np
import pandas as pd
import pytest
from families import Counts, Heavy, outcome_for
from scipy import stats
from trials import designed, linear, make_trial, quick_fit, tobit

from riverside.models import (
    HierarchicalProbit,
    HierarchicalTobit,
    HierarchicalTwoPart,
    Wishart,
    choose_model,
    compare,
    fit_chosen,
    load_fit,
)

FAMILIES = {
    "top-coded": (HierarchicalTobit, {"upper": 900}),
    "top-coded root": (HierarchicalTobit, {"upper": 900, "power": 0.5}),
    "probit": (HierarchicalProbit, {}),
    "two-part": (HierarchicalTwoPart, {}),
    "counts": (Counts, {}),
    "heavy": (Heavy, {}),
}


def model_of(name, **stated):
    kind, own = FAMILIES[name]
    return kind("y ~ age", "treated", "site", **own, **stated)


def two_part_trial(seed=0, size=900, rate=0.4, amount=0.0, noise=None):
    """Six sites. The amounts are gamma, unless ``noise`` draws their ratios to their means."""
    rng = np.random.default_rng(seed)
    site, treated, age = (
        np.repeat(np.arange(6), size),
        np.arange(6 * size) % 2,
        rng.normal(size=6 * size),
    )
    t, mean = 0.2 * site - 0.4 + 0.3 * age, np.exp(7 - 0.1 * site + 0.2 * age)
    ratio = rng.gamma(2, 0.5, len(t)) if noise is None else noise(rng, len(t))
    y = (t + rate * treated > rng.normal(size=len(t))) * mean * np.exp(amount * treated) * ratio
    gain = stats.norm.cdf(t + rate) - stats.norm.cdf(t)
    truth = mean * (stats.norm.cdf(t + rate) * np.exp(amount) - stats.norm.cdf(t))
    return pd.DataFrame(
        {"site": site, "treated": treated, "age": age, "y": y, "truth": truth, "gain": gain}
    )


@pytest.mark.parametrize("name", FAMILIES)
def test_every_method_works_and_survives_saving(name, tmp_path):
    model = model_of(name, site_covariates=["age"], varying=[] if name == "two-part" else None)
    data = outcome_for(model, make_trial(size=150))
    fit = quick_fit(model, data)
    average = fit.average_effect()
    assert abs(average["effect"] - average["experimental"]) < 1.5 * average["experimental_se"]
    noisy = fit.site_effects(noise=True)  # simulation and expectation are written apart
    for arm in ("control", "treated"):
        np.testing.assert_allclose(noisy[arm], fit.site_effects()[arm], rtol=0.02)
    left_out = fit.leave_out("county")
    assert left_out["log_score"].sum() == pytest.approx(fit.loo().elpd, rel=0.04)
    if name != "heavy":  # whose zeros are scored otherwise than they were fitted
        assert az.loo(fit.log_likelihood(), reff=1.0).elpd == pytest.approx(fit.loo().elpd, abs=0.5)
    assert set(fit.check().table["verdict"]) <= {"agrees", "detectable"}
    assert fit.posterior_predictive(3)["posterior_predictive"]["y"].shape == (2, 3, len(data))
    assert len(fit.group_r2("county")) == fit.posterior.sizes["term"]
    fit.save(tmp_path / "fit.nc")
    loaded = load_fit(tmp_path / "fit.nc", data)
    assert repr(loaded.model) == repr(model) and set(loaded.posterior) == set(fit.posterior)
    for ask in ("reimplement", "site_covariate_effects", "league_table"):
        pd.testing.assert_frame_equal(getattr(loaded, ask)(), getattr(fit, ask)())


@pytest.mark.parametrize("design", ["clusters of people", "whole sites", "everything"])
@pytest.mark.parametrize("name", ["top-coded", "probit", "two-part"])
def test_the_design_options_hold(name, design):
    data, stated = designed(design, censor=True)
    model = model_of(name, **stated)
    fit = quick_fit(model, outcome_for(model, data), draws=150, tune=100)
    average = fit.average_effect()
    assert abs(average["effect"] - average["experimental"]) < 1.5 * average["experimental_se"]
    assert 0.6 < average["sd"] / average["experimental_se"] < 1.4
    assert np.isfinite(fit.loo().elpd) and "fails" not in set(fit.check().table["verdict"])


def test_top_coding_recovers_the_latent_model():
    data = make_trial(size=800)
    whole = quick_fit(tobit(), data).posterior
    coded = quick_fit(tobit(upper=900), data.assign(y=data["y"].clip(upper=900))).posterior
    assert float(coded["sigma"].mean()) == pytest.approx(1000, rel=0.05)
    effects = (
        x["beta"].sel(term="treated") + 35 * x["beta"].sel(term="treated:age")
        for x in (whole, coded)
    )
    assert np.ptp([float(effect.mean()) for effect in effects]) < 30


@pytest.mark.filterwarnings("ignore::riverside.models.FitWarning")
def test_a_rare_outcome_keeps_its_rates_above_zero():
    data = make_trial(size=150, baseline=np.linspace(-2.6, -1, 8))
    data["y"] = data["y"] > 0
    fit, choice = fit_chosen(tobit(), data, draws=300, tune=200, chains=2, random_state=0)
    assert choice.reason.startswith("The probit leads")
    assert quick_fit(linear(), data).site_effects()["control_lower"].min() < 0
    assert float(fit.posterior["control_mean"].min()) >= 0
    rates, effects = fit.rate_effects(), fit.overview()
    np.testing.assert_allclose(rates["points"], 100 * effects["effect"])
    seen = data.groupby("treated")["y"].mean()
    assert rates.loc["all sites", "ratio"] == pytest.approx(seen[1] / seen[0], rel=0.1)


@pytest.mark.parametrize(("rate", "amount"), [(0.4, 0.0), (0.0, 0.3), (0.4, -0.3)])
def test_the_effect_is_split_between_the_rate_and_the_amount(rate, amount):
    data = two_part_trial(rate=rate, amount=amount)
    whole = quick_fit(model_of("two-part"), data).effect_parts(0.99).loc["all sites"]
    mean = np.exp(7 - 0.1 * data["site"] + 0.2 * data["age"]) * (1 + np.exp(amount)) / 2
    through_rate = (data["gain"] * mean).mean()
    truths = through_rate, data["truth"].mean() - through_rate, 100 * data["gain"].mean()
    for name, truth in zip(("through_rate", "through_amount", "points"), truths, strict=True):
        assert whole[f"{name}_lower"] < truth < whole[f"{name}_upper"]
    assert whole["through_rate"] + whole["through_amount"] == pytest.approx(whole["effect"])


def test_means_come_out_right_when_amounts_are_not_gamma():
    data = two_part_trial(size=3000, noise=lambda rng, n: rng.lognormal(-0.5, 1, n))
    average, seen = (
        quick_fit(model_of("two-part"), data).average_effect(),
        data.groupby("treated")["y"].mean(),
    )
    assert average[["control", "treated"]].tolist() == pytest.approx(seen.tolist(), rel=0.015)


def test_the_rule_takes_the_family_that_made_the_data():
    data = make_trial(size=800)
    assert choose_model(tobit(), data).model.name == "Tobit"
    assert choose_model(tobit(), two_part_trial(amount=-0.3)).model.name == "two-part model"
    chosen = choose_model(tobit(upper=900), data.assign(y=data["y"].clip(upper=900)))
    assert chosen.model.upper == 900 and "two-part model" not in chosen.candidates.index


def test_scores_rank_families_alike_in_any_units():
    data, gaps = make_trial(size=60), []
    for unit in (1e-3, 1e3):
        table = data.assign(y=unit * data["y"].clip(upper=1500))
        models = (
            tobit(upper=unit * 1500),
            tobit(),
            linear(),
            model_of("two-part"),
            model_of("heavy"),
        )
        fits = {
            str(i): quick_fit(model, table, draws=200, tune=100) for i, model in enumerate(models)
        }
        theirs = az.compare({name: fit.loo() for name, fit in fits.items()}, round_to="none")
        np.testing.assert_allclose(theirs["elpd_diff"], compare(fits)["elpd_diff"], atol=1e-6)
        gaps.append(theirs["elpd_diff"].sort_index())
    np.testing.assert_allclose(*gaps, atol=3)


def test_a_withheld_fit_keeps_the_whole_trials_parts(tmp_path):
    data = make_trial(size=[6, *[80] * 7])
    fit = quick_fit(model_of("two-part"), data)
    fit.save(tmp_path / "fit.nc")
    shown = load_fit(tmp_path / "fit.nc").effect_parts()
    assert shown.loc[1, ["through_rate", "through_amount", "points"]].isna().all()
    pd.testing.assert_series_equal(shown.iloc[-1], fit.effect_parts().iloc[-1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: model_of("probit").fit(d), "'y' has .* neither 0 nor 1"),
        (lambda d: model_of("two-part").fit(d.assign(y=d["y"] - 5)), "'y' has .* below 0"),
        (lambda d: model_of("top-coded").fit(d), "'y' has .* above the censoring point 900"),
        (lambda d: tobit(upper=0), "upper must be a finite number above 0"),
        (lambda d: tobit(upper=1e4, prior=Wishart()).fit(d, sampler="gibbs"), "one censoring"),
        (lambda d: model_of("two-part").fit(d, sampler="gibbs"), "TwoPart has no Gibbs"),
        (lambda d: model_of("counts").fit(d.assign(y=d["y"] - 5e3)), "mean never rises"),
        (lambda d: quick_fit(tobit(), d, draws=30).rate_effects(), "needs a HierarchicalProbit"),
        (lambda d: quick_fit(tobit(), d, draws=30).effect_parts(), "needs a HierarchicalTwoPart"),
    ],
)
def test_what_a_family_cannot_do_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call(make_trial())
