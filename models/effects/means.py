"""Some coefficients applied to some people: the calculation behind every row of Table 3."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from riverside.models.inputs.trial import People
from riverside.runtime.parallel import map_threads

if TYPE_CHECKING:
    from riverside.models.model import HierarchicalModel

TASK = 20_000_000  # rows times draws for one thread at a time, so that Ctrl-C need not wait


@dataclass(frozen=True)
class SiteDraws:
    """D draws of all that governs outcomes at J sites, in the user's units."""

    beta: np.ndarray  # (D, J, M)
    sigma: np.ndarray  # (D, J, 2) in the control and treated arms
    ratio: np.ndarray  # (D,) the SD of person intercepts over sigma, or 0

    @classmethod
    def from_posterior(cls, posterior: xr.Dataset) -> "SiteDraws":
        beta, sigma = flat(posterior["beta"]), flat(posterior["sigma"])
        ratio = np.zeros(len(beta))
        if "person_sd" in posterior:
            ratio = flat(posterior["person_sd"]) / sigma
        elif "person_ratio" in posterior:
            ratio = flat(posterior["person_ratio"])
        if sigma.ndim == 1:
            sigma = np.broadcast_to(sigma[:, None, None], (*beta.shape[:2], 2))
        return cls(beta, sigma, ratio)

    def take(self, draws: np.ndarray | slice) -> "SiteDraws":
        return SiteDraws(self.beta[draws], self.sigma[draws], self.ratio[draws])

    def thinned(self, most: int) -> "SiteDraws":
        return self.take(evenly(len(self.beta), most))

    def coefficients(self, j: int) -> np.ndarray:
        """(D, 2, K) the coefficients on c in each arm."""
        return self.beta[:, j].reshape(len(self.beta), 2, -1).cumsum(axis=1)

    def total_sd(self, j: int) -> np.ndarray:
        """(D, 2) the latent SD for a person whose intercept is unknown."""
        return self.sigma[:, j] * np.hypot(1, self.ratio)[:, None]


def flat(variable: xr.DataArray) -> np.ndarray:
    """A posterior variable with its chains end to end."""
    return variable.to_numpy().reshape(-1, *variable.shape[2:])


def evenly(total: int, most: int) -> np.ndarray:
    """At most ``most`` evenly spaced positions out of ``total``."""
    return np.linspace(0, total - 1, min(total, most)).round().astype(int)


def arm_means(
    model: "HierarchicalModel",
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
        c, person, some = people.c[rows], people.person[rows], draws.take(chosen)
        if rng is None:
            means[chosen, j] = model.mean_outcome(c, some.coefficients(j), some.total_sd(j))
        else:
            means[chosen, j] = model.simulated_mean(c, person, some, j, rng)

    map_threads(run, range(len(tasks)), n_jobs)
    return means


def simulate(
    model: "HierarchicalModel",
    c: np.ndarray,
    person: np.ndarray,
    draws: SiteDraws,
    j: int,
    arm: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """(D, rows) outcomes in one arm of site j, for new people with the terms c."""
    error = rng.standard_normal((len(draws.beta), len(c)))
    if draws.ratio.any():
        intercepts = rng.standard_normal((len(error), person[-1] - person[0] + 1))
        error += (draws.ratio[:, None] * intercepts)[:, person - person[0]]
    error *= draws.sigma[:, j, arm, None]
    error += draws.coefficients(j)[:, arm] @ c.T
    return model.observe(error)


def effect_table(means: np.ndarray, sites: pd.Index, level: float) -> pd.DataFrame:
    """Summarise draws of arm means, (D, J, 2), a row for each site."""
    control, treated = np.moveaxis(means, -1, 0)
    columns = {}
    for arm, draws in (("treated", treated), ("control", control)):
        columns[arm] = draws.mean(axis=0)
        columns[f"{arm}_lower"], columns[f"{arm}_upper"] = interval(draws, level)
    return summarise(treated - control, sites, level).assign(**columns)


def summarise(effect: np.ndarray, sites: pd.Index, level: float) -> pd.DataFrame:
    """Summarise draws of effects, (D, J), a row for each site."""
    columns = {"effect": effect.mean(axis=0)}
    columns["lower"], columns["upper"] = interval(effect, level)
    columns |= {"sd": effect.std(axis=0), "prob_positive": (effect > 0).mean(axis=0)}
    return pd.DataFrame(columns, index=sites)


def interval(draws: np.ndarray, level: float) -> np.ndarray:
    """The two ends of an equal-tailed interval, over the first axis."""
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level}.")
    return np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0)
