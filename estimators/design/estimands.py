"""From one-way matches to an estimand: the effect on the treated, the untreated or everyone.

Each method is written once, for the treated. The effect on the untreated is the same method with
the groups' parts swapped, and the average effect is the mean of the two, weighted by their sizes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from riverside.estimators.design.effects import contrast, effects
from riverside.estimators.design.match import Match
from riverside.estimators.inputs.fate import Fate
from riverside.estimators.inputs.linear import Bools, Floats, Ints
from riverside.estimators.inputs.sample import Sample
from riverside.estimators.scores.propensity import Scores

ESTIMANDS = {
    "att": "Effect on treated",
    "atu": "Effect on untreated",
    "ate": "Average effect",
    "ato": "Effect in overlap",  # for overlap weights, which set both groups' weights on one side
}


@dataclass(frozen=True, eq=False)
class Side:
    """A one-way match: comparisons found for those whom its ``sample`` calls treated."""

    sample: Sample
    match: Match

    @property
    def sign(self) -> int:
        """What turns this side's difference into treated less untreated."""
        return -1 if self.sample.swapped else 1

    @cached_property
    def served(self) -> Bools:
        """The people for whom comparisons were found."""
        return self.sample.treated & (self.match.fate == Fate.KEPT)

    @cached_property
    def mass(self) -> Floats:
        """How much each of those counts, and 0 for everyone else."""
        return self.served * self.sample.mass

    def match_as[M: Match](self, kind: type[M]) -> M:
        """The match, for a caller who knows which method made it."""
        assert isinstance(self.match, kind)
        return self.match


@dataclass(frozen=True, eq=False)
class Design:
    """All that is settled before any outcome is seen: one side, or two for the average effect."""

    sample: Sample
    estimand: str
    sides: tuple[Side, ...]
    seed: int

    @property
    def scores(self) -> Scores:
        """The propensity scores, for a method that uses them. The sides share them."""
        scores = self.sides[0].match.scores
        assert scores is not None
        return scores

    @cached_property
    def shares(self) -> Floats:
        """Each side's part in the effect, with its sign."""
        sizes = np.array([side.mass.sum() for side in self.sides])
        return sizes / sizes.sum() * [side.sign for side in self.sides]

    @cached_property
    def mass(self) -> Floats:
        """How much each person counts among those whom the effect is averaged over."""
        return np.sum([side.mass for side in self.sides], axis=0)

    @cached_property
    def fate(self) -> Ints:
        """Each person's `Fate`, on their own side if they have one."""
        first, last = self.sides[0], self.sides[-1]
        return np.where(first.sample.treated, first.match.fate, last.match.fate)

    @cached_property
    def lost(self) -> Bools:
        """The people whom the estimand covers but the estimate does not."""
        return covered(self.estimand, self.sample.treated) & (self.fate != Fate.KEPT)

    @cached_property
    def signed(self) -> Floats:
        """Each person's weight in the difference in means."""
        return self.combine([contrast(side.sample, side.match.weights) for side in self.sides])

    @cached_property
    def weights(self) -> Floats:
        """Each person's weight. With two sides, each group's sum to the number of people kept."""
        if len(self.sides) == 1:
            return self.sides[0].match.weights
        people = self.mass.sum()
        return np.where(self.sample.treated, people, -people) * self.signed + 0.0  # never -0.0

    def combine(self, parts: Sequence[Floats]) -> Floats:
        """The estimand's value, from each side's."""
        if len(parts) == 1:
            return parts[0] * self.sides[0].sign
        return self.shares[0] * parts[0] + self.shares[1] * parts[1]

    def side_effects(self, outcomes: Sequence[Floats], slopes: str | None) -> list[Floats]:
        """Each side's difference in each column of its own ``outcomes`` (people, outcomes)."""
        pairs = zip(self.sides, outcomes, strict=True)
        return [effects(side.sample, side.match.weights, own, slopes) for side, own in pairs]


def facing(estimand: str, sample: Sample) -> list[Sample]:
    """The sample as each side of the estimand sees it."""
    return {"atu": [sample.swap()], "ate": [sample, sample.swap()]}.get(estimand, [sample])


def covered(estimand: str, treated: Bools) -> Bools:
    """The people whom an estimand is about."""
    return {"att": treated, "atu": ~treated}.get(estimand, np.ones_like(treated))
