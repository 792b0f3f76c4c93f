"""The arguments of a command that reads one table, and the reading of the columns they name.

Nothing heavy is imported up here, so that ``--help`` answers at once.
"""

import argparse
import shlex
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from riverside.reports.cli.flags import READING, add_shared
from riverside.reports.cli.reporting import print_notes

if TYPE_CHECKING:
    import pandas as pd


def add_table_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the file, its main columns, the output folder and the flags for reading."""
    parser.add_argument(
        "file",
        metavar="FILE",
        type=Path,
        help="a CSV, TSV, Excel, Stata, SPSS, SAS or Parquet file, compressed or not",
    )
    parser.add_argument("--outcome", metavar="Y", required=True, help="the outcome's column")
    parser.add_argument(
        "--treatment", metavar="T", required=True, help="who was treated: 1/0, yes/no or the like"
    )
    add_shared(parser, "covariates", "out")
    group = parser.add_argument_group("reading the file")
    add_shared(group, "drop_missing", "categorical", "numeric")
    group.add_argument(
        "--missing",
        metavar="TEXT",
        nargs="*",
        help="what marks a missing value besides an empty cell (default: NA, NULL, . and the like)",
    )
    add_shared(group, *READING)


def read_columns(
    args: argparse.Namespace, names: Iterable[str], labels: Iterable[str] = ()
) -> "pd.DataFrame":
    """The named columns of ``args.file``, with every row, under the names that the user typed.

    Parameters
    ----------
    args : Namespace
        As parsed from :func:`add_table_arguments`.
    names : iterable of str
        The columns. A name given twice is read once.
    labels : iterable of str
        The columns that hold ids or site labels, which are never read as quantities.

    Returns
    -------
    DataFrame
        Numbers as numbers and categories as text. The index counts the file's rows from 0, and
        ``attrs["rows_in_file"]`` says how many it had.
    """
    from riverside.data import read_table
    from riverside.data.reading.categories import as_codes, one_spelling, require_categories
    from riverside.data.reading.cells import MISSING, is_text

    labels = list(dict.fromkeys(labels))
    names = list(dict.fromkeys([*names, *labels]))
    for name in [*args.categorical, *args.numeric]:
        if name not in names:
            raise ValueError(f"{name!r} is given a type, but is not among the columns used.")
    quantities = (args.outcome, getattr(args, "weights", None), *args.numeric)
    with warnings.catch_warnings(record=True) as remarks:
        warnings.simplefilter("always", UserWarning)
        table = read_table(
            args.file,
            names,
            text=[*labels, *args.categorical],
            numeric=[name for name in names if name in quantities],
            missing=MISSING if args.missing is None else args.missing,
            **{name: getattr(args, name) for name in READING},
        )
    print_notes(args, [str(remark.message) for remark in remarks])
    for name in names:
        if table[name].dtype.kind in "mM":
            raise ValueError(f"Column {name!r} holds dates. Make it a number or a category first.")
        if is_text(table[name]):
            table[name], note = one_spelling(table[name], ids=name in labels)
            if note:
                print_notes(args, [note])
            if name not in (*labels, *args.categorical, args.treatment):
                flag = shlex.quote(name)
                require_categories(
                    table[name], f"add --categorical {flag}", f"add --numeric {flag}"
                )
    for name in labels:
        table[name] = as_codes(table[name])
    table.attrs["rows_in_file"] = len(table)
    return table


def complete_rows(args: argparse.Namespace, table: "pd.DataFrame") -> "pd.DataFrame":
    """The table, less its incomplete rows if ``--drop-missing`` allows that."""
    from riverside.data.checks import require_complete

    if args.drop_missing:
        table = _without_missing(table, args)
    try:
        require_complete(table)
    except ValueError as error:
        if not table.isna().any(axis=None):
            raise
        raise ValueError(f"{error} --drop-missing drops those with missing values.") from None
    return table


def source_notes(args: argparse.Namespace, table: "pd.DataFrame") -> dict[str, str]:
    """For a report's settings: the file's name without its folder, and any rows left out."""
    rows = table.attrs["rows_in_file"]
    dropped = f", of which {rows - len(table):,} were dropped for missing values"
    return {"File": f"{args.file.name}: {rows:,} rows{dropped if rows > len(table) else ''}"}


def _without_missing(table: "pd.DataFrame", args: argparse.Namespace) -> "pd.DataFrame":
    complete = table.dropna()
    counts = ", ".join(f"{n:,} in {name!r}" for name, n in table.isna().sum().items() if n)
    if complete.empty:
        raise ValueError(f"Every row has a missing value: {counts}.")
    if counts:
        gone = len(table) - len(complete)
        note = f"Dropped {gone:,} of {len(table):,} rows for missing values ({counts})."
        print_notes(args, [note])
    # Codes needed a nullable type only for their missing values.
    return complete.astype({name: "int64" for name in complete if complete[name].dtype == "Int64"})
