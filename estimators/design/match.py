"""What every matching method ends in: a weight for each person."""

from dataclasses import dataclass

import numpy as np

from riverside.estimators.inputs.fate import Fate
from riverside.estimators.inputs.linear import Bools, Floats, Ints
from riverside.estimators.inputs.sample import Sample
from riverside.estimators.scores.propensity import Scores
from riverside.estimators.search.links import Links
from riverside.estimators.search.nearest import Space


class MatchingWarning(UserWarning):
    """People or groups were left out, or bootstrap replicates failed."""


@dataclass(frozen=True, eq=False)
class Match:
    """The result of one method on one sample. A method that has more to keep subclasses it.

    Attributes
    ----------
    weights : ndarray (people,)
        For each treated person who is kept, 1 or their sampling weight. A match gives the
        comparison group the same sum.
    fate : ndarray (people,)
        Each person's `Fate`.
    scores : Scores or None
        The propensity scores, for a method that uses them.
    """

    weights: Floats
    fate: Ints
    scores: Scores | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class NeighbourMatch(Match):
    """Adds the space that was searched, the links kept, and whether a caliper or trim cut any."""

    space: Space
    links: Links
    cut: bool


def head_count(
    point: Ints, n_points: int, treated: Bools, fate: Ints, weight: Floats | None = None
) -> np.ndarray:
    """How many kept people stand at each point: shape (2, points), the comparison group first."""
    slot = point + n_points * np.where(fate == Fate.KEPT, treated, 2)
    return np.bincount(slot, weight, 3 * n_points)[: 2 * n_points].reshape(2, n_points)


def person_weights(sample: Sample, point: Ints, weight: Floats, fate: Ints) -> Floats:
    """People's weights, from each point's ``weight`` for a comparison person who counts once."""
    return np.where(sample.treated, 1.0, weight[point]) * (fate == Fate.KEPT) * sample.mass
