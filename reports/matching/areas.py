"""Matching within each local area, and pooling the areas: the two papers joined."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from sklearn.base import clone

from riverside.data.checks import as_numbers, examples
from riverside.estimators import Estimator, MatchingWarning
from riverside.reports.matching.small_cells import area_rules
from riverside.reports.page.disclosure import Disclosure
from riverside.reports.page.effect_sections import Sites
from riverside.reports.page.impacts import posterior_figures
from riverside.reports.papers.study import Study
from riverside.reports.papers.study_tables import changes_by_quarter

if TYPE_CHECKING:
    from riverside.models import PooledEstimates

WITHIN = "Within areas, pooled"


@dataclass(frozen=True)
class Areas:
    own: pd.DataFrame
    sites: Sites  # once pooled
    population_mean: pd.Series
    tests: pd.DataFrame | None  # rows for `specification_tests`
    quarters: dict[str, pd.Series]  # the average effect in each quarter of a wage study


def pool_areas(
    study: Study,
    estimator: Estimator,
    site: str,
    site_covariates: Sequence[str],
    test: bool,
    person: np.ndarray,
    min_cell: int,
) -> Areas:
    """With ``test``, the outcomes from before the program are matched and pooled too."""
    from riverside.models import pool_estimates  # slow to load, and only areas need it

    people, areas = study.table, study.column(site)
    if estimator.random_state is None:
        estimator = clone(estimator).set_params(random_state=study.random_state)
    facts = {name: _by_area(study.column(name), areas) for name in site_covariates}

    def pool(
        outcome: pd.Series, baseline: str | None = None
    ) -> tuple[pd.DataFrame, "PooledEstimates"]:
        own = estimator.by_group(
            people[study.covariates],
            outcome,
            treatment=people[study.treatment],
            groups=areas,
            baseline=people.get(baseline),
            scores=people.get(study.scores) if hasattr(estimator, "propensity") else None,
            clusters=study.clusters,
            independent=True,  # the study has looked for other clusters, in more columns
            real=True,  # and for codes
        )
        if clash := set(facts) & set(own):
            raise ValueError(
                f"Rename the site covariate {examples(clash)}: a result has that name."
            )
        pooled = pool_estimates(own.assign(**facts), list(facts), random_state=study.random_state)
        return own, pooled

    try:
        own, pooled = pool(people[study.outcome], study.baseline)
    except ValueError as error:
        raise ValueError(f"The areas in {site!r} cannot be pooled. {error}") from None
    kept = own[["n_controls", "n_treated"]].to_numpy()
    rules = area_rules(study, own.index.get_indexer(areas), kept, pooled, person, min_cell)
    sites, mean = Sites(pooled, "area", Disclosure(min_cell, rules)), pooled.population_mean()

    def average(outcome: pd.Series) -> pd.Series:
        with warnings.catch_warnings(action="ignore", category=MatchingWarning):  # said already
            return posterior_figures(pool(outcome)[1].average_effect())

    quarters = {str(name): average(change) for name, change in changes_by_quarter(study).items()}
    if not test:
        return Areas(own, sites, mean, None, quarters)
    rows = {
        ("all", WITHIN, name): average(people[column])
        for name, column in (("level", study.baseline), ("growth", study.growth))
        if column is not None
    }
    tests = pd.DataFrame(rows).T.rename_axis(["group", "estimator", "test"])
    return Areas(own, sites, mean, tests, quarters)


def _by_area(column: pd.Series, areas: pd.Series) -> pd.Series:
    """A number's mean in each area, or the one category that each area has."""
    grouped = column.groupby(areas.to_numpy())
    if not pd.api.types.is_numeric_dtype(column) and (grouped.nunique() == 1).all():
        return grouped.first()
    return pd.Series(as_numbers(column)).groupby(areas.to_numpy()).mean()
