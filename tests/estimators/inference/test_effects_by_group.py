"""Effects by group: equal to separate fits, honest about small groups, and fit to be pooled."""

import numpy as np
import pandas as pd
import pytest
from estimators.matching_support import EVERY_ESTIMATOR, people
from scipy.special import expit
from sklearn.base import clone
from sklearn.linear_model import Ridge

from riverside import estimators as rs

pytestmark = pytest.mark.filterwarnings("ignore::riverside.estimators.MatchingWarning")


@pytest.mark.parametrize(
    "estimator",
    [
        *EVERY_ESTIMATOR.values(),
        rs.PropensityMatching(estimand="ate", exact="region", caliper=0.05),
        rs.PropensityMatching(propensity=rs.StepwiseLogit()),
        rs.DoublyRobust(estimand="atu", outcome_model=Ridge()),
    ],
    ids=repr,
)
def test_each_row_is_that_groups_own_fit(estimator):
    X, y, d = people(900)
    area, before = pd.Series(X.index % 3, name="area"), np.sin(X.index.to_series())
    estimator = clone(estimator)
    table = estimator.by_group(X, y, treatment=d, groups=area[::-1], baseline=before)
    assert not hasattr(estimator, "effect_")
    assert table.index.name == "area"
    for label, row in table.iterrows():
        own = area == label
        fit = estimator.fit(X[own], y[own], treatment=d[own], baseline=before[own])
        expected = fit.effect_, fit.std_error_, fit.balance().smd_after.abs().max()
        assert (row.effect, row.own_std_error, row.worst_smd) == pytest.approx(expected)
        assert row.n_dropped == len(fit.dropped_)
        assert row.n_treated + row.n_controls + row.n_dropped == 300
        assert row.people == {"att": d, "atu": ~d, "ate": d | True}[fit.estimand][own].sum()


@pytest.mark.parametrize(
    "kind", [rs.RegressionAdjustment, rs.PropensityMatching, rs.KernelMatching]
)
def test_awkward_groups_get_a_row_and_a_reason(kind):
    X, y, d = people(1200)
    area = pd.Series([f"area {n}" for n in 2 * (X.index % 6)])
    X["urban"] = area == "area 0"  # constant within every area
    X["rare"] = X.index == X.index[d & (area == "area 2")][0]
    X["enrolled"] = d & (area == "area 4")
    d = d & (area != "area 6")
    with pytest.warns(rs.MatchingWarning, match="2 of 6 groups .* 1 of the people"):
        table = kind(inference="bootstrap", n_bootstrap=10).by_group(X, y, treatment=d, groups=area)
    assert list(table.index) == [f"area {n}" for n in range(0, 12, 2)]
    assert list(table.n_dropped) == [0, 1, 0, 0, 0, 0]
    assert list(table.people) == list(d.groupby(area).sum()[table.index])
    assert "perfect" in table.problem["area 4"].lower()
    assert "0 treated and 200 comparison" in table.problem["area 6"]
    numbers = table[["effect", "std_error", "lower", "upper"]]
    assert list(numbers.isna().sum(axis=1)) == [0, 0, 4, 4, 0, 0]
    assert list(table.problem == "") == list(numbers.effect.notna())


def test_small_groups_standard_errors_are_calibrated_and_do_not_follow_the_estimate():
    rng = np.random.default_rng(0)
    area = np.repeat(np.arange(600), 120)
    X = rng.normal(size=(len(area), 3))
    d = rng.random(len(area)) < expit(0.5 * X[:, 0] - 1.4)
    y = X[:, 0] + rng.lognormal(0, 0.8, len(area))
    table = rs.InverseWeighting().by_group(X, y, treatment=d, groups=area)
    assert 0.88 < (table.effect / table.std_error).std() < 1.05

    def pooled_z(std_error):
        return (table.effect / std_error**2).sum() / (std_error**-2).sum() ** 0.5

    assert abs(pooled_z(table.std_error)) < 2.5 < 4 < abs(pooled_z(table.own_std_error))


def test_large_groups_keep_their_own_standard_errors():
    X, y, d = people(12_000)
    area = X.index % 4
    table = rs.RegressionAdjustment().by_group(X, y * 3.0**area, treatment=d, groups=area)
    np.testing.assert_allclose(table.std_error, table.own_std_error, rtol=0.02)


def test_a_group_without_any_event_is_not_certain():
    X, y, d = people(1000)
    area = X.index % 10
    table = rs.SimpleDifference().by_group(X, (y > 3) & (area > 0), treatment=d, groups=area)
    assert table.own_std_error[0] == 0
    assert table.std_error[0] > table.std_error.median() / 2


def test_a_group_without_overlap_gets_little_weight():
    X, y, d = people(2000)
    area = X.index % 5
    d = d.where(area > 0, np.random.default_rng(0).random(2000) < expit(6 * X.a))
    table = rs.DoublyRobust().by_group(X, y, treatment=d, groups=area)
    assert list(table.overlap_allowance > 0) == [True, False, False, False, False]
    assert table.std_error[0] > 3 * table.std_error[1:].max()


def test_workers_give_the_same_table():
    X, y, d = people(600)
    tables = [
        rs.KernelMatching(n_bootstrap=5, random_state=0, n_jobs=jobs).by_group(
            X, y, treatment=d, groups=X.region
        )
        for jobs in (1, 2)
    ]
    pd.testing.assert_frame_equal(*tables)


def test_point_estimates_alone():
    X, y, d = people()
    table = rs.KernelMatching(inference=None).by_group(X, y, treatment=d, groups=X.region)
    assert table.effect.between(1, 3).all()
    assert table.std_error.isna().all()


@pytest.mark.parametrize(
    ("estimator", "change", "message"),
    [
        (rs.PropensityMatching(0), {}, "n_neighbors must be"),
        (rs.PropensityMatching(exact="Region"), {}, "Did you mean 'region'"),
        (rs.DoublyRobust(outcome_model=Ridge(-1)), {}, "No group has .* 'alpha'"),
        (rs.SimpleDifference(), {"groups": np.arange(400)}, "400 groups of 400 people"),
        (rs.SimpleDifference(), {"groups": [None, "a"] * 200}, "'groups' has 200 missing"),
        (rs.SimpleDifference(), {"groups": "region"}, "groups must hold a value for each"),
        (rs.SimpleDifference(), {"y": None}, "need an outcome"),
    ],
)
def test_bad_settings_and_columns_still_raise(estimator, change, message):
    X, y, d = people()
    with pytest.raises(ValueError, match=message):
        estimator.by_group(**{"X": X, "y": y, "treatment": d, "groups": X.region, **change})
