"""A short cut for refits: sample a Gaussian stand-in for the likelihood, then correct for it.

NUTS then never touches the rows. The exact likelihood is computed once for each draw, and not
once for each of the fifteen or so steps that lead to it.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from riverside.models.density import Approximation, Density, approximate, linear_term, pilot
from riverside.models.likelihood import Gradient, Likelihood
from riverside.models.nuts import sample_nuts
from riverside.models.priors import ScalePrior
from riverside.models.sampling import Draws, Problem, Sampling

CHAINS, TUNE, DRAWS = 2, 150, 600
MAX_PARETO_K = 0.7
MIN_EFFICIENCY = 0.25  # of the weights: their effective number over their count
MAX_R_HAT = 1.05


@dataclass(frozen=True)
class Quadratic:
    """A log likelihood that is quadratic in beta and the log standard deviations together."""

    priors: tuple[ScalePrior, ...]
    near: Approximation
    linear: np.ndarray  # (S,)
    curvature: np.ndarray  # (S, S)

    def __call__(self, beta: np.ndarray, log_sd: np.ndarray) -> Gradient:
        near, bend = self.near, self.curvature @ log_sd
        h, pull = linear_term(near, log_sd), np.matvec(near.H, beta)
        value = np.vdot(h - pull / 2, beta) + (self.linear - bend / 2) @ log_sd
        return value, h - pull, self.linear - bend + (beta * near.slope).sum(axis=(1, 2))


def sample_reweighted(
    exact: Likelihood, problem: Problem, settings: Sampling
) -> tuple[Draws | None, float]:
    """Draws resampled by their importance weights, or None if those fail; and their Pareto k."""
    from arviz_stats.base import array_stats

    rng = np.random.default_rng([settings.seed, 5])
    stand_in, peak = _stand_in(exact, problem, rng)
    total = settings.chains * settings.draws
    brief = Sampling("nuts", min(DRAWS, total), TUNE, CHAINS, settings.seed, 0.85, None, 1, False)
    draws = sample_nuts(
        Density(stand_in, problem.prior, problem.data.z, stand_in.near), peak, brief
    )
    log_ratio = np.array(
        [
            exact(draws.beta[at], draws.log_sd[at])[0]
            - stand_in(draws.beta[at], draws.log_sd[at])[0]
            for at in np.ndindex(draws.beta.shape[:2])
        ]
    )
    log_weight, k = array_stats.psislw(-log_ratio)  # ArviZ takes the negative, as for LOO
    weight = softmax(log_weight)
    watched = (draws.beta, draws.gamma, np.linalg.diagonal(draws.precision), draws.log_sd)
    chains = np.concatenate([x.reshape(CHAINS, brief.draws, -1) for x in watched], axis=-1)
    chains = chains[..., np.ptp(chains, axis=(0, 1)) > 0]
    if not (
        k < MAX_PARETO_K
        and 1 / (len(weight) * weight @ weight) > MIN_EFFICIENCY
        and not draws.stats["diverging"].any()
        and array_stats.rhat(chains, chain_axis=0, draw_axis=1).max() < MAX_R_HAT
    ):
        return None, float(k)
    # Systematic resampling, up to the usual number of draws: each gets a new site of its own.
    picks = np.searchsorted(weight.cumsum()[:-1], (np.arange(total) + rng.random()) / total)
    at = np.unravel_index(picks[None, :], draws.beta.shape[:2])
    return Draws(draws.beta[at], draws.gamma[at], draws.precision[at], draws.log_sd[at]), float(k)


def _stand_in(
    exact: Likelihood, problem: Problem, rng: np.random.Generator
) -> tuple[Quadratic, np.ndarray]:
    """The expansion at the peak, tilted so that its gradient is right on average around it.

    The likelihood is slightly skewed, and over hundreds of coefficients that adds up.
    """
    density, peak = pilot(exact, problem.prior, problem.data.z, problem.pooled_beta)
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
