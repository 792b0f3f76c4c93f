"""Any family's likelihood, from one row's log likelihood and slope."""

from collections.abc import Callable

import numpy as np

from riverside.models.inputs.scaling import Standardised
from riverside.models.kernels.likelihood import Likelihood
from riverside.models.kernels.rows import Rows
from riverside.models.priors import SIGMA_PRIOR

NUDGE = 1e-5  # in log sigma, for a central difference

type RowTerms = Callable[[np.ndarray, np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


class RowLikelihood(Likelihood):
    """``function(y, eta, sigma)`` works in the user's units, and ``data.y`` stays in them. The
    standardised predictor is (eta - centre) / scale."""

    def __init__(
        self, function: RowTerms, data: Standardised, centre: float, scale: float, has_sigma: bool
    ) -> None:
        self.function, self.centre, self.scale = function, centre, scale
        self.rows, self.y = Rows(data.c, data.cell, data.weight), data.y[:, None]
        self.priors, self.unit = (SIGMA_PRIOR,) * has_sigma, (1.0,) * has_sigma

    def __call__(
        self, v: np.ndarray, log_sd: np.ndarray, d_v: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        (cells, _, D), coefficients = v.shape, np.ascontiguousarray(-self.scale * v[:, :-1])
        coefficients[:, 0] += self.centre
        sigma = self.scale * np.exp(log_sd[0]) if self.priors else np.ones(D)
        total, gradient = np.zeros((cells, D)), np.zeros(coefficients.shape)
        d_log_sd = np.zeros(log_sd.shape)
        for block in self.rows.blocks(D):
            y, eta = self.y[block], self.rows.times(coefficients, block)
            values, slopes = self.function(y, eta, sigma)
            self.rows.add(np.ascontiguousarray(values, dtype=float), total, block)
            if d_v is not None:
                self.rows.pull(slopes, gradient, block)
            if d_v is not None and self.priors:
                up, down = (self.function(y, eta, sigma * np.exp(h))[0] for h in (NUDGE, -NUDGE))
                d_log_sd += self.rows.weight[block, 0] @ (up - down) / (2 * NUDGE)
        if d_v is not None:
            d_v[:, :-1] -= self.scale * gradient
        return total, d_log_sd
