"""The effect in each local area, and their average."""

import pandas as pd

from riverside.reports.matching.evidence import Evidence
from riverside.reports.matching.impacts import IMBALANCED
from riverside.reports.page.blocks import INTERVAL, Headings, Section, Table, Verdict
from riverside.reports.page.effect_sections import counted, effect_sentence
from riverside.reports.page.figures import Figure
from riverside.reports.page.labels import quoted
from riverside.reports.plots.effects import draw_shrinkage

CSV = ["areas"]


def section(evidence: Evidence) -> Section | None:
    if (areas := evidence.areas) is None:
        return None
    study, sites, own, method = evidence.study, areas.sites, areas.own, evidence.lead
    noun = evidence.whom if evidence.asked.person is None else f"rows of {evidence.whom}"
    whom = f"for {own['people'].sum():,.0f} {noun} in {counted(len(own), 'area')}{study.during}"
    predictors = ", ".join(evidence.asked.site_covariates) or "no area covariates"
    counts = own[["n_treated", "n_controls", "n_dropped", "worst_smd"]].set_axis(sites.fit.sites)
    table = sites.overview.join(counts).rename_axis("area")
    headings: Headings = {
        "people": "People",
        **INTERVAL,
        "prob_positive": "Chance positive",
        "raw": "Own estimate",
        "raw_se": "Its std. error",
        "worst_smd": "Imbalance",
    }
    lacking = table[table["problem"].fillna("") != ""]
    caption = "These areas have no estimate of their own, and are predicted from the others."
    unusable = [Table("unusable", caption, lacking, {"problem": "Why"})] if len(lacking) else []
    moves = pd.DataFrame(
        {"Own estimate": sites.fit.raw["effect"], "Model": sites.effects["effect"]}
    )
    return Section(
        "Each area",
        [
            f"People were matched within their own area, by the method {quoted(method)}. A small "
            "area's own estimate is mostly chance, so each is drawn towards what the other areas "
            "suggest, the more so the less certain it is.",
            sites.forest(),
            Table("areas", "Pooled effects, beside each area's own estimate.", table, headings),
            *unusable,
            Figure(
                "Each line is an area, before and after pooling.",
                moves,
                lambda shown, ax: draw_shrinkage(shown, ax, sites.differ),
            ),
        ],
        finding=[
            effect_sentence(study.treatment, study.outcome, whom, sites.average, sites.labels)
        ],
        verdicts=_verdicts(own, sites.average, evidence.headline["effect"].item()),
        settings={"Areas": f"{evidence.asked.site}, by {method}; pooled with {predictors}"},
    )


def _verdicts(own: pd.DataFrame, average: pd.Series, across_areas: float) -> list[Verdict]:
    found = [Verdict("passed", "Every area has a usable comparison group.")]
    if lacking := int(own["effect"].isna().sum()):
        text = f"No usable comparison in {counted(lacking, 'area')}, predicted from the others."
        found = [Verdict("caution", text)]
    if dropped := int(own["n_dropped"].sum()):
        found.append(Verdict("caution", f"{dropped:,} people have no match within their area."))
    if unlike := int((own["worst_smd"] > IMBALANCED).sum()):
        share = own["people"][own["worst_smd"] > IMBALANCED].sum() / own["people"].sum()
        text = (
            f"In {counted(unlike, 'area')}, with {share:.0%} of the people, the groups compared "
            f"still differ by over {IMBALANCED} standard deviations. Do not rely on their ranks."
        )
        found.append(Verdict("caution", text))
    if stretched := int((own["overlap_allowance"] > 0).sum()):
        text = f"Overlap is poor in {counted(stretched, 'area')}, whose intervals are widened."
        found.append(Verdict("caution", text))
    if average["lower"] <= across_areas <= average["upper"]:
        found.append(Verdict("passed", "Matching across areas gives much the same answer."))
    else:
        found.append(Verdict("caution", "Matching across areas gives a different answer."))
    return found
