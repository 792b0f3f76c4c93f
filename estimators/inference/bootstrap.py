"""The paper's bootstrap: resample people or clusters, then refit the score and match again."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from riverside.estimators.inputs.clusters import cluster_arms
from riverside.estimators.inputs.linear import Floats, Ints
from riverside.estimators.inputs.sample import Sample
from riverside.estimators.search.links import members
from riverside.runtime.parallel import checkpoint, run_tasks, tasks_at_once
from riverside.runtime.progress import progress_bar

type Statistic = Callable[[Sample, Floats, int], Floats]
type Draw = Callable[[np.random.Generator], Ints]  # the rows of one resample

BATCH = 10  # replicates in a task, unless that would leave workers idle
MOSTLY_COMPILED = 30_000  # people, from whom threads do as well as processes and start at once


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
    Clusters are drawn whole, so with them the sizes hold only on average.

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
    if sample.cluster is None:
        draw = partial(_draw_people, groups, sizes or (len(groups[0]), len(groups[1])))
    else:
        draw = partial(_draw_clusters, sample.cluster, groups, _cluster_plan(sample, sizes))

    prefer = "threads" if len(people) >= MOSTLY_COMPILED else None
    step = int(np.clip(replicates // (2 * tasks_at_once(n_jobs, prefer)), 1, BATCH))
    batches = [range(at, min(at + step, replicates)) for at in range(0, replicates, step)]
    work = partial(_batch, statistics, sample, ordered, draw, seed)
    with progress_bar(replicates, "Bootstrap") as bar:
        draws, messages = zip(*run_tasks(work, batches, bar, n_jobs, prefer=prefer), strict=True)
    failures = {number: text for found in messages for number, text in found.items()}
    return np.concatenate(draws, axis=1), failures


def _draw_people(groups: Sequence[Ints], sizes: Sequence[int], rng: np.random.Generator) -> Ints:
    return np.concatenate([rng.choice(g, n) for g, n in zip(groups, sizes, strict=True)])


def _cluster_plan(sample: Sample, sizes: tuple[int, int] | None) -> list[tuple[Ints, Ints]]:
    """Each stratum of clusters, and how many to draw for their treated and their comparison rows.

    The strata are the clusters with and without treated rows. Drawing one fewer than a stratum
    holds makes the variance of a mean unbiased, however few they are (Rao and Wu 1988).
    """
    rows = cluster_arms(sample.units, sample.treated)[:, ::-1]
    strata = [np.flatnonzero(rows[:, 0] > 0), np.flatnonzero(rows[:, 0] == 0)]
    if len(strata[1]) < 2:
        strata = [np.arange(len(rows))]
    if sizes is None:
        return [(stratum, np.full(2, len(stratum) - 1)) for stratum in strata]
    shares = np.array(sizes) / rows.sum(axis=0)
    return [(s, np.maximum(np.rint(shares * len(s)), 1).astype(int)) for s in strata]


def _draw_clusters(
    cluster: Ints,
    groups: Sequence[Ints],
    plan: Sequence[tuple[Ints, Ints]],
    rng: np.random.Generator,
) -> Ints:
    rows = []
    for stratum, numbers in plan:
        drawn = rng.choice(stratum, numbers.max())
        rows += [members(cluster, g, drawn[:n])[1] for g, n in zip(groups, numbers, strict=True)]
    return np.concatenate(rows)


def _batch(
    statistics: Sequence[Statistic],
    sample: Sample,
    outcomes: Floats,
    draw: Draw,
    seed: int,
    replicates: range,
) -> tuple[Floats, dict[int, str]]:
    draws = np.full((len(statistics), len(replicates), outcomes.shape[1]), np.nan)
    failures = {}
    for slot, replicate in enumerate(replicates):
        rng = np.random.default_rng([seed, replicate])
        people = draw(rng)
        drawn, values = sample.take(people), outcomes.take(people, axis=0)
        own_seed = int(rng.integers(2**31))
        for number, statistic in enumerate(statistics):
            try:
                if drawn.treated.all() or not drawn.treated.any():
                    raise ValueError("The clusters that were drawn all lie in one group.")
                draws[number, slot] = statistic(drawn, values, own_seed)
            except ValueError as error:
                failures[number] = str(error)
            checkpoint()
        checkpoint(1)
    return draws, failures
