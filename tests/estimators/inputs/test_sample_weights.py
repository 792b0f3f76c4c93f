"""Sampling weights: repeated rows, and the population that a skewed sample stands for."""

import numpy as np
import pandas as pd
import pytest
from estimators.matching_support import EVERY_ESTIMATOR, people
from scipy.special import expit
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from riverside import estimators as rs


def survey(n=30_000, seed=0):
    """Who is sampled depends on the arm, a covariate, and a trait that no covariate shows.

    The trait raises the outcome and the effect, which averages 1.5 in either arm.
    """
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 2)), columns=["a", "b"])
    d, trait = rng.random(n) < expit(-1.8 + 0.6 * X.a), rng.random(n) < 0.5
    y = X.a + X.b + 2 * trait + d * (1 + trait) + rng.normal(size=n)
    chance = np.where(d, 0.6 - 0.4 * trait, 0.08 + 0.2 * trait) * np.where(X.b > 0, 1, 0.7)
    kept = rng.random(n) < chance
    return X[kept], y[kept], d[kept], pd.Series(1 / chance, name="w")[kept]


@pytest.mark.parametrize("estimand", ["att", "ate"])
@pytest.mark.parametrize("name", list(EVERY_ESTIMATOR)[1:])
def test_the_effect_is_the_populations(name, estimand):
    estimator = clone(EVERY_ESTIMATOR[name]).set_params(estimand=estimand)
    if estimand == "ate" and "pairs" in name:
        estimator.set_params(replace=True, n_neighbors=2)
    X, y, d, w = survey()
    assert estimator.fit(X, y, treatment=d).effect_ < 0.5
    estimator.fit(X, y, treatment=d, sample_weight=w)
    assert abs(estimator.effect_ - 1.5) < 3 * estimator.std_error_ < 0.4
    assert name == "regression" or estimator.balance().smd_after.abs().max() < 0.12


@pytest.mark.parametrize("estimand", ["att", "atu", "ate"])
@pytest.mark.parametrize(
    "estimator",
    [
        rs.SimpleDifference(),
        rs.RegressionAdjustment(),
        rs.InverseWeighting(),
        rs.InverseWeighting(
            propensity=make_pipeline(StandardScaler(), LogisticRegression(alpha=0, tol=1e-10))
        ),
        rs.EntropyBalancing(),
        rs.KernelMatching(bandwidth=0.3, inference=None),
        rs.StratifiedMatching([0.25], split=False, inference=None),
    ],
)
def test_whole_weights_give_the_effect_of_repeated_rows(estimator, estimand):
    X, y, d = people()
    w = np.random.default_rng(0).integers(1, 5, len(y))
    estimator = clone(estimator).set_params(estimand=estimand)
    rows = [part.iloc[np.repeat(np.arange(len(y)), w)].to_numpy() for part in (y, d)]
    repeated = X.loc[X.index.repeat(w)].reset_index(drop=True)
    expected = clone(estimator).fit(repeated, rows[0], treatment=rows[1], independent=True)
    estimator.fit(X, y, treatment=d, sample_weight=0.01 * w)
    assert estimator.effect_ == pytest.approx(expected.effect_, rel=1e-6)
    means = ["treated_before", "control_before", "control_after"]
    pd.testing.assert_frame_equal(estimator.balance()[means], expected.balance()[means], atol=1e-6)


def test_the_standard_errors_match_the_spread_over_surveys():
    methods = {n: e for n, e in EVERY_ESTIMATOR.items() if not e.bootstraps() and "pairs" not in n}
    runs = []
    for seed in range(80):
        X, y, d, w = survey(3000, seed)
        runs.append(rs.compare(methods, X, y, treatment=d, sample_weight=w))
    runs = pd.concat(runs).groupby("estimator")
    assert (runs.std_error.mean() / runs.effect.std()).between(0.8, 1.3).all()


@pytest.mark.parametrize("name", EVERY_ESTIMATOR)
def test_row_order_and_the_weights_scale_do_not_matter(name):
    X, y, d, w = survey(3000)
    estimator = clone(EVERY_ESTIMATOR[name])
    first = estimator.fit(X, y, treatment=d, sample_weight=w).conf_int()
    estimator.fit(X.sample(frac=1, random_state=0), y, treatment=d, sample_weight=1000 * w)
    assert estimator.conf_int() == pytest.approx(first)


def test_groups_are_sized_by_their_weights():
    X, y, d, w = survey(6000)
    groups = X.b > 0
    fit = rs.DoublyRobust(outcome_model=LinearRegression())
    table = fit.by_group(X, y, treatment=d, groups=groups, sample_weight=w)
    np.testing.assert_allclose(table.people, w[d].groupby(groups).sum() / w[d].mean())
    alone = fit.fit(X[groups], y[groups], treatment=d[groups], sample_weight=w[groups])
    assert table.effect[True] == pytest.approx(alone.effect_, abs=0.02)


def test_bad_weights_are_refused_by_name():
    X, y, d, w = survey(3000)
    for bad, cause in [
        (w.mask(X.a > 2, 0), "'w' must be above 0"),
        (w.mask(X.a > 2), "'w'.*missing"),
    ]:
        with pytest.raises(ValueError, match=cause):
            rs.EntropyBalancing().fit(X, y, treatment=d, sample_weight=bad)
    with pytest.raises(ValueError, match="KNeighborsClassifier takes no sample_weight"):
        rs.InverseWeighting(propensity=KNeighborsClassifier()).fit(X, treatment=d, sample_weight=w)
