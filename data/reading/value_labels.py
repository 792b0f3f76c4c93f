"""What a column's value labels say of its codes: categories, a scale, an arm, or no answer."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd

from riverside.data.checks import counted_rows, examples, mark_missing
from riverside.data.labels import arm_hinted, folded, is_no_answer
from riverside.data.outliers import looks_like_code
from riverside.data.reading.cells import MISSING, as_text, is_yes_no, without_marked_numbers

type Labels = Mapping[Any, str]
# "amounts" must be numbers too, but only "codes" says that the codes of categories are a scale.
type Wanted = Literal["text", "codes", "amounts"] | None

LABELS = "value_labels"  # the key under which a reader leaves them in a table's ``attrs``
_TOP_CODE = re.compile(r"(?i)\d|\b(more|over|above|top|max)")


def with_labels(
    column: pd.Series,
    labels: Labels,
    wanted: Wanted = None,
    missing: Collection[str] = (),
    real: bool = False,
) -> pd.Series:
    """A column with its labels in place of its codes, where they say more than the codes do.

    A code for no answer among quantities shows its label, so the column cannot pass for numbers
    until that is declared ``missing``, by the code or the label, or the values are ``real``.
    """
    marks = {folded(mark) for mark in missing if not (real and mark in MISSING)}
    column = column.mask(column.isin([c for c, label in labels.items() if folded(label) in marks]))
    if column.dtype.kind not in "iuf":
        return _shown(column, _told_apart(labels))
    column = without_marked_numbers(column, missing)
    values = column.dropna().unique()
    seen = {code: labels[code] for code in pd.Index(list(labels)).intersection(values).tolist()}
    if not seen:
        return column
    unlabelled = values[~pd.Index(values).isin(seen)]
    binary = np.isin(values, (0, 1)).all()
    doubted = {} if real or binary else seen
    gaps = {code: label for code, label in doubted.items() if _is_gap(code, label, unlabelled)}
    if gaps and wanted in ("codes", "amounts"):
        raise ValueError(
            f"Column {column.name!r} has {examples(map(_plain, gaps))}, labelled "
            f"{examples(gaps.values())}, in {counted_rows(column.isin(gaps).to_numpy())}. If that "
            f"marks a missing value, {mark_missing(column.name, list(map(_plain, gaps)))}. If it "
            f"is a real amount, pass real={[column.name]!r}."
        )
    if wanted == "text":
        return _shown(column, _told_apart(seen))
    if binary and not wanted and _reversed(seen):
        return _shown(column, seen)
    if len(unlabelled):  # a quantity, some of whose values have a remark
        return _shown(column, gaps) if gaps else column
    if is_yes_no(seen.values()) or any(_renumbers(*pair) for pair in seen.items()):
        return _shown(column, seen)
    if wanted == "codes" or binary:
        return column
    if wanted == "amounts" and not all(map(_is_number, seen.values())):
        raise ValueError(
            f"Column {column.name!r} must hold numbers, but its codes have the labels "
            f"{examples(seen.values())}. If the codes are a scale, pass numeric={[column.name]!r}."
        )
    return _shown(column, _told_apart(seen))


def _is_gap(code: float, label: str, unlabelled: Any) -> bool:
    """Whether a label means no answer: by its words or, in any language, by sitting on a code
    such as -1 or 99 beyond a quantity's values without reading as a top-code."""
    if is_no_answer(label):
        return True
    if not len(unlabelled) or not looks_like_code(code) or _TOP_CODE.search(label):
        return False
    return code < 0 <= unlabelled.min() or not unlabelled.min() - 1 <= code <= unlabelled.max() + 1


def _reversed(labels: Labels) -> bool:
    """Whether the labels of 0 and 1 suggest that 0 is the treated arm."""
    return any(arm_hinted(label) == 1 - code for code, label in labels.items())


def _renumbers(code: float, label: str) -> bool:
    """Whether a label is another number than its code, as after Stata's ``encode``."""
    return _is_number(label) and float(label) != code


def _is_number(label: str) -> bool:
    return bool(re.fullmatch(r"-?\d+(\.\d+)?", label.strip()))


def _told_apart(labels: Labels) -> Labels:
    """Two codes that share a label are still two things, such as the offices of one town."""
    uses = Counter(map(folded, labels.values()))
    return {
        code: label if uses[folded(label)] == 1 else f"{label} ({_plain(code)})"
        for code, label in labels.items()
    }


def _shown(column: pd.Series, labels: Labels) -> pd.Series:
    """The column as text, with a label for each code that has one."""
    rows, values = pd.factorize(column)
    words = as_text(pd.Series([labels.get(value, value) for value in values], dtype=object))
    return pd.Series(words.array.take(rows, allow_fill=True), column.index, name=column.name)


def _plain(code: Any) -> Any:
    return int(code) if isinstance(code, float) and code.is_integer() else code
