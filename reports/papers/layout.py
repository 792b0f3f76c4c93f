"""A study's tidy tables as text, laid out as the paper's are."""

import numpy as np
import pandas as pd

from riverside.runtime.display import decimals_for


def side_by_side(table: pd.DataFrame) -> pd.DataFrame:
    """A table as text in the paper's layout: ``1,496 (201) [N=2,748]``, with groups in columns.

    The standard error is in parentheses. N, the treated used, appears where some were dropped.

    ``table`` is one of a study's, such as that of `estimates_table`.
    """
    value = "coefficient" if "coefficient" in table else "effect"

    def cell(number: float, error: float) -> str:
        if np.isnan(number):
            return ""
        if np.isnan(error):
            return f"{number:,.{decimals_for(abs(number) / 100)}f}"
        return f"{number:,.{decimals_for(error)}f} ({error:,.{decimals_for(error)}f})"

    text = pd.Series(list(map(cell, table[value], table["std_error"])), table.index)
    if "n_dropped" in table:
        text += table["n_treated"].map(" [N={:,}]".format).where(table["n_dropped"] > 0, "")
    if "benchmark_effect" in table:
        errors = table["benchmark_std_error"].replace(0, np.nan)
        marks = pd.Series(list(map(cell, table["benchmark_effect"], errors)), table.index)
        marks = marks.droplevel("estimator").rename_axis(index={"benchmark": "estimator"})
        text = text.droplevel("benchmark")
        text = pd.concat([marks.reorder_levels(text.index.names), text])
        text = text[~text.index.duplicated()]
    across = [name for name in ("group", "design", "test") if name in text.index.names]
    rows = text.index.droplevel(across).unique()
    columns = text.index.droplevel(rows.names).unique()
    return text.unstack(across).reindex(index=rows, columns=columns).fillna("")
