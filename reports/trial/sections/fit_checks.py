"""The model against the experiment, and against the data."""

from dataclasses import replace

from riverside.models.checks.checking import level_problem
from riverside.models.effects.summaries import ALL
from riverside.reports.page.blocks import Headings, Section, Table, Verdict
from riverside.reports.page.figures import Figure
from riverside.reports.plots.trial import plot_check
from riverside.reports.trial.evidence import Evidence

CSV = ["checks"]


def section(evidence: Evidence) -> Section:
    fit, check = evidence.fit, evidence.fit.check()
    whole = check.table.index.get_level_values("site") == ALL
    table = check.table[whole] if fit.assigned_sites else check.table
    headings: Headings = {
        "observed": "Observed",
        "fitted": "Fitted",
        ("low", "high"): "95% range",
        "z": "Gap, in std. errors",
        "verdict": "Verdict",
    }
    # Shares and amounts stand in one column here, so each value is rounded by itself.
    overall = check.table.xs(ALL, level="site").rename(columns={"lower": "low", "upper": "high"})
    marks = "A point is a site, or one arm of it, with its 95% range, and a square is all sites."
    if fit.assigned_sites:
        marks = "A square is the whole trial, or one arm of it, with its 95% range."
    problems = [text for text in fit.problems if text not in fit.convergence.problems]
    verdicts = [Verdict("failed", text) for text in problems]
    if not verdicts and not (fit.benchmarked and fit.assigned_sites):
        subject = "Each site's effect is" if fit.benchmarked else "The model's effects are"
        verdicts.append(Verdict("passed", f"{subject} in line with the randomized comparison."))
    held = "The model's effects are held against the experiment's, and data simulated from it"
    if fit.benchmarked:
        sites = (
            "" if fit.assigned_sites else "Each site's effect is held against its own estimate. "
        )
        held = (
            "The average effect and the overall means that are reported agree with the experiment "
            f"by construction, so they test nothing. {sites}Data simulated from the model, before "
            "its means were moved, are held"
        )
    elif wrong := level_problem(evidence.disclosure.screen(check.table), fit.model.remedy):
        verdicts.append(Verdict("caution", wrong))
    return Section(
        "Fit checks",
        [
            f"{held} against the real data. A gap is detectable if it is beyond chance, and fails "
            "if it changes the effect. Large samples nearly always show some misfit, as does a "
            "linear model of an outcome with many zeros.",
            Figure(
                f"{marks} A good fit lies along the line.",
                table,
                lambda shown, panels: plot_check(replace(check, table=shown), panels),
                2.8,
                len(table.index.unique("statistic")),
            ),
            Table("overall_checks", "All sites together.", overall, headings, {"site": ALL}),
        ],
        verdicts=verdicts,
        details={"checks": table},
    )
