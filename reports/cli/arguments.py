"""The arguments that the commands share, and the reading of the columns they name.

Nothing heavy is imported up here, so that ``--help`` answers at once.
"""

import argparse
import shlex
import sys
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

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
    columns: dict[str, Any] = {"metavar": "COLUMN", "nargs": "*", "action": "extend", "default": []}
    parser.add_argument(
        "--covariates", help="columns to adjust for; text counts as categories", **columns
    )
    parser.add_argument(
        "--out", metavar="DIR", type=Path, required=True, help="the folder for the results"
    )
    group = parser.add_argument_group("reading the file")
    group.add_argument(
        "--drop-missing",
        action="store_true",
        help="leave out rows with a missing value in a column that is used",
    )
    group.add_argument("--categorical", help="columns whose numbers are codes", **columns)
    group.add_argument("--numeric", help="columns of quantities that have leading zeros", **columns)
    group.add_argument(
        "--missing",
        metavar="TEXT",
        nargs="*",
        help="what marks a missing value besides an empty cell (default: NA, NULL, . and the like)",
    )
    group.add_argument("--sheet", metavar="NAME", help="the sheet, if a workbook has several")
    group.add_argument(
        "--decimal", choices=[".", ","], metavar="MARK", help="'.' or ',', if the file is ambiguous"
    )
    group.add_argument("--encoding", metavar="NAME", help="if not UTF-8, UTF-16 or Windows-1252")
    group.add_argument("--separator", metavar="CHAR", help="if not a comma, semicolon, tab or bar")
    group.add_argument(
        "--header-row", metavar="N", type=int, help="the header's row, if the wrong one is taken"
    )


def read_columns(
    args: argparse.Namespace, names: Iterable[str], labels: Iterable[str] = ()
) -> "pd.DataFrame":
    """The named columns of ``args.file``, complete, under the names that the user typed.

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
    from riverside.data.checks import require_complete
    from riverside.data.reading.categories import as_codes, one_spelling, require_categories
    from riverside.data.reading.cells import MISSING, is_text

    labels = list(dict.fromkeys(labels))
    names = list(dict.fromkeys([*names, *labels]))
    for name in [*args.categorical, *args.numeric]:
        if name not in names:
            raise ValueError(f"{name!r} is given a type, but is not among the columns used.")
    with warnings.catch_warnings(record=True) as remarks:
        warnings.simplefilter("always", UserWarning)
        table = read_table(
            args.file,
            names,
            text=[*labels, *args.categorical],
            numeric=[name for name in names if name in (args.outcome, *args.numeric)],
            missing=MISSING if args.missing is None else args.missing,
            decimal=args.decimal,
            sheet=args.sheet,
            encoding=args.encoding,
            separator=args.separator,
            header_row=args.header_row,
        )
    for remark in remarks:
        _say(str(remark.message))
    for name in names:
        if table[name].dtype.kind in "mM":
            raise ValueError(f"Column {name!r} holds dates. Make it a number or a category first.")
        if is_text(table[name]):
            table[name], note = one_spelling(table[name], ids=name in labels)
            if note:
                _say(note)
            if name not in (*labels, *args.categorical, args.treatment):
                flag = shlex.quote(name)
                require_categories(
                    table[name], f"add --categorical {flag}", f"add --numeric {flag}"
                )
    rows = len(table)
    if args.drop_missing:
        table = _complete_rows(table)
    try:
        require_complete(table)
    except ValueError as error:
        hint = " --drop-missing drops those with missing values." * int(table.isna().any(axis=None))
        raise ValueError(f"{error}{hint}") from None
    for name in labels:
        table[name] = as_codes(table[name])
    table.attrs["rows_in_file"] = rows
    return table


def source_notes(args: argparse.Namespace, table: "pd.DataFrame") -> dict[str, str]:
    """For a report's settings: the file's name without its folder, and any rows left out."""
    rows = table.attrs["rows_in_file"]
    dropped = f", of which {rows - len(table):,} were dropped for missing values"
    return {"File": f"{args.file.name}: {rows:,} rows{dropped * (rows > len(table))}"}


def _complete_rows(table: "pd.DataFrame") -> "pd.DataFrame":
    complete = table.dropna()
    counts = ", ".join(f"{n:,} in {name!r}" for name, n in table.isna().sum().items() if n)
    if complete.empty:
        raise ValueError(f"Every row has a missing value: {counts}.")
    if counts:
        gone = len(table) - len(complete)
        _say(f"Dropped {gone:,} of {len(table):,} rows for missing values ({counts}).")
    return complete


def _say(note: str) -> None:
    print(f"riverside: {note}", file=sys.stderr)
