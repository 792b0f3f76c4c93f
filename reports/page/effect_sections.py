"""The sentences and sections that both reports share: an effect, its sites, and value."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd
from scipy.special import ndtr

from riverside.reports.page.blocks import Block, Headings, Section, Table
from riverside.reports.page.disclosure import Disclosure
from riverside.reports.page.figures import Figure
from riverside.reports.page.labels import NO_LABELS, Amount, Labels, Unit, capital
from riverside.reports.plots.effects import draw_forest, rows_height
from riverside.reports.style import tick
from riverside.runtime.display import readable

if TYPE_CHECKING:
    from riverside.models import CostBenefit, SiteResults

VALUE: Headings = {
    "npv": "Net present value",
    ("npv_lower", "npv_upper"): "95% interval",
    "irr": "Rate of return",
    ("irr_lower", "irr_upper"): "Its 95% interval",
    "prob_pays": "Chance it pays",
}


@dataclass
class Sites:
    """The tables of a trial's fit or of pooled areas, each computed once."""

    fit: "SiteResults"
    noun: str  # what the report calls a site
    disclosure: Disclosure
    trusted: bool = True  # False if a check beyond the fit's own has failed
    labels: Labels = NO_LABELS
    outcome: str | None = None

    @property
    def reliable(self) -> bool:
        return self.trusted and not self.fit.problems

    def flagged(self, table: pd.DataFrame) -> pd.DataFrame:
        """One of the fit's tables, screened, whose ``reliable`` also heeds the report's checks."""
        return self.disclosure.screen(table.assign(reliable=table["reliable"] & self.trusted))

    @cached_property
    def effects(self) -> pd.DataFrame:
        return self.flagged(self.fit.site_effects())

    @cached_property
    def average(self) -> pd.Series:
        return self.fit.average_effect()

    @cached_property
    def overview(self) -> pd.DataFrame:
        """The effects, with the average as a last row."""
        last = self.flagged(self.average.to_frame().T.infer_objects().rename_axis("site"))
        rows = [last] if self.fit.assigned_sites else [self.effects, last]
        return pd.concat(rows).rename_axis(self.noun)

    @cached_property
    def league(self) -> pd.DataFrame:
        table = self.flagged(self.fit.league_table(without=self._apart)).rename_axis(self.noun)
        # Among those that are shown, or a gap in the ranks would place one that is not.
        return table.assign(raw_rank=table["raw_rank"].rank(method="min").astype("Int64"))

    @cached_property
    def spread(self) -> pd.Series | None:
        """None if fewer than two sites have an estimate of their own."""
        return self.fit.spread(without=self._apart) if self.tested > 1 else None

    @cached_property
    def tested(self) -> int:
        """How many sites' own estimates the spread rests on."""
        return len(self.fit.own_estimates(self._apart).effect)

    @cached_property
    def _apart(self) -> pd.Index:
        """The spread, with the average, would give back a few own estimates that are withheld."""
        own = self.fit.raw.rename_axis("site").rename(columns={"effect": "raw"})["raw"].dropna()
        hidden = own.index[self.disclosure.hidden(own.to_frame())["raw"]]
        return hidden if len(hidden) < self.disclosure.min_cell else hidden[:0]

    @property
    def differ(self) -> bool:
        """Whether the sites clearly differ. If not, nothing may single one out."""
        return self.spread is not None and bool(self.spread["lower"] > 0)

    @cached_property
    def amount(self) -> Amount:
        """The rounding of the finding, which suits the average."""
        return self.unit.amount(self.overview.tail(1))

    @property
    def unit(self) -> Unit:
        return self.labels.unit(self.outcome)

    def forest(self) -> Figure:
        def draw(effects: pd.DataFrame, ax: Any) -> None:
            name = (
                self.outcome and f" on {tick(self.labels.heading(self.outcome, first=False), 50)}"
            )
            draw_forest(effects.rename_axis(self.noun), ax, self.average, f"Effect{name or ''}")

        caption = f"Each {self.noun}'s effect. The band is the 95% interval of the average effect."
        return Figure(caption, self.effects, draw, rows_height(len(self.effects)))


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def people_count(count: int) -> str:
    return "1 person" if count == 1 else f"{count:,} people"


def p_text(p_value: float) -> str:
    if p_value < 0.001:
        return "p < 0.001"
    return f"p = {p_value:.3f}" if p_value < 0.1 else f"p = {p_value:.2f}"


def chance(probability: float) -> str:
    if not 0.005 <= probability < 0.995:
        return "under 1%" if probability < 0.5 else "over 99%"
    return f"{probability:.0%}"


def span(row: pd.Series, amount: Amount) -> str:
    return f"95% interval {amount(row['lower'])} to {amount(row['upper'])}"


def effect_sentence(
    treatment: str, outcome: str, whom: str, row: pd.Series, labels: Labels = NO_LABELS
) -> str:
    """An average effect in words, which say "raised" only if its interval leaves out zero."""
    program, name, unit = labels.program(treatment), labels.name(outcome), labels.unit(outcome)
    amount = unit.amount(row)
    if row["lower"] > 0 or row["upper"] < 0:
        return (
            f"{capital(program)} {verb(row['effect'])} {name} by about "
            f"{amount(abs(row['effect']))}{unit.after} on average {whom} ({span(row, amount)})."
        )
    estimate = (
        f"The effect of {program} on {name} is estimated at {amount(row['effect'])}{unit.after} on "
        f"average {whom}"
    )
    if pd.isna(row["lower"]):
        return f"{estimate}. Its uncertainty was not computed."
    return f"{estimate}, but it could be zero ({span(row, amount)})."


def verb(effect: float) -> str:
    return "raised" if effect > 0 else "lowered"


def posterior_figures(row: pd.Series) -> pd.Series:
    """A posterior's summary as an estimate's. Its p-value takes the posterior as normal."""
    figures = row[["effect", "sd", "lower", "upper"]].astype(float).rename({"sd": "std_error"})
    return pd.Series({**figures, "p_value": 2 * ndtr(-abs(row["effect"] / row["sd"]))})


def cost_clause(costs: "CostBenefit", unit: Unit) -> str:
    return (
        f"At a cost of {unit.before}{readable(costs.cost)} a person and with benefits over "
        f"{counted(int(costs.years), 'year')}, the chance that the program pays is"
    )


def value_section(costs: "CostBenefit", effect: Any, unit: Unit, new: bool = False) -> Section:
    """Whether the program pays. The last row of ``effect`` is the whole."""
    table = costs.evaluate(effect)
    sentence = f"{cost_clause(costs, unit)} {chance(table['prob_pays'].iloc[-1])}"
    if list(table.index) == ["all"]:
        table = table.rename_axis("across").rename({"all": "The program"})
    if new:
        table = pd.concat([table, costs.evaluate(effect, new=True)])
        sentence += f" overall, and {chance(table['prob_pays'].iloc[-1])} at a new site"
    caption = "For each person served. A return of -100% means that the effect is not positive."
    blocks: list[Block] = [
        f"{costs.timing} These are assumptions: the data say nothing of how long benefits last.",
        Table("value", caption, table, VALUE),
    ]
    return Section("Does it pay?", blocks, finding=[f"{sentence}."])
