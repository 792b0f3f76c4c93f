"""Tables as text: rounded for reading, and as LaTeX or Markdown."""

import re
from collections.abc import Callable, Hashable

import numpy as np
import pandas as pd

from riverside.runtime.display import decimals_for, readable

# Columns in the outcome's units, which are rounded alike.
_AMOUNT = re.compile(
    r"(cross_section_|benchmark_)?(effect|std_error)|(plain_)?(lower|upper)|least|most|sd|error"
    r"|difference|(treated|control)(_lower|_upper)?|(experimental|raw)(_se)?|npv(_lower|_upper)?"
    r"|band_(lower|upper)|through_(rate|amount)(_lower|_upper)?"
)
_OTHER_ERRORS = ("experimental_se", "raw_se", "cross_section_std_error")
_NUMBER = re.compile(r"([-<>(]?[\d,.]+(e[-+]\d+)?[%)]?( to | |$))*(\[N=.*|\*)?")
_LATEX = {char: f"\\{char}" for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # either would be read as an argument of the \\ that ends the row before
    "*": "{*}",
}


def to_latex(table: pd.DataFrame) -> str:
    """Any of our tables as a LaTeX ``tabular``, for the ``booktabs`` package.

    Numbers are rounded to their uncertainty, and labels are escaped.

    ``table`` is a DataFrame, such as one of `Report.tables`.
    """

    def escape(text: str) -> str:
        return re.sub(r"(?<![\w-])-(?=\d)", "$-$", text.translate(str.maketrans(_LATEX)))

    rows, numbers = grid(table)
    head, *body = (" & ".join(map(escape, row)) + r" \\" for row in rows)
    sides = "".join("r" if right else "l" for right in numbers)
    lines = [rf"\begin{{tabular}}{{{sides}}}", r"\toprule", head, r"\midrule", *body]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])


def to_markdown(table: pd.DataFrame) -> str:
    """Any of our tables in Markdown. Numbers are rounded to their uncertainty, and labels escaped.

    ``table`` is a DataFrame, such as one of `Report.tables`.

    Examples
    --------
    >>> import pandas as pd
    >>> print(to_markdown(pd.DataFrame({"effect": [1794.3], "std_error": [671.0]}, ["NSW"])))
    |  | effect | std\\_error |
    | :-- | --: | --: |
    | NSW | 1,794 | 671 |
    """
    rows, numbers = grid(table)
    head, *body = (
        [re.sub(r"[\\`*_\[\]<>|~$&!@]|:(?=//)|(?<=www)\.", r"\\\g<0>", text) for text in row]
        for row in rows
    )
    sides = ["--:" if right else ":--" for right in numbers]
    return "\n".join(f"| {' | '.join(row)} |" for row in [head, sides, *body])


def rounded(table: pd.DataFrame) -> pd.DataFrame:
    """Each value as text. A missing one is blank."""
    amounts = np.empty(len(table), dtype=object)
    outcomes = table.index.get_level_values("outcome") if "outcome" in table.index.names else None
    outcome = np.zeros(len(table)) if outcomes is None else pd.factorize(outcomes)[0]
    for rows in (outcome == own for own in np.unique(outcome)):  # each is in its own units
        amounts[rows] = _row_formats(table[rows])

    def text(name: Hashable, column: pd.Series) -> list[str]:
        formats = [_format_of(str(name), column)] * len(column)
        if "p_adjusted" in table and name in ("p_value", "p_adjusted"):
            formats = [lambda p: "<0.001" if p < 0.001 else f"{p:.3f}"] * len(column)
        is_amount = _AMOUNT.fullmatch(str(name)) or (name == "control_mean" and "effect" in table)
        if is_amount and column.dtype.kind == "f":
            formats = list(amounts)
        pairs = zip(formats, column.astype(object), strict=True)
        return ["" if pd.isna(value) else show(value) for show, value in pairs]

    cells = [text(name, column) for name, column in table.infer_objects().items()]
    return pd.DataFrame(cells, table.columns, table.index, dtype=object).T


def amount_format(table: pd.DataFrame) -> Callable[[float], str]:
    """Rounding that shows the table's typical uncertainty to two digits."""
    typical = _typical_uncertainty(table)
    return readable if typical is None else _to_two_digits_of(typical)


def _row_formats(table: pd.DataFrame) -> list[Callable[[float], str]]:
    """`amount_format`, with more decimals in a row whose own uncertainty it would hide."""
    if (typical := _typical_uncertainty(table)) is None:
        return [readable] * len(table)
    sizes = _uncertainties(table, "sd", "std_error", *_OTHER_ERRORS)
    own = np.column_stack([np.full(len(table), typical), *sizes])
    smallest = np.where(own > 1e-9 * typical, own, np.inf).min(axis=1)  # less is rounding error
    visible = 3 * 10.0 ** -decimals_for(typical)  # three units in the last place shown
    return [_to_two_digits_of(size if size < visible else typical) for size in smallest]


def _typical_uncertainty(table: pd.DataFrame) -> float | None:
    sizes = _uncertainties(table, "sd", "std_error")
    if "effect" in table:
        sizes.append(abs(table["effect"].to_numpy(float, na_value=np.nan)) / 100)
    return next((float(np.median(size[size > 0])) for size in sizes if (size > 0).any()), None)


def _uncertainties(table: pd.DataFrame, *names: str) -> list[np.ndarray]:
    """Those of these columns that the table has, and then a quarter of each interval's width."""
    sizes = [table[name] for name in names if name in table]
    for of in ("", "npv_"):
        if f"{of}lower" in table and f"{of}upper" in table:
            sizes.append((table[f"{of}upper"] - table[f"{of}lower"]) / 4)
    return [np.nan_to_num(size.to_numpy(float, na_value=np.nan), posinf=0) for size in sizes]


def _to_two_digits_of(uncertainty: float) -> Callable[[float], str]:
    return f"{{:z,.{decimals_for(uncertainty)}f}}".format


def probability(value: float) -> str:
    """Two decimals, and never a certain 0 or 1."""
    return "<0.01" if value < 0.005 else ">0.99" if value >= 0.995 else f"{value:.2f}"


def grid(table: pd.DataFrame | pd.Series) -> tuple[list[list[str]], list[bool]]:
    """The headings and then each rounded row, labels first; and which columns hold numbers."""
    if isinstance(table, pd.Series):
        table = table.to_frame().T
    names = [*(name or "" for name in table.index.names), *table.columns]
    headings = [", ".join(map(str, n)) if isinstance(n, tuple) else n for n in names]
    labels = np.column_stack(
        [table.index.get_level_values(n).astype(object) for n in range(table.index.nlevels)]
    )
    cells = rounded(table).to_numpy()
    rows = [
        [" ".join(str(x).split()) for x in row] for row in [headings, *np.hstack([labels, cells])]
    ]
    numbers = [all(map(_NUMBER.fullmatch, column)) for column in cells.T]
    return rows, [False] * table.index.nlevels + numbers


def _format_of(name: str, column: pd.Series) -> Callable:
    if pd.api.types.is_bool_dtype(column):
        return lambda value: "yes" if value else "no"
    if not pd.api.types.is_numeric_dtype(column):
        return str
    if name == "group":
        return "{:.15g}".format
    if name.startswith("prob_") or name.endswith("p_value"):
        return probability
    if name.startswith("irr") or name in ("shrinkage", "coverage", "zeros_gap", "sd_gap"):
        return "{:z,.0%}".format
    if name == "times":
        return lambda times: ">100" if times > 100 else f"{times:.1f}"
    if name in ("share_lost", "outcome_share", "treatment_share") or "take_up" in name:
        return "{:z.1%}".format
    if name in ("points", "points_lower", "points_upper"):
        return "{:z.2f}".format
    if name == "r_hat":
        return "{:.3f}".format
    if re.fullmatch(r".*smd.*|variance_ratio.*|z(_mean|_sd)?|pareto_k|effect_(gap|size)", name):
        return "{:z.2f}".format
    whole = name.startswith(("ess_", "elpd", "dse")) or (column.dropna() % 1 == 0).all()
    return "{:z,.0f}".format if whole else readable
