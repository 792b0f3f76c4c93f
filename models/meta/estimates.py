"""A table of estimates by site, checked and ready for pooling."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from riverside.data.checks import as_numbers, examples, require_columns, require_complete
from riverside.models.effects.summaries import ALL
from riverside.models.inputs.formula import Terms, sum_of
from riverside.models.inputs.support import require_independent


@dataclass(frozen=True)
class Estimates:
    """J sites' own estimates. A site without one has NaN, and is predicted from the others."""

    sites: pd.Index
    effect: np.ndarray  # (J,)
    std_error: np.ndarray  # (J,)
    people: np.ndarray  # (J,) weights for the average
    z: np.ndarray  # (J, q) a constant and the site covariates
    problem: np.ndarray  # (J,) why there is no estimate, or ""

    @property
    def seen(self) -> np.ndarray:
        return ~np.isnan(self.effect)


def read_estimates(
    table: pd.DataFrame, site: str | None, covariates: Sequence[str]
) -> tuple[Estimates, Terms]:
    """The estimates, and the coding of their site covariates."""
    sites = site_labels(table, site)
    require_columns(table, ["effect", "std_error"])
    seen = table["effect"].notna().to_numpy()
    if (lacking := seen & table["std_error"].isna().to_numpy()).any():
        raise ValueError(
            f"Column 'std_error' is missing for the sites {examples(sites[lacking])}, which have "
            "an effect. Give it, or blank the effect to have those sites predicted."
        )
    effect, error = np.full((2, len(table)), np.nan)
    effect[seen], error[seen] = (as_numbers(table[name][seen]) for name in ("effect", "std_error"))
    if (error <= 0).any():
        raise ValueError(
            f"Column 'std_error' must be positive, but is not at {examples(sites[error <= 0])}."
        )
    people = as_numbers(table["people"]) if "people" in table else np.ones(len(table))
    if (people < 0).any() or not people.any():
        raise ValueError("Column 'people' weights the sites, so it must be 0 or more, not all 0.")
    if own := {"effect", "std_error"} & set(covariates):
        raise ValueError(f"Column {examples(own)} cannot also be a site covariate.")
    terms, z = Terms.learn(sum_of(covariates), table)
    if seen.sum() <= z.shape[1]:
        raise ValueError(
            f"Column 'effect' has an estimate for {seen.sum()} of {len(table):,} sites. Pooling "
            f"with {z.shape[1] - 1} site covariates needs at least {z.shape[1] + 1}."
        )
    require_independent(z[seen], terms.names, "the sites that have an estimate")
    told = table["problem"].fillna("").astype(str) if "problem" in table else np.full(len(z), "")
    problem = np.where(seen, "", np.where(told == "", "no estimate was given", told))
    return Estimates(sites, effect, error, people, z, problem.astype(str)), terms


def site_labels(table: pd.DataFrame, site: str | None) -> pd.Index:
    """The column ``site``. By default a named index, or else a column "site", or else the index."""
    if not isinstance(table, pd.DataFrame):
        raise ValueError(f"The sites must come as a DataFrame, not a {type(table).__name__}.")
    if site is None and "site" in table and not any(table.index.names):
        site = "site"
    if site is not None and site not in table.index.names:
        require_columns(table, [site])
        labels = pd.Index(table[site])
    else:
        labels = table.index if site is None else table.index.get_level_values(site)
    if labels.nlevels > 1:
        raise ValueError(f"The index has the levels {examples(labels.names)}. Name one as site=.")
    name = labels.name or "site"
    require_complete(labels.to_frame(name=name))
    if labels.inferred_type not in ("integer", "floating"):  # netCDF holds numbers and text
        labels = labels.map(str)
    if labels.empty or labels.has_duplicates:
        raise ValueError(
            f"Each {name!r} must have one row, but there are "
            f"{'none' if labels.empty else f'several for {examples(labels[labels.duplicated()])}'}."
        )
    if ALL in labels:
        raise ValueError(f"The row {ALL!r} would count every site twice. Leave it out.")
    return pd.Index(labels.tolist(), name="site")
