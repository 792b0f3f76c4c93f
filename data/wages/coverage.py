"""Which quarters the wage files cover, so that no record means no earnings."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

_SPARSE_RATIO = 50  # a quarter with this many times fewer rows than usual holds only stray records


def covered_quarters(rows: pd.Series) -> list[int]:
    """The quarters that a file covers, from its count of rows by quarter number.

    That is its first to its last, less any so empty that its records cannot have been delivered:
    one mistyped year must not turn the years up to it into zeros.
    """
    if rows.empty:
        return []
    span = rows.reindex(range(rows.index.min(), rows.index.max() + 1), fill_value=0)
    return list(span.index[span >= _usual_rows(rows) // _SPARSE_RATIO])


def known_quarters(files: Iterable[pd.Series]) -> list[int]:
    """The quarters in which the lack of a record means no earnings.

    Files that follow one another add up. Files that run side by side, as two states' do, must all
    cover a quarter, unless one is too small to show where it starts and ends.
    """
    files = [rows for rows in files if len(rows)]
    files_covering = pd.Series([q for rows in files for q in covered_quarters(rows)]).value_counts()
    large = [
        q for rows in files if _usual_rows(rows) >= _SPARSE_RATIO for q in covered_quarters(rows)
    ]
    needed = pd.Series(large).value_counts().max() if large else 1
    return sorted(files_covering.index[files_covering >= needed])


def _usual_rows(rows: pd.Series) -> int:
    """The size of the quarter in which the median row lies, which strays cannot move."""
    ordered = np.sort(rows.to_numpy())
    return int(ordered[np.searchsorted(ordered.cumsum(), ordered.sum() / 2)])
