"""The finding, the average effect, and each site's."""

import numpy as np
import pandas as pd

from riverside.reports.page.effect_sections import (
    counted,
    effect_sentence,
    people_count,
    quoted,
    span,
)
from riverside.reports.page.export import amount_format
from riverside.reports.page.report import INTERVAL, Block, Headings, Section, Table
from riverside.reports.trial.evidence import Evidence, name_of

CSV = ["estimates", "average"]


def section(evidence: Evidence) -> Section:
    fit, sites, trial = evidence.fit, evidence.sites, evidence.trial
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
    places = counted(fit.assigned_sites or len(fit.sites), "site")
    return Section(
        "The average effect" if fit.assigned_sites else "Each site",
        blocks,
        finding=_finding(evidence),
        settings={
            "Data": f"{len(trial.y):,} rows, {people_count(trial.size.sum())}, {places}",
            "Model": repr(fit.model),
        },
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


def _finding(evidence: Evidence) -> list[str]:
    """The estimate and then any bounds, or the bounds first if attrition undermines it."""
    roles, estimate, attrition = evidence.fit.model.roles, evidence.estimate, evidence.attrition
    amount, trial = amount_format(estimate.to_frame().T), evidence.trial
    places = _sites_behind(evidence) if trial.assigned_sites else evidence.described.site
    whom = f"for {people_count(evidence.people)} at {counted(len(np.unique(places)), 'site')}"
    sentence = effect_sentence(roles.treatment, roles.outcome, whom, estimate, amount)
    if not evidence.model_passed:
        sentence += " That is by the experiment alone, because the model failed a check."
    if attrition is None or evidence.bounds_withheld:
        return [sentence]
    bounds = attrition.bounds
    ends = pd.Series(bounds.interval(), ["lower", "upper"])
    between = (
        f"between {amount(bounds.least.effect)} and {amount(bounds.most.effect)} "
        f"(Lee bounds; {span(ends, amount)})"
    )
    if not evidence.undermined:
        return [f"{sentence} Allowing for the rows that were lost, it lies {between}."]
    zero = ", and it could be zero" if ends["lower"] <= 0 <= ends["upper"] else ""
    return [
        f"The effect of the program ({quoted(roles.treatment)}) on {quoted(roles.outcome)} can "
        f"only be placed {between}{zero}.",
        f"That is because the {evidence.loss_in_words}. "
        f"Comparing the {people_count(evidence.people)} who are left "
        f"gives {amount(estimate['effect'])}, which may reflect who was lost.",
    ]


def _sites_behind(evidence: Evidence) -> np.ndarray:
    """Each described row's site, from the table, since the trial holds whole sites as one."""
    site = evidence.fit.rows().table[evidence.fit.model.site]
    return pd.factorize(site)[0][evidence.described.position]
