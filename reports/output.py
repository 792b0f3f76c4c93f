"""Printing and writing the commands' tables."""

import math
from pathlib import Path

import pandas as pd

from riverside.data.atomic import replacing


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write a table with its index, so that a spreadsheet reads its text as text."""
    cells = table.reset_index().astype(object).map(_as_text).rename(columns=_as_text)
    with replacing(path) as draft:
        cells.to_csv(draft, index=False)


def decimals_for(uncertainty: float) -> int:
    """The decimal places that show an uncertainty of this size to two significant digits."""
    return max(0, 1 - math.floor(math.log10(uncertainty))) if 0 < uncertainty < math.inf else 2


def _as_text(value: object) -> object:
    # A spreadsheet runs a cell that starts like a formula; an apostrophe stops that.
    risky = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if risky else value
