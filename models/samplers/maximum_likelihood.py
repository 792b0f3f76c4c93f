"""The pooled model by maximum likelihood, which sets the scale of the priors."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize

from riverside.models.inputs.scaling import Standardised
from riverside.models.kernels.density import scale_log_prior
from riverside.models.kernels.likelihood import TobitLikelihood, cell_grams
from riverside.models.priors import SIGMA_PRIOR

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
    likelihood = TobitLikelihood(rough.pooled())

    def loss(x: np.ndarray) -> tuple[float, np.ndarray]:
        value, d_beta, d_log_sigma = likelihood(x[None, 1:], x[:1])
        prior, d_prior = scale_log_prior(x[0], SIGMA_PRIOR.r, SIGMA_PRIOR.ss)
        value += prior - RIDGE * x[1:] @ x[1:] / 2
        gradient = np.concatenate([d_log_sigma + d_prior, d_beta[0] - RIDGE * x[1:]])
        return -value / data.weight.sum(), -gradient / data.weight.sum()

    start = np.zeros(1 + 2 * data.c.shape[1])
    x = minimize(loss, start, jac=True, method="BFGS", options={"gtol": 1e-8}).x
    beta = unit * x[1:]
    beta[0] += centre
    control, treatment = np.split(beta, 2)
    fitted = data.c @ control + data.cell % 2 * (data.c @ treatment)
    return PooledFit(beta, float(unit * np.exp(x[0])), fitted)


def own_coefficients(data: Standardised, pooled: np.ndarray) -> np.ndarray:
    """(J, M) each site's least squares, with the ``pooled`` (J, M) settling what it cannot."""
    gram, K = cell_grams(data), data.c.shape[1]
    near = pooled.reshape(-1, 2, K).cumsum(axis=1).reshape(-1, K)
    right = gram[:, :K, K] + RIDGE * near
    arms = np.linalg.solve(gram[:, :K, :K] + RIDGE * np.eye(K), right[..., None])[..., 0]
    return np.hstack([arms[::2], arms[1::2] - arms[::2]])
