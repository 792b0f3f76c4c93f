"""The variance of a nearest-neighbour match when rows come in clusters.

With m(X) the comparison group's mean outcome and K a control's total weight, the effect's error is

    [ sum over treated of (Y - matched m(X) - effect)
      - sum over controls of K (Y - m(X)) ] / treated

(Otsu and Rai 2017), and these terms are summed by cluster. As in Hanson and Sunderam (2012), m(X)
comes from the nearest controls in *other* clusters: a person's own rows would hide all that they
have in common. It is estimated twice, from different clusters, and the two sums are multiplied.
Squaring one of them would count the neighbours' noise as the cluster's.
"""

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit

from riverside.estimators.design.effects import regress
from riverside.estimators.design.estimands import Design, Side
from riverside.estimators.design.match import NeighbourMatch
from riverside.estimators.inference.clustered import both_sides, centred, corrected_influence
from riverside.estimators.inputs.clusters import cluster_totals, deal
from riverside.estimators.inputs.fate import Fate
from riverside.estimators.inputs.linear import Bools, Floats, inverse, totals
from riverside.estimators.search.nearest import nearest_sets
from riverside.estimators.search.shortlist import shortlist

FOLDS = 3  # of clusters: a row's own, and one for each estimate of m(X)
NEIGHBOURS = 2  # in each estimate


def clustered_matches(
    design: Design, outcomes: Floats, slopes: str | None, estimated_score: bool
) -> tuple[Floats, Floats]:
    """The effect and its variance, with or without replacement."""
    effects = design.side_effects([outcomes] * len(design.sides), slopes)
    parts = [_side_terms(side, outcomes, slopes, estimated_score) for side in design.sides]
    first, second = (
        cluster_totals(design.sample.units, both_sides(design, effects, terms))
        for terms in zip(*parts, strict=True)
    )
    # With few clusters the product is noisy, and could even be negative.
    cautious = np.sum(((first + second) / 2) ** 2, axis=0)
    return design.combine(effects), np.maximum(np.sum(first * second, axis=0), cautious / 2)


def _side_terms(
    side: Side, outcomes: Floats, slopes: str | None, estimated_score: bool
) -> list[Floats]:
    """Each row's term (rows, outcomes), under each of the two estimates of m(X)."""
    sample, weights = side.sample, side.match.weights
    fit = regress(sample, weights, outcomes, slopes)
    influence = np.zeros(len(weights))
    influence[fit.rows] = corrected_influence(side, fit)
    trend = np.zeros_like(outcomes)
    if slopes is not None:
        outcomes = outcomes - (sample.matrix[:, 1:] @ fit.slopes)[sample.pattern]
    elif side.match.scores is None:
        # Neighbours in many dimensions are far apart, so they only correct a regression.
        line = regress(sample, weights, outcomes, "separate")
        trend = (sample.matrix[:, 1:] @ line.slopes)[sample.pattern]

    fold = deal(sample.units, sample.treated, FOLDS)
    pool = ~sample.treated & (side.match.fate == Fate.KEPT)
    net = centred(outcomes - trend, weights, sample.treated)
    means = np.array(
        [_matched(side, trend + _nearby(side, pool & (fold == f), net)) for f in range(FOLDS)]
    )
    found = []
    for step in range(1, FOLDS):
        residuals = outcomes - means[(fold + step) % FOLDS, np.arange(len(fold))]
        terms = influence[:, None] * centred(residuals, weights, sample.treated)
        found.append(terms + _score_terms(side, terms) if estimated_score else terms)
    return found


def _nearby(side: Side, pool: Bools, values: Floats) -> Floats:
    """For each control in use, the mean of ``values`` over the nearest rows of the ``pool``.

    It is 0 where the pool has nobody in the same exact-match cell.
    """
    space, cluster = side.match_as(NeighbourMatch).space, side.sample.units
    n_points, point = len(space.points), space.point[pool]
    # A cluster's rows at one point count as one neighbour.
    count = np.bincount(np.unique(cluster[pool] * n_points + point) % n_points, minlength=n_points)
    queries = np.unique(space.point[~side.sample.treated & (side.match.weights > 0)])
    likely = shortlist(space, count, queries, NEIGHBOURS + 4)
    source, target, _ = nearest_sets(space, count, likely, queries, NEIGHBOURS)
    sets = csr_array((np.ones(len(source)), (source, target)), shape=(n_points, n_points))
    size = np.maximum(sets @ np.bincount(point, minlength=n_points), 1)
    return (sets @ totals(point, values[pool], n_points) / size[:, None])[space.point]


def _matched(side: Side, values: Floats) -> Floats:
    """``values`` (rows, outcomes), with each treated row's replaced by the mean of its matches'."""
    links, treated = side.match_as(NeighbourMatch).links, side.sample.treated
    pool = ~treated & (side.match.fate == Fate.KEPT)
    by_node = totals(links.node[pool], values[pool], links.size.shape[1])
    matched = np.column_stack([links.mean(total[links.control]) for total in by_node.T])
    return np.where(treated[:, None], matched[links.node], values)


def _score_terms(side: Side, terms: Floats) -> Floats:
    """What each row adds through the logit's coefficients (Abadie and Imbens 2016).

    The effect moves with them by the covariance of X and the controls' outcomes, given the score.
    """
    sample, scores = side.sample, side.match.scores
    assert scores and scores.logit and scores.matrix is not None
    used = np.flatnonzero(~sample.treated & (side.match.weights > 0))
    pattern, root = sample.pattern[used], np.sqrt(side.match.weights[used, None])
    line = root * np.column_stack([np.ones(len(used)), scores.logit.index[pattern]])
    given_score = terms[used] - root * line @ np.linalg.lstsq(line, terms[used] / root)[0]
    moments = scores.matrix.T @ totals(pattern, given_score, len(scores.matrix))
    pull = scores.matrix @ (inverse(scores.logit.information) @ moments)
    surprise = sample.treated - expit(side.sign * scores.logit.index)[sample.pattern]
    return surprise[:, None] * pull[sample.pattern]
