"""The log posterior that NUTS samples: the model of `declare.py`, in whitened variables."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from riverside.models import covariance, whitening
from riverside.models.likelihood import Gradient, Likelihood
from riverside.models.priors import SitePrior


@dataclass(frozen=True)
class Approximation:
    """Each site's log likelihood as ``h' beta - beta' H beta / 2``, near a pilot fit."""

    H: np.ndarray  # (J, M, M)
    h: np.ndarray  # (J, M) at log_sd = 0
    slope: np.ndarray  # (J M, S) of h in the S log standard deviations


class Density:
    """Log posterior and gradient of x = (log standard deviations, Sigma's numbers, w, u)."""

    def __init__(
        self, likelihood: Likelihood, prior: SitePrior, z: np.ndarray, near: Approximation
    ) -> None:
        self.likelihood, self.prior, self.near = likelihood, prior, near
        (J, M), q = near.h.shape, z.shape[1]
        zz = (z[:, :, None] * z[:, None, :]).reshape(J, q * q)
        self.fixed = whitening.Hierarchy(z, zz, near.H, prior.gamma_precision, prior.d_inverse)
        self.constants = (prior.scales, float(prior.shape), J + np.count_nonzero(prior.d_inverse))
        sizes = [len(likelihood.priors), 0 if prior.kind == "fixed" else M * (M + 1) // 2, q * M]
        self.edges = np.cumsum(sizes).tolist()
        self.size = self.edges[-1] + J * M
        # Each coordinate's rough posterior SD. The standard deviations are known far the best.
        self.units = np.ones(self.size)
        self.units[: self.edges[0]] = 1 / np.sqrt(1 + near.H[:, 0, 0].sum())
        self.units[self.edges[0] : self.edges[1]] = 0.5

    def split(self, x: np.ndarray) -> tuple[np.ndarray, ...]:
        a, b, c = self.edges
        return x[:a], x[a:b], x[b:c], x[c:].reshape(self.near.h.shape)

    def __call__(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        log_sd, numbers, w, u = self.split(np.array(x))
        omega, total, root = self._precision(numbers)
        beta, quadratic, tape = whitening.forward(self.fixed, omega, self._h(log_sd), w, u)
        value, d_beta, d_log_sd = self._likelihood_and_scales(beta, log_sd)
        d_omega, d_h, d_w, d_u = whitening.backward(self.fixed, tape, omega, w, u, d_beta)
        d_log_sd += d_h.ravel() @ self.near.slope
        d_numbers = numbers
        if self.prior.kind != "fixed":
            chain_rule = _COVARIANCE[self.prior.kind][1]
            d_numbers = chain_rule(numbers, *self.constants, omega, root, d_omega)
        return total + quadratic + value, np.concatenate([d_log_sd, d_numbers, d_w, d_u.ravel()])

    def parameters(self, x: np.ndarray) -> dict[str, np.ndarray]:
        """The model's own parameters at x."""
        log_sd, numbers, w, u = self.split(np.array(x))
        omega = self._precision(numbers)[0]
        beta, _, tape = whitening.forward(self.fixed, omega, self._h(log_sd), w, u)
        return {"beta": beta, "gamma": tape.gamma, "precision": omega, "log_sd": log_sd}

    def _h(self, log_sd: np.ndarray) -> np.ndarray:
        return self.near.h + (self.near.slope @ log_sd).reshape(self.near.h.shape)

    def _precision(self, numbers: np.ndarray) -> tuple[np.ndarray, float, np.ndarray]:
        if self.prior.kind == "fixed":
            return np.diag(self.prior.scales**-2), 0.0, np.diag(self.prior.scales)
        return _COVARIANCE[self.prior.kind][0](numbers, *self.constants)

    def _likelihood_and_scales(self, beta: np.ndarray, log_sd: np.ndarray) -> Gradient:
        value, d_beta, d_log_sd = self.likelihood(beta, log_sd)
        for i, prior in enumerate(self.likelihood.priors):
            log_density, slope = prior.log_density(log_sd[i])
            value += log_density
            d_log_sd[i] += slope
        return value, d_beta, d_log_sd


_COVARIANCE = {
    "lkj": (covariance.lkj_forward, covariance.lkj_backward),
    "wishart": (covariance.wishart_forward, covariance.wishart_backward),
}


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
    slope = np.array([change(0.0, move) for move in moves]).reshape(len(log_sd), beta.size).T
    h = likelihood(beta, log_sd)[1] + np.matvec(H, beta) - (slope @ log_sd).reshape(beta.shape)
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
        with np.errstate(all="ignore"):
            value, gradient = density(start + unit * move)
        if np.isfinite(value) and np.isfinite(gradient).all():
            return -value, -unit * gradient
        return too_far, np.zeros(density.size)

    options = {"maxiter": 30, "gtol": 0.1, "ftol": 0}
    best = minimize(loss, np.zeros(density.size), jac=True, method="L-BFGS-B", options=options)
    return start + unit * best.x
