"""Checks on a table's columns. Each failure is a ValueError that names the column and the cause.

No message shows what one person's row holds. It gives the row's `place`, and names only a label
that many rows share.
"""

import math
import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from difflib import get_close_matches

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from riverside.data.labels import arm_of, folded, only_no_answer
from riverside.data.small_cells import MIN_CELL

FEWEST_SHARING = MIN_CELL  # rows, from which a value is a label and not somebody's own
MOST_LABELS = 20  # beyond this many values, shared ones may be the ids of a panel
FIGURE = re.compile(r"[\W\d]*\d[\W\d]*")  # a number, a date or an id: digits and no letters
NAME_TWO = "Name two to compare with choose_arms(treated=..., control=...)."
_NUMERIC = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}
_PLACE = re.compile(r"position (\d+) \(counting from 0\)")


def require_columns(table: pd.DataFrame, names: Iterable[Hashable]) -> None:
    """Refuse a name that is not a column, or that two columns share."""
    for name in names:
        if name not in table.columns:
            raise no_column(name, list(table.columns))
        if (table.columns == name).sum() > 1:
            raise ValueError(f"More than one column is named {name!r}.")


def no_column(name: Hashable, headers: Sequence[object], surely_names: bool = True) -> ValueError:
    """The error for a wrong name. A file without a header has somebody's row for ``headers``, so
    they are listed only if they are ``surely_names``, and none is a figure."""
    listed = surely_names and not any(isinstance(h, str) and FIGURE.fullmatch(h) for h in headers)
    known = {str(header).casefold(): header for header in headers}
    sought = str(name).casefold()
    close = get_close_matches(sought, known, 1, 0.6 if listed else 0.8)
    if close := close or [header for header in known if header.startswith(f"{sought}_")]:
        hint = f"Did you mean {known[close[0]]!r}?"
    elif listed:
        hint = f"The columns are {examples(headers, 20)}."
    else:
        hint = f"Check the {len(headers):,} names in the header, and that there is a header."
    return ValueError(f"There is no column {name!r}. {hint}")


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
        if (text := numbers.isna().to_numpy() & column.notna().to_numpy()).any():
            raise not_numbers(column, text)
    _require_complete([(column.name, numbers)], len(column))
    return np.array(numbers, dtype=float)


def not_numbers(column: pd.Series, text: np.ndarray) -> ValueError:
    """The error for a column that should hold numbers, and has text in the marked rows."""
    return ValueError(
        f"Column {column.name!r} must hold numbers, but has {strays(column, text)}. "
        f"{stray_remedy(column, text)}"
    )


def strays(column: pd.Series, text: np.ndarray) -> str:
    """The marked rows of a column, for a message: how many, where, and any label they share."""
    return f"{examples(shared_labels(column[text])) or 'text'} in {counted_rows(text)}"


def stray_remedy(column: pd.Series, text: np.ndarray) -> str:
    """What to do about text among numbers."""
    marks = shared_labels(column[text])[:5] or ["TEXT"]
    return f"Correct that, or if it marks a missing value, {mark_missing(column.name, marks)}."


def mark_missing(name: Hashable, marks: Sequence[object]) -> str:
    """How to declare a column's own marks for a missing value."""
    return f"read the file with missing={ {str(name): list(marks)}!r}"


def as_treatment(column: pd.Series) -> NDArray[np.bool_]:
    """A two-valued column, as True for the treated.

    Takes 0/1, booleans, and words such as yes/no or treated/control in any letter case. Other
    pairs, such as 1/2, do not say which group was treated, and are refused.
    """
    _require_complete([(column.name, column)], len(column))
    codes, values = pd.factorize(column)
    arms = [arm_of(value) for value in values[:MOST_LABELS]]
    if len(values) <= MOST_LABELS and set(arms) == {0, 1}:
        return np.array(arms, dtype=bool)[codes]
    labels = examples(shared_labels(column))
    shown = f" ({labels})" if labels else ""
    if len(values) == 2:
        raise ValueError(
            f"The treatment {column.name!r} takes two values{shown}, which do not say who was "
            "treated. Say which with choose_arms(treated=...)."
        )
    pair = f" {NAME_TWO}" if 2 < len(values) <= MOST_LABELS else ""
    raise ValueError(
        f"The treatment {column.name!r} must take two values, one for each group, "
        f"but takes {len(values):,}{shown}.{pair}"
    )


def require_one_spelling(column: pd.Series) -> None:
    """Refuse names of sites or groups that differ only in letter case or spaces."""
    if not holds_labels(column):
        return
    first: dict[str, str] = {}
    for label in column.unique():
        if isinstance(label, str) and (other := first.setdefault(folded(label), label)) != label:
            rows = column.isin([other, label]).to_numpy()
            few = rows.sum() < FEWEST_SHARING
            both = f"names in {counted_rows(rows)}" if few else f"{other!r} and {label!r}"
            raise ValueError(
                f"Column {column.name!r} has {both}, which differ only in letter case or spaces. "
                "If they are the same, give them one spelling. If not, pass "
                f"real={[column.name]!r}."
            )


def require_level(level: float) -> None:
    """Refuse an interval's probability that is not one."""
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level}.")


def as_weights(column: pd.Series) -> np.ndarray:
    """Sampling weights, scaled to a mean of 1, since only their ratios matter."""
    weight = as_numbers(column)
    if unusable := int((weight <= 0).sum()):
        raise ValueError(
            f"The weights {column.name!r} must be above 0, but {unusable:,} are not. Remove the "
            "rows that should not count."
        )
    return weight / math.fsum(weight) * len(weight)


def examples(values: Iterable[object], most: int = 5) -> str:
    """The first few distinct values, for a message."""
    distinct = pd.Series(list(values), dtype=object).drop_duplicates()
    shown = [repr(v.item() if isinstance(v, np.generic) else v) for v in distinct[:most]]
    if len(distinct) > most:
        shown.append("...")
    return ", ".join(shown)


def shared_labels(column: pd.Series) -> list[object]:
    """The values that a message may name: those that many rows share, or that mean no answer."""
    counts = column.dropna().astype(object).value_counts(sort=False)
    if len(counts) > MOST_LABELS:
        return []
    return [value for value, n in counts.items() if n >= FEWEST_SHARING or only_no_answer(value)]


def place(position: int) -> str:
    """Where a row is, for a message. Its label in the index might be somebody's id."""
    return f"position {position} (counting from 0)"


def counted_rows(marked: np.ndarray) -> str:
    """How many rows are marked, and where the first is."""
    count, first = int(marked.sum()), place(int(marked.argmax()))
    return f"1 row, at {first}" if count == 1 else f"{count:,} rows, the first at {first}"


def with_places(message: str, describe: Callable[[int], str]) -> str:
    """A message with each `place` put another way, such as by its line in a file."""
    return _PLACE.sub(lambda found: describe(int(found[1])), message)
