"""Moving people, predicting new sites, leaving sites out, and group effects."""

from dataclasses import replace

import arviz as az
import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from trials import make_trial, quick_fit, tobit

from riverside.models import HierarchicalLinear, Wishart, compare

DATA = make_trial(3, sites=8, size=250, share=np.linspace(0.4, 0.7, 8))
PEOPLE = DATA.drop(columns=["y", "treated"])
MODEL = tobit(site_covariates=["age"])
pytestmark = pytest.mark.filterwarnings("ignore::riverside.models.FitWarning")


@pytest.fixture(scope="module")
def fit():
    return quick_fit(MODEL, DATA, draws=1500)


def test_moving_people_applies_each_sites_coefficients(fit):
    table = fit.move_people(2)
    assert table.loc[2, "effect"] == pytest.approx(fit.site_effects().loc[2, "effect"])
    beta, sigma = fit.posterior["beta"].sel(site=5).to_numpy(), fit.posterior["sigma"].to_numpy()
    mu = beta[..., :1] + beta[..., 1:2] * DATA.query("site == 2")["age"].to_numpy()
    t = mu / sigma[..., None]
    expected = mu * norm.cdf(t) + sigma[..., None] * norm.pdf(t)
    assert table.loc[5, "control"] == pytest.approx(expected.mean())


@pytest.mark.parametrize("person", [None, "id"])
def test_outcome_noise_adds_the_variance_of_two_means(person):
    data = make_trial(1, sites=4, size=50, rows=4, persistence=0.6, censor=False)
    fit = quick_fit(
        HierarchicalLinear("y ~ age", "treated", "site", person=person, independent=True),
        data,
        draws=2000,
    )
    plain, noisy = fit.site_effects(), fit.site_effects(noise=True)
    ratio = fit.posterior.get("person_ratio", 0)
    variance = (fit.posterior["sigma"] ** 2 * (1 / 200 + ratio**2 / 50)).sum("arm")
    np.testing.assert_allclose(
        noisy["sd"] ** 2, plain["sd"] ** 2 + variance.mean(["chain", "draw"]), rtol=0.08
    )
    np.testing.assert_allclose((noisy["effect"] - plain["effect"]) / noisy["sd"], 0, atol=0.05)


def test_noise_keeps_the_tobits_means(fit):
    np.testing.assert_allclose(
        fit.site_effects(noise=True)["treated"], fit.site_effects()["treated"], rtol=0.01
    )


def test_new_sites_are_drawn_from_the_hierarchy():
    data = make_trial(2, sites=12, size=100, censor=False)
    model = HierarchicalLinear("y ~ age", "treated", "site", site_covariates=["age"])
    fit = quick_fit(model, data, draws=3000)
    new = pd.DataFrame({"site": ["x", "y"], "age": [30.0, 37.0]})
    table = fit.predict_sites(new)
    for site, age in zip(new["site"], new["age"], strict=True):
        contrast = np.array([0, 0, 1, age])
        mean = np.array([1, age]) @ fit.posterior["gamma"].to_numpy() @ contrast
        variance = mean.var() + (contrast @ fit.posterior["Sigma"].to_numpy() @ contrast).mean()
        assert table.loc[site, "effect"] == pytest.approx(mean.mean(), abs=0.05 * variance**0.5)
        assert table.loc[site, "sd"] ** 2 == pytest.approx(variance, rel=0.08)
    assert fit.idata["predictions"]["site_effect"].shape == (2, 3000, 2)


def test_setting_up_afresh_is_predicting_from_people_alone(fit):
    afresh = fit.reimplement()
    pd.testing.assert_frame_equal(afresh, fit.predict_sites(PEOPLE)[afresh.columns])
    assert (afresh["sd"] > fit.site_effects()["sd"]).all()


def test_extrapolation_is_reported():
    data = DATA.assign(rent=DATA.groupby("site")["age"].transform("mean") + DATA["site"] / 10)
    fit = quick_fit(tobit(site_covariates=["age", "rent"]), data, draws=50)
    means = data.groupby("site")[["age", "rent"]].mean()
    low, middle, high = means.min(), means.mean(), means.max()
    new = pd.DataFrame([middle, high.add([5, 0]), high.mask([True, False], low)])
    assert list(fit.predict_sites(new.assign(site=[1, 2, 3]))["outside"]) == [
        "",
        "age",
        "in combination",
    ]
    assert (fit.predict_sites(data)["outside"] == "").all()


@pytest.mark.parametrize("case", ["reweighted", "refit", "people"])
def test_leaving_out_agrees_with_a_plain_refit(case, fit):
    model, data = MODEL, DATA
    if case == "people":
        model, data = tobit(person="id"), make_trial(3, size=100, rows=3, persistence=0.5)
        fit = quick_fit(model, data, draws=1500)
    table = fit.leave_out("county", exact=case == "refit", n_jobs=1).query("group == 'B'")
    assert (table["method"] == ("refit" if case == "refit" else "reweighted")).all()
    refit = quick_fit(model, data.query("county != 'B'"), draws=1500, random_state=1)
    plain = refit.predict_sites(data.query("county == 'B'"))
    draws = refit.idata["predictions"]["site_effect"]
    errors = {
        "effect": az.mcse(draws),
        "lower": az.mcse(draws, method="quantile", prob=0.025),
        "upper": az.mcse(draws, method="quantile", prob=0.975),
    }
    for column, error in errors.items():  # both sides have about this Monte Carlo error
        z = (table[column] - plain[column]) / (np.sqrt(2) * error.to_numpy())
        assert z.abs().max() < 3.5


@pytest.mark.parametrize("sampler", ["nuts", "gibbs"])
def test_left_out_outcomes_never_reach_their_fold(sampler):
    small, model = DATA.query("id % 5 == 0"), tobit(prior=Wishart())
    changed = small.assign(y=small["y"].where(small["county"] != "A", 50 * small["y"] + 7))
    tables = [
        quick_fit(model, data, sampler=sampler, draws=60, tune=60)
        .leave_out("county", exact=sampler == "gibbs", n_jobs=jobs)
        .loc[:, :"control_upper"]
        for data, jobs in ((small, 1), (changed, 2))
    ]
    pd.testing.assert_frame_equal(tables[0].loc[[1, 5]], tables[1].loc[[1, 5]], check_exact=True)
    assert (tables[0].loc[2] != tables[1].loc[2]).any()


def test_held_out_score_is_each_persons_predictive_density():
    model = tobit("y ~ 1", pooling="complete")
    table = quick_fit(model, DATA).leave_out("county", n_jobs=1)
    posterior = quick_fit(model, DATA.query("county != 'A'")).posterior
    rows = DATA.query("site == 5")
    beta, sigma = posterior["beta"][..., 0, :].to_numpy(), posterior["sigma"].to_numpy()[..., None]
    mu = beta[..., :1] + beta[..., 1:] * rows["treated"].to_numpy()
    density = np.where(rows["y"] > 0, norm.pdf(rows["y"], mu, sigma), norm.cdf(0, mu, sigma))
    assert table.loc[5, "log_score"] == pytest.approx(
        np.log(density.mean(axis=(0, 1))).sum(), abs=0.5
    )
    np.testing.assert_allclose(table["error"], table["effect"] - table["experimental"])


def test_models_compare_on_new_sites():
    data = make_trial(size=100)
    data["y"] **= 2
    fits = {
        name: quick_fit(tobit("y ~ 1", power=p), data, draws=100)
        for name, p in (("plain", 1), ("root", 0.5))
    }
    table = compare(fits, leave_out="county")
    assert list(table.index) == ["root", "plain"]
    assert table.loc["plain", "elpd_diff"] < -2 * table.loc["plain", "dse"] < 0


def test_group_r2_finds_county_effects_only_where_they_are():
    baseline = np.tile([-0.6, 0.6, 0.0, 0.3], 5) + np.random.default_rng(0).normal(0, 0.1, 20)
    fit = quick_fit(tobit(), make_trial(0, sites=20, size=150, baseline=baseline))
    table = fit.group_r2("county")
    assert table.loc["Intercept", "lower"] > 0.7
    assert table.loc["age", "lower"] < 0 < table.loc["age", "upper"]
    assert fit.group_r2({j: (j - 1) // 4 for j in range(1, 21)}).loc["Intercept", "upper"] < 0


def test_treated_shares_set_by_county_are_not_mistaken_for_county_effects():
    data = make_trial(0, sites=24, size=60, share=np.tile([0.3, 0.5, 0.7, 0.8], 6))
    table = quick_fit(tobit("y ~ age + race"), data).group_r2("county")
    assert table.filter(like="race", axis=0)["adjusted_r2"].abs().max() < 0.1


def test_a_column_named_site_can_be_a_grouping_of_the_real_sites():
    data = DATA.rename(columns={"site": "office", "county": "site"})
    fit = quick_fit(replace(MODEL, site="office"), data, draws=10, tune=20)
    assert fit.groups("site").tolist() == list("ABCDABCD")


def test_posterior_predictive_goes_where_arviz_looks():
    data = DATA.sample(frac=1, random_state=0)
    y = quick_fit(MODEL, data).posterior_predictive(100)["posterior_predictive"]["y"]
    assert y.shape == (2, 100, len(data))
    means = data.assign(fitted=y.mean(["chain", "draw"])).groupby("site")[["y", "fitted"]].mean()
    np.testing.assert_allclose(means["fitted"], means["y"], rtol=0.15)


def test_bad_requests_name_their_cause(fit):
    coded = quick_fit(tobit("y ~ race + C(county)"), DATA, draws=20, tune=30)
    separate = quick_fit(tobit(pooling="none"), DATA, draws=20, tune=30)
    for call, message in [
        (lambda: fit.predict_sites(PEOPLE.drop(columns="age")), "no column 'age'"),
        (lambda: coded.predict_sites(PEOPLE.assign(race="z")), "'race' has the categories 'z'"),
        (lambda: coded.predict_sites(PEOPLE.assign(county="Q")), "'county' has the categories 'Q'"),
        (lambda: coded.leave_out("county"), "Cannot leave out 'A'.*collinear"),
        (lambda: fit.leave_out("race"), "'race' splits the sites"),
        (lambda: fit.leave_out("district"), "no column 'district'"),
        (
            lambda: fit.leave_out({j: j > 2 for j in range(1, 9)}),
            "Cannot leave out True: The 2 sites",
        ),
        (lambda: fit.leave_out("quarter"), "no site is left"),
        (lambda: fit.leave_out({1: "a"}), "sites 2, 3.* have no group"),
        (lambda: fit.move_people(99), "no site 99"),
        (lambda: fit.group_r2("site"), "leave nothing to compare"),
        (lambda: fit.site_effects(level=95), "between 0 and 1"),
        (lambda: separate.reimplement(), "says nothing about other sites"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
