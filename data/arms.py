"""Saying which of a treatment's labels is which arm."""

import warnings
from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from riverside.data.checks import MOST_LABELS, NAME_TWO, examples, require_columns, shared_labels
from riverside.data.frames import as_pandas
from riverside.data.labels import folded


def choose_arms(
    table: pd.DataFrame, treatment: str, *, treated: Hashable = None, control: Hashable = None
) -> pd.DataFrame:
    """The table with its treatment as 1 and 0, for labels that do not say who was treated.

    Where there are two labels, name either. Where there are more, name both: the other arms' rows
    are set aside, and a warning counts them. A row whose treatment is missing stays.

    Parameters
    ----------
    table : DataFrame
        Never changed.
    treatment : str
        The column of labels.
    treated, control : str or number, optional
        Each arm's label. Letter case and spaces do not matter.

    Examples
    --------
    >>> people = pd.DataFrame({"arm": ["Job club", "Leaflet", "Job club"], "pay": [9, 7, 8]})
    >>> choose_arms(people, "arm", treated="job club")["arm"].tolist()
    [1, 0, 1]
    """
    chosen, aside = split_arms(as_pandas(table), treatment, treated, control)
    if aside:
        warnings.warn(aside, stacklevel=2)
    return chosen


def split_arms(
    table: pd.DataFrame, treatment: str, treated: Hashable, control: Hashable
) -> tuple[pd.DataFrame, str]:
    """What `choose_arms` returns, and a sentence on any rows that were set aside."""
    require_columns(table, [treatment])
    if treated is None and control is None:
        raise ValueError("Name the treated arm's label, the control arm's, or both.")
    column = table[treatment]
    known = column.notna().to_numpy()
    is_treated = _the_rest(column, control) if treated is None else _rows_of(column, treated)
    is_control = _the_rest(column, treated) if control is None else _rows_of(column, control)
    if (is_treated & is_control).any():
        raise ValueError(f"The treated and the control arm cannot both be {treated!r}.")
    aside = known & ~is_treated & ~is_control
    chosen = table.copy(deep=False)
    chosen[treatment] = (
        is_treated.astype(int) if known.all() else np.where(known, is_treated, np.nan)
    )
    if not aside.any():
        return chosen, ""
    labels = " or ".join(f"“{label}”" for label in shared_labels(column[aside]))
    which = f", such as {labels}," if labels else ""
    return chosen[~aside], f"Rows in other arms{which} were set aside: {aside.sum():,}."


def several_arms(
    table: pd.DataFrame, treatment: str, treated: Sequence[Hashable], control: Hashable
) -> tuple[pd.DataFrame, pd.Series, str]:
    """`split_arms` with all the ``treated`` labels as one arm, or without any, all but the
    control's. Also gives each treated row's own label, in one spelling."""
    column = table[treatment]
    if not treated:
        treated = list(column[column.notna().to_numpy() & ~_rows_of(column, control)].unique())
    if not 0 < len(treated) <= MOST_LABELS:
        raise ValueError(
            f"The treatment {treatment!r} has {len(treated):,} levels beside the control's, and "
            f"there may be 1 to {MOST_LABELS}."
        )
    if _key(control) in map(_key, treated):
        raise ValueError(f"The treated and the control arm cannot both be {control!r}.")
    arm = pd.Series(None, table.index, dtype=object)
    for rows in (_rows_of(column, level) for level in treated):
        arm[rows] = min(column[rows].unique(), key=str)
    merged = table.assign(**{treatment: column.astype(object).mask(arm.notna(), treated[0])})
    chosen, aside = split_arms(merged, treatment, treated[0], control)
    return chosen, arm[chosen.index], aside


def count_levels(column: pd.Series) -> int:
    """How many labels it has, however each is spelled."""
    return len(set(map(_key, column.dropna().unique())))


def is_service(labels: pd.Series, treated: np.ndarray) -> bool:
    """Whether only the treated have these labels. The others have none, or one of their own."""
    others = labels[~treated].dropna().unique()
    own = labels[treated].dropna()
    return len(own) > 0 and len(others) <= 1 and not own.isin(others).any()


def has_level(column: pd.Series, level: Hashable) -> bool:
    """Whether some row has this label, however it is spelled."""
    return _key(level) in map(_key, column.dropna().unique())


def _rows_of(column: pd.Series, level: Hashable) -> np.ndarray:
    spellings = [value for value in column.dropna().unique() if _key(value) == _key(level)]
    if not spellings:
        raise ValueError(
            f"{level!r} is no level of the treatment {column.name!r}{_listed(column)}."
        )
    return column.isin(spellings).to_numpy()


def _the_rest(column: pd.Series, level: Hashable) -> np.ndarray:
    """The rows of the one level that is not this one."""
    rest = column.notna().to_numpy() & ~_rows_of(column, level)
    if (others := count_levels(column[rest])) != 1:
        raise ValueError(
            f"The treatment {column.name!r} has {others + 1:,} {'levels' if others else 'level'}"
            f"{_listed(column)}, and a comparison takes two. {NAME_TWO if others else ''}".strip()
        )
    return rest


def _key(label: object) -> str:
    """The same for 2, 2.0 and "2", and for "Job club" and "JOB CLUB"."""
    try:
        return repr(float(label))  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return folded(label)


def _listed(column: pd.Series) -> str:
    labels = examples(shared_labels(column), MOST_LABELS)
    return f" ({labels})" if labels else ""
