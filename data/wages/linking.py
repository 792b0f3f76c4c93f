"""Linking listed people to their wage records."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from riverside.data.wages.coverage import covered_quarters, known_quarters
from riverside.data.wages.ids import IdRule
from riverside.data.wages.people import Columns
from riverside.data.wages.quarters import describe_quarters
from riverside.data.wages.wage_files import Source, WageFile, require_wage_columns
from riverside.data.wages.wage_totals import FileCounts, sum_wages

type Wages = Source | WageFile | Sequence[Source | WageFile]


@dataclass(frozen=True)
class Linked:
    """People's earnings by quarter since entry, and what the wage files showed on the way."""

    paths: pd.DataFrame
    unmatched: pd.Index
    known: Sequence[int]
    files: pd.DataFrame
    notes: list[str]


def named_files(wages: Wages, columns: Columns) -> dict[str, WageFile]:
    """Each source under a name for messages, with its settings filled in from ``columns``."""
    single = isinstance(wages, pd.DataFrame | str | os.PathLike | WageFile)
    files, seen = {}, set()
    for number, given in enumerate([wages] if single else wages, start=1):  # type: ignore[arg-type]
        file = given if isinstance(given, WageFile) else WageFile(given)
        if isinstance(file.source, pd.DataFrame):
            name, identity = f"wage table {number}", str(id(file.source))
        else:
            path = Path(file.source).expanduser()
            name, identity = path.name, str(path.resolve())
        if file.sheet or name in files:
            name = f"{name} ({file.sheet or number})"
        if (identity, file.sheet, file.earnings) in seen:
            raise ValueError(f"{name} is given twice, which would double its earnings.")
        seen.add((identity, file.sheet, file.earnings))
        roles = ("person", "quarter", "earnings", "year", "day_first")
        unset = {role: getattr(columns, role) for role in roles if getattr(file, role) is None}
        files[name] = replace(file, **unset)
        require_wage_columns(files[name], name)  # now, not after the files before it are read
    if not files:
        raise ValueError("wages must hold at least one file.")
    return files


def link_wages(
    people: pd.DataFrame,
    files: dict[str, WageFile],
    quarters: range,
    span: range | None,
    ids: IdRule,
) -> Linked:
    """Look up people, as :func:`sum_wages` takes them, and mark the quarters that are unknown."""
    earnings, counts = sum_wages(people, files, quarters, ids)
    found = np.zeros(len(people), dtype=bool)
    for count in counts.values():
        found[count.found] = True
    if not found.any():
        raise ValueError(
            "No listed person has a wage record. Check that the lists and the wage files hold "
            "the same kind of id."
        )
    known = span or known_quarters(count.by_quarter for count in counts.values())
    cohort, entries = pd.factorize(people["entry"].to_numpy())
    earnings[~np.isin(entries[:, None] + np.array(quarters), known)[cohort]] = np.nan
    covers = {name: covered_quarters(count.by_quarter) for name, count in counts.items()}
    summary = pd.DataFrame(
        [
            (describe_quarters(covers[name]), c.rows, c.listed, len(c.found))
            for name, c in counts.items()
        ],
        index=pd.Index(counts, name="file"),
        columns=["covers", "rows", "listed_rows", "people"],
    )
    notes = [note for name, count in counts.items() for note in _file_notes(name, count)]
    covered = set().union(*covers.values())
    if span is None and (partly := covered.difference(known)):
        notes.append(
            f"Only some of the wage files that run side by side cover {describe_quarters(partly)}, "
            "so earnings there are unknown. If no records are lacking, state the span."
        )
    if negative := int((earnings < 0).sum()):
        notes.append(
            f"Earnings sum to less than zero in {negative:,} person-quarters. They are kept as "
            "they are, and count as not employed."
        )
    paths = pd.DataFrame(earnings, people.index, pd.Index(quarters, name="quarter"))
    return Linked(paths, people.index[~found], known, summary, notes)


def _file_notes(name: str, count: FileCounts) -> list[str]:
    counts = {
        "rows without an id, which count for nobody": count.anonymous,
        "listed people's rows without an amount, whose quarter is unknown": count.blank,
        "people matched by ignoring leading zeros or letter case in their id": count.respelled,
    }
    notes = [f"In {name}, {what}: {number:,}." for what, number in counts.items() if number]
    return notes if count.listed else [f"In {name}, no listed person has a record.", *notes]
