"""``riverside match``: the matching estimators side by side, from one file."""

import argparse
import warnings
from typing import TYPE_CHECKING

from riverside.reports.cli.advice import report_in_flags
from riverside.reports.cli.arguments import (
    add_table_arguments,
    complete_rows,
    in_lines,
    read_columns,
    rows_by_arm,
    source_notes,
    with_rows_left_out,
)
from riverside.reports.cli.flags import add_shared, flag_of
from riverside.reports.cli.method_flags import (
    WHOM,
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
    print_notes,
    print_outcome,
    print_table,
    step,
    write_report,
)
from riverside.reports.cli.study_file import write_study

if TYPE_CHECKING:
    import pandas as pd


_EXAMPLES = """examples:
  riverside match people.csv --outcome earnings --treatment trained \\
      --covariates age education region --out results
  riverside match people.dta --outcome earnings --baseline earnings_before --treatment trained \\
      --covariates age education --exact region --methods mahalanobis nearest --out results
  riverside match people.csv --outcome earnings --treatment trained --covariates age education \\
      --site area --cost 2500 --years 5 --discount 0.03 --out results
"""


def add_parser(commands: argparse._SubParsersAction) -> None:
    """Add the ``match`` command."""
    parser = commands.add_parser(
        "match",
        help="estimate the effect from a comparison group",
        description="Estimate the effect by several methods of matching and weighting.\n"
        "Prints them side by side, and writes report.html and its tables as CSV.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add_table_arguments(parser)
    matching = parser.add_argument_group("matching")
    add = matching.add_argument
    add(
        "--baseline",
        metavar="Y0",
        nargs="+",
        help="each outcome beforehand, for difference-in-differences",
    )
    add_method_arguments(matching)
    before = parser.add_argument_group("before the program")
    add_shared(before, "balance_on")
    add = before.add_argument
    add("--growth", metavar="COLUMN", help="the outcome's earlier growth, to test with --baseline")
    add(
        "--paths", metavar="COLUMN", nargs="+", help="the outcome in each period, in order, to plot"
    )
    add_shared(parser.add_argument_group("local areas"), "site", "site_covariates")
    errors = parser.add_argument_group("standard errors")
    add_shared(errors, "person", "cluster", "independent")
    add_shared(errors, "replicates", "seed", "jobs")
    add_question_arguments(parser)
    add_report_arguments(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    """Estimate, print and write."""
    first_and_rest(args)
    args.covariates = _check(args)
    extra = [args.baseline, *args.baselines, args.growth, args.scores, args.weights]
    needed = [*filter(None, extra), *(args.paths or []), *args.site_covariates, *args.balance_on]
    needed += args.exact or []
    names = [args.outcome, args.treatment, *filter(None, extra), *args.covariates, *needed]
    read = read_columns(args, names, filter(None, [args.person, args.cluster]))
    table, covariates, _ = filled = complete_rows(args, read, needed)
    costs, notes = costs_of(args), source_notes(args, table)

    from riverside.estimators import MatchingWarning
    from riverside.reports.cli.other_columns import with_suspects
    from riverside.reports.cli.output import publishing
    from riverside.reports.matching.report import match_report
    from riverside.reports.papers.study import Study

    roles = {
        name: getattr(args, name)
        for name in (
            "treatment",
            "outcome",
            "baseline",
            "growth",
            "scores",
            "weights",
            "balance_on",
        )
    }
    paths = table[args.paths] if args.paths else None
    with in_lines(args, table):
        study = Study(
            with_suspects(args, table, site=None),
            covariates=covariates,
            paths=paths,
            cluster=_cluster(args, table),
            independent=args.independent,
            real=args.real,
            random_state=args.seed,
            **roles,
        )
    chosen = chosen_estimators(args)
    with (
        publishing(args.out, (args.file,)) as draft,
        in_lines(args, table),
        warnings.catch_warnings(record=True) as remarks,
    ):
        draft.require_free(*ALWAYS_WRITTEN)
        warnings.simplefilter("always", MatchingWarning)
        step("Matching")
        report = match_report(
            study,
            questions=questions_of(args, table, args.treatment),
            labels=labels_of(args, table),
            filled=filled,
            estimators=with_jobs(chosen, args.jobs, len(table)),
            lead=lead_of(chosen, args),
            flow=_flow(args, read, table),
            site=args.site,
            site_covariates=args.site_covariates,
            costs=costs,
            notes=notes,
            person=args.person,
            min_cell=args.min_cell,
        )
        report = with_rows_left_out(report_in_flags(report, args), args, read, table)
        write_report(report, draft, args.export)
        write_study(args, draft)
    print_notes(args, [str(remark.message) for remark in remarks])

    kind = f", difference-in-differences from {args.baseline}" if args.baseline else ""
    treated = int(study.table[args.treatment].sum())
    print(f"Effect of {args.treatment} on {args.outcome} for {WHOM[args.estimand]}{kind}")
    noun = "rows" if args.person else "people"
    print(f"{treated:,} treated and {len(table) - treated:,} comparison {noun}; 95% intervals")
    estimates, amounts = report.tables["estimates"], ["effect", "std_error", "lower", "upper"]
    print_table(estimates, [*amounts, "cross_section_effect", "n_treated", "worst_smd"])
    print(_notes(estimates))
    print_failures(report)
    if args.site:
        print(f"Matched within each {args.site}, and pooled")
        print_table(report.tables["areas"], ["people", *amounts, "raw", "raw_se"])
        for area, why in report.tables["areas"]["problem"].dropna().items():
            if why:
                print(f"{area} is predicted from the others. {why}")
        print()
    print_impacts(report)
    print_finding(report)
    print_outcome(report, draft)


def _check(args: argparse.Namespace) -> list[str]:
    """Refuse flags that contradict each other, and return the covariates."""
    covariates = list(dict.fromkeys([*args.covariates, *(args.exact or [])]))
    if not covariates:
        raise ValueError("Name the columns to match on with --covariates.")
    for role in ("treatment", "outcome"):
        if (name := getattr(args, role)) in covariates:
            raise ValueError(f"The {role} {name!r} cannot also be a covariate.")
    roles = [name for name in (args.outcome, args.treatment, args.baseline) if name]
    if len(set(roles)) < len(roles):
        raise ValueError("--outcome, --treatment and --baseline must be different columns.")
    for flag, needed in (("growth", "baseline"), ("site_covariates", "site")):
        if getattr(args, flag) and not getattr(args, needed):
            raise ValueError(f"{flag_of(flag)} applies only with --{needed}.")
    return covariates


def _cluster(args: argparse.Namespace, table: "pd.DataFrame") -> str | None:
    """A person's rows are a cluster too, unless a larger one holds them."""
    from riverside.data.checks import place

    if args.person and args.cluster:
        split = table[args.cluster].groupby(table[args.person]).transform("nunique") > 1
        if split.any():
            raise ValueError(
                f"{args.cluster!r} changes within {table[args.person][split].nunique():,} of the "
                f"ids in {args.person!r}, such as the one at {place(int(split.argmax()))}. Each "
                "must lie wholly in one cluster."
            )
    return args.cluster or args.person


def _flow(
    args: argparse.Namespace, read: "pd.DataFrame", kept: "pd.DataFrame"
) -> "pd.DataFrame | None":
    """The rows that each step removed and left, in all and by arm."""
    import pandas as pd

    left = {"In the file": (read.attrs["rows_in_file"], read)}
    if len(read) < read.attrs["rows_in_file"]:
        left["In another arm"] = len(read), read
    if len(kept) < len(read):
        left["A value is missing"] = len(kept), kept
    if len(left) == 1:
        return None
    rows = {step: {"left": n, **rows_by_arm(args, table)} for step, (n, table) in left.items()}
    flow = pd.DataFrame(rows).T.rename_axis("step").drop(columns="unknown")
    removed = (-flow.diff()).fillna(0).astype(int)
    removed.columns = ["removed", "treated_removed", "comparison_removed"]
    return removed.assign(left=flow["left"])


def _notes(estimates: "pd.DataFrame") -> str:
    lines = ["worst_smd is the largest standardised difference left, before any regression."]
    if estimates["std_error"].notna().any():
        lines += ["Standard errors:"]
        for method, rows in estimates.groupby("inference", sort=False):
            lines.append(f"  {'; '.join(rows.index)}: {method}")
    cautions = [f"  {name}: {text}" for name, text in estimates["cautions"].items() if text]
    if cautions:
        lines += ["Cautions:", *cautions]
    return "\n".join(lines) + "\n"
