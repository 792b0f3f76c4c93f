"""What every matching method ends in: a weight for each person."""

from dataclasses import dataclass, field
from enum import IntEnum
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from riverside.estimators.inputs.linear import Bools, Floats, Ints
from riverside.estimators.inputs.sample import Sample

if TYPE_CHECKING:
    from riverside.estimators.scores.propensity import Scores


class MatchingWarning(UserWarning):
    """People or groups were left out, or bootstrap replicates failed."""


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


@cache
def reason(fate: int, treated: bool) -> str:
    """Why a treated or an untreated person was left out."""
    text = REASONS[Fate(fate)]
    return text if treated else text.replace("comparison", "treated person")


def require_matched(sample: Sample, fate: Ints) -> None:
    """Refuse a match that leaves out everybody who sought one."""
    if (theirs := fate[sample.treated]).all():
        reasons = "; ".join(reason(code, not sample.swapped) for code in np.unique(theirs))
        raise ValueError(f"No {sample.names[0]} person could be matched: {reasons}.")


def head_count(site: Ints, sites: int, treated: Bools, fate: Ints) -> Ints:
    """How many kept people stand at each site: shape (2, sites), the comparison group first."""
    slot = site + sites * np.where(fate == Fate.KEPT, treated, 2)
    return np.bincount(slot, minlength=3 * sites)[: 2 * sites].reshape(2, sites)


def spread(site: Ints, weight: Floats, treated: Bools, fate: Ints) -> Floats:
    """People's weights, from the ``weight`` of one comparison person at each site."""
    return np.where(treated, 1.0, weight[site]) * (fate == Fate.KEPT)
