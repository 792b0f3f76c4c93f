"""Whether the lists' ids find their people in the wage files, and find one person each."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from riverside.data.wages.checks import limits
from riverside.data.wages.flow import GROUPS
from riverside.data.wages.panel import Panel

# What clerks type for a Social Security number that they do not have. 078-05-1120 was printed on
# sample cards, and thousands took it for their own.
_STAND_IN = (
    "|".join(f"{digit}{{9,}}" for digit in "123456789X")
    + "|123456789|987654321|UNKNOWN|UNK|NONE|MISSING|REFUSED|PENDING|78051120"
    + "|INF|INFINITY|#[A-Z/0]+[!?]"  # and what a spreadsheet leaves of a failed formula
)


def linkage_table(treated: NDArray[np.bool_], linked: NDArray[np.bool_]) -> pd.DataFrame:
    """For each group, its ``people``, those ``linked`` to any wage record, and their ``share``."""
    rows = {name: [(treated == d).sum(), linked[treated == d].sum()] for d, name in GROUPS.items()}
    table = pd.DataFrame(rows, ["people", "linked"]).T.rename_axis("group")
    return table.assign(share=table["linked"] / table["people"])


def check_linkage(table: pd.DataFrame, findings: limits.Findings) -> None:
    """People without a record count as earning nothing, which is wrong if their ids failed."""
    people, linked, share = (table[name].to_numpy() for name in ("people", "linked", "share"))
    pooled = linked.sum() / people.sum()
    differ = limits.log_odds(linked, people, pooled).sum() > np.log(limits.ODDS)
    stop, caution = (
        (differ and np.ptp(share) > gap)
        or limits.clearly_above(people - linked, people, 1 - least).any()
        for least, gap in zip(limits.LINKED, limits.LINKAGE_GAP, strict=True)
    )
    cause = (
        f"Linkage may have failed: {linked[0]:,} of {people[0]:,} participants ({share[0]:.0%}) "
        f"and {linked[1]:,} of {people[1]:,} in the comparison group ({share[1]:.0%}) have a wage "
        "record. The others count as earning nothing."
    )
    if not linked[0]:
        cause = f"No participant has a wage record. {cause}"
    if stop:
        remedy = (
            "Check that the wage files were drawn for both lists, and hold the same kind of id."
        )
        findings.fault("linkage", cause, remedy)
    elif caution:
        findings.cautions.append(cause)


def listed_placeholders(
    spelling: pd.Series, key: pd.Series, born: pd.DataFrame | None
) -> pd.Series:
    """The rows whose id is a well-known stand-in, or is shared by people of different ages.

    ``born`` has each row's ``age`` and the ``year`` of birth that it implies.
    """
    bare = spelling.str.lstrip("0").str.upper()
    found = bare.str.fullmatch(_STAND_IN)
    zeros = spelling.str.fullmatch("0{9,}")
    if zeros.any() and not bare.str.fullmatch(r"\d\d?").any():  # or it starts a serial numbering
        found |= zeros
    if born is not None:
        shared = born[key.duplicated(keep=False) & key.notna()].groupby(key)
        spread = (shared.max() - shared.min()).min(axis=1)
        several = (shared["age"].nunique() >= limits.AGES) & (spread > limits.AGE_SPREAD)
        found |= key.isin(several.index[several])
    return found & (len(found) >= limits.FEW)


def crowded_ids(panel: Panel) -> NDArray[np.bool_]:
    """The people who have, quarter after quarter, far more records than one worker could."""
    counts = panel.counts
    if not counts.any():
        return np.zeros(len(counts), dtype=bool)
    most = limits.CROWD * np.median(counts[counts > 0])
    # One hectic quarter is spread over a year.
    crowded = counts.sum(axis=1) >= most * (counts > 0).sum(axis=1).clip(4)
    if crowded.any():  # weekly pay gives many records too, but each on a day of its own
        person = panel.records["cell"] // counts.shape[1]
        rows = panel.records[crowded[person]]
        a_day = rows.groupby([person[rows.index].rename("person"), "cell", "day"]).size()
        typical = a_day.groupby("person").mean()
        crowded[typical.index[typical < limits.CROWD]] = False
    return crowded
