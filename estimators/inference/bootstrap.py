"""The paper's bootstrap: resample people, then refit the score and match again."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from riverside.estimators.inputs.linear import Floats
from riverside.estimators.inputs.sample import Sample
from riverside.runtime.parallel import checkpoint, run_tasks, tasks_at_once
from riverside.runtime.progress import progress_bar

type Statistic = Callable[[Sample, Floats, int], Floats]

BATCH = 10  # replicates in a task, unless that would leave workers idle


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

    step = int(np.clip(replicates // (2 * tasks_at_once(n_jobs)), 1, BATCH))
    batches = [range(at, min(at + step, replicates)) for at in range(0, replicates, step)]
    work = partial(_batch, statistics, sample, ordered, groups, sizes, seed)
    with progress_bar(replicates, "Bootstrap") as bar:
        draws, messages = zip(*run_tasks(work, batches, bar, n_jobs), strict=True)
    failures = {number: text for found in messages for number, text in found.items()}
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
            checkpoint()
        checkpoint(1)
    return draws, failures
