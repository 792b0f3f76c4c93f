"""A study's impacts as tables: each effect, and what follows from several together."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from riverside.reports.impacts.cells import Cell, Found, Timeline, Uptake
from riverside.reports.impacts.estimate import FIGURES, Estimate, Joint
from riverside.reports.impacts.joint import band, equality, holm, step_down
from riverside.reports.impacts.questions import WHOLE
from riverside.reports.impacts.value import path_value
from riverside.runtime.display import card

if TYPE_CHECKING:
    from riverside.models import CostBenefit

COLUMNS = [*FIGURES, "p_adjusted", "people", "reliable"]  # of impacts.csv
_MORE = ["control_mean", "effect_size", "band_lower", "band_upper", "problem"]
_TAKE_UP = ["take_up_treated", "take_up_control", "take_up", "take_up_lower", "take_up_upper"]
_VALUE = [f"{name}{end}" for name in ("npv", "irr") for end in ("", "_lower", "_upper")]

type Pair = tuple[str, Hashable, Hashable]  # an outcome, an arm, and the arm that it is against


@dataclass(frozen=True, eq=False, repr=False)
class Impacts:
    """What `trial_impacts` and `match_impacts` return. Unlike a report, it withholds nothing."""

    cells: dict[Cell, Found]  # the headline first
    groups: dict[Hashable, tuple[str, Hashable]]  # each one's column and label
    timeline: Timeline = field(default_factory=Timeline)
    pairs: dict[Pair, Estimate | None] = field(default_factory=dict)
    uptake: dict[Cell, Uptake] = field(default_factory=dict)  # whose groups are sites

    @cached_property
    def table(self) -> pd.DataFrame:
        """By ``outcome``, ``arm``, ``group`` and ``period``, where ``all`` is the whole: the
        columns of ``impacts.csv``; ``control_mean``; ``effect_size``, in the control group's
        standard deviations; a period's ``band_lower`` and ``band_upper``; and any ``problem``."""
        rows = {cell: _row(found) for cell, found in self.cells.items()}
        families = defaultdict(list)
        for cell, found in self.cells.items():
            if (
                _is_test(found.estimate)
                and (cell.outcome, cell.period) not in self.timeline.matched
            ):
                kind = cell.arm != WHOLE, cell.group != WHOLE
                families[kind if cell.period == WHOLE else cell[:3]].append(cell)
        for members in families.values():
            joint = self.joint(members)
            for cell, p_value in zip(members, step_down(joint), strict=True):
                rows[cell]["p_adjusted"] = p_value
            if members[0].period != WHOLE:
                for cell, (lower, upper) in zip(members, band(joint), strict=True):
                    rows[cell] |= {"band_lower": lower, "band_upper": upper}
        return _frame(rows, Cell._fields, [*COLUMNS, *_MORE])

    @cached_property
    def differences(self) -> pd.DataFrame:
        """By ``outcome``, ``arm`` and ``by``: the test that the effect is the same in that column's
        ``groups``. Where they are two, ``effect`` is the second's less the first's."""
        members, rows = defaultdict(list), dict[tuple, dict[str, Any]]()
        for cell, found in self.cells.items():
            if cell.period == WHOLE and cell.group != WHOLE and _is_test(found.estimate):
                members[cell.outcome, cell.arm, self.groups[cell.group][0]].append(cell)
        for key, cells in members.items():
            if len(cells) > 1 and not np.isnan(p_value := equality(joint := self.joint(cells))):
                rows[key] = joint.sum([-1, 1]).figures if len(cells) == 2 else {"p_value": p_value}
                rows[key] |= {"groups": len(cells), "reliable": self._reliable(cells)}
        columns = [*FIGURES, "p_adjusted", "groups", "reliable"]
        table = _frame(rows, ["outcome", "arm", "by"], columns)
        return table.assign(p_adjusted=holm(table["p_value"].to_numpy(float)))

    @cached_property
    def contrasts(self) -> pd.DataFrame:
        """By ``outcome``, ``arm`` and ``against``: how much more one arm does than the other."""
        rows: dict[tuple, dict[str, Any]] = {}
        for pair, estimate in self.pairs.items():
            reliable = estimate is not None and self._reliable(sides_of(pair))
            rows[pair] = {**(estimate.figures if estimate else {}), "reliable": reliable}
        if tested := {pair: each for pair, each in self.pairs.items() if each and _is_test(each)}:
            for pair, p_value in zip(tested, step_down(Joint([*tested.values()])), strict=True):
                rows[pair]["p_adjusted"] = p_value
        return _frame(rows, ["outcome", "arm", "against"], [*FIGURES, "p_adjusted", "reliable"])

    @cached_property
    def compliers(self) -> pd.DataFrame:
        """By ``outcome``, ``arm`` and ``site``: the share of each arm that took part, the gap
        (``take_up``), and the effect on those whom the offer moved. Where the gap could be zero,
        there is no ``effect``, and the interval has no limits."""
        rows = {}
        for cell, found in self.uptake.items():
            taking, row = found.taking, dict[str, Any](found.figures)
            sound = self._reliable([cell._replace(group=WHOLE)]) and taking.reliable
            reliable = sound and np.isfinite(row.get("effect", np.nan))
            rows[cell[:3]] = row | {"people": taking.people, "reliable": reliable}
        return _frame(rows, ["outcome", "arm", "site"], [*FIGURES, *_TAKE_UP, "people", "reliable"])

    def value(self, costs: "CostBenefit") -> pd.DataFrame:
        """Whether the program pays, from the primary outcome's effect in each period.

        By ``arm`` and ``group``, with the columns of `CostBenefit.evaluate`. The ``years`` of the
        ``costs`` count from the first period, and the last year that was observed goes on.
        """
        if not (paths := self.paths):
            raise ValueError("This needs an effect in each period, and periods of equal length.")
        per_year = self.timeline.per_year or costs.per_year or 1
        rows = {
            key: path_value(costs, per_year, self.joint(path)) | {"reliable": self._reliable(path)}
            for key, path in paths.items()
        }
        return _frame(rows, ["arm", "group"], [*_VALUE, "prob_pays", "reliable"])

    @cached_property
    def paths(self) -> dict[tuple, list[Cell]]:
        """The primary outcome's periods from the start, for each arm and group that has all."""
        found = {}
        for cell in self.cells:
            if cell.outcome == self.outcomes[0] and cell.period == WHOLE:
                path = [cell._replace(period=period) for period in self.timeline.after]
                if path and all(c in self.cells and _is_test(self.cells[c].estimate) for c in path):
                    found[cell.arm, cell.group] = path
        return found if self.timeline.regular and (WHOLE, WHOLE) in found else {}

    @cached_property
    def outcomes(self) -> list[str]:
        return list(dict.fromkeys(cell.outcome for cell in self.cells))

    @cached_property
    def arms(self) -> list[Hashable]:
        return list(dict.fromkeys(cell.arm for cell in self.cells if cell.arm != WHOLE))

    @property
    def headline(self) -> pd.Series:
        return pd.Series(_row(self.cells[Cell(self.outcomes[0])]))[FIGURES].astype(float)

    def joint(self, cells: Iterable[Cell]) -> Joint:
        return Joint([estimate for cell in cells if (estimate := self.cells[cell].estimate)])

    def with_headline(self, figures: Mapping[str, float]) -> Self:
        """With other `FIGURES` in the first row, such as a model's."""
        found = self.cells[first := Cell(self.outcomes[0])]
        assert found.estimate is not None
        estimate = replace(found.estimate, **{name: figures[name] for name in FIGURES})
        return replace(self, cells=self.cells | {first: replace(found, estimate=estimate)})

    def heeding(self, apart: Mapping[Hashable, np.ndarray]) -> Self:
        """With each group's cells also resting on those by whom it is ``apart`` from others."""
        cells = {
            cell: replace(
                found, also_behind=np.append(found.also_behind, apart.get(cell.group, []))
            )
            for cell, found in self.cells.items()
        }
        return replace(self, cells=cells)

    def doubting(self, doubt: Callable[[Cell], str]) -> Self:
        """With a ``problem`` in each cell for which there is a ``doubt``."""
        cells = {
            cell: replace(found, problem=doubt(cell) or found.problem)
            for cell, found in self.cells.items()
        }
        return replace(self, cells=cells)

    def _reliable(self, cells: Iterable[Cell]) -> bool:
        return all(self.cells[cell].reliable for cell in cells)

    def __repr__(self) -> str:
        return repr(self.table[COLUMNS])

    def _repr_html_(self) -> str:
        return card("Impacts", table=self.table[COLUMNS])


def pairs_of(outcomes: Iterable[str], arms: list[Hashable]) -> list[Pair]:
    return [(y, arm, against) for y in outcomes for against, arm in combinations(arms, 2)]


def sides_of(pair: Pair) -> list[Cell]:
    return [Cell(pair[0], arm) for arm in pair[1:]]


def in_order(cells: Mapping[Cell, Found], outcomes: list[str]) -> dict[Cell, Found]:
    """By outcome, and otherwise as they came."""
    return dict(sorted(cells.items(), key=lambda item: outcomes.index(item[0].outcome)))


def _is_test(estimate: Estimate | None) -> bool:
    return estimate is not None and estimate.std_error > 0


def _row(found: Found) -> dict[str, Any]:
    row = {"people": found.people, "reliable": found.reliable, "problem": found.problem}
    if found.estimate is None:
        return row
    size = found.estimate.effect / found.control_sd if found.control_sd > 0 else np.nan
    row |= {"control_mean": found.control_mean, "effect_size": size}
    return row | found.estimate.figures | {"p_adjusted": found.estimate.p_value}


def labelled(keys: Iterable[tuple], names: Iterable[str]) -> pd.MultiIndex:
    """An index whose labels keep their types, and can be looked up in the order that they came."""
    names = list(names)
    columns = np.array(list(keys), dtype=object).reshape(-1, len(names)).T
    codes, levels = zip(*map(pd.factorize, columns), strict=True)
    return pd.MultiIndex([pd.Index(level, dtype=object) for level in levels], codes, names=names)


def _frame(rows: Mapping[Any, dict], names: Iterable[str], columns: list[str]) -> pd.DataFrame:
    return pd.DataFrame(list(rows.values()), labelled(rows, names), columns)
