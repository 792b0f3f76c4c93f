"""Earnings that nobody was paid, told from a heavy tail; and top-coding."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from riverside.data.wages.checks import limits
from riverside.data.wages.panel import Panel
from riverside.data.wages.quarters import describe_quarters

_NINES = [round(10.0**digits - less, 2) for digits in range(5, 13) for less in (1, 0.01)]
_ONE_SD = 0.8413  # the normal's share below one standard deviation


def read_top_code(top_code: float | str) -> tuple[float, bool]:
    """The number in a top-code, and whether it is a percentile."""
    found = re.fullmatch(r"(\d+\.?\d*(?:e\+?\d+)?)(%?)", str(top_code).strip())
    # 0.99 is more likely meant as a quantile than as a quarter's pay.
    if not found or not (50 <= float(found[1]) < 100 if found[2] else float(found[1]) >= 1):
        raise ValueError(
            "top_code must be an amount such as 50000, or a percentile from 50% such as 99.9%, "
            f"not {top_code!r}."
        )
    return float(found[1]), bool(found[2])


def apply_top_code(earnings: NDArray[np.float64], top_code: float | str) -> NDArray[np.bool_]:
    """Cap the size of each quarter's earnings, in place. Returns the cells that changed."""
    cap, percentile = read_top_code(top_code)
    if percentile:
        paid = earnings[earnings > 0]
        cap = np.percentile(paid, cap) if len(paid) else np.inf
    over = np.abs(earnings) > cap
    earnings.clip(-cap, cap, out=earnings)
    return over


def check_amounts(
    panel: Panel,
    earnings: NDArray[np.float64],
    judged: NDArray[np.bool_],
    findings: limits.Findings,
) -> None:
    """Refuse amounts in other units, and codes or slips among the ``judged`` cells."""
    _check_units(panel, findings)
    kinds = {
        "far above everyone else's, or all nines": _impossible(earnings) & judged,
        "the same negative number, which looks like a code": _negative_code(earnings) & judged,
    }
    for what, cells in kinds.items():
        if cells.any():
            findings.fault(
                "amounts",
                f"In {cells.sum():,} of listed people's quarters, earnings are {what}. The first "
                f"is in {panel.locate(cells)}.",
                "Correct the file; or name a code for a missing amount in Columns(missing=...) or "
                "--missing; or cap earnings with top_code= and an amount or a percentile.",
            )


def _impossible(earnings: NDArray[np.float64]) -> NDArray[np.bool_]:
    """A real tail thins out by degrees, and its people earn much in other quarters too."""
    size = np.abs(earnings)
    found = np.zeros(size.shape, dtype=bool)
    paid = size[size > 0]
    if len(paid) < limits.FEW:
        return found
    paid.sort()
    median, high = paid[len(paid) // 2], paid[int(len(paid) * _ONE_SD)]
    tail = paid[np.searchsorted(paid, median * (high / median) ** limits.TAIL, "right") - 1 :]
    gap, wide = (
        tail[1:][tail[1:] >= ratio * tail[:-1]].min(initial=np.inf)
        for ratio in (limits.GAP, limits.WIDE_GAP)
    )
    suspect = size >= min(gap, _NINES[0])
    people = np.flatnonzero(suspect.any(axis=1))
    own, nines = size[people], np.isin(size[people], _NINES)
    others = np.where((own > 0) & (own < gap) & ~nines, own, np.nan)
    # Someone with no ordinary quarter is a steady high earner, unless they are paid in nines.
    usual = pd.DataFrame(others).median(axis=1)
    steady = pd.DataFrame(np.where((own > 0) & ~nines, own, np.nan))
    usual = np.fmax(usual, steady.median(axis=1).where(steady.count(axis=1) > 2)).fillna(median)
    spike = own >= limits.SPIKE * usual.to_numpy()[:, None]
    found[people] = (((own >= gap) | nines) & spike) | (own >= wide)
    # Where real pay runs up to the nines, they are the state's own top-code.
    for code in np.unique(own[nines]):
        if code == paid[-1] and ((paid > code / 2) & (paid < code)).sum() >= (paid == code).sum():
            found[size == code] = False
    return found


def _negative_code(earnings: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Corrections come in all sizes, so one value is never most of them."""
    values, counts = np.unique(earnings[earnings < 0], return_counts=True)
    return np.isin(earnings, values[(counts >= limits.PILE) & (counts > counts.sum() / 4)])


def _check_units(panel: Panel, findings: limits.Findings) -> None:
    """A delivery in cents, among others in dollars."""
    # Some thousands of records settle a median.
    records = panel.described(panel.records[:: 1 + len(panel.records) // 200_000])
    paid = records[records["amount"] > 0]
    medians = paid.groupby(["file", "quarter"])["amount"].agg(["median", "size"])
    medians = medians.loc[medians["size"] >= limits.FEW, "median"]
    odd = medians[np.abs(np.log(medians / paid["amount"].median())) > np.log(limits.UNITS)]
    if len(odd):
        number = odd.index[0][0]
        name, file = list(panel.files.items())[number]
        findings.fault(
            "amounts",
            f"In {name}, column {file.earnings!r} is over {limits.UNITS} times larger or smaller "
            f"in {describe_quarters(odd[number].index)} than the other amounts, as if one were in "
            "cents.",
            "Put them in one unit.",
        )
