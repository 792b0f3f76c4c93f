"""The pooled model by maximum likelihood, which sets the scale of the priors."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize

from riverside.models.inputs.scaling import Standardised
from riverside.models.kernels.likelihood import TobitLikelihood
from riverside.models.kernels.rows import Rows
from riverside.models.samplers.sampling import Problem
from riverside.models.samplers.target import Target

RIDGE = 0.01  # keeps the estimate finite when some group of rows is always censored


@dataclass(frozen=True)
class PooledFit:
    beta: np.ndarray  # (M,)
    sigma: float
    fitted: np.ndarray  # (n,) each row's latent mean


def fit_pooled(data: Standardised) -> PooledFit:
    """One Tobit for all rows, taken as independent. With nothing censored, it is least squares."""
    centre = data.y.mean()
    unit = data.y.std() / np.sqrt(1 - data.censored.mean())
    rough = replace(data, y=(data.y - centre) / unit, lower=(data.lower - centre) / unit)
    rough = replace(rough.pooled(), varies=np.ones(len(data.varies), dtype=bool))
    target, total = Target(TobitLikelihood(rough), rough, 1.0), data.weight.sum()

    def loss(x: np.ndarray) -> tuple[float, np.ndarray]:
        value, d_beta, d_log_sigma = target.with_gradient(x[None, 1:, None], x[:1, None])
        pull = RIDGE * np.exp(2 * x[0]) * x[1:]  # x holds log sigma, and then beta / sigma
        gradient = np.append(d_log_sigma - pull @ x[1:], d_beta.ravel() - pull)
        return (pull @ x[1:] / 2 - value[0]) / total, -gradient / total

    start, options = np.zeros(1 + 2 * data.c.shape[1]), {"gtol": 1e-8, "ftol": 0, "maxcor": 40}
    x = minimize(loss, start, jac=True, method="L-BFGS-B", options=options).x
    beta = unit * np.exp(x[0]) * x[1:]
    beta[0] += centre
    control, treatment = np.split(beta, 2)
    fitted = data.c @ control + data.cell % 2 * (data.c @ treatment)
    return PooledFit(beta, float(unit * np.exp(x[0])), fitted)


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
