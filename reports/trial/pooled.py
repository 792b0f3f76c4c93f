"""The report of estimates that were made elsewhere, and pooled."""

from collections.abc import Mapping
from dataclasses import replace

import pandas as pd

from riverside.models import CostBenefit, PooledEstimates
from riverside.reports.page.blocks import INTERVAL, Headings, Section, Table, Verdict
from riverside.reports.page.disclosure import Disclosure, Rule, rows_named
from riverside.reports.page.effect_sections import (
    Sites,
    chance,
    counted,
    posterior_figures,
    span,
    value_section,
    verb,
)
from riverside.reports.page.labels import Labels, capital
from riverside.reports.page.report import Report, assemble
from riverside.reports.page.site_sections import league_section, site_covariate_section

OUTCOME = "outcome"  # under which the labels name it, since the table does not
_HEADINGS: Headings = {
    **INTERVAL,
    "prob_positive": "Chance positive",
    "raw": "Own estimate",
    "raw_se": "Its std. error",
    "problem": "Why it has none",
}
_TAKEN = (
    "The sites' own estimates and standard errors were taken as given. Nothing here checks how "
    "they were made, or how few people they rest on."
)


def pooled_report(
    fit: PooledEstimates, labels: Labels, costs: CostBenefit | None, notes: Mapping[str, str]
) -> Report:
    labels.require_known(["treatment", OUTCOME])
    labels = replace(labels, names={OUTCOME: "the outcome", **labels.names})
    gate = Disclosure(1, [Rule(rows_named("site", []))])
    sites = Sites(fit, "site", gate, labels=labels, outcome=OUTCOME)
    average, new, mean, amount = sites.average, fit.next_site(), fit.population_mean(), sites.amount
    program, outcome = labels.program("treatment", column=False), labels.name(OUTCOME)
    claim = f"No clear effect of {program} on {outcome}"
    if average["lower"] > 0 or average["upper"] < 0:
        size = f"{amount(abs(average['effect']))}{sites.unit.after}"
        claim = f"{capital(program)} {verb(average['effect'])} {outcome} by {size}"
    finding = (
        f"Over {counted(len(fit.sites), 'site')}, the average effect is about "
        f"{amount(average['effect'])}{sites.unit.after} ({span(average, amount)})."
    )
    forecast = (
        f"At a new site like these, expect about {amount(new['effect'])} ({span(new, amount)}). "
        f"The chance that its effect is positive is {chance(new['prob_positive'])}."
    )
    population = (
        "The mean effect in the population of sites like these, each counting once, is "
        f"{amount(mean['effect'])} ({span(mean, amount)})."
    )
    table = Table("effects", "Pooled effects, beside each site's own.", sites.overview, _HEADINGS)
    parts = [
        Section("Each site", [sites.forest(), table], [finding], [Verdict("caution", _TAKEN)]),
        league_section(sites, [forecast], population),
        *([site_covariate_section(sites, OUTCOME)] if fit.settings.site_covariates else []),
        *([value_section(costs, fit, sites.unit, new=True)] if costs else []),
        Section("Methods", [_methods(fit)]),
    ]
    settings = {**notes, "Seed": str(fit.settings.seed)}
    report = assemble(
        labels.title or claim, [part.screened(gate) for part in parts], gate, settings, []
    )
    figures = posterior_figures(average)
    row = dict.fromkeys(["arm", "group", "period"], "all") | {**figures}
    row |= {"p_adjusted": figures["p_value"], "people": average["people"], "reliable": True}
    return replace(
        report,
        details={"impacts": pd.DataFrame([{"outcome": OUTCOME, **row}])} | report.details,
        claim=claim if labels.title else "",
        design="Pooled estimates",
    )


def _methods(fit: PooledEstimates) -> str:
    covariates = ", ".join(fit.settings.site_covariates)
    return (
        "Each site's estimate is taken as normal about its true effect, with its standard error. "
        "The true effects are normal about "
        f"{f'a line in {covariates}' if covariates else 'a common mean'}, with a half-normal prior "
        "on their spread. The posterior is drawn exactly, and intervals are its central 95%. The "
        "average weights the sites by their people, if those were given."
    )
