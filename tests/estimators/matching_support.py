"""Data, slow reference methods and the invariants of a match, for the estimators' tests."""

import numpy as np
import pandas as pd
from scipy.special import expit

from riverside import estimators as rs

FEW = {"n_bootstrap": 20}
EVERY_ESTIMATOR = {
    "difference": rs.SimpleDifference(),
    "regression": rs.RegressionAdjustment(),
    "mahalanobis": rs.MahalanobisMatching(),
    "mahalanobis pairs": rs.MahalanobisMatching(replace=False, random_state=0),
    "nearest": rs.PropensityMatching(),
    "three nearest": rs.PropensityMatching(3, adjust=True),
    "pairs": rs.PropensityMatching(replace=False, random_state=0),
    "strata": rs.StratifiedMatching(random_state=0, **FEW),
    "kernel": rs.KernelMatching(random_state=0, **FEW),
    "local linear": rs.LocalLinearMatching(random_state=0, **FEW),
    "weighting": rs.InverseWeighting(),
    "doubly robust": rs.DoublyRobust(),
    "entropy": rs.EntropyBalancing(),
    "augmented": rs.AugmentedBalancing(),
}


def people(n=400, seed=0, effect=2.0, intercept=-1.2, coarse=False):
    """Confounded data with a constant effect. ``coarse`` makes many people identical."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 2)), columns=["a", "b"])
    X = X.round() if coarse else X
    X["region"] = rng.choice(["east", "north", "west"], n)
    treated = pd.Series(rng.random(n) < expit(intercept + 0.7 * X.a + 0.4 * (X.region == "west")))
    y = X.a + X.b + (X.region == "west") + effect * treated + rng.normal(size=n)
    return X, y.rename("y"), treated.rename("d")


def check_match(fit, y=None):
    """What must hold for any match by neighbours."""
    pairs, treated, weights = fit.matches_, fit.treated_.to_numpy(), fit.weights_.to_numpy()
    assert treated[pairs.treated_row].all()
    assert not treated[pairs.control_row].any()
    assert not pairs.duplicated(["treated_row", "control_row"]).any()
    assert pairs.treated_row.nunique() + len(fit.dropped_) == treated.sum()
    given = np.bincount(pairs.treated_row, pairs.weight, len(treated))
    received = np.bincount(pairs.control_row, pairs.weight, len(treated))
    np.testing.assert_allclose(given + received, weights, atol=1e-12)
    assert fit.replace or pairs.control_row.is_unique
    assert fit.caliper is None or pairs.distance.max() <= fit.caliper * (1 + 1e-8)
    if y is not None and not fit.adjust:
        y = np.asarray(y)
        gaps = y[pairs.treated_row] - y[pairs.control_row]
        np.testing.assert_allclose(fit.effect_, np.average(gaps, weights=pairs.weight), atol=1e-9)


def mahalanobis_distances(X, treated):
    """Everybody's distance to everybody, straight from the definition."""
    X, treated = np.asarray(X, dtype=float), np.asarray(treated)
    centred = np.vstack([X[g] - X[g].mean(axis=0) for g in (treated, ~treated)])
    precision = np.linalg.pinv(centred.T @ centred / (len(X) - 2), rcond=1e-10)
    gaps = X[:, None] - X[None]
    return np.sqrt(np.maximum(np.einsum("ijk,ijk->ij", gaps @ precision, gaps), 0))


def slow_nearest(distance, k):
    """(row, column) for each row's k nearest columns and their ties."""
    kth = np.sort(distance, axis=1)[:, [min(k, distance.shape[1]) - 1]]
    return set(map(tuple, np.argwhere(np.isfinite(distance) & (distance <= kth + 1e-9))))


def slow_pairs(distance, turns=None):
    """Pairs in the rows' ``turns``, or else closest first. The earliest of a tie wins."""
    distance, pairs = distance.copy(), set()
    for row in turns if turns is not None else [None] * len(distance):
        if row is None:
            row = np.argmax(distance.min(axis=1) <= distance.min() + 1e-9)
        column = np.argmax(distance[row] <= distance[row].min() + 1e-9)
        if np.isfinite(distance[row, column]):
            pairs.add((row, column))
            distance[row], distance[:, column] = np.inf, np.inf
    return pairs


def found_pairs(fit):
    """A fit's matches, as positions among the treated and among the controls."""
    treated = fit.treated_.to_numpy()
    position = np.where(treated, treated.cumsum(), (~treated).cumsum()) - 1
    pairs = fit.matches_
    return set(zip(position[pairs.treated_row], position[pairs.control_row], strict=True))


def quarters(n=200, seed=0, rows=8, **settings):
    """`people`, with several rows each that differ only in their outcome; and each row's id."""
    X, y, treated = people(n, seed, **settings)
    ids = pd.Series(np.repeat(np.arange(n), rows), name="id")
    X, y, treated = (part.iloc[ids].reset_index(drop=True) for part in (X, y, treated))
    return X, y + np.random.default_rng([seed, rows]).normal(0, 0.5, len(y)), treated, ids
