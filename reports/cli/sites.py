"""``riverside sites``: each site's effect in a randomized trial."""

import argparse
import textwrap
import warnings
from dataclasses import replace
from typing import TYPE_CHECKING

from riverside.reports.cli.advice import report_in_flags
from riverside.reports.cli.arguments import (
    add_table_arguments,
    complete_rows,
    in_lines,
    read_columns,
    source_notes,
    with_rows_left_out,
)
from riverside.reports.cli.flags import add_shared
from riverside.reports.cli.reporting import (
    ALWAYS_WRITTEN,
    add_report_arguments,
    costs_of,
    print_finding,
    print_outcome,
    print_table,
    step,
    write_report,
)

if TYPE_CHECKING:
    import pandas as pd

    from riverside.models import Fit
    from riverside.reports.page.report import Report

FAMILIES = {"tobit": "Tobit", "linear": "Linear", "probit": "Probit", "two-part": "TwoPart"}
MOST_PRINTED = 60  # sites; more would push the finding off the screen
MOST_VARYING = 8  # covariate terms, as in the paper; with more, the sites share their slopes

EXAMPLES = """\
examples:
  riverside sites trial.csv --outcome earnings --treatment treated --site office \\
      --covariates age grade --out results
  riverside sites panel.dta --outcome earnings --treatment treated --site office \\
      --covariates age quarter --person id --group county --out results
  riverside sites trial.csv --outcome earnings --treatment treated --site office \\
      --quick --cost 2500 --years 5 --discount 0.03 --export latex --out results
  riverside sites pupils.csv --outcome score --treatment treated --site school \\
      --cluster classroom --blocks grade --weights weight --drop-missing --out results
"""


def add_parser(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser(
        "sites",
        help="each site's effect in a randomized trial",
        description="Estimate each site's effect in a randomized trial, and at the next site.\n"
        "Prints the effects, and writes report.html and its tables as CSV.",
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add_table_arguments(parser)
    add = parser.add_argument
    add_shared(parser, "site", required=True, help="the site's column")
    add_shared(parser, "site_covariates")
    add("--group", metavar="COLUMN", help="predict each site without its whole group")
    add("--quick", action="store_true", help="skip the rival models and leaving sites out")
    add("--cross-check", action="store_true", help="also hold NUTS against the Gibbs sampler")
    add("--save-fit", action="store_true", help="also write fit.nc, for load_fit or ArviZ")

    design = parser.add_argument_group("the design")
    add_shared(design, "person", "cluster")
    design.add_argument("--blocks", metavar="COLUMN", help="the groups that each had a lottery")
    design.add_argument("--weights", metavar="COLUMN", help="sampling or nonresponse weights")
    add_shared(design, "independent")

    add = parser.add_argument_group("the model").add_argument
    add(
        "--model",
        choices=["auto", *FAMILIES],
        default="auto",
        help="auto (the default) takes the family that fits best, or the linear model if none does",
    )
    add("--power", type=float, help="fit the Tobit to this power of the outcome, such as 0.5")
    add("--lower", type=float, help="the Tobit's censoring point (default 0)")
    add("--upper", type=float, help="the value at which the outcome is top-coded")
    add(
        "--varying",
        nargs="*",
        metavar="COLUMN",
        help="the covariates whose slopes differ by site (default: all, unless they make over "
        f"{MOST_VARYING} terms, and then none)",
    )
    add("--pooling", choices=["partial", "complete", "none"], default="partial")
    add("--smoothing", type=float, help="use the paper's Wishart prior, with this smoothing")

    sampler = parser.add_argument_group("the sampler")
    add = sampler.add_argument
    add(
        "--sampler",
        choices=["nuts", "gibbs", "pymc"],
        default="nuts",
        help="gibbs fits the Tobit; pymc is slow",
    )
    add("--draws", type=int, default=1000, help="for each chain (default 1000)")
    add("--tune", type=int, default=400, help="warm-up draws (default 400)")
    add("--chains", type=int, default=4, help="(default 4)")
    add("--target-accept", type=float, help="for NUTS: nearer 1 removes divergences")
    add("--thin", type=int, help="for Gibbs: sweeps for each draw")
    add_shared(sampler, "seed")
    add_shared(sampler, "jobs", default=-1, help="threads (default: every core)")
    add_report_arguments(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    if args.model not in ("auto", "tobit") and _shape(args):
        raise ValueError(
            f"--power, --lower and --upper apply to the Tobit, not to --model {args.model}."
        )
    if args.pooling != "partial" and args.smoothing is not None:
        raise ValueError("--smoothing applies only to partial pooling.")
    if args.pooling == "complete" and args.varying is not None:
        raise ValueError("Under --pooling complete nothing differs by site: leave out --varying.")
    if args.pooling == "none" and args.group:
        raise ValueError("--group predicts sites from others, which --pooling none cannot do.")
    labels = filter(None, [args.person, args.cluster])
    places = filter(None, [args.site, args.blocks, args.group])
    names = [args.outcome, args.treatment, *args.covariates, *args.site_covariates]
    names += [args.weights] if args.weights else []
    randomized = read_columns(args, names, labels, places)
    data = complete_rows(args, randomized)
    costs = costs_of(args)

    from riverside.reports.cli.output import publishing
    from riverside.runtime.compiled import fewer_collections

    with fewer_collections(), publishing(args.out, (args.file,)) as draft:
        draft.require_free(*ALWAYS_WRITTEN)  # before the fit, not after
        step("Fitting the model")
        with in_lines(args, data):
            fit, reason = _fit(args, data)
        if args.save_fit:  # it may be refused, so it goes before the slow report
            fit.save(draft.file("fit.nc"), min_cell=args.min_cell)

        from riverside.reports.trial.report import site_report

        step("Making the report" if args.quick else "Fitting rivals and folds (--quick skips this)")
        notes = source_notes(args, data) | {"Why this model": reason}
        options = {
            name: getattr(args, name) for name in ("group", "quick", "cross_check", "min_cell")
        }
        report = site_report(fit, costs=costs, notes=notes, randomized=randomized, **options)
        report = with_rows_left_out(report_in_flags(report, args), args, randomized, data)
        write_report(report, draft, args.export)

    print_finding(report)
    print(f"Effect of {args.treatment} on {args.outcome}, with 95% intervals")
    print(textwrap.fill(reason, 100))
    _print_effects(report)
    if args.group:
        print(f"Each site predicted without its {args.group}")
        columns = ["group", "effect", "lower", "upper", "experimental", "covered", "outside"]
        print_table(report.tables["leave_out"], [*columns, "reliable"])
    print_outcome(report, draft)


def _print_effects(report: "Report") -> None:
    table = report.tables["effects"]
    if not table["reliable"].all():
        print("A check failed, so this table is not reliable.")
    if len(table) > MOST_PRINTED + 1:
        print(f"The {len(table) - 1:,} sites are in estimates.csv.")
        table = table.tail(1)
    columns = ["people", "treated", "control", "effect", "lower", "upper", "prob_positive"]
    print_table(table, [*columns, "experimental", "experimental_se"])


def _shape(args: argparse.Namespace) -> dict[str, float]:
    given = {name: getattr(args, name) for name in ("power", "lower", "upper")}
    return {name: value for name, value in given.items() if value is not None}


def _fit(args: argparse.Namespace, data: "pd.DataFrame") -> tuple["Fit", str]:
    """The fit, and a sentence on which model it is and why."""
    from riverside import models
    from riverside.models.inputs.formula import sum_of
    from riverside.reports.cli.other_columns import with_suspects

    formula = f"{sum_of([args.outcome])} ~ {sum_of(args.covariates)}"
    prior: models.LKJ | models.Wishart = models.LKJ()
    if args.smoothing is not None or args.sampler == "gibbs":
        prior = models.Wishart(1.0 if args.smoothing is None else args.smoothing)
    design = ("person", "cluster", "blocks", "weights", "independent")
    shared = {
        name: getattr(args, name) for name in ("site_covariates", "varying", "pooling", *design)
    }
    shared["real"] = [name for name in args.real if name != args.group or name == args.site]
    kind = getattr(models, f"Hierarchical{FAMILIES.get(args.model, 'Tobit')}")
    model = kind(formula, args.treatment, args.site, prior=prior, **shared, **_shape(args))
    if (wider := with_suspects(args, data, args.site)) is not data:
        model.read(wider)  # for its check of the design; the fit never sees those columns
    records = model.checked(data)
    if args.group:  # a grouping that cannot be left out fails before the fit, not after
        if records.trial.assigned_sites:
            raise ValueError("--group predicts sites' effects, but whole sites were assigned.")
        records.groups(args.group)
    terms, note = len(records.encoding.terms.names) - 1, ""
    if args.varying is None and terms > MOST_VARYING and args.sampler != "gibbs":
        model = replace(model, varying=())
        note = f" The covariates make {terms:,} terms, so the sites share their slopes."

    names = ("sampler", "draws", "tune", "chains", "target_accept", "thin")
    options = {name: getattr(args, name) for name in names}
    options |= {"random_state": args.seed, "n_jobs": args.jobs}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", models.FitWarning)  # printed under the table
        if args.model == "auto" and args.power is None and args.sampler != "gibbs":
            fit, choice = models.fit_chosen(model, records, **options)
            return fit, choice.reason + note
        return model.fit(records, **options), f"The {model.name} was asked for.{note}"
