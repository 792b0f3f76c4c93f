"""What every matching method ends in: a weight for each person."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import TYPE_CHECKING, Any

import numpy as np

from riverside.estimators.linear import Bools, Floats, Ints

if TYPE_CHECKING:
    from riverside.estimators.scores import Scores


class Fate(IntEnum):
    """Whether a person is in the estimate, and if not, why."""

    KEPT = 0
    SEPARATED = 1
    OFF_SUPPORT = 2
    EMPTY_CELL = 3
    NONE_LEFT = 4
    CALIPER = 5
    TRIMMED = 6
    EMPTY_WINDOW = 7
    EMPTY_STRATUM = 8


REASONS = {
    Fate.SEPARATED: "covariates predict treatment perfectly",
    Fate.OFF_SUPPORT: "outside the common support",
    Fate.EMPTY_CELL: "no comparison in the exact-match cell",
    Fate.NONE_LEFT: "no comparison left to pair with",
    Fate.CALIPER: "no match within the caliper",
    Fate.TRIMMED: "trimmed among the worst matches",
    Fate.EMPTY_WINDOW: "no comparison within the bandwidth",
    Fate.EMPTY_STRATUM: "no comparison in the stratum",
}


@dataclass(frozen=True, eq=False)
class Match:
    """The result of one method on one sample.

    Attributes
    ----------
    weights : ndarray (people,)
        1 for each treated person who is kept. A match gives the comparison group the same sum.
    fate : ndarray (people,)
        Each person's `Fate`.
    scores : Scores or None
        The propensity scores, for a method that uses them.
    detail
        What only this method knows, such as its pairs or its bandwidth.
    """

    weights: Floats
    fate: Ints
    scores: "Scores | None" = None
    detail: Any = field(default=None, repr=False)


def require_matched(treated: Bools, fate: Ints) -> None:
    """Refuse a match that leaves out every treated person."""
    if fate[treated].all():
        reasons = "; ".join(REASONS[Fate(code)] for code in np.unique(fate[treated]))
        raise ValueError(f"No treated person could be matched: {reasons}.")


def by_group(site: Ints, sites: int, treated: Bools, fate: Ints) -> Ints:
    """How many kept people stand at each site: shape (2, sites), the comparison group first."""
    slot = site + sites * np.where(fate == Fate.KEPT, treated, 2)
    return np.bincount(slot, minlength=3 * sites)[: 2 * sites].reshape(2, sites)


def spread(site: Ints, weight: Floats, treated: Bools, fate: Ints) -> Floats:
    """People's weights, from the ``weight`` of one comparison person at each site."""
    return np.where(treated, 1.0, weight[site]) * (fate == Fate.KEPT)
