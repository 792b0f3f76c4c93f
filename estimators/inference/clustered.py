"""Variances and degrees of freedom when rows come in clusters.

An effect's error is a sum of *terms*, one for each row. Clusters are independent and their rows are
not, so the terms are summed within each cluster before they are squared (Liang and Zeger 1986).
"""

from collections.abc import Sequence

import numpy as np

from riverside.estimators.design.effects import Regression, influence, regress
from riverside.estimators.design.estimands import Design, Side
from riverside.estimators.inputs.clusters import cluster_totals
from riverside.estimators.inputs.linear import Bools, Floats, Ints


def cluster_variance(cluster: Ints, terms: Floats) -> Floats:
    """The variance of the sum of each column of ``terms`` (rows, outcomes)."""
    return np.sum(cluster_totals(cluster, terms) ** 2, axis=0)


def cluster_sandwich(
    design: Design, by_side: Sequence[Floats], slopes: str | None
) -> tuple[Floats, Floats]:
    """The effect and its CR2 variance. With one row in each cluster, that is HC2."""
    effects, parts = [], []
    for side, outcomes in zip(design.sides, by_side, strict=True):
        fit = regress(side.sample, side.match.weights, outcomes, slopes)
        net = outcomes[fit.rows] - fit.covariates @ fit.slopes
        terms = np.zeros_like(outcomes)
        residuals = centred(net, fit.signed, side.sample.treated[fit.rows])
        terms[fit.rows] = corrected_influence(side, fit)[:, None] * residuals
        effects.append(fit.signed @ outcomes[fit.rows] - fit.gap @ fit.slopes)
        parts.append(terms)
    terms = both_sides(design, effects, parts)
    return design.combine(effects), cluster_variance(design.sample.units, terms)


def both_sides(design: Design, effects: Sequence[Floats], parts: Sequence[Floats]) -> Floats:
    """The estimand's terms, from each side's. The groups' shares are estimated too."""
    effect, terms = design.combine(effects), design.combine(parts)
    for side, own in zip(design.sides, effects, strict=True):
        terms += np.outer(side.mass / design.mass.sum(), side.sign * own - effect)
    return terms


def centred(values: Floats, weights: Floats, treated: Bools) -> Floats:
    """``values`` (rows, outcomes), less their weighted mean in each arm."""
    one, other = (np.average(values[arm], 0, weights[arm]) for arm in (treated, ~treated))
    return values - np.where(treated[:, None], one, other)


def corrected_influence(side: Side, fit: Regression) -> Floats:
    """Each of the fit's rows' weight in the effect, raised for its cluster's leverage."""
    treated, weights = side.sample.treated[fit.rows], side.match.weights[fit.rows]
    cluster, root = side.sample.units[fit.rows], np.sqrt(weights)
    means = [root * arm / np.sqrt(weights @ arm) for arm in (treated, ~treated)]
    terms = np.sqrt(fit.weights)[:, None] * fit.covariates @ square_root(fit.bread)
    scaled = (fit.influence() / root)[:, None]
    return root * undo_leverage(np.column_stack([*means, terms]), cluster, scaled)[:, 0]


def square_root(bread: Floats) -> Floats:
    """The R for which R R' is ``bread``, which may be singular."""
    values, vectors = np.linalg.eigh(bread)
    return vectors * np.sqrt(np.maximum(values, 0))


def undo_leverage(basis: Floats, cluster: Ints, values: Floats) -> Floats:
    """Multiply each cluster's ``values`` by (I - H)^(-1/2), as Bell and McCaffrey (2002) do.

    A fit leans toward each cluster, and so shrinks its residuals. H is the cluster's block of the
    hat matrix, which is the orthonormal ``basis`` (rows, terms) times its transpose.
    """
    order, sizes = np.argsort(cluster, kind="stable"), np.bincount(cluster)
    starts, result = sizes.cumsum() - sizes, values.copy()
    for size in np.unique(sizes[sizes > 0]):  # clusters of one size are solved together
        rows = order[starts[sizes == size, None] + np.arange(size)]
        directions, lengths, _ = np.linalg.svd(basis[rows], full_matrices=False)
        left = 1 - lengths**2
        # Where a cluster has a term to itself, no residual is left to restore.
        stretch = np.where(left > 1e-8, left, np.inf) ** -0.5 - 1
        result[rows] += directions @ (stretch[..., None] * (directions.mT @ values[rows]))
    return result


def weight_shares(design: Design) -> Floats:
    """For each row, its cluster's share of the weight in the row's arm: a mean's leverage."""
    treated, size = design.sample.treated, np.abs(design.signed)
    cell = 2 * design.sample.units + treated
    share = np.bincount(cell, size)[cell] / np.where(treated, size @ treated, size @ ~treated)
    return np.minimum(share, 1 - 1e-8)


def cluster_freedom(design: Design, slopes: str | None) -> float:
    """Satterthwaite's degrees of freedom, were the rows of a cluster and arm perfectly alike.

    That is the cautious end of Imbens and Kolesar's (2016) range. With G equal clusters it gives
    G - 2 if each lies in one arm, and G - 1 if each has both.
    """
    cluster, treated = design.sample.units, design.sample.treated
    parts = [influence(side.sample, side.match.weights, slopes) for side in design.sides]
    by_arm = design.combine(parts)[:, None] * np.column_stack([treated, ~treated])
    variance = np.sum(cluster_totals(cluster, by_arm) ** 2, axis=1)
    leverage = np.zeros(len(variance))
    np.maximum.at(leverage, cluster, weight_shares(design))
    return max(float(variance.sum() ** 2 / np.sum(variance**2 / (1 - leverage))), 1.0)
