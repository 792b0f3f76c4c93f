"""How strong something unmeasured would have to be to remove the effect."""

from collections.abc import Hashable

import numpy as np

from riverside import estimators as rs
from riverside.estimators.inference.sensitivity import strongest
from riverside.reports.matching.evidence import Evidence
from riverside.reports.page.blocks import Block, Headings, Section, Table
from riverside.reports.page.figures import Figure
from riverside.reports.page.labels import quoted
from riverside.reports.plots.sensitivity import draw_sensitivity, sensitivity_points

CSV = ["sensitivity"]
_HEADINGS: Headings = {
    "outcome_share": "Of the outcome",
    "treatment_share": "Of taking part",
    "effect": "Effect left",
    "times": "Times as strong, to leave none",
}


def section(evidence: Evidence) -> Section | None:
    if not evidence.leads[next(iter(evidence.leads))].procedure_.compares_alike:
        return None
    try:
        found = _of_finding(evidence)
    except ValueError as error:
        return Section("Hidden bias", [f"It could not be gauged. {error}"])
    table, clear = sensitivity_points(found), found.robustness_of_interval != 0
    blocks: list[Block] = [
        "No match can balance what was not measured. A hidden factor biases the estimate only if "
        "it bears on both the outcome and who took part. The bounds here suppose the worst: that "
        "it works wholly against the finding.",
        found.sentence()
        + ("" if clear else " But the interval includes zero even if nothing is hidden."),
        Figure(
            "A factor beyond the solid line could remove the effect, and one beyond any dashed "
            "line could bring its interval to zero. The points are the strongest measured ones.",
            table,
            draw_sensitivity,
            3.8,
        ),
        Table(
            "sensitivity",
            "What a hidden factor as strong as each measured one would explain, and could do.",
            table,
            _HEADINGS,
        ),
    ]
    if evidence.areas is not None:
        blocks.append(f"The strengths come from the whole sample, by {quoted(evidence.lead)}.")
    return Section("Hidden bias", blocks, finding=[found.sentence()] if clear else [])


def _of_finding(evidence: Evidence) -> rs.Sensitivity:
    """With several groups, a factor is taken to be as strong in each."""
    outcomes = {g: run.outcomes[[evidence.design]].to_numpy() for g, run in evidence.runs.items()}
    largest = evidence.sizes.idxmax()
    sample, outcome = evidence.study.sample(largest), outcomes[largest][:, 0]
    chosen = strongest(_shown_covariates(evidence), sample, outcome)
    effect, lower, upper = evidence.brief.impacts.headline[["effect", "lower", "upper"]]
    parts = [
        lead.sensitivity_to(outcomes[group], (effect, lower, upper), chosen)
        for group, lead in evidence.leads.items()
    ]
    shares = (evidence.sizes / evidence.sizes.sum()).to_numpy()
    scale = float(np.dot(shares, [part.scale for part in parts]))
    strengths = sum(share * part.strengths for share, part in zip(shares, parts, strict=True))
    return rs.Sensitivity(effect, lower, upper, scale, strengths)


def _shown_covariates(evidence: Evidence) -> dict[Hashable, list[str]]:
    """What a dummy for a few people explains is those people's outcomes."""
    means = evidence.disclosure.screen(evidence.balance[["treated_before"]])
    terms = means.dropna().index.unique("term")

    def shown(name: str) -> bool:
        return any(term == str(name) or term.startswith(f"{name}[") for term in terms)

    groups = evidence.study.covariate_groups.items()
    return {name: covariates for name, covariates in groups if any(map(shown, covariates))}
