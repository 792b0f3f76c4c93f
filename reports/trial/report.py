"""The report of a trial at several sites."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import pandas as pd
from scipy.special import bdtr

from riverside.models import Check, CostBenefit, Fit, FitWarning
from riverside.models.checks.checking import effect_problems, level_problem
from riverside.reports.page import effect_sections as words
from riverside.reports.page.export import amount_format
from riverside.reports.page.report import Report, Verdict
from riverside.reports.trial import sections
from riverside.reports.trial.evidence import Evidence, gather

if TYPE_CHECKING:
    from riverside.models.results.fit import Grouping


def site_report(
    fit: Fit,
    path: str | os.PathLike[str] | None = None,
    *,
    group: "Grouping | None" = None,
    costs: CostBenefit | None = None,
    quick: bool = False,
    cross_check: bool = False,
    notes: Mapping[str, str] | None = None,
    data: pd.DataFrame | None = None,
) -> Report:
    """One HTML page on a trial: the finding, each site, the next site, and the checks.

    It refits the model at the other degrees of pooling and in the other family, and leaves each
    site out in turn, so it takes several times as long as the fit.

    Parameters
    ----------
    fit : Fit
    path : path, optional
        Where to write the page.
    group : str or mapping, optional
        Leave out each site's whole group, such as its county.
    costs : CostBenefit, optional
        Adds whether the program pays.
    quick : bool
        Make no further fits, except those that ``group`` and ``cross_check`` ask for.
    cross_check : bool
        Also sample the paper's Tobit by both NUTS and Gibbs, and compare them.
    notes : dict, optional
        More lines for the settings, by label, such as where the data came from.
    data : DataFrame, optional
        The fitted data, for a fit that was saved without them.
    """
    if not isinstance(fit, Fit):
        raise ValueError(f"site_report needs the fit of a trial, not a {type(fit).__name__}.")
    fit = replace(fit, records=fit.rows(data))
    with warnings.catch_warnings(action="ignore", category=FitWarning):  # the page says so
        evidence = gather(fit, group, quick, cross_check)
    check, hierarchy = fit.check(), fit.model.pooling == "partial"
    roles, several = fit.model.roles, len(fit.sites) > 1 and fit.model.pooling != "complete"

    overall = fit.overview().tail(1)
    average, amount = overall.iloc[0], amount_format(overall)
    whom = f"for {fit.people.sum():,} people at {words.counted(len(fit.sites), 'site')}"
    finding = [words.effect_sentence(roles.treatment, roles.outcome, whom, average, amount)]
    parts = [sections.effects(fit)]
    if several:
        finding.append(words.sites_sentence(fit, "site", amount))
        parts.append(words.league_section(fit, "site"))
    if hierarchy:
        finding.append(words.next_site_sentence(fit.next_site(), "site", amount))
    if costs is not None:
        section, sentence = words.value_section(costs, fit, new=hierarchy)
        finding.append(sentence)
        parts.append(section)
    if evidence.left_out is not None:
        parts.append(sections.left_out(evidence.left_out, evidence.without))
    if evidence.comparison is not None:
        parts += [sections.shrinkage(fit, evidence), sections.comparison(fit, evidence)]
    parts += [sections.fit_checks(fit, check), sections.sampler(fit)]
    if evidence.samplers is not None:
        parts.append(sections.both_samplers(evidence.samplers))

    title = f"Effect of {words.quoted(roles.treatment)} on {words.quoted(roles.outcome)}, by site"
    settings = {**(notes or {}), **_settings(fit, evidence, quick)}
    details = {"estimates": fit.site_effects(), "average": overall, "checks": check.table}
    report = Report(title, finding, _verdicts(fit, check, evidence), parts, settings, details)
    if path is not None:
        report.save(path)
    return report


def _verdicts(fit: Fit, check: Check, evidence: Evidence) -> list[Verdict]:
    verdicts = [Verdict("failed", problem) for problem in fit.problems]
    if check.convergence.ok:
        verdicts.append(Verdict("passed", "The sampler converged."))
    if not effect_problems(fit.effect_checks, fit.model):
        text = "The model's effects are in line with the randomized comparison."
        verdicts.append(Verdict("passed", text))
    if wrong := level_problem(check.table, fit.model):
        verdicts.append(Verdict("caution", wrong))
    if fit.model.pooling == "complete" and len(fit.sites) > 1:
        text = "Complete pooling assumes that the sites are alike, so it cannot compare them."
        verdicts.append(Verdict("caution", text))
    if evidence.left_out is not None:
        verdicts += _left_out_verdicts(evidence.left_out)
    if evidence.samplers is not None:
        agree = evidence.samplers.ok
        text = f"NUTS and Gibbs {'agree' if agree else 'differ'} on the paper's Tobit."
        verdicts.append(Verdict("passed" if agree else "failed", text))
    return verdicts


def _left_out_verdicts(table: pd.DataFrame) -> list[Verdict]:
    hits, tried = int(table["covered"].sum()), int(table["covered"].count())
    text = (
        f"Predicted from the other sites, the interval covered the experiment's estimate at "
        f"{hits:,} of {words.counted(tried, 'site')}."
    )
    if bdtr(hits, tried, 0.95) < 0.05:
        return [Verdict("caution", f"{text} Trust the forecast for a new site less.")]
    if not table["reliable"].all():
        return [Verdict("caution", f"{text} Some of those fits are not reliable.")]
    return [Verdict("passed", text)] * (tried > 0)


def _settings(fit: Fit, evidence: Evidence, quick: bool) -> dict[str, str]:
    run, rows, sites = fit.settings, len(fit.rows().table), words.counted(len(fit.sites), "site")
    extras = {"target_accept": run.target_accept, "thin": run.thin}
    settings = {
        "Data": f"{rows:,} rows, {fit.people.sum():,} people, {sites}",
        "Model": repr(fit.model),
        "Sampler": f"{run.sampler.upper()}, {words.counted(run.chains, 'chain')} of {run.draws:,} "
        f"draws after {run.tune:,} of warm-up"
        + "".join(f", {name} {value}" for name, value in extras.items() if value is not None),
        "Seed": str(run.seed),
    }
    gaps = [f"{part}: {reason}" for part, reason in evidence.gaps.items()]
    if quick:
        gaps.append("This is a quick report, which fits no rival models.")
    return settings | ({"Not made": "\n".join(gaps)} if gaps else {})
