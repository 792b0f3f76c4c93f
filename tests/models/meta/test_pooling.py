"""Pooling a table of estimates, and the league tables of every kind of fit."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import multivariate_normal, norm
from trials import make_trial, quick_fit, tobit

from riverside.models import load_fit, pool_estimates
from riverside.models.meta.normal_hierarchy import NormalHierarchy

# Rubin (1981).
SCHOOLS = pd.DataFrame(
    {"effect": [28, 8, -3, 7, -1, 1, 18, 12], "std_error": [15, 10, 16, 11, 9, 11, 10, 18]},
    list("ABCDEFGH"),
)


def areas(seed, sites=30, tau=1.0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"std_error": rng.uniform(0.5, 3, sites), "x": rng.normal(5, 2, sites)})
    table["truth"] = 2 + 0.4 * table["x"] + tau * rng.normal(size=sites)
    return table.assign(effect=rng.normal(table["truth"], table["std_error"]))


@pytest.fixture(scope="module")
def schools():
    return pool_estimates(SCHOOLS, draws=20_000, random_state=0)


def test_eight_schools_agree_with_stan(schools):
    # RStan's 8schools example, with flat priors and 2,000 draws: means and their simulation errors.
    stan = np.array([11.11, 7.77, 6.16, 7.68, 5.10, 6.06, 10.65, 8.31, 7.67, 6.53])
    error = np.array([0.19, 0.14, 0.17, 0.15, 0.14, 0.15, 0.15, 0.18, 0.15, 0.20])
    means = schools.posterior.mean(("chain", "draw"))
    ours = np.hstack([means["site_effect"], means["gamma"], means["tau"]])
    assert (np.abs(ours - stan) < 3 * error).all()
    stan_sd = [8.01, 6.20, 7.52, 6.72, 6.21, 6.64, 6.68, 7.88]
    np.testing.assert_allclose(schools.site_effects()["sd"], stan_sd, rtol=0.05)


def test_draws_agree_with_brute_force_integration():
    """Condition the joint normal of all effects and estimates, for each tau on a fine grid."""
    table = areas(1, sites=7)
    table.loc[0, "effect"] = np.nan
    fit = pool_estimates(table, "x", spread=2.0, draws=50_000, random_state=0)
    problem, seen = NormalHierarchy.of(fit._estimates, 2.0), np.arange(1, 7)
    y, taus, rows = (
        table["effect"].to_numpy()[seen] - problem.centre,
        np.arange(0.005, 12, 0.01),
        [],
    )
    for tau in taus:
        prior = (10 * problem.scale) ** 2 * problem.z @ problem.z.T + tau**2 * np.eye(7)
        total = prior[np.ix_(seen, seen)] + np.diag(table["std_error"][seen] ** 2)
        gain = prior[:, seen] @ np.linalg.inv(total)
        weight = multivariate_normal(cov=total).pdf(y) * norm.pdf(tau, scale=2.0)
        rows.append((weight, gain @ y, np.diag(prior - gain @ prior[seen])))
    weight, mean, variance = map(np.array, zip(*rows, strict=True))
    weight /= weight.sum()
    effects = fit.site_effects()
    np.testing.assert_allclose(effects["effect"], problem.centre + weight @ mean, atol=0.02)
    sd = np.sqrt(weight @ (variance + mean**2) - (weight @ mean) ** 2)
    np.testing.assert_allclose(effects["sd"], sd, rtol=0.01)
    assert fit.posterior["tau"].mean() == pytest.approx(weight @ taus, rel=0.01)


def test_nuts_on_the_pymc_model_gives_the_same_posterior():
    import arviz as az
    import pymc as pm

    table = areas(2, sites=12)
    table.loc[3, "effect"] = np.nan
    fit = pool_estimates(table, ["x"], draws=20_000, random_state=0)
    options = {"nuts_sampler": "nutpie", "nuts": {"target_accept": 0.95}, "quiet": True}
    nuts = pm.sample(2000, chains=2, random_seed=0, model=fit.build(), **options)["posterior"]
    for name in ("site_effect", "gamma", "tau"):
        gap = nuts[name].mean(("chain", "draw")) - fit.posterior[name].mean(("chain", "draw"))
        assert np.abs(gap.to_numpy() / np.asarray(az.mcse(nuts[name]))).max() < 4


def test_pooling_cuts_the_error_and_keeps_its_coverage():
    results = []
    for seed in range(60):
        table = areas(seed)
        given = table.assign(effect=table["effect"].where(table.index >= 5))
        fit = pool_estimates(given, "x", draws=250, random_state=seed)
        league = fit.league_table().sort_index()
        place = table["truth"][5:].rank(ascending=False)  # among the sites that have a rank
        results.append(league.assign(truth=table["truth"], place=place))
    both = pd.concat(results)
    seen = both.dropna(subset="raw")
    errors = seen[["effect", "raw"]].sub(seen["truth"], axis=0).pow(2).mean()
    assert errors["effect"] < 0.35 * errors["raw"]
    covered = both["truth"].between(both["lower"], both["upper"])
    assert covered.groupby(both["raw"].isna()).mean().between(0.90, 0.98).all()
    assert seen["place"].between(seen["rank_lower"], seen["rank_upper"]).mean() > 0.93


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 99), st.floats(-6, 9), st.floats(-1e3, 1e3))
def test_units_do_not_matter(seed, exponent, shift):
    table, unit = areas(seed, sites=6), 10**exponent
    moved = table.assign(
        effect=unit * (table["effect"] + shift),
        std_error=unit * table["std_error"],
        x=table["x"] * 7 + 1990,
    )
    one, other = (pool_estimates(t, "x", random_state=0).effect_draws for t in (table, moved))
    np.testing.assert_allclose(other / unit - shift, one, atol=1e-5)


def test_shrinkage_is_how_far_each_estimate_moves_to_its_prediction():
    table = areas(0, sites=500, tau=2.0)
    fit = pool_estimates(table, "x", random_state=0)
    league, gap = (
        fit.league_table().sort_index(),
        table["effect"] - fit.predict_sites(table)["effect"],
    )
    moved = ((table["effect"] - league["effect"]) / gap)[gap.abs() > 3]
    np.testing.assert_allclose(league["shrinkage"][moved.index], moved, atol=0.05)


def test_contests_ranks_and_spread_agree(schools):
    beats, league = schools.prob_beats(), schools.league_table()
    draws = schools.posterior["site_effect"]
    assert beats.loc["A", "C"] == pytest.approx((draws.sel(site="A") > draws.sel(site="C")).mean())
    assert list(beats.sum(axis=1).sort_values(ascending=False).index) == list(league.index)
    assert league["prob_best"].sum() == pytest.approx(1)
    assert list(schools.league_table(higher_is_better=False).index) == list(league.index[::-1])
    pd.testing.assert_frame_equal(
        schools.prob_beats(higher_is_better=False), 1 - beats, atol=1e-12, check_exact=False
    )
    sure = pool_estimates(SCHOOLS.assign(std_error=1e-3), random_state=0)
    assert sure.spread()["sd"] == pytest.approx(SCHOOLS["effect"].std(), rel=1e-3)
    table = sure.league_table()
    assert (table["rank_lower"] == table["raw_rank"]).all() and table["shrinkage"].max() < 0.1


@pytest.mark.filterwarnings("ignore::riverside.models.FitWarning")
def test_a_trial_has_a_league_table_too():
    data = make_trial(size=[20, 50, 100, 100, 200, 800], sites=6)
    fit = quick_fit(tobit("y ~ 1"), data)
    league = fit.league_table()
    assert league.loc[1, "shrinkage"] > league.loc[6, "shrinkage"]
    assert (
        fit.spread()["lower"] < data.groupby("site")["truth"].mean().std() < fit.spread()["upper"]
    )
    assert fit.next_site()["sd"] > fit.average_effect()["sd"]
    assert "predictions" not in fit.idata.children
    tied = fit.refit(pooling="complete")
    assert tied.league_table()[["rank_lower", "rank_upper"]].eq([1, 6]).all(axis=None)
    assert np.nanmax(np.abs(tied.prob_beats() - 0.5)) < 0.1
    assert (tied.league_table()["shrinkage"] == 1).all()
    assert (fit.refit(pooling="none").league_table()["shrinkage"] == 0).all()


def test_sites_without_an_estimate_are_reported_and_predicted(tmp_path):
    table = areas(3, sites=9).assign(area=[f"00{i}" for i in range(9)], kind=list("abc") * 3)
    table["people"], table["problem"] = np.arange(9), ["no comparison people"] + [""] * 8
    table.loc[0, ["effect", "std_error"]] = np.nan
    before = table.copy()
    fit = pool_estimates(table, ["x", "kind"], site="area", draws=5000, random_state=0)
    pd.testing.assert_frame_equal(table, before)
    effects, predicted = (
        fit.site_effects(),
        fit.predict_sites(table.head(2).assign(x=[table.x[0], 99])),
    )
    assert effects.loc["000", "problem"] == "no comparison people"
    assert predicted["effect"].iloc[0] == pytest.approx(effects["effect"].iloc[0], abs=0.1)
    assert predicted["outside"].iloc[1] == "x"
    average = np.average(effects["effect"], weights=table["people"])
    assert fit.average_effect()["effect"] == pytest.approx(average)

    fit.save(tmp_path / "areas.nc")
    loaded = load_fit(tmp_path / "areas.nc")
    pd.testing.assert_frame_equal(loaded.overview(), fit.overview())
    pd.testing.assert_frame_equal(loaded.predict_sites(table), fit.predict_sites(table))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (SCHOOLS.rename(columns={"std_error": "stderror"}), "no column 'std_error'"),
        (SCHOOLS.replace({"std_error": {9: 0}}), "must be positive.*'E'"),
        (SCHOOLS.replace({"std_error": {9: np.nan}}), "'std_error' is missing.*'E'"),
        (SCHOOLS.replace({"effect": {8: "eight"}}), "'effect' must hold numbers"),
        (SCHOOLS.replace({"effect": {8: np.inf}}), "infinite"),
        (SCHOOLS.rename({"B": "A"}), "several for 'A'"),
        (SCHOOLS.rename({"B": "all sites"}), "twice"),
        (SCHOOLS.head(1), "needs at least 2"),
        (SCHOOLS.assign(people=-1), "'people'"),
    ],
)
def test_bad_tables_are_refused(table, message):
    with pytest.raises(ValueError, match=message):
        pool_estimates(table)


def test_labels_stay_text_in_jupyter():
    page = pool_estimates(SCHOOLS.rename({"A": "<b>A</b>"}), random_state=0)._repr_html_()
    assert "&lt;b&gt;A" in page and "<b>" not in page
