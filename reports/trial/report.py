"""The report of a trial at several sites."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import pandas as pd

from riverside.models import CostBenefit, Fit, FitWarning
from riverside.reports.page.effect_sections import quoted
from riverside.reports.page.report import Outline, Report
from riverside.reports.trial.evidence import Evidence

if TYPE_CHECKING:
    from riverside.models.results.fit import Grouping

OUTLINE = Outline(
    "riverside.reports.trial.sections",
    [
        "effects",
        "league",
        "value",
        "left_out",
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
    """
    if not isinstance(fit, Fit):
        raise ValueError(f"site_report needs the fit of a trial, not a {type(fit).__name__}.")
    evidence = Evidence(replace(fit, records=fit.rows(data)), group, costs, quick, cross_check)
    roles = fit.model.roles
    title = f"Effect of {quoted(roles.treatment)} on {quoted(roles.outcome)}, by site"
    with warnings.catch_warnings(action="ignore", category=FitWarning):  # the page says so
        _ = evidence.samplers  # a cross-check that cannot be made raises before the slow refits
        report = OUTLINE.report(title, evidence, notes or {})
    if path is not None:
        report.save(path)
    return report
