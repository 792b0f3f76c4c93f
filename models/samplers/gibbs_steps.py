"""The Gibbs sampler of the paper's appendix, corrected. It shares no arithmetic with NUTS.

A censored row's latent outcome is y* = y - depth, with depth >= 0. Every step after the first
needs only sums of squares of the columns [c, y, depth], one matrix for each cell (site and arm).
Person intercepts are integrated out of those sums, and drawn afresh at the end of each sweep.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from riverside.models.kernels.jit import kernel, step


class Data(NamedTuple):
    c: np.ndarray  # (n0, K) terms of the censored rows
    cell: np.ndarray  # (n0,)
    person: np.ndarray  # (n0,) or empty if rows are independent
    lower: float
    rows: int  # n, censored or not
    gram: np.ndarray  # (2 J, K + 2, K + 2) over all rows, with depth zero
    z: np.ndarray  # (J, q)
    # For each of P people; empty if rows are independent.
    totals: np.ndarray  # (P, K + 2) column sums, with depth zero
    home: np.ndarray  # (P,) cell
    hidden: np.ndarray  # (P,) whether every row is censored


class Prior(NamedTuple):
    rho: float
    k_inverse: np.ndarray  # (M, M)
    d_inverse: np.ndarray  # (q,)
    r: np.ndarray  # (2,) 1 / sd^2 ~ chi2(r) / ss, for sigma and for the person SD omega
    ss: np.ndarray  # (2,)


class State(NamedTuple):
    beta: np.ndarray  # (J, M)
    gamma: np.ndarray  # (q, M)
    precision: np.ndarray  # (M, M) Sigma^-1
    sigma: float
    ratio: float  # omega^2 / sigma^2, or 0
    alpha: np.ndarray  # (P,) person intercepts


@kernel
def sweeps(data: Data, prior: Prior, state: State, rng: Generator, times: int) -> State:
    """The paper's five steps, with two moves that speed up its slowest directions."""
    for _ in range(times):
        beta, gamma, precision = state.beta, state.gamma, state.precision
        gram, totals = sums_of_squares(data, draw_latent(data, state, rng))
        beta, gamma, ratio = rescale(data, prior, state, gram, totals, rng)
        gram = remove_intercepts(data, gram, totals, ratio)
        sigma = draw_sigma(data, prior, gram, beta, ratio, rng)
        xx, xy = normal_equations(gram / sigma**2)
        beta = draw_beta(xx, xy, data.z @ gamma, precision, rng)
        if len(gamma):  # partial pooling
            precision = draw_precision(prior, data.z, beta, gamma, rng)
            gamma = draw_gamma(prior, data.z, beta, precision, rng)
            beta, gamma = shift_sites(prior, data.z, xx, xy, beta, gamma, precision, rng)
        alpha = draw_intercepts(data, totals, beta, sigma, ratio, rng)
        state = State(beta, gamma, precision, sigma, ratio, alpha)
    return state


@step
def draw_latent(data: Data, state: State, rng: Generator) -> np.ndarray:
    """Step 1: y* ~ N(x' beta, sigma^2), for censored rows only, and below the censoring point."""
    coefficients = by_cell(state.beta)
    depth = np.empty(len(data.c))
    for i in range(len(depth)):
        mean = state.alpha[data.person[i]] if len(data.person) else 0.0
        for k in range(data.c.shape[1]):
            mean += data.c[i, k] * coefficients[data.cell[i], k]
        bound = (data.lower - mean) / state.sigma
        depth[i] = state.sigma * (bound - normal_below(bound, rng))
    if len(data.person):
        # People who never earn drift slowly, so slide their intercept and latents together.
        omega = state.sigma * math.sqrt(state.ratio)
        room, slide = np.full(len(state.alpha), np.inf), np.zeros(len(state.alpha))
        for i in range(len(depth)):
            room[data.person[i]] = min(room[data.person[i]], depth[i])
        for p in range(len(slide)):
            if data.hidden[p]:
                now = state.alpha[p]
                slide[p] = omega * normal_below((now + room[p]) / omega, rng) - now
        for i in range(len(depth)):
            depth[i] -= slide[data.person[i]]
    return depth


@step
def draw_beta(
    xx: np.ndarray, xy: np.ndarray, mean: np.ndarray, precision: np.ndarray, rng: Generator
) -> np.ndarray:
    """Step 2: each beta_j is a precision-weighted mix of its own regression and gamma' z_j."""
    beta = np.zeros(mean.shape)
    for j in range(len(beta)):
        add_to(beta[j], draw_normal(xx[j] + precision, xy[j] + precision @ mean[j], rng))
    return beta


@step
def draw_sigma(
    data: Data, prior: Prior, gram: np.ndarray, beta: np.ndarray, ratio: float, rng: Generator
) -> float:
    """Step 3: 1 / sigma^2 ~ chi2(n + r) / (ss + the residual sum of squares)."""
    weights = residual_weights(beta, 1.0, -1.0)
    df, ss = sigma_prior(prior, ratio)
    return math.sqrt((ss + product(gram, weights, weights)) / rng.chisquare(data.rows + df))


@step
def draw_precision(
    prior: Prior, z: np.ndarray, beta: np.ndarray, gamma: np.ndarray, rng: Generator
) -> np.ndarray:
    """Step 4: Sigma^-1 ~ Wishart. gamma's prior involves Sigma, so its rows count as q more
    residuals: the degrees of freedom are rho + J + q, where the paper has rho + J - M."""
    residual = beta - z @ gamma
    scatter = prior.k_inverse + residual.T @ residual + gamma.T @ np.diag(prior.d_inverse) @ gamma
    df = prior.rho + len(z) + len(gamma)
    bartlett = np.zeros(scatter.shape)
    for i in range(len(bartlett)):
        bartlett[i, i] = math.sqrt(rng.chisquare(df - i))
        for k in range(i):
            bartlett[i, k] = rng.standard_normal()
    root = np.linalg.cholesky(np.linalg.inv(scatter)) @ bartlett
    return root @ root.T


@step
def draw_gamma(
    prior: Prior, z: np.ndarray, beta: np.ndarray, precision: np.ndarray, rng: Generator
) -> np.ndarray:
    """Step 5: the multivariate regression of the betas on the site covariates."""
    rows = np.linalg.inv(z.T @ z + np.diag(prior.d_inverse))
    noise = rng.standard_normal((len(rows), len(precision)))
    columns = np.linalg.cholesky(np.linalg.inv(precision))
    return rows @ (z.T @ beta) + np.linalg.cholesky(rows) @ noise @ columns.T


@step
def draw_intercepts(
    data: Data, totals: np.ndarray, beta: np.ndarray, sigma: float, ratio: float, rng: Generator
) -> np.ndarray:
    """Each person's intercept: their mean residual, shrunk toward zero."""
    alpha = person_residuals(data, totals, residual_weights(beta, 1.0, -1.0))
    for p in range(len(alpha)):
        shrink = ratio / (1 + totals[p, 0] * ratio)
        alpha[p] = shrink * alpha[p] + sigma * math.sqrt(shrink) * rng.standard_normal()
    return alpha


@step
def shift_sites(
    prior: Prior,
    z: np.ndarray,
    xx: np.ndarray,
    xy: np.ndarray,
    beta: np.ndarray,
    gamma: np.ndarray,
    precision: np.ndarray,
    rng: Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Redraw gamma holding each site's offset from it. Steps 2 and 5 alone crawl when sites are
    alike, because gamma and the betas hold each other in place."""
    (J, q), M = z.shape, len(precision)
    offset = beta - z @ gamma
    joint, linear = np.zeros((q * M, q * M)), np.zeros(q * M)
    for j in range(J):
        unexplained = xy[j] - xx[j] @ offset[j]
        for a in range(q):
            for m in range(M):
                linear[a * M + m] += z[j, a] * unexplained[m]
                for b in range(a + 1):
                    factor = z[j, a] * z[j, b]
                    for k in range(M):
                        joint[a * M + m, b * M + k] += factor * xx[j, m, k]
    for a in range(q):
        for m in range(M):
            for k in range(M):
                joint[a * M + m, a * M + k] += prior.d_inverse[a] * precision[m, k]
    gamma = draw_normal(joint, linear, rng).reshape(q, M)
    return offset + z @ gamma, gamma


@step
def rescale(
    data: Data, prior: Prior, state: State, gram: np.ndarray, totals: np.ndarray, rng: Generator
) -> tuple[np.ndarray, np.ndarray, float]:
    """Multiply all depths by g, in ``gram`` and ``totals``, and carry the coefficients along.

    Given y*, sigma can hardly move, and the reverse. Here Metropolis steps move g, and the ratio
    of variances if there are people, with sigma and the intercepts integrated out.
    """
    K = data.c.shape[1]
    xx, xy = normal_equations(gram)
    observed = normal_equations(data.gram)[1]
    # The pooled coefficients' response to the depths, which is itself proportional to g.
    carry = np.linalg.inv(over_sites(xx) + np.eye(2 * K)) @ over_sites(xy - observed)
    # Residuals are then fixed + g * moving.
    fixed = residual_weights(state.beta - carry, 1.0, 0.0)
    moving = residual_weights(np.zeros(state.beta.shape) + carry, 0.0, -1.0)
    within = (
        product(gram, fixed, fixed),
        product(gram, fixed, moving),
        product(gram, moving, moving),
    )
    a, b = person_residuals(data, totals, fixed), person_residuals(data, totals, moving)
    between = np.zeros((int(totals[:, 0].max()) + 1 if len(a) else 0, 4))  # by number of rows
    for p in range(len(a)):
        for k, value in enumerate((a[p] * a[p], a[p] * b[p], b[p] * b[p], 1.0)):
            between[int(totals[p, 0]), k] += value
    # The prior sees the move through gamma's constant, or else through every beta.
    if len(state.gamma):
        level, weight = state.gamma[0], prior.d_inverse[0]
    else:
        level, weight = over_sites(state.beta) / len(state.beta), float(len(state.beta))
    pull = weight * (state.precision @ carry)
    linear, square = level @ pull, carry @ pull

    def log_density(g: float, ratio: float) -> float:  # of log g and log ratio
        df, ss = sigma_prior(prior, ratio)
        ss += within[0] + 2 * g * within[1] + g * g * within[2]
        total = len(data.c) * math.log(g) - (g - 1) * linear - (g - 1) ** 2 * square / 2
        for n in range(1, len(between)):
            ss -= (between[n, 0] + 2 * g * between[n, 1] + g * g * between[n, 2]) / (n + 1 / ratio)
            total -= between[n, 3] * math.log1p(n * ratio) / 2
        if ratio > 0:
            total -= prior.r[1] * math.log(ratio) / 2
        return total - (data.rows + df) * math.log(ss) / 2

    g, ratio = 1.0, state.ratio
    g_step = 1 / math.sqrt(1 + min(len(data.c), data.rows - len(data.c)))
    current = log_density(g, ratio)
    for _ in range(10):
        new_g = g * math.exp(g_step * rng.standard_normal())
        new_ratio = ratio * math.exp(3 / math.sqrt(1 + len(a)) * rng.standard_normal())
        proposed = log_density(new_g, new_ratio)
        if -rng.standard_exponential() < proposed - current:
            g, ratio, current = new_g, new_ratio, proposed
    for cell in range(len(gram)):
        for k in range(K + 2):
            gram[cell, k, K + 1] *= g
            gram[cell, K + 1, k] *= g
    for p in range(len(totals)):
        totals[p, K + 1] *= g
    gamma = state.gamma.copy()
    if len(gamma):
        add_to(gamma[0], (g - 1) * carry)
    return state.beta + (g - 1) * carry, gamma, ratio


@step
def sigma_prior(prior: Prior, ratio: float) -> tuple[float, float]:
    """sigma's r and ss. With the ratio held, omega's prior speaks about sigma too."""
    if ratio > 0:
        return prior.r[0] + prior.r[1], prior.ss[0] + prior.ss[1] / ratio
    return prior.r[0], prior.ss[0]


@step
def sums_of_squares(data: Data, depth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """``data.gram`` and ``data.totals`` with their depth columns filled in."""
    K = data.c.shape[1]
    gram, totals = data.gram.copy(), data.totals.copy()
    for i in range(len(depth)):
        cell, d = data.cell[i], depth[i]
        for k in range(K):
            gram[cell, K + 1, k] += d * data.c[i, k]
        gram[cell, K + 1, K] += d * data.lower
        gram[cell, K + 1, K + 1] += d * d
    for cell in range(len(gram)):
        for k in range(K + 1):
            gram[cell, k, K + 1] = gram[cell, K + 1, k]
    for i in range(len(data.person)):
        totals[data.person[i], K + 1] += depth[i]
    return gram, totals


@step
def remove_intercepts(data: Data, gram: np.ndarray, totals: np.ndarray, ratio: float) -> np.ndarray:
    """Generalised least squares: the sums of squares with person intercepts integrated out."""
    gram = gram.copy()
    for p in range(len(totals)):
        shrink = ratio / (1 + totals[p, 0] * ratio)
        for k in range(totals.shape[1]):
            cell, factor = data.home[p], shrink * totals[p, k]
            for m in range(totals.shape[1]):
                gram[cell, k, m] -= factor * totals[p, m]
    return gram


@step
def normal_equations(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """X'X and X'y* at each site, for x = [c, T c]."""
    J, K = len(gram) // 2, gram.shape[1] - 2
    xx, xy = np.zeros((J, 2 * K, 2 * K)), np.zeros((J, 2 * K))
    for cell in range(2 * J):
        j, width = cell // 2, K * (1 + cell % 2)
        for k in range(width):
            xy[j, k] += gram[cell, k % K, K] - gram[cell, k % K, K + 1]
            for half in range(0, width, K):
                for m in range(K):
                    xx[j, k, half + m] += gram[cell, k % K, m]
    return xx, xy


@step
def by_cell(beta: np.ndarray) -> np.ndarray:
    """(2 J, K) the coefficients on c in each arm of each site."""
    coefficients = beta.copy().reshape(2 * len(beta), -1)
    for cell in range(1, len(coefficients), 2):
        for k in range(coefficients.shape[1]):
            coefficients[cell, k] += coefficients[cell - 1, k]
    return coefficients


@step
def residual_weights(beta: np.ndarray, on_y: float, on_depth: float) -> np.ndarray:
    """Each cell's weights on [c, y, depth]; (1, -1) give the residual y* - x' beta."""
    coefficients = by_cell(beta)
    K = coefficients.shape[1]
    weights = np.empty((len(coefficients), K + 2))
    for cell in range(len(weights)):
        for k in range(K):
            weights[cell, k] = -coefficients[cell, k]
        weights[cell, K], weights[cell, K + 1] = on_y, on_depth
    return weights


@step
def product(gram: np.ndarray, left: np.ndarray, right: np.ndarray) -> float:
    """The sum over rows of one weighted combination of the columns times another."""
    total = 0.0
    for cell in range(len(gram)):
        for k in range(gram.shape[1]):
            for m in range(gram.shape[1]):
                total += left[cell, k] * gram[cell, k, m] * right[cell, m]
    return total


@step
def person_residuals(data: Data, totals: np.ndarray, weights: np.ndarray) -> np.ndarray:
    result = np.zeros(len(totals))
    for p in range(len(totals)):
        for k in range(totals.shape[1]):
            result[p] += totals[p, k] * weights[data.home[p], k]
    return result


# numba takes seconds to compile NumPy's own forms of the next two.


@step
def over_sites(values: np.ndarray) -> np.ndarray:
    """``values.sum(axis=0)``."""
    total = np.zeros(values.shape[1:])
    for j in range(len(values)):
        add_to(total.reshape(total.size), values[j].reshape(total.size))
    return total


@step
def add_to(vector: np.ndarray, more: np.ndarray) -> None:
    for k in range(len(vector)):
        vector[k] += more[k]


@step
def draw_normal(precision: np.ndarray, linear: np.ndarray, rng: Generator) -> np.ndarray:
    """A draw from N(P^-1 linear, P^-1). Reads only the lower triangle of P."""
    root, x = np.linalg.cholesky(precision), linear.copy()
    for i in range(len(x)):
        for k in range(i):
            x[i] -= root[i, k] * x[k]
        x[i] /= root[i, i]
    for i in range(len(x) - 1, -1, -1):
        x[i] += rng.standard_normal()
        for k in range(i + 1, len(x)):
            x[i] -= root[k, i] * x[k]
        x[i] /= root[i, i]
    return x


@step
def normal_below(bound: float, rng: Generator) -> float:
    """A standard normal below ``bound``, by rejection; in the tail, from an exponential."""
    while bound > -0.4:
        x = rng.standard_normal()
        if x < bound:
            return x
    rate = (math.sqrt(bound**2 + 4) - bound) / 2
    while True:
        x = rng.standard_exponential() / rate - bound
        if not 2 * rng.standard_exponential() < (x - rate) ** 2:
            return -x
