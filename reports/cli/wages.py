"""``riverside wages``: from two lists of people and raw wage records to an impact report."""

import argparse
import shlex
import textwrap
import warnings
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from riverside.reports.cli.advice import report_in_flags
from riverside.reports.cli.flags import COLUMNS, PEOPLE_FILES, add_shared, flag_of
from riverside.reports.cli.method_flags import (
    add_method_arguments,
    chosen_estimators,
    lead_of,
    with_jobs,
)
from riverside.reports.cli.questions import (
    add_question_arguments,
    first_and_rest,
    labels_of,
    questions_of,
)
from riverside.reports.cli.reporting import (
    ALWAYS_WRITTEN,
    add_report_arguments,
    costs_of,
    print_failures,
    print_finding,
    print_impacts,
    print_left_over,
    print_notes,
    print_outcome,
    print_table,
    step,
    write_report,
)
from riverside.reports.cli.study_file import write_study
from riverside.reports.cli.wage_arguments import add_sample_arguments, plan_sample, windows_of

if TYPE_CHECKING:
    import pandas as pd

    from riverside.data import AnalysisSample
    from riverside.data.missing import Filled
    from riverside.estimators import Estimator
    from riverside.models import CostBenefit
    from riverside.reports.cli.output import Draft
    from riverside.reports.page.report import Report

_REPORT_FLAGS = (
    "methods lead by site site_covariates cluster weights balance_on outcome neighbors exact "
    "caliper bandwidth adjust support stepwise scores replicates seed jobs export cost title "
    "labels units"
)
_BUILT = ("treated", "pre_earnings", "pre_growth", "post_earnings", "earnings_change")
_DESCRIPTION = """Build the analysis table from raw files, and estimate the effect on earnings.

Each file may be CSV, TSV, Excel, Stata, SPSS, SAS, R or Parquet, compressed or not,
and a wage file may be fixed-width.
Writes report.html and its tables as CSV, which hold no rows about people. With --people or
--table-only it also writes people.csv (the analysis table), people_removed.csv and
people_to_check.csv, which do."""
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
    group = parser.add_argument_group("the report", "Its columns are those of the lists.")
    add = group.add_argument
    add("--people", metavar="FOLDER", type=Path, help="also write the files about people, here")
    add("--table-only", action="store_true", help="write only those, by default in --out")
    add("--outcome", **COLUMNS, help="further outcomes, beside earnings and employment")
    add_method_arguments(group)
    add_shared(group, "site", "site_covariates", "cluster", "balance_on")
    add_shared(group, "replicates", "jobs")
    add_shared(group, "seed", default=None)  # so that --table-only can tell if it was given
    add_question_arguments(parser)
    add_report_arguments(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    """Build the sample, estimate, print and write."""
    first_and_rest(args)
    _check(args)
    from riverside.reports.cli.output import publishing, write_csv

    others = map(Path, filter(None, [args.prices, *(args.layout or ())]))
    inputs = (args.participants, args.comparison, *args.wages, *others)
    private = args.people or (args.out if args.table_only else None)
    with ExitStack() as stack:
        draft = people = stack.enter_context(publishing(args.out, inputs))
        if private and private.resolve() != args.out.resolve():
            people = stack.enter_context(publishing(private, inputs, "--people", private=True))
        draft.require_free(*(() if args.table_only else ALWAYS_WRITTEN))
        people.require_free(*(PEOPLE_FILES if private else ()))
        remarks = stack.enter_context(warnings.catch_warnings(record=True))
        warnings.simplefilter("always", UserWarning)
        build_sample = plan_sample(args)
        costs, report = costs_of(args), None
        costs = costs and costs.for_period(windows_of(args).per_year)
        chosen = {} if args.table_only else chosen_estimators(args)
        step("Reading the files")
        sample = build_sample()
        _require_known(sample)
        if not args.table_only:
            step("Matching")
            report = report_in_flags(_report(args, sample, chosen, costs), args)
            write_report(report, draft, args.export)
        counts = _counts(sample, report, args.min_cell)
        for name, table in counts.items():
            write_csv(table, draft.file(f"{name}.csv"))
        write_study(args, draft)
        if private:
            named = [args.age, args.cluster, args.weights, args.scores, *args.balance_on, *args.by]
            named += [*args.site_columns, *args.site_covariates, *args.outcomes]
            _write_people(sample, args.person, named, people)
    cautions = sample.delivery.cautions if report is None else ()  # or else among its checks
    print_notes(args, [*(str(remark.message) for remark in remarks), *sample.notes, *cautions])

    linkage = counts["linkage"].to_string(formatters={"share": "{:.1%}".format}, na_rep="-")
    print(sample.flow.to_string(), sample.wage_files.to_string(), linkage, sep="\n\n")
    if report is None:
        print(f"\nWrote {', '.join(draft.files)} to {args.out}")
        print_left_over(draft)
    else:
        _print_estimates(
            report.tables["estimates"], report.settings.get("Groups"), sample.windows.period
        )
        print_failures(report)
        print_impacts(report)
        print_finding(report)
        print_outcome(report, draft)
    if private is None:
        print("\nFor the analysis table, which has a row for each person, add --people FOLDER.")
        return
    print(f"In {private}, people*.csv have a row for each person. Guard them as the raw files.")
    print("\nTo analyse the table your own way:" if report else "\nTo analyse the table:")
    print(_match_command(sample, private, args.out))
    if (per_year := sample.windows.per_year) != 1:
        print(f"It covers {sample.windows.period}: with --cost, add --per-year {per_year:.4g}.")


def _check(args: argparse.Namespace) -> None:
    """Refuse flags that contradict each other, before any file is read."""
    for flag in _REPORT_FLAGS.split() if args.table_only else ():
        if getattr(args, flag) not in (None, []):
            raise ValueError(f"{flag_of(flag)} does not apply with --table-only.")
    if args.price_base and not args.prices:
        raise ValueError("--price-base applies only with --prices.")


def _require_known(sample: "AnalysisSample") -> None:
    """No estimator can use a person whose earnings are unknown, and nobody is dropped unasked."""
    built = ["pre_earnings", "pre_growth", "post_earnings", "transition"]
    if (
        unknown := sample.table[[*built, *sample.covariate_groups.get("recent earnings", [])]]
        .isna()
        .any(axis=1)
        .sum()
    ):
        covers = "; ".join(f"{name}: {text}" for name, text in sample.wage_files["covers"].items())
        raise ValueError(
            f"Of {len(sample.table):,} people, {unknown:,} have unknown earnings: a blank amount, "
            f"or a quarter outside the wage files ({covers}). --drop-unknown removes them, --pre "
            "and --post choose other quarters, and --span states what the files cover."
        )


def _counts(
    sample: "AnalysisSample", report: "Report | None", min_cell: int
) -> "dict[str, pd.DataFrame]":
    """The tables about the files, which are written even if there is no report."""
    from riverside.reports.matching.small_cells import delivery_rules
    from riverside.reports.page.disclosure import Disclosure

    rules = report.disclosure.rules if report else delivery_rules(sample.delivery, min_cell)
    disclosure = Disclosure(min_cell, rules)
    tables = {name: getattr(sample.delivery, name) for name in ("quarters", "linkage", "set_aside")}
    return {name: disclosure.screen(t) for name, t in ({"flow": sample.flow} | tables).items()}


def _write_people(
    sample: "AnalysisSample", person: str, named: list[str | None], draft: "Draft"
) -> None:
    """Only what the analysis uses: no name, date of birth or other column of the lists."""
    import pandas as pd

    from riverside.reports.cli.output import write_csv

    used = {person, *named, *sample.covariates, *_BUILT}
    table = sample.table.loc[:, sample.table.columns.isin(used)]
    paths = sample.paths.add_prefix("earnings_q")
    for name in paths.columns.intersection(table.columns):
        raise ValueError(f"A list has a column {name!r}, which is one that is built. Rename it.")
    doubts = {"no wage record": sample.unmatched, "listed more than once": sample.repeated}
    to_check = [rows[[person, "group"]].assign(finding=text) for text, rows in doubts.items()]
    tables = table.join(paths), sample.removed, pd.concat(to_check)
    for name, rows in zip(PEOPLE_FILES, tables, strict=True):
        write_csv(rows.set_index(person), draft.file(name, private=True))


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
    sample, filled = _with_gaps_filled(args, sample)
    questions = questions_of(args, sample.table, "treated")
    by = questions.by[0] if questions.by and not args.site else None  # as the paper does, by sex
    roles = {name: getattr(args, name) for name in ("cluster", "weights", "balance_on", "scores")}
    study = Study.from_sample(sample, by=by, random_state=args.seed or 0, **roles)
    return match_report(
        study,
        questions=questions,
        labels=labels_of(args, sample.table),
        filled=filled,
        site_covariates=args.site_covariates,
        estimators=estimators,
        lead=lead_of(chosen, args),
        flow=sample.flow,
        site=args.site,
        costs=costs,
        notes=notes,
        min_cell=args.min_cell,
    )


def _with_gaps_filled(
    args: argparse.Namespace, sample: "AnalysisSample"
) -> "tuple[AnalysisSample, Filled]":
    from riverside.data import fill_missing, join_columns
    from riverside.data.checks import require_columns, require_complete

    require_columns(sample.table, [*args.by, *args.site_columns])
    dividing = [*args.by, *args.site_columns, *(args.exact or ())]  # no value may be guessed
    require_complete(sample.table[[name for name in sample.covariates if name in dividing]])
    table, covariates, _ = filled = fill_missing(sample.table, sample.covariates)
    if len(args.site_columns) > 1:
        table[args.site] = join_columns(table, args.site_columns)
    groups = {
        group: [name for name in names if name in covariates]
        for group, names in sample.covariate_groups.items()
    }
    groups["missing values"] = [name for name in covariates if name not in sample.covariates]
    groups = {group: names for group, names in groups.items() if names}
    return replace(sample, table=table, covariate_groups=groups), filled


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


def _match_command(sample: "AnalysisSample", people: Path, folder: Path) -> str:
    """The ``riverside match`` that reads the table, with each column in its part."""
    from riverside.reports.cli.output import as_text

    coded = [name for name in sample.covariates if sample.table[name].dtype == "category"]
    coded = [name for name in coded if name not in ("transition", "entry_quarter")]
    words = ["riverside", "match", str(people / "people.csv"), "--treatment", "treated"]
    words += ["--outcome", "post_earnings", "--baseline", "pre_earnings", "--growth", "pre_growth"]
    for flag, names in (("--covariates", sample.covariates), ("--categorical", coded)):
        words += [flag, *(str(as_text(name)) for name in names)] if names else []
    words += ["--out", str(folder / "match")]
    # Spaces inside quotes are masked, so that no line breaks there.
    text = " ".join(shlex.quote(word).replace(" ", "\0") for word in words)
    lines = textwrap.wrap(text, 92, break_long_words=False, break_on_hyphens=False)
    return "  " + " \\\n      ".join(lines).replace("\0", " ")
