"""The five steps of the paper's appendix, corrected. They share no arithmetic with NUTS.

A censored row's latent outcome is y* = y - depth, with depth >= 0. Every step after the first
needs only the sums of squares of `sums.py`.
"""

import math

import numpy as np
from numpy.random import Generator

from riverside.models.kernels.jit import plain_step
from riverside.models.samplers.gibbs.state import Data, Prior, State
from riverside.models.samplers.gibbs.sums import (
    censored_means,
    product,
    residual_weights,
    sigma_prior,
)
from riverside.models.samplers.gibbs.variates import add_to, draw_normal, draw_wishart, normal_below


@plain_step
def draw_latent(data: Data, state: State, rng: Generator) -> np.ndarray:
    """Step 1: y* ~ N(x' beta, sigma^2), for censored rows only, and below the censoring point."""
    mean, depth = censored_means(data, state), np.empty(len(data.c))
    for i in range(len(depth)):
        bound = (data.lower - mean[i]) / state.sigma
        depth[i] = state.sigma * (bound - normal_below(bound, rng))
    return depth


@plain_step
def draw_beta(
    xx: np.ndarray, xy: np.ndarray, mean: np.ndarray, precision: np.ndarray, rng: Generator
) -> np.ndarray:
    """Step 2: each beta_j is a precision-weighted mix of its own regression and gamma' z_j."""
    beta = np.zeros(mean.shape)
    for j in range(len(beta)):
        add_to(beta[j], draw_normal(xx[j] + precision, xy[j] + precision @ mean[j], rng))
    return beta


@plain_step
def draw_sigma(
    data: Data, prior: Prior, gram: np.ndarray, beta: np.ndarray, ratio: float, rng: Generator
) -> float:
    """Step 3: 1 / sigma^2 ~ chi2(n + r) / (ss + the residual sum of squares)."""
    weights = residual_weights(beta, 1.0, -1.0)
    df, ss = sigma_prior(prior, ratio)
    return math.sqrt((ss + product(gram, weights, weights)) / rng.chisquare(data.rows + df))


@plain_step
def draw_precision(
    prior: Prior, z: np.ndarray, beta: np.ndarray, gamma: np.ndarray, rng: Generator
) -> np.ndarray:
    """Step 4: Sigma^-1 ~ Wishart. gamma's prior involves Sigma, so its rows count as q more
    residuals: the degrees of freedom are rho + J + q, where the paper has rho + J - M."""
    residual = beta - z @ gamma
    scatter = prior.k_inverse + residual.T @ residual + gamma.T @ np.diag(prior.d_inverse) @ gamma
    return draw_wishart(prior.rho + len(z) + len(gamma), np.linalg.inv(scatter), rng)


@plain_step
def draw_gamma(
    prior: Prior, z: np.ndarray, beta: np.ndarray, precision: np.ndarray, rng: Generator
) -> np.ndarray:
    """Step 5: the multivariate regression of the betas on the site covariates."""
    rows = np.linalg.inv(z.T @ z + np.diag(prior.d_inverse))
    noise = rng.standard_normal((len(rows), len(precision)))
    columns = np.linalg.cholesky(np.linalg.inv(precision))
    return rows @ (z.T @ beta) + np.linalg.cholesky(rows) @ noise @ columns.T
