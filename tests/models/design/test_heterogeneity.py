"""Whether sites differ, and by how much: against R's metafor, and against known truths."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from trials import linear, make_trial, quick_fit

from riverside.models import pool_estimates
from riverside.models.design.experiment import experimental_estimate
from riverside.models.design.heterogeneity import SiteEstimates, spread
from riverside.models.inputs.reading import read_trial

METAFOR = json.loads((Path(__file__).parents[1] / "reference/designs.json").read_text())["meta"]


def pooled(case):
    table = pd.DataFrame({name: METAFOR[case][name] for name in ("effect", "std_error")})
    return pool_estimates(table, draws=4000, random_state=0)


@pytest.mark.parametrize("case", ["few", "clear", "alike"])
def test_q_and_its_profile_are_metafors(case):
    ours, theirs = pooled(case).spread(), METAFOR[case]["spread"]
    np.testing.assert_allclose(ours[list(theirs)], list(theirs.values()), rtol=1e-8)


def test_estimates_that_agree_uncommonly_well_do_not_narrow_the_interval():
    ours, theirs = pooled("slight").spread(), pd.Series(METAFOR["slight"]["spread"])
    same = theirs.index.drop("upper")
    np.testing.assert_allclose(ours[same], theirs[same], rtol=1e-8)
    assert theirs["upper"] < ours["upper"] < 1.5 * theirs["upper"]
    for effect in (2.0, 0.1):  # whose mean is exact in binary, and is not
        table = pd.DataFrame({"effect": [effect] * 12, "std_error": np.linspace(0.9, 1.1, 12)})
        identical = pool_estimates(table, random_state=0).spread()
        np.testing.assert_allclose(identical[["sd", "lower", "q", "i2"]], 0, atol=1e-12)
        assert 0.5 < identical["upper"] < 2


def test_the_population_mean_is_that_of_a_random_effects_meta_analysis():
    fit, theirs = pooled("clear"), METAFOR["clear"]["mean"]
    ours = fit.population_mean()
    assert ours["effect"] == pytest.approx(theirs["effect"], abs=0.1 * theirs["se"])
    assert ours["sd"] == pytest.approx(theirs["se"], rel=0.07)  # metafor takes the spread as known
    assert fit.average_effect()["sd"] < ours["sd"] < fit.next_site()["sd"]
    assert "I² = 81%" in repr(fit)


def spreads(sd):
    """The spread in 1,000 trials whose outcome is skewed, with an SD of 1."""
    data = make_trial(sites=16, size=np.geomspace(20, 300, 16).astype(int), share=2 / 3)
    trial, rng, runs = read_trial(data, linear().roles)[0], np.random.default_rng(0), []
    for _ in range(1000):
        effects = rng.normal(0, sd, 16)
        y = rng.gamma(0.5, np.sqrt(2), len(trial.y)) + trial.treated * effects[trial.site]
        own = experimental_estimate(replace(trial, y=y))
        sites = SiteEstimates(own.effect, own.steady_error, own.steady_freedom, any_scale=True)
        runs.append(spread(sites, 0.95))
    return pd.DataFrame(runs)


def test_no_variation_is_claimed_where_there_is_none():
    found = spreads(0)
    assert (found["lower"] > 0).mean() <= 0.07
    assert ((found["lower"] > 0) == (found["p_value"] < 0.025)).all()
    assert found["upper"].between(0.01, 1).all()


def test_a_large_spread_is_found_and_covered():
    found = spreads(0.4)
    assert (found["lower"] > 0).mean() > 0.85
    assert ((found["lower"] < 0.4) & (found["upper"] > 0.4)).mean() >= 0.93
    assert found["sd"].median() == pytest.approx(0.4, rel=0.1)
    assert found["upper"].median() < 0.8


def test_the_league_table_follows_the_test():
    for case, differ in (("clear", True), ("alike", False)):
        table = pooled(case).league_table()
        whole = table["rank_lower"].eq(1) & table["rank_upper"].eq(len(table))
        assert table["sites_differ"].eq(differ).all()
        assert whole.all() != differ


def test_a_site_with_no_estimate_has_no_rank():
    fit = quick_fit(linear(), make_trial(sites=5, share=[0.5, 0.5, 1, 0.5, 0.5]), draws=100)
    for table in (fit.league_table(), pool_estimates(fit.raw, random_state=0).league_table()):
        assert table.index[-1] == 3
        assert table.loc[3, ["rank", "rank_lower", "rank_upper", "prob_best"]].isna().all()
        assert table["rank"].dropna().tolist() == [1, 2, 3, 4]
        assert table["prob_best"].sum() == pytest.approx(1)
        assert np.isfinite(table["effect"]).all()


def test_the_spread_needs_two_estimates_and_a_level():
    fit = quick_fit(linear(), make_trial(sites=3, share=[0.5, 1, 0]), draws=20, tune=30)
    with pytest.raises(ValueError, match="two sites with an estimate and a standard error"):
        fit.spread()
    with pytest.raises(ValueError, match="level must lie between 0 and 1"):
        pooled("few").spread(95)


def test_a_noisy_block_that_treats_most_is_not_taken_for_variation():
    rng, sites = np.random.default_rng(0), 150
    place = np.tile(np.arange(24), sites)
    table = pd.DataFrame({"site": np.arange(24 * sites) // 24, "block": place // 12, "y": place})
    table["treated"] = np.where(place < 12, place < 6, place < 21).astype(int)
    trial, p_values = read_trial(table, linear("y ~ 1", blocks="block").roles)[0], []
    for _ in range(200):
        y = rng.lognormal(size=len(place)) * np.where(place < 12, 1, 10)
        own = experimental_estimate(replace(trial, y=y[trial.position]))
        p_values.append(SiteEstimates(own.effect, own.steady_error, own.steady_freedom).tail(0))
    assert np.mean(np.less(p_values, 0.025)) <= 0.07
