"""Telling the caller who was left out."""

import warnings

import numpy as np
import pandas as pd

from riverside.estimators.design.estimands import Design
from riverside.estimators.design.match import MatchingWarning
from riverside.estimators.inputs.fate import Fate, reason

# Losses that no setting asked for, and that the caller might therefore not look for.
_UNASKED = (Fate.EMPTY_CELL, Fate.NONE_LEFT, Fate.EMPTY_WINDOW, Fate.EMPTY_STRATUM)


def dropped(design: Design) -> pd.Series:
    """Why each person whom the estimand covers, and the estimate does not, was left out."""
    sample, lost = design.sample, design.lost
    reasons = list(map(reason, design.fate[lost], sample.treated[lost]))
    return pd.Series(reasons, sample.table.index[lost], dtype="str", name="reason")


def warn_of_losses(design: Design, prefix: str) -> None:
    for side in design.sides:
        theirs = side.match.fate[side.sample.treated]
        for fate in _UNASKED:
            if count := np.count_nonzero(theirs == fate):
                message = (
                    f"{prefix}{count:,} of {len(theirs):,} {side.sample.names[0]} people are "
                    f"left out: {reason(fate, side.sign > 0)}. The effect is that on the others."
                )
                warnings.warn(message, MatchingWarning, stacklevel=4)
