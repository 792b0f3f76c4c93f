"""``riverside sites``: each site's effect in a randomized trial."""

import argparse
import textwrap
import warnings
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from riverside.reports.cli.advice import report_in_flags
from riverside.reports.cli.arguments import (
    add_table_arguments,
    complete_rows,
    in_lines,
    read_columns,
    source_notes,
    with_rows_left_out,
)
from riverside.reports.cli.flags import add_shared, flag_of
from riverside.reports.cli.questions import (
    add_question_arguments,
    first_and_rest,
    labels_of,
    questions_of,
)
from riverside.reports.cli.reporting import (
    ALWAYS_WRITTEN,
    MOST_PRINTED,
    add_report_arguments,
    costs_of,
    print_finding,
    print_impacts,
    print_outcome,
    print_table,
    step,
    write_report,
)
from riverside.reports.cli.study_file import write_study

if TYPE_CHECKING:
    import pandas as pd

    from riverside.models import Fit
    from riverside.reports.cli.output import Draft
    from riverside.reports.page.report import Report

FAMILIES = {"tobit": "Tobit", "linear": "Linear", "probit": "Probit", "two-part": "TwoPart"}
MOST_VARYING = 8  # covariate terms, as in the paper; with more, the sites share their slopes
# The flags that only a model of the sites can use, with their defaults.
_OF_SITES: dict[str, Any] = {
    **dict.fromkeys(["group", "power", "lower", "upper", "varying", "smoothing"]),
    **{"site_covariates": [], "model": "auto", "pooling": "partial", "sampler": "nuts"},
}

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
  riverside sites quarters.csv --outcome earnings hours --treatment arm --control none \\
      --person id --period quarter --by sex --took-part enrolled --out results
"""


def add_parser(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser(
        "sites",
        help="the effects of a randomized trial, in all and at each site",
        description="Estimate the effects of a randomized trial, at each site and at the next.\n"
        "Prints the effects, and writes report.html and its tables as CSV.",
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add_table_arguments(parser)
    add = parser.add_argument
    add_shared(parser, "site", help="the site's column, or several that name it together")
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

    add_question_arguments(parser, trial=True)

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


def _check(args: argparse.Namespace) -> None:
    """Refuse flags that contradict each other, before the file is read."""
    given = [name for name in _OF_SITES if getattr(args, name) != _OF_SITES[name]]
    given += [name for name in ("cross_check", "save_fit") if getattr(args, name)]
    if given and not args.site:
        raise ValueError(f"{flag_of(given[0])} applies only with --site, as no model is fitted.")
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


def run(args: argparse.Namespace) -> None:
    first_and_rest(args)
    _check(args)
    labels = filter(None, [args.person, args.cluster])
    places = filter(None, [args.blocks, args.group])
    needed = [*args.site_covariates, *filter(None, [args.weights, args.took_part])]
    names = [args.outcome, args.treatment, *args.covariates, *needed]
    randomized = read_columns(args, names, labels, places)
    filled = complete_rows(args, randomized, needed, trial=True)
    data, args.covariates, costs = filled.table, filled.covariates, costs_of(args)
    randomized = _with_filling(randomized, data)

    from riverside.reports.cli.output import publishing
    from riverside.runtime.compiled import fewer_collections

    with fewer_collections(), publishing(args.out, (args.file,)) as draft, in_lines(args, data):
        draft.require_free(*ALWAYS_WRITTEN)  # before the fit, not after
        asked: dict[str, Any] = {
            "questions": questions_of(args, data, args.treatment, trial=True),
            "labels": labels_of(args, data),
            "notes": source_notes(args, data),
        }
        asked["labels"].require_known(data)
        asked["questions"].require_columns(data, args.outcome, args.treatment)
        asked |= {"filled": filled, "costs": costs, "min_cell": args.min_cell}
        if args.site:
            report = _with_sites(args, data, randomized, draft, asked)
        else:
            report = _without_sites(args, data, randomized, asked)
        report = with_rows_left_out(report_in_flags(report, args), args, randomized, data)
        write_report(report, draft, args.export)
        write_study(args, draft)

    print_finding(report)
    print_impacts(report, always=not args.site)
    if args.site:
        print(f"Effect of {args.treatment} on {args.outcome}, with 95% intervals")
        print(textwrap.fill(report.settings["Why this model"], 100))
        _print_effects(report)
    if args.group:
        print(f"Each site predicted without its {args.group}")
        columns = ["group", "effect", "lower", "upper", "experimental", "covered", "outside"]
        print_table(report.tables["leave_out"], [*columns, "reliable"])
    print_outcome(report, draft)


def _with_filling(randomized: "pd.DataFrame", data: "pd.DataFrame") -> "pd.DataFrame":
    """Everyone who was randomized, with the analysed rows as they were analysed."""
    import pandas as pd

    lost = randomized.drop(index=data.index)
    whole = pd.concat([data, lost]).loc[randomized.index] if len(lost) else data.copy(deep=False)
    whole.attrs = randomized.attrs
    return whole


def _design(args: argparse.Namespace, *more: str) -> dict[str, Any]:
    names = ("person", "cluster", "blocks", "weights", "independent", *more)
    used = [args.outcome, args.treatment, args.site, *args.covariates, *args.site_covariates]
    used += [args.person, args.cluster, args.blocks, args.weights]
    real = [args.site if name in args.site_columns else name for name in args.real]
    return {name: getattr(args, name) for name in names} | {"real": [n for n in real if n in used]}


def _without_sites(
    args: argparse.Namespace, data: "pd.DataFrame", randomized: "pd.DataFrame", asked: dict
) -> "Report":
    from riverside.reports.cli.other_columns import with_suspects
    from riverside.reports.trial.report import trial_report
    from riverside.reports.trial.study import RandomizedStudy

    design = _design(args, "treatment", "outcome", "covariates")
    if (wider := with_suspects(args, data, None)) is not data:
        RandomizedStudy(wider, **design)  # for its check of the design
    return trial_report(RandomizedStudy(data, randomized=randomized, **design), **asked)


def _with_sites(
    args: argparse.Namespace,
    data: "pd.DataFrame",
    randomized: "pd.DataFrame",
    draft: "Draft",
    asked: dict,
) -> "Report":
    step("Fitting the model")
    fit, asked["notes"]["Why this model"] = _fit(args, data)
    if args.save_fit:  # it may be refused, so it goes before the slow report
        fit.save(draft.file("fit.nc"), min_cell=args.min_cell)

    from riverside.reports.trial.report import site_report

    step("Making the report" if args.quick else "Fitting rivals and folds (--quick skips this)")
    options = {name: getattr(args, name) for name in ("group", "quick", "cross_check")}
    return site_report(fit, randomized=randomized, **asked, **options)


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
    shared = _design(args, "site_covariates", "varying", "pooling")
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
