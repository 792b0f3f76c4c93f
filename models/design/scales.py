"""How widely the outcome varies at each site."""

import numpy as np

from riverside.data.variances import moderated

SWAMPED = 2.0  # times a site's own variance


def kind_and_site_variances(
    variance: np.ndarray,
    freedom: np.ndarray,
    kind: np.ndarray,
    site: np.ndarray,
    sites: int,
    lottery: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Fit variances as a factor for their kind, such as the arm, times one for their site.

    One large outcome then raises its site's variance alike whichever arm it fell in. Returns both
    factors, with the sites' moderated, and the sites' degrees of freedom. Given each one's
    ``lottery``, the kinds are compared within those, and not within sites.
    """

    def mean(values: np.ndarray, group: np.ndarray, groups: int, weight: np.ndarray) -> np.ndarray:
        total = np.bincount(group, weight, groups)
        return np.bincount(group, weight * values, groups) / np.where(total > 0, total, 1)

    own_freedom, of_kind = np.bincount(site, freedom, sites), np.ones(kind.max() + 1)
    if not (variance * freedom).any():
        return of_kind, np.zeros(sites), np.full(sites, freedom.sum())
    peers = site if lottery is None else lottery
    for _ in range(3):
        usual = mean(variance / of_kind[kind], peers, 0, freedom)[peers]
        weight = freedom * (usual > 0)
        relative = variance / np.where(usual > 0, usual, 1)
        # One more observation of 1 settles a kind that has no variance of its own.
        of_kind = (np.bincount(kind, weight * relative) + 1) / (np.bincount(kind, weight) + 1)
    of_site = mean(variance / of_kind[kind], site, sites, freedom)
    of_site, prior = moderated(of_site * (of_site > 1e-20 * of_site.max()), own_freedom)
    return of_kind, of_site, np.minimum(own_freedom + prior, freedom.sum())


def swamped(before: np.ndarray, after: np.ndarray, site: np.ndarray) -> np.ndarray:
    """(n,) the rows of sites whose residuals are far larger ``after`` adjusting than ``before``.

    Slopes that all sites share are much too steep for a site of small scale.
    """
    return (np.bincount(site, after**2) > SWAMPED * np.bincount(site, before**2))[site]


def intraclass_correlation(residual: np.ndarray, unit: np.ndarray) -> float:
    """How alike two rows of a unit are, from 0 to 1, by the method of moments."""
    size, totals = np.bincount(unit), np.bincount(unit, residual)
    others, squares = size @ (size - 1) / size.sum(), residual @ residual
    return float(np.clip((totals @ totals / squares - 1) / others, 0, 1)) if squares else 0.0
