"""The flags of ``riverside wages`` that describe the raw files, and the sample they lead to.

Nothing heavy is imported up here, so that ``--help`` answers at once.
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from riverside.reports.cli.flags import COLUMNS, READING, add_shared, flag_of

if TYPE_CHECKING:
    from riverside.data import AnalysisSample, Columns, Windows
    from riverside.data.wages.wage_files import Source

_WAGE_COLUMNS = {
    "wage_person": "person",
    "quarter": "quarter",
    "earnings": "earnings",
    "year": "year",
    "employer": "employer",
    "quarter_format": "quarter_format",
}


def add_sample_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the files, their columns, the rules of the sample and the flags for reading."""
    add = parser.add_argument
    add("participants", metavar="PARTICIPANTS", type=Path, help="a row for each entry")
    add("comparison", metavar="COMPARISON", type=Path, help="the same, for the comparison group")
    add("wages", metavar="WAGES", type=Path, nargs="+", help="rows of person, quarter, earnings")
    add_shared(parser, "out")

    lists = parser.add_argument_group("columns of the two lists")
    add = lists.add_argument
    for flag, name, meaning in (
        ("person", "person", "the id"),
        ("entry", "entry_date", "the date or quarter of entry"),
        ("employed", "employed", "whether employed at entry"),
        ("age", "age", "in years"),
        ("education", "education", "in years"),
    ):
        add(f"--{flag}", metavar="COLUMN", default=name, help=f"{meaning} (default: {name})")
    for name in ("age", "education"):
        add(f"--no-{name}", dest=name, nargs=0, const=None, help="if there is none")
    add("--birth", metavar="COLUMN", help="a date of birth, from which to build the age at entry")
    add("--exit", metavar="COLUMN", help="the date or quarter of exit; --post then counts from it")
    add("--date-format", metavar="FORMAT", help="if dates are unusual, such as MMDDYYYY")
    add_shared(lists, "covariates", "categorical", "numeric")
    add("--missing-as-level", help="categories in which a missing value is a level", **COLUMNS)

    add = parser.add_argument_group(
        "columns of the wage files", "Give one name for all the files, or one for each."
    ).add_argument
    add("--wage-person", metavar="COLUMN", help="the id (default: as --person)", nargs="+")
    add("--quarter", metavar="COLUMN", help="a quarter or a date (default: quarter)", nargs="+")
    add("--earnings", metavar="COLUMN", help="the amount (default: earnings)", nargs="+")
    add("--year", metavar="COLUMN", help="if --quarter holds only 1 to 4; '' for none", nargs="+")
    add("--employer", metavar="COLUMN", help="tells a second job from a repeat", nargs="+")
    add(
        "--quarter-format",
        metavar="FORMAT",
        nargs="+",
        help="such as MMYYYY or QYYYY; 201903 is YYYYQQ (third quarter) or YYYYMM (March)",
    )
    add(
        "--layout",
        metavar="FILE",
        nargs="+",
        help="for fixed-width files: a table of name, start, end or width, and any decimals",
    )

    sample = parser.add_argument_group("who is in the sample")
    add = sample.add_argument
    add("--keep", metavar="RULE", default=[], help="such as '22 <= age <= 64'", nargs="+")
    add_shared(sample, "drop_missing", "drop_missing_outcomes")
    add("--drop-unknown", action="store_true", help="remove people whose quarters are not covered")
    add(
        "--ids",
        choices=["auto", "exact", "loose"],
        default="auto",
        help="exact takes 007 and 7 for two people, and loose for one",
    )
    add(
        "--entries",
        choices=["auto", "first", "eligible"],
        default="auto",
        help="whether people enter in their first quarter, or the first that meets --keep",
    )

    add = parser.add_argument_group("faults in the delivery, which stop the run").add_argument
    add(
        "--resent",
        choices=["stop", "latest", "sum"],
        default="stop",
        help="for quarters that came twice; with latest, the last file or row wins",
    )
    add("--top-code", metavar="CAP", help="on a quarter's earnings, such as 50000 or 99.9%%")
    add(
        "--accept",
        choices=["quarters", "linkage", "ids", "amounts", "codes"],
        default=[],
        nargs="+",
        help="go on, with a caution, where you know the records to be right",
    )

    add = parser.add_argument_group("earnings", "Quarter 0 is the quarter of entry.").add_argument
    ends: dict[str, Any] = {"metavar": ("FIRST", "LAST"), "nargs": 2}
    add("--pre", type=int, help="the quarters of the baseline (default: -8 -5)", **ends)
    add("--post", type=int, help="the quarters of the outcome (default: 5 8)", **ends)
    add("--lags", metavar="N", type=int, help="recent quarters to match on (default: 4)")
    add("--transition", metavar="N", type=int, help="quarters of employment history (default: 8)")
    add("--span", help="what the wage files cover in full, such as 1992Q3 1998Q2", **ends)
    add("--prices", metavar="FILE", type=Path, help="two columns: a period and a price index")
    add("--price-base", metavar="PERIOD", help="whose money to use (default: the index's last)")

    reading = parser.add_argument_group(
        "reading the files",
        "Give one value for all the files that it applies to, or one for each of them in order.",
    )
    add_shared(reading, *READING, nargs="+")
    add = reading.add_argument
    add("--missing", metavar="TEXT", help="more marks for a missing value, in all files", nargs="+")
    add("--day-first", nargs=0, const=True, help="3/4/1995 is in April")
    add("--month-first", dest="day_first", nargs=0, const=False, help="or in March")


def plan_sample(args: argparse.Namespace) -> "Callable[[], AnalysisSample]":
    """Check the flags against the files' headers, and return the call that builds the sample."""
    from riverside.data import Columns, WageFile, build_sample
    from riverside.data.wages.linking import named_files
    from riverside.data.wages.lists.people import require_list_columns

    roles = {
        name: getattr(args, name) for name in ("person", "entry", "employed", "age", "education")
    }
    covariates = [*args.covariates, *args.numeric]
    named, options = [*roles.values(), *covariates], _reading_options(args)
    by = [name for name in args.by if name not in named and _in_both(args, name, options)]
    groups = [name for name in (*by, *args.site_columns, *(args.exact or ())) if name not in named]
    columns = Columns(
        **roles,
        covariates=covariates,
        categories=[*args.categorical, *groups],
        missing_as_level=[*args.missing_as_level, *([] if args.drop_missing else by)],
        day_first=args.day_first,
        birth=args.birth,
        exit=args.exit,
        date_format=args.date_format,
        missing=args.missing or (),
    )
    for flag, role in _WAGE_COLUMNS.items():
        for own, name in _each(flag, getattr(args, flag), options[2:], "wage files"):
            own[role] = name or None
    for own, layout in _each("layout", args.layout, options[2:], "wage files"):
        own["layout"] = _read_layout(Path(layout)) if layout else None
    wages = [WageFile(path, **own) for path, own in zip(args.wages, options[2:], strict=True)]
    named_files(wages, columns)
    participants = _read_list(args, "participant", args.participants, columns, options[0])
    comparison = _read_list(args, "comparison", args.comparison, columns, options[1])
    require_list_columns(participants, comparison, columns)
    return partial(
        build_sample,
        participants,
        comparison,
        wages,
        columns,
        rules={rule: rule for rule in args.keep},
        drop_missing=args.drop_missing or args.drop_missing_outcomes,
        keep_missing=not args.drop_missing,
        drop_unknown=args.drop_unknown,
        windows=windows_of(args),
        span=args.span,
        prices=_read_prices(args.prices) if args.prices else None,
        price_base=args.price_base,
        ids=args.ids,
        entries=args.entries,
        resent=args.resent,
        top_code=args.top_code,
        accept=args.accept,
    )


def _in_both(args: argparse.Namespace, name: str, options: list[dict[str, Any]]) -> bool:
    """Whether a participants' column varies among the comparison group, as no service does."""
    from riverside.data import read_table
    from riverside.data.wages.lists.people import in_list

    with in_list("participant", args.participants):
        read_table(args.participants, [name], text=[name], **options[0])
    try:
        return read_table(args.comparison, [name], text=[name], **options[1])[name].nunique() > 1
    except ValueError:  # any other fault of that file shows when the lists are read
        return False


def windows_of(args: argparse.Namespace) -> "Windows":
    from riverside.data import Windows

    given = {name: getattr(args, name) for name in ("pre", "post", "lags", "transition")}
    windows = {k: tuple(v) if isinstance(v, list) else v for k, v in given.items() if v is not None}
    return Windows(**windows)  # type: ignore[arg-type]


def _reading_options(args: argparse.Namespace) -> list[dict[str, Any]]:
    """For each list and wage file, the reading flags that are meant for it."""
    from riverside.data.reading.tables import options_for

    paths = [args.participants, args.comparison, *args.wages]
    options: list[dict[str, Any]] = [{} for _ in paths]
    for flag in READING:
        if (values := getattr(args, flag)) is not None:
            takers = [own for own, p in zip(options, paths, strict=True) if flag in options_for(p)]
            for own, value in _each(flag, values, takers, "files that it applies to"):
                own[flag] = value
    return options


def _each[T](flag: str, values: list[Any] | None, files: list[T], kind: str) -> list[tuple[T, Any]]:
    """Pair a flag's values with files: the one value with them all, or else one with each."""
    if values is None:
        return []
    name = flag_of(flag)
    if not files:
        raise ValueError(f"{name} does not apply to any of these files.")
    if len(values) not in (1, len(files)):
        raise ValueError(
            f"{name} has {len(values)} values. Give one, or one for each of {len(files)} {kind}."
        )
    return list(zip(files, values * (len(files) // len(values)), strict=True))


def _read_list(
    args: argparse.Namespace, group: str, path: Path, columns: "Columns", options: dict[str, Any]
) -> "Source":
    """A list as `build_sample` takes it: the path, unless reading it needs options."""
    from riverside.data import read_table
    from riverside.data.reading.cells import MISSING
    from riverside.data.wages.lists.people import in_list

    if not (options or args.numeric):
        return path
    with in_list(group, path):
        return read_table(
            path,
            text=[columns.person, columns.entry, *filter(None, [columns.birth]), *columns.coded],
            numeric=args.numeric,
            missing=[*MISSING, *(args.missing or ())],
            **options,
        )


def _read_layout(path: Path) -> dict[str, tuple[int, int, int]]:
    """A record layout as agencies send it: a row for each field."""
    from riverside.data import read_table
    from riverside.data.checks import as_numbers

    table = read_table(path).rename(columns=str.lower).rename(columns={"length": "width"})
    if not ({"name", "start"} <= set(table) and {"end", "width"} & set(table)):
        raise ValueError(f"{path.name} must have the columns name, start, and end or width.")
    try:
        first = as_numbers(table["start"])
        last = (
            as_numbers(table["end"]) if "end" in table else first + as_numbers(table["width"]) - 1
        )
        decimals = as_numbers(table.assign(decimals=table.get("decimals", 0))["decimals"].fillna(0))
    except ValueError as error:
        raise ValueError(f"In {path.name}: {error}") from None
    names = table["name"].astype(str)
    if len(twice := names[names.duplicated() & (names.str.lower() != "filler")]):
        raise ValueError(f"{path.name} lists {twice.iloc[0]!r} twice.")
    fields = zip(names, first, last, decimals, strict=True)
    return {name: (int(start), int(end), int(places)) for name, start, end, places in fields}


def _read_prices(path: Path) -> dict[str, float]:
    from riverside.data import read_table

    names = list(read_table(path))
    if len(names) != 2:
        raise ValueError(f"{path.name} must have two columns, a period and a price index.")
    table = read_table(path, text=names[:1], numeric=names[1:])
    if (periods := table[names[0]]).duplicated().any():
        raise ValueError(f"{path.name} lists {periods[periods.duplicated()].iloc[0]!r} twice.")
    return dict(zip(periods, table[names[1]], strict=True))
