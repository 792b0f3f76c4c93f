"""The library's advice, which names Python's arguments, in terms of a command's flags."""

import argparse
import ast
import re
import shlex
from dataclasses import replace
from typing import TYPE_CHECKING

from riverside.reports.cli.flags import flag_of

if TYPE_CHECKING:
    from riverside.reports.page.blocks import Block
    from riverside.reports.page.report import Report

# Where a flag has another name than the argument.
_FLAG_NAMES = {"n_bootstrap": "replicates", "n_neighbors": "neighbors", "n_jobs": "jobs"}
_COLUMN_VALUED = ("by", "person", "cluster", "blocks", "weights")
_PHRASES = {
    "prior=Wishart()": "--smoothing 1",
    "average_effect()": "the average effect",
    "Leave out person.": "Leave out --person.",
    "HierarchicalLinear": "--model linear",
    "another power": "another --power",
    "prior=Wishart(smoothing=1e-4)": "--smoothing 1e-4",
    "Raise target_accept": "Raise --target-accept",
    "Raise tune and draws": "Raise --tune and --draws",
    "Raise draws": "Raise --draws",
    " or thin.": " or --thin.",
    "fewer site_covariates": "fewer --site-covariates",
    "needs replace=True": "does not go with the method pairs",
    "a propensity model or scores": "--stepwise or --scores",
    "windows= (--pre and --post)": "--pre and --post",
    "(see drop_unknown)": "(see --drop-unknown)",
    "drop_missing=True (--drop-missing)": "--drop-missing",
    "Columns(missing_as_level=...) (--missing-as-level)": "--missing-as-level",
    "None, or --no-age,": "--no-age",
    "None, or --no-education,": "--no-education",
    "(header_row, or --header-row on the command line)": "with --header-row",
    "decimal='.' or ',' (--decimal on the command line)": "--decimal . or --decimal ,",
    "pass decimal=','": "pass --decimal ,",
    " (--ids on the command line)": "",
    "Say which with choose_arms(treated=...)": "Say which with --treated or --control",
    "choose_arms(treated=..., control=...)": "--treated and --control",
    "Set day_first to True or False (--day-first or --month-first on the command line)": (
        "Give --day-first or --month-first"
    ),
}
_QUOTED = r"""(?:'(?:\\.|[^'\\])*'|"[^"]*")"""
_LIST = rf"\[(?:{_QUOTED}|[-\d.,\ ])*\]"
_ADVICE = re.compile(
    rf"""
    (?<![\w=])(?:{_QUOTED}|“[^”]*”)                     # a user's name, which is always quoted
    | (?P<phrase>{"|".join(map(re.escape, _PHRASES))})
    | read\ the\ file\ with\ missing=(?P<marks>\{{{_QUOTED}:\ {_LIST}\}})
    | (?P<listing>real|numeric)=(?P<columns>{_LIST})
    | (?P<python_half>Columns\(\w+=[^)]*\)\ or\ )       # before the same advice as a flag
    | (?<![\w/-])(?P<name>\w+)=
      (?P<value>{_QUOTED}|None|True|-?\d+|\([-\d, ]+\)|(?=[\s.,]))
    | (?:^|(?<=:\ ))(?P<subject>\w+)(?=\ must\ |\ does\ not\ apply|\ counts\ from)
    """,
    re.VERBOSE,
)


def in_flags(message: str, args: argparse.Namespace) -> str:
    """``pooling='none'`` becomes ``--pooling none``, and so on. Quoted names stay as they are."""

    def reword(found: re.Match[str]) -> str:
        if found["phrase"] or found["python_half"]:
            return _PHRASES.get(found[0], "")
        if found["marks"]:
            ((column, marks),) = ast.literal_eval(found["marks"]).items()
            prefix = f"{column}=" if "missing_in" in args else ""
            return f"add --missing {shlex.join(f'{prefix}{mark}' for mark in marks)}"
        if found["listing"]:
            flag = f"--{found['listing']} {shlex.join(ast.literal_eval(found['columns']))}"
            return flag if found["listing"] in args else found[0]
        argument = found["name"] or found["subject"] or ""
        name = _FLAG_NAMES.get(argument, argument)
        if found["subject"]:  # of a sentence on a number that was given
            return (
                flag_of(name) if isinstance(vars(args).get(name), int | float | list) else found[0]
            )
        if not name:
            return found[0]
        value = found["value"]
        if name in _COLUMN_VALUED and value.startswith(("'", '"')):
            value = shlex.quote(ast.literal_eval(value))
        elif value == "True":
            if not isinstance(vars(args).get(name), bool):
                return found[0]
            value = ""
        else:
            value = re.sub("['(),]", "", value).lower()
        flag = f"{flag_of(name)} {value}".strip()
        return flag if name in args else found[0]

    return _ADVICE.sub(reword, message)


def report_in_flags(report: "Report", args: argparse.Namespace) -> "Report":
    """Reword where a report quotes the library: its checks, its gaps, and any ``problem``."""
    from riverside.reports.page.blocks import Table

    def reword(block: "Block") -> "Block":
        if not (isinstance(block, Table) and "problem" in block.numbers):
            return block
        problems = block.numbers["problem"].map(lambda text: in_flags(text, args), "ignore")
        return replace(block, numbers=block.numbers.assign(problem=problems))

    settings = dict(report.settings)
    for label in settings.keys() & {"Not made", "Notes on the sample"}:
        settings[label] = in_flags(settings[label], args)
    return replace(
        report,
        checks=[replace(check, text=in_flags(check.text, args)) for check in report.checks],
        sections=[replace(s, blocks=list(map(reword, s.blocks))) for s in report.sections],
        settings=settings,
    )
