"""Standard errors of small groups, steadied by those of the other groups.

A small group's own standard error is noisy, and with a skewed outcome it rises and falls with the
group's estimate. Pooling would then trust the wrong groups. So each variance is taken as a product:

    what the weights alone imply  x  the outcome's residual variance  x  the rest.

The first is known. The second comes from everyone in the group, equally weighted, which leaves it
uncorrelated with a difference in means. The third is close to one value for all groups. The last
two are shrunk toward the other groups' by empirical Bayes (Smyth 2004).

With clusters, the mean of a cluster's rows in one arm takes the place of a person.
"""

from typing import Any, NamedTuple

import numpy as np

from riverside.data.variances import moderated
from riverside.estimators.design.estimands import Design
from riverside.estimators.inference.clustered import cluster_freedom
from riverside.estimators.inputs.clusters import cluster_totals
from riverside.estimators.inputs.linear import Floats, effective_size, inverse

FEWEST_GROUPS = 3


class Noise(NamedTuple):
    """What a group's standard error is made of, or arrays of that by group."""

    unit_variance: Any  # the effect's variance, were the outcome's 1
    freedom: Any  # of the group's own standard error
    residual_variance: Any
    residual_freedom: Any
    kurtosis: Any


def noise_of(design: Design, outcomes: Floats, slopes: str | None, replicates: float) -> Noise:
    """One group's `Noise`, for ``outcomes`` (people, outcomes).

    ``replicates`` is infinite without a bootstrap.
    """
    sample, signed = design.sample, design.signed
    columns = np.column_stack([sample.treated, sample.matrix[sample.pattern]])
    centred = outcomes - outcomes[0]
    if sample.cluster is None:
        freedom = max(effective_size(signed**2), 2)
    else:
        freedom = cluster_freedom(design, slopes)
        cell = np.unique(2 * sample.cluster + sample.treated, return_inverse=True)[1]
        signed, rows = np.bincount(cell, signed), np.bincount(cell)
        columns = cluster_totals(cell, columns) / rows[:, None]
        centred = cluster_totals(cell, centred) / rows[:, None]
    if 2 * columns.shape[1] > len(columns):  # too few people to take out the covariates
        columns = columns[:, :2]
    squares = (centred - columns @ (inverse(columns.T @ columns) @ (columns.T @ centred))) ** 2
    exact = squares.sum(axis=0) <= 1e-20 * np.sum(centred**2, axis=0)  # but for rounding
    squares[:, exact] = 0
    spare = len(columns) - columns.shape[1]
    return Noise(
        unit_variance=signed @ signed,
        freedom=1 / (1 / freedom + 1 / (replicates - 1)),
        residual_variance=squares.sum(axis=0) / spare,
        residual_freedom=spare,
        kurtosis=[len(own) / effective_size(own) if own.any() else 3.0 for own in squares.T],
    )


def steadied(std_error: Floats, noise: Noise) -> tuple[Floats, Floats]:
    """The groups' standard errors after moderation, and their degrees of freedom."""
    seen = (std_error > 0) & (noise.residual_variance > 0)
    if seen.sum() < FEWEST_GROUPS:
        return std_error, noise.freedom
    scale, _ = moderated(np.where(seen, noise.residual_variance, 0), noise.residual_freedom)
    implied = np.where(seen, noise.unit_variance * noise.residual_variance, np.inf)
    # Heavy tails make a variance noisier than its degrees of freedom say.
    worth = seen * noise.freedom * 2 / (max(noise.kurtosis[seen].mean(), 3) - 1)
    rest, prior = moderated(std_error**2 / implied, worth)
    variance = noise.unit_variance * scale * rest
    # A group whose outcome never varies, as a rare event's may not, says nothing of its scale.
    typical = np.median((std_error**2 / noise.unit_variance)[seen]) * noise.unit_variance
    freedom = np.minimum(noise.freedom + prior, noise.residual_freedom + prior)
    return np.sqrt(np.where(seen, variance, np.maximum(typical, std_error**2))), freedom
