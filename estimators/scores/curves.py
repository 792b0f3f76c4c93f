"""What a linear model misses, in the outcome or in the log odds of treatment, learnt by trees."""

import numpy as np
from scipy.special import expit

from riverside.estimators.inputs.linear import BLOCK, Bools, Floats, Ints, gram
from riverside.estimators.inputs.sample import Sample
from riverside.estimators.scores.folds import FOLDS, folds_of, in_order, pattern_means
from riverside.estimators.scores.logit import ridge_logit
from riverside.estimators.scores.trees import Binned, bin_codes, binned, boost

FEWEST = 100  # people, or clusters, from whom trees may learn
MANY, FEWER_FOLDS = 20_000, 3  # from so many people, further folds add only time
RATIO = 2  # of the larger group to the smaller, past which the score's trees see a sample
PRODUCTS, SIGNIFICANT = 8, 4.0  # the most that trees may split on, and the least z of each
HIGHEST = 4.0  # odds, or a chance of 80%
CLIP = 4.0  # SDs; the product of two outliers would pass for a pattern


def can_learn(sample: Sample) -> bool:
    """Whether there are enough comparison people for trees, and enough treated for folds."""
    pool, own = sample.count(~sample.treated), sample.count(sample.treated)
    return bool(sample.terms) and pool >= FEWEST and own >= FOLDS


def outcome_curve(sample: Sample, outcome: Floats) -> Floats:
    """For everyone, out of fold: the comparison group's mean outcome, less its linear part."""
    pool, matrix = ~sample.treated, sample.matrix
    if not can_learn(sample) or np.ptp(outcome[pool]) == 0:
        return np.zeros(len(outcome))
    people = in_order(sample, outcome)
    people, known = _known_first(people, pool[people])
    pattern, weights = sample.pattern[known], sample.mass[known] / sample.mass[known].mean()
    values = outcome[known] - np.average(outcome[known], weights=weights)
    products = gram(matrix, np.bincount(pattern, weights, len(matrix)))
    products += 1e-6 * np.eye(len(products))  # for a category that no comparison person is in
    bread = np.linalg.inv(products)

    def line(values: Floats) -> Floats:
        moments = np.bincount(pattern, weights * values, len(matrix)) @ matrix
        return (matrix @ (bread @ moments))[pattern]

    residuals, curve = values - line(values), np.zeros(len(outcome))
    if weights @ residuals**2 > 1e-12 * (weights @ values**2):
        bins = _bins(sample, people, weights * residuals)
        curve[people] = boost(bins, residuals, weights, _folds(sample, outcome)[people], line=line)
    return curve


def score_curve(sample: Sample) -> Floats:
    """For each pattern, out of fold: the log odds of its treated, less their linear part.

    One comparison person among many treated would get a huge weight from the trees that did not see
    them. So trees never raise the odds past `HIGHEST`.
    """
    line, curve = sample.shared("score curve", lambda: _score_parts(sample.actual))
    sign = -1 if sample.swapped else 1
    return np.minimum(sign * curve, np.maximum(np.log(HIGHEST) - sign * line, 0))


def _score_parts(sample: Sample) -> tuple[Floats, Floats]:
    """For each pattern, a logit's log odds and what trees add to them."""
    if not (can_learn(sample) and can_learn(sample.swap())):
        return np.zeros(len(sample.matrix)), np.zeros(len(sample.matrix))
    fold, people = _folds(sample), in_order(sample)
    # Every so many of the larger group stand for the rest, in runs that span the folds.
    sizes = np.bincount(sample.treated)
    step = np.maximum(sizes // np.maximum(RATIO * sizes.min(), MANY // 2), 1)[sample.treated * 1]
    run = np.arange(len(people)) // (fold.max() + 1)
    people, known = _known_first(people, run % step[people] == 0)
    pattern, treated = sample.pattern[known], sample.treated[known].astype(float)
    weights, size = (sample.mass * step)[known], len(sample.matrix)
    own, everyone = (np.bincount(pattern, w, size) for w in (weights * treated, weights))
    line = sample.matrix @ ridge_logit(sample.matrix, own, everyone, ridge=1.0)
    bins = _bins(sample, people, weights * (treated - expit(line[pattern])))
    curve = np.empty(len(people))
    curve[people] = boost(bins, treated, weights, fold[people], line[pattern])
    return line, pattern_means(sample, curve)


def _known_first(people: Ints, is_known: Bools) -> tuple[Ints, Ints]:
    """The people in the order that `boost` takes, and those of them whom it learns from."""
    return np.append(people[is_known], people[~is_known]), people[is_known]


def _folds(sample: Sample, outcome: Floats | None = None) -> Ints:
    many = (sample.origin or sample).count(slice(None)) >= MANY
    return folds_of(sample, FEWER_FOLDS if many else FOLDS, outcome)


def _bins(sample: Sample, people: Ints, gradient: Floats) -> Binned:
    """The terms, and those of their squares and products that go with the ``gradient``.

    A tree adds one term at a time, so it is slow to find a product whose factors do nothing alone.
    """
    matrix, pattern = sample.matrix[:, 1:], sample.pattern[people]
    code = sample.shared("bin codes", lambda: bin_codes(np.ascontiguousarray(matrix.T)))
    gradient = gradient / np.abs(gradient).max()
    sums, noise = np.zeros((2, matrix.shape[1], matrix.shape[1]))
    for start in range(0, len(gradient), BLOCK):
        rows = slice(start, min(start + BLOCK, len(gradient)))
        terms = matrix[pattern[rows]].clip(-CLIP, CLIP)
        scores = terms * gradient[rows, None]
        sums += scores.T @ terms
        noise += (scores**2).T @ terms**2
    z = np.triu(np.abs(sums) / np.sqrt(noise + 1e-300)).ravel().round(2)
    best = np.argsort(-z, kind="stable")[:PRODUCTS]
    pairs = np.divmod(best[z[best] > SIGNIFICANT], matrix.shape[1])
    left, right = (matrix[:, terms].clip(-CLIP, CLIP) for terms in pairs)
    code = np.vstack([code, bin_codes((left * right).T)])
    return binned(code.take(pattern, axis=1), len(gradient))
