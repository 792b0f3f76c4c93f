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
GLANCE = 5_000  # rows, in which most columns already show a value that both arms share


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
    residual = outcome - (np.bincount(cell, outcome) / np.bincount(cell).clip(1))[cell]
    index = [(name, columns.index.get_level_values(name)) for name in columns.index.names if name]
    found: list[tuple[float, int, Hashable]] = []
    for name, column in [*columns.items(), *index]:
        values = pd.Series(column.array)
        group = _one_arm_groups(values, treated, site, unit)
        if group is not None and not _restates(values, outcome):
            widening = _widening(residual, cell, group, unit)
            if widening > WIDENING:
                found.append((widening, group.max() + 1, name))
    if found:
        # Of columns that make the same groups, the first is likeliest to be the id.
        widening, groups, name = max(found, key=lambda each: round(each[0], 6))
        others = [other for _, _, other in found if other != name]
        also = f" So do those of {examples(others, 3)}." if others else ""
        raise UnstatedDesign(
            f"The {len(treated):,} rows are not independent: column {name!r} makes {groups:,} "
            f"groups that each lie wholly in one arm, and allowing for them makes the interval "
            f"{widening:.1f} times as wide.{also} {remedy.format(name=name)}"
        )


def _one_arm_groups(
    column: pd.Series, treated: np.ndarray, site: np.ndarray, unit: np.ndarray
) -> np.ndarray | None:
    """Each row's group, if the column makes many groups of whole units and none has both arms."""
    for rows in (slice(None, None, 1 + len(column) // GLANCE), slice(None)):
        group = _groups(column[rows], site[rows], unit[rows])
        if (arms := _groups_by_arm(group, treated[rows])) is None:
            return None
    # Values that mean one arm at every site count once, as an insurer's plans do. Others are ids
    # that each site has used afresh.
    arms = _groups_by_arm(_groups(column, 0 * site, unit), treated) or arms
    if sum(arms) < FEWEST_GROUPS or min(arms) < FEWEST_IN_ARM or group.max() >= unit.max():
        return None
    of_unit = np.zeros(unit.max() + 1, dtype=int)
    of_unit[unit] = group
    return group if (of_unit[unit] == group).all() else None


def _groups_by_arm(group: np.ndarray, treated: np.ndarray) -> list[int] | None:
    """How many groups each arm has, or None if one has both arms."""
    size, in_treated = np.bincount(group), np.bincount(group, treated)
    if ((in_treated > 0) & (in_treated < size)).any():
        return None
    return np.bincount(in_treated > 0, minlength=2).tolist()


def _groups(column: pd.Series, site: np.ndarray, unit: np.ndarray) -> np.ndarray:
    """Number the values within each site. A unit that lacks a value stands alone."""
    if column.dtype == object:  # which may hold lists, or anything else that has no hash
        column = column.astype(str).where(column.notna())
    codes = pd.factorize(column)[0]
    return pd.factorize(np.where(codes < 0, -1 - unit, codes * (site.max() + 1) + site))[0]


def _restates(column: pd.Series, outcome: np.ndarray) -> bool:
    """Whether the column is the outcome on another scale. Equal outcomes are no cluster."""
    if not holds_plain_numbers(column):
        return False
    ranks = pd.DataFrame({"column": column, "outcome": outcome}).corr(method="spearman")
    return bool(abs(ranks.iloc[0, 1]) > 0.99)


def _widening(residual: np.ndarray, cell: np.ndarray, group: np.ndarray, unit: np.ndarray) -> float:
    """The standard error clustered on ``group``, over that clustered on ``unit``."""
    rows = np.bincount(cell)[cell]
    # A cell that is all one group cannot show how groups differ.
    several = np.bincount(group)[group] < rows

    def variance(cluster: np.ndarray) -> float:
        total = np.bincount(cluster[several], residual[several])
        leverage = np.bincount(cluster[several], 1 / rows[several])
        return float((total**2 / (1 - leverage)).sum())

    stated = variance(unit)
    return float(np.sqrt(variance(group) / stated)) if stated > 0 else 1.0
