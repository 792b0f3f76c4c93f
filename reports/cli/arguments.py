"""The arguments of a command that reads one table, and the reading of the columns they name.

Nothing heavy is imported up here, so that ``--help`` answers at once.
"""

import argparse
import shlex
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from riverside.reports.cli.flags import COLUMNS, READING, add_shared
from riverside.reports.cli.questions import arms_column
from riverside.reports.cli.reporting import print_notes

if TYPE_CHECKING:
    import pandas as pd

    from riverside.data.missing import Filled
    from riverside.data.reading.layout import ReadOptions
    from riverside.reports.page.report import Report


_AMOUNTS = ("outcome", "weights", "baseline", "growth", "scores")


class _Marks(argparse.Action):
    """``--missing``: COLUMN=MARK adds a mark to one column. Bare marks replace the usual ones."""

    def __call__(self, parser: Any, args: Any, values: Any, flag: str | None = None) -> None:
        parts = [value.partition("=") for value in values]
        own = [(column, mark) for column, equals, mark in parts if column and equals]
        args.missing_in = [*args.missing_in, *own]
        if len(own) < len(values) or not values:
            bare = ["".join(part) for part in parts if not (part[0] and part[1])]
            args.missing = [*(args.missing or ()), *bare]


def add_table_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the file, its main columns, the output folder and the flags for reading."""
    parser.add_argument(
        "file",
        metavar="FILE",
        type=Path,
        help="a CSV, TSV, Excel, Stata, SPSS, SAS, R or Parquet file, compressed or not",
    )
    parser.add_argument(
        "--outcome",
        metavar="Y",
        nargs="+",
        required=True,
        help="the outcomes, the primary one first",
    )
    parser.add_argument(
        "--treatment", metavar="T", required=True, help="who was treated: 1/0, yes/no or the like"
    )
    parser.add_argument(
        "--treated", metavar="LEVEL", nargs="+", help="each treated arm's label or code"
    )
    parser.add_argument(
        "--control", metavar="LEVEL", help="the control arm's; alone, every other is an arm"
    )
    add_shared(parser, "covariates", "out")
    group = parser.add_argument_group("reading the file")
    add_shared(group, "drop_missing", "drop_missing_outcomes", "categorical", "numeric")
    group.add_argument(
        "--missing",
        metavar="MARK",
        nargs="*",
        action=_Marks,
        help="what marks a missing value: educ=99 for one column, or marks for all of them in "
        "place of the usual NA, NULL, . and the like",
    )
    parser.set_defaults(missing_in=[])
    group.add_argument(
        "--real", **COLUMNS, help="columns whose codes, extremes or spellings are what they seem"
    )
    group.add_argument(
        "--dash", choices=["zero", "missing"], help="what a dash among amounts is, if ambiguous"
    )
    add_shared(group, *READING)


def read_columns(
    args: argparse.Namespace,
    names: Iterable[str],
    labels: Iterable[str] = (),
    places: Iterable[str] = (),
) -> "pd.DataFrame":
    """The named columns of ``args.file``, under the names that the user typed.

    Parameters
    ----------
    args : Namespace
        As parsed from :func:`add_table_arguments`.
    names : iterable of str
        The columns. A name given twice is read once.
    labels, places : iterable of str
        The columns that hold ids, and the names of sites or groups. Neither are quantities.

    Returns
    -------
    DataFrame
        Numbers as numbers and categories as text, for every row of the two arms compared. The
        index counts the file's rows from 0. ``attrs["rows_in_file"]`` says how many it had, and
        ``attrs["arms"]`` has any sentences on which arms those are.
    """
    from riverside.data.joining import join_columns
    from riverside.data.reading.categories import as_codes, one_spelling, require_categories
    from riverside.data.reading.cells import is_text

    names = [*names, *args.outcomes]
    dividing = [*args.by, *filter(None, [getattr(args, "period", None)])]
    places = [*args.site_columns, *places, *(name for name in dividing if name not in names)]
    labels = list(dict.fromkeys([*labels, *places]))
    names = list(dict.fromkeys([*names, *labels]))
    for name in [*args.categorical, *args.numeric, *args.real, *dict(args.missing_in)]:
        if name not in names:
            raise ValueError(f"{name!r} is named in a flag, but is not among the columns used.")
    named_arms = (args.treated, args.control) != (None, None)
    text = [*labels, *args.categorical, *([args.treatment] if named_arms else [])]
    with warnings.catch_warnings(record=True) as remarks:
        warnings.simplefilter("always", UserWarning)
        table = _read(args, names, text, args.numeric)
    print_notes(args, [str(remark.message) for remark in remarks])
    for name in names:
        if table[name].dtype.kind in "mM":
            raise ValueError(f"Column {name!r} holds dates. Make it a number or a category first.")
        if not is_text(table[name]):
            continue
        note = None
        if name not in args.real:
            kind: Any = "places" if name in places else "ids" if name in labels else "levels"
            table[name], note = one_spelling(table[name], kind)
        if name not in (*text, args.treatment):
            flag = shlex.quote(name)
            with in_lines(args, table):
                require_categories(
                    table[name], f"add --categorical {flag}", f"add --numeric {flag}"
                )
        print_notes(args, [note] if note else [])
    for name in labels:
        table[name] = as_codes(table[name])
    if len(args.site_columns) > 1:
        table[args.site] = join_columns(table, args.site_columns)
    rows = len(table)
    table, arms = _two_arms(args, table) if args.treatment in table else (table, [])
    table.attrs = {"rows_in_file": rows, "arms": arms, "read": names}
    return table


def _read(
    args: argparse.Namespace, names: list[str], text: list[str], numeric: list[str]
) -> "pd.DataFrame":
    from riverside.data.reading.cells import MISSING
    from riverside.data.reading.tables import Meanings, read_as

    amounts = [getattr(args, role, None) for role in _AMOUNTS]
    amounts += [
        name
        for role in ("outcomes", "baselines", "paths")
        for name in getattr(args, role, None) or []
    ]
    own = {name: [mark for column, mark in args.missing_in if column == name] for name in names}
    meanings = Meanings(
        text=text,
        numeric=numeric,
        amounts=[name for name in names if name in amounts],
        real=[name for name in names if name in args.real],
        missing=MISSING if args.missing is None else args.missing,
        missing_in={name: marks for name, marks in own.items() if marks},
        decimal=args.decimal,
        dash=args.dash,
    )
    return read_as(args.file.expanduser(), names, meanings, _options(args))


def _options(args: argparse.Namespace) -> "ReadOptions":
    from riverside.data.reading.layout import ReadOptions

    return ReadOptions(args.sheet, args.encoding, args.separator, args.header_row)


def _two_arms(args: argparse.Namespace, table: "pd.DataFrame") -> tuple["pd.DataFrame", list[str]]:
    """The rows of the arms that the flags name, as 1 and 0, and sentences that say so."""
    from riverside.data.arms import count_levels, has_level, several_arms, split_arms
    from riverside.data.reading.cells import is_yes_no

    name, treated, control = args.treatment, args.treated or [], args.control
    given = [("treated", level) for level in treated] + [("control", control)] * (
        control is not None
    )
    if not given:
        return table, []
    found = all(has_level(table[name], level) for _, level in given)
    # A file with value labels also has their codes. Yes would be read as 1, whatever its code.
    if not found and not is_yes_no(table[name].dropna().unique()):
        with suppress(ValueError), warnings.catch_warnings(action="ignore"):
            codes = _read(args, [name], [], [name])[name]
            if all(has_level(codes, level) for _, level in given):
                table[name] = codes
    if len(treated) > 1 and control is None:
        raise ValueError("With several --treated levels, also name the --control.")
    if len(treated) > 1 or (not treated and count_levels(table[name]) > 2):
        table, arm, aside = several_arms(table, name, treated, control)
        table[arms_column(args)] = arm
        which = f"the control arm is “{control}”, and {arm.nunique()} others are treated"
    else:
        table, aside = split_arms(table, name, treated[0] if treated else None, control)
        which = " and ".join(f"the {arm} arm is “{level}”" for arm, level in given)
    return table, [f"In “{name}”, {which}.", *([aside] if aside else [])]


@contextmanager
def in_lines(args: argparse.Namespace, table: "pd.DataFrame") -> Iterator[None]:
    """Let an error about a row of ``table`` give that row's line in the file."""
    from riverside.data.reading.tables import naming_lines

    with naming_lines(args.file.expanduser(), _options(args), table.index):
        yield


def complete_rows(
    args: argparse.Namespace, table: "pd.DataFrame", needed: Iterable[str], trial: bool = False
) -> "Filled":
    """The rows to analyse, with their covariates' gaps filled. A gap elsewhere is an error, unless
    a flag drops its row. ``needed`` columns must be complete even if they are covariates."""
    from riverside.data.checks import require_complete
    from riverside.data.missing import fill_missing

    spared = {*args.by, arms_column(args), *([] if args.drop_missing else args.covariates)}
    spared -= {*needed, *args.site_columns, *(args.covariates if args.drop_missing else [])}
    required = [name for name in table if name not in spared]
    if args.drop_missing or args.drop_missing_outcomes:
        table = _without_missing(table, required, args)
    try:
        require_complete(table[required])
    except ValueError as error:
        if not table.isna().any(axis=None):
            raise
        raise ValueError(
            f"{error} --drop-missing-outcomes drops those rows, and --drop-missing also any that "
            "lack a covariate."
        ) from None
    # A subgroup's column keeps its gaps, which make a subgroup of their own.
    copies = {n: f"{n} filled" for n in args.by if n in args.covariates and table[n].hasnans}
    table = table.assign(**{copy: table[name] for name, copy in copies.items()})
    args.real = [*args.real, *(copy for name, copy in copies.items() if name in args.real)]
    covariates = [copies.get(name, name) for name in args.covariates]
    filled = fill_missing(table, covariates, randomized=args.treatment if trial else None)
    return filled._replace(gaps=filled.gaps.rename(columns={c: n for n, c in copies.items()}))


def source_notes(args: argparse.Namespace, table: "pd.DataFrame") -> dict[str, str]:
    """For a report's settings: the file's name without its folder, and its rows."""
    return {"File": f"{args.file.name}: {table.attrs['rows_in_file']:,} rows"}


def rows_by_arm(args: argparse.Namespace, table: "pd.DataFrame") -> dict[str, int]:
    """How many rows are treated, how many are not, and how many do not say."""
    from riverside.data.checks import as_treatment

    known = table[args.treatment].dropna()
    treated = int(as_treatment(known).sum())
    return {"treated": treated, "control": len(known) - treated, "unknown": len(table) - len(known)}


def with_rows_left_out(
    report: "Report", args: argparse.Namespace, read: "pd.DataFrame", kept: "pd.DataFrame"
) -> "Report":
    """The report, with its finding followed by which arms it compares and what each lost."""
    sentences = list(read.attrs["arms"])
    if len(kept) < len(read):
        before, after = rows_by_arm(args, read), rows_by_arm(args, kept)
        treated, control = (
            f"{before[arm] - after[arm]:,} of {before[arm]:,}" for arm in ("treated", "control")
        )
        unknown = f", and {before['unknown']:,} with no arm" if before["unknown"] else ""
        sentences.append(
            f"Dropped for missing values: {treated} treated rows and {control} control "
            f"rows{unknown}."
        )
    return replace(report, finding=[*report.finding, *sentences])


def _without_missing(
    table: "pd.DataFrame", required: list[str], args: argparse.Namespace
) -> "pd.DataFrame":
    complete = table.dropna(subset=required)
    counts = ", ".join(
        f"{n:,} in {name!r}" for name, n in table[required].isna().sum().items() if n
    )
    if complete.empty:
        raise ValueError(f"Every row has a missing value: {counts}.")
    if counts:
        gone = len(table) - len(complete)
        note = f"Dropped {gone:,} of {len(table):,} rows for missing values ({counts})."
        print_notes(args, [note])
    # Codes needed a nullable type only for their missing values.
    return complete.astype({name: "int64" for name in required if complete[name].dtype == "Int64"})
