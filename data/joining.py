"""One label from several columns, as for offices that are numbered afresh in each state."""

from collections.abc import Sequence

import pandas as pd

from riverside.data.checks import examples, require_columns
from riverside.data.frames import as_pandas

JOINT = " / "


def join_columns(table: pd.DataFrame, names: Sequence[str]) -> pd.Series:
    """The labels that some columns of a ``table`` make together, missing where any of them is.

    ``names`` are those columns, and the result is named by joining them too.

    Examples
    --------
    >>> offices = pd.DataFrame({"state": ["KS", "MO"], "office": [1, 1]})
    >>> join_columns(offices, ["state", "office"]).tolist()
    ['KS / 1', 'MO / 1']
    """
    table = as_pandas(table)
    require_columns(table, names)
    first, *rest = (table[name].astype("str") for name in names)
    joined = first.str.cat([column.to_numpy() for column in rest], sep=JOINT) if rest else first
    if joined.nunique() < len(table[list(names)].dropna().drop_duplicates()):
        raise ValueError(
            f"Labels in {examples(names)} hold {JOINT!r}, so joining them would merge two. "
            "Change those labels."
        )
    return joined.rename(JOINT.join(names))
