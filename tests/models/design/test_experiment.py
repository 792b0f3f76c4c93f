"""The experimental estimate under each design, against R's estimatr and against brute force."""

import json
from dataclasses import replace
from itertools import combinations, product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from trials import DESIGNS, designed, linear, make_grouped

from riverside.models.design.experiment import experimental_estimate
from riverside.models.design.heterogeneity import SiteEstimates
from riverside.models.inputs.reading import read_trial

ESTIMATR = json.loads((Path(__file__).parents[1] / "reference/designs.json").read_text())["designs"]
ROUNDING = 1e-9

# Where units differ in size or weight, estimatr makes another small-sample correction. For paired
# clusters its variance (Imai, King and Nall 2009) also counts how the pairs' sizes differ.
OTHER_CORRECTION = {
    "weights": 0.01,
    "clusters": 0.02,
    "clusters of people": 0.02,
    "paired clusters": 0.11,
    "whole sites": 0.01,
    "everything": 0.04,
}
# lm_lin counts rows, and lm_robust weights pairs by their precision, where we count people.
OTHER_POPULATION = {"clusters of people", "paired clusters", "everything"}


def read(data, formula="y ~ 1", **stated):
    return read_trial(data, linear(formula, **stated).roles)[0]


def estimate(data, formula="y ~ 1", **stated):
    return experimental_estimate(read(data, formula, **stated))


@pytest.mark.parametrize("design", DESIGNS)
def test_differences_in_means_are_estimatrs(design):
    data, stated = designed(design)
    ours, theirs = estimate(data, **stated), ESTIMATR[design]
    for own, key in ((ours.average, "average"), (ours, "sites")):
        np.testing.assert_allclose(own.effect, theirs[key]["effect"], rtol=ROUNDING)
        gap = OTHER_CORRECTION.get(design, ROUNDING)
        np.testing.assert_allclose(own.std_error, theirs[key]["se"], rtol=gap)


@pytest.mark.parametrize("design", DESIGNS)
def test_adjusted_estimates_are_estimatrs(design):
    data, stated = designed(design)
    ours, theirs = estimate(data, "y ~ age", **stated).average, ESTIMATR[design]["adjusted"]
    gap = 0.15 if design in OTHER_POPULATION else ROUNDING
    assert ours.effect == pytest.approx(theirs["effect"], abs=gap * theirs["se"])
    # We allow for the slopes by one factor, and estimatr by each unit's leverage.
    gap = 0.06 if "cluster" in stated else 0.01
    assert ours.std_error == pytest.approx(theirs["se"], rel=gap)


def test_one_lottery_gives_welchs_test():
    data = make_grouped(sites=1, units=20)
    arms = [data.loc[data["treated"] == arm, "y"] for arm in (1, 0)]
    ours, welch = estimate(data).average, stats.ttest_ind(*arms, equal_var=False)
    assert ours.effect / ours.std_error == pytest.approx(welch.statistic)
    assert ours.freedom == pytest.approx(welch.df, abs=1)  # SciPy's is Satterthwaite's form
    assert ours.p_value == pytest.approx(2 * stats.t.sf(abs(welch.statistic), ours.freedom))
    expected = stats.t.interval(0.9, ours.freedom, ours.effect, ours.std_error)
    np.testing.assert_allclose(ours.interval(0.9), expected)


def every_assignment(blocks, y0, y1):
    """The average and its variance under each draw of the blocks: (site, people, treated)."""
    sites, sizes, _ = np.transpose(blocks)
    table = pd.DataFrame(
        {"site": sites.repeat(sizes), "block": np.arange(len(sizes)).repeat(sizes)}
    )
    lotteries = [[np.isin(range(n), x) for x in combinations(range(n), m)] for _, n, m in blocks]
    found = []
    for parts in product(*lotteries):
        treated = np.concatenate(parts)
        data = table.assign(treated=treated, y=np.where(treated, y1, y0))
        average = estimate(data, blocks="block").average
        found.append((average.effect, average.std_error**2))
    return np.transpose(found)


@pytest.mark.parametrize(
    "blocks",
    [[(1, 4, 2), (1, 5, 3)], [(1, 2, 1)] * 3 + [(2, 4, 2)], [(1, 3, 1), (1, 3, 2), (1, 3, 1)]],
    ids=["unequal shares", "pairs beside a block", "lone units"],
)
def test_over_all_assignments_it_is_unbiased_and_its_variance_is_conservative(blocks):
    rng, n = np.random.default_rng(0), sum(size for _, size, _ in blocks)
    y0 = rng.lognormal(0, 1.5, n)
    effect, variance = every_assignment(blocks, y0, y0 + 2)
    assert effect.mean() == pytest.approx(2)
    assert variance.mean() == pytest.approx(effect.var())  # exact, when all gain alike
    effect, variance = every_assignment(blocks, y0, 3 * y0)
    assert effect.mean() == pytest.approx(2 * y0.mean())
    assert variance.mean() > effect.var()


FEW_UNEQUAL_UNITS = {
    "weights": ({"units": 6}, {"weights": "w"}),
    "two rooms an arm": ({"units": 4, "size": 30}, {"cluster": "room"}),
    "one room an arm": ({"units": 2, "size": 20}, {"cluster": "room"}),
}


@pytest.mark.parametrize("case", FEW_UNEQUAL_UNITS)
def test_a_few_unequal_units_at_each_site_keep_the_errors_honest(case):
    shape, stated = FEW_UNEQUAL_UNITS[case]
    data, rng, runs = make_grouped(sites=20, **shape), np.random.default_rng(0), []
    trial = read(data.assign(w=data["w"] ** 2), **stated)
    for _ in range(1000):
        y = rng.normal(0, 0.6, trial.unit[-1] + 1)[trial.unit] + rng.normal(0, 0.8, len(trial.y))
        own = experimental_estimate(replace(trial, y=y))
        sites = SiteEstimates(own.effect, own.steady_error, own.steady_freedom)
        runs.append((own.average.p_value < 0.05, sites.tail(0) < 0.025))
    rejected, varies = np.mean(runs, axis=0)
    assert 0.02 < rejected <= 0.07
    assert varies <= 0.07


def test_one_more_room_does_not_cost_a_paired_trial_its_degrees_of_freedom():
    data = make_grouped(sites=20, units=2, size=20)
    extra = data.head(1).assign(room=-1, y=0.0)
    before, after = (estimate(x, cluster="room").average for x in (data, pd.concat([data, extra])))
    assert after.freedom > before.freedom / 2


def summary(experiment):
    average = experiment.average
    errors = [average.std_error, *experiment.std_error, *experiment.steady_error]
    return np.array([average.effect, *experiment.effect, *errors])


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    design=st.sampled_from(list(DESIGNS)),
    seed=st.integers(0, 99),
    dollars=st.sampled_from([1e-6, 3.0, 1e7]),
    origin=st.floats(-1e5, 1e5),
    weight=st.sampled_from([1e-9, 0.3, 1e9]),
)
def test_order_units_and_labels_do_not_matter(design, seed, dollars, origin, weight):
    data, stated = designed(design, seed=seed)
    other = data.sample(frac=1, random_state=seed)
    other = other.assign(
        y=dollars * (other["y"] + origin),
        age=12 * other["age"] + origin,
        w=weight * other["w"],
        room="room " + (-other["room"]).astype(str),
        block=pd.Categorical(-other["block"]),
        id=-other["id"],
    ).set_axis([0] * len(data))
    before = other.copy()
    first, second = (summary(estimate(x, "y ~ age", **stated)) for x in (data, other))
    np.testing.assert_allclose(second, dollars * first, rtol=1e-6)
    pd.testing.assert_frame_equal(other, before)


@pytest.mark.parametrize("design", DESIGNS)
def test_the_arms_are_treated_alike(design):
    data, stated = designed(design)
    swapped = data.assign(treated=1 - data["treated"], y=-data["y"])
    first, second = (summary(estimate(x, "y ~ age", **stated)) for x in (data, swapped))
    np.testing.assert_allclose(second, first, rtol=1e-6)


def test_a_design_that_says_nothing_changes_nothing():
    data = make_grouped()
    plain = summary(estimate(data, "y ~ age"))
    for stated in ({"cluster": "id"}, {"blocks": "site"}, {"weights": "w"}):
        np.testing.assert_allclose(summary(estimate(data.assign(w=7), "y ~ age", **stated)), plain)


def test_blocks_with_one_arm_say_nothing():
    data, stated = designed("one-arm blocks")
    whole, part = (estimate(x, "y ~ age", **stated) for x in (data, data.query("0 < block < 3")))
    np.testing.assert_allclose(summary(whole), summary(part))


@pytest.mark.parametrize("design", ["blocks", "pairs", "everything"])
def test_a_covariate_that_the_blocks_determine_adds_nothing(design):
    data, stated = designed(design)
    data["grade"] = 0.1 * data["block"] + 0.7
    adjusted, plain = (estimate(data, formula, **stated) for formula in ("y ~ grade", "y ~ 1"))
    np.testing.assert_allclose(summary(adjusted), summary(plain))


def test_hundreds_of_small_lotteries_of_unequal_clusters_leave_no_bias():
    """Each site has four families, one of them the control. Large families earn less."""
    size = np.tile([1, 2, 3, 8], 200)
    family, rng, found = np.repeat(np.arange(800), size), np.random.default_rng(0), []
    table = pd.DataFrame({"site": family // 4, "room": family})
    table["y"] = 10 / size[family] + rng.normal(size=len(family))
    for _ in range(40):
        treated = (np.arange(800) % 4 != rng.integers(4, size=200).repeat(4))[family]
        data = table.assign(treated=treated, y=table["y"] + 2 * treated)
        average = experimental_estimate(read_trial(data, linear("y ~ 1", cluster="room").roles)[0])
        plain = data.groupby(["site", "treated"])["y"].mean().unstack().mean().diff().iloc[1]
        found.append([average.average.effect - 2, plain - 2, average.average.std_error])
    bias, plain_bias, std_error = np.mean(found, axis=0)
    assert abs(plain_bias) > 4 * std_error and abs(bias) < 0.1 * abs(plain_bias)
