"""The kernel for each person's log likelihood at many draws."""

import numpy as np

from riverside.models.kernels.censored import HALF_LOG_2PI, integrate, intercept_given, log_cdf
from riverside.models.kernels.instructions import every, lanes
from riverside.models.kernels.jit import kernel
from riverside.models.kernels.lanes import scratch


@kernel
def fill_log_likelihoods(
    c: np.ndarray,
    y: np.ndarray,
    censored: np.ndarray,
    jacobian: np.ndarray,
    starts: np.ndarray,
    packed: np.ndarray,
    intercepts: bool,
    table: np.ndarray,
    out: np.ndarray,
) -> None:
    """Eight draws at a time, integrate out intercepts as `PanelTobitLikelihood` does."""
    draws, result, K, longest = lanes(packed), lanes(out), c.shape[1], 0
    for person in range(len(result)):
        longest = max(longest, starts[person + 1] - starts[person])
    t, d_t, slopes, ones = scratch(longest), scratch(longest), scratch(longest), scratch(longest)
    for i in range(longest):
        ones[i] = 1.0
    for person in range(len(result)):
        for d in range(len(draws)):
            precision, log_sigma, ratio = draws[d, K], draws[d, K + 1], draws[d, K + 2]
            value, total, zeros = every(0), every(0), 0
            for row in range(starts[person], starts[person + 1]):
                residual = every(y[row])
                for k in range(K):
                    residual -= c[row, k] * draws[d, k]
                residual *= precision
                if not censored[row]:
                    value += jacobian[row] - log_sigma - HALF_LOG_2PI - residual * residual / 2
                    total += residual
                elif intercepts:
                    t[zeros] = residual
                    zeros += 1
                else:
                    value += log_cdf(table, residual)[0]
            if intercepts:
                seen = starts[person + 1] - starts[person] - zeros
                mean, variance, _, closed_form = intercept_given(seen, total, ratio)
                value += closed_form
                if zeros:
                    value += integrate(table, t[:zeros], ones, mean, variance, d_t, slopes)[0]
            result[person, d] = value
