"""The sections of a matching report."""

from typing import TYPE_CHECKING

import pandas as pd

from riverside import estimators as rs
from riverside.reports.matching.evidence import Evidence
from riverside.reports.page.effect_sections import quoted
from riverside.reports.page.figures import figure
from riverside.reports.page.report import INTERVAL, Headings, Section, Table
from riverside.reports.papers.study import Study
from riverside.reports.papers.study_tables import earnings_paths
from riverside.reports.plots.effects import plot_forest, plot_shrinkage, rows_height
from riverside.reports.plots.matching import plot_balance, plot_overlap, plot_paths

if TYPE_CHECKING:
    from riverside.models import PooledEstimates

MOST_PANELS = 6  # groups drawn; the tables hold them all


def estimates(evidence: Evidence) -> Section:
    table = ungrouped(evidence.estimates)
    headings: Headings = {**INTERVAL, "std_error": "Std. error"}
    if "cross_section_effect" in table:
        headings = {**headings, "cross_section_effect": "Without the baseline"}
    headings = {**headings, "n_treated": "Participants used", "worst_smd": "Imbalance"}
    notes: Headings = {"inference": "Standard error", "cautions": "Cautions"}
    return Section(
        "All methods",
        [
            f"Each method builds the comparison in its own way, and {quoted(evidence.lead)} leads. "
            f"These are {evidence.design} estimates, from the whole sample at once. The methods "
            "share their data, so their agreement cannot rule out a bias that they share too.",
            figure(
                "Each method's estimate, with its 95% interval.",
                lambda ax: plot_forest(table, ax),
                rows_height(len(table)),
            ),
            Table(
                "estimates",
                "Imbalance is the largest gap left between the groups in any covariate, in "
                "standard deviations, before any regression.",
                table,
                headings,
            ),
            Table("methods", "How each standard error was found.", table, notes),
        ],
    )


def areas(pooled: "PooledEstimates", own: pd.DataFrame, method: str) -> Section:
    counts = own[["n_treated", "n_controls", "n_dropped", "worst_smd"]].set_axis(pooled.sites)
    table = pooled.overview().join(counts).rename_axis("area")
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
    unusable = [Table("unusable", caption, lacking, {"problem": "Why"})] * (len(lacking) > 0)
    return Section(
        "Each area",
        [
            f"People were matched within their own area, by the method {quoted(method)}. A small "
            "area's own estimate is mostly chance, so each is drawn towards what the other areas "
            "suggest, the more so the less certain it is.",
            figure(
                "Each area's effect. The band is the 95% interval of the average effect.",
                lambda ax: plot_forest(pooled, ax).set_ylabel("Area"),
                rows_height(len(own)),
            ),
            Table("areas", "Pooled effects, beside each area's own estimate.", table, headings),
            *unusable,
            figure(
                "Each line is an area, before and after pooling.",
                lambda ax: plot_shrinkage(pooled, ax),
            ),
        ],
    )


def sample(evidence: Evidence, flow: pd.DataFrame | None) -> Section:
    blocks: list = []
    if flow is not None:
        headings: Headings = {name: str(name).replace("_", " ").capitalize() for name in flow}
        blocks.append(
            Table("flow", "Who was removed before matching, and who was left.", flow, headings)
        )

    def counts(match: rs.Estimator) -> pd.DataFrame:
        used, arms = (
            match.weights_ != 0,
            {"Participants": match.treated_, "Comparison": ~match.treated_},
        )
        rows = {}
        for arm, members in arms.items():
            weights = match.weights_[members]
            size = round(weights.sum() ** 2 / (weights**2).sum())
            rows[arm] = [members.sum(), (members & used).sum(), size]
        return pd.DataFrame(rows, ["In the sample", "Used", "Effective number"])

    table = pd.concat(
        {group: counts(match) for group, match in evidence.leads.items()}, names=["group"]
    )
    caption = (
        f"Who {quoted(evidence.lead)} compares. The effective number is how many equally weighted "
        "people would be as precise."
    )
    return Section("The sample", [*blocks, Table("sample", caption, ungrouped(table))])


def balance(evidence: Evidence) -> Section:
    leads = dict(list(evidence.leads.items())[:MOST_PANELS])
    table = ungrouped(evidence.balance.xs(evidence.lead, level="estimator"))
    blocks: list = [
        "A fair comparison needs people on both sides who were about as likely to take part "
        "(overlap), and groups that are alike once matched (balance)."
    ]
    first = next(iter(evidence.matched.values()))
    by_balance = evidence.estimates["worst_smd"].sort_values().index.unique("estimator")
    scored = [name for name in (evidence.lead, *by_balance) if hasattr(first[name], "propensity")]
    if scored:
        fits = {group: evidence.matched[group][scored[0]] for group in leads}
        caption = (
            "The estimated chance of taking part. The outline is the comparison group as "
            f"{quoted(scored[0])} weights it, and should mirror the participants."
        )
        blocks.append(figure(caption, lambda ax: plot_overlap(fits, ax), 3.2, len(fits)))
    headings: Headings = {
        "treated_before": "Participants",
        "control_before": "Comparison, before",
        "control_after": "Comparison, after",
        "smd_before": "Gap before",
        "smd_after": "Gap after",
        "variance_ratio_after": "Variance ratio",
    }
    terms = min(len(table.index.unique("term")), 30)
    blocks += [
        figure(
            f"Gaps between the groups, before and after {quoted(evidence.lead)}. The band is a "
            "tenth of a standard deviation.",
            lambda ax: plot_balance(leads, ax),
            1.4 + 0.19 * terms,
            len(leads),
        ),
        Table("lead_balance", "Means, and their gaps in standard deviations.", table, headings),
    ]
    return Section("Overlap and balance", blocks)


def paths(study: Study, estimator: rs.Estimator, evidence: Evidence) -> Section:
    table = earnings_paths(study, {evidence.lead: estimator})
    drawn = table.loc[list(study.rows)[:MOST_PANELS]]
    return Section(
        "Before and after",
        [
            "If the match works, the two lines run together before the program and part after it.",
            figure(
                "Mean outcomes in each period, before and after matching.",
                lambda ax: plot_paths(drawn, ax),
                2.9,
                2 * len(drawn.index.unique("group")),
            ),
        ],
    )


def tests(table: pd.DataFrame) -> Section:
    headings: Headings = {
        "effect": "Difference",
        ("lower", "upper"): "95% interval",
        "p_value": "p-value",
    }
    return Section(
        "Specification tests",
        [
            "The program cannot have changed what came before it, so each method should find no "
            "difference there. A difference in level rules out a cross-section estimate, and one "
            "in growth rules out difference-in-differences. A test that passes is no proof.",
            Table("tests", "Differences before the program.", ungrouped(table), headings),
        ],
    )


def ungrouped(table: pd.DataFrame) -> pd.DataFrame:
    return table.droplevel("group") if list(table.index.unique("group")) == ["all"] else table
