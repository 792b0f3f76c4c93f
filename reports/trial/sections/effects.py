"""The model's average effect, and each site's."""

import pandas as pd

from riverside.reports.page.blocks import INTERVAL, Block, Headings, Section, Table
from riverside.reports.trial.evidence import Evidence, name_of

CSV = ["estimates", "average"]


def section(evidence: Evidence) -> Section:
    fit, sites = evidence.fit, evidence.sites
    headings: Headings = {
        "people": "People",
        "control": "Mean without",
        "treated": "Mean with",
        **INTERVAL,
        "prob_positive": "Chance positive",
        "experimental": "Experiment alone",
        "experimental_se": "Its std. error",
    }
    caption = "Mean outcomes with and without the program."
    blocks: list[Block] = [_description(evidence)]
    if not sites.reliable:
        blocks.append("A check failed, so do not rely on the model's figures below.")
        caption += " Not reliable."
    details = {"average": sites.overview.tail(1)}
    if not fit.assigned_sites:
        blocks.append(sites.forest())
        details["estimates"] = sites.effects
    blocks.append(Table("effects", caption, _overview(evidence), headings))
    return Section(
        "The average effect" if fit.assigned_sites else "Each site",
        blocks,
        settings={"Model": repr(fit.model)},
        details=details,
    )


def _overview(evidence: Evidence) -> pd.DataFrame:
    """Where the last row is the experiment's, it has the finding's exact ends, not the draws'."""
    table = evidence.sites.overview.copy()
    if evidence.fit.benchmarked:
        table.loc[table.index[-1], ["lower", "upper"]] = evidence.fit.experiment.interval()
    return table


def _description(evidence: Evidence) -> str:
    model = evidence.fit.model
    if evidence.fit.assigned_sites:
        source = "the experiment's own" if evidence.fit.benchmarked else f"by the {model.name}"
        return (
            "Whole sites were assigned, so a site's effect cannot be told from its baseline. The "
            f"average effect is {source}. The experiment alone is treated less control, adjusted "
            "for any covariates."
        )
    text = (
        "A site's effect is the difference that the program makes to the mean outcome of its "
        f"people, by the {name_of(model).replace(', ', ' with ')}. Beside it stands the "
        "experiment alone: treated less control within the site, adjusted for any covariates."
    )
    if evidence.fit.benchmarked:
        text += (
            " The model says only how the sites differ. Their effects and their means are moved "
            "to add up to the experiment's, so the average rests on no model."
        )
    return text
