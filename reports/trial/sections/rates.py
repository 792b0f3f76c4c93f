"""What a probit or a two-part model says of a rate."""

from riverside.models import HierarchicalProbit, HierarchicalTwoPart
from riverside.reports.page.blocks import Headings, Section, Table
from riverside.reports.page.labels import capital
from riverside.reports.trial.evidence import Evidence

CSV = ["rates", "effect_parts"]


def section(evidence: Evidence) -> Section | None:
    fit, outcome = evidence.fit, evidence.labels.name(evidence.study.roles.outcome)
    warning = "" if evidence.sites.reliable else " Not reliable."
    if isinstance(fit.model, HierarchicalProbit):
        headings: Headings = {
            "points": "Percentage points",
            ("points_lower", "points_upper"): "95% interval",
            "ratio": "Ratio",
            ("ratio_lower", "ratio_upper"): "Its 95% interval",
        }
        text = (
            f"{capital(outcome)} is yes or no, so its effect is a difference between two rates. "
            "The ratio is the rate with the program over the rate without."
        )
        table = evidence.sites.flagged(fit.rate_effects())
        caption = f"The effect on the rate.{warning}"
        return Section("Points and ratios", [text, Table("rates", caption, table, headings)])
    if not isinstance(fit.model, HierarchicalTwoPart):
        return None
    headings = {
        "effect": "Effect",
        "through_rate": "More people with any",
        ("through_rate_lower", "through_rate_upper"): "95% interval",
        "through_amount": "Larger amounts",
        ("through_amount_lower", "through_amount_upper"): "Its 95% interval",
        "points": "Share with any, in points",
    }
    text = (
        f"A program can change how many people have any {outcome}, and how much they have. The two "
        "parts add up to the effect. The second compares different people, since the program also "
        "changes who has any."
    )
    table = evidence.sites.flagged(fit.effect_parts())
    caption = f"Where each effect comes from.{warning}"
    return Section("Whether, and how much", [text, Table("effect_parts", caption, table, headings)])
