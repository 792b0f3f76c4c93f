"""Rows that belong together, such as a person's quarters or a classroom's pupils."""

import numpy as np
import pandas as pd

from riverside.data.checks import require_complete
from riverside.estimators.inputs.linear import Bools, Floats, Ints, totals


def number_clusters(labels: pd.Series, kinds: Ints) -> Ints:
    """Each row's cluster, numbered from 0 in an order that the order of the rows cannot change.

    Folds and resamples follow these numbers. They go by the ``kinds`` of row in each cluster, and
    only then by label, so it seldom matters whether ids were read as numbers or as text.
    """
    require_complete(labels.to_frame())
    codes, found = pd.factorize(labels)
    first_kind = np.full(len(found), kinds.max())
    np.minimum.at(first_kind, codes, kinds)
    order = np.lexsort((np.array([str(label) for label in found.tolist()]), first_kind))
    return np.argsort(order)[codes]


def cluster_totals(cluster: Ints, values: Floats) -> Floats:
    """Sum ``values`` (rows, columns) within each cluster."""
    return totals(cluster, values, int(cluster.max()) + 1)


def cluster_arms(cluster: Ints, treated: Bools) -> Floats:
    """Each cluster's rows in each arm: shape (clusters, 2), the comparison group first."""
    return cluster_totals(cluster, np.column_stack([~treated, treated]).astype(float))


def deal(cluster: Ints, treated: Bools, folds: int) -> Ints:
    """Each row's fold. Clusters stay whole, and those of each arm are dealt out evenly."""
    has_controls, has_treated = (cluster_arms(cluster, treated) > 0).T
    # Comparison clusters, then those with both arms, then treated ones.
    order = np.lexsort((~has_controls, has_treated))
    return np.argsort(order)[cluster] % folds


def design_effects(line: Floats, treated: Bools, cluster: Ints | None) -> tuple[float, float]:
    """How many treated rows, and comparison rows, say as much about ``line`` as one person would.

    This is Kish's design effect, for the mean rank. It is 8 if everyone's value comes eight times,
    and about 1 if the rows of a cluster are no more alike than any others.
    """
    if cluster is None:
        return 1.0, 1.0
    ranks, errors = pd.Series(line).rank().to_numpy(), np.zeros((len(line), 2))
    for column, arm in zip(errors.T, (treated, ~treated), strict=True):
        centred = ranks[arm] - ranks[arm].mean()
        column[arm] = (centred if centred.any() else 1.0) / arm.sum()
    sums = cluster_totals(cluster, errors)
    variances = np.sum(sums**2, axis=0)
    # What both arms of a cluster share drops out of their difference.
    left = np.sum((sums[:, 0] - sums[:, 1]) ** 2) / max(variances.sum(), np.finfo(float).tiny)
    one, other = np.maximum(min(left, 1) * variances / np.sum(errors**2, axis=0), 1)
    return float(one), float(other)
