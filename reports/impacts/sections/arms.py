"""Several arms or services against one control group, and against each other."""

from riverside.reports.impacts.brief import CLEAR, STANDARD, Brief, clear, of_outcome, usable
from riverside.reports.impacts.sections.subgroups import forest
from riverside.reports.page.blocks import Block, Headings, Section
from riverside.reports.page.effect_sections import verb
from riverside.reports.page.labels import listed

CSV = ["arms", "contrasts"]
HEADINGS: Headings = {
    "effect": "Difference",
    ("lower", "upper"): "95% interval",
    "std_error": "Std. error",
    "p_value": "p-value",
    "p_adjusted": "Adjusted p",
}
_IN_A_TRIAL = (
    "The rest of this report takes the arms together. Here each is compared with the control "
    "group, and then with each other arm, within the lotteries that had both."
)
_IN_A_MATCH = (
    "The rest of this report takes the services together. Here the comparison group is matched "
    "afresh to each. People were not assigned to services, so a difference between two may come "
    "from whom they serve. It is not what anyone would gain by moving from one to the other."
)


def section(brief: Brief) -> Section | None:
    if not brief.impacts.arms:
        return None
    table, noun = brief.rows(["group", "period"]), brief.arm_noun
    blocks: list[Block] = [
        _IN_A_TRIAL if brief.randomized else _IN_A_MATCH,
        forest(brief, of_outcome(table, brief.outcome), "arm"),
        brief.table(
            "arms", f"The {noun}s' adjusted p allows for each {noun} and outcome.", table, STANDARD
        ),
    ]
    if len(contrasts := brief.impacts.contrasts):
        caption = "The first less the second. The adjusted p allows for every row."
        blocks.append(brief.table("contrasts", caption, contrasts, HEADINGS))
    return Section(f"Each {noun}", blocks, _finding(brief))


def _finding(brief: Brief) -> list[str]:
    outcome, noun = brief.outcome, brief.arm_noun
    effects = usable(of_outcome(brief.rows(["group", "period"], ["arm"]), outcome))
    if effects.empty:
        return []
    name = brief.labels.name(outcome)
    each = [
        f"{brief.arm(key[1])} {verb(row['effect'])} {name} by about {brief.size(outcome, row)}"
        if row["p_adjusted"] < CLEAR
        else f"{brief.arm(key[1])} had no clear effect on {name}"
        for key, row in effects.iterrows()
    ]
    text = f"Of the {noun}s, {listed(each)}."
    contrasts, ahead = usable(of_outcome(brief.impacts.contrasts, outcome)), []
    for (_, *pair), row in clear(contrasts).iterrows():
        higher, lower = map(brief.arm, pair if row["effect"] > 0 else pair[::-1])
        ahead.append(f"for {higher} than for {lower}")
    if ahead:
        because = "" if brief.randomized else ", which may come from whom they serve"
        text += f" The effect is clearly higher {listed(ahead, 4)}{because}."
    elif len(contrasts):
        text += f" No {noun} is clearly ahead of another."
    return [text]
