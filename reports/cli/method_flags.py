"""From the flags of ``match`` and ``wages`` to their estimators."""

import argparse
from typing import TYPE_CHECKING, Any

from riverside.reports.cli.flags import add_shared
from riverside.reports.matching.methods import METHODS, build

if TYPE_CHECKING:
    from riverside.estimators import Estimator

WHOM = {"att": "the treated", "atu": "the untreated", "ate": "everyone", "ato": "the overlap"}
LARGE_SAMPLE = 30_000  # from here, a bootstrap is long enough to repay starting processes
# By flag: the parameter that it sets. The scores go to the study instead.
_PARAMETERS = {
    "neighbors": "n_neighbors",
    "exact": "exact",
    "caliper": "caliper",
    "bandwidth": "bandwidth",
    "adjust": "adjust",
    "support": "support",
    "stepwise": "propensity",
    "scores": "propensity",
}


def add_method_arguments(matching: Any) -> None:
    add = matching.add_argument
    add_shared(matching, "methods", "lead", "weights")
    add(
        "--estimand",
        choices=list(WHOM),
        default="att",
        help="the effect on the treated (default), the untreated, everyone, or the overlap",
    )
    add("--neighbors", metavar="K", type=int, help="matches for each treated person (default: 1)")
    add("--exact", metavar="COLUMN", nargs="+", help="columns on which neighbours must agree")
    add("--caliper", metavar="P", type=float, help="the largest gap in probability for a match")
    add("--bandwidth", metavar="P", type=float, help="the kernel's half-width in probability")
    add("--adjust", action="store_const", const=True, help="regression-adjust the score methods")
    add(
        "--support",
        choices=["treated", "controls", "both"],
        help="drop this group's people whose scores lie outside the other group's range",
    )
    add("--stepwise", action="store_const", const=True, help="add interactions to the logit")
    add("--scores", metavar="COLUMN", help="your own propensity scores")
    add(
        "--inference",
        choices=["auto", "bootstrap", "none"],
        default="auto",
        help="auto picks a valid method for each estimator (default)",
    )


def chosen_estimators(args: argparse.Namespace) -> "dict[str, tuple[str, Estimator]]":
    """By method: its estimator, and a label that names the flags that apply to it."""
    from riverside.estimators import StepwiseLogit

    chosen = {method: build(method) for method in args.methods or _usual(args.estimand)}
    if args.lead and args.lead not in chosen:
        raise ValueError(f"--lead {args.lead} must be among the --methods.")
    for flag, parameter in _PARAMETERS.items():
        if (value := getattr(args, flag)) is None:
            continue
        takers = [method for method in METHODS if _takes(build(method)[1], flag)]
        if chosen.keys().isdisjoint(takers):
            raise ValueError(f"--{flag} applies only to the methods {', '.join(takers)}.")
        if flag == "scores":
            continue
        remark = flag if isinstance(value, bool | list) else f"{flag} {value}"
        for method in chosen.keys() & takers:
            label, estimator = chosen[method]
            estimator.set_params(**{parameter: StepwiseLogit() if flag == "stepwise" else value})
            chosen[method] = f"{label}, {remark}", estimator
    inference = None if args.inference == "none" else args.inference
    for _, estimator in chosen.values():
        estimator.set_params(estimand=args.estimand, inference=inference)
    if args.replicates is not None:
        resampling = [estimator for _, estimator in chosen.values() if estimator.bootstraps()]
        if not resampling:
            raise ValueError("--replicates does not apply, as none of the methods bootstraps.")
        for estimator in resampling:
            estimator.set_params(n_bootstrap=args.replicates).check_settings()
    return chosen


def lead_of(chosen: "dict[str, tuple[str, Estimator]]", args: argparse.Namespace) -> str | None:
    return chosen[args.lead][0] if args.lead else None


def with_jobs(
    chosen: "dict[str, tuple[str, Estimator]]", jobs: int | None, people: int
) -> "dict[str, Estimator]":
    """The estimators by label, on the cores asked for, or on all for a large sample."""
    if jobs is None and people >= LARGE_SAMPLE:
        jobs = -1
    return {label: estimator.set_params(n_jobs=jobs) for label, estimator in chosen.values()}


def _usual(estimand: str) -> list[str]:
    if estimand == "ato":
        return ["weighting"]
    # Without replacement, the larger group cannot all be matched.
    return [
        name
        for name, (_, _, own) in METHODS.items()
        if estimand != "ate" or own.get("replace", True)
    ]


def _takes(estimator: "Estimator", flag: str) -> bool:
    parameters = estimator.get_params()
    if flag == "caliper" and "propensity" not in parameters:  # the flag is a gap in probability
        return False
    return _PARAMETERS[flag] in parameters and not (flag == "adjust" and estimator.adjust)
