"""What a linear model misses, in the outcome or in the log odds of treatment, learnt by trees."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit

from riverside.estimators.inputs.linear import Bools, Floats, Ints, gram
from riverside.estimators.inputs.sample import Sample
from riverside.estimators.scores.folds import FOLDS, folds_of, in_order, pattern_means
from riverside.estimators.scores.logit import ridge_logit
from riverside.estimators.scores.products import with_products
from riverside.estimators.scores.trees import Binned, bin_codes, binned, boost

FEWEST = 100  # people, or clusters, from whom trees may learn
MANY, FEWER_FOLDS = 20_000, 3  # from so many people, further folds add only time
RATIO = 2  # of the larger group to the smaller, past which the score's trees see a sample
HIGHEST = 4.0  # odds, or a chance of 80%


def can_learn(sample: Sample) -> bool:
    """Whether there are enough comparison people for trees, and enough treated for folds."""
    pool, own = sample.count(~sample.treated), sample.count(sample.treated)
    return bool(sample.terms) and pool >= FEWEST and own >= FOLDS


def outcome_curve(sample: Sample, outcome: Floats) -> tuple[Floats, Floats]:
    """What the comparison group's mean outcome has besides a line: the trees' prediction for
    everyone, out of fold; and any products, (people, products)."""
    pool, matrix = ~sample.treated, sample.matrix
    nothing = np.zeros(len(outcome)), np.empty((len(outcome), 0))
    if not can_learn(sample) or np.ptp(outcome[pool]) == 0:
        return nothing
    people = in_order(sample, outcome)
    people, known = _known_first(people, pool[people])
    pattern, weights = sample.pattern[known], sample.mass[known] / sample.mass[known].mean()
    values = outcome[known] - np.average(outcome[known], weights=weights)
    plain = _line(matrix, pattern, weights)
    residuals = values - plain(values)[pattern]
    if weights @ residuals**2 <= 1e-12 * (weights @ values**2):
        return nothing
    wider = with_products(matrix, pattern, weights * residuals, weights)
    line, fold = _line(wider, pattern, weights), _folds(sample, outcome)[people]
    bins, curve = _bins(sample, wider, people, len(known)), np.empty(len(outcome))

    def fitted(target: Floats) -> Floats:
        return line(target)[pattern]

    curve[people] = boost(bins, residuals - fitted(residuals), weights, fold, line=fitted)
    return curve, wider[:, matrix.shape[1] :][sample.pattern]


def _line(matrix: Floats, pattern: Ints, weights: Floats) -> Callable[[Floats], Floats]:
    """Least squares, from these people's values to each pattern's fitted one."""
    products = gram(matrix, np.bincount(pattern, weights, len(matrix)))
    bread = np.linalg.inv(products + 1e-6 * np.eye(len(products)))  # a category may be empty
    return lambda y: matrix @ (bread @ (np.bincount(pattern, weights * y, len(matrix)) @ matrix))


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
    chance = expit(line[pattern])
    gradient, hessian = weights * (treated - chance), weights * chance * (1 - chance)
    wider = with_products(sample.matrix, pattern, gradient, hessian)
    bins, curve = _bins(sample, wider, people, len(known)), np.empty(len(people))
    curve[people] = boost(bins, treated, weights, fold[people], line[pattern])
    return line, pattern_means(sample, curve)


def _known_first(people: Ints, is_known: Bools) -> tuple[Ints, Ints]:
    """The people in the order that `boost` takes, and those of them whom it learns from."""
    return np.append(people[is_known], people[~is_known]), people[is_known]


def _folds(sample: Sample, outcome: Floats | None = None) -> Ints:
    many = (sample.origin or sample).count(slice(None)) >= MANY
    return folds_of(sample, FEWER_FOLDS if many else FOLDS, outcome)


def _bins(sample: Sample, wider: Floats, people: Ints, known: int) -> Binned:
    """The terms, which every outcome shares, and any products after them."""
    terms = sample.matrix.T[1:]
    code = sample.shared("bin codes", lambda: bin_codes(np.ascontiguousarray(terms)))
    code = np.vstack([code, bin_codes(wider.T[1 + len(terms) :])])
    return binned(code.take(sample.pattern[people], axis=1), known)
