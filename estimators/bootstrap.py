"""The paper's bootstrap: resample people, then refit the score and match again."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
from joblib import Parallel, delayed
from threadpoolctl import ThreadpoolController

from riverside.data.progress import progress_bar
from riverside.estimators.linear import Floats
from riverside.estimators.sample import Sample

type Statistic = Callable[[Sample, Floats, int], Floats]

BATCH = 10


def resample(
    statistics: Sequence[Statistic],
    sample: Sample,
    outcomes: Floats,
    replicates: int,
    seed: int,
    n_jobs: int | None = None,
    sizes: tuple[int, int] | None = None,
) -> tuple[Floats, dict[int, str]]:
    """Compute every statistic on the same resamples, so that they share each one's score.

    Each group is resampled on its own, at its own size or at ``sizes`` (treated, comparison).

    Returns
    -------
    draws : ndarray (statistics, replicates, outcomes)
        NaN where a statistic failed on a replicate.
    failures : dict
        A failure's message for each statistic that had any.
    """
    # Draw from people sorted by their values, so that the order of the rows has no effect.
    # People of one kind are interchangeable, so each outcome may be sorted among them.
    kinds = sample.kinds()
    people = np.argsort(kinds)
    ordered = np.empty_like(outcomes, order="C")
    for column, values in zip(ordered.T, outcomes.T, strict=True):
        column[people] = values[np.lexsort((values, kinds))]
    groups = people[sample.treated[people]], people[~sample.treated[people]]
    sizes = sizes or (len(groups[0]), len(groups[1]))

    batches = [range(at, min(at + BATCH, replicates)) for at in range(0, replicates, BATCH)]
    run = Parallel(n_jobs=n_jobs, return_as="generator", mmap_mode="c")
    tasks = (delayed(_batch)(statistics, sample, ordered, groups, sizes, seed, b) for b in batches)
    draws, failures = [], {}
    with _thread_pools().limit(limits=1), progress_bar(replicates, "Bootstrap") as bar:
        for values, messages in run(tasks):
            draws.append(values)
            failures.update(messages)
            bar.update(values.shape[1])
    return np.concatenate(draws, axis=1), failures


def _batch(
    statistics: Sequence[Statistic],
    sample: Sample,
    outcomes: Floats,
    groups: Sequence[np.ndarray],
    sizes: tuple[int, int],
    seed: int,
    replicates: range,
) -> tuple[Floats, dict[int, str]]:
    draws = np.full((len(statistics), len(replicates), outcomes.shape[1]), np.nan)
    failures = {}
    # One thread each: workers do not fight over cores, and sums round alike for any n_jobs.
    with _thread_pools().limit(limits=1):
        for slot, replicate in enumerate(replicates):
            rng = np.random.default_rng([seed, replicate])
            people = np.concatenate([rng.choice(g, n) for g, n in zip(groups, sizes, strict=True)])
            drawn, values = sample.take(people), outcomes.take(people, axis=0)
            own_seed = int(rng.integers(2**31))
            for number, statistic in enumerate(statistics):
                try:
                    draws[number, slot] = statistic(drawn, values, own_seed)
                except ValueError as error:
                    failures[number] = str(error)
    return draws, failures


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()
