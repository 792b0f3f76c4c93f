"""The one gate between a report's numbers and its readers.

`Outline.sections` passes every table through `Disclosure.screen` before it is shown, exported,
printed or drawn. A rule finds its rows by the names of the table's index, and blanks every column
that it does not spare. So a new table or column is covered without being told.
"""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from riverside.data.checks import examples

if TYPE_CHECKING:
    from riverside.models.results.small_sites import SmallSites

type Where = Mapping[str, Hashable]  # labels that hold for all rows, and so are not in the index

# Index levels that do not divide people into cells. Any other needs a rule, if only an empty one.
NO_CELLS = {"across", "arm", "covariate", "draw", "estimator", "method", "model", "period"}
NO_CELLS |= {"statistic", "test", "variable"}
NO_CELLS |= {"bar"}  # of a histogram, which merges its own small ones
# Counts of rows that were read or set aside. They tell nothing of anyone, and must not be silent.
TALLIES = {"count", "kind", "reason", "step"}

_LABELS = ("reliable", "sites_differ", "group", "method", "n_dropped", "cautions")
_EFFECT = ["effect", "lower", "upper", "sd", "prob_positive", "prob_best", "prob_pays"]
_EFFECT += [f"{x}{end}" for x in ("rank", "npv", "irr") for end in ("", "_lower", "_upper")]
# The arms' means, and what would give them away together with the effect.
_MEANS = ("treated", "control", "ratio", "points", "through_rate", "through_amount")
MEANS = tuple(f"{name}{end}" for name in _MEANS for end in ("", "_lower", "_upper"))


@dataclass(frozen=True)
class Rule:
    """Withhold these ``rows`` of any table whose index has their names."""

    rows: pd.Index
    reason: str = ""  # for the reader
    spared: Collection[str] = _LABELS
    only: Collection[str] | None = None  # if given, no other column is withheld

    def cells(self, labels: pd.DataFrame, columns: pd.Index) -> np.ndarray:
        if self.rows.empty or not set(self.rows.names) <= set(labels):
            return np.zeros((len(labels), len(columns)), dtype=bool)
        wanted = set(self.rows.to_frame().itertuples(index=False))
        rows = [row in wanted for row in labels[self.rows.names].itertuples(index=False)]
        chosen = ~columns.isin(self.spared) if self.only is None else columns.isin(self.only)
        return np.outer(rows, chosen).astype(bool)


@dataclass(frozen=True)
class Disclosure:
    """What one report withholds, so that nothing in it rests on fewer than ``min_cell`` people."""

    min_cell: int
    rules: Sequence[Rule]

    def hidden(self, table: pd.DataFrame, where: Where | None = None) -> pd.DataFrame:
        """Which cells are withheld."""
        known = NO_CELLS | TALLIES | {name for rule in self.rules for name in rule.rows.names}
        if unknown := set(table.index.names) - known:
            raise NotImplementedError(f"No rule says how many people are in each of {unknown}.")
        labels = table.index.to_frame(index=False).assign(**(where or {}))
        cells = np.zeros(table.shape, dtype=bool)
        for rule in self.rules:
            cells |= rule.cells(labels, table.columns)
        return pd.DataFrame(cells, table.index, table.columns)

    def screen(self, table: pd.DataFrame, where: Where | None = None) -> pd.DataFrame:
        """The table, with its withheld cells missing."""
        hidden = self.hidden(table, where)
        nullable = {"i": "Int64", "b": "boolean"}
        kinds = table.dtypes[hidden.any()].map(lambda kind: nullable.get(kind.kind, kind))
        return table.astype(kinds.to_dict()).mask(hidden)

    def withholds(self, column: str, **labels: Hashable) -> bool:
        """Whether a cell is withheld, for a sentence that would quote it."""
        cell = pd.DataFrame([{**labels, column: 0}]).set_index(list(labels))
        return bool(self.hidden(cell).iat[0, 0])

    @property
    def notes(self) -> list[str]:
        """What was withheld, and why."""
        reasons = dict.fromkeys(
            rule.reason for rule in self.rules if rule.reason and len(rule.rows)
        )
        why = (
            f"These are withheld, because they rest on fewer than {self.min_cell} people in an "
            "arm, or would give such a figure by subtraction. Their people still count in the "
            "totals, unless it says otherwise."
        )
        return [why, *reasons] if reasons else []


def rows_named(level: str, labels: Collection[Hashable]) -> pd.Index:
    return pd.Index(list(labels), name=level, dtype=object, tupleize_cols=False)


def site_rules(noun: str, sites: pd.Index, small: "SmallSites") -> list[Rule]:
    """For a trial's sites or a study's areas, which the report calls by the ``noun``."""

    def at(chosen: np.ndarray) -> str:
        count = int(chosen.sum())
        which = noun if count == 1 else f"{noun}s" if count <= 8 else f"{count:,} {noun}s"
        return f"at the {which} {examples(sites[chosen], 8)}"

    rules = []
    for level in dict.fromkeys(["site", noun]):
        own, effect, means = (
            rows_named(level, sites[x]) for x in (small.own, small.effect, small.means & ~small.own)
        )
        rules += [
            Rule(own, f"The own estimate, size and means {at(small.own)}.", [*_LABELS, *_EFFECT]),
            Rule(effect, f"The model's effect {at(small.effect)}."),
            Rule(means, f"The arms' means {at(small.means & ~small.own)}.", only=MEANS),
        ]
    return rules
