"""Entropy balancing (Hainmueller 2012), from its dual.

Of all weights that give the comparison group the target's means, those nearest the base weights in
relative entropy are proportional to base * exp(x'b), where b minimises

    log sum of base * exp(x'b)  -  target'b  +  ridge * b'b / 2.

The gradient is the imbalance that is left, plus ridge * b. So with a ridge there is a solution even
when no weights reach the target, and each term then misses it by ridge times its coefficient.
"""

import numpy as np

from riverside.estimators.inputs.linear import Floats, gram
from riverside.estimators.scores.logit import LARGE, THINNING

EXACT = 1e-6  # SDs of imbalance that count as none
RIDGES = 1e-2, 1e-4, 1e-6, 1e-8  # tried in turn where exact balance is impossible
ENOUGH = 0.98  # a smaller ridge must cut the imbalance below this share, to be worth its weights


def nearest_balance(matrix: Floats, base: Floats, target: Floats) -> Floats:
    """The shares that balance exactly, or else as nearly as any can."""
    shares, _ = tilt(matrix, base, target, 1e-10, steps=30)
    if np.abs(shares @ matrix - target).max() < EXACT:
        return shares
    # A term that no weights can move, such as a category of treated only, is no reason to stop.
    least, coefficients, movable = np.inf, None, np.ptp(matrix[base > 0], axis=0) > 0
    for ridge in RIDGES:
        trial, coefficients = tilt(matrix, base, target, ridge, coefficients)
        if (gap := np.linalg.norm((trial @ matrix - target)[movable])) > ENOUGH * least:
            break
        shares, least = trial, gap
    return shares


def tilt(
    matrix: Floats,
    base: Floats,
    target: Floats,
    ridge: float,
    start: Floats | None = None,
    steps: int = 200,
) -> tuple[Floats, Floats]:
    """Each row's share of the weight, and the coefficients b, by Newton's method.

    ``matrix`` (rows, terms) holds a constant and then standardised terms, with means ``target``.
    """
    if start is None and np.count_nonzero(base[::THINNING]) > LARGE / THINNING:
        rough = np.ascontiguousarray(matrix[::THINNING]), base[::THINNING]
        start = tilt(*rough, target, max(ridge, RIDGES[0]))[1]
    with np.errstate(divide="ignore"):
        log_base = np.log(base)

    def at(coefficients: Floats) -> tuple[float, Floats]:
        index = matrix @ coefficients + log_base
        shares = np.exp(index - (top := index.max()))
        loss = top + np.log(total := shares.sum()) - target @ coefficients
        return loss + ridge * (coefficients @ coefficients) / 2, shares / total

    coefficients = np.zeros(len(target)) if start is None else start
    (loss, shares), before = at(coefficients), 0.0
    for _ in range(steps):
        means = shares @ matrix
        gradient = means - target + ridge * coefficients
        if (size := np.abs(gradient).max()) < 1e-9:
            break
        if size > before / 5:  # the curvature is the dear part, so it is kept while it works
            curvature = gram(matrix, shares) - np.outer(means, means) + ridge * np.eye(len(means))
        before = size
        step = np.append(0, np.linalg.solve(curvature[1:, 1:], -gradient[1:]))
        for _ in range(60):
            trial, tried = at(coefficients + step)
            if trial <= loss + 1e-13 * (1 + abs(loss)):
                break
            step /= 2
        else:
            break
        settled = np.abs(tried - shares).sum() < 1e-11  # though a term that cannot move is off
        coefficients, loss, shares = coefficients + step, trial, tried
        if settled:
            break
    return shares, coefficients
