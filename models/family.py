"""What a likelihood must say about its outcome. Everything else is shared by all models.

`glm.py` derives all of this from a PyMC distribution, and `latent.py` from a latent normal.
"""

import math
from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np

from riverside.models.inputs.scaling import Standardised
from riverside.models.inputs.trial import run_starts
from riverside.models.kernels.likelihood import Likelihood
from riverside.models.samplers.maximum_likelihood import PooledFit
from riverside.models.samplers.sampling import Problem
from riverside.models.samplers.site_draws import Site

BLOCK = 50_000  # simulated outcomes held at a time, which stay in the processor's cache


class Scored(NamedTuple):
    """Some people's rows in one arm of one site."""

    arm: int
    c: np.ndarray  # (n, K)
    y: np.ndarray  # (n,)
    side: np.ndarray  # (n,) -1 to score the chance of y or less, 1 that of y or more, or else 0
    person: np.ndarray  # (n,) 0, 1, ... or the cluster


class Family(ABC):
    """The distribution of an outcome, given its linear predictor x' beta_j."""

    has_gibbs: ClassVar[bool] = False
    has_sigma: ClassVar[bool] = True
    mean_range: ClassVar[tuple[float, float]] = (-math.inf, math.inf)  # for benchmarking

    @property
    def name(self) -> str:
        """What a sentence calls it."""
        return type(self).__name__

    @property
    def floor(self) -> float | None:
        """The least outcome, if that has a probability of its own."""
        return None

    @property
    def ceiling(self) -> float | None:
        """The same for the greatest."""
        return None

    def latent(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`Standardised`'s y and side. Refuses an outcome that the family cannot have."""
        return y, np.zeros(len(y), dtype=np.int8)

    def term_names(self, names: list[str], treatment: str) -> list[str]:
        """The labels of beta, from those of c."""
        return [*names, treatment, *(f"{treatment}:{name}" for name in names[1:])]

    def cell_variances(self, data: Standardised) -> np.ndarray | None:
        """(J, 2) roughly the variance in each arm of each site, if each has its own."""
        return None

    @abstractmethod
    def standardise(self, data: Standardised) -> tuple[Standardised, PooledFit]:
        """The rows in the units in which priors are stated, and the fit that sets those."""

    @abstractmethod
    def likelihood(self, problem: Problem) -> Likelihood:
        """The log likelihood and its gradient, for the fast sampler."""

    @abstractmethod
    def mean_outcome(self, c: np.ndarray, weight: np.ndarray, site: Site) -> np.ndarray:
        """(D, 2) the weighted mean of E[y] over the rows c, in each arm."""

    def more_effects(self, c: np.ndarray, weight: np.ndarray, site: Site) -> dict[str, np.ndarray]:
        """(D,) each further effect on these rows that a fit should keep, by name."""
        return {}

    @abstractmethod
    def simulate(
        self, c: np.ndarray, person: np.ndarray, site: Site, arm: int, rng: np.random.Generator
    ) -> np.ndarray:
        """(D, rows) outcomes in one arm, for new people with the terms c."""

    @abstractmethod
    def pointwise(self, rows: Scored, site: Site) -> np.ndarray:
        """(people, D) each person's log likelihood, with any intercept integrated out."""

    def simulated_mean(
        self,
        c: np.ndarray,
        person: np.ndarray,
        site: Site,
        rng: np.random.Generator,
        weight: np.ndarray,
    ) -> np.ndarray:
        """(D, 2) the weighted mean of simulated outcomes in each arm."""
        share, step, c = weight / weight.sum(), max(1, BLOCK // len(c)), np.asfortranarray(c)
        means = [
            [self.simulate(c, person, site[d : d + step], arm, rng) @ share for arm in (0, 1)]
            for d in range(0, len(site), step)
        ]
        return np.hstack(means).T


def by_person(values: np.ndarray, person: np.ndarray, people: int) -> np.ndarray:
    """(people, ...) the sum of each one's rows of ``values``. Some may have none."""
    first = run_starts(person)
    sums = values if len(first) == len(values) else np.add.reduceat(values, first)
    if len(first) == people:
        return sums
    total = np.zeros((people, *values.shape[1:]))
    total[person[first]] = sums
    return total
