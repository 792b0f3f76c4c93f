"""What a linear model misses, in the outcome or in the log odds of treatment, learnt by trees."""

import numpy as np
from scipy.special import expit

from riverside.estimators.inputs.linear import Floats, Ints, gram
from riverside.estimators.inputs.sample import Sample
from riverside.estimators.scores.folds import FOLDS, folds_of, in_order, pattern_means
from riverside.estimators.scores.logit import ridge_logit
from riverside.estimators.scores.trees import Binned, bin_codes, binned, boost

FEWEST = 100  # people, or clusters, from whom trees may learn
MANY, FEWER_FOLDS = 20_000, 3  # from so many people, further folds add only time
PRODUCTS, SIGNIFICANT = 8, 4.0  # the most that trees may split on, and the least z of each
HIGHEST = 4.0  # odds, or a chance of 80%
CLIP = 4.0  # SDs; the product of two outliers would pass for a pattern


def can_learn(sample: Sample) -> bool:
    """Whether there are enough comparison people for trees, and enough treated for folds."""
    pool, own = sample.count(~sample.treated), sample.count(sample.treated)
    return bool(sample.terms) and pool >= FEWEST and own >= FOLDS


def outcome_curve(sample: Sample, outcome: Floats) -> Floats:
    """For everyone, out of fold: the comparison group's mean outcome, less its linear part."""
    people = in_order(sample, outcome)
    pattern, values = sample.pattern[people], outcome[people]
    weights = (sample.mass * ~sample.treated)[people]
    if not can_learn(sample) or np.ptp(values[weights > 0]) == 0:
        return np.zeros(len(outcome))
    weights /= weights[weights > 0].mean()
    values = values - np.average(values, weights=weights)
    matrix, size = sample.matrix, len(sample.matrix)
    products = gram(matrix, np.bincount(pattern, weights, size))
    products += 1e-6 * np.eye(len(products))  # for a category that no comparison person is in
    slopes = np.linalg.solve(products, np.bincount(pattern, weights * values, size) @ matrix)
    residuals = values - (matrix @ slopes)[pattern]
    curve = np.zeros(len(outcome))
    if weights @ residuals**2 > 1e-12 * (weights @ values**2):
        bins = _bins(sample, pattern, weights * residuals)
        curve[people] = boost(bins, residuals, weights, _folds(sample, outcome)[people])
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
    if not (can_learn(sample) and can_learn(sample.swap())):
        return np.zeros(len(sample.matrix)), np.zeros(len(sample.matrix))
    people = in_order(sample)
    pattern, treated, weights = sample.pattern[people], sample.treated[people], sample.mass[people]
    own, everyone = (
        np.bincount(pattern, w, len(sample.matrix)) for w in (weights * treated, weights)
    )
    line = sample.matrix @ ridge_logit(sample.matrix, own, everyone, ridge=1.0)
    bins, curve = (
        _bins(sample, pattern, weights * (treated - expit(line[pattern]))),
        np.empty(len(people)),
    )
    fold = _folds(sample)[people]
    curve[people] = boost(bins, treated.astype(float), weights, fold, line[pattern])
    return line, pattern_means(sample, curve)


def _folds(sample: Sample, outcome: Floats | None = None) -> Ints:
    many = (sample.origin or sample).count(slice(None)) >= MANY
    return folds_of(sample, FEWER_FOLDS if many else FOLDS, outcome)


def _bins(sample: Sample, pattern: Ints, gradient: Floats) -> Binned:
    """The terms, and those of their squares and products that go with the ``gradient``.

    A tree adds one term at a time, so it is slow to find a product whose factors do nothing alone.
    """
    code = sample.shared("bin codes", lambda: bin_codes(np.ascontiguousarray(sample.matrix.T[1:])))
    terms = np.clip(sample.matrix[:, 1:], -CLIP, CLIP)
    sums, noise = (np.bincount(pattern, g, len(terms)) for g in (gradient, gradient**2))
    scores = gram(terms, np.maximum(sums, 0)) - gram(terms, np.maximum(-sums, 0))
    z = np.triu(np.abs(scores) / np.sqrt(gram(terms**2, noise) + 1e-300)).ravel().round(6)
    best = np.argsort(-z, kind="stable")[:PRODUCTS]
    left, right = np.divmod(best[z[best] > SIGNIFICANT], terms.shape[1])
    if len(left):
        code = np.vstack([code, bin_codes((terms[:, left] * terms[:, right]).T)])
    return binned(code.take(pattern, axis=1))
