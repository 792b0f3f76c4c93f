"""The report of a study that builds its comparison group by matching."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import pandas as pd

from riverside.data.checks import examples
from riverside.data.missing import Filled
from riverside.data.small_cells import MIN_CELL, require_min_cell
from riverside.estimators.together import Estimators, named
from riverside.reports.impacts.brief import gaps_of
from riverside.reports.impacts.questions import Questions
from riverside.reports.impacts.report import impact_report
from riverside.reports.matching.evidence import Evidence, Request, gather
from riverside.reports.matching.measures import EMPLOYMENT
from riverside.reports.matching.methods import METHODS, build
from riverside.reports.page.labels import NO_LABELS, Labels
from riverside.reports.page.report import Outline, Report
from riverside.reports.papers.study import Study

if TYPE_CHECKING:
    from riverside.models import CostBenefit

UNRELIABLE = "A check failed, so this study does not show what the program did. For the record:"
_WAGE_NAMES = {"treated": "the program", "post_earnings": "earnings", EMPLOYMENT: "employment"}
OUTLINE = Outline(
    "riverside.reports.matching.sections",
    [
        "areas",
        "league",
        "site_covariates",
        "estimates",
        "value",
        "data",
        "sample",
        "balance",
        "paths",
        "specification",
        "hidden_bias",
    ],
)


def match_report(
    study: Study,
    path: str | os.PathLike[str] | None = None,
    *,
    questions: Questions | None = None,
    labels: Labels = NO_LABELS,
    filled: Filled | None = None,
    estimators: Estimators | None = None,
    lead: str | None = None,
    flow: pd.DataFrame | None = None,
    site: str | None = None,
    site_covariates: Sequence[str] = (),
    costs: "CostBenefit | None" = None,
    notes: Mapping[str, str] | None = None,
    person: str | None = None,
    min_cell: int = MIN_CELL,
) -> Report:
    """One HTML page on a matching study: the finding, every estimator, and the checks.

    Parameters
    ----------
    study : Study
        What the page reports on.
    path : path, optional
        Where to write the page.
    questions : Questions, optional
        Further outcomes, services and subgroups, which the leading estimator answers.
    labels, filled
        As in `site_report`.
    estimators : list, or dict by name
        By default, those of ``riverside match``.
    lead : str, optional
        The name of the estimator that gives the finding. By default it is `AugmentedBalancing`,
        or without that the first in a fixed order.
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
    person : str, optional
        A column of ids by which to count people, where they have several rows.
    min_cell : int
        Withhold whatever rests on fewer people than this in an arm.
    """
    require_min_cell(min_cell)
    chosen = named(dict(map(build, METHODS)) if estimators is None else estimators)
    site_covariates = [site_covariates] if isinstance(site_covariates, str) else site_covariates
    if not isinstance(study, Study):
        raise ValueError(f"match_report needs a Study, not a {type(study).__name__}.")
    if costs is not None and study.windows is not None:
        costs = costs.for_period(study.windows.per_year)
    labels.require_known(study.source.columns)
    if study.windows is not None:
        labels = replace(
            labels,
            names=_WAGE_NAMES | {**labels.names},
            units={EMPLOYMENT: "share", **labels.units},
        )
    questions = questions or Questions()
    labels = labels.with_shares(study.source, [study.outcome, *questions.outcomes])
    further = questions, labels, gaps_of(filled, study.table)
    asked = Request(chosen, lead, flow, site, site_covariates, costs, person, min_cell, *further)
    _require_sense(study, asked)
    evidence = gather(study, asked)
    settings = {**(notes or {}), **_settings(evidence)}
    report = impact_report(
        OUTLINE, evidence, evidence.disclosure, evidence.brief, settings, study.by
    )
    if not report.ok:
        report = replace(report, finding=[UNRELIABLE, *report.finding])
    return report.saved(path)


def _require_sense(study: Study, asked: Request) -> None:
    """Refuse bad arguments before any slow work."""
    chosen, site = asked.estimators, asked.site
    if len({estimator.estimand for estimator in chosen.values()}) > 1:
        raise ValueError("The estimators of one report must share their estimand.")
    if asked.lead not in (None, *chosen):
        raise ValueError(f"lead must be one of the estimators, {examples(chosen, 20)}.")
    if (asked.costs or site is not None) and any(e.inference is None for e in chosen.values()):
        raise ValueError("Areas and costs need standard errors, so inference cannot be none.")
    if site is None:
        if asked.site_covariates:
            raise ValueError("site_covariates apply only with site.")
        return
    if any(estimator.estimand == "ato" for estimator in chosen.values()):
        raise ValueError("estimand='ato' does not go with site, as each area's overlap is its own.")
    if study.by is not None:
        raise ValueError("site does not go with a study's by. Name the groups in the questions.")
    for name in (site, *asked.site_covariates):
        if name in (study.outcome, study.treatment):
            raise ValueError(f"The outcome or treatment {name!r} cannot also describe the areas.")
    study.check_areas(site, asked.site_covariates)


def _settings(evidence: Evidence) -> dict[str, str]:
    study, chosen = evidence.study, evidence.asked.estimators
    roles = {"Baseline": study.baseline, "Growth": study.growth, "Scores": study.scores}
    roles |= {"Groups": study.by, "Person": evidence.asked.person, "Weights": study.weights}
    if study.clusters is not None:
        roles["Clusters"] = f"{study.cluster}: {study.clusters.nunique():,}"
    if study.windows is not None:
        (first, last), count = study.windows.pre, len(study.windows.outcome_quarters)
        roles["Period"] = f"every effect is a total over {study.windows.period}"
        roles["Baseline"] = (
            f"{study.baseline}: {count} times the mean of quarters {first} to {last}"
        )
    return {
        "Design": evidence.design,
        "Covariates": ", ".join(map(str, study.covariates)),
        **{label: str(name) for label, name in roles.items() if name is not None},
        "Estimators": "\n".join(
            f"{name}: {' '.join(repr(e).split())}" for name, e in chosen.items()
        ),
        "Seed": str(study.random_state),
    }
