"""Whether the arms were alike before the program."""

from riverside.models.design.balance import baseline_balance, each_person_once, randomization_test
from riverside.reports.page.blocks import Headings, Section, Table, Verdict
from riverside.reports.page.effect_sections import p_text
from riverside.reports.page.labels import quoted
from riverside.reports.trial.basics import Basics

CSV = ["balance"]
TITLE = "Baseline balance"
WELL_BEYOND_CHANCE = 0.001  # the joint p-value; a fair lottery gives some imbalance


def section(evidence: Basics) -> Section:
    if not (names := evidence.study.encoding.terms.names[1:]):
        return Section(TITLE, ["No covariates were given, so the arms cannot be compared on any."])
    balance = baseline_balance(evidence.trial, names)
    joint, verdicts = "No covariate differs among the units of a lottery, so there is no test.", []
    if balance.freedom:
        p_value = p_text(balance.p_value)
        joint = (
            f"The test of all covariates together gives χ² = {balance.statistic:,.1f} on "
            f"{balance.freedom} degrees of freedom, {p_value}."
        )
        verdicts = [Verdict("passed", f"The arms show no marked gap at baseline ({p_value}).")]
        if balance.p_value < WELL_BEYOND_CHANCE:
            text = (
                f"The arms differ at baseline well beyond chance ({p_value}), most clearly in "
                f"{quoted(balance.table['p_value'].idxmin())}. Check that the design is as stated, "
                "and that the covariates were measured before the lottery."
            )
            verdicts = [Verdict("caution", text)]
    headings: Headings = {
        "control_mean": "Control",
        "treated_mean": "Treated",
        "smd": "Gap, in std. deviations",
        "p_value": "p-value",
    }
    return Section(
        TITLE,
        [
            "Among the people analysed, the arms should differ only by chance, which gives one "
            f"covariate in twenty a p-value under 0.05. {joint}",
            Table("balance", "Means by arm, weighted by the design.", balance.table, headings),
        ],
        verdicts=[*verdicts, *_uneven_gaps(evidence)],
    )


def _uneven_gaps(evidence: Basics) -> list[Verdict]:
    """Filling in a covariate is valid only if its gaps date from before the lottery."""
    if (lacking := evidence.lacking) is None:
        return []
    trial = each_person_once(evidence.trial.take(evidence.trial.compared))
    p_values = randomization_test(trial, lacking.to_numpy(float)[trial.position])[0]
    return [
        Verdict(
            "caution",
            f"{quoted(name)} is missing far more often in one arm. If it was recorded after the "
            "lottery, adjusting for it biases the effect: leave it out.",
        )
        for name in lacking.columns[p_values < WELL_BEYOND_CHANCE]
    ]
