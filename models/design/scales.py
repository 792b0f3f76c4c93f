"""How widely the outcome varies at each site, and whether effects grow with that."""

import numpy as np
from scipy.special import softmax

from riverside.data.variances import moderated

SDS = np.geomspace(1e-4, 4, 24)  # a grid, in units of their prior's scale


def kind_and_site_variances(
    variance: np.ndarray, freedom: np.ndarray, kind: np.ndarray, site: np.ndarray, sites: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Fit variances as a factor for their kind, such as the arm, times one for their site.

    One large outcome then raises its site's variance alike whichever arm it fell in. Returns both
    factors, with the sites' moderated, and the sites' degrees of freedom.
    """

    def mean(values: np.ndarray, group: np.ndarray, groups: int, weight: np.ndarray) -> np.ndarray:
        total = np.bincount(group, weight, groups)
        return np.bincount(group, weight * values, groups) / np.where(total > 0, total, 1)

    own_freedom, of_kind = np.bincount(site, freedom, sites), np.ones(kind.max() + 1)
    if not (variance * freedom).any():
        return of_kind, np.zeros(sites), np.full(sites, freedom.sum())
    for _ in range(3):
        of_site = mean(variance / of_kind[kind], site, sites, freedom)[site]
        weight = freedom * (of_site > 0)
        relative = variance / np.where(of_site > 0, of_site, 1)
        # One more observation of 1 settles a kind that has no variance of its own.
        of_kind = (np.bincount(kind, weight * relative) + 1) / (np.bincount(kind, weight) + 1)
    of_site = mean(variance / of_kind[kind], site, sites, freedom)
    of_site, prior = moderated(of_site * (of_site > 1e-20 * of_site.max()), own_freedom)
    return of_kind, of_site, np.minimum(own_freedom + prior, freedom.sum())


def departure_scales(
    effect: np.ndarray, std_error: np.ndarray, freedom: np.ndarray, scale: np.ndarray, sd: float
) -> np.ndarray:
    """(J,) kappa: how far each site's effect may stray from the trend, over a site of scale 1.

    A program may add to the outcome, or multiply it. So an effect's variance about its regression
    on the scale is a^2 + b^2 scale^2. The posterior means of a^2 and b^2 come from the sites' own
    estimates, under half-normal priors of scale ``sd``.
    """
    seen = std_error > 0
    y, x = effect[seen], np.column_stack([np.ones(seen.sum()), scale[seen] - 1])
    a, b = (sd * grid.ravel() for grid in np.meshgrid(SDS, SDS))
    # As in a randomization test, so that one large outcome at a small site cannot decide this.
    noise = std_error[seen] ** 2 + (y - np.median(y)) ** 2 / freedom[seen]
    variance = noise + a[:, None] ** 2 + np.outer(b, scale[seen]) ** 2

    # The regression is integrated out, with a vague constant and a slope of prior SD ``sd``.
    precision = np.tensordot(1 / variance, x[:, :, None] * x[:, None, :], 1)
    precision += np.diag([0.01, 1]) / sd**2
    linear = (y / variance) @ x
    explained = np.vecdot(linear, np.linalg.solve(precision, linear[..., None])[..., 0])
    misfit = (y**2 / variance + np.log(variance)).sum(axis=1) - explained
    log_prior = np.log(a * b) - (a**2 + b**2) / (2 * sd**2)
    weight = softmax(log_prior - (misfit + np.linalg.slogdet(precision)[1]) / 2)
    added, multiplied = weight @ a**2, weight @ b**2
    return np.sqrt((added + multiplied * scale**2) / (added + multiplied))
