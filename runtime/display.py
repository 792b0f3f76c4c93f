"""How results look in Jupyter. Every label is escaped, so that users' text stays text."""

import math
from collections.abc import Iterable
from html import escape

import pandas as pd

# Jupyter typesets whatever lies between dollar signs, unless it carries these classes.
_LITERAL = "tex2jax_ignore mathjax_ignore"
_LEFT = 'style="text-align: left"'


def readable(value: float) -> str:
    """Four significant digits, without an exponent for large amounts."""
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def decimals_for(uncertainty: float) -> int:
    """The decimal places that show an uncertainty of this size to two significant digits."""
    return max(0, 1 - math.floor(math.log10(uncertainty))) if 0 < uncertainty < math.inf else 2


def card(
    title: str,
    facts: Iterable[tuple[str, str]] = (),
    table: pd.DataFrame | None = None,
    notes: Iterable[str] = (),
) -> str:
    """The HTML for a ``_repr_html_``: a title, labelled facts, a table, and notes under it."""
    parts = [f"<p><strong>{escape(title)}</strong></p>"]
    rows = [f"<tr><th {_LEFT}>{escape(a)}</th><td {_LEFT}>{escape(b)}</td></tr>" for a, b in facts]
    if rows:
        parts.append(f"<table>{''.join(rows)}</table>")
    if table is not None:
        parts.append(table.to_html(float_format=readable, na_rep="", max_rows=60, border=0))
    parts += [f"<p>{escape(note)}</p>" for note in notes]
    return f'<div class="{_LITERAL}">{"".join(parts)}</div>'
