"""The sections that a trial's sites and a study's areas share: how they differ, and with what."""

from collections.abc import Hashable, Sequence

import pandas as pd

from riverside.reports.page.blocks import INTERVAL, Block, Headings, Section, Table
from riverside.reports.page.effect_sections import Sites, counted, p_text, span
from riverside.reports.page.export import amount_format
from riverside.reports.page.figures import Figure
from riverside.reports.page.labels import quoted
from riverside.reports.plots.effects import plot_league, rows_height
from riverside.runtime.display import readable


def league_section(sites: Sites, more_finding: Sequence[str] = (), more_text: str = "") -> Section:
    """The spread of the true effects and its test. Ranks are shown only if the sites clearly
    differ, and the finding speaks only of a reliable fit."""
    noun, spread, league = sites.noun, sites.spread, sites.league
    if spread is None:
        text = f"Fewer than two {noun}s have an estimate and error to show, so none are compared."
        return Section(f"Do the {noun}s differ?", [text])
    amount = sites.unit.amount(league)
    size = f"{amount(spread['sd'])}{sites.unit.after} ({span(spread, amount)})"
    test = (
        f"The standard deviation of the {noun}s' true effects is estimated at {size}. That of "
        f"their own estimates, which include chance, is {amount(spread['raw_sd'])}. The test of no "
        f"difference gives Q = {spread['q']:,.1f} for "
        f"{counted(sites.tested, noun)}, {p_text(spread['p_value'])}, and "
        f"I², the share of the variation that is not chance, is {spread['i2']:.0%}. {more_text}"
    )
    blocks: list[Block] = [test.strip()]
    if sites.differ:
        finding = [
            f"The {noun}s clearly differ ({p_text(spread['p_value'])}): their true effects have a "
            f"standard deviation of about {size}. {_where(sites)}"
        ]
    else:
        finding = [
            f"The {noun}s may not differ at all ({p_text(spread['p_value'])}), though a standard "
            f"deviation of up to {amount(spread['upper'])}{sites.unit.after} in their true effects "
            "is not ruled out."
        ]
        blocks.append(
            f"The interval reaches zero, so the {noun}s may not differ, and any order of them "
            "could be chance. They are not ranked here."
        )
    ranked = sites.differ and sites.reliable and league["rank"].count() > 1
    if ranked:
        blocks += _ranks(league, noun)
    elif sites.differ and not sites.reliable:
        blocks.append(f"The {noun}s are not ranked here, because a check failed.")
    return Section(
        "League table" if ranked else f"Do the {noun}s differ?",
        blocks,
        finding=[*finding, *more_finding] if sites.reliable else [],
        details={"league": league, "spread": spread.to_frame(f"{noun}s").T.rename_axis("across")},
    )


def _where(sites: Sites) -> str:
    """Where it worked, and whether one site is sure to be first."""
    noun, amount, league = sites.noun, sites.amount, sites.league
    effects = league[league["rank"].notna()]
    if effects.empty:
        return ""

    def name(site: Hashable) -> str:
        return f"{noun} {site}" if str(site).isdecimal() else quoted(site)

    clear = {"positive": (effects["lower"] > 0).sum(), "negative": (effects["upper"] < 0).sum()}
    found = " and ".join(f"clearly {sign} at {count:,}" for sign, count in clear.items() if count)
    where = f"The effect is {found or 'clear at none'} of the {counted(len(effects), noun)}."
    low, high = effects["effect"].idxmin(), effects["effect"].idxmax()
    ends = [amount(effects["effect"][site]) for site in (low, high)]
    if ends[0] == ends[1]:
        return where
    best = effects["prob_best"].idxmax()
    sure = effects["prob_best"].max() >= 0.9
    order = f"{name(best)} very likely has" if sure else f"no {noun} is sure to have"
    return (
        f"{where} Estimates run from {ends[0]} at {name(low)} to {ends[1]} at {name(high)}, and "
        f"{order} the highest effect."
    )


def _ranks(league: pd.DataFrame, noun: str) -> list[Block]:
    headings: Headings = {
        "rank": "Rank",
        ("rank_lower", "rank_upper"): "Rank could be",
        "prob_best": "Chance of highest",
        **INTERVAL,
        "raw_rank": "Rank by own estimate",
        "shrinkage": "Shrunk by",
    }
    caption = f"Shrinkage of 100% means that the {noun} is judged wholly from the others."
    if league["rank"].hasnans:
        caption += " One that has no estimate of its own has no rank."
    return [
        Figure(
            f"Each {noun}'s rank, with its 95% interval. Rank 1 is the highest effect.",
            league,
            plot_league,
            rows_height(league["rank"].count()),
        ),
        Table("league", caption, league, headings),
    ]


def site_covariate_section(sites: Sites, outcome: Hashable) -> Section:
    """What each site covariate does to the effect."""
    noun = sites.noun
    table = sites.flagged(sites.fit.site_covariate_effects().rename_axis("covariate"))
    blocks: list[Block] = [
        f"How the effect on {quoted(outcome)} changes, in that outcome's units, between {noun}s "
        "that differ by one unit in a covariate and are otherwise average. These covariates were "
        f"not randomized, so they may stand for something else about the {noun}s."
    ]
    if not sites.reliable:
        blocks.append("A check failed, so do not rely on these figures.")
    else:
        blocks.append(" ".join(_slope(name, table.loc[[name]], noun) for name in table.index))
    headings: Headings = {
        "effect": "Change in the effect",
        ("lower", "upper"): "95% interval",
        "prob_positive": "Chance positive",
        "site_sd": f"Its SD across {noun}s",
    }
    blocks.append(Table("site_covariates", "For one unit more of each.", table, headings))
    return Section(f"{noun.title()} covariates", blocks)


def _slope(name: Hashable, table: pd.DataFrame, noun: str) -> str:
    row, amount = table.iloc[0], amount_format(table)
    if row["lower"] <= 0 <= row["upper"]:
        return f"The effect has no clear link with {quoted(name)}."
    return (
        f"The effect is about {amount(abs(row['effect']))} "
        f"{'higher' if row['effect'] > 0 else 'lower'} for each unit of {quoted(name)}, whose "
        f"standard deviation across {noun}s is {readable(row['site_sd'])}."
    )
