"""Mean outcomes in each period, before and after the program."""

from typing import Any

import pandas as pd

from riverside.reports.matching.evidence import MOST_PANELS, Evidence
from riverside.reports.page.blocks import Section
from riverside.reports.page.figures import Figure
from riverside.reports.papers.study_tables import earnings_paths
from riverside.reports.plots.matching import plot_paths


def section(evidence: Evidence) -> Section | None:
    study = evidence.study
    if study.paths is None:
        return None
    table = earnings_paths(study, {evidence.lead: evidence.asked.estimators[evidence.lead]})
    drawn = table.loc[list(study.rows)[:MOST_PANELS]]

    def draw(shown: pd.DataFrame, axes: Any) -> None:
        for panel in plot_paths(shown, axes):
            if study.windows is not None and study.windows.after == "exit":
                panel.set_xlabel("Quarters before entry, and since exit")

    return Section(
        "Before and after",
        [
            "If the match works, the two lines run together before the program and part after it.",
            Figure(
                "Mean outcomes in each period, before and after matching.",
                drawn,
                draw,
                2.9,
                2 * len(drawn.index.unique("group")),
            ),
        ],
    )
