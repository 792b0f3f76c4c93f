"""The chain rule through a draw of gamma and beta, in the terms of `hierarchy.py`.

Only the exact density needs it. For standard normals w and e, the draw is

    vec(gamma) = its mean + T' w          beta_j = its mean given gamma + U_j' e_j
"""

import numpy as np

from riverside.models.kernels.hierarchy import Conditional, Hierarchy, add_transposed, product
from riverside.models.kernels.jit import kernel, step


@kernel
def pull_back(
    fixed: Hierarchy,
    u: np.ndarray,
    given: Conditional,
    w: np.ndarray,
    e: np.ndarray,
    gamma: np.ndarray,
    mean: np.ndarray,
    beta: np.ndarray,
    d_beta: np.ndarray,
    d_u: np.ndarray,
    d_w: np.ndarray,
    d_e: np.ndarray,
) -> float:
    """Return the Gaussian log likelihood at the draw, less the log density of w and e.

    ``d_beta`` and ``d_u`` are the exact likelihood's gradient. That of the exact less the result
    goes to ``d_u``, ``d_w``, ``d_e`` and the last parts of ``given``.
    """
    (J, M), (q, G), z, T = beta.shape, (len(gamma), len(d_u)), fixed.z, given.T
    value, h = 0.0, product(fixed.slope, u.reshape(G, 1)).reshape(J, M)
    pull, through_h = np.zeros((J, M)), product(beta.reshape(1, J * M), fixed.slope)
    add_transposed(pull, 1.0, fixed.H, beta, fixed.unrolled)
    for g in range(G):
        value += (fixed.lean[g] - fixed.bend[g] * u[g] / 2) * u[g]
        d_u[g] -= through_h[0, g] + fixed.lean[g] - fixed.bend[g] * u[g]
    d_mean, nu = np.empty((J, M)), np.zeros((J, M))
    for j in range(J):
        for m in range(M):
            value += (h[j, m] + fixed.h[j, m] - pull[j, m] / 2) * beta[j, m]
            d_mean[j, m] = d_beta[j, m] - h[j, m] - fixed.h[j, m] + pull[j, m]
        for m in range(M):
            d_e[j, m] = 0.0
            for k in range(m + 1):
                d_e[j, m] += given.U[j, m, k] * d_mean[j, k]

    # The gradient in the means solves the same equations as they do: mu is gamma's, nu the rest.
    add_transposed(nu, 1.0, given.U, d_e, fixed.unrolled)
    add_transposed(d_mean, -1.0, fixed.H, nu, fixed.unrolled)
    whitened = product(T, product(z.T, d_mean).reshape(q * M, 1))
    mu = product(T.T, whitened).reshape(q, M)
    trend, offset = product(z, mu), product(z, gamma)
    add_transposed(nu, -1.0, given.At, trend, fixed.unrolled)
    for j in range(J):
        for m in range(M):
            given.d_h[j, m], offset[j, m] = nu[j, m] + trend[j, m], mean[j, m] - offset[j, m]

    n, through_means = q * M, product(nu.T, offset)
    through_U = _through_root(given.U, e, d_e)
    through_T = _through_root(T.reshape(1, n, n), whitened.reshape(1, n), w.reshape(1, n))
    for m in range(M):
        for k in range(M):
            given.d_omega[m, k] = -through_U[m, k] - through_means[m, k]
            for r in range(q):
                given.d_Q0[r, m, k] = -mu[r, m] * gamma[r, k]
        for j in range(J):
            value += e[j, m] * e[j, m] / 2
            d_e[j, m] -= e[j, m]
    for i in range(n):
        value += w[i] * w[i] / 2
        d_w[i] = whitened[i, 0] - w[i]
        for k in range(n):
            given.d_Q[i, k] = through_T[i, k]
    return value


@step
def _through_root(U: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The sum over j of U_j' lower(a_j b_j') U_j, where lower() halves the diagonal. It carries a
    gradient back through a Cholesky factor (Murray 2016)."""
    (J, n), rows = a.shape, np.empty(U.shape)
    for j in range(J):
        for k in range(n):
            running = 0.0
            for i in range(n):
                term = b[j, i] * U[j, i, k]
                rows[j, i, k] = a[j, i] * (running + term / 2)
                running += term
    return product(U.reshape(J * n, n).T, rows.reshape(J * n, n))
