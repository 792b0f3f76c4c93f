"""The log posterior that NUTS samples: the model of `declare.py`, in whitened variables."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload, register_jitable
from scipy.optimize import minimize

from riverside.models import covariance, whitening
from riverside.models.jit import digest, kernel
from riverside.models.likelihood import Gradient, Likelihood, TobitLikelihood, tobit_likelihood
from riverside.models.priors import SitePrior, scale_log_prior


class Approximation(NamedTuple):
    """Each site's log likelihood as ``h' beta - beta' H beta / 2``, near a pilot fit."""

    H: np.ndarray  # (J, M, M)
    h: np.ndarray  # (J, M) at log_sd = 0
    slope: np.ndarray  # (S, J, M) of h in the S log standard deviations


class Constants(NamedTuple):
    hierarchy: whitening.Hierarchy
    sigma_prior: covariance.SigmaPrior
    scale_priors: np.ndarray  # (S, 2) each standard deviation's r and ss
    near: Approximation
    edges: tuple[int, int, int]  # where the four parts of x meet


class Density:
    """Log posterior and gradient of x = (log standard deviations, Sigma's numbers, w, u)."""

    def __init__(
        self, likelihood: Likelihood, prior: SitePrior, z: np.ndarray, near: Approximation
    ) -> None:
        (J, M), q, S = near.h.shape, z.shape[1], len(likelihood.priors)
        numbers = 0 if prior.kind == "fixed" else M * (M + 1) // 2
        self.edges = (S, S + numbers, S + numbers + q * M)
        self.size = self.edges[-1] + J * M
        zz = (z[:, :, None] * z[:, None, :]).reshape(J, q * q)
        kind = getattr(covariance, prior.kind.upper())
        vectors = J + int(np.count_nonzero(prior.d_inverse))
        self.constants = Constants(
            whitening.Hierarchy(z, zz, near.H, prior.gamma_precision, prior.d_inverse),
            covariance.SigmaPrior(kind, prior.scales, float(prior.shape), vectors),
            np.array([[p.r, p.ss] for p in likelihood.priors]).reshape(S, 2),
            near,
            self.edges,
        )
        # Each coordinate's rough posterior SD. The standard deviations are known far the best.
        self.units = np.ones(self.size)
        self.units[:S] = 1 / np.sqrt(1 + near.H[:, 0, 0].sum())
        self.units[S : S + numbers] = 0.5
        self.likelihood, self.compiled = likelihood, isinstance(likelihood, TobitLikelihood)

    def __call__(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        if isinstance(self.likelihood, TobitLikelihood):
            return _compiled(np.array(x), self.constants, self.likelihood.rows)
        with np.errstate(all="ignore"):  # an overflow far out is a rejected step, not an error
            return _log_posterior(np.array(x), self.constants, self.likelihood)

    def parameters(self, x: np.ndarray) -> dict[str, np.ndarray]:
        """The model's own parameters at x."""
        log_sd, numbers, w, u = _split(np.array(x), self.constants)
        omega = covariance.forward(self.constants.sigma_prior, numbers)[0]
        h = linear_term(self.constants.near, log_sd)
        beta, _, tape = whitening.forward(self.constants.hierarchy, omega, h, w, u)
        return {"beta": beta, "gamma": tape.gamma, "precision": omega, "log_sd": log_sd}


@register_jitable
def _log_posterior(x: np.ndarray, fixed: Constants, likelihood: Any) -> tuple[float, np.ndarray]:
    """Down the hierarchy to the likelihood, and back up by the chain rule."""
    log_sd, numbers, w, u = _split(x, fixed)
    omega, total, root = covariance.forward(fixed.sigma_prior, numbers)
    h = linear_term(fixed.near, log_sd)
    beta, quadratic, tape = whitening.forward(fixed.hierarchy, omega, h, w, u)
    value, d_beta, d_log_sd = _call(likelihood, beta, log_sd)
    d_omega, d_h, d_w, d_u = whitening.backward(fixed.hierarchy, tape, omega, w, u, d_beta)
    d_numbers = covariance.backward(fixed.sigma_prior, numbers, omega, root, d_omega)
    for i in range(len(log_sd)):
        r, ss = fixed.scale_priors[i, 0], fixed.scale_priors[i, 1]
        log_prior, slope = scale_log_prior(log_sd[i], r, ss)
        value += log_prior
        d_log_sd[i] += slope + (d_h * fixed.near.slope[i]).sum()
    gradient = np.concatenate((d_log_sd, d_numbers, d_w, d_u.reshape(d_u.size)))
    return total + quadratic + value, gradient


@register_jitable
def _split(x: np.ndarray, fixed: Constants) -> tuple[np.ndarray, ...]:
    a, b, c = fixed.edges
    return x[:a], x[a:b], x[b:c], x[c:].reshape(fixed.near.h.shape)


@register_jitable
def linear_term(near: Approximation, log_sd: np.ndarray) -> np.ndarray:
    h = near.h
    for i in range(len(log_sd)):
        h = h + log_sd[i] * near.slope[i]
    return h


def _call(likelihood: Any, beta: np.ndarray, log_sd: np.ndarray) -> Gradient:
    return likelihood(beta, log_sd)


@overload(_call, strict=False)
def _call_when_compiled(*types: Any) -> Callable:
    return tobit_likelihood


def _compile(sources: int) -> Callable:
    """For the paper's model, all of `_log_posterior` as one kernel. On a small trial, chains that
    came back to Python between its steps would spend their time waiting for the GIL."""

    @kernel
    def compiled(x: np.ndarray, fixed: Constants, rows: Any) -> tuple[float, np.ndarray]:
        assert sources >= 0  # see `digest`
        return _log_posterior(x, fixed, rows)

    return compiled


_compiled = _compile(digest("censored", "covariance", "likelihood", "priors", "whitening"))


def approximate(likelihood: Likelihood, beta: np.ndarray, log_sd: np.ndarray) -> Approximation:
    """Expand the likelihood around a point, by differences of its gradient.

    Sites are independent, so one step in a coefficient gives that column of every site's H.
    """
    step = 0.01

    def change(d_beta: np.ndarray | float, d_log_sd: np.ndarray | float) -> np.ndarray:
        up = likelihood(beta + d_beta, log_sd + d_log_sd)[1]
        return (up - likelihood(beta - d_beta, log_sd - d_log_sd)[1]) / (2 * step)

    H = -np.stack([change(move, 0.0) for move in step * np.eye(beta.shape[1])], axis=-1)
    values, vectors = np.linalg.eigh((H + H.mT) / 2)
    H = vectors * values.clip(0)[:, None, :] @ vectors.mT
    moves = step * np.eye(len(log_sd))
    slope = np.array([change(0.0, move) for move in moves]).reshape(len(log_sd), *beta.shape)
    h = likelihood(beta, log_sd)[1] + np.matvec(H, beta) - np.tensordot(log_sd, slope, 1)
    return Approximation(H, h, slope)


def pilot(
    likelihood: Likelihood, prior: SitePrior, z: np.ndarray, pooled_beta: np.ndarray
) -> tuple[Density, np.ndarray]:
    """A whitened density and its peak: expand, climb, and expand again where the climb ended.

    Sigma and the rest climb in turn. Together, Sigma would bend to make up for a stale expansion.
    """
    S = len(likelihood.priors)
    beta, settled = np.tile(pooled_beta, (len(z), 1)), np.full(S, -np.log(max(S, 1)) / 2)
    for sigmas_turn in (False, True, False, True, False):
        if sigmas_turn and prior.kind == "fixed":
            continue
        density = Density(likelihood, prior, z, approximate(likelihood, beta, settled[:S]))
        start, in_sigma = np.zeros(density.size), np.zeros(density.size, dtype=bool)
        start[: len(settled)], in_sigma[S : density.edges[1]] = settled, True
        x = _climb(density, start, density.units * (in_sigma == sigmas_turn))
        beta, settled = density.parameters(x)["beta"], x[: density.edges[1]]
    return density, x


def _climb(density: Density, start: np.ndarray, unit: np.ndarray) -> np.ndarray:
    """Maximise over the coordinates whose ``unit`` is not zero."""
    too_far = 1e3 - density(start)[0]  # finite, so that the line search can step back

    def loss(move: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = density(start + unit * move)
        if np.isfinite(value) and np.isfinite(gradient).all():
            return -value, -unit * gradient
        return too_far, np.zeros(density.size)

    options = {"maxiter": 30, "gtol": 0.1, "ftol": 0}
    best = minimize(loss, np.zeros(density.size), jac=True, method="L-BFGS-B", options=options)
    return start + unit * best.x
