"""How well each site is predicted from the others."""

import numpy as np
import pandas as pd
from scipy.special import bdtr

from riverside.reports.page.blocks import Headings, Section, Table, Verdict
from riverside.reports.page.effect_sections import counted
from riverside.reports.page.export import amount_format
from riverside.reports.page.figures import Figure
from riverside.reports.plots.trial import plot_predicted
from riverside.reports.trial.evidence import Evidence

CSV = ["leave_out"]


def section(evidence: Evidence) -> Section | None:
    if (table := evidence.left_out) is None:
        return None
    without = "its own data"
    if not table["group"].is_unique:
        by_lot = "a tenth of the sites, drawn by lot, itself among them"
        without = by_lot if evidence.group is None else "any data from its group"
    amount = amount_format(table)
    headings: Headings = {} if table["group"].is_unique else {"group": "Group"}
    headings = {
        **headings,
        "effect": "Predicted",
        ("lower", "upper"): "95% interval",
        "experimental": "Measured",
        "experimental_se": "Its std. error",
        "covered": "Covered",
        "outside": "Unlike the others in",
        "reliable": "Reliable",
    }
    text = f"As a test, each site was predicted by a fit made without {without}."
    missed, chance = np.sqrt((table[["error", "experimental_se"]] ** 2).mean())
    if pd.notna(missed):
        text += (
            f" The predictions miss the measured effects by {amount(missed)} (root mean square). "
            f"Chance in the measured effects would alone give {amount(chance)}."
        )
    return Section(
        "Will it work at the next site?",
        [
            text,
            Figure(
                "Measured against predicted effects, each with its 95% interval. They are equal on "
                "the line. A cross marks a site that was missed.",
                table,
                plot_predicted,
                4.2,
            ),
            Table(
                "leave_out",
                "A site is covered if its prediction, widened by the chance in its measured "
                "effect, holds that effect.",
                table,
                headings,
            ),
        ],
        verdicts=_verdicts(table),
    )


def _verdicts(table: pd.DataFrame) -> list[Verdict]:
    hits, tried = int(table["covered"].sum()), int(table["covered"].count())
    text = (
        f"Predicted from the other sites, the interval covered the experiment's estimate at "
        f"{hits:,} of {counted(tried, 'site')}."
    )
    if not tried:
        return []
    if bdtr(hits, tried, 0.95) < 0.05:
        return [Verdict("caution", f"{text} Trust the forecast for a new site less.")]
    if not table["reliable"].all():
        return [Verdict("caution", f"{text} Some of those fits are not reliable.")]
    return [Verdict("passed", text)]
