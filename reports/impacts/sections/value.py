"""Whether the program pays, by its effect in each period."""

from riverside.reports.impacts.brief import Brief
from riverside.reports.impacts.value import horizon
from riverside.reports.page.blocks import Block, Section, Verdict
from riverside.reports.page.effect_sections import VALUE, chance, counted
from riverside.runtime.display import readable

CSV = ["value"]


def section(brief: Brief) -> Section | None:
    timeline, costs = brief.impacts.timeline, brief.costs
    if costs is None or not timeline.after:
        return None
    if not brief.values_path:
        text = (
            "The value ignores when the effects came, and so any earnings that were lost at first. "
            "That needs an effect in every period from the start, and periods in even steps."
        )
        return None if brief.impacts.paths else Section(verdicts=[Verdict("caution", text)])
    table, per_year = brief.impacts.value(costs), timeline.per_year or costs.per_year or 1
    periods, seen = horizon(costs, per_year), len(timeline.after)
    cost = f"{brief.labels.unit(brief.outcome).before}{readable(costs.cost)}"
    text = (
        f"The cost of {cost} a person is paid at the start. The effects of "
        f"{counted(min(seen, periods), 'period')}, {per_year:.3g} to a year, count as they were "
        f"measured, losses included. Each is discounted at {100 * costs.discount:.3g}% a year from "
        f"its end, and the first year ends in year {costs.start:g}."
    )
    if periods > seen:
        fading = f"fading by {100 * costs.decay:.3g}% a year" if costs.decay else "without fading"
        text += (
            f" The effect of the last measured year then goes on for "
            f"{counted(periods - seen, 'period')}, {fading}. That is an assumption: the data say "
            "nothing of it."
        )
    assumed = ", if the last year's effect goes on" * (periods > seen)
    sentence = (
        f"At a cost of {cost} a person, and counting the gains and losses of "
        f"{counted(int(costs.years), 'year')}, the chance that the program pays is "
        f"{chance(table['prob_pays'].iloc[0])}{assumed}."
    )
    caption = "For each person, at one cost for all. A return of -100% means that no rate would do."
    blocks: list[Block] = [text, brief.table("value", caption, table, VALUE)]
    return Section("Does it pay?", blocks, [sentence] if table["reliable"].iloc[0] else [])
