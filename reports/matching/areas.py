"""Matching within each local area, and pooling the areas: the two papers joined."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from riverside.data.checks import as_numbers, examples
from riverside.estimators import Estimator
from riverside.estimators.inputs.settings import draw_seed
from riverside.reports.impacts.questions import WHOLE
from riverside.reports.matching.small_cells import area_rules
from riverside.reports.page.disclosure import Disclosure
from riverside.reports.page.effect_sections import Sites, posterior_figures
from riverside.reports.papers.study import Study

if TYPE_CHECKING:
    from riverside.models import PooledEstimates

WITHIN = "Within areas, pooled"


@dataclass(frozen=True)
class Areas:
    own: pd.DataFrame
    sites: Sites  # once pooled
    weights: np.ndarray  # each row's, in its area's match
    population_mean: pd.Series
    tests: pd.DataFrame | None  # rows for `specification_tests`


def pool_areas(
    study: Study,
    estimator: Estimator,
    outcomes: pd.DataFrame,
    tests: Sequence[str],
    site: str,
    site_covariates: Sequence[str],
    person: np.ndarray,
    min_cell: int,
) -> Areas:
    """``outcomes`` are the study's own, and then the ``tests``."""
    from riverside.models import pool_estimates  # slow to load, and only areas need it

    areas = study.column(site)
    facts = {name: _by_area(study.column(name), areas) for name in site_covariates}
    seed = study.seed if estimator.random_state is None else draw_seed(estimator.random_state)

    def pool(own: pd.DataFrame) -> "PooledEstimates":
        if clash := set(facts) & set(own):
            raise ValueError(
                f"Rename the site covariate {examples(clash)}: a result has that name."
            )
        return pool_estimates(own.assign(**facts), list(facts), random_state=study.random_state)

    try:
        (own, *others), weights = estimator.in_groups(study.sample(WHOLE), outcomes, areas, seed)
        pooled = pool(own)
        averages = {
            name: posterior_figures(pool(table).average_effect())
            for name, table in zip(outcomes.columns[1:], others, strict=True)
        }
    except ValueError as error:
        raise ValueError(f"The areas in {site!r} cannot be pooled. {error}") from None
    kept = own[["n_controls", "n_treated"]].to_numpy()
    rules = area_rules(study, own.index.get_indexer(areas), kept, pooled, person, min_cell)
    sites = Sites(pooled, "area", Disclosure(min_cell, rules))
    rows = {(WHOLE, WITHIN, name): averages[name] for name in tests}
    tested = pd.DataFrame(rows).T.rename_axis(["group", "estimator", "test"]) if rows else None
    return Areas(
        own,
        sites,
        _as_pooled(study, weights, own, areas),
        pooled.population_mean(),
        tested,
    )


def _as_pooled(
    study: Study, weights: np.ndarray, own: pd.DataFrame, areas: pd.Series
) -> np.ndarray:
    """The weights, with each area's arms scaled to its people, as they are in the average."""
    area = own.index.get_indexer(areas)
    cell = 2 * area + study.sample(WHOLE).treated
    total = np.bincount(cell, weights)[cell]
    return weights * own["people"].to_numpy()[area] / np.where(total == 0, 1, total)


def _by_area(column: pd.Series, areas: pd.Series) -> pd.Series:
    """A number's mean in each area, or the one category that each area has."""
    grouped = column.groupby(areas.to_numpy())
    if not pd.api.types.is_numeric_dtype(column) and (grouped.nunique() == 1).all():
        return grouped.first()
    return pd.Series(as_numbers(column)).groupby(areas.to_numpy()).mean()
