"""Noticing that rows were assigned in groups, when the caller has not said so.

A person's quarters, or a classroom's pupils, are not so many independent draws. Taken as such they
give intervals that are far too narrow, and nothing in the result shows it.
"""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from riverside.data.checks import examples, holds_plain_numbers

WIDENING = 1.25  # of the interval, from which a grouping matters
FEWEST_GROUPS = 20  # fewer could be the program's own variants, such as the plans of an insurer
FEWEST_IN_ARM = 4
MISCODED = 0.01  # the share of rows that may be in groups with both arms
GLANCE = 2_000  # rows, in which most columns already show many values that both arms share
GLANCE_MISCODED = 0.25  # the same share among so few rows, where chance can raise it far


class UnstatedDesign(ValueError):
    """Rows come in groups that each lie wholly in one arm."""


def refuse_unstated_groups(
    columns: pd.DataFrame,
    treated: np.ndarray,
    outcome: np.ndarray,
    remedy: str,
    *,
    site: np.ndarray | None = None,
    unit: np.ndarray | None = None,
) -> None:
    """Raise if clustering on one of the ``columns`` would widen the interval by over a quarter.

    Parameters
    ----------
    columns : DataFrame
        The suspects. Its index is one too, if it has a name.
    treated, outcome : ndarray (rows,)
    remedy : str
        What to do, with ``{name}`` for the column.
    site, unit : ndarray (rows,), optional
        Codes from 0 for the sites, within which an id need only be unique, and for the people or
        clusters that the caller did state.
    """
    site = np.zeros(len(treated), dtype=int) if site is None else site
    unit = np.arange(len(treated)) if unit is None else unit
    cell = 2 * site + treated
    levels = map(columns.index.get_level_values, range(columns.index.nlevels))
    index = [(level.name, level) for level in levels if level.name is not None]
    found: list[tuple[float, bool, int, Hashable]] = []
    for name, column in [*columns.items(), *index]:
        values = pd.Series(column.array)
        group = _many_groups(values, treated, site, unit)
        if group is not None and not _restates(values, outcome):
            widening = _widening(outcome, cell, group, unit)
            if widening > WIDENING:
                numbers = holds_plain_numbers(values) and (values % 1 > 0).any()
                found.append((round(widening, 6), not numbers, group.max() + 1, name))
    if found:
        # Of columns that make the same groups, the id is the first that has no fractions.
        widening, _, groups, name = max(found, key=lambda each: each[:2])
        others = [other for *_, other in found if other != name]
        also = f" So do those of {examples(others, 3)}." if others else ""
        raise UnstatedDesign(
            f"The {len(treated):,} rows are not independent: column {name!r} makes {groups:,} "
            f"groups that each lie wholly in one arm, and allowing for them makes the interval "
            f"{widening:.1f} times as wide.{also} {remedy.format(name=name)}"
        )


def one_arm_groups(
    column: pd.Series, treated: np.ndarray, site: np.ndarray, miscoded: float = MISCODED
) -> np.ndarray | None:
    """Each row's group of equal values within its site, or -1 if it has no value. None if more
    than the share ``miscoded`` of the rows with a partner have one in the other arm."""
    glance = (slice(None, None, 1 + len(column) // GLANCE), max(miscoded, GLANCE_MISCODED))
    for rows, allowed in (glance, (slice(None), miscoded)):
        group = _codes(column.iloc[rows])
        known = group >= 0
        group[known] = pd.factorize((group * (site.max() + 1) + site[rows])[known])[0]
        if _groups_by_arm(group[known], treated[rows][known], allowed) is None:
            return None
    return group


def _many_groups(
    column: pd.Series, treated: np.ndarray, site: np.ndarray, unit: np.ndarray
) -> np.ndarray | None:
    """Each row's group, if the column makes many groups of whole units, each in one arm."""
    if column.dtype == float:  # an amount seldom repeats, and a sort shows that sooner than hashing
        ordered = np.sort(column)
        if np.count_nonzero(ordered[1:] == ordered[:-1]) < FEWEST_GROUPS:
            return None
    if (within := one_arm_groups(column, treated, site)) is None:
        return None
    known = within >= 0
    within, arm = within[known], treated[known]
    # Values that mean one arm at every site count once, as an insurer's plans do. Others are ids
    # that each site has used afresh.
    arms = _groups_by_arm(_codes(column)[known], arm) or _groups_by_arm(within, arm)
    if arms is None or sum(arms) < FEWEST_GROUPS or min(arms) < FEWEST_IN_ARM:
        return None
    group = -1 - unit  # a unit that lacks a value stands alone
    group[known] = 2 * within + arm
    group, of_unit = pd.factorize(group)[0], np.zeros(unit.max() + 1, dtype=int)
    of_unit[unit] = group
    return group if group.max() < unit.max() and (of_unit[unit] == group).all() else None


def _groups_by_arm(
    group: np.ndarray, treated: np.ndarray, miscoded: float = MISCODED
) -> list[int] | None:
    """Each arm's groups of several rows, or None if more than the odd one has both arms."""
    size, in_treated = np.bincount(group), np.bincount(group, treated)
    if size[(in_treated > 0) & (in_treated < size)].sum() > miscoded * size[size > 1].sum():
        return None
    return np.bincount((in_treated > 0)[size > 1], minlength=2).tolist()


def _codes(column: pd.Series) -> np.ndarray:
    """From 0 for each value, and -1 for a missing one."""
    if column.dtype.kind == "O" and column.dtype not in ("str", "category"):  # such as lists
        column = column.astype(str).where(column.notna())
    return pd.factorize(column)[0]


def _restates(column: pd.Series, outcome: np.ndarray) -> bool:
    """Whether the column is the outcome on another scale. Equal outcomes are no cluster."""
    if not holds_plain_numbers(column):
        return False
    ranks = pd.DataFrame({"column": column, "outcome": outcome}).corr(method="spearman")
    return bool(abs(ranks.iloc[0, 1]) > 0.99)


def _widening(outcome: np.ndarray, cell: np.ndarray, group: np.ndarray, unit: np.ndarray) -> float:
    """The standard error clustered on ``group``, over that clustered on ``unit``."""
    rows, residual = np.bincount(cell)[cell], _centred(outcome, cell)
    several = np.bincount(group)[group] < rows

    def variance(cluster: np.ndarray, among: np.ndarray) -> float:
        total = np.bincount(cluster[among], residual[among])
        leverage = np.bincount(cluster[among], 1 / rows[among])
        return float((total**2 / (1 - leverage)).sum())

    if several.mean() >= 0.5:
        stated, clustered = variance(unit, several), variance(group, several)
    else:
        # With one group in each arm of a site, only the sites' contrasts show how groups differ.
        stated = variance(unit, np.bincount(unit)[unit] < rows)
        contrast = _centred(_centred(outcome, cell // 2), cell % 2)
        clustered = 2 * float((np.bincount(cell, contrast) ** 2).sum())
    return float(np.sqrt(clustered / stated)) if stated > 0 else 1.0


def _centred(values: np.ndarray, group: np.ndarray) -> np.ndarray:
    return values - (np.bincount(group, values) / np.bincount(group).clip(1))[group]
