"""Sigma^-1 as a function of unconstrained numbers, with its log prior and gradient.

``x`` holds M numbers for the diagonal and then one for each entry below it. Each log prior
includes its Jacobian and ``count / 2 * log det Sigma^-1``, the normalising constant of the
``count`` vectors that are drawn with covariance Sigma.
"""

import math
from typing import NamedTuple

import numpy as np

from riverside.models.jit import kernel

# Correlations nearer singular than this are ruled out. The priors give them no mass to speak of,
# and rounding there can fake a high density that traps a chain.
SINGULAR = 1e-10

FIXED, LKJ, WISHART = range(3)


class SigmaPrior(NamedTuple):
    kind: int
    scales: np.ndarray
    shape: float  # eta or rho
    vectors: int  # the ``count`` above


@kernel
def forward(prior: SigmaPrior, x: np.ndarray) -> tuple[np.ndarray, float, np.ndarray]:
    """Sigma^-1, the log prior, and a root that `backward` needs."""
    if prior.kind == LKJ:
        return lkj_forward(x, prior.scales, prior.shape, prior.vectors)
    if prior.kind == WISHART:
        return wishart_forward(x, prior.scales, prior.shape, prior.vectors)
    omega = np.zeros((len(prior.scales), len(prior.scales)))
    for i in range(len(omega)):
        omega[i, i] = prior.scales[i] ** -2
    return omega, 0.0, omega


@kernel
def backward(
    prior: SigmaPrior, x: np.ndarray, omega: np.ndarray, root: np.ndarray, d_omega: np.ndarray
) -> np.ndarray:
    """The gradient in x of the log prior, plus that of whatever has the gradient ``d_omega``."""
    if prior.kind == LKJ:
        return lkj_backward(x, prior.scales, prior.shape, prior.vectors, omega, root, d_omega)
    if prior.kind == WISHART:
        return wishart_backward(x, prior.scales, prior.shape, prior.vectors, root, d_omega)
    return np.zeros(0)


@kernel
def lkj_forward(
    x: np.ndarray, scales: np.ndarray, eta: float, count: int
) -> tuple[np.ndarray, float, np.ndarray]:
    """Sigma = L L', from scales tau = softplus(x) and partial correlations tanh(x).

    The partial correlations are independent under the LKJ prior. Softplus, unlike exp, keeps the
    half-normal's tail from becoming a wall.
    """
    M = len(scales)
    L = np.zeros((M, M))
    total, at = 0.0, M
    for i in range(M):
        size = np.logaddexp(0.0, x[i])
        total += x[i] - size - size**2 / 2
        rest = scales[i] * size
        for k in range(i):
            cosh = math.cosh(x[at])
            total -= (2 * eta + M - 2 - k) * math.log(cosh)
            L[i, k] = rest * math.tanh(x[at])
            rest /= cosh
            at += 1
        L[i, i] = rest
        total -= count * math.log(rest)
    inverse = np.zeros((M, M))
    for i in range(M):
        inverse[i, i] = 1 / L[i, i]
        for k in range(i):
            for m in range(k + 1):
                inverse[i, m] -= L[i, k] / L[i, i] * inverse[k, m]
    omega = inverse.T @ inverse
    for i in range(M):
        if SINGULAR * omega[i, i] * (L[i] * L[i]).sum() > 1:
            total = -math.inf
    return omega, total, L


@kernel
def lkj_backward(
    x: np.ndarray,
    scales: np.ndarray,
    eta: float,
    count: int,
    omega: np.ndarray,
    L: np.ndarray,
    d_omega: np.ndarray,
) -> np.ndarray:
    M = len(scales)
    pulled = omega @ d_omega @ omega
    d_L = -(pulled @ L + pulled.T @ L)
    d_x = np.empty(len(x))
    at = len(x)
    for i in range(M - 1, -1, -1):
        rest, d_log_rest = L[i, i], d_L[i, i] * L[i, i] - count
        for k in range(i - 1, -1, -1):
            at -= 1
            cosh, tanh = math.cosh(x[at]), math.tanh(x[at])
            d_x[at] = d_L[i, k] * rest / cosh - tanh * (d_log_rest + 2 * eta + M - 2 - k)
            d_log_rest += d_L[i, k] * L[i, k]
            rest *= cosh
        size = np.logaddexp(0.0, x[i])
        slope = math.exp(x[i] - size)
        d_x[i] = 1 + slope * (d_log_rest / size - 1 - size)
    return d_x


@kernel
def wishart_forward(
    x: np.ndarray, scales: np.ndarray, rho: float, count: int
) -> tuple[np.ndarray, float, np.ndarray]:
    """Bartlett's form: Sigma^-1 = B B', with B = K^1/2 times chi and normal variates."""
    M = len(scales)
    B = np.zeros((M, M))
    total, at = 0.0, M
    for i in range(M):
        B[i, i] = math.exp(x[i]) / scales[i]
        total += (rho - i + count) * x[i] - math.exp(2 * x[i]) / 2
        for k in range(i):
            B[i, k] = x[at] / scales[i]
            total -= x[at] ** 2 / 2
            at += 1
    omega = B @ B.T
    for i in range(M):
        if SINGULAR * omega[i, i] > B[i, i] ** 2:
            total = -math.inf
    return omega, total, B


@kernel
def wishart_backward(
    x: np.ndarray,
    scales: np.ndarray,
    rho: float,
    count: int,
    B: np.ndarray,
    d_omega: np.ndarray,
) -> np.ndarray:
    M = len(scales)
    d_B = d_omega @ B + d_omega.T @ B
    d_x = np.empty(len(x))
    at = M
    for i in range(M):
        d_x[i] = d_B[i, i] * B[i, i] + rho - i + count - math.exp(2 * x[i])
        for k in range(i):
            d_x[at] = d_B[i, k] / scales[i] - x[at]
            at += 1
    return d_x
