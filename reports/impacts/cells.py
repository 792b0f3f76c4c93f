"""One row of a study's impacts: what it is about, and what was found there."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from riverside.data.small_cells import behind_effect, people_behind
from riverside.reports.impacts.estimate import Estimate
from riverside.reports.impacts.questions import WHOLE

FAILED = "A check failed."  # the problem of a cell whose report gives the reason


class Cell(NamedTuple):
    outcome: str
    arm: Hashable = WHOLE
    group: Hashable = WHOLE
    period: Hashable = WHOLE


@dataclass(frozen=True, eq=False)
class Found:
    """An estimate, or the ``problem`` that prevents one. With both, it is not to be relied on."""

    estimate: Estimate | None
    behind: np.ndarray  # (2, 3) `people_behind` each arm's mean
    people: int
    problem: str = ""
    control_mean: float = np.nan
    control_sd: float = np.nan
    also_behind: Sequence[int] | np.ndarray = ()  # more counts, of which none may be small

    @property
    def counts(self) -> np.ndarray:
        """Of every set of people whom the effect would give away, were they few."""
        return np.append(behind_effect(self.behind[None]), self.also_behind)

    @property
    def informative(self) -> bool:
        """Whether there is an estimate, and not merely an outcome that is the same for all."""
        return self.estimate is not None and self.estimate.std_error != 0

    @property
    def reliable(self) -> bool:
        return self.estimate is not None and not self.problem


@dataclass(frozen=True, eq=False)
class Uptake:
    """A row of the table of compliers. ``taking`` is the effect on taking part."""

    figures: dict[str, float]
    taking: Found


@dataclass(frozen=True)
class Timeline:
    """A study's periods, in order."""

    noun: str = "period"
    periods: Sequence[Hashable] = ()
    summed: Sequence[Hashable] = ()  # those that make up the effect over all periods
    after: Sequence[Hashable] = ()  # those from the start of the program, if that is known
    regular: bool = False  # whether those are equally long, with no gaps
    per_year: float | None = None
    matched: set[tuple[str, Hashable]] = field(default_factory=set)  # outcomes and periods
    note: str = ""  # for the reader


def counted_in(values: np.ndarray, treated: np.ndarray, person: np.ndarray) -> Found:
    """A cell with these rows, and no estimate yet. In matching, a person may be in both arms."""
    if not len(values):
        return Found(None, np.zeros((2, 3)), 0)
    behind = people_behind(values, treated.astype(int), 2 * person + treated, 2)
    return Found(None, behind, int(np.count_nonzero(np.bincount(person))))


def weighted_sd(values: np.ndarray, weights: np.ndarray) -> float:
    return float(np.sqrt(np.average((values - np.average(values, 0, weights)) ** 2, 0, weights)))
