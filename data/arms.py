"""Saying which of a treatment's labels is which arm."""

import warnings
from collections.abc import Hashable

import numpy as np
import pandas as pd

from riverside.data.checks import MOST_LABELS, examples, require_columns, shared_labels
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
    is_treated, is_control = (
        None if level is None else _rows_of(column, level) for level in (treated, control)
    )
    known = column.notna().to_numpy()
    if is_treated is None or is_control is None:
        rest = known & ~(is_treated if is_control is None else is_control)  # type: ignore[operator]
        if (others := len({_key(value) for value in column[rest].unique()})) != 1:
            both = " Name two to compare with choose_arms(treated=..., control=...)."
            raise ValueError(
                f"The treatment {treatment!r} has {others + 1:,} "
                f"{'levels' if others else 'level'}{_listed(column)}, and one comparison takes "
                f"two.{both if others else ''}"
            )
        is_treated = rest if is_treated is None else is_treated
        is_control = rest if is_control is None else is_control
    if (is_treated & is_control).any():
        raise ValueError(f"The treated and the control arm cannot both be {treated!r}.")
    aside = known & ~is_treated & ~is_control
    chosen = table.copy(deep=False)
    chosen[treatment] = (
        is_treated.astype(int) if known.all() else np.where(known, is_treated, np.nan)
    )
    if not aside.any():
        return chosen, ""
    counts = column[aside].value_counts()
    each = ", ".join(f"{counts[label]:,} of {label!r}" for label in shared_labels(column[aside]))
    note = f"Rows in other arms of {treatment!r} were set aside: {aside.sum():,}"
    return chosen[~aside], f"{note} ({each})." if each else f"{note}."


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


def _key(label: object) -> str:
    """The same for 2, 2.0 and "2", and for "Job club" and "JOB CLUB"."""
    try:
        return repr(float(label))  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return folded(label)


def _listed(column: pd.Series) -> str:
    labels = examples(shared_labels(column), MOST_LABELS)
    return f" ({labels})" if labels else ""
