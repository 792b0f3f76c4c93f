"""Equation (2) with a Gaussian likelihood, where gamma and beta integrate out.

Let site j's log likelihood be ``h_j' beta - beta' H_j beta / 2``, and let h be linear in the
parameters u that all sites have in common. With Omega = Sigma^-1, and Q0 the prior precision of
gamma's stacked rows:

    C_j = (H_j + Omega)^-1 = U_j' U_j          A_j = C_j H_j
    Q = Q0 + sum_j z_j z_j' (x) Omega A_j      Q^-1 = T' T
    vec(gamma) ~ N(Q^-1 sum_j z_j (x) Omega C_j h_j, Q^-1)
    beta_j - gamma' z_j ~ N(C_j h_j - A_j gamma' z_j, C_j)

What is left is a density of u and Sigma. All coefficients here are multiples of a ``unit`` that
may depend on u (see `Target`), so Omega and Q0 are the prior's times its square.

``d_y`` is always the gradient in y. That in a symmetric matrix counts only through its sum with its
transpose.
"""

import math
from typing import NamedTuple

import numpy as np

from riverside.models.kernels.jit import kernel, step

MANY_SITES, FEW_TERMS = 100, 10


class Hierarchy(NamedTuple):
    """What stays fixed while sampling. G counts the common parameters."""

    H: np.ndarray  # (J, M, M)
    h: np.ndarray  # (J, M) at u = 0
    slope: np.ndarray  # (J M, G) of h in u
    lean: np.ndarray  # (G,) and
    bend: np.ndarray  # (G,) u's own part of the log density: sum(lean u - bend u^2 / 2)
    log_unit: np.ndarray  # (G + 1,) its slopes in u, and then its value at u = 0
    z: np.ndarray  # (J, q)
    zz: np.ndarray  # (J, q q) each z_j z_j'
    gamma_precision: np.ndarray  # (q, M) see `SitePrior`
    d_inverse: np.ndarray  # (q,)
    unrolled: tuple  # see `unrolled`


def unrolled(J: int, M: int) -> tuple:
    """M zeros if there are many small matrices, and otherwise none. A tuple's length is part of its
    type, so numba then compiles anew for this M, and unrolls the loops over it."""
    return (0,) * (M if J >= MANY_SITES and M <= FEW_TERMS else 0)


class Conditional(NamedTuple):
    """gamma and beta given u and Sigma. Each thread writes in one of its own."""

    omega: np.ndarray  # (M, M)
    U: np.ndarray  # (J, M, M)
    C: np.ndarray  # (J, M, M)
    At: np.ndarray  # (J, M, M) each A_j'
    T: np.ndarray  # (q M, q M)
    gamma: np.ndarray  # (q, M) its mean
    offset: np.ndarray  # (J, M) the mean of beta_j - gamma' z_j
    factored: np.ndarray  # (2,) the unit's square, or 0 at first; and log det of T and every U_j
    d_u: np.ndarray  # (G,) and
    d_precision: np.ndarray  # (M, M) the gradient, once it is made
    # What some function of a draw adds to the gradient. Zero for the density itself.
    d_h: np.ndarray  # (J, M)
    d_Q: np.ndarray  # (q M, q M)
    d_Q0: np.ndarray  # (q, M, M) its diagonal blocks, besides what passes through Q
    d_omega: np.ndarray  # (M, M)

    @classmethod
    def empty(cls, J: int, M: int, q: int, G: int) -> "Conditional":
        square, sites, Q = (M, M), (J, M, M), (q * M, q * M)
        own = square, sites, sites, sites, Q, (q, M), (J, M), (2,), (G,), square
        return cls._make(np.zeros(shape) for shape in (*own, (J, M), Q, (q, M, M), square))


@kernel
def condition(
    fixed: Hierarchy, u: np.ndarray, precision: np.ndarray, out: Conditional, slopes: bool
) -> float:
    """Fill in the distribution of gamma and beta given u and Sigma^-1. Returns their log density,
    but for what `covariance.py` adds. With ``slopes``, it fills in the gradient too."""
    H, U, C, At, T, z = fixed.H, out.U, out.C, out.At, out.T, fixed.z
    (J, q), G, omega, known = z.shape, len(fixed.lean), out.omega, fixed.unrolled
    M = len(known) or len(omega)
    value, log_unit = 0.0, fixed.log_unit[G]
    for g in range(G):
        value += (fixed.lean[g] - fixed.bend[g] * u[g] / 2) * u[g]
        log_unit += fixed.log_unit[g] * u[g]
    square, changed = math.exp(2 * log_unit), False
    for m in range(M):
        for k in range(M):
            changed |= omega[m, k] != square * precision[m, k]
            omega[m, k] = square * precision[m, k]
    if changed or square != out.factored[0]:  # a fixed Sigma may need factoring only once
        pivots = np.empty((2, max(q, 1) * M))
        for j in range(J):
            for m in range(M):
                for k in range(M):
                    U[j, m, k] = H[j, m, k] + omega[m, k]
        log_det = inverse_roots(U, pivots, known)
        products(U, U, C, known)
        products(H, C, At, known)
        sums = product(fixed.zz.T, At.reshape(J, M * M))
        blocks = product(sums.reshape(q * q * M, M), omega)
        for r in range(q):
            for m in range(M):
                for s in range(r + 1):
                    for k in range(M):
                        T[r * M + m, s * M + k] = blocks[(r * q + s) * M + m, k]
                for k in range(M):
                    T[r * M + m, r * M + k] += fixed.d_inverse[r] * omega[m, k]
                T[r * M + m, r * M + m] += square * fixed.gamma_precision[r, m]
        out.factored[0], out.factored[1] = (
            square,
            log_det + inverse_roots(T.reshape(1, q * M, q * M), pivots, ()),
        )

    # The means. Until gamma's is known, ``offset`` holds C_j h_j.
    h, offset = product(fixed.slope, u.reshape(G, 1)).reshape(J, M), out.offset
    for j in range(J):
        for m in range(M):
            h[j, m] += fixed.h[j, m]
            offset[j, m] = 0.0
    add_transposed(offset, 1.0, C, h, known)
    linear = product(product(z.T, offset), omega).reshape(q * M, 1)
    whitened = product(T, linear)
    gamma = product(T.T, whitened)
    for i in range(q * M):
        out.gamma[i // M, i % M] = gamma[i, 0]
        value += whitened[i, 0] * whitened[i, 0] / 2
    for j in range(J):
        for m in range(M):
            value += h[j, m] * offset[j, m] / 2
    add_transposed(offset, -1.0, At, product(z, out.gamma), known)
    if slopes:
        _gradient(fixed, u, out)
    return value + out.factored[1] + (J + q) * M * log_unit


@step
def _gradient(fixed: Hierarchy, u: np.ndarray, given: Conditional) -> None:
    """A marginal density's gradient is the mean of the joint density's, over what was integrated
    out (Fisher's identity). W_j is Omega A_j, and Q0's blocks are one for each row of gamma."""
    At, T, offset, gamma, z = given.At, given.T, given.offset, given.gamma, fixed.z
    (J, q), M, G = z.shape, len(fixed.unrolled) or At.shape[1], len(fixed.lean)
    d_h, d_u, d_precision = product(z, gamma), given.d_u, given.d_precision
    for j in range(J):
        for m in range(M):
            d_h[j, m] += offset[j, m] + given.d_h[j, m]
    through_h = product(d_h.reshape(1, J * M), fixed.slope)
    for g in range(G):
        d_u[g] = through_h[0, g] + fixed.lean[g] - fixed.bend[g] * u[g]

    inverse, blocks = product(T.T, T), np.empty((q * q, M * M))  # those of d_Q, transposed
    for r in range(q):
        for m in range(M):
            for s in range(q):
                for k in range(M):
                    a, b = r * M + m, s * M + k
                    blocks[r * q + s, k * M + m] = given.d_Q[a, b] - inverse[a, b] / 2
    d_W_At = np.empty((J, M, M))
    products(product(fixed.zz, blocks).reshape(J, M, M), At, d_W_At, fixed.unrolled)
    through_Q = product(At.reshape(J * M, M).T, d_W_At.reshape(J * M, M))
    squares = product(offset.T, offset)
    for j in range(J):
        for m in range(M):
            for k in range(M):
                squares[m, k] += given.C[j, m, k]
    square, d_log_unit = given.factored[0], (J + q) * M * 1.0
    for m in range(M):
        for k in range(M):
            entry = given.d_omega[m, k] + through_Q[m, k] - squares[m, k] / 2
            for r in range(q):
                d_Q0 = blocks[r * q + r, k * M + m] - gamma[r, m] * gamma[r, k] / 2
                d_Q0 += given.d_Q0[r, m, k]
                entry += fixed.d_inverse[r] * d_Q0
                d_log_unit += 2 * square * fixed.gamma_precision[r, m] * d_Q0 if m == k else 0.0
            d_precision[m, k] = square * entry
            d_log_unit += 2 * given.omega[m, k] * entry
    for m in range(M):
        for k in range(m + 1):
            d_precision[m, k] = d_precision[k, m] = d_precision[m, k] + d_precision[k, m]
    for g in range(G):
        d_u[g] += fixed.log_unit[g] * d_log_unit


@step
def inverse_roots(C: np.ndarray, pivots: np.ndarray, known: tuple) -> float:
    """Overwrite each C[j], given by its lower triangle, with the inverse U of its Cholesky factor,
    so that U' U = C[j]^-1. Returns the sum of log det U. ``pivots`` is room for two rows.

    Gaussian elimination, two columns at a time, since sizes here are even. Left of those columns
    stands the inverse so far, and right of them what is left of C[j].
    """
    n, log_det, one, two = len(known) or C.shape[1], 0.0, pivots[0], pivots[1]
    for j in range(len(C)):
        for k in range(0, n, 2):
            first = 1 / math.sqrt(C[j, k, k])
            link = first * C[j, k + 1, k]
            second = 1 / math.sqrt(C[j, k + 1, k + 1] - link * link)
            log_det += math.log(first * second)
            C[j, k, k], C[j, k, k + 1], C[j, k + 1, k], C[j, k + 1, k + 1] = 1.0, 0.0, 0.0, 1.0
            for i in range(k + 2):
                C[j, k, i] = one[i] = first * C[j, k, i]
                C[j, k + 1, i] = two[i] = second * (C[j, k + 1, i] - link * one[i])
            for i in range(k + 2, n):
                one[i] = first * C[j, i, k]
                two[i] = second * (C[j, i, k + 1] - link * one[i])
                C[j, i, k] = C[j, k, i] = C[j, i, k + 1] = C[j, k + 1, i] = 0.0
            for i in range(k + 2, n):
                a, b = one[i], two[i]
                for m in range(i + 1):
                    C[j, i, m] -= a * one[m] + b * two[m]
    return log_det


@step
def product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """``left @ right``, which may be sums of nothing."""
    result = np.zeros((len(left), right.shape[1]))
    if left.size and right.size:
        np.dot(left, right, result)
    return result


@step
def products(left: np.ndarray, right: np.ndarray, out: np.ndarray, known: tuple) -> None:
    """out[j] = left[j].T @ right[j], for each site. A call of BLAS costs more than a small one."""
    M = len(known)
    for j in range(len(out)):
        if not M:
            np.dot(left[j].T, right[j], out[j])
        for m in range(0, M, 2):
            for k in range(0, M, 2):
                a = b = c = d = 0.0
                for i in range(M):
                    a += left[j, i, m] * right[j, i, k]
                    b += left[j, i, m] * right[j, i, k + 1]
                    c += left[j, i, m + 1] * right[j, i, k]
                    d += left[j, i, m + 1] * right[j, i, k + 1]
                out[j, m, k], out[j, m, k + 1], out[j, m + 1, k], out[j, m + 1, k + 1] = a, b, c, d


@step
def add_transposed(
    out: np.ndarray, sign: float, matrix: np.ndarray, vector: np.ndarray, known: tuple
) -> None:
    """out[j] += sign * matrix[j].T @ vector[j], for each site."""
    M = len(known) or out.shape[1]
    for j in range(len(out)):
        for k in range(M):
            total = 0.0
            for m in range(M):
                total += vector[j, m] * matrix[j, m, k]
            out[j, k] += sign * total
