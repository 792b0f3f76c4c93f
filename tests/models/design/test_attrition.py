"""Loss by arm, and Lee's bounds."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog
from scipy.stats import norm, ttest_ind

from riverside.models.design.attrition import (
    Bounds,
    analysed_rows,
    count_losses,
    measure_attrition,
)
from riverside.models.design.experiment import Average
from riverside.models.inputs.roles import Roles


def measure(data, **design):
    return measure_attrition(data, data["y"].notna().to_numpy(), Roles("y ~ 1", "t", "s", **design))


def uneven_trial(rng, n=600):
    """Sites differ in their treated share and their level. The program does nothing."""
    site = np.arange(n) % 3
    treated = rng.random(n) < np.array([0.25, 0.5, 0.8])[site]
    return pd.DataFrame({"s": site, "t": treated.astype(int), "y": rng.normal(site, 1)})


def by_linear_program(data):
    """The extreme means over every way of choosing the people who are seen in either arm."""
    mass = data.groupby("s")["w"].transform("sum") / data.groupby(["s", "t"])["w"].transform("sum")
    seen = data.assign(w=data["w"] * mass / data["w"].sum()).dropna()
    share, ends = seen.groupby("t")["w"].sum().min(), {}
    for arm, rows in seen.groupby("t"):
        limits = {"A_eq": np.ones((1, len(rows))), "b_eq": [1]}
        limits["bounds"] = [(0, w / share) for w in rows["w"]]
        ends[arm] = [sign * linprog(sign * rows["y"], **limits).fun for sign in (1, -1)]
    return ends[1][0] - ends[0][1], ends[1][1] - ends[0][0]


@pytest.mark.parametrize("loser", [0, 1])
@pytest.mark.parametrize("shape", [np.exp, lambda y: np.maximum(y - 1, 0), lambda y: 1.0 * (y > 1)])
def test_the_bounds_are_those_of_a_search_with_weights_and_ties(loser, shape):
    rng = np.random.default_rng(0)
    data = uneven_trial(rng).assign(w=rng.uniform(0.3, 3, 600))
    data["y"] = shape(data["y"]).mask(rng.random(600) < 0.05 + 0.25 * (data["t"] == loser))
    bounds = measure(data, weights="w").bounds
    assert (bounds.least.effect, bounds.most.effect) == pytest.approx(by_linear_program(data))


def test_the_interval_covers_a_truth_that_lies_on_a_bound_when_clusters_are_lost():
    rng, least, errors, covered = np.random.default_rng(1), [], [], []
    room = np.arange(1200) // 10
    for _ in range(200):
        treated = np.concatenate([rng.permutation(40) < count for count in (12, 20, 28)])
        y = 0.7 * rng.normal(size=120)[room] + 0.7 * rng.normal(size=1200)
        data = pd.DataFrame({"s": room // 40, "room": room, "t": treated[room], "y": y})
        data["y"] = data["y"].mask(data["t"] & (y < -0.8)) + 0.5 * data["t"]
        bounds = measure(data, cluster="room").bounds
        lower, upper = bounds.interval()
        least.append(bounds.least.effect)
        errors.append(bounds.least.std_error)
        covered.append(lower <= 0.5 <= upper)
    assert np.mean(least) == pytest.approx(0.5, abs=0.03)
    assert np.mean(errors) == pytest.approx(np.std(least), rel=0.15)
    assert 0.92 <= np.mean(covered) <= 0.98


def test_the_interval_runs_from_two_sided_to_one_sided():
    for width, c in ((0, norm.ppf(0.975)), (50, norm.ppf(0.95))):
        bounds = Bounds(Average(3, 1, np.inf), Average(3 + width, 1, np.inf), 0.1)
        assert bounds.interval() == pytest.approx([3 - c, 3 + width + c])
        assert bounds.interval(1 - bounds.p_value)[0] == pytest.approx(0, abs=1e-6)


def test_random_loss_seldom_raises_an_alarm():
    rng, p_values = np.random.default_rng(2), []
    for _ in range(300):
        data = uneven_trial(rng)
        data["y"] = data["y"].mask(rng.random(600) < 0.1 + 0.15 * data["s"])
        p_values.append(measure(data).p_value)
    assert 0.02 < np.mean(np.less(p_values, 0.05)) < 0.08
    assert np.mean(np.less(p_values, 0.01)) < 0.02


def test_a_few_losses_from_a_large_arm_are_no_alarm():
    data = pd.DataFrame({"s": 0, "t": np.arange(1000) < 900, "y": np.arange(1000.0)})
    data.loc[:9, "y"] = np.nan
    found = measure(data)
    assert found.difference.p_value < 0.01 and found.p_value > 0.2


def test_a_person_counts_once_however_many_rows_they_have():
    rng = np.random.default_rng(3)
    people = uneven_trial(rng, 200).assign(s=0, id=range(200))
    lost = rng.random(200) < 0.2
    people["y"] = people["y"].mask(lost)
    data = people.loc[people.index.repeat(np.where(lost, 1, 8))]
    found = measure(data, person="id")
    assert found.rates == pytest.approx(pd.Series(lost).groupby(people["t"]).mean())
    welch = ttest_ind(1.0 * lost[people["t"] == 1], 1.0 * lost[people["t"] == 0], equal_var=False)
    assert found.difference.effect / found.difference.std_error == pytest.approx(welch.statistic)
    roles = Roles("y ~ 1", "t", "s", person="id")
    counts = count_losses(data, data["y"].notna().to_numpy(), roles)
    assert counts[["people", "people_lost"]].sum().tolist() == [200, lost.sum()]


def test_lost_rows_may_lack_their_weight_cluster_or_arm():
    data = uneven_trial(np.random.default_rng(4)).assign(w=2.0, room=np.arange(600.0))
    plain = measure(data.assign(y=data["y"].mask(data.index < 60)).iloc[1:])
    data.loc[:59, ["y", "w", "room"]] = np.nan
    data["t"] = data["t"].mask(data.index == 0)
    found = measure(data, weights="w", cluster="room")
    assert found.unplaced == 1 and found.rates == pytest.approx(plain.rates)
    assert found.bounds.interval() == pytest.approx(plain.bounds.interval())


def test_the_fitted_rows_are_found_or_the_table_is_refused():
    data, roles = uneven_trial(np.random.default_rng(5)), Roles("y ~ 1", "t", "s")
    data.loc[:9, "y"] = np.nan
    assert analysed_rows(data, data.dropna().reset_index(drop=True), roles).sum() == 590
    assert analysed_rows(data, data.iloc[20:], roles).tolist() == [False] * 20 + [True] * 580
    with pytest.raises(ValueError, match="fitted values of 'y'"):
        analysed_rows(data.assign(y=data["y"] + 1), data.dropna(), roles)
