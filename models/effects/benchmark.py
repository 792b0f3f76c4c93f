"""Benchmarking: moving the sites' means so that they add up to the experiment's.

A model that weights sites by their precision is biased when the outcome is skewed, because the
sites with the largest outcomes look the least precise. The randomized comparison is not. So the
model says how the sites differ, and the experiment says where their average lies (Ghosh 1992; You
and Rao 2002).
"""

import numpy as np

from riverside.models.design.experiment import Average


def benchmark_shift(
    means: np.ndarray, compared: np.ndarray, average: Average, control_mean: float
) -> np.ndarray:
    """(D, J, 2) what to add to draws of each arm's mean. The other arguments are `Experiment`'s.

    The draws of the average effect become the quantiles of the experimental estimate's own t
    distribution, in their old order. Each site moves in proportion to its posterior SD.
    """
    share = compared / compared.sum()

    def shared_out(gap: np.ndarray, draws: np.ndarray) -> np.ndarray:
        sd = draws.std(axis=0) if len(draws) > 1 else np.ones(len(share))
        return np.outer(gap, sd / (share @ sd))

    control, effect = means[..., 0], means[..., 1] - means[..., 0]
    own = effect @ share
    target = average.quantile((own.argsort(kind="stable").argsort() + 0.5) / len(own))
    level = shared_out(np.full(len(own), control_mean - (control @ share).mean()), control)
    return np.stack([level, level + shared_out(target - own, effect)], axis=-1)
