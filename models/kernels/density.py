"""The log posterior that NUTS samples: the model of `declare.py`, in whitened variables."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize

from riverside.models.kernels import covariance, whitening
from riverside.models.kernels.covariance import D_OMEGA, OMEGA
from riverside.models.kernels.instructions import call
from riverside.models.kernels.jit import address, bind, loops, plain_kernel
from riverside.models.kernels.lanes import pack
from riverside.models.kernels.likelihood import Likelihood
from riverside.models.priors import SitePrior
from riverside.runtime.parallel import checkpoint


class Approximation(NamedTuple):
    """Each site's log likelihood as ``h' beta - beta' H beta / 2``, near a pilot fit."""

    H: np.ndarray  # (J, M, M)
    h: np.ndarray  # (J, M) at log_sd = 0
    slope: np.ndarray  # (S, J, M) of h in the S log standard deviations


class Constants(NamedTuple):
    hierarchy: whitening.Hierarchy
    sigma_prior: covariance.SigmaPrior
    scale_priors: np.ndarray  # (S, 2) each standard deviation's r and ss
    edges: tuple[int, int, int]  # where the four parts of x meet


class Memory(NamedTuple):
    """What one chain writes while it works."""

    tape: whitening.Tape
    sigma: np.ndarray  # (7, M, M) see `covariance`
    beta: np.ndarray  # (J, M)
    d_beta: np.ndarray  # (J, M)
    gradient: np.ndarray  # in x
    log_jacobian: np.ndarray  # (1,) NaN until the first call


class Density:
    """Log posterior and gradient of x = (log standard deviations, Sigma's numbers, w, u).

    It has working memory, so each thread needs a `copy` of its own.
    """

    def __init__(
        self, likelihood: Likelihood, prior: SitePrior, z: np.ndarray, near: Approximation
    ) -> None:
        (J, M), q, S = near.h.shape, z.shape[1], len(likelihood.priors)
        numbers = 0 if prior.kind == "fixed" else M * (M + 1) // 2
        self.edges = (S, S + numbers, S + numbers + q * M)
        self.size = self.edges[-1] + J * M
        self.shapes = {"beta": (J, M), "gamma": (q, M), "precision": (M, M), "log_sd": (S,)}
        h = np.stack([near.h, *near.slope], axis=1)
        by_site = pack(np.ones((J, 1))), pack(z), pack(near.H), pack(h)
        kind = getattr(covariance, prior.kind.upper())
        vectors = J + int(np.count_nonzero(prior.d_inverse))
        self.constants = Constants(
            whitening.Hierarchy(*by_site, prior.gamma_precision, prior.d_inverse),
            covariance.SigmaPrior(kind, prior.scales, float(prior.shape), vectors),
            np.array([[p.r, p.ss] for p in likelihood.priors]).reshape(S, 2),
            self.edges,
        )
        # Each coordinate's rough posterior SD. The standard deviations are known far the best.
        self.units = np.ones(self.size)
        self.units[:S] = 1 / np.sqrt(1 + near.H[:, 0, 0].sum())
        self.units[S : S + numbers] = 0.5
        self.likelihood = likelihood
        self._allocate()

    def __call__(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = self.unchecked(self._point(x))
        return value, gradient.copy()

    def parameters(self, x: np.ndarray) -> dict[str, np.ndarray]:
        """The model's own parameters at x, with the `shapes`."""
        self._down(x := self._point(x))
        memory = self._memory
        return {
            "beta": memory.beta.copy(),
            "gamma": memory.tape.gamma[whitening.GAMMA].reshape(self.shapes["gamma"]).copy(),
            "precision": memory.sigma[OMEGA].copy(),
            "log_sd": x[: self.edges[0]],
        }

    def copy(self) -> "Density":
        other = object.__new__(Density)
        vars(other).update(vars(self))
        other._allocate()
        return other

    def _allocate(self) -> None:
        (J, M), q = self.shapes["beta"], self.shapes["gamma"][0]
        tape = whitening.Tape.empty(J, M, q)
        sigma, (beta, d_beta), x = np.zeros((7, M, M)), np.zeros((2, J, M)), self.units
        self._memory = Memory(tape, sigma, beta, d_beta, np.zeros(self.size), np.full(1, np.nan))
        own, rows = (self.constants, self._memory), self.likelihood.rows
        likelihood = address(self.likelihood.kernel, rows, beta, x, d_beta, x)
        kernels = address(_down, *own, x), likelihood, address(_up, *own, x, x)
        # For the sampler, whose x is always a contiguous vector of `size` floats, and which
        # copies the gradient at once. No line of Python runs, so the GIL is hardly held.
        self.unchecked: Callable = bind(_log_posterior, (kernels, *own, rows), x)
        self._down = bind(_down, own, x)

    def _point(self, x: np.ndarray) -> np.ndarray:
        return np.array(x, dtype=float).reshape(self.size)


@plain_kernel
def _log_posterior(
    kernels: tuple[int, int, int], fixed: Constants, memory: Memory, rows: Any, x: np.ndarray
) -> tuple[float, np.ndarray]:
    """Down the hierarchy to the likelihood, and back up by the chain rule."""
    (down, likelihood, up), S, gradient = kernels, fixed.edges[0], memory.gradient
    for i in range(len(x)):
        gradient[i] = 0.0
    total = call(down, (fixed, memory, x))
    total += call(likelihood, (rows, memory.beta, x[:S], memory.d_beta, gradient[:S]))
    return total + call(up, (fixed, memory, x, gradient)), gradient


@plain_kernel
def _down(fixed: Constants, memory: Memory, x: np.ndarray) -> float:
    """From x to beta. Returns the log prior of Sigma, gamma and beta, with the log Jacobian."""
    log_sd, numbers, w, u = _split(fixed, x)
    sites, tape, omega = fixed.hierarchy, memory.tape, memory.sigma[OMEGA]
    total = covariance.forward(fixed.sigma_prior, numbers, memory.sigma)
    if len(numbers) or math.isnan(memory.log_jacobian[0]):  # a fixed Sigma is factored once
        memory.log_jacobian[0] = whitening.factor(sites, tape, omega)
    total += whitening.forward(sites, tape, omega, log_sd, w, u, memory.beta)
    return total + memory.log_jacobian[0]


@plain_kernel
def _up(fixed: Constants, memory: Memory, x: np.ndarray, gradient: np.ndarray) -> float:
    """From the likelihood's gradient to that in x. Returns the standard deviations' log prior."""
    log_sd, numbers, w, _ = _split(fixed, x)
    d_log_sd, d_numbers, d_w, d_u = _split(fixed, gradient)
    sites, tape, omega = fixed.hierarchy, memory.tape, memory.sigma[OMEGA]
    whitening.backward(sites, tape, omega, memory.d_beta, d_log_sd, d_w, d_u)
    if len(numbers):
        whitening.backward_factor(sites, tape, w, d_w, memory.sigma[D_OMEGA])
        covariance.backward(fixed.sigma_prior, numbers, memory.sigma, d_numbers)
    total = 0.0
    for i in range(len(log_sd)):
        r, ss = fixed.scale_priors[i, 0], fixed.scale_priors[i, 1]
        log_prior, slope = scale_log_prior(log_sd[i], r, ss)
        total += log_prior
        d_log_sd[i] += slope
    return total


@loops
def scale_log_prior(log_sd: float, r: float, ss: float) -> tuple[float, float]:
    """The log density of log(sd) under a `ScalePrior`, up to a constant, and its derivative."""
    pull = ss * math.exp(min(-2 * log_sd, 700.0))
    return -r * log_sd - pull / 2, pull - r


@loops
def _split(fixed: Constants, x: np.ndarray) -> tuple[np.ndarray, ...]:
    a, b, c = fixed.edges
    return x[:a], x[a:b], x[b:c], x[c:]


def approximate(likelihood: Likelihood, beta: np.ndarray, log_sd: np.ndarray) -> Approximation:
    """Expand the likelihood around a point, by differences of its gradient.

    Sites are independent, so one step in a coefficient gives that column of every site's H.
    """
    step = 0.01

    def change(d_beta: np.ndarray | float, d_log_sd: np.ndarray | float) -> np.ndarray:
        checkpoint()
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
    likelihood: Likelihood, prior: SitePrior, z: np.ndarray, start: np.ndarray
) -> tuple[Density, np.ndarray]:
    """A whitened density and its peak: expand, climb, and expand again where the climb ended.

    Sigma and the rest climb in turn. Together, Sigma would bend to make up for a stale expansion.
    """
    S = len(likelihood.priors)
    beta, settled = start, np.full(S, -np.log(max(S, 1)) / 2)
    for sigmas_turn in (False, True, False, True, False):
        if sigmas_turn and prior.kind == "fixed":
            continue
        density = Density(likelihood, prior, z, approximate(likelihood, beta, settled[:S]))
        origin, in_sigma = np.zeros(density.size), np.zeros(density.size, dtype=bool)
        origin[: len(settled)], in_sigma[S : density.edges[1]] = settled, True
        x = _climb(density, origin, density.units * (in_sigma == sigmas_turn))
        beta, settled = density.parameters(x)["beta"], x[: density.edges[1]]
    return density, x


def _climb(density: Density, start: np.ndarray, unit: np.ndarray) -> np.ndarray:
    """Maximise over the coordinates whose ``unit`` is not zero."""
    too_far = 1e3 - density(start)[0]  # finite, so that the line search can step back

    def loss(move: np.ndarray) -> tuple[float, np.ndarray]:
        checkpoint()
        value, gradient = density(start + unit * move)
        if np.isfinite(value) and np.isfinite(gradient).all():
            return -value, -unit * gradient
        return too_far, np.zeros(density.size)

    options = {"maxiter": 30, "gtol": 0.1, "ftol": 0}
    best = minimize(loss, np.zeros(density.size), jac=True, method="L-BFGS-B", options=options)
    return start + unit * best.x
