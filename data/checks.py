"""Checks on a table's columns. Each failure is a ValueError that names the column and the cause."""

from collections.abc import Hashable, Iterable
from difflib import get_close_matches

import numpy as np
import pandas as pd
from numpy.typing import NDArray

_NUMERIC = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}
_TREATED = {"1", "1.0", "true", "yes", "y", "treated", "treatment", "treat", "program"}
_UNTREATED = {"0", "0.0", "false", "no", "n", "untreated", "control", "comparison"}


def require_columns(table: pd.DataFrame, names: Iterable[Hashable]) -> None:
    """Refuse a name that is not a column, or that two columns share."""
    for name in names:
        if name not in table.columns:
            known = {str(column).casefold(): column for column in table.columns}
            close = get_close_matches(str(name).casefold(), known, n=1)
            hint = (
                f"Did you mean {known[close[0]]!r}?"
                if close
                else f"The columns are {examples(table.columns, 20)}."
            )
            raise ValueError(f"There is no column {name!r}. {hint}")
        if (table.columns == name).sum() > 1:
            raise ValueError(f"More than one column is named {name!r}.")


def require_complete(table: pd.DataFrame) -> None:
    """Refuse missing or infinite values, counted by column."""
    _require_complete(table.items(), len(table))


def _require_complete(columns: Iterable[tuple[Hashable, pd.Series]], rows: int) -> None:
    faults = []
    for name, column in columns:
        if holds_plain_numbers(column) and np.isfinite(column.to_numpy()).all():
            continue
        if missing := int(column.isna().sum()):
            faults.append(f"{name!r} has {missing:,} missing")
        if pd.api.types.is_float_dtype(column) and (infinite := int(np.isinf(column).sum())):
            faults.append(f"{name!r} has {infinite:,} infinite")
    if faults:
        raise ValueError(
            f"Every value must be present and finite, but of {rows:,} rows column "
            f"{', '.join(faults)}. Fill in or drop those rows."
        )


def holds_plain_numbers(column: pd.Series) -> bool:
    """Whether NumPy holds the column as numbers or booleans, so that it needs no conversion."""
    return isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf"


def holds_labels(column: pd.Series) -> bool:
    """Whether a covariate is text or categories, and not numbers stored as Python objects."""
    return column.dtype.kind in "OUS" and pd.api.types.infer_dtype(column) not in _NUMERIC


def as_numbers(column: pd.Series) -> NDArray[np.float64]:
    """A complete numeric column, as a new float array."""
    if column.dtype.kind in "mMc":
        raise ValueError(f"Column {column.name!r} must hold numbers, not {column.dtype} values.")
    numbers = column
    if not holds_plain_numbers(column):
        numbers = pd.to_numeric(column, errors="coerce")
        text = column[numbers.isna().to_numpy() & column.notna().to_numpy()]
        if len(text):
            raise ValueError(f"Column {column.name!r} must hold numbers, but has {examples(text)}.")
    _require_complete([(column.name, numbers)], len(column))
    return np.array(numbers, dtype=float)


def as_treatment(column: pd.Series) -> NDArray[np.bool_]:
    """A two-valued column, as True for the treated.

    Takes 0/1, booleans, and words such as yes/no or treated/control in any letter case. Other
    pairs, such as 1/2, do not say which group was treated, and are refused.
    """
    _require_complete([(column.name, column)], len(column))
    codes, values = pd.factorize(column)
    words = [str(value).strip().casefold() for value in values]
    treated = np.array([word in _TREATED for word in words], dtype=bool)
    readable = set(words) <= _TREATED | _UNTREATED
    if readable and treated.any() and not treated.all():
        return treated[codes]
    if readable or len(set(words)) != 2:
        raise ValueError(
            f"The treatment {column.name!r} must take two values, one for each group, "
            f"but takes {len(values):,}: {examples(values)}."
        )
    raise ValueError(
        f"The treatment {column.name!r} takes the values {examples(values)}, which do not say "
        "who was treated. Recode it as 1 for the treated and 0 for the others."
    )


def require_level(level: float) -> None:
    """Refuse an interval's probability that is not one."""
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level}.")


def examples(values: Iterable[object], most: int = 5) -> str:
    """The first few distinct values, for a message."""
    distinct = pd.Series(list(values), dtype=object).drop_duplicates()
    shown = [repr(v.item() if isinstance(v, np.generic) else v) for v in distinct[:most]]
    if len(distinct) > most:
        shown.append("...")
    return ", ".join(shown)
