"""Log likelihoods and their gradients, in standardised units, at many draws at once.

A cell's *residual weights* v = (-coefficients, 1) turn a row [c, y] into its residual. A row that
enters by that residual's square needs only its cell's sums of squares, which are made once.
"""

import math
from abc import ABC, abstractmethod

import numpy as np
from scipy.special import gammaln

from riverside.models.inputs.scaling import Standardised
from riverside.models.inputs.trial import run_starts
from riverside.models.kernels.rows import Rows, distinct
from riverside.models.kernels.tables import HALF_LOG_2PI, log_cdf
from riverside.models.priors import PERSON_PRIOR, SIGMA_PRIOR, ScalePrior
from riverside.models.variances import variance_prior


class Likelihood(ABC):
    """All that the fast sampler needs of a family."""

    priors: tuple[ScalePrior, ...]  # one for each of S standard deviations
    unit: tuple[float, ...]  # the curvature in beta is about 1 / prod(sd^unit)^2

    @abstractmethod
    def __call__(
        self, v: np.ndarray, log_sd: np.ndarray, d_v: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """(2 J, D) each cell's log likelihood, at v (2 J, K + 1, D) and log_sd (S, D).

        Given zeros as ``d_v``, it fills them with the gradient in v, and the second result is that
        of the whole sum in log_sd.
        """


class TobitLikelihood(Likelihood):
    """Equation (1): y = max(y*, lower), with independent rows. ``log_sd`` is [log sigma].

    A row that is censored from above is negated, and then counts as one censored from below.
    """

    priors: tuple[ScalePrior, ...] = (SIGMA_PRIOR,)
    unit: tuple[float, ...] = (1.0,)

    def __init__(self, data: Standardised) -> None:
        x, seen = np.column_stack([data.c, data.y]), ~data.censored
        self.seen = Rows.for_squares(x.compress(seen, axis=0), data.cell[seen], data.weight[seen])
        self.count = np.bincount(data.cell, data.weight * seen, 2 * data.sites)[:, None]
        x[data.side > 0] *= -1
        self._prepare_zeros(x, data)

    def __call__(
        self, v: np.ndarray, log_sd: np.ndarray, d_v: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        precision, d_log_sd = np.exp(-log_sd[0]), np.zeros(log_sd.shape)
        in_sigmas = v * precision
        value = self.seen.total(_normal, in_sigmas, d_v) - self.count * (log_sd[0] + HALF_LOG_2PI)
        value += self._zeros(in_sigmas, log_sd, d_v, d_log_sd)
        if d_v is not None:
            d_log_sd[0] -= np.einsum("ckd,ckd->d", d_v, in_sigmas) + self.count.sum()
            d_v *= precision
        return value, d_log_sd

    def _prepare_zeros(self, x: np.ndarray, data: Standardised) -> None:
        at = data.censored
        first, run = distinct(x, 2 * data.cell + at)
        kept, repeats = first[at[first]], np.bincount(run, data.weight)[at[first]]
        self.zeros = Rows(x.take(kept, axis=0), data.cell[kept], repeats)

    def _zeros(
        self, v: np.ndarray, log_sd: np.ndarray, d_v: np.ndarray | None, d_log_sd: np.ndarray
    ) -> np.ndarray:
        """What the censored rows add, for residuals in sigmas. Their y is the censoring point."""
        return self.zeros.total(log_cdf, v, d_v)


class ProbitLikelihood(Likelihood):
    """A Tobit whose rows are all censored at zero, from one side or the other, so that sigma is
    lost and is set to 1."""

    def __init__(self, tobit: TobitLikelihood) -> None:
        self.tobit, self.priors, self.unit = tobit, tobit.priors[1:], tobit.unit[1:]

    def __call__(
        self, v: np.ndarray, log_sd: np.ndarray, d_v: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        value, d_log_sd = self.tobit(v, np.vstack([np.zeros(v.shape[2]), log_sd]), d_v)
        return value, d_log_sd[1:]


class LinearLikelihood(Likelihood):
    """Normal errors with a variance for each cell, which is integrated out under its prior.

    ``log_sd`` is empty, or with units holds the log of their intercepts' SD in units of sigma.
    """

    def __init__(self, data: Standardised) -> None:
        self.priors = () if data.unit is None else (PERSON_PRIOR,)
        self.unit = (0.0,) * len(self.priors)
        count, prior = np.bincount(data.cell, data.weight, 2 * data.sites), variance_prior(data)
        self.r, self.ss, self.df = prior.r, prior.ss[:, None], count[:, None] + prior.r
        self.constant = gammaln(self.df / 2) - gammaln(self.r / 2) + self.r / 2 * np.log(self.ss)
        self.constant -= count[:, None] / 2 * math.log(math.pi)
        x = np.column_stack([data.c, data.y])
        self.rows = Rows.for_squares(x, data.cell, data.weight)
        if data.unit is None:
            return
        # Units with as many rows, in the same cell, are of a kind and share their sums of squares.
        firsts, (weight, within) = run_starts(data.unit), data.unit_weights()
        lengths, length = np.unique(np.bincount(data.unit), return_inverse=True)
        kind = data.cell[firsts] * len(lengths) + length
        order, totals = (
            np.argsort(kind, kind="stable"),
            np.add.reduceat(x * within[:, None], firsts),
        )
        kinds = Rows.for_squares(totals[order], kind[order], weight[order])
        self.totals = Rows(kinds.x, kinds.cell // len(lengths), np.ones(len(kinds.x)))
        self.lengths, self.length = lengths[:, None], kinds.cell % len(lengths)
        self.units = np.bincount(kind, weight, len(count) * len(lengths)).reshape(len(count), -1)

    def __call__(
        self, v: np.ndarray, log_sd: np.ndarray, d_v: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        scatter, d_scatter = self.scatter(v, log_sd, d_v)
        value, d_log_sd = self.constant - self.df / 2 * np.log(scatter), np.zeros(log_sd.shape)
        if d_v is not None:
            d_v *= (self.df / scatter)[:, None]
        if self.priors:  # the variance's prior is on sigma^2 (1 + ratio), so it too has the ratio
            ratio = np.exp(2 * log_sd[0])
            value -= (self.r * np.log1p(ratio) + self.units @ np.log1p(self.lengths * ratio)) / 2
            by_length = self.units.sum(axis=0) @ (self.lengths / (1 + self.lengths * ratio))
            by_cell = self.r / (1 + ratio) + self.df / scatter * d_scatter
            d_log_sd[0] = -ratio * (by_length + by_cell.sum(axis=0))
        return value, d_log_sd

    def scatter(
        self, v: np.ndarray, log_sd: np.ndarray, d_v: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray | float]:
        """(2 J, D): given the rest, each cell's variance is scatter / chi2(df). With it come its
        slope in the ratio of variances and, in any ``d_v``, the gradient of -scatter / 2."""
        squares = -2 * self.rows.total(_normal, v, d_v)
        if not self.priors:
            return squares + self.ss, 0.0
        ratio, total = np.exp(2 * log_sd[0]), self.totals.times(v)
        kept = total / (1 + self.lengths * ratio)[self.length]
        slope = -self.ss / (1 + ratio) ** 2 * np.ones(squares.shape)
        self.totals.add(-ratio * kept * total, squares)
        if d_v is not None:
            self.totals.pull(ratio * kept, d_v)
            self.totals.add(-(kept**2), slope)
        return squares + self.ss / (1 + ratio), slope


def _normal(residual: np.ndarray, slope: bool) -> tuple[np.ndarray, np.ndarray]:
    minus = -residual
    return 0.5 * residual * minus, minus
