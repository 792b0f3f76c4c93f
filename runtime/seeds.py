"""Seeds. One number fixes a whole run, and each use of chance has a stream of its own."""

from enum import IntEnum

import numpy as np

type Seed = int | np.random.RandomState | np.random.Generator | None


class Stream(IntEnum):
    """What a generator is for. Saved fits repeat their results, so these numbers never change."""

    VARIANCES = 1
    PREDICTIONS = 2
    FOLD_SEEDS = 3
    EXPERIMENTAL_NOISE = 4
    RESAMPLING = 5
    OUTCOME_NOISE = 6
    NEXT_SITE = 7
    FOLD_LOTS = 8
    SAMPLED_ROWS = 9


def as_seed(random_state: Seed) -> int:
    """The caller's own number, or one drawn from their generator, so that a result can state it."""
    if isinstance(random_state, int | np.integer) and 0 <= random_state < 2**63:
        return int(random_state)
    return int(np.random.default_rng(random_state).integers(2**32))


def generator(seed: int, stream: Stream) -> np.random.Generator:
    return np.random.default_rng([seed, stream])
