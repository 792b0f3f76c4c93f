"""Some coefficients applied to some people: the calculation behind every row of Table 3."""

import numpy as np

from riverside.models.family import Family
from riverside.models.inputs.trial import People
from riverside.models.samplers.site_draws import SiteDraws
from riverside.runtime.parallel import map_threads

TASK = 20_000_000  # rows times draws for one thread at a time, so that Ctrl-C need not wait


def arm_means(
    family: Family,
    people: People,
    draws: SiteDraws,
    *,
    origin: int | None = None,
    noise: np.random.Generator | None = None,
    n_jobs: int = -1,
) -> np.ndarray:
    """(D, J, 2) the mean outcome of each site's people, if all were controls and if all treated.

    With ``origin``, that one site's people stand in for every site's. With ``noise``, each
    person's outcomes are simulated in each arm, where otherwise their expectations are taken.
    """
    (D, sites), tasks = draws.beta.shape[:2], []
    for j in range(sites):
        rows = people.rows_of(j if origin is None else origin)
        step = max(TASK // (rows.stop - rows.start), 256)
        tasks += [(j, rows, slice(d, d + step)) for d in range(0, D, step)]
    generators = [None] * len(tasks) if noise is None else noise.spawn(len(tasks))
    means = np.empty((D, sites, 2))

    def run(task: int) -> None:
        (j, rows, chosen), rng = tasks[task], generators[task]
        c, weight, site = people.c[rows], people.weight[rows], draws.take(chosen).at(j)
        if rng is None:
            means[chosen, j] = family.mean_outcome(c, weight, site)
        else:
            means[chosen, j] = family.simulated_mean(c, people.unit[rows], site, rng, weight)

    map_threads(run, range(len(tasks)), n_jobs)
    return means if draws.shift is None else np.clip(means + draws.shift, *family.mean_range)


def more_effects(
    family: Family, people: People, draws: SiteDraws, n_jobs: int
) -> dict[str, np.ndarray]:
    """(D, J) each of `Family.more_effects`."""

    def at(j: int) -> dict[str, np.ndarray]:
        rows = people.rows_of(j)
        return family.more_effects(people.c[rows], people.weight[rows], draws.at(j))

    if not (first := at(0)):
        return {}
    found = [first, *map_threads(at, range(1, len(people.sites)), n_jobs)]
    return {name: np.column_stack([site[name] for site in found]) for name in first}
