"""Quarters that were delivered twice, told from people with two employers or two states.

Second jobs are about as common in one quarter as in the next, and seldom pay what the first does.
A quarter that was sent again gives many people at once a second record like their first.
"""

from itertools import combinations

import numpy as np
import pandas as pd

from riverside.data.wages.checks import limits
from riverside.data.wages.panel import Panel
from riverside.data.wages.quarters import describe_quarters

_JOB = ["file", "cell", "day", "employer"]


def repeats(panel: Panel) -> pd.DataFrame:
    """The records in cells that have several, with a column for each sign in `limits.REPEATS`."""
    records = panel.records
    return _with_signs(panel.described(records[panel.counts.ravel()[records["cell"]] > 1]))


def resent_quarters(panel: Panel, repeated: pd.DataFrame) -> list[int]:
    """The quarters in which too many people have a repeat, in either group or in any file."""
    workers = [panel.by_quarter((panel.counts > 0) & (panel.treated == d)[:, None]) for d in (0, 1)]
    cells, files = panel.records["cell"].to_numpy(), panel.records["file"].to_numpy()
    found = np.zeros(len(panel.quarters), dtype=bool)
    marked = {sign: panel.count(repeated["cell"][repeated[sign]]) > 0 for sign in limits.REPEATS}
    for sign, (most, jump) in limits.REPEATS.items():
        for treated, total in enumerate(workers):
            count = panel.by_quarter(marked[sign] & (panel.treated == treated)[:, None])
            found |= limits.clearly_above(count, total, np.fmin(most, _usual(count / total) + jump))
    # A short file of corrections repeats few of a quarter's people, but most of its own.
    for file in repeated.loc[repeated["alike"], "file"].unique():
        inside = panel.count(cells[files == file]) > 0
        total = panel.by_quarter(inside)
        for sign, (most, _) in limits.REPEATS.items():
            own = repeated["cell"][repeated[sign] & (repeated["file"] == file)]
            count = panel.by_quarter(panel.count(own) > 0)
            clear = limits.clearly_above(count, total, most)
            rest = limits.clearly_above(count[~clear].sum(), total[~clear].sum(), most)
            found |= clear | (rest & (count > 0).to_numpy())
    return list(panel.quarters[found])


def resent_cause(panel: Panel, repeated: pd.DataFrame, quarters: list[int]) -> str:
    """What was found in those quarters, in words."""
    rows = repeated[repeated["quarter"].isin(quarters) & repeated["several"]]
    names = [name for number, name in enumerate(panel.files) if number in set(rows["file"])]
    workers = panel.by_quarter(panel.counts > 0)[quarters].sum()
    same = "employer" if rows["employer"].any() else "amount"
    return (
        f"{describe_quarters(quarters)} may have been delivered twice, in {' and '.join(names)}: "
        f"of {workers:,} quarters that listed people worked then, {rows['cell'].nunique():,} have "
        f"several records, and {rows.loc[rows['same'], 'cell'].nunique():,} repeat the {same}."
    )


def superseded(panel: Panel, quarters: list[int]) -> pd.DataFrame:
    """The records that a later one replaces, each with the file that it is replaced ``by``.

    A later file is a later delivery, and so is a later row of one file.
    """
    records = panel.described(panel.records)
    records = records[records["quarter"].isin(quarters) | (records["employer"] != 0)]
    by = pd.Series(-1, records.index)
    for _, rows in records[records["quarter"].isin(quarters)].groupby("quarter"):
        files = dict(iter(rows.groupby("file")))
        for (_, old), (number, new) in combinations(files.items(), 2):
            by[_replaced_by_file(old, new)] = number
    left = records[by < 0].sort_values("row")
    # A reversal and its new amount are both part of one delivery.
    jobs = left[left.groupby(["file", "cell"])["amount"].transform("min").fillna(0) >= 0]
    older = jobs[(jobs["employer"] != 0) & jobs.duplicated(_JOB, keep="last")]
    by[older.index] = older["file"].astype(int)
    left = left.drop(older.index)
    elsewhere = panel.counts[(panel.counts > 0) & ~np.isin(panel.calendar, quarters)]
    usual = _fewest(pd.Series(elsewhere)) if len(elsewhere) else 1
    for number, rows in left.groupby("file"):
        unnamed = rows[(rows["employer"] == 0) | ~rows.index.isin(jobs.index)]
        for _, part in unnamed[unnamed["quarter"].isin(quarters)].groupby("quarter"):
            by[_replaced_within_file(part, usual)] = number
    return records.assign(by=by)[by >= 0]


def _with_signs(records: pd.DataFrame) -> pd.DataFrame:
    """Compare each payment with the next larger of the same person, date and employer."""
    cells = records["cell"]
    paid = records[(records["amount"] > 0) & ~cells.isin(cells[records["amount"] < 0])]
    if paid["employer"].any():  # which tells records apart only if they all have one
        unnamed = paid["cell"].isin(paid["cell"][paid["employer"] == 0])
        paid = paid.assign(employer=paid["employer"].mask(unnamed, 0))
    keys = ["amount", "employer", "day", "cell"]
    paid = paid.iloc[np.lexsort([paid[key] for key in keys])]
    amount, employer, day, cell = (paid[key].to_numpy() for key in keys)
    several = (np.diff(cell) == 0) & (np.diff(day) == 0) & (np.diff(employer) == 0)
    same = several & ((employer[1:] != 0) | (amount[1:] == amount[:-1]))
    alike = same | (several & (amount[:-1] >= (1 - limits.ALIKE) * amount[1:]))
    pairs = {"same": same, "alike": alike, "several": several}
    size = len(paid)
    return paid.assign(**{k: (np.r_[v, False] | np.r_[False, v])[:size] for k, v in pairs.items()})


def _usual(shares: pd.Series) -> np.ndarray:
    """For each quarter, the lower quartile of all, or the least of its season if that is more."""
    apart = np.subtract.outer(shares.index.to_numpy(), shares.index.to_numpy())
    other_years = np.where((apart % 4 == 0) & (apart != 0), shares.to_numpy(), np.nan)
    return np.fmax(shares.quantile(0.25), np.fmin.reduce(other_years, axis=1))


def _replaced_by_file(old: pd.DataFrame, new: pd.DataFrame) -> pd.Index:
    """In one quarter, the records of one file that another replaces: none, if it is a state's."""
    shared = old[old["cell"].isin(new["cell"])]
    people = shared["cell"].nunique()
    # Each file's own repeats say nothing of the other file.
    signs = _with_signs(pd.concat([shared, new]).drop_duplicates([*_JOB, "amount"]))
    alike = (signs[signs["alike"]].groupby("cell")["file"].nunique() > 1).sum()
    in_full = people >= limits.NEARLY_ALL * max(old["cell"].nunique(), new["cell"].nunique())
    if not in_full and alike <= limits.REPEATS["alike"][0] * people:
        return old.index[:0]
    keys = ["cell", "day"]
    if shared["employer"].all() and new["employer"].all():
        keys.append("employer")
    return shared.index[shared.set_index(keys).index.isin(new.set_index(keys).index)]


def _fewest(counts: pd.Series) -> int:
    """The number of records that nearly everyone has at least."""
    return int(counts.quantile(1 - limits.NEARLY_ALL, interpolation="lower"))


def _replaced_within_file(rows: pd.DataFrame, usual: int) -> pd.Index:
    """In one quarter of a file without employers, in row order, the records that came again.

    ``usual`` is the `_fewest` in the quarters that came once.
    """
    person = rows.groupby(["cell", "day"])
    size = person["row"].transform("size")
    twins = rows.groupby(["cell", "day", "amount"], dropna=False)
    equal, later = twins["row"].transform("size"), twins.cumcount(ascending=False)
    deliveries = _fewest(rows.groupby("cell").size()) // usual
    if deliveries < 2:  # only some people came again, so only an exact copy is sure to be one
        reversed_ = person["amount"].transform("min") < 0
        return rows.index[(later > 0) & ~reversed_]

    # If the last delivery was added below the others, one cut parts everyone's rows.
    last = person.cumcount(ascending=False) < size // deliveries
    votes = np.where(last, -1, 1 / (deliveries - 1)) * (size % deliveries == 0).to_numpy()
    score = votes.cumsum()
    if score.max() > limits.NEARLY_ALL * -votes[votes < 0].sum():
        cut = rows["row"].iloc[score.argmax()]
        return rows.index[(rows["row"] <= cut) & (person["row"].transform("max") > cut)]
    copied = (equal % deliveries == 0).groupby([rows["cell"], rows["day"]]).transform("all")
    if (~copied & (size > deliveries)).any():  # which of three rows is the second job?
        return rows.index[:0]
    one_job = person.cumcount(ascending=False) > 0
    return rows.index[np.where(copied, later >= equal // deliveries, one_job)]
