"""The model as PyMC sees it.

This is the definition. The tests hold the density that NUTS samples equal to it, and the Gibbs
sampler's draws equal to those of NUTS. Free variables ending in ``_std`` are in standardised
units; the paper's own names are in the user's.
"""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from riverside.models.inputs.scaling import Standardised
from riverside.models.inputs.trial import Trial
from riverside.models.priors import PERSON_PRIOR, SIGMA_PRIOR, ScalePrior
from riverside.models.samplers.sampling import Problem
from riverside.models.variances import variance_prior
from riverside.runtime.quiet import settle_pytensor

Tensor = pt.TensorVariable

settle_pytensor()


def declare_tobit(
    problem: Problem, trial: Trial, coords: dict[str, Any], unit: str, y: np.ndarray, lower: float
) -> pm.Model:
    """Equation (1): y* ~ N(x' beta_j, sigma^2), and y = max(y*, lower)."""
    scale, rows = problem.scaling.scale, np.argsort(trial.position)
    with pm.Model(coords=coords | {"row": trial.position[rows]}) as model:
        mu = _latent_mean(problem, trial, rows)
        sigma = pm.Deterministic("sigma", scale * _standard_deviation("sigma", SIGMA_PRIOR))
        if problem.data.unit is not None:
            omega = scale * _standard_deviation(f"{unit}_sd", PERSON_PRIOR)
            mu += pm.Deterministic(f"{unit}_sd", omega) * _intercepts(unit, trial, rows)
        latent, y = pm.Normal.dist(mu, sigma), y[rows]
        pm.Censored("y", latent, lower=lower, observed=y, dims="row")
        if (weight := _weights(problem.data, trial, rows)) is not None:
            each = pt.switch(y <= lower, pm.logcdf(latent, y), pm.logp(latent, y))
            pm.Potential("weighting", (weight - 1) @ each)
    return model


def declare_linear(problem: Problem, trial: Trial, coords: dict[str, Any], unit: str) -> pm.Model:
    """y ~ N(x' beta_j, sigma_jT^2), with a sigma for each site and arm."""
    rows, prior = np.argsort(trial.position), variance_prior(problem.data)
    with pm.Model(coords=coords | {"row": trial.position[rows]}) as model:
        mu, ratio = _latent_mean(problem, trial, rows), pt.zeros(())
        if problem.data.unit is not None:
            ratio = pm.Deterministic(f"{unit}_ratio", _standard_deviation("ratio", PERSON_PRIOR))
        precision = pm.Gamma("precision_by_cell_std", prior.r / 2, prior.ss.reshape(-1, 2) / 2)
        sigma = problem.scaling.scale / pt.sqrt(precision * (1 + ratio**2))
        sigma = pt.broadcast_to(sigma, (len(trial.sites), 2))
        sd = pm.Deterministic("sigma", sigma, dims=("site", "arm")).ravel()[trial.cell[rows]]
        if problem.data.unit is not None:
            mu += ratio * sd * _intercepts(unit, trial, rows)
        y = pm.Normal("y", mu, sd, observed=trial.y[rows], dims="row")
        if (weight := _weights(problem.data, trial, rows)) is not None:
            pm.Potential("weighting", (weight - 1) @ pm.logp(y, trial.y[rows]))
    return model


def _weights(data: Standardised, trial: Trial, rows: np.ndarray) -> np.ndarray | None:
    """The power of each row's likelihood, if there are sampling weights or blocks."""
    if np.allclose(data.weight, 1):
        return None
    if data.unit is not None:
        raise ValueError(
            "With people or clusters, weights and blocks act on the likelihood after the "
            "intercepts are integrated out, which PyMC cannot declare. Build the model without one "
            "of the two."
        )
    weight = data.weight
    if data.sites < len(trial.sites):  # complete pooling has sorted the rows by arm
        weight = weight[np.argsort(np.argsort(trial.treated, kind="stable"))]
    return weight[rows]


def _latent_mean(problem: Problem, trial: Trial, rows: np.ndarray) -> Tensor:
    """x' beta_j with x = [c, T c], for the rows in the user's order."""
    prior, scaling = problem.prior, problem.scaling
    own, shared = np.tile(scaling.varies, 2), np.zeros(0)
    if not own.all():
        shared = pm.Normal("shared_std", 0, problem.shared_sd, dims="shared_term")
    shift = pt.as_tensor(scaling.beta_shift(shared))
    if prior.kind == "fixed":  # complete or no pooling
        beta_std = pm.Normal(
            "beta_std", 0, prior.scales, shape=(problem.data.sites, len(prior.scales))
        )
    else:
        beta_std = site_coefficients(problem, shift)
    beta = pt.broadcast_to(beta_std @ scaling.beta_map + shift, (len(trial.sites), own.sum()))
    beta = pm.Deterministic("beta", beta, dims=("site", "term"))
    x = np.hstack([trial.c, trial.treated[:, None] * trial.c])[rows]
    mu = (x[:, own] * beta[trial.site[rows]]).sum(axis=1)
    if own.all():
        return mu
    shared = pm.Deterministic("shared", shared @ scaling.shared_map, dims="shared_term")
    return mu + x[:, ~own] @ shared


def site_coefficients(problem: Problem, shift: Tensor) -> Tensor:
    """Equation (2): beta_j ~ N(gamma' z_j, kappa_j^2 Sigma), with Sigma = L L'.

    As in the paper, kappa_j is 1 and the share is 0, unless the linear model's sites differ in
    scale: see `Standardised`. ``shift`` is `Scaling.beta_shift`.
    """
    prior, scaling, M = problem.prior, problem.scaling, len(problem.prior.scales)
    gamma_dims = ("site_term", "term")
    if prior.kind == "lkj":
        tau = pm.HalfNormal("tau_std", prior.scales, dims="term")
        L = tau[:, None] * pm.LKJCorr("correlation_root", n=M, eta=prior.shape)
        gamma = pm.Normal("gamma_std", 0, prior.gamma_precision**-0.5, dims=gamma_dims)
    else:
        precision = pm.Wishart("precision_std", nu=prior.shape, V=np.diag(prior.scales**-2))
        L = pt.transpose(pt.linalg.inv(pt.linalg.cholesky(precision)))
        gamma_draws = pm.Normal("gamma_draws", dims=gamma_dims)
        gamma = prior.d_inverse[:, None] ** -0.5 * gamma_draws @ L.T  # N(0, D (x) Sigma)
    offset = pm.Normal("site_draws", dims=("site", "term")) @ L.T
    beta = problem.data.z @ gamma + problem.data.site_scale[:, None] * offset
    level, effect = beta[:, : M // 2], beta[:, M // 2 :]
    beta = pt.concatenate([level - problem.data.site_share[:, None] * effect, effect], axis=1)

    root = scaling.beta_map.T @ L
    pm.Deterministic("Sigma", root @ root.T, dims=("term", "other_term"))
    gamma = scaling.z_map @ gamma @ scaling.beta_map + np.eye(len(scaling.z_map), 1) * shift
    pm.Deterministic("gamma", gamma, dims=gamma_dims)
    return beta


def _standard_deviation(name: str, prior: ScalePrior) -> Tensor:
    """1 / sd^2 ~ chi2(r) / ss."""
    return pm.Gamma(f"{name}_precision_std", prior.r / 2, prior.ss / 2) ** -0.5


def _intercepts(unit: str, trial: Trial, rows: np.ndarray) -> Tensor:
    return pm.Normal(f"{unit}_draws", shape=int(trial.unit[-1]) + 1)[trial.unit[rows]]
