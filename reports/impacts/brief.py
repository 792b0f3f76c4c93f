"""What the shared sections are written from, and the words that they have in common."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from riverside.data.missing import Filled
from riverside.reports.impacts.cells import Cell
from riverside.reports.impacts.questions import WHOLE, Questions
from riverside.reports.impacts.results import Impacts, labelled
from riverside.reports.page.blocks import INTERVAL, Headings, Table
from riverside.reports.page.disclosure import Rule
from riverside.reports.page.labels import Labels, capital, quoted

if TYPE_CHECKING:
    from riverside.models import CostBenefit

CLEAR = 0.05  # the adjusted p-value under which the opening page calls something clear
STANDARD: Headings = {
    "control_mean": "Control mean",
    **INTERVAL,
    "std_error": "Std. error",
    "effect_size": "Effect size",
    "p_value": "p-value",
    "p_adjusted": "Adjusted p",
    "people": "People",
}
_WHOLE = {"arm": "All", "group": "Everyone", "period": "All", "site": "All sites"}


@dataclass(frozen=True, kw_only=True)
class Brief:
    """One report's impacts, once they are screened by its ``rules``, and how to speak of them."""

    impacts: Impacts
    rules: list[Rule]
    questions: Questions
    labels: Labels
    treatment: str
    randomized: bool
    methods: Sequence[str]  # sentences on the design and the estimator
    costs: "CostBenefit | None"
    lacking: pd.DataFrame | None  # which rows' covariates were filled in
    during: str = ""  # the period of the outcome, as words to follow its name

    @property
    def outcome(self) -> str:
        return self.impacts.outcomes[0]

    @property
    def values_path(self) -> bool:
        """Whether the costs are set against the periods. A failed trial is valued at its bounds."""
        failed = self.randomized and not self.impacts.cells[Cell(self.outcome)].reliable
        return self.costs is not None and bool(self.impacts.paths) and not failed

    def rows(self, whole: Collection[str] = (), divided: Collection[str] = ()) -> pd.DataFrame:
        """The impacts in which some levels are the ``whole``, and others are not."""
        return select(self.impacts.table, whole, divided)

    def table(self, name: str, caption: str, numbers: pd.DataFrame, headings: Headings) -> Table:
        """With its labels in words. A level that is the whole in every row is not shown."""
        index = numbers.index
        levels = [
            level
            for level in index.names
            if (index.get_level_values(level) != WHOLE).any()
            and (level != "outcome" or len(index.unique(level)) > 1)
        ] or index.names[:1]
        words = [
            [self.heading(level, x) for x in index.get_level_values(level)] for level in levels
        ]
        names = {"period": self.period_noun, "arm": self.arm_noun, "by": "groups of"}
        rows = labelled(zip(*words, strict=True), [names.get(level, level) for level in levels])
        if "outcome" in index.names and "outcome" not in levels:
            caption = f"{self.labels.heading(index.get_level_values('outcome')[0])}. {caption}"
        if not numbers["reliable"][numbers.iloc[:, 0].notna()].all():
            headings = {**headings, "reliable": "Reliable"}
        return Table(name, caption, numbers, headings, rows=rows)

    @property
    def period_noun(self) -> str:
        noun = self.impacts.timeline.noun
        return self.labels.names.get(noun, noun)

    @property
    def arm_noun(self) -> str:
        return "arm" if self.randomized else "service"

    def heading(self, level: str, label: Hashable) -> str:
        """A label of a table's index, for a row or a panel."""
        if level in ("outcome", "by"):
            return self.labels.heading(label)
        if label == WHOLE or level == "site":
            return _WHOLE[level] if label == WHOLE else str(label)
        if level == "group":
            column, value = self.impacts.groups[label]
            return capital(self.labels.value(column, value) or "") or (
                f"{self.labels.heading(column)}: {value}"
            )
        source = self.impacts.timeline.noun if level == "period" else self.questions.arms
        return capital(self.labels.value(source, label) or "") or str(label)

    def arm(self, arm: Hashable) -> str:
        return self.labels.value(self.questions.arms, arm) or quoted(arm)

    def size(self, outcome: str, row: pd.Series, signed: bool = False) -> str:
        """An effect with its unit."""
        unit = self.labels.unit(outcome)
        return f"{unit.amount(row)(row['effect'] if signed else abs(row['effect']))}{unit.after}"


def gaps_of(filled: Filled | None, table: pd.DataFrame) -> pd.DataFrame | None:
    """`Brief.lacking`, for the study of this ``table``."""
    if filled is None or filled.gaps.empty:
        return None
    if not filled.gaps.index.equals(table.index):
        raise ValueError("filled must hold the rows that were analysed, in the same order.")
    return filled.gaps


def select(
    table: pd.DataFrame, whole: Collection[str] = (), divided: Collection[str] = ()
) -> pd.DataFrame:
    chosen = np.ones(len(table), dtype=bool)
    for level in (*whole, *divided):
        chosen &= (table.index.get_level_values(level) == WHOLE) == (level in whole)
    return table[chosen]


def of_outcome(table: pd.DataFrame, outcome: str) -> pd.DataFrame:
    return table[table.index.get_level_values("outcome") == outcome]


def usable(table: pd.DataFrame) -> pd.DataFrame:
    """The rows that the opening page may speak of."""
    return table[table["reliable"].astype(bool) & table["p_value"].notna()]


def clear(table: pd.DataFrame) -> pd.DataFrame:
    table = usable(table)
    return table[table["p_adjusted"] < CLEAR]
