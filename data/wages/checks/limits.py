"""The thresholds of the checks on a delivery, and what happens when one is crossed."""

from collections.abc import Collection

import numpy as np
from numpy.typing import ArrayLike

# Chance. A share counts as past its limit only at these odds, so a small list raises no alarm.
ODDS = 10_000
STANDARD_ERRORS = 4  # the same for a count
FEW = 20  # ids or amounts, below which none is judged

# A quarter that came twice. Of the people with a record in it, the share with two records that are:
#           the most in any quarter, and the most above what the other quarters have
REPEATS = {
    "same": (0.05, 0.01),  # from one employer or, where none is named, of one amount
    "alike": (0.50, 0.05),  # within ALIKE of each other
    "several": (1.00, 0.40),  # of any amounts
}
ALIKE = 0.10
NEARLY_ALL = 0.90  # of a quarter's people, for it to have come again in full

# A quarter that is not all there, as a share of the rows that are expected.
STRAYS = 1 / 50  # not delivered at all
PARTLY_LOADED = 0.75
LISTED_LOADED = 0.50  # among listed people, where the file has all its rows
GROUP_LOADED = 1 / 3  # in one group, against the other
NEAR_ENTRY = range(-2, 4)  # quarters in which a program itself may keep one group from work
SMALL_FILE = 0.10  # a file with less of the rows is judged only as part of their total
FEW_WORKERS = 400  # listed people in a quarter, below which they cannot vouch for a larger file

# The share of a group that has any wage record, and the gap between the groups: (stop, caution).
LINKED = (0.50, 0.80)
LINKAGE_GAP = (0.10, 0.05)

# An id that is no one person's.
CROWD = 8  # times the usual number of records a quarter
AGES, AGE_SPREAD = 3, 5  # so many ages under one id, over more than so many years

# A quarter's earnings that nobody was paid.
TAIL = 5  # standard deviations above the median, in logs
GAP, WIDE_GAP = 5, 20  # times the next lower amount; past the wide gap even steady pay is refused
SPIKE = 10  # times the person's own median
PILE = 10  # quarters with one negative total, which make it a code
UNITS = 20  # times the usual median, for a quarter or a file to be in other units

# People whom the rules would keep at a later entry than their first, as a share of those they keep.
LATER_ENTRIES = 0.10
STAY_GAP = 1  # quarters between the groups' mean stays, for a caution on windows from exit

CHECKS = ("quarters", "linkage", "ids", "amounts", "codes")


class Findings:
    """Stops at a fault, unless the user has accepted its kind. Then it becomes a caution."""

    def __init__(self, accept: Collection[str]) -> None:
        if not set(accept) <= set(CHECKS):
            raise ValueError(f"accept must be among {', '.join(CHECKS)}, not {list(accept)!r}.")
        self.accepted = set(accept)
        self.cautions: list[str] = []

    def fault(self, kind: str, cause: str, remedy: str) -> None:
        """Report a fault of one of the `CHECKS`."""
        if kind not in self.accepted:
            raise ValueError(f"{cause} {remedy} If the records are right, pass accept={kind!r}.")
        self.cautions.append(f"{cause} This was accepted as right.")


def log_odds(count: ArrayLike, total: ArrayLike, share: ArrayLike) -> np.ndarray:
    """The binomial log likelihood ratio of the share that was seen against a given one."""
    count, total, share = (np.asarray(x, dtype=float) for x in (count, total, share))
    with np.errstate(divide="ignore", invalid="ignore"):
        sides = [(count, total * share), (total - count, total * (1 - share))]
        hits, misses = (np.where(seen > 0, seen * np.log(seen / due), 0) for seen, due in sides)
    return hits + misses


def clearly_above(count: ArrayLike, total: ArrayLike, limit: ArrayLike) -> np.ndarray:
    """Whether ``count / total`` is above a limit by more than chance."""
    above = np.asarray(count) > np.asarray(total) * np.asarray(limit)
    return above & (log_odds(count, total, limit) > np.log(ODDS))


def clearly_fewer(seen: ArrayLike, expected: ArrayLike) -> np.ndarray:
    """Whether one Poisson count is below another by more than chance."""
    return np.sqrt(2) * (np.sqrt(expected) - np.sqrt(seen)) > STANDARD_ERRORS
