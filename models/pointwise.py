"""Each person's log likelihood, a block at a time. At GAIN's size the whole would take 13 GB."""

from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from riverside.models.censored import HALF_LOG_2PI, pointwise_zeros
from riverside.models.effects import BLOCK, SiteDraws
from riverside.models.tables import log_cdf_table
from riverside.models.trial import Trial

if TYPE_CHECKING:
    from riverside.models.model import HierarchicalModel


def log_likelihood_blocks(
    model: "HierarchicalModel", trial: Trial, draws: SiteDraws, floor: float | None = None
) -> Iterator[np.ndarray]:
    """Arrays of (draws, people) that together cover the trial's people in order.

    Densities are of the outcome itself, so they compare across powers. Rows at ``floor`` are scored
    by the probability of that value or less, as a Tobit scores its zeros.
    """
    y, censored, _ = model.latent(trial.y)
    if floor is not None:
        censored = censored | (trial.y == floor)
    jacobian = model.log_jacobian(trial.y)
    for j, arm, rows in trial.cells():
        coefficients, sigma = draws.coefficients(j)[:, arm], draws.sigma[:, j, arm, None]
        person = trial.person[rows]
        step = max(1, BLOCK // len(sigma))
        edges = rows.start + np.unique([*np.searchsorted(person, person[::step]), len(person)])
        for block in (slice(a, b) for a, b in pairwise(edges)):
            residual = (y[block] - coefficients @ trial.c[block].T) / sigma
            density = jacobian[block] - np.log(sigma) - HALF_LOG_2PI - residual**2 / 2
            yield _by_person(residual, density, censored[block], trial.person[block], draws.ratio)


def _by_person(
    residual: np.ndarray,
    density: np.ndarray,
    censored: np.ndarray,
    person: np.ndarray,
    ratio: np.ndarray,
) -> np.ndarray:
    """Integrate out the intercepts, as `PanelTobitLikelihood` does for the sum over people."""
    person = person - person[0]
    firsts = np.flatnonzero(np.diff(person, prepend=-1))
    total = np.add.reduceat(residual * ~censored, firsts, axis=1)
    keep = 1 / (1 + np.bincount(person, ~censored) * ratio[:, None] ** 2)
    variance = ratio[:, None] ** 2 * keep
    value = np.add.reduceat(density * ~censored, firsts, axis=1)
    value += (variance * total**2 + np.log(keep)) / 2
    starts = np.searchsorted(person[censored], np.arange(len(firsts) + 1))
    zeros = np.ascontiguousarray(residual[:, censored])
    return value + pointwise_zeros(zeros, starts, variance * total, variance, log_cdf_table())
