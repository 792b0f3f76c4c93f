"""The gamma likelihood with a log link, in the terms of `likelihood.py`.

A row holds log y, so the exponential of its residual r is y over its mean. With the shape
k = 1 / sigma^2, its log density is k (log k + r - e^r) - log Gamma(k) - log y.
"""

from itertools import pairwise

import numpy as np
from scipy.special import digamma, gammaln

from riverside.models.inputs.scaling import Standardised
from riverside.models.inputs.trial import run_starts
from riverside.models.kernels.likelihood import Likelihood
from riverside.models.kernels.panel import intercepts_share
from riverside.models.kernels.rows import BLOCK, Rows
from riverside.models.priors import PERSON_PRIOR, SIGMA_PRIOR, ScalePrior


class GammaLikelihood(Likelihood):
    """Independent rows, without the constant log y. ``log_sd`` is [log sigma]."""

    priors: tuple[ScalePrior, ...] = (SIGMA_PRIOR,)
    unit: tuple[float, ...] = (1.0,)

    def __init__(self, data: Standardised) -> None:
        self.rows = Rows(np.column_stack([data.c, data.y]), data.cell, data.weight)
        self.sums = np.zeros((2 * data.sites, self.rows.x.shape[1], 1))
        self.rows.pull(np.ones((len(data.y), 1)), self.sums)  # c begins with a 1

    def __call__(
        self, v: np.ndarray, log_sd: np.ndarray, d_v: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        k, count, residuals = np.exp(-2 * log_sd[0]), self.sums[:, 0], (self.sums.mT @ v)[:, 0]
        d_log_sd = np.zeros(log_sd.shape)
        value = self._exponentials(v, log_sd, d_v, d_log_sd)
        value += k * residuals + count * (k * np.log(k) - gammaln(k))
        if d_v is not None:
            d_v += k * self.sums
            d_k = residuals.sum(axis=0) + count.sum() * (np.log(k) + 1 - digamma(k))
            d_log_sd[0] -= 2 * k * d_k
        return value, d_log_sd

    def _exponentials(
        self, v: np.ndarray, log_sd: np.ndarray, d_v: np.ndarray | None, d_log_sd: np.ndarray
    ) -> np.ndarray:
        """What the terms -k e^r add."""
        k = np.exp(-2 * log_sd[0])
        value = -k * self.rows.total(lambda r, _: (np.exp(r, out=r), r), v, d_v)
        if d_v is not None:
            d_v *= -k
            d_log_sd[0] -= 2 * value.sum(axis=0)
        return value


class PanelGammaLikelihood(GammaLikelihood):
    """With each person's factor integrated out. ``log_sd`` is [log sigma, log omega]."""

    priors = (SIGMA_PRIOR, PERSON_PRIOR)

    def __init__(self, data: Standardised) -> None:
        assert data.unit is not None
        super().__init__(data)
        self.unit = 1 - (share := intercepts_share(data)), share
        firsts, (weight, within) = run_starts(data.unit), data.unit_weights()
        self.people = Rows(np.ones((len(firsts), 1)), data.cell[firsts], weight)
        self.starts, self.within = np.append(firsts, len(within)), within[:, None]

    def _exponentials(
        self, v: np.ndarray, log_sd: np.ndarray, d_v: np.ndarray | None, d_log_sd: np.ndarray
    ) -> np.ndarray:
        (cells, _, D), (k, phi), people = v.shape, np.exp(-2 * log_sd), len(self.starts) - 1
        value, size = np.zeros((cells, D)), max(1, BLOCK * people // (D * len(self.within)))
        for first, last in pairwise([*range(0, people, size), people]):
            some, starts = slice(first, last), self.starts[first : last + 1]
            their, rows = slice(starts[0], starts[-1]), np.diff(starts)
            ratio = np.exp(self.rows.times(v, their))
            total = np.add.reduceat(ratio * self.within[their], starts[:-1] - starts[0])
            self.people.add(integrate_factors(total, rows, k, phi), value, some)
            if d_v is not None:
                shape, rate = phi + 1 + rows[:, None] * k, phi + k * total
                inverse, log_inverse = shape / rate, digamma(shape) - np.log(rate)  # of the factor
                self.rows.pull(-k * inverse.repeat(rows, axis=0) * ratio, d_v, their)
                d_k = rows[:, None] * log_inverse - total * inverse
                d_phi = np.log(phi) + 1 + 1 / phi - digamma(phi + 1) + log_inverse - inverse
                d_log_sd -= 2 * self.people.weight[some, 0] @ np.array([k * d_k, phi * d_phi])
        return value


def integrate_factors(
    total: np.ndarray, rows: np.ndarray, k: np.ndarray, phi: np.ndarray
) -> np.ndarray:
    """(people, D) what takes the place of -k ``total``, the sum of e^r over a person's ``rows``,
    if their means share a factor ~ InverseGamma(phi + 1, phi). That has a mean of 1, and is
    conjugate."""
    lengths, length = np.unique(rows, return_inverse=True)
    shape = phi + 1 + lengths[:, None] * k
    constant = (phi + 1) * np.log(phi) - gammaln(phi + 1) + gammaln(shape)
    return constant[length] - shape[length] * np.log(phi + k * total)
