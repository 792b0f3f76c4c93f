"""What the commands share about their reports: the flags, and the files that are written."""

import argparse
import sys
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING

from riverside.reports.cli.advice import in_flags

if TYPE_CHECKING:
    import pandas as pd

    from riverside.models import CostBenefit
    from riverside.reports.cli.output import Draft
    from riverside.reports.page.report import Report

ALWAYS_WRITTEN = ("report.html", "impacts.csv", "estimates.csv")
MOST_PRINTED = 60  # rows of a table; more would push the finding off the screen
_COSTS = ("cost", "years", "discount", "decay", "start", "per_year")
_EXPORTS = {
    "latex": "tables.tex",
    "markdown": "tables.md",
    "excel": "tables.xlsx",
    "word": "tables.docx",
}


def add_report_arguments(parser: argparse.ArgumentParser) -> None:
    """Add ``--export``, and the costs that make the report say whether the program pays."""
    parser.add_argument(
        "--export",
        nargs="+",
        choices=list(_EXPORTS),
        default=[],
        help="also write the report's tables as tables.tex, .md, .xlsx or .docx",
    )
    parser.add_argument(
        "--min-cell",
        metavar="N",
        type=_at_least_one,
        default=5,
        help="withhold whatever rests on fewer people than this in an arm (default 5)",
    )
    add = parser.add_argument_group("does it pay? (give the first three)").add_argument
    add("--cost", metavar="C", type=float, help="for each person, in the outcome's units")
    add("--years", metavar="N", type=int, help="how many yearly benefits follow")
    add("--discount", metavar="RATE", type=float, help="a yearly rate, such as 0.03")
    add("--decay", metavar="RATE", type=float, help="the share of benefit lost a year (default 0)")
    add("--start", metavar="YEARS", type=float, help="from cost to first benefit (default 1)")
    add("--per-year", metavar="N", type=float, help="4 if the outcome is quarterly (default 1)")


def _at_least_one(text: str) -> int:
    if not (text.isdecimal() and int(text) > 0):
        raise argparse.ArgumentTypeError(f"must be a whole number of at least 1, not {text!r}")
    return int(text)


def costs_of(args: argparse.Namespace) -> "CostBenefit | None":
    given = {name: getattr(args, name) for name in _COSTS if getattr(args, name) is not None}
    if not given:
        return None
    if lacking := [f"--{name}" for name in _COSTS[:3] if name not in given]:
        raise ValueError(f"To say whether the program pays, also give {' and '.join(lacking)}.")
    from riverside.models import CostBenefit

    return CostBenefit(**given)


def write_report(report: "Report", draft: "Draft", export: Sequence[str] = ()) -> None:
    """Write report.html, its main tables as CSV, and all its tables in each ``export`` format."""
    from riverside.reports.cli.output import write_csv

    draft.file("report.html").write_text(report.html(), encoding="utf-8")
    for name, table in report.tables.items():
        if name in report.csv:
            write_csv(table, draft.file(f"{name}.csv"))
    for kind in dict.fromkeys(export):
        path, export_as = draft.file(_EXPORTS[kind]), getattr(report, f"to_{kind}")
        if kind in ("excel", "word"):
            export_as(path)
        else:
            path.write_text(export_as(), encoding="utf-8")


def print_table(table: "pd.DataFrame", columns: Sequence[str]) -> None:
    """Those of the columns that the table has, and that are not empty."""
    from riverside.reports.page.export import rounded

    text = rounded(table).filter(columns)
    if table.index.nlevels == 1:
        text = text.rename_axis(index=None, columns=table.index.name)
    print(f"\n{text.loc[:, (text != '').any()].replace('', '-').to_string()}\n")


def print_impacts(report: "Report", always: bool = False) -> None:
    """Each outcome, arm and subgroup, if there is more than the finding."""
    table = report.tables["impacts"].query("period == 'all'")
    if always or len(table) > 1:
        levels = [name for name in ("arm", "group") if table[name].nunique() > 1]
        shown = table.set_index(["outcome", *levels]).head(MOST_PRINTED)
        columns = ["effect", "std_error", "lower", "upper", "p_value", "p_adjusted", "people"]
        print(
            "The impacts, with 95% intervals" + "; impacts.csv has more" * (len(table) > len(shown))
        )
        print_table(shown, [*columns, *["reliable"] * (not shown["reliable"].all())])


def print_failures(report: "Report") -> None:
    """The methods that gave no estimate, under each cause."""
    if (table := report.tables.get("failures")) is None:
        return
    for why, rows in table.groupby("problem", sort=False):
        names = [n if isinstance(n, str) else f"{n[1]} ({n[0]})" for n in rows.index]
        text = f"No estimate from {'; '.join(names)}. {why}"
        print(textwrap.fill(text, 100, subsequent_indent="  ", break_on_hyphens=False))
    print()


def print_finding(report: "Report") -> None:
    print(textwrap.fill(" ".join(report.finding), 100, break_on_hyphens=False), end="\n\n")


def print_outcome(report: "Report", draft: "Draft") -> None:
    """The checks, and which files in the folder belong to this run."""
    cautions = [f"- {check.text}" for check in report.checks if check.status != "passed"]
    verdict = report.verdict if report.ok else f"NOT RELIABLE. {report.verdict}"
    withheld = [*report.withheld[:1], *(f"- {text}" for text in report.withheld[1:])]
    for text in (verdict, *cautions, *withheld, ""):
        indent = "  " if text.startswith("-") else ""
        print(textwrap.fill(text, 100, subsequent_indent=indent, break_on_hyphens=False))
    print(f"Wrote {draft.folder / 'report.html'}, and beside it", end=" ")
    print(", ".join(sorted(set(draft.files) - {"report.html"})))
    print_left_over(draft)


def print_left_over(draft: "Draft") -> None:
    if exposed := ", ".join(draft.withdrawn):
        print(f"riverside: removed an earlier run's rows about people: {exposed}", file=sys.stderr)
    if stale := ", ".join(draft.left_over):
        print(f"riverside: not from this run, and left in place: {stale}", file=sys.stderr)


def print_notes(args: argparse.Namespace, notes: Sequence[str]) -> None:
    """Each distinct note or warning, on standard error."""
    for note in dict.fromkeys(notes):
        print(f"riverside: {in_flags(note, args)}", file=sys.stderr)


def step(text: str) -> None:
    """Say what is under way, in a terminal only."""
    if sys.stderr.isatty():
        print(f"{text}...", file=sys.stderr, flush=True)
