"""The methods, in a paragraph that is written from the settings."""

from riverside.reports.impacts.brief import Brief
from riverside.reports.page.blocks import Section


def section(brief: Brief) -> Section:
    impacts, text = brief.impacts, list(brief.methods)
    if brief.lacking is not None:
        text.append(
            "A missing covariate takes its median or commonest value, with an indicator of the gap "
            "among the covariates wherever that can be estimated."
        )
    if len(impacts.cells) > 1:
        text.append(
            "Adjusted p-values hold the chance of any false finding in a table at 5%. They step "
            "down as in Westfall and Young (1993), with the correlations of the estimates' "
            "influence values. Intervals are for each estimate alone."
        )
    if impacts.timeline.periods:
        text.append("The band over time is the sup-t band (Montiel Olea and Plagborg-Møller 2019).")
    if impacts.groups:
        text.append(
            "Each subgroup is analysed by itself in the same way, and their equality has a Wald "
            "test that allows for small samples."
        )
    if impacts.uptake:
        text.append(
            f"The effect on compliers is the effect on the outcome over that on "
            f"{brief.labels.name(brief.questions.took_part)} (Angrist, Imbens and Rubin 1996), "
            "with the interval of Anderson and Rubin (1949)."
        )
    return Section("Methods", [" ".join(text)])
