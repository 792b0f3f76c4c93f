"""What a study asks beyond its one effect, and whom each answer is about."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from riverside.data.checks import examples, place, require_columns, require_one_spelling
from riverside.data.labels import natural
from riverside.data.outliers import Real, is_real

WHOLE = "all"
MISSING = "missing"  # the group of those who have none
MOST_PARTS = 200  # arms, groups of a column, or periods


@dataclass(frozen=True, kw_only=True)
class Questions:
    """What a study asks beyond the effect on its primary outcome. Each names columns of its table.

    Parameters
    ----------
    outcomes : list of str, or dict
        Further outcomes. In a matching study, a dict gives each one's baseline, or None.
    arms : str, optional
        Which arm or service each treated person had. It is not read for the others.
    by : list of str
        Traits from before the program, each of which makes subgroups. Those who lack one are the
        subgroup ``missing``.
    period : str, optional
        In a trial with a row for each person and period, the period.
    took_part : str, optional
        In a trial, who took part, in either arm.
    real : list of str, or True
        Those of these columns whose codes, extremes or spellings are what they seem.

    Examples
    --------
    >>> questions = Questions(outcomes=["hours", "employed"], by=["sex"], took_part="enrolled")
    """

    outcomes: Sequence[str] | Mapping[str, str | None] = ()
    arms: str | None = None
    by: Sequence[str] = ()
    period: str | None = None
    took_part: str | None = None
    real: Real = ()

    def __post_init__(self) -> None:
        for name in ("outcomes", "by"):
            if isinstance(given := getattr(self, name), str):
                object.__setattr__(self, name, (given,))

    @property
    def baselines(self) -> dict[str, str | None]:
        """Each further outcome's."""
        given = self.outcomes
        return dict(given) if isinstance(given, Mapping) else dict.fromkeys(given)

    def require_columns(self, table: pd.DataFrame, outcome: str, treatment: str) -> None:
        """Refuse a column that is absent, or that would play two parts."""
        others = filter(None, [self.arms, self.period, self.took_part])
        names = [outcome, treatment, *self.outcomes, *self.by, *others]
        require_columns(table, names)
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"Column {twice[0]!r} is given two parts to play, or one twice.")


@dataclass(frozen=True)
class Division:
    """The rows, divided by the labels in a column."""

    column: str
    labels: list[Hashable]
    code: np.ndarray  # (n,) each row's position among the labels, or -1


def divide(column: pd.Series, real: Real, among: np.ndarray | None = None) -> Division:
    """In the column's own order if it has one, and otherwise with 2 before 10."""
    name, column = str(column.name), column if among is None else column.where(among)
    if not is_real(name, real):
        require_one_spelling(column)
    code, found = pd.factorize(column)
    if len(found) > MOST_PARTS:
        raise ValueError(
            f"Column {name!r} has {len(found):,} different values, and the limit is {MOST_PARTS}. "
            "Is it an id, or an amount that should be put in bands?"
        )
    labels = [int(x) if isinstance(x, float) and x.is_integer() else x for x in found.tolist()]
    if WHOLE in labels:
        raise ValueError(f"Rename the label {WHOLE!r} of {name!r}: it means the whole.")
    if getattr(column.dtype, "ordered", False):
        order = np.argsort(found.codes).tolist()
    else:
        text = any(isinstance(label, str) for label in labels)
        order = sorted(range(len(labels)), key=lambda j: natural(labels[j]) if text else labels[j])
    rank = np.append(np.argsort(order), -1)
    return Division(name, [labels[j] for j in order], rank[code])


@dataclass(frozen=True)
class People:
    """A study's rows: each one's (n,) arm and person, and how they divide."""

    treated: np.ndarray
    person: np.ndarray
    arms: Division | None
    by: list[Division]

    @cached_property
    def groups(self) -> dict[Hashable, tuple[Division, int]]:
        """By its name in the tables, which includes the column if there are several."""
        return {
            label if len(self.by) == 1 else f"{by.column}={label}": (by, code)
            for by in self.by
            for code, label in enumerate(by.labels)
        }

    @property
    def arm_names(self) -> list[Hashable]:
        return [] if self.arms is None else self.arms.labels

    def in_arm(self, arm: Hashable) -> np.ndarray:
        if self.arms is None or arm == WHOLE:
            return self.treated
        return self.arms.code == self.arms.labels.index(arm)

    def comparisons(self) -> Iterator[tuple[Hashable, Hashable, np.ndarray]]:
        """Each arm in each group, with its rows and those of the group's controls."""
        for arm in (WHOLE, *self.arm_names):
            rows = self.in_arm(arm) | ~self.treated
            yield arm, WHOLE, rows
            for group, (by, code) in self.groups.items():
                yield arm, group, rows & (by.code == code)

    @cached_property
    def apart(self) -> dict[Hashable, np.ndarray]:
        """For each group, by how many people of each arm it differs from each group of an earlier
        column. One's total less the other's would be theirs."""
        once = np.unique(2 * self.person + self.treated, return_index=True)[1]
        found = {}
        for group, (by, code) in self.groups.items():
            own, counts = once[by.code[once] == code], [np.zeros(0, dtype=int)]
            for other in self.by[: [each.column for each in self.by].index(by.column)]:
                cell, size = 2 * other.code + self.treated, 2 * len(other.labels)
                theirs, both = (
                    np.bincount(cell[x], minlength=size).reshape(-1, 2) for x in (once, own)
                )
                counts.append((theirs + both.sum(axis=0) - 2 * both).ravel())
            found[group] = np.concatenate(counts)
        return found


def read_people(
    table: pd.DataFrame, treated: np.ndarray, person: np.ndarray, asked: Questions
) -> People:
    """Divide the rows of ``table`` as ``asked``. The arrays are in its order."""
    arms, by = None, [_subgroups(table[name], treated, asked.real) for name in asked.by]
    if asked.arms is not None:
        arms = divide(table[asked.arms], asked.real, treated)
        if lacking := np.count_nonzero(treated & (arms.code < 0)):
            raise ValueError(
                f"Column {asked.arms!r} is missing for {lacking:,} of the treated. Give them a "
                "label, such as 'other'."
            )
    return People(treated, person, arms, by)


def _subgroups(column: pd.Series, treated: np.ndarray, real: Real) -> Division:
    by = divide(column, real)
    if (by.code < 0).any():
        labels = list(dict.fromkeys([*by.labels, MISSING]))
        by = Division(by.column, labels, np.where(by.code < 0, labels.index(MISSING), by.code))
    if not np.intersect1d(by.code[treated], by.code[~treated]).size:
        raise ValueError(
            f"No value of {by.column!r} is in both arms, so it makes no subgroups. If it was "
            "randomized, or is a service in a matching study, name it as the arms."
        )
    return by


def require_lasting(parts: Division, owner: np.ndarray, name: str, position: np.ndarray) -> None:
    """Refuse a label that changes within one of the ids of the column ``name``."""
    example = np.zeros(owner.max() + 1, dtype=int)
    example[owner] = parts.code
    if (changes := parts.code != example[owner]).any():
        raise ValueError(
            f"{parts.column!r} changes within some of the ids in {examples([name])}, such as the "
            f"one at {place(int(position[changes].min()))}. It must be fixed before the program."
        )
