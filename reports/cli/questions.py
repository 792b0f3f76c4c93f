"""The flags that ask more than one effect, or word the report, and what they come to."""

import argparse
from typing import TYPE_CHECKING, Any

from riverside.reports.cli.flags import COLUMNS

if TYPE_CHECKING:
    import pandas as pd

    from riverside.reports import Labels, Questions


def add_question_arguments(parser: argparse.ArgumentParser, trial: bool = False) -> None:
    add = parser.add_argument_group("further questions").add_argument
    service = "" if trial else "; or a service, which only the treated have"
    add("--by", **COLUMNS, help=f"traits that make subgroups, such as sex{service}")
    if trial:
        add("--period", metavar="COLUMN", help="for an effect in each period; needs --person")
        add("--took-part", metavar="COLUMN", help="for take-up, and the effect on compliers")
    add = parser.add_argument_group("the report's words").add_argument
    pairs: dict[str, Any] = {"metavar": "COLUMN=TEXT", "nargs": "+", "type": _pair, "default": []}
    add("--title", metavar="TEXT", help="without one, the page is headed by its finding")
    add("--labels", **pairs, help="such as earny4=earnings, or female:1=women for one value")
    add("--units", **pairs, help="such as 'earny4=$ a week'; share and %% give percentage points")


def _pair(text: str) -> tuple[str, str]:
    column, equals, words = text.partition("=")
    if not (column and equals and words):
        raise argparse.ArgumentTypeError(f"must be COLUMN=TEXT, not {text!r}")
    return column, words


def arms_column(args: argparse.Namespace) -> str:
    """Where a table keeps each treated person's own label, if the treatment has several."""
    return f"{args.treatment} arm"


def labels_of(args: argparse.Namespace, table: "pd.DataFrame") -> "Labels":
    from riverside.reports.page.labels import Labels

    names = dict(args.labels)
    if "treatment" in args and arms_column(args) in table:
        own = {key: text for key, text in names.items() if key.startswith(f"{args.treatment}:")}
        names |= {key.replace(args.treatment, arms_column(args), 1): own[key] for key in own}
    return Labels(names, dict(args.units), args.title)


def questions_of(
    args: argparse.Namespace, table: "pd.DataFrame", treatment: str, trial: bool = False
) -> "Questions":
    """Outside a trial, a column of ``--by`` that only the treated have holds their services."""
    from riverside.data.arms import is_service
    from riverside.data.checks import as_treatment, examples
    from riverside.reports.impacts.questions import Questions

    treated, by = as_treatment(table[treatment]), list(dict.fromkeys(args.by))
    arms = [] if trial else [name for name in by if is_service(table[name], treated)]
    arms += [arms_column(args)] if "treatment" in args and arms_column(args) in table else []
    if len(arms) > 1:
        raise ValueError(f"Only one column can give the arms or services, not {examples(arms)}.")
    baselines = [*getattr(args, "baselines", ()), *[None] * len(args.outcomes)]
    return Questions(
        outcomes=dict(zip(args.outcomes, baselines, strict=False)),
        arms=arms[0] if arms else None,
        by=[name for name in by if name not in arms],
        period=getattr(args, "period", None),
        took_part=getattr(args, "took_part", None),
        real=getattr(args, "real", ()),
    )


def first_and_rest(args: argparse.Namespace) -> None:
    """Set the primary outcome and its baseline apart, and give a site of several columns a name."""
    from riverside.data.joining import JOINT

    if len(set(args.outcome)) < len(args.outcome):
        raise ValueError("--outcome names a column twice.")
    if "baseline" in args:
        if len(args.baseline or ()) > len(args.outcome):
            raise ValueError("--baseline takes one column for each outcome at most, in order.")
        args.baseline, *args.baselines = args.baseline or [None]
    if "treatment" in args:
        args.outcome, *args.outcomes = args.outcome
    else:  # earnings are the primary outcome
        args.outcomes = args.outcome
    args.site_columns, args.site = args.site or [], JOINT.join(args.site or []) or None
