"""NUTS against Gibbs, on the one model that both can fit."""

from typing import TYPE_CHECKING

import pandas as pd

from riverside.reports.page.blocks import Block, Headings, Section, Table, Verdict
from riverside.reports.page.figures import Figure
from riverside.reports.style import BLUE, axes
from riverside.reports.trial.evidence import Evidence

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def section(evidence: Evidence) -> Section | None:
    if (result := evidence.samplers) is None:
        return None
    table = result.table.loc["site_effect"].rename_axis("site")

    def scatter(table: pd.DataFrame, ax: "Axes") -> None:
        axes(ax).axline((evidence.estimate["effect"],) * 2, slope=1, color="black", linewidth=0.8)
        ax.plot(table["mean_first"], table["mean_second"], "o", color=BLUE)
        ax.set(xlabel="By NUTS", ylabel="By Gibbs")

    largest = result.table[["z_mean", "z_sd"]].abs().groupby("variable", sort=False).max()
    headings: Headings = {"z_mean": "In its mean", "z_sd": "In its standard deviation"}
    text = f"NUTS and Gibbs {'agree' if result.ok else 'differ'} on the paper's Tobit."
    blocks: list[Block] = [
        "Two samplers that work in different ways were run on the Tobit with the paper's "
        f"Wishart prior, the one model that both can fit. {result}"
    ]
    if not evidence.fit.assigned_sites:
        caption = "Each site's effect by the two samplers. They are equal on the line."
        blocks.append(Figure(caption, table, scatter))
    caption = "The largest gaps, in Monte Carlo standard errors."
    return Section(
        "NUTS against Gibbs",
        [*blocks, Table("samplers", caption, largest, headings)],
        verdicts=[Verdict("passed" if result.ok else "failed", text)],
    )
