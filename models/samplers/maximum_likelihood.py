"""The pooled model by maximum likelihood, which sets the scale of the priors."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize

from riverside.models.inputs.scaling import Standardised
from riverside.models.kernels.likelihood import Likelihood
from riverside.models.kernels.rows import Rows
from riverside.models.samplers.sampling import Problem
from riverside.models.samplers.target import Target

RIDGE = 0.01  # keeps the estimate finite when some group of rows is always censored


@dataclass(frozen=True)
class PooledFit:
    """One model for all rows, taken as independent, in the units of its linear predictor."""

    beta: np.ndarray  # (M,)
    sigma: float
    centre: float = 0.0  # these three are as in `Scaling`
    scale: float = 1.0
    total: float = 1.0

    def fitted(self, data: Standardised) -> np.ndarray:
        control, treatment = np.split(self.beta, 2)
        return data.c @ control + data.cell % 2 * (data.c @ treatment)


def fit_pooled(
    likelihood: Callable[[Standardised], Likelihood],
    data: Standardised,
    centre: float = 0.0,
    scale: float = 1.0,
) -> PooledFit:
    """Climb a likelihood whose standardised predictor is (eta - centre) / scale."""
    data = replace(data.pooled(), varies=np.ones(len(data.varies), dtype=bool), unit=None)
    target, total = Target(likelihood(data), data, 1.0), data.weight.sum()
    S, log_unit = target.S, target.log_unit

    def loss(x: np.ndarray) -> tuple[float, np.ndarray]:
        value, d_beta, d_log_sigma = target.with_gradient(x[None, S:, None], x[:S, None])
        pull = RIDGE * np.exp(2 * log_unit @ x[:S]) * x[S:]  # x is log sigma, and then beta / unit
        gradient = np.append(d_log_sigma[:, 0] - log_unit * (pull @ x[S:]), d_beta.ravel() - pull)
        return (pull @ x[S:] / 2 - value[0]) / total, -gradient / total

    start, options = np.zeros(S + 2 * data.c.shape[1]), {"gtol": 1e-8, "ftol": 0, "maxcor": 40}
    x = minimize(loss, start, jac=True, method="L-BFGS-B", options=options).x
    beta = scale * np.exp(log_unit @ x[:S]) * x[S:]
    beta[0] += centre
    return PooledFit(beta, float(scale * np.exp(x[0])) if S else 1.0, centre, scale)


def least_squares(problem: Problem, variances: np.ndarray) -> Problem:
    """Start from each site's own regression, with the pooled start settling what it cannot. The
    shared coefficients weight each cell by its precision."""
    data, (J, M) = problem.data, problem.start.shape
    v = data.residual_weights(problem.start[..., None], problem.shared[:, None])
    residual = Rows(np.column_stack([data.c, data.y]), data.cell, data.weight).times(v)
    own, K = Rows(data.c[:, data.varies], data.cell, data.weight), M // 2
    others = np.hstack([data.c[:, ~data.varies], residual])
    own.pull(np.hstack([own.x, others]), sums := np.zeros((2 * J, K, data.c.shape[1] + 1)))
    on_own = np.linalg.solve(sums[..., :K] + RIDGE * np.eye(K), sums[..., K:])
    left = (others - own.times(on_own)) * np.sqrt(data.weight / variances.ravel()[data.cell])[
        :, None
    ]
    arms = (left[data.cell % 2 == arm] for arm in (0, 1))
    shared = np.array([np.linalg.lstsq(rows[:, :-1], rows[:, -1])[0] for rows in arms])
    on_own = on_own.reshape(J, 2, K, -1)
    beta = on_own[..., -1] - np.matvec(on_own[..., :-1], shared)
    beta[:, 1], shared[1] = beta[:, 1] - beta[:, 0], shared[1] - shared[0]
    start = problem.start + beta.reshape(J, M)
    return replace(problem, start=start, shared=problem.shared + shared.ravel())
