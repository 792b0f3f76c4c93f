"""Who is left out of an estimate, and why."""

from enum import IntEnum
from functools import cache

import numpy as np

from riverside.estimators.inputs.linear import Ints
from riverside.estimators.inputs.sample import Sample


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
