"""``riverside wages``: from two lists of people and raw wage records to an impact report."""

import argparse
import shlex
import sys
import textwrap
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

from riverside.reports.cli.advice import report_in_flags
from riverside.reports.cli.flags import add_shared
from riverside.reports.cli.method_flags import chosen_estimators, with_jobs
from riverside.reports.cli.reporting import (
    add_report_arguments,
    costs_of,
    print_finding,
    print_notes,
    print_outcome,
    print_table,
    step,
    write_report,
)
from riverside.reports.cli.wage_arguments import add_sample_arguments, plan_sample, windows_of

if TYPE_CHECKING:
    import pandas as pd

    from riverside.data import AnalysisSample
    from riverside.estimators import Estimator
    from riverside.models import CostBenefit
    from riverside.reports.page.report import Report

_REPORT_FLAGS = ("methods", "by", "site", "replicates", "seed", "jobs", "export", "cost")
_DESCRIPTION = """Build the analysis table from raw files, and estimate the effect on earnings.

Each file may be CSV, TSV, Excel, Stata, SPSS, SAS, R or Parquet, compressed or not,
and a wage file may be fixed-width.
Writes report.html, its tables as CSV, and counts of the data, which hold no rows about people;
and people.csv (the analysis table), people_removed.csv and people_to_check.csv, which do."""
_EXAMPLES = """examples:
  riverside wages participants.csv comparison.csv wages.csv --out results
  riverside wages participants.csv comparison.csv wages.csv --covariates race veteran \\
      --categorical area --keep '22 <= age <= 64' --drop-missing --by sex --out results
  riverside wages jtpa.xlsx es.dta missouri.csv.gz kansas.csv.gz --person ssn \\
      --year yr --quarter qtr --earnings wages amount --table-only --out results
  riverside wages participants.csv comparison.csv first.txt second.txt --layout layout.csv \\
      --quarter-format QYYYY --employer ein --resent latest --top-code 99.9% --out results
"""


def add_parser(commands: argparse._SubParsersAction) -> None:
    """Add the ``wages`` command."""
    parser = commands.add_parser(
        "wages",
        help="go from raw wage records to an analysis table and an impact report",
        usage="riverside wages PARTICIPANTS COMPARISON WAGES [WAGES ...] --out DIR [options]",
        description=_DESCRIPTION,
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add_sample_arguments(parser)
    group = parser.add_argument_group(
        "the report", "For more choices, give people.csv to riverside match."
    )
    add = group.add_argument
    add("--table-only", action="store_true", help="stop after the analysis table")
    add("--by", metavar="COLUMN", help="analyse each of its groups on its own, such as sex")
    add_shared(group, "methods", "site", "replicates", "jobs")
    add_shared(group, "seed", default=None)  # so that --table-only can tell if it was given
    add_report_arguments(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    """Build the sample, estimate, print and write."""
    _check(args)
    from riverside.reports.cli.output import publishing

    others = map(Path, filter(None, [args.prices, *(args.layout or ())]))
    inputs = (args.participants, args.comparison, *args.wages, *others)
    with publishing(args.out, inputs) as draft, warnings.catch_warnings(record=True) as remarks:
        warnings.simplefilter("always", UserWarning)
        build_sample = plan_sample(args, [name for name in (args.by, args.site) if name])
        costs, report = costs_of(args), None
        costs = costs and costs.for_period(windows_of(args).per_year)
        chosen = {} if args.table_only else chosen_estimators(args)
        step("Reading the files")
        sample = build_sample()
        _require_known(sample)
        _write_sample(sample, args.person, draft)
        if not args.table_only:
            step("Matching")
            report = report_in_flags(_report(args, sample, chosen, costs), args)
            write_report(report, draft, args.export)
        written = sorted(file.name for file in draft.iterdir())
    cautions = sample.delivery.cautions if report is None else ()  # or else among its checks
    print_notes(args, [*(str(remark.message) for remark in remarks), *sample.notes, *cautions])

    linkage = sample.delivery.linkage.to_string(formatters={"share": "{:.1%}".format})
    print(sample.flow.to_string(), sample.wage_files.to_string(), linkage, sep="\n\n")
    if report is None:
        print(f"\nWrote {', '.join(written)} to {args.out}")
        if (args.out / "report.html").exists():
            print("riverside: the report there is not from this run", file=sys.stderr)
    else:
        _print_estimates(report.tables["estimates"], args.by, sample.windows.period)
        print_finding(report)
        print_outcome(report, args.out, written)
    print("The people*.csv files hold a row for each person. Guard them as you do the raw files.")
    print("\nTo analyse the table your own way:" if report else "\nTo analyse the table:")
    print(_match_command(sample, args.out))
    if (per_year := sample.windows.per_year) != 1:
        print(f"It covers {sample.windows.period}: with --cost, add --per-year {per_year:.4g}.")


def _check(args: argparse.Namespace) -> None:
    """Refuse flags that contradict each other, before any file is read."""
    for flag in _REPORT_FLAGS if args.table_only else ():
        if getattr(args, flag) not in (None, []):
            raise ValueError(f"--{flag} does not apply with --table-only.")
    if args.by and args.site:
        raise ValueError("--by does not go with --site. Use --keep to run each group on its own.")
    if args.price_base and not args.prices:
        raise ValueError("--price-base applies only with --prices.")


def _require_known(sample: "AnalysisSample") -> None:
    """No estimator can use a person whose earnings are unknown, and nobody is dropped unasked."""
    outcomes = ["pre_earnings", "pre_growth", "post_earnings"]
    if unknown := sample.table[[*outcomes, *sample.covariates]].isna().any(axis=1).sum():
        covers = "; ".join(f"{name}: {text}" for name, text in sample.wage_files["covers"].items())
        raise ValueError(
            f"Of {len(sample.table):,} people, {unknown:,} have unknown earnings: a blank amount, "
            f"or a quarter outside the wage files ({covers}). --drop-unknown removes them, --pre "
            "and --post choose other quarters, and --span states what the files cover."
        )


def _write_sample(sample: "AnalysisSample", person: str, folder: Path) -> None:
    import pandas as pd

    from riverside.reports.cli.output import write_csv

    paths = sample.paths.add_prefix("earnings_q")
    for name in paths.columns.intersection(sample.table.columns):
        raise ValueError(f"A list has a column {name!r}, which is one that is built. Rename it.")
    doubts = {"no wage record": sample.unmatched, "listed more than once": sample.repeated}
    to_check = [rows[[person, "group"]].assign(finding=text) for text, rows in doubts.items()]
    for name, rows in (
        ("people", sample.table.join(paths)),
        ("people_removed", sample.removed),
        ("people_to_check", pd.concat(to_check)),
    ):
        write_csv(rows.set_index(person), folder / f"{name}.csv")
    write_csv(sample.flow, folder / "flow.csv")
    for name in ("quarters", "linkage", "set_aside"):
        write_csv(getattr(sample.delivery, name), folder / f"{name}.csv")


def _report(
    args: argparse.Namespace,
    sample: "AnalysisSample",
    chosen: "dict[str, tuple[str, Estimator]]",
    costs: "CostBenefit | None",
) -> "Report":
    from riverside.reports.matching.report import match_report
    from riverside.reports.papers.study import Study

    files = sample.wage_files
    notes = {
        "Lists": f"{args.participants.name}, {args.comparison.name}",
        "Wage files": "\n".join(
            f"{name}: {file['rows']:,} rows, {file['covers']}" for name, file in files.iterrows()
        ),
    }
    if args.top_code:
        notes["Top-code"] = f"{args.top_code}, of a quarter's earnings"
    if args.prices:
        notes["Prices"] = f"{args.prices.name}, at those of {args.price_base or 'its last quarter'}"
    if sample.notes:
        notes["Notes on the sample"] = "\n".join(sample.notes)
    estimators = with_jobs(chosen, args.jobs, len(sample.table))
    study = Study.from_sample(sample, by=args.by, random_state=args.seed or 0)
    return match_report(
        study, estimators=estimators, flow=sample.flow, site=args.site, costs=costs, notes=notes
    )


def _print_estimates(estimates: "pd.DataFrame", by: str | None, period: str) -> None:
    columns = ["effect", "std_error", "lower", "upper", "cross_section_effect"]
    columns += ["n_treated", "worst_smd"]
    print(f"\nEffect on post_earnings in {period}, difference-in-differences; 95% intervals")
    if estimates.index.nlevels == 1:
        print_table(estimates, columns)
        return
    for group, rows in estimates.groupby(level=0, sort=False):
        table = rows.droplevel(0).rename_axis(f"{by}: {group}")
        print_table(table, columns)


def _match_command(sample: "AnalysisSample", folder: Path) -> str:
    """The ``riverside match`` that reads the table, with each column in its part."""
    from riverside.reports.cli.output import as_text

    coded = [name for name in sample.covariates if sample.table[name].dtype == "category"]
    coded = [name for name in coded if name not in ("transition", "entry_quarter")]
    words = ["riverside", "match", str(folder / "people.csv"), "--treatment", "treated"]
    words += ["--outcome", "post_earnings", "--baseline", "pre_earnings", "--growth", "pre_growth"]
    for flag, names in (("--covariates", sample.covariates), ("--categorical", coded)):
        words += [flag, *(str(as_text(name)) for name in names)] if names else []
    words += ["--out", str(folder / "match")]
    # Spaces inside quotes are masked, so that no line breaks there.
    text = " ".join(shlex.quote(word).replace(" ", "\0") for word in words)
    lines = textwrap.wrap(text, 92, break_long_words=False, break_on_hyphens=False)
    return "  " + " \\\n      ".join(lines).replace("\0", " ")
