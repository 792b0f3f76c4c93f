"""How widely the outcome varies at each site, and whether effects grow with that."""

import numpy as np
from scipy.special import softmax

from riverside.data.variances import moderated

POWERS = np.linspace(0, 1, 11)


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


def scaling_power(effect: np.ndarray, std_error: np.ndarray, scale: np.ndarray, sd: float) -> float:
    """The p for which sites' effects stray from their trend in proportion to scale^p.

    It is the posterior mean under a flat prior, from the sites' own estimates: near 1 for a program
    that multiplies the outcome, and near 0 for one that adds to it. ``sd`` is the prior SD of an
    effect's departure, and of its slope on the scale, at a scale of 1.
    """
    seen = std_error > 0
    effect, scale = effect[seen], scale[seen]
    x = np.column_stack([np.ones(len(scale)), scale - 1])
    tau = sd * np.geomspace(1e-3, 4, 40)
    variance = std_error[seen] ** 2 + (tau[:, None] * scale ** POWERS[:, None, None]) ** 2
    precision = np.einsum("ptj,ja,jb->ptab", 1 / variance, x, x) + np.diag([0.01, 1]) / sd**2
    linear = (effect / variance) @ x
    explained = np.vecdot(linear, np.linalg.solve(precision, linear[..., None])[..., 0])
    misfit = (effect**2 / variance + np.log(variance)).sum(axis=-1) - explained
    log_prior = np.log(tau) - (tau / sd) ** 2 / 2
    weight = softmax(log_prior - (misfit + np.linalg.slogdet(precision)[1]) / 2)
    return float(weight.sum(axis=1) @ POWERS)
