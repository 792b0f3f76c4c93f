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

Sites go through in packs of eight (see `lanes.py`), so read ``U[p]`` as U_j.
"""

from typing import NamedTuple

import numpy as np

from riverside.models.kernels.instructions import WIDTH, across, lanes
from riverside.models.kernels.jit import loops
from riverside.models.kernels.lanes import blank
from riverside.models.kernels.matrices import (
    FULL,
    HALF,
    LEFT_LOWER,
    LEFT_UPPER,
    RIGHT_LOWER,
    add_product,
    add_transposed,
    inverse_root,
    multiply,
)


class Hierarchy(NamedTuple):
    """What stays fixed while sampling. P counts the packs."""

    real: np.ndarray  # (P, 1) 1 for a site and 0 for a spare lane
    z: np.ndarray  # (P, q)
    H: np.ndarray  # (P, M, M)
    h: np.ndarray  # (P, 1 + S, M) at log_sd = 0, and then its slope in each of these
    gamma_precision: np.ndarray  # (q, M) plain numbers
    d_inverse: np.ndarray  # (q,) plain numbers


class Tape(NamedTuple):
    """One chain's working memory, in which the forward pass leaves what the backward one needs."""

    U: np.ndarray  # (P, M, M)
    A: np.ndarray  # (P, M, M)
    W: np.ndarray  # (P, M, M) H - A' A
    sites: np.ndarray  # (P, 8, M) the vectors named below
    spare: np.ndarray  # (3, M, M)
    spare_rows: np.ndarray  # (2, M)
    # Plain numbers, for gamma.
    T: np.ndarray  # (3, q M, at least q M) T, and room for two more
    pivot: np.ndarray  # room for a row of T
    gamma: np.ndarray  # (5, q M) the vectors named below

    @classmethod
    def empty(cls, J: int, M: int, q: int) -> "Tape":
        P, n = -(-J // WIDTH), q * M
        wide = 2 * -(-n // (2 * WIDTH))  # an even number of Lanes, for `multiply`
        return cls(
            U=blank(P, M, M),
            A=blank(P, M, M),
            W=blank(P, M, M),
            sites=blank(P, 8, M),
            spare=blank(3, M, M),
            spare_rows=blank(2, M),
            T=blank(3, n, wide),
            pivot=blank(wide),
            gamma=np.zeros((5, n)),
        )


# A site's a, u, whitened conditional mean, beta - gamma' z and beta; and three gradients.
A_H, NOISE, CENTRE, OFFSET, BETA, D_BETA, D_NOISE, D_A = range(8)
# vec(gamma), its whitened conditional mean, and room.
GAMMA, GAMMA_CENTRE, LINEAR, MEAN, RUNNING = range(5)


@loops
def factor(fixed: Hierarchy, tape: Tape, omega: np.ndarray) -> float:
    """U, A and T, which depend on Omega alone. Returns the log Jacobian."""
    H, U, A, W, z = lanes(fixed.H), lanes(tape.U), lanes(tape.A), lanes(tape.W), lanes(fixed.z)
    real, pivot, Q = lanes(fixed.real), lanes(tape.spare_rows)[0], tape.T[0]
    (P, q), M, log_det = z.shape, len(omega), 0.0
    for p in range(P):
        for m in range(M):
            for k in range(m + 1):
                U[p, m, k] = H[p, m, k] + omega[m, k]
        log_det += real[p, 0] * inverse_root(U[p], pivot)
        multiply(U[p], H[p], A[p], LEFT_LOWER)
        multiply(A[p].T, A[p], W[p], HALF)
    for m in range(M):  # Q = Q0 + the sum of z z' (x) W, which becomes T
        for k in range(m + 1):
            for p in range(P):
                W[p, m, k] = H[p, m, k] - W[p, m, k]
            for r in range(q):
                for s in range(r + 1):
                    entry = 0.0
                    for p in range(P):
                        entry += z[p, r] * z[p, s] * W[p, m, k]
                    Q[r * M + m, s * M + k] = Q[r * M + k, s * M + m] = across(entry)
                Q[r * M + m, r * M + k] += fixed.d_inverse[r] * omega[m, k]
        for r in range(q):
            Q[r * M + m, r * M + m] += fixed.gamma_precision[r, m]
    return across(log_det) + inverse_root(Q, tape.pivot)


@loops
def forward(
    fixed: Hierarchy,
    tape: Tape,
    omega: np.ndarray,
    log_sd: np.ndarray,
    w: np.ndarray,
    u: np.ndarray,
    beta: np.ndarray,
) -> float:
    """Fill in beta, and return the priors' quadratic forms in gamma and beta."""
    U, A, z, sites = lanes(tape.U), lanes(tape.A), lanes(fixed.z), lanes(tape.sites)
    (P, q), M, T = z.shape, len(omega), tape.T[0]
    h, b, terms = lanes(tape.spare_rows)[0], lanes(tape.spare_rows)[1], lanes(fixed.h)
    gamma, centre, linear = tape.gamma[GAMMA], tape.gamma[GAMMA_CENTRE], tape.gamma[LINEAR]
    _to_packs(u, tape.sites, NOISE)
    for i in range(q * M):
        gamma[i] = centre[i] = linear[i] = 0.0
    for p in range(P):  # what each site says about gamma
        a = sites[p, A_H]
        for m in range(M):
            h[m] = terms[p, 0, m]
            for i in range(len(log_sd)):
                h[m] += log_sd[i] * terms[p, 1 + i, m]
            a[m], b[m] = 0.0, h[m]
        add_product(a, 1.0, U[p], h)
        add_transposed(b, -1.0, A[p], a)
        _add_by_covariate(linear, z[p], b)
    add_product(centre, 1.0, T, linear)
    add_transposed(gamma, 1.0, T, centre)
    add_transposed(gamma, 1.0, T, w)

    squares = 0.0
    for p in range(P):  # beta given gamma
        mean, own, offset = sites[p, BETA], sites[p, CENTRE], sites[p, OFFSET]
        _predict(mean, z[p], gamma)
        for m in range(M):
            own[m], offset[m] = sites[p, A_H, m], 0.0
        add_product(own, -1.0, A[p], mean)
        for m in range(M):
            b[m] = own[m] + sites[p, NOISE, m]
        add_transposed(offset, 1.0, U[p], b)
        for m in range(M):
            sites[p, BETA, m] += offset[m]
            for k in range(M):
                squares += offset[m] * omega[m, k] * offset[k]
    _from_packs(tape.sites, BETA, beta.reshape(beta.size))
    return -(across(squares) + _gamma_pull(fixed, omega, gamma, linear)) / 2


@loops
def backward(
    fixed: Hierarchy,
    tape: Tape,
    omega: np.ndarray,
    d_beta: np.ndarray,
    d_log_sd: np.ndarray,
    d_w: np.ndarray,
    d_u: np.ndarray,
) -> None:
    """The chain rule through `forward`, last line first; ``d_x`` is the gradient in x.

    Takes the likelihood's gradient in beta, and adds to d_log_sd, d_w and d_u that of the
    likelihood plus `forward`'s result.
    """
    U, A, z, sites = lanes(tape.U), lanes(tape.A), lanes(fixed.z), lanes(tape.sites)
    (P, q), M, T = z.shape, len(omega), tape.T[0]
    room, terms = lanes(tape.spare_rows), lanes(fixed.h)
    minus_d_gamma, d_linear = tape.gamma[MEAN], tape.gamma[LINEAR]
    _to_packs(d_beta.reshape(d_beta.size), tape.sites, D_BETA)
    _gamma_pull(fixed, omega, tape.gamma[GAMMA], minus_d_gamma)
    for p in range(P):
        d_offset, d_noise, minus_d_mean = room[0], sites[p, D_NOISE], room[1]
        for m in range(M):
            d_offset[m], minus_d_mean[m] = sites[p, D_BETA, m], -sites[p, D_BETA, m]
            d_noise[m] = 0.0
        add_product(d_offset, -1.0, omega, sites[p, OFFSET])
        add_product(d_noise, 1.0, U[p], d_offset)
        add_transposed(minus_d_mean, 1.0, A[p], d_noise)
        _add_by_covariate(minus_d_gamma, z[p], minus_d_mean)
    _from_packs(tape.sites, D_NOISE, d_u)
    for i in range(q * M):
        d_linear[i] = 0.0
    add_product(d_w, -1.0, T, minus_d_gamma)
    add_transposed(d_linear, 1.0, T, d_w)

    for p in range(P):
        d_a, d_h = sites[p, D_A], room[0]
        _predict(d_h, z[p], d_linear)  # so far, the gradient in h - A' a
        for m in range(M):
            d_a[m] = sites[p, D_NOISE, m]
        add_product(d_a, -1.0, A[p], d_h)
        add_transposed(d_h, 1.0, U[p], d_a)
        for i in range(len(d_log_sd)):
            slope = 0.0
            for m in range(M):
                slope += d_h[m] * terms[p, 1 + i, m]
            d_log_sd[i] += across(slope)


@loops
def backward_factor(
    fixed: Hierarchy, tape: Tape, w: np.ndarray, d_w: np.ndarray, d_omega: np.ndarray
) -> None:
    """After `backward`, fill in the gradient in Omega, that of the log Jacobian included. Since
    Omega is symmetric, only the sum of this matrix and its transpose means anything."""
    U, A, z, sites = lanes(tape.U), lanes(tape.A), lanes(fixed.z), lanes(tape.sites)
    (P, q), M, real, gamma = z.shape, len(d_omega), lanes(fixed.real), tape.gamma[GAMMA]
    T, X, d_Q, room = tape.T[0], tape.T[1], tape.T[2], tape.gamma
    for i in range(len(X)):  # d_Q = T' X
        for k in range(len(X)):
            X[i, k] = 0.0
    _through_root(X, T, w, d_w, room[GAMMA_CENTRE], 1.0, room[MEAN], room[RUNNING])
    multiply(T[:, : len(T)].T, lanes(X), lanes(d_Q), LEFT_UPPER)
    _fold_blocks(d_Q, q, M)

    one, two, total = lanes(tape.spare)[0], lanes(tape.spare)[1], lanes(tape.spare)[2]
    mean, running = lanes(tape.spare_rows)[0], lanes(tape.spare_rows)[1]
    # Each site adds U' (A d_W A' + (d_u - d_a) a') U, what comes through its root, and its prior.
    for p in range(P):
        a, d_a, offset = sites[p, A_H], sites[p, D_A], sites[p, OFFSET]
        u, d_u = sites[p, NOISE], sites[p, D_NOISE]
        for m in range(M):
            for k in range(m + 1):
                d_W = 0.0
                for r in range(q):
                    for s in range(r + 1):
                        d_W += z[p, r] * z[p, s] * d_Q[r * M + m, s * M + k]
                one[m, k] = one[k, m] = d_W
        multiply(A[p], one, two, FULL)
        multiply(two, A[p].T, one, HALF)
        for m in range(M):  # a lower triangle with the same symmetric part
            for k in range(m + 1):
                one[m, k] = 2 * one[m, k] + (d_u[m] - d_a[m]) * a[k] + (d_u[k] - d_a[k]) * a[m]
            one[m, m] *= 0.5
            if m % 2 == 0:
                one[m, m + 1] = 0.0
        multiply(one, U[p], two, LEFT_LOWER | RIGHT_LOWER)
        _through_root(two, U[p], u, d_u, sites[p, CENTRE], real[p, 0], mean, running)
        multiply(U[p].T, two, one, LEFT_UPPER)
        for m in range(M):
            for k in range(M):
                total[m, k] = (total[m, k] if p else 0.0) + one[m, k] - offset[m] * offset[k] / 2
    for m in range(M):
        for k in range(M):
            d_omega[m, k] = across(total[m, k])
            for r in range(q):
                square = gamma[r * M + m] * gamma[r * M + k]
                block = d_Q[r * M + max(m, k), r * M + min(m, k)]
                d_omega[m, k] += fixed.d_inverse[r] * (block - square / 2)


@loops
def _through_root(
    X: np.ndarray,
    U: np.ndarray,
    e: np.ndarray,
    d_e: np.ndarray,
    centre: np.ndarray,
    real: float,
    mean: np.ndarray,
    running: np.ndarray,
) -> None:
    """Add to X what makes U' X the gradient in C of a draw U' (centre + e) and of log det U.

    That is -(lower(e d_e') + d_e centre' + I / 2) U, where lower() halves the diagonal. Running
    sums give it without a matrix product.
    """
    n = len(U)
    for m in range(n):
        mean[m] = running[m] = 0.0
    add_transposed(mean, 1.0, U, centre)
    for i in range(n):
        own, noise, slope = (real + e[i] * d_e[i]) / 2, e[i], d_e[i]
        for m in range(n):
            X[i, m] -= noise * running[m] + own * U[i, m] + slope * mean[m]
            running[m] += slope * U[i, m]


@loops
def _fold_blocks(d_Q: np.ndarray, q: int, M: int) -> None:
    """Q's blocks (r, s) and (s, r) are one symmetric matrix. Gather its gradient in the first."""
    for r in range(q):
        for s in range(r + 1):
            for m in range(M):
                for k in range(m + 1):
                    both = d_Q[r * M + m, s * M + k] + d_Q[r * M + k, s * M + m]
                    if s < r:
                        both += d_Q[s * M + m, r * M + k] + d_Q[s * M + k, r * M + m]
                    d_Q[r * M + m, s * M + k] = both / 2


@loops
def _gamma_pull(fixed: Hierarchy, omega: np.ndarray, gamma: np.ndarray, pull: np.ndarray) -> float:
    """Fill ``pull`` with Q0 vec(gamma), and return vec(gamma)' Q0 vec(gamma)."""
    M, total = len(omega), 0.0
    for r in range(len(fixed.d_inverse)):
        for m in range(M):
            entry = fixed.gamma_precision[r, m] * gamma[r * M + m]
            for k in range(M):
                entry += fixed.d_inverse[r] * omega[m, k] * gamma[r * M + k]
            pull[r * M + m] = entry
            total += entry * gamma[r * M + m]
    return total


@loops
def _predict(out: np.ndarray, z: np.ndarray, stacked: np.ndarray) -> None:
    """out = gamma' z, for a matrix gamma given as its stacked rows."""
    for m in range(len(out)):
        total = 0.0
        for r in range(len(z)):
            total += z[r] * stacked[r * len(out) + m]
        out[m] = total


@loops
def _add_by_covariate(stacked: np.ndarray, z: np.ndarray, vector: np.ndarray) -> None:
    """stacked += z (x) vector, summed over the pack's sites."""
    for r in range(len(z)):
        for m in range(len(vector)):
            stacked[r * len(vector) + m] += across(z[r] * vector[m])


@loops
def _to_packs(by_site: np.ndarray, sites: np.ndarray, which: int) -> None:
    """Copy a vector of J M numbers, site after site, into the tape. Spare lanes get zeros."""
    M = sites.shape[2] // WIDTH
    for j in range(WIDTH * len(sites)):
        for m in range(M):
            value = by_site[j * M + m] if j * M < len(by_site) else 0.0
            sites[j // WIDTH, which, m * WIDTH + j % WIDTH] = value


@loops
def _from_packs(sites: np.ndarray, which: int, by_site: np.ndarray) -> None:
    M = sites.shape[2] // WIDTH
    for j in range(len(by_site) // M):
        for m in range(M):
            by_site[j * M + m] = sites[j // WIDTH, which, m * WIDTH + j % WIDTH]
