"""The report of a trial at several sites."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import pandas as pd

from riverside.data.frames import as_pandas
from riverside.data.small_cells import MIN_CELL, require_min_cell
from riverside.models import CostBenefit, Fit, FitWarning
from riverside.models.design.attrition import analysed_rows
from riverside.models.results.withheld_fit import WithheldFit
from riverside.reports.page.effect_sections import quoted
from riverside.reports.page.impacts import WHOLE, with_impacts
from riverside.reports.page.report import Outline, Report
from riverside.reports.trial.evidence import Evidence

if TYPE_CHECKING:
    from riverside.models.results.fitted import Grouping

OUTLINE = Outline(
    "riverside.reports.trial.sections",
    [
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
    randomized: pd.DataFrame | None = None,
    min_cell: int = MIN_CELL,
) -> Report:
    """One HTML page on a trial: the finding, each site, the next site, and the checks.

    It refits the model at the other degrees of pooling and in the other family, and leaves each
    site out in turn, so it takes several times as long as the fit.

    Parameters
    ----------
    fit : Fit
        What the page reports on.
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
    randomized : DataFrame, optional
        The table before rows with missing values were dropped. Loss is then tested by arm, and
        the effect is bounded.
    min_cell : int
        Withhold whatever rests on fewer people than this in an arm.
    """
    require_min_cell(min_cell)
    if not isinstance(fit, Fit):
        raise ValueError(f"site_report needs the fit of a trial, not a {type(fit).__name__}.")
    if isinstance(fit, WithheldFit) and data is not None:
        fit = fit.fitted_again(data)
    fit, roles = replace(fit, records=fit.rows(data)), fit.model.roles
    randomized = fit.rows().table if randomized is None else as_pandas(randomized)
    analysed = analysed_rows(randomized, fit.rows().table, roles)
    evidence = Evidence(fit, group, costs, quick, cross_check, randomized, analysed, min_cell)
    title = f"Effect of {quoted(roles.treatment)} on {quoted(roles.outcome)}"
    if not fit.assigned_sites:
        title += ", by site"
    with warnings.catch_warnings(action="ignore", category=FitWarning):  # the page says so
        _ = evidence.samplers  # a cross-check that cannot be made raises before the slow refits
        report = OUTLINE.report(title, evidence, evidence.disclosure, notes or {})
    report = with_impacts(
        report, roles.outcome, pd.DataFrame(evidence.headline, pd.Index([WHOLE], name="group"))
    )
    if evidence.undermined:
        report = replace(report, if_failed="Do not rely on any figure but the bounds.")
    elif not evidence.model_passed:
        advice = "Do not rely on the model's figures. The opening estimate does not rest on them."
        report = replace(report, if_failed=advice)
    if path is not None:
        report.save(path)
    return report
