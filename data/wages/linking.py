"""Linking listed people to their wage records."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from riverside.data.frames import as_pandas
from riverside.data.wages.checks.coverage import covered_quarters, known_quarters, partly_loaded
from riverside.data.wages.checks.limits import Findings
from riverside.data.wages.checks.resent import repeats, resent_cause, resent_quarters, superseded
from riverside.data.wages.histories import Windows
from riverside.data.wages.ids import IdRule
from riverside.data.wages.lists.people import Columns, marks_of
from riverside.data.wages.panel import Panel
from riverside.data.wages.quarters import describe_quarters
from riverside.data.wages.wage_files import Source, WageFile, require_wage_columns
from riverside.data.wages.wage_totals import FileCounts, read_wages

type Wages = Source | WageFile | Sequence[Source | WageFile]
type Resent = Literal["stop", "latest", "sum"]


@dataclass(frozen=True)
class Linked:
    """People's wage records, and what the wage files showed on the way."""

    panel: Panel
    found: NDArray[np.bool_]  # who has any record, in their window or not
    known: list[int]  # the quarters that are covered
    short: dict[int, str]  # those of them that are partly loaded, and what shows it
    replaced: pd.DataFrame  # the records that a later delivery took the place of
    rows: pd.Series  # everyone's, by quarter
    files: pd.DataFrame
    notes: list[str]


def named_files(wages: Wages, columns: Columns) -> dict[str, WageFile]:
    """Each source under a name for messages, with its settings filled in from ``columns``."""
    wages = as_pandas(wages)
    single = isinstance(wages, pd.DataFrame | str | os.PathLike | WageFile)
    files, seen = {}, set()
    for number, given in enumerate([wages] if single else wages, start=1):
        file = given if isinstance(given, WageFile) else WageFile(given)
        if isinstance(file.source, pd.DataFrame):
            name, identity = f"wage table {number}", str(id(file.source))
        else:
            name, identity = file.path.name, str(file.path.resolve())
        if file.sheet or name in files:
            name = f"{name} ({file.sheet or number})"
        if (identity, file.sheet, file.earnings) in seen:
            raise ValueError(f"{name} is given twice, which would double its earnings.")
        seen.add((identity, file.sheet, file.earnings))
        roles = ("person", "quarter", "earnings", "year", "employer", "day_first", "quarter_format")
        unset = {role: getattr(columns, role) for role in roles if getattr(file, role) is None}
        marks = columns.missing if file.missing is None else file.missing
        files[name] = replace(file, missing=marks_of(marks), **unset)
        require_wage_columns(files[name], name)  # now, not after the files before it are read
    if not files:
        raise ValueError("wages must hold at least one file.")
    return files


def link_wages(
    people: pd.DataFrame,
    files: dict[str, WageFile],
    windows: Windows,
    span: range | None,
    ids: IdRule,
    resent: Resent,
    findings: Findings,
) -> Linked:
    """Look up people, as :func:`read_wages` takes them, and find the quarters that are known."""
    records, counts = read_wages(people, files, windows.quarters, ids)
    found = np.zeros(len(people), dtype=bool)
    for count in counts.values():
        found[count.found] = True
    if not found.any():
        raise ValueError(
            "No listed person has a wage record. Check that the lists and the wage files hold "
            "the same kind of id."
        )
    calendar = windows.calendar(people["entry"], people["exit"])
    delivered = Panel(records, calendar, people["treated"].to_numpy(bool), files)
    notes = [note for name, count in counts.items() for note in _file_notes(name, count)]
    panel, replaced = _one_delivery_each(delivered, resent, findings, notes)
    rows = _rows_that_count([count.by_quarter for count in counts.values()], delivered, replaced)

    shown = known_quarters(rows)
    known, partly = list(span or shown), set().union(*map(covered_quarters, rows)) - set(shown)
    if span is None and partly:
        notes.append(
            f"Only some of the wage files that run side by side cover {describe_quarters(partly)}, "
            "so earnings there are unknown. If no records are lacking, state the span."
        )
    summary = pd.DataFrame(
        [
            (describe_quarters(covered_quarters(c.by_quarter)), c.rows, c.listed, len(c.found))
            for c in counts.values()
        ],
        index=pd.Index(counts, name="file"),
        columns=["covers", "rows", "listed_rows", "people"],
    )
    extract = summary["listed_rows"].sum() > summary["rows"].sum() / 2
    # A span vouches for the quarters that a whole file lacks, but not for half of one.
    short = partly_loaded(panel, rows, set(known) - partly, extract, windows.quarters)
    total = pd.concat([count.by_quarter for count in counts.values()], axis=1).sum(axis=1)
    return Linked(panel, found, known, short, replaced, total, summary, notes)


def _one_delivery_each(
    panel: Panel, resent: Resent, findings: Findings, notes: list[str]
) -> tuple[Panel, pd.DataFrame]:
    """The panel without the records that were sent again, and those records."""
    repeated = repeats(panel)
    quarters = resent_quarters(panel, repeated)
    replaced = panel.described(panel.records[:0]).assign(by=0)
    if resent == "latest":
        replaced = superseded(panel, quarters)
        panel = panel.without(replaced.index)
        repeated = repeats(panel)
        quarters = resent_quarters(panel, repeated)
    if len(replaced):
        notes.append(
            f"A later delivery replaced {len(replaced):,} of listed people's records, in "
            f"{describe_quarters(replaced['quarter'])}."
        )
    if not quarters:
        if same := repeated.loc[repeated["same"], "cell"].nunique():
            notes.append(
                f"Person-quarters with two records of one amount or employer: {same:,}. That is "
                "too few for a second delivery, so they are summed."
            )
        return panel, replaced
    cause = resent_cause(panel, repeated, quarters)
    if resent == "sum":
        findings.cautions.append(f"{cause} They were summed, as asked.")
        return panel, replaced
    employer = "Name the column of employers with Columns(employer=...) or --employer"
    if resent == "latest":
        remedy = (
            f"Nothing shows which records replace which. {employer}, or give each delivery as a "
            "file of its own, the latest last."
        )
    else:
        remedy = "With resent='latest' the last file, or the last rows of one, replace the earlier."
        if not all(file.employer for file in panel.files.values()):
            remedy += f" {employer} to tell second jobs apart."
    raise ValueError(f"{cause} {remedy} If every record is real pay, pass resent='sum'.")


def _rows_that_count(
    delivered: list[pd.Series], panel: Panel, replaced: pd.DataFrame
) -> list[pd.Series]:
    """Each file's rows by quarter, as if every quarter had come once, in its first file."""
    if replaced.empty:
        return delivered
    rows = pd.concat(delivered, axis=1, ignore_index=True).fillna(0).astype(float).sort_index()
    listed = panel.described(panel.records).groupby(["quarter", "file"]).size()
    # The listed people's records show what share of everyone's were replaced.
    for (quarter, file), count in replaced.groupby(["quarter", "file"]).size().items():
        rows.loc[quarter, file] *= 1 - count / listed[quarter, file]
    moves = replaced.loc[replaced["by"] != replaced["file"], ["by", "file", "quarter"]]
    for (later, first), part in reversed(list(moves.groupby(["by", "file"]))):
        # The two may also overlap in quarters that are in nobody's window.
        seen, old, new = rows.index.isin(part["quarter"]), rows[first], rows[later]
        overlap = seen | ((old > 0) & (new > 0))
        rows[first] = old.mask(overlap, np.where(seen, old + new, np.maximum(old, new)))
        rows[later] = new.mask(overlap, 0)
    return [counts[counts > 0] for _, counts in rows.items()]


def _file_notes(name: str, count: FileCounts) -> list[str]:
    counts = {
        "rows without an id, which count for nobody": count.anonymous,
        "listed people's rows without an amount, whose quarter is unknown": count.blank,
        "people matched by ignoring leading zeros or letter case in their id": count.respelled,
    }
    notes = [f"In {name}, {what}: {number:,}." for what, number in counts.items() if number]
    return notes if count.listed else [f"In {name}, no listed person has a record.", *notes]
