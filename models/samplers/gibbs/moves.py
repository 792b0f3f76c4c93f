"""What we add to the paper's steps: person intercepts, and moves along its slowest directions."""

import math

import numpy as np
from numpy.random import Generator

from riverside.models.kernels.jit import plain_step
from riverside.models.samplers.gibbs.state import Data, Prior, State
from riverside.models.samplers.gibbs.sums import (
    normal_equations,
    person_residuals,
    product,
    residual_weights,
    sigma_prior,
)
from riverside.models.samplers.gibbs.variates import add_to, draw_normal, normal_below, over_sites


@plain_step
def draw_intercepts(
    data: Data, totals: np.ndarray, beta: np.ndarray, sigma: float, ratio: float, rng: Generator
) -> np.ndarray:
    """Each person's intercept: their mean residual, shrunk toward zero."""
    alpha = person_residuals(data, totals, residual_weights(beta, 1.0, -1.0))
    for p in range(len(alpha)):
        shrink = ratio / (1 + totals[p, 0] * ratio)
        alpha[p] = shrink * alpha[p] + sigma * math.sqrt(shrink) * rng.standard_normal()
    return alpha


@plain_step
def slide_people(data: Data, state: State, depth: np.ndarray, rng: Generator) -> None:
    """People who never earn drift slowly, so slide their intercept and depths together."""
    omega = state.sigma * math.sqrt(state.ratio)
    room, slide = np.full(len(state.alpha), np.inf), np.zeros(len(state.alpha))
    for i in range(len(data.person)):
        room[data.person[i]] = min(room[data.person[i]], depth[i])
    for p in range(len(slide)):
        if data.hidden[p]:
            now = state.alpha[p]
            slide[p] = omega * normal_below((now + room[p]) / omega, rng) - now
    for i in range(len(data.person)):
        depth[i] -= slide[data.person[i]]


@plain_step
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


@plain_step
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
