"""The sentences and sections that both reports share: an effect, the sites' ranks, and value."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from riverside.reports.page.export import amount_format
from riverside.reports.page.figures import Figure, figure
from riverside.reports.page.report import INTERVAL, Block, Headings, Section, Table
from riverside.reports.plots.effects import draw_forest, effect_label, plot_league, rows_height
from riverside.runtime.display import readable

if TYPE_CHECKING:
    from riverside.models import CostBenefit, SiteResults

type Amount = Callable[[float], str]


@dataclass
class Sites:
    """The tables of a trial's fit or of pooled areas, each computed once."""

    fit: "SiteResults"
    noun: str  # what the report calls a site

    @cached_property
    def effects(self) -> pd.DataFrame:
        return self.fit.site_effects()

    @cached_property
    def average(self) -> pd.Series:
        return self.fit.average_effect()

    @cached_property
    def overview(self) -> pd.DataFrame:
        """The effects, with the average as a last row."""
        last = self.average.to_frame().T.infer_objects()
        return pd.concat([self.effects, last]).rename_axis(self.noun)

    @cached_property
    def amount(self) -> Amount:
        """The rounding of the finding, which suits the average."""
        return amount_format(self.overview.tail(1))

    def forest(self) -> Figure:
        effects, label = self.effects, effect_label(self.fit)
        return figure(
            f"Each {self.noun}'s effect. The band is the 95% interval of the average effect.",
            lambda ax: draw_forest(effects, ax, self.average, label).set_ylabel(self.noun.title()),
            rows_height(len(effects)),
        )


def quoted(name: Hashable) -> str:
    """A column's or a site's name inside a sentence."""
    return f"“{name}”"


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def chance(probability: float) -> str:
    if not 0.005 <= probability < 0.995:
        return "under 1%" if probability < 0.5 else "over 99%"
    return f"{probability:.0%}"


def span(row: pd.Series, amount: Amount) -> str:
    return f"95% interval {amount(row['lower'])} to {amount(row['upper'])}"


def effect_sentence(treatment: str, outcome: str, whom: str, row: pd.Series, amount: Amount) -> str:
    """An average effect in words, which say "raised" only if its interval leaves out zero."""
    if row["lower"] > 0 or row["upper"] < 0:
        verb = "raised" if row["lower"] > 0 else "lowered"
        return (
            f"The program ({quoted(treatment)}) {verb} {quoted(outcome)} by about "
            f"{amount(abs(row['effect']))} on average {whom} ({span(row, amount)})."
        )
    estimate = (
        f"The effect of the program ({quoted(treatment)}) on {quoted(outcome)} is estimated at "
        f"{amount(row['effect'])} on average {whom}"
    )
    if pd.isna(row["lower"]):
        return f"{estimate}. Its uncertainty was not computed."
    return f"{estimate}, but it could be zero ({span(row, amount)})."


def _sites_sentence(sites: Sites, league: pd.DataFrame) -> str:
    """Where it worked, and whether the order of the sites means anything."""
    effects, noun, amount = sites.effects, sites.noun, sites.amount

    def name(site: Hashable) -> str:
        return f"{noun} {site}" if str(site).isdecimal() else quoted(site)

    clear = {"positive": (effects["lower"] > 0).sum(), "negative": (effects["upper"] < 0).sum()}
    found = " and ".join(f"clearly {sign} at {count:,}" for sign, count in clear.items() if count)
    where = f"The effect is {found or 'clear at none'} of the {counted(len(effects), noun)}."
    low, high = effects["effect"].idxmin(), effects["effect"].idxmax()
    ends = [amount(effects["effect"][site]) for site in (low, high)]
    if ends[0] == ends[1]:
        return where
    best = league["prob_best"].idxmax()
    sure = league["prob_best"].max() >= 0.9
    order = f"{name(best)} very likely has" if sure else f"no {noun} is sure to have"
    return (
        f"{where} Estimates run from {ends[0]} at {name(low)} to {ends[1]} at {name(high)}, and "
        f"{order} the highest effect."
    )


def league_section(sites: Sites, *more_finding: str) -> Section:
    noun = sites.noun
    league, spread = sites.fit.league_table().rename_axis(noun), sites.fit.spread()
    amount = amount_format(league)
    headings: Headings = {
        "rank": "Rank",
        ("rank_lower", "rank_upper"): "Rank could be",
        "prob_best": "Chance of highest",
        **INTERVAL,
        "raw_rank": "Rank by own estimate",
        "shrinkage": "Shrunk by",
    }
    return Section(
        "League table",
        [
            f"The true effects differ across these {noun}s by a standard deviation of about "
            f"{amount(spread['sd'])} ({span(spread, amount)}). The {noun}s' own estimates, which "
            f"include chance, differ by {amount(spread['raw_sd'])}. Rank 1 is the highest effect.",
            figure(
                f"Each {noun}'s rank, with its 95% interval.",
                lambda ax: plot_league(league, ax),
                rows_height(len(league)),
            ),
            Table(
                "league",
                f"Shrinkage of 100% means that the {noun} is judged wholly from the others.",
                league,
                headings,
            ),
        ],
        finding=[_sites_sentence(sites, league), *more_finding],
    )


def value_section(costs: "CostBenefit", effect: Any, new: bool = False) -> Section:
    """Whether the program pays. The last row of ``effect`` is the whole."""
    table = costs.evaluate(effect)
    sentence = (
        f"At a cost of {readable(costs.cost)} a person and with benefits over "
        f"{counted(int(costs.years), 'year')}, the chance that the program pays is "
        f"{chance(table['prob_pays'].iloc[-1])}"
    )
    if list(table.index) == ["all"]:
        table = table.rename_axis(None).rename({"all": "The program"})
    if new:
        table = pd.concat([table, costs.evaluate(effect, new=True)])
        sentence += f" overall, and {chance(table['prob_pays'].iloc[-1])} at a new site"
    headings: Headings = {
        "npv": "Net present value",
        ("npv_lower", "npv_upper"): "95% interval",
        "irr": "Rate of return",
        ("irr_lower", "irr_upper"): "Its 95% interval",
        "prob_pays": "Chance it pays",
    }
    caption = "For each person served. A return of -100% means that the effect is not positive."
    blocks: list[Block] = [
        f"{costs.timing} These are assumptions: the data say nothing of how long benefits last.",
        Table("value", caption, table, headings),
    ]
    return Section("Does it pay?", blocks, finding=[f"{sentence}."])
