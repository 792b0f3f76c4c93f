"""The flags that several commands have, each declared once, and the rule for a repeated flag."""

import argparse
from pathlib import Path
from typing import Any

from riverside.reports.matching.methods import METHODS

COLUMNS: dict[str, Any] = {"metavar": "COLUMN", "nargs": "*", "default": []}
# The flags for reading a file, as `read_table` names them.
READING = ("sheet", "decimal", "encoding", "separator", "header_row")

PEOPLE_FILES = ("people.csv", "people_removed.csv", "people_to_check.csv")
_SHARED: dict[str, dict[str, Any]] = {
    "out": {"metavar": "DIR", "type": Path, "required": True, "help": "the folder for the results"},
    "covariates": COLUMNS | {"help": "columns to adjust for; text counts as categories"},
    "categorical": COLUMNS | {"help": "columns whose numbers are codes"},
    "numeric": COLUMNS | {"help": "quantities that have leading zeros or value labels"},
    "drop_missing": {"action": "store_true", "help": "leave out rows that lack a value in use"},
    "drop_missing_outcomes": {
        "action": "store_true",
        "help": "the same, but keep those who lack only a covariate",
    },
    "sheet": {"metavar": "NAME", "help": "the sheet, if a workbook has several"},
    "decimal": {"metavar": "MARK", "choices": [".", ","], "help": "'.' or ',', if ambiguous"},
    "encoding": {"metavar": "NAME", "help": "if not UTF-8, UTF-16 or Windows-1252"},
    "separator": {"metavar": "CHAR", "help": "if not a comma, semicolon, tab or bar"},
    "header_row": {"metavar": "N", "type": int, "help": "if the wrong row is taken"},
    "site": {
        "metavar": "COLUMN",
        "nargs": "+",
        "help": "also match within each area, then pool and rank them",
    },
    "site_covariates": COLUMNS | {"help": "columns whose means at a site predict its effect"},
    "cluster": {"metavar": "COLUMN", "help": "what was assigned whole, such as a classroom"},
    "weights": {"metavar": "COLUMN", "help": "sampling or nonresponse weights"},
    "balance_on": COLUMNS | {"help": "earlier traits to check for balance, but not to match on"},
    "lead": {"metavar": "NAME", "choices": METHODS, "help": "for the finding (default: augmented)"},
    "person": {"metavar": "ID", "help": "needed where people have several rows"},
    "independent": {"action": "store_true", "help": "look for no other grouping of the rows"},
    "methods": {
        "metavar": "NAME",
        "nargs": "+",
        "choices": METHODS,
        "help": f"any of {', '.join(METHODS)} (default: all)",
    },
    "replicates": {"metavar": "N", "type": int, "help": "bootstrap replicates (default: 200)"},
    "seed": {"metavar": "N", "type": int, "default": 0, "help": "for all chance (default: 0)"},
    "jobs": {"metavar": "N", "type": int, "help": "cores (default: all, for a large sample)"},
}


def add_shared(group: Any, *names: str, **changes: Any) -> None:
    """Add shared flags to a parser or a group, with any ``changes`` to their declarations."""
    for name in names:
        group.add_argument(flag_of(name), **_SHARED[name] | changes)


def flag_of(name: str) -> str:
    return f"--{name.replace('_', '-')}"


class Parser(argparse.ArgumentParser):
    """A repeated flag adds to its list, or else is refused. argparse would keep its last value."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.register("action", None, _Store)


class _Store(argparse.Action):
    def __call__(self, parser: Any, args: Any, values: Any, flag: str | None = None) -> None:
        given = vars(args).setdefault("given", {})
        if self.dest not in given:
            given[self.dest] = flag
            setattr(args, self.dest, self.const if self.nargs == 0 else values)
        elif self.nargs in ("+", "*"):
            setattr(args, self.dest, [*getattr(args, self.dest), *values])
        elif given[self.dest] == flag:
            raise ValueError(f"{flag} is given twice. Give it once.")
        else:
            raise ValueError(f"{flag} does not go with {given[self.dest]}.")
