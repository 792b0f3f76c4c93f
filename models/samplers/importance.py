"""A short cut for refits: sample a Gaussian stand-in for the likelihood, then correct for it.

NUTS then never touches the rows. The exact likelihood is computed once for each draw, and not
once for each of the fifteen or so steps that lead to it.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from riverside.models.kernels.density import Approximation, Density, approximate, pilot
from riverside.models.kernels.jit import kernel
from riverside.models.kernels.likelihood import Likelihood
from riverside.models.priors import ScalePrior
from riverside.models.samplers.mixing import r_hat
from riverside.models.samplers.nuts import sample_nuts
from riverside.models.samplers.psis import FEWEST_DRAWS, smooth
from riverside.models.samplers.sampling import Draws, Problem, Sampling
from riverside.runtime.parallel import checkpoint
from riverside.runtime.seeds import Stream, generator

CHAINS, TUNE, DRAWS = 2, 150, 600
MAX_PARETO_K = 0.7
MIN_EFFICIENCY = 0.25  # of the weights: their effective number over their count
MAX_R_HAT = 1.05


@dataclass
class Quadratic(Likelihood):
    """A log likelihood that is quadratic in beta and the log standard deviations together."""

    priors: tuple[ScalePrior, ...]
    near: Approximation
    linear: np.ndarray  # (S,)
    curvature: np.ndarray  # (S, S)

    def __post_init__(self) -> None:
        parts = *self.near, self.linear, self.curvature
        self.kernel, self.rows = _quadratic, QuadraticRows(*map(np.ascontiguousarray, parts))


class QuadraticRows(NamedTuple):
    H: np.ndarray
    h: np.ndarray
    slope: np.ndarray
    linear: np.ndarray
    curvature: np.ndarray


@kernel
def _quadratic(
    rows: QuadraticRows,
    beta: np.ndarray,
    log_sd: np.ndarray,
    d_beta: np.ndarray,
    d_log_sd: np.ndarray,
) -> float:
    (J, M), S = beta.shape, len(log_sd)
    value = 0.0
    for i in range(S):
        bend = 0.0
        for k in range(S):
            bend += rows.curvature[i, k] * log_sd[k]
        value += (rows.linear[i] - bend / 2) * log_sd[i]
        d_log_sd[i] = rows.linear[i] - bend
    for j in range(J):
        for m in range(M):
            h, pull = rows.h[j, m], 0.0
            for i in range(S):
                h += log_sd[i] * rows.slope[i, j, m]
                d_log_sd[i] += beta[j, m] * rows.slope[i, j, m]
            for k in range(M):
                pull += rows.H[j, m, k] * beta[j, k]
            value += (h - pull / 2) * beta[j, m]
            d_beta[j, m] = h - pull
    return value


def sample_reweighted(
    exact: Likelihood, problem: Problem, settings: Sampling
) -> tuple[Draws | None, float]:
    """Draws resampled by their importance weights, or None if those fail; and their Pareto k."""
    rng = generator(settings.seed, Stream.RESAMPLING)
    stand_in, peak = stand_in_for(exact, problem, rng)
    total = settings.chains * settings.draws
    length = max(min(DRAWS, total // CHAINS), FEWEST_DRAWS)  # never longer than a refit's
    tune = min(TUNE, settings.tune)
    brief = Sampling("nuts", length, tune, CHAINS, settings.seed, 0.85, None, 1, False)
    draws = sample_nuts(
        Density(stand_in, problem.prior, problem.data.scaled_z, stand_in.near), peak, brief
    )
    log_ratio = []
    for at in np.ndindex(draws.beta.shape[:2]):
        checkpoint()
        point = draws.beta[at], draws.log_sd[at]
        log_ratio.append(exact(*point)[0] - stand_in(*point)[0])
    (log_weight,), (k,) = smooth(np.array([log_ratio]))
    weight = softmax(log_weight)
    watched = (draws.beta, draws.gamma, np.linalg.diagonal(draws.precision), draws.log_sd)
    chains = np.concatenate([x.reshape(CHAINS, brief.draws, -1) for x in watched], axis=-1)
    chains = chains[..., np.ptp(chains, axis=(0, 1)) > 0]
    if not (
        k < MAX_PARETO_K
        and 1 / (len(weight) * weight @ weight) > MIN_EFFICIENCY
        and not draws.stats["diverging"].any()
        and r_hat(chains).max() < MAX_R_HAT
    ):
        return None, float(k)
    # Systematic resampling, up to the usual number of draws: each gets a new site of its own.
    picks = np.searchsorted(weight.cumsum()[:-1], (np.arange(total) + rng.random()) / total)
    at = np.unravel_index(picks[None, :], draws.beta.shape[:2])
    return Draws(draws.beta[at], draws.gamma[at], draws.precision[at], draws.log_sd[at]), float(k)


def stand_in_for(
    exact: Likelihood, problem: Problem, rng: np.random.Generator
) -> tuple[Quadratic, np.ndarray]:
    """The expansion at the peak, tilted so that its gradient is right on average around it.

    The likelihood is slightly skewed, and over hundreds of coefficients that adds up.
    """
    density, peak = pilot(exact, problem.prior, problem.data.scaled_z, problem.start)
    beta, log_sd = density.parameters(peak)["beta"], peak[: density.edges[0]]
    step, S = 0.01, len(log_sd)
    changes = [exact(beta, log_sd - m)[2] - exact(beta, log_sd + m)[2] for m in step * np.eye(S)]
    curvature = np.reshape(changes, (S, S)) / (2 * step)
    near = approximate(exact, beta, log_sd)
    rough = Quadratic(exact.priors, near, np.zeros(S), (curvature + curvature.T) / 2)

    moves = rng.standard_normal((32, density.size))
    moves[:, : density.edges[1]] = 0
    points = [density.parameters(peak + move)["beta"] for move in np.vstack([moves, -moves])]
    gaps = [
        [a - b for a, b in zip(exact(x, log_sd)[1:], rough(x, log_sd)[1:], strict=True)]
        for x in points
    ]
    d_beta, d_log_sd = (np.mean(gap, axis=0) for gap in zip(*gaps, strict=True))
    return replace(rough, near=near._replace(h=near.h + d_beta), linear=d_log_sd), peak
