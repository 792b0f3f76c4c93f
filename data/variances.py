"""Variances of many small groups, each drawn toward the others' (Smyth 2004)."""

import numpy as np
from scipy.special import digamma, polygamma

WORTH = 2.0  # the most degrees of freedom that each group adds to the prior


def moderated(variance: np.ndarray, freedom: np.ndarray) -> tuple[np.ndarray, float]:
    """Posterior variances under a scaled inverse chi-squared prior, and the prior's freedom.

    The prior is fitted to the mean and variance of the logs, so groups that differ only by chance
    are drawn together, and groups that differ widely are left alone. Some variance must be above 0.
    """
    from scipy.optimize import brentq

    seen = (variance > 0) & (freedom > 0)
    half = freedom[seen] / 2
    logs = np.log(variance[seen]) - digamma(half) + np.log(half)
    excess = logs.var(ddof=1) - polygamma(1, half).mean() if len(logs) > 1 else 0.0
    prior = WORTH * seen.sum()
    if excess > polygamma(1, prior / 2):
        prior = brentq(lambda worth: polygamma(1, worth / 2) - excess, 1e-6, prior)
    centre = np.exp(logs.mean() + digamma(prior / 2) - np.log(prior / 2))
    return (prior * centre + freedom * variance) / (prior + freedom), prior
