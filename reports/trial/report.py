"""The report of a trial, with a model of its sites or without."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import pandas as pd

from riverside.data.missing import Filled
from riverside.data.small_cells import MIN_CELL, require_min_cell
from riverside.models import CostBenefit, Fit, FitWarning, PooledEstimates
from riverside.models.results.withheld_fit import WithheldFit
from riverside.reports.impacts.brief import gaps_of
from riverside.reports.impacts.questions import Questions
from riverside.reports.impacts.report import impact_report
from riverside.reports.page.labels import NO_LABELS, Labels
from riverside.reports.page.report import Outline, Report
from riverside.reports.trial.basics import Basics
from riverside.reports.trial.evidence import Evidence
from riverside.reports.trial.pooled import pooled_report
from riverside.reports.trial.study import RandomizedStudy

if TYPE_CHECKING:
    from riverside.models.results.fitted import Grouping

OUTLINE = Outline(
    "riverside.reports.trial.sections",
    [
        "finding",
        "effects",
        "rates",
        "league",
        "site_covariates",
        "value",
        "left_out",
        "randomization.design",
        "randomization.attrition",
        "randomization.balance",
        "pooling",
        "comparison",
        "fit_checks",
        "sampler",
        "both_samplers",
        "not_made",
    ],
)
WITHOUT_MODEL = Outline(
    OUTLINE.package,
    ["finding", "value", *(name for name in OUTLINE.names if name.startswith("randomization."))],
)


def site_report(
    fit: Fit | PooledEstimates,
    path: str | os.PathLike[str] | None = None,
    *,
    questions: Questions | None = None,
    labels: Labels = NO_LABELS,
    filled: Filled | None = None,
    group: "Grouping | None" = None,
    costs: CostBenefit | None = None,
    quick: bool = False,
    cross_check: bool = False,
    notes: Mapping[str, str] | None = None,
    data: pd.DataFrame | None = None,
    randomized: pd.DataFrame | None = None,
    min_cell: int = MIN_CELL,
) -> Report:
    """One HTML page on a trial: the finding, each site, the next site, and the checks.

    It refits the model at the other degrees of pooling and in the other family, and leaves each
    site out in turn, so it takes several times as long as the fit.

    Parameters
    ----------
    fit : Fit or PooledEstimates
        What the page reports on. For pooled estimates, ``labels`` may name the ``"treatment"`` and
        the ``"outcome"``, and nothing is withheld.
    path : path, optional
        Where to write the page.
    questions : Questions, optional
        Further outcomes, arms, subgroups, periods and take-up. They need no further fit.
    labels : Labels, optional
        A title, and words and units for the columns.
    filled : Filled, optional
        What `riverside.data.fill_missing` returned, so that the page says who lacked a covariate.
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
    randomized : DataFrame, optional
        The table before rows with missing values were dropped. Loss is then tested by arm, and
        the effect is bounded.
    min_cell : int
        Withhold whatever rests on fewer people than this in an arm.
    """
    require_min_cell(min_cell)
    if isinstance(fit, PooledEstimates):
        rows = {"questions": questions, "group": group, "data": data, "randomized": randomized}
        for name, value in (rows | {"filled": filled, "cross_check": cross_check or None}).items():
            if value is not None:
                raise ValueError(f"{name} does not apply to pooled estimates, which have no rows.")
        return pooled_report(fit, labels, costs, notes or {}).saved(path)
    if not isinstance(fit, Fit):
        raise ValueError(f"site_report needs the fit of a trial, not a {type(fit).__name__}.")
    if isinstance(fit, WithheldFit) and data is not None:
        fit = fit.fitted_again(data)
    fit = replace(fit, records=fit.rows(data))
    evidence = Evidence(
        study=(study := RandomizedStudy.from_fit(fit, randomized)),
        questions=questions or Questions(),
        labels=labels,
        costs=costs,
        min_cell=min_cell,
        lacking=gaps_of(filled, study.table),
        fit=fit,
        group=group,
        quick=quick,
        cross_check=cross_check,
    )
    with warnings.catch_warnings(action="ignore", category=FitWarning):  # the page says so
        return _report(OUTLINE, evidence, notes).saved(path)


def trial_report(
    study: RandomizedStudy,
    path: str | os.PathLike[str] | None = None,
    *,
    questions: Questions | None = None,
    labels: Labels = NO_LABELS,
    filled: Filled | None = None,
    costs: CostBenefit | None = None,
    notes: Mapping[str, str] | None = None,
    min_cell: int = MIN_CELL,
) -> Report:
    """One HTML page on a trial, from the lottery alone: its impacts, its design and the checks.

    It fits no model, so it has no effects by site.

    Parameters
    ----------
    study : RandomizedStudy
        What the page reports on.
    path, questions, labels, filled, costs, notes, min_cell
        As in `site_report`.
    """
    require_min_cell(min_cell)
    if not isinstance(study, RandomizedStudy):
        raise ValueError(f"trial_report needs a RandomizedStudy, not a {type(study).__name__}.")
    evidence = Basics(
        study=study,
        questions=questions or Questions(),
        labels=labels,
        costs=costs,
        min_cell=min_cell,
        lacking=gaps_of(filled, study.table),
    )
    return _report(WITHOUT_MODEL, evidence, notes).saved(path)


def _report(outline: Outline, evidence: Basics, notes: Mapping[str, str] | None) -> Report:
    table, outcomes = evidence.study.table, evidence.questions.outcomes
    evidence.labels.require_known(table.columns)
    labels = evidence.labels.with_shares(table, [evidence.study.roles.outcome, *outcomes])
    evidence = replace(evidence, labels=labels)
    # What cannot be shown, asked or cross-checked raises here, before the slow refits.
    disclosure, brief = evidence.disclosure, evidence.brief
    report = impact_report(outline, evidence, disclosure, brief, notes or {})
    if evidence.undermined:
        return replace(report, if_failed="Do not rely on any figure but the bounds.")
    if not evidence.model_passed:
        advice = "Do not rely on the model's figures. The opening estimate does not rest on them."
        return replace(report, if_failed=advice)
    return report
