"""The unpenalised logit, by Newton's method, with its limit when some people are separated."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg.lapack import dposv
from scipy.optimize import minimize

from riverside.estimators.inputs.linear import Bools, Floats, gram, independent, inverse
from riverside.runtime.compiled import compiled

LARGE, THINNING = 10_000, 8  # from so many rows, one in so many gives the starting values
LEAST_RIDGE = 0.1


@dataclass(frozen=True)
class Logit:
    """A fitted logit.

    Attributes
    ----------
    coefficients : ndarray (terms,)
        Zero for a redundant term. They are fitted to the rows that are not separated.
    index : ndarray (rows,)
        The log odds; infinite for a row whose group the terms predict perfectly.
    information : ndarray (terms, terms)
        X'WX, whose inverse is the coefficients' covariance.
    escape : ndarray (2, terms)
        The direction in which coefficients grow without end, or zeros: that which marks out
        comparison people, and that which marks out treated people.
    """

    coefficients: Floats
    index: Floats
    information: Floats
    escape: Floats


def fit_logit(
    matrix: Floats, treated: Floats, people: Floats, start: Floats | None = None
) -> Logit:
    """Maximise the likelihood of ``treated`` (rows,) successes among ``people`` (rows,).

    ``matrix`` (rows, terms) holds a constant and then standardised terms. When a combination of
    terms marks out rows of one group only, no maximum exists. The likelihood then approaches a
    limit in which those rows have a probability of 0 or 1 and the others have their own logit.
    That limit is returned.
    """
    index = np.zeros(len(matrix))
    escape = np.zeros((2, matrix.shape[1]))
    information = np.zeros((matrix.shape[1], matrix.shape[1]))
    coefficients = np.zeros(matrix.shape[1])
    active = np.flatnonzero(people)
    while len(active):
        rows = matrix if len(active) == len(matrix) else matrix.take(active, axis=0)
        coefficients, information, step = _newton(
            _Loss(rows, treated[active], people[active]), start
        )
        moved = rows @ step
        separated = np.abs(moved) > 0.1
        if not separated.any():
            index[active] = rows @ coefficients
            break
        index[active[separated]] = np.copysign(np.inf, moved[separated])
        escape[[(moved < -0.1).any(), (moved > 0.1).any()]] += step
        active, start = active[~separated], None
    return Logit(coefficients, index, information, escape)


def separating_terms(logit: Logit, terms: Sequence[str], treated: bool) -> list[str]:
    """The terms that do most to mark out people of one group."""
    pull = np.abs(logit.escape[int(treated), 1:])
    return [terms[j] for j in np.argsort(-pull) if pull[j] > 0.2 * pull.max()]


def refit_logit(matrix: Floats, treated: Floats, people: Floats, whole: Logit) -> Logit:
    """`fit_logit` for a resample of the people whom ``whole`` was fitted to.

    In a large sample the curvature, which is the dear part, hardly changes. So this starts from
    the whole sample's, and returns that. Where that is slow, as under separation, it starts afresh.
    """
    if len(matrix) >= LARGE:
        loss, known = _Loss(matrix, treated, people), np.isfinite(whole.index)
        loss = loss if known.all() else _Loss(matrix, treated * known, people * known)
        coefficients, bread = whole.coefficients, inverse(whole.information)
        gradient = loss.at(coefficients)[1]
        for _ in range(12):
            step = bread @ gradient
            coefficients = coefficients + step
            if gradient @ step < 1e-6 and np.abs(step).max() < 1e-4:
                index = np.where(known, matrix @ coefficients, whole.index)
                return replace(whole, coefficients=coefficients, index=index)
            change, gradient = gradient, loss.at(coefficients)[1]
            change = change - gradient
            turn = np.eye(len(step)) - np.outer(step, change) / (step @ change)
            bread = turn @ bread @ turn.T + np.outer(step, step) / (step @ change)  # BFGS
    return fit_logit(matrix, treated, people, whole.coefficients)


def ridge_logit(
    matrix: Floats, treated: Floats, people: Floats, ridge: float, start: Floats | None = None
) -> Floats:
    """Coefficients that are always finite, from a normal prior of precision ``ridge``."""
    return _newton(_Loss(matrix, treated, people, ridge), start)[0]


def suitable_ridge(matrix: Floats, treated: Floats, people: Floats) -> tuple[float, Floats]:
    """The ridge that the slopes' own size suggests (MacKay 1992), and its coefficients.

    It starts from a prior that expects log odds with an SD near 1, and may only weaken that.
    """
    ridge, coefficients = max(matrix.shape[1] - 1.0, 1.0), None
    for _ in range(20):
        loss = _Loss(matrix, treated, people, ridge)
        coefficients, information, _ = _newton(loss, coefficients)
        settled = np.sum(1 - ridge * np.diag(np.linalg.inv(information))[1:])
        suggested = max(settled / (coefficients[1:] @ coefficients[1:] + 1e-12), LEAST_RIDGE)
        if suggested > 0.8 * ridge:
            break
        ridge = suggested
    assert coefficients is not None
    return loss.ridge, coefficients


@dataclass(frozen=True)
class _Loss:
    """Minus the log likelihood, plus half the ``ridge`` times the squares of the slopes."""

    matrix: Floats
    treated: Floats
    people: Floats
    ridge: float = 0.0

    def at(self, coefficients: Floats) -> tuple[float, Floats, Floats]:
        """The loss, its downhill gradient, and each row's weight in its curvature."""
        gradient, weights = -self.ridge * coefficients, np.empty(len(self.matrix))
        gradient[0] = 0
        penalty = float(-gradient @ coefficients / 2)
        rows = self.matrix, self.treated, self.people
        return penalty + _likelihood(*rows, coefficients, gradient, weights), gradient, weights

    def curvature(self, weights: Floats) -> Floats:
        information = gram(self.matrix, weights)
        if self.ridge:
            information.flat[len(information) + 1 :: len(information) + 1] += self.ridge
        return information


def _newton(
    loss: _Loss, start: Floats | None, enough: float = 0.0
) -> tuple[Floats, Floats, Floats]:
    """Coefficients, information and the last step, which is large only under separation.

    It also stops once a step promises less than ``enough``.
    """
    coefficients = _head_start(loss, start) if len(loss.matrix) >= LARGE else start
    if coefficients is None:
        coefficients = np.zeros(loss.matrix.shape[1])
        coefficients[0] = np.log(
            (loss.treated.sum() + 0.5) / ((loss.people - loss.treated).sum() + 0.5)
        )
    value, gradient, weights = loss.at(coefficients)
    keep: Bools | None = None
    for _ in range(200):
        information = loss.curvature(weights)
        if keep is None:
            keep = independent(information)
        step = _solve(information, gradient, keep)
        # Once the likelihood is flat, the index has either settled or is running away.
        gain = gradient @ step
        if gain < enough or (gain < 1e-6 and not 1e-4 < np.abs(loss.matrix @ step).max() <= 0.1):
            return coefficients + step, information, step
        for _ in range(40):
            trial, gradient, weights = loss.at(coefficients + step)
            if trial <= value * (1 + 1e-12):
                break
            step /= 2
        coefficients, value = coefficients + step, trial
    raise ValueError("The logit did not converge. Look for extreme values among the covariates.")


def _head_start(loss: _Loss, start: Floats | None) -> Floats | None:
    """Coefficients that leave Newton's method one step in a large sample, or else ``start``.

    A gradient costs a fraction of the curvature. So the curvature comes from part of the rows,
    and BFGS mends it from gradients.
    """
    some = np.arange(0, len(loss.matrix), THINNING)
    part = _Loss(loss.matrix[some], loss.treated[some], loss.people[some], ridge=1.0)
    if min(part.treated.sum(), (part.people - part.treated).sum()) < 10 * part.matrix.shape[1]:
        return start
    if start is None:
        origin, information, _ = _newton(part, None, enough=len(part.matrix.T))
    else:
        origin, information = start, part.curvature(part.at(start)[2])
    unit = np.linalg.inv(np.linalg.cholesky(THINNING * information)).T

    def whitened(position: Floats) -> tuple[float, Floats]:
        value, gradient, _ = loss.at(origin + unit @ position)
        return value, -gradient @ unit

    options = {"gtol": 1e-4, "maxiter": 15}
    found = minimize(whitened, np.zeros(len(origin)), jac=True, method="BFGS", options=options)
    # Newton's method cannot see separation in rows that are already far out in a tail.
    safe = found.success and np.abs(loss.matrix @ (unit @ found.x)).max() < 8
    return origin + unit @ found.x if safe else start


@compiled(fastmath={"reassoc", "contract"})
def _likelihood(
    matrix: Floats,
    treated: Floats,
    people: Floats,
    coefficients: Floats,
    gradient: Floats,
    weights: Floats,
) -> float:
    """Minus the log likelihood. Adds to ``gradient``, and fills ``weights`` with n p (1 - p)."""
    loss, product = 0.0, 1.0
    for i in range(len(matrix)):
        index = weights[i] = 0.0
        if people[i] == 0:
            continue
        for j in range(len(coefficients)):
            index += matrix[i, j] * coefficients[j]
        # In terms of the less likely outcome, which holds far into the tails.
        odds = math.exp(-abs(index))
        unlikely = odds / (1 + odds)
        surprising = people[i] - treated[i] if index > 0 else treated[i]
        loss += surprising * abs(index)
        if people[i] == 1:  # logs are slow, so take one of a running product
            product *= 1 + odds
        else:
            loss += people[i] * math.log1p(odds)
        if product >= 1e300:
            loss, product = loss + math.log(product), 1.0
        weights[i] = people[i] * unlikely * (1 - unlikely)
        residual = (people[i] * unlikely - surprising) * (1 if index > 0 else -1)
        for j in range(len(coefficients)):
            gradient[j] += residual * matrix[i, j]
    return loss + math.log(product)


def _solve(information: Floats, gradient: Floats, keep: Bools) -> Floats:
    """Newton's step for the terms to ``keep``, with 0 for the others."""
    if not keep.all():
        step = np.zeros(len(keep))
        step[keep] = _solve(information[keep][:, keep], gradient[keep], keep[keep])
        return step
    _, step, singular = dposv(information, gradient)
    # Separation can leave a direction with no weight at all.
    return np.linalg.lstsq(information, gradient)[0] if singular else step
