"""Keeping the people who lack a covariate, by the missing-indicator method."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from riverside.data.checks import as_treatment, holds_labels, require_columns
from riverside.data.frames import as_pandas

MOST_LEVELS = 200  # of a covariate that an indicator is checked against


class Filled(NamedTuple):
    """What `fill_missing` returns.

    Attributes
    ----------
    table : DataFrame
        With the gaps filled, and the indicators as new columns.
    covariates : list of str
        What to adjust for: the covariates, and then the indicators.
    gaps : DataFrame
        Which rows lacked a value, for each covariate that any did.
    """

    table: pd.DataFrame
    covariates: list[str]
    gaps: pd.DataFrame


def fill_missing(
    table: pd.DataFrame, covariates: Sequence[str], *, randomized: str | None = None
) -> Filled:
    """Fill each covariate's gaps with its typical value, and add a column that marks them.

    In a trial this is valid whatever the reason for the gaps, if they date from before the lottery
    (Zhao and Ding 2024). A match can then balance who lacks a value, but not the value itself.

    Parameters
    ----------
    table : DataFrame
        Never changed.
    covariates : list of str
        The columns to fill. That of ``age`` is marked by ``age missing``, unless the covariates and
        the earlier indicators already tell who lacks it.
    randomized : str, optional
        The treatment, in a trial. Each arm has its own slopes there, so an indicator is added only
        if it tells something in both.

    Examples
    --------
    >>> people = pd.DataFrame({"age": [20, None, 30, 50]})
    >>> fill_missing(people, ["age"]).table.to_dict("list")
    {'age': [20.0, 30.0, 30.0, 50.0], 'age missing': [0, 1, 0, 0]}
    """
    table = as_pandas(table).copy(deep=False)
    names = [covariates] if isinstance(covariates, str) else list(dict.fromkeys(covariates))
    require_columns(table, [*names, *filter(None, [randomized])])
    gaps = table[names].isna()
    gaps = gaps.loc[:, gaps.any()]
    if gaps.empty:
        return Filled(table, names, gaps)
    arms = [np.ones(len(table), dtype=bool)]
    if randomized is not None:
        arms = [treated := as_treatment(table[randomized]), ~treated]
    for name, lacking in gaps.items():
        if any(lacking[arm].all() for arm in arms):
            where = "every row" if lacking.all() else f"a whole arm of {randomized!r}"
            raise ValueError(f"The covariate {name!r} is missing in {where}. Leave it out.")
        if f"{name} missing" in table:
            raise ValueError(f"Column '{name} missing' is one that is built. Rename it.")
        table[name] = table[name].fillna(_typical(table[name].dropna()))
    # Of a column that is either ticked or blank, only the indicator is left.
    names = [name for name in names if name not in gaps or table[name].nunique() > 1]
    for name in gaps.columns[_informative(table[names], gaps, arms)]:
        table[f"{name} missing"] = gaps[name].to_numpy(dtype=int)
        names.append(f"{name} missing")
    return Filled(table, names, gaps)


def _typical(known: pd.Series) -> object:
    """A value that occurs, so that a dummy stays one."""
    if holds_labels(known):
        return min(known.mode(), key=str)
    return known.sort_values().iloc[(len(known) - 1) // 2]


def _informative(
    covariates: pd.DataFrame, gaps: pd.DataFrame, arms: list[np.ndarray]
) -> list[bool]:
    """Which indicators are, in every arm, no linear function of the terms before them."""
    terms = [
        pd.get_dummies(column) if holds_labels(column) else column
        for _, column in covariates.items()
        if not holds_labels(column) or column.nunique() <= MOST_LEVELS
    ]
    matrix = np.nan_to_num(pd.concat([*terms, gaps], axis=1).to_numpy(float), posinf=0, neginf=0)
    correlations = []
    for arm in arms:
        covariance = np.atleast_2d(np.cov(matrix[arm].T, ddof=0))
        sd = np.sqrt(np.diag(covariance)).clip(1e-100)
        correlations.append(covariance / np.outer(sd, sd))
    known, chosen = list(range(matrix.shape[1] - gaps.shape[1])), []
    for j in range(len(known), matrix.shape[1]):
        left = [
            r[j, j] - r[j, known] @ np.linalg.lstsq(r[np.ix_(known, known)], r[known, j], 1e-10)[0]
            for r in correlations
        ]
        chosen.append(bool(min(left) > 1e-8))
        known += [j] * chosen[-1]
    return chosen
