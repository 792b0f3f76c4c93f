"""The report of a study that builds its comparison group by matching."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pandas as pd

from riverside import estimators as rs
from riverside.estimators.together import Estimators, named
from riverside.reports.matching import sections
from riverside.reports.matching.checks import area_verdicts, verdicts
from riverside.reports.matching.evidence import Evidence, gather
from riverside.reports.matching.methods import METHODS, build
from riverside.reports.page import effect_sections as words
from riverside.reports.page.export import amount_format
from riverside.reports.page.report import Report
from riverside.reports.papers.study import Study

if TYPE_CHECKING:
    from riverside.models import CostBenefit

MOST_SENTENCES = 4
_WHOM = {"att": "participants", "atu": "non-participants", "ate": "people"}


def match_report(
    study: Study,
    path: str | os.PathLike[str] | None = None,
    *,
    estimators: Estimators | None = None,
    lead: str | None = None,
    flow: pd.DataFrame | None = None,
    site: str | None = None,
    site_covariates: Sequence[str] = (),
    costs: "CostBenefit | None" = None,
    notes: Mapping[str, str] | None = None,
) -> Report:
    """One HTML page on a matching study: the finding, every estimator, and the checks.

    Parameters
    ----------
    study : Study
    path : path, optional
        Where to write the page.
    estimators : list, or dict by name
        By default, those of ``riverside match``.
    lead : str, optional
        The name of the estimator that gives the finding. By default it is the best balanced of
        those that keep 95% of the people.
    flow : DataFrame, optional
        Who was left out beforehand, such as the ``flow`` of `riverside.data.build_sample`.
    site : str, optional
        A column of local areas. People are then also matched within each, and the areas' effects
        are pooled and ranked. The finding becomes their average.
    site_covariates : list of str
        Columns whose means within an area predict its effect.
    costs : CostBenefit, optional
        Adds whether the program pays.
    notes : dict, optional
        More lines for the settings, by label, such as where the data came from.
    """
    chosen = named(dict(map(build, METHODS)) if estimators is None else estimators)
    site_covariates = [site_covariates] if isinstance(site_covariates, str) else site_covariates
    _require_sense(study, chosen, site, site_covariates, costs is not None)
    evidence = gather(study, chosen, lead)
    whom = _WHOM[chosen[evidence.lead].estimand]
    parts, settings = [sections.estimates(evidence)], _settings(study, chosen, evidence)

    effect: Any = evidence.headline
    if site is None:
        finding, checks = _finding(study, evidence, whom), verdicts(evidence)
    else:
        from riverside.reports.matching.areas import WITHIN, pool_areas  # loads the models

        name = lead or _for_areas(chosen, evidence.lead)
        areas = pool_areas(study, chosen[name], site, site_covariates, evidence.tests is not None)
        if evidence.tests is not None and areas.tests is not None:
            evidence = replace(evidence, tests=pd.concat([areas.tests, evidence.tests]))
        own, effect, average = areas.own, areas.pooled, areas.pooled.average_effect()
        amount = amount_format(average.to_frame().T)
        whom = f"for {own['people'].sum():,} {whom} in {words.counted(len(own), 'area')}"
        finding = [
            words.effect_sentence(study.treatment, study.outcome, whom, average, amount),
            words.sites_sentence(effect, "area", amount),
        ]
        checks = area_verdicts(evidence, own, average, WITHIN)
        parts = [sections.areas(effect, own, name), words.league_section(effect, "area"), *parts]
        predictors = ", ".join(site_covariates) or "no area covariates"
        settings["Areas"] = f"{site}, by {name}; pooled with {predictors}"
    if costs is not None:
        section, sentence = words.value_section(costs, effect, new=site is not None)
        finding += [sentence] * (study.by is None)
        parts.append(section)
    finding.append(
        "This was not an experiment. The estimate holds only if participants and the people "
        "matched to them would have fared alike without the program."
    )
    parts += [sections.sample(evidence, flow), sections.balance(evidence)]
    parts += (
        [sections.paths(study, chosen[evidence.lead], evidence)] if study.paths is not None else []
    )
    parts += [sections.tests(evidence.tests)] if evidence.tests is not None else []

    title = f"Effect of {words.quoted(study.treatment)} on {words.quoted(study.outcome)}"
    settings = {**(notes or {}), **settings}
    report = Report(
        title, finding, checks, parts, settings, {"balance": sections.ungrouped(evidence.balance)}
    )
    if path is not None:
        report.save(path)
    return report


def _require_sense(
    study: Study,
    chosen: dict[str, rs.Estimator],
    site: str | None,
    covariates: Sequence[str],
    costs: bool,
) -> None:
    """Refuse bad arguments before any slow work."""
    if not isinstance(study, Study):
        raise ValueError(f"match_report needs a Study, not a {type(study).__name__}.")
    if len({estimator.estimand for estimator in chosen.values()}) > 1:
        raise ValueError("The estimators of one report must share their estimand.")
    if (costs or site is not None) and any(e.inference is None for e in chosen.values()):
        raise ValueError("Areas and costs need standard errors, so inference cannot be none.")
    if site is None:
        if covariates:
            raise ValueError("site_covariates apply only with site.")
        return
    if study.by is not None:
        raise ValueError("site does not go with a study's by. Make a report for each group.")
    for name in (site, *covariates):
        if name in (study.outcome, study.treatment):
            raise ValueError(f"The outcome or treatment {name!r} cannot also describe the areas.")
        study.column(name)


def _for_areas(chosen: dict[str, rs.Estimator], lead: str) -> str:
    """A small area cannot support a score of its own, so a method without one is preferred."""
    return next((n for n, e in chosen.items() if isinstance(e, rs.MahalanobisMatching)), lead)


def _finding(study: Study, evidence: Evidence, whom: str) -> list[str]:
    rows, amount = evidence.headline, amount_format(evidence.headline)
    if len(rows) > MOST_SENTENCES:
        return [
            f"Across the {len(rows)} groups of {words.quoted(study.by)}, the estimated effect runs "
            f"from {amount(rows['effect'].min())} to {amount(rows['effect'].max())}."
        ]
    finding = []
    for group, row in rows.iterrows():
        where = (
            "" if study.by is None else f" whose {words.quoted(study.by)} is {words.quoted(group)}"
        )
        people = f"for {whom}{where}"
        finding.append(words.effect_sentence(study.treatment, study.outcome, people, row, amount))
    others = evidence.matching_estimates
    if len(rows) == 1 and len(others) > 1:
        least, most = (amount(end) for end in others["effect"].agg(["min", "max"]))
        unclear = int(((others["lower"] <= 0) & (others["upper"] >= 0)).sum())
        doubt = f", and by {unclear} of them it could be zero" * (unclear > 0)
        finding.append(
            f"That is by the method {words.quoted(evidence.lead)}. The {len(others)} methods that "
            f"match or weight give {least} to {most}{doubt}."
        )
    return finding


def _settings(study: Study, chosen: dict[str, rs.Estimator], evidence: Evidence) -> dict[str, str]:
    roles = {"Baseline": study.baseline, "Growth": study.growth, "Scores": study.scores}
    roles |= {"Groups": study.by}
    return {
        "Design": evidence.design,
        "Covariates": ", ".join(map(str, study.covariates)),
        **{label: str(name) for label, name in roles.items() if name is not None},
        "Estimators": "\n".join(
            f"{name}: {' '.join(repr(e).split())}" for name, e in chosen.items()
        ),
        "Seed": str(study.random_state),
    }
