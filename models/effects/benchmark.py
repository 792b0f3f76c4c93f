"""Benchmarking: moving the sites' means so that they add up to the experiment's.

A model that weights sites by their precision is biased when the outcome is skewed, because the
sites with the largest outcomes look the least precise. The randomized comparison is not. So the
model says how the sites differ, and the experiment says where their average lies (Ghosh 1992; You
and Rao 2002).
"""

import numpy as np

from riverside.models.design.experiment import Average

PRECISE = 2.5  # a site whose standard error is under this many times the average's moves less


def benchmark_shift(
    means: np.ndarray, compared: np.ndarray, error: np.ndarray, average: Average, control: float
) -> np.ndarray:
    """(D, J, 2) what to add to draws of each arm's mean. The other arguments are `Experiment`'s.

    The draws of the average effect become the quantiles of the experimental estimate's own t
    distribution, in their old order. Moving all sites alike adds the least error. But a site that
    is precisely measured, such as one of small scale, moves only as far as its own data allow.
    """
    share, room = compared / compared.sum(), np.fmin(error, PRECISE * average.std_error)
    room = room / (share @ room) if share @ room > 0 else np.ones(len(share))
    own = (means[..., 1] - means[..., 0]) @ share
    target = average.quantile((own.argsort(kind="stable").argsort() + 0.5) / len(own))

    # Levels are off in proportion to each site's scale, which its posterior SD reflects.
    scale = means[..., 0].std(axis=0) if len(own) > 1 else room
    level = (control - (means[..., 0] @ share).mean()) * scale / (share @ scale)
    return level[:, None] + np.outer(target - own, room)[..., None] * [0, 1]
