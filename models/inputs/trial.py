"""A trial's data as checked arrays, in the paper's notation."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, wraps
from typing import Any

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class People:
    """The rows of some sites, without treatment or outcome: all that a prediction needs."""

    sites: pd.Index  # (J,) the user's labels
    site: np.ndarray  # (n,) each row's position in ``sites``
    person: np.ndarray  # (n,) 0, 1, ...; a row is its own person where there are no ids
    unit: np.ndarray  # (n,) the same for what was randomized: the cluster, or else the person
    weight: np.ndarray  # (n,) sampling weights, or ones
    c: np.ndarray  # (n, K) terms, constant first
    z: np.ndarray  # (J, q) site covariates, constant first

    @cached_property
    def fraction(self) -> np.ndarray:
        """(n,) the part of a person that each row is."""
        return 1 / np.bincount(self.person)[self.person]

    @cached_property
    def size(self) -> np.ndarray:
        """(J,) people at each site."""
        return np.bincount(self.site, self.fraction).round().astype(int)

    @cached_property
    def population(self) -> np.ndarray:
        """(J,) the people whom each site's sample stands for: its weight in an average."""
        return np.bincount(self.site, self.weight * self.fraction)

    def rows_of(self, j: int) -> slice:
        return slice(*np.searchsorted(self.site, [j, j + 1]))


@dataclass(frozen=True)
class Trial(People):
    """Rows sorted by site, arm, unit and person. A *cell* is one arm of one site: 2 j + T."""

    treated: np.ndarray  # (n,) bool
    y: np.ndarray  # (n,)
    position: np.ndarray  # (n,) where each row stood in the user's table
    block: np.ndarray | None  # (n,) codes of the lotteries within sites, if there were several
    assigned_sites: int  # how many sites were assigned whole, and so stand here as one; or 0

    @cached_property
    def cell(self) -> np.ndarray:
        return 2 * self.site + self.treated

    @cached_property
    def cell_size(self) -> np.ndarray:
        """(J, 2) people in the control and treated arms."""
        people = np.bincount(self.cell, self.fraction, 2 * len(self.sites))
        return people.round().astype(int).reshape(-1, 2)

    @cached_property
    def lottery(self) -> np.ndarray:
        """(n,) the group within which each row was randomized: its block, or else its site."""
        return self.site if self.block is None else self.block

    @cached_property
    def compared(self) -> np.ndarray:
        """(n,) whether the row's lottery has both arms. Others say nothing of the effect."""
        treated = np.bincount(self.lottery, self.treated)
        return ((treated > 0) & (treated < np.bincount(self.lottery)))[self.lottery]

    @cached_property
    def results(self) -> dict[tuple, Any]:
        """What `once` has worked out from these rows."""
        return {}

    def cells(self) -> Iterator[tuple[int, int, slice]]:
        """The site, arm and rows of each cell that has any."""
        edges = np.searchsorted(self.cell, np.arange(2 * len(self.sites) + 1))
        for cell in np.flatnonzero(np.diff(edges)):
            yield int(cell // 2), int(cell % 2), slice(edges[cell], edges[cell + 1])

    def take(self, rows: np.ndarray) -> "Trial":
        """The rows where the (n,) mask is true. Every site stays, if only as a label."""
        if rows.all():
            return self
        rows = np.flatnonzero(rows)
        return replace(
            self,
            site=self.site[rows],
            person=runs(self.person[rows]),
            unit=runs(self.unit[rows]),
            weight=self.weight[rows],
            c=self.c.take(rows, axis=0),
            treated=self.treated[rows],
            y=self.y[rows],
            position=self.position[rows],
            block=None if self.block is None else self.block[rows],
        )

    def select(self, chosen: np.ndarray) -> "Trial":
        """The trial at the sites where the (J,) mask is true."""
        kept = self.take(chosen[self.site])
        site = np.cumsum(chosen)[kept.site] - 1
        return replace(kept, sites=self.sites[chosen], site=site, z=self.z[chosen])


def once[R](function: Callable[..., R]) -> Callable[..., R]:
    """Keep a function's result with the trial that is its first argument, since a report's fits
    share one trial. Callers must not change the result."""

    @wraps(function)
    def remembered(trial: Trial, *others: Any) -> R:
        if (key := (function.__name__, *others)) not in trial.results:
            trial.results[key] = function(trial, *others)
        return trial.results[key]

    return remembered


def runs(values: np.ndarray) -> np.ndarray:
    """Number the runs of equal neighbours 0, 1, ..."""
    return np.concatenate([[0], np.cumsum(values[1:] != values[:-1])])


def run_starts(numbers: np.ndarray) -> np.ndarray:
    """Where each of the `runs` begins, such as each person's first row."""
    new = np.ones(len(numbers), dtype=bool)
    new[1:] = numbers[1:] != numbers[:-1]
    return np.flatnonzero(new)


def unit_means(people: People, values: np.ndarray) -> np.ndarray:
    """The mean of (n,) values over the rows of each unit."""
    return np.bincount(people.unit, values) / np.bincount(people.unit)
