"""Sigma^-1 as a function of unconstrained numbers, with its log prior and gradient.

``x`` holds M numbers for the diagonal and then one for each entry below it. Each log prior
includes its Jacobian and ``vectors / 2 * log det Sigma^-1``, the normalising constant of the
vectors that are drawn with covariance Sigma.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from riverside.models.kernels.jit import brief_kernel
from riverside.models.priors import SitePrior

# Correlations nearer singular than this are ruled out, and so are scales nearer zero. The priors
# give them no mass to speak of, and rounding there can fake a high density that traps a chain.
SINGULAR = 1e-10

# The M by M matrices of a chain's working memory.
OMEGA, ROOT, D_OMEGA, INVERSE, TRANSPOSED, PARTIALS, SPARE = range(7)


class Covariance:
    """One chain's Sigma. Only its own prior's kernels are ever compiled.

    ``forward(x)`` fills in ``omega``, which is Sigma^-1, and returns the log prior. Then
    ``backward(x, d_x)`` fills in the gradient in x of that, plus whatever has ``d_omega``: a
    gradient in Sigma^-1 plus its transpose.
    """

    def __init__(self, prior: SitePrior, sites: int) -> None:
        M, vectors = len(prior.scales), sites + int(np.count_nonzero(prior.d_inverse))
        work = np.zeros((7, M, M))
        self.omega, self.d_omega = work[OMEGA], work[D_OMEGA]
        self.omega[:] = np.diag(prior.scales**-2)  # as it stays, if it is fixed
        self.size = 0 if prior.kind == "fixed" else M * (M + 1) // 2
        self.forward, self.backward = (
            partial(each, prior.scales, float(prior.shape), vectors, work)
            for each in _KERNELS[prior.kind]
        )


@brief_kernel
def lkj_forward(
    scales: np.ndarray, shape: float, vectors: int, work: np.ndarray, x: np.ndarray
) -> float:
    """Sigma = L L', from scales tau = softplus(x) and partial correlations tanh(x).

    The partial correlations are independent under the LKJ prior. Softplus, unlike exp, keeps the
    half-normal's tail from becoming a wall.
    """
    omega, L, inverse, partials = work[OMEGA], work[ROOT], work[INVERSE], work[PARTIALS]
    M = len(L)
    total, at = 0.0, M
    for i in range(M):
        size = partials[i, i] = max(x[i], 0.0) + math.log1p(math.exp(-abs(x[i])))
        total += x[i] - size - size * size / 2
        rest = scales[i] * size
        for k in range(i):
            e = math.exp(x[at])
            sech, tanh = 2 / (e + 1 / e), 1 - 2 / (e * e + 1)
            partials[i, k], partials[k, i] = tanh, sech
            total += (2 * shape + M - 2 - k) * math.log(sech)
            L[i, k] = rest * tanh
            rest *= sech
            at += 1
        L[i, i] = rest
        total -= vectors * math.log(rest)
        inverse[i, i] = work[TRANSPOSED, i, i] = 1 / rest
        for m in range(i):
            entry = 0.0
            for k in range(m, i):
                entry -= L[i, k] * inverse[k, m]
            inverse[i, m] = work[TRANSPOSED, m, i] = entry / rest
    np.dot(inverse.T, inverse, omega)
    for i in range(M):
        tau = scales[i] * partials[i, i]
        if SINGULAR * omega[i, i] * tau * tau > 1 or partials[i, i] < SINGULAR:
            total = -math.inf
    return total


@brief_kernel
def lkj_backward(
    scales: np.ndarray, shape: float, vectors: int, work: np.ndarray, x: np.ndarray, d_x: np.ndarray
) -> None:
    L, partials, minus_d_L = work[ROOT], work[PARTIALS], work[D_OMEGA]
    np.dot(work[OMEGA], work[D_OMEGA], work[SPARE])
    np.dot(work[SPARE], work[TRANSPOSED], minus_d_L)  # Omega L is the inverse of L'
    M, at = len(L), len(x)
    for i in range(M - 1, -1, -1):
        rest, d_log_rest = L[i, i], -minus_d_L[i, i] * L[i, i] - vectors
        for k in range(i - 1, -1, -1):
            at -= 1
            tanh, sech, power = partials[i, k], partials[k, i], 2 * shape + M - 2 - k
            d_x[at] = -minus_d_L[i, k] * rest * sech - tanh * (d_log_rest + power)
            d_log_rest -= minus_d_L[i, k] * L[i, k]
            rest /= sech
        size = partials[i, i]
        d_x[i] = 1 + math.exp(x[i] - size) * (d_log_rest / size - 1 - size)


@brief_kernel
def wishart_forward(
    scales: np.ndarray, shape: float, vectors: int, work: np.ndarray, x: np.ndarray
) -> float:
    """Bartlett's form: Sigma^-1 = B B', with B = K^1/2 times chi and normal variates."""
    omega, B, B_T = work[OMEGA], work[ROOT], work[TRANSPOSED]
    total, at = 0.0, len(B)
    for i in range(len(B)):
        chi = math.exp(x[i])
        B[i, i] = B_T[i, i] = chi / scales[i]
        total += (shape - i + vectors) * x[i] - chi * chi / 2
        for k in range(i):
            B[i, k] = B_T[k, i] = x[at] / scales[i]
            total -= x[at] * x[at] / 2
            at += 1
    np.dot(B, B_T, omega)
    for i in range(len(B)):
        if SINGULAR * omega[i, i] > B[i, i] * B[i, i] or abs(x[i]) > -math.log(SINGULAR):
            total = -math.inf
    return total


@brief_kernel
def wishart_backward(
    scales: np.ndarray, shape: float, vectors: int, work: np.ndarray, x: np.ndarray, d_x: np.ndarray
) -> None:
    B, d_B = work[ROOT], work[SPARE]
    np.dot(work[D_OMEGA], B, d_B)
    at = len(B)
    for i in range(len(B)):
        d_x[i] = d_B[i, i] * B[i, i] + shape - i + vectors - math.exp(2 * x[i])
        for k in range(i):
            d_x[at] = d_B[i, k] / scales[i] - x[at]
            at += 1


_KERNELS: dict[str, tuple[Callable, Callable]] = {
    "lkj": (lkj_forward, lkj_backward),
    "wishart": (wishart_forward, wishart_backward),
    "fixed": (lambda *_: 0.0, lambda *_: None),
}
