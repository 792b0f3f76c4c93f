"""How far each site's effect may stray from the trend, where sites differ in scale."""

import numpy as np
from scipy.special import softmax

from riverside.models.design.experiment import experimental_estimate
from riverside.models.inputs.trial import Trial

SDS = np.geomspace(1e-4, 4, 24)  # a grid, in units of their prior's scale


def departure_scales(trial: Trial, scale: np.ndarray, sd: float) -> np.ndarray:
    """(J,) kappa: each site's departure over a typical site's, given its outcome's ``scale``.

    A program may add to the outcome, or multiply it. So an effect's variance about its trend is
    a^2 + b^2 size^2. The posterior means of a^2 and b^2 come from the sites' own estimates, under
    half-normal priors of scale ``sd``.
    """
    size = scale
    if trial.y.min() >= 0:
        # What is multiplied is an amount's mean. Its SD alone would follow one large outcome.
        mean = np.bincount(trial.site, trial.weight * trial.y) / np.bincount(
            trial.site, trial.weight
        )
        size = np.sqrt(mean * scale / np.average(mean * scale, weights=trial.size))
    own = experimental_estimate(trial)
    seen = own.steady_error > 0
    y, x = own.effect[seen], np.column_stack([np.ones(seen.sum()), size[seen] - 1])
    # As in a randomization test, so that one large outcome at a small site cannot decide this.
    noise = own.steady_error[seen] ** 2 + (y - np.median(y)) ** 2 / own.steady_freedom[seen]
    a, b = (sd * grid.ravel() for grid in np.meshgrid(SDS, SDS))
    variance = noise + a[:, None] ** 2 + np.outer(b, size[seen]) ** 2

    # The trend is integrated out, with a vague constant and a slope of prior SD ``sd``.
    precision = np.tensordot(1 / variance, x[:, :, None] * x[:, None, :], 1)
    precision += np.diag([0.01, 1]) / sd**2
    linear = (y / variance) @ x
    explained = np.vecdot(linear, np.linalg.solve(precision, linear[..., None])[..., 0])
    misfit = (y**2 / variance + np.log(variance)).sum(axis=1) - explained
    log_prior = np.log(a * b) - (a**2 + b**2) / (2 * sd**2)
    weight = softmax(log_prior - (misfit + np.linalg.slogdet(precision)[1]) / 2)
    added, multiplied = weight @ a**2, weight @ b**2
    return np.sqrt((added + multiplied * size**2) / (added + multiplied))
