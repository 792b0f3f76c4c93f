"""The change of variables that lets NUTS cross the posterior in a few steps.

Let each site's log likelihood be roughly ``h_j' beta - beta' H_j beta / 2``. Given Sigma, the
hierarchy is then Gaussian, and (gamma, beta) can be written as a mean plus a matrix root times
standard normals (w, u). NUTS moves in (w, u). The exact likelihood is still what is sampled: a
poor approximation costs steps, never correctness.

With Omega = Sigma^-1 and Q0 the prior precision of gamma's stacked rows:

    U_j' U_j = (H_j + Omega)^-1        A_j = U_j H_j        a_j = U_j h_j
    T' T = (Q0 + sum_j z_j z_j' (x) (H_j - A_j' A_j))^-1
    vec(gamma) = T' (T sum_j z_j (x) (h_j - A_j' a_j) + w)
    beta_j = gamma' z_j + U_j' (a_j - A_j gamma' z_j + u_j)
"""

import math
from typing import NamedTuple

import numpy as np

from riverside.models.jit import inlined, kernel


class Hierarchy(NamedTuple):
    """What stays fixed while sampling."""

    z: np.ndarray  # (J, q)
    zz: np.ndarray  # (J, q * q) each z_j z_j', flattened
    H: np.ndarray  # (J, M, M)
    gamma_precision: np.ndarray  # (q, M)
    d_inverse: np.ndarray  # (q,)


class Tape(NamedTuple):
    """What the forward pass leaves for the backward pass."""

    U: np.ndarray  # (J, M, M)
    A: np.ndarray  # (J, M, M)
    a: np.ndarray  # (J, M)
    T: np.ndarray  # (q M, q M)
    gamma_centre: np.ndarray  # (q M,) gamma's conditional mean, whitened
    site_centre: np.ndarray  # (J, M) the same for each site's offset
    gamma: np.ndarray  # (q, M)
    offset: np.ndarray  # (J, M) beta_j - gamma' z_j


@kernel
def forward(
    fixed: Hierarchy, omega: np.ndarray, h: np.ndarray, w: np.ndarray, u: np.ndarray
) -> tuple[np.ndarray, float, Tape]:
    """beta; the priors' quadratic forms in gamma and beta plus the log Jacobian; and the tape."""
    J, M = u.shape
    q = fixed.z.shape[1]
    U, A, explained = np.empty((J, M, M)), np.empty((J, M, M)), np.empty((J, M, M))
    C, a, b = fixed.H + omega, np.zeros((J, M)), h.copy()
    total = 0.0
    for j in range(J):
        total += _inverse_root(C[j], U[j])
        _multiply(U[j], fixed.H[j], A[j])
        _multiply(A[j].T, A[j], explained[j])
        _add_product(a[j], 1.0, U[j], h[j])
        _add_transposed(b[j], -1.0, A[j], a[j])

    blocks = fixed.zz.T @ (fixed.H - explained).reshape(J, M * M)
    Q, T = np.empty((q * M, q * M)), np.empty((q * M, q * M))
    for r in range(q):
        for m in range(M):
            for s in range(q):
                for k in range(M):
                    Q[r * M + m, s * M + k] = blocks[r * q + s, m * M + k]
            for k in range(M):
                Q[r * M + m, r * M + k] += fixed.d_inverse[r] * omega[m, k]
            Q[r * M + m, r * M + m] += fixed.gamma_precision[r, m]
    total += _inverse_root(Q, T)
    gamma_centre, gamma = np.zeros(q * M), np.zeros((q, M))
    _add_product(gamma_centre, 1.0, T, (fixed.z.T @ b).reshape(q * M))
    _add_transposed(gamma.reshape(q * M), 1.0, T, gamma_centre + w)

    mean = fixed.z @ gamma
    site_centre, offset = a.copy(), np.zeros((J, M))
    for j in range(J):
        _add_product(site_centre[j], -1.0, A[j], mean[j])
        _add_transposed(offset[j], 1.0, U[j], site_centre[j])
        _add_transposed(offset[j], 1.0, U[j], u[j])
    total -= 0.5 * ((offset @ omega) * offset).sum()
    total -= 0.5 * (_gamma_pull(fixed, omega, gamma) * gamma).sum()
    return mean + offset, total, Tape(U, A, a, T, gamma_centre, site_centre, gamma, offset)


@kernel
def backward(
    fixed: Hierarchy,
    tape: Tape,
    omega: np.ndarray,
    w: np.ndarray,
    u: np.ndarray,
    d_beta: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The chain rule through `forward`, last line first; ``d_x`` is the gradient in x.

    Takes the likelihood's gradient in beta, and returns that of the likelihood plus `forward`'s
    total in omega, h, w and u.
    """
    J, M = u.shape
    q = fixed.z.shape[1]
    U, A, T = tape.U, tape.A, tape.T
    d_offset = d_beta - tape.offset @ omega
    d_u, d_mean = np.zeros((J, M)), d_beta.copy()
    for j in range(J):
        _add_product(d_u[j], 1.0, U[j], d_offset[j])
        _add_transposed(d_mean[j], -1.0, A[j], d_u[j])
    d_gamma = fixed.z.T @ d_mean - _gamma_pull(fixed, omega, tape.gamma)
    d_w, d_linear = np.zeros(q * M), np.zeros((q, M))
    _add_product(d_w, 1.0, T, d_gamma.reshape(q * M))
    _add_transposed(d_linear.reshape(q * M), 1.0, T, d_w)
    d_Q = T.T @ _through_root(T, w, d_w, tape.gamma_centre, np.zeros(T.shape))

    d_omega = -0.5 * (tape.offset.T @ tape.offset)
    d_blocks = np.empty((q * q, M * M))
    for r in range(q):
        for m in range(M):
            for s in range(q):
                for k in range(M):
                    d_blocks[r * q + s, m * M + k] = d_Q[r * M + m, s * M + k]
            for k in range(M):
                square = tape.gamma[r, m] * tape.gamma[r, k]
                d_omega[m, k] += fixed.d_inverse[r] * (d_Q[r * M + m, r * M + k] - square / 2)
    d_W = (fixed.zz @ d_blocks).reshape(J, M, M)

    d_b = fixed.z @ d_linear
    d_h, d_a, X = d_b.copy(), d_u.copy(), np.empty((J, M, M))
    half, inner = np.empty((M, M)), np.empty((M, M))
    for j in range(J):
        _add_product(d_a[j], -1.0, A[j], d_b[j])
        _add_transposed(d_h[j], 1.0, U[j], d_a[j])
        _multiply(A[j], d_W[j], half)
        _multiply(half, A[j].T, inner)
        for m in range(M):
            for k in range(M):
                inner[m, k] += (d_u[j, m] - d_a[j, m]) * tape.a[j, k]
        _multiply(inner, U[j], X[j])
        _through_root(U[j], u[j], d_u[j], tape.site_centre[j], X[j])
    d_omega += U.reshape(J * M, M).T @ X.reshape(J * M, M)  # the sum over sites of U_j' X_j
    return d_omega, d_h, d_w, d_u


@inlined
def _inverse_root(C: np.ndarray, U: np.ndarray) -> float:
    """Fill U with the inverse of C's Cholesky factor, so that U' U = C^-1. Returns log det U."""
    n = len(C)
    log_det = 0.0
    for i in range(n):
        row = U[i]
        for m in range(n):
            row[m] = 0.0
        left = C[i, i]
        for k in range(i):
            entry = 0.0  # of the Cholesky factor, at (i, k)
            for m in range(k + 1):
                entry += U[k, m] * C[i, m]
            left -= entry * entry
            for m in range(k + 1):
                row[m] -= entry * U[k, m]
        row[i] = 1.0
        scale = 1 / math.sqrt(left)
        for m in range(i + 1):
            row[m] *= scale
        log_det += math.log(scale)
    return log_det


@kernel
def _through_root(
    U: np.ndarray, e: np.ndarray, d_e: np.ndarray, centre: np.ndarray, X: np.ndarray
) -> np.ndarray:
    """Add to X what makes U' X the gradient in C of a draw U' (centre + e) and of log det U.

    That is -(lower(e d_e') + d_e centre' + I / 2) U, where lower() halves the diagonal. Running
    sums give it without a matrix product.
    """
    n = len(U)
    sums = np.zeros((2, n))
    mean, running = sums[0], sums[1]
    _add_transposed(mean, 1.0, U, centre)
    for i in range(n):
        own, noise, slope = (1 + e[i] * d_e[i]) / 2, e[i], d_e[i]
        for m in range(n):
            X[i, m] -= noise * running[m] + own * U[i, m] + slope * mean[m]
            running[m] += slope * U[i, m]
    return X


@kernel
def _gamma_pull(fixed: Hierarchy, omega: np.ndarray, gamma: np.ndarray) -> np.ndarray:
    """Q0 vec(gamma), shaped like gamma."""
    pull = gamma @ omega
    for r in range(gamma.shape[0]):
        for m in range(gamma.shape[1]):
            pull[r, m] = fixed.d_inverse[r] * pull[r, m] + fixed.gamma_precision[r, m] * gamma[r, m]
    return pull


@kernel
def _multiply(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """out = left @ right, M by M. Small products are quicker without a call to BLAS."""
    if len(out) > 12:
        np.dot(left, right, out)
    else:
        _multiply_small(left, right, out)


@inlined
def _multiply_small(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    M = len(out)
    for i in range(0, M, 2):  # M is even: x = [c, T c]
        for k in range(0, M, 2):
            a = b = c = d = 0.0
            for m in range(M):
                a, b = a + left[i, m] * right[m, k], b + left[i, m] * right[m, k + 1]
                c, d = c + left[i + 1, m] * right[m, k], d + left[i + 1, m] * right[m, k + 1]
            out[i, k], out[i, k + 1], out[i + 1, k], out[i + 1, k + 1] = a, b, c, d


@inlined
def _add_product(out: np.ndarray, sign: float, matrix: np.ndarray, vector: np.ndarray) -> None:
    """out += sign * matrix @ vector; at these sizes a loop beats a call to BLAS."""
    for i in range(len(out)):
        total = 0.0
        for k in range(len(vector)):
            total += matrix[i, k] * vector[k]
        out[i] += sign * total


@inlined
def _add_transposed(out: np.ndarray, sign: float, matrix: np.ndarray, vector: np.ndarray) -> None:
    """out += sign * matrix.T @ vector."""
    for k in range(len(vector)):
        factor = sign * vector[k]
        for i in range(len(out)):
            out[i] += factor * matrix[k, i]
