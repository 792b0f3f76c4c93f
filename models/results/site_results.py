"""What every kind of fit can answer, from its draws of each site's effect."""

import os
import warnings
from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd
import xarray as xr

from riverside.data.checks import examples
from riverside.models.design import heterogeneity
from riverside.models.effects import league
from riverside.models.effects.summaries import ALL, summarise
from riverside.models.inputs.support import require_sites
from riverside.models.samplers.site_draws import flat
from riverside.runtime.display import card, readable

NEW = "a new site"


class FitWarning(UserWarning):
    """A fit did not converge, or its effects disagree with the experiment."""


class SiteResults(ABC):
    """The methods that `Fit` and `PooledEstimates` share."""

    raw_column: ClassVar[str]  # the name of a site's own estimate, in tables and constant_data

    idata: xr.DataTree

    @abstractmethod
    def site_effects(self, level: float = 0.95) -> pd.DataFrame:
        """Each site's effect, beside its own unpooled estimate."""

    @abstractmethod
    def average_effect(self, level: float = 0.95) -> pd.Series:
        """The effect over all sites, weighted by their people."""

    @abstractmethod
    def predict_sites(self, new: pd.DataFrame, level: float = 0.95) -> pd.DataFrame:
        """The effect at sites that were not in the fit."""

    @abstractmethod
    def new_site_draws(self, new: pd.DataFrame | None = None) -> pd.DataFrame:
        """The draws behind `predict_sites`, a column for each site; without ``new``, those behind
        `next_site`."""

    @abstractmethod
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one netCDF file, for `load_fit` or plain ArviZ."""

    def next_site(self, level: float = 0.95) -> pd.Series:
        """The effect at a new site, of which we know only that it is like one of these."""
        draws = self.new_site_draws()
        return self._summarise(draws.to_numpy(), draws.columns, level).iloc[0]

    def league_table(
        self,
        level: float = 0.95,
        *,
        higher_is_better: bool = True,
        without: Collection[Hashable] = (),
    ) -> pd.DataFrame:
        """The sites from best to worst, with how sure each place is.

        Returns
        -------
        DataFrame
            ``rank``, by the average place over the draws, and its interval ``rank_lower`` to
            ``rank_upper``; ``prob_best``; the ``effect`` and its interval; the site's own ``raw``
            estimate and its ``raw_rank``; and ``shrinkage``, the share of that estimate's variance
            which is chance, and so how far it is drawn towards the others, from 0 to 1. A site
            with no estimate of its own has no rank. ``sites_differ`` says whether the interval of
            `spread` leaves out zero; if it does not, every rank's interval is the whole table.
            ``without`` is passed to `spread`.
        """
        draws, own = self.effect_draws, self.own_estimates(without)
        differ = len(own.effect) > 1 and own.tail(0) < (1 - level) / 2
        table = league.league_table(
            draws, self.raw, self.tau_draws, level, higher_is_better, differ
        )
        return table.assign(reliable=not self.problems)

    def prob_beats(self, *, higher_is_better: bool = True) -> pd.DataFrame:
        """The probability that each row's site has a better effect than each column's."""
        return league.contests(self.effect_draws, self.sites, higher_is_better)

    def spread(self, level: float = 0.95, *, without: Collection[Hashable] = ()) -> pd.Series:
        """Whether these sites' true effects differ, and by how much, from their own estimates.

        ``without`` names sites to leave out, to see how much rests on them.

        Returns
        -------
        Series
            The ``sd`` of the true effects, with an interval from ``lower`` to ``upper`` that
            reaches zero unless they clearly differ; ``raw_sd``, that of the estimates, which
            includes chance; Cochran's ``q`` and its ``p_value`` if no site differs; and ``i2``,
            the share of the estimates' variation that is not chance.
        """
        own = self.own_estimates(without)
        if len(own.effect) < 2:
            raise ValueError(
                "The spread needs two sites with an estimate and a standard error of their own."
            )
        found = heterogeneity.spread(own, level) | {"raw_sd": own.effect.std(ddof=1)}
        order = ["sd", "lower", "upper", "raw_sd", "q", "p_value", "i2"]
        return pd.Series(found, order, name="spread across sites")

    def site_covariate_effects(self, level: float = 0.95) -> pd.DataFrame:
        """What each site covariate does to the effect, in the outcome's units.

        Returns
        -------
        DataFrame
            By covariate: the change in the ``effect`` for one unit more of it, with the people and
            the other covariates held at their averages, and its interval; and ``site_sd``, how
            far the covariate differs across these sites.
        """
        draws, covariates = self._site_covariate_draws()
        table = self._summarise(draws, covariates.columns.rename("site_covariate"), level)
        return table.assign(site_sd=covariates.std())

    @abstractmethod
    def _site_covariate_draws(self) -> tuple[np.ndarray, pd.DataFrame]:
        """Draws of each covariate's slope, and its value at each site."""

    def own_estimates(self, without: Collection[Hashable] = ()) -> heterogeneity.SiteEstimates:
        """The unpooled estimates of the sites that have one."""
        require_sites(self.assigned_sites)
        if unknown := [site for site in without if site not in self.sites]:
            raise ValueError(f"There is no site {examples(unknown)}.")
        return self._own_estimates(~self.sites.isin(without))

    @abstractmethod
    def _own_estimates(self, among: np.ndarray) -> heterogeneity.SiteEstimates: ...

    @property
    def assigned_sites(self) -> int:
        """How many sites were assigned whole, so that none has an effect of its own; or 0."""
        return int(self.idata["constant_data"].to_dataset().get("assigned_sites", 0))

    @property
    def problems(self) -> list[str]:
        """Why the effects should not be trusted, and what to do; empty if all is well."""
        return []

    @property
    def posterior(self) -> xr.Dataset:
        return self.idata["posterior"].to_dataset()

    @property
    def sites(self) -> pd.Index:
        return self.posterior.indexes["site"]

    @property
    def effect_draws(self) -> np.ndarray:
        require_sites(self.assigned_sites)
        return flat(self.posterior["site_effect"])

    @property
    def raw(self) -> pd.DataFrame:
        facts = self.idata["constant_data"]
        names = {"effect": self.raw_column, "std_error": f"{self.raw_column}_se"}
        return pd.DataFrame({ours: facts[name] for ours, name in names.items()}, self.sites)

    @property
    @abstractmethod
    def tau_draws(self) -> np.ndarray:
        """(D,) the SD by which the model lets a site's effect depart from the rest."""

    @property
    @abstractmethod
    def title(self) -> str: ...

    def overview(self) -> pd.DataFrame:
        """`site_effects`, with `average_effect` as a last row."""
        average = self.average_effect().to_frame(ALL).T.infer_objects()
        sites = [] if self.assigned_sites else [self.site_effects()]
        return pd.concat([*sites, average]).rename_axis("site")

    def __repr__(self) -> str:
        heading, table, flags = self._display()
        return "\n".join([heading, table.to_string(float_format=readable, max_rows=40), *flags])

    def _repr_html_(self) -> str:
        heading, table, flags = self._display()
        return card(heading, table=table.rename_axis(index=None, columns="site"), notes=flags)

    def _summarise(self, draws: np.ndarray, sites: pd.Index, level: float) -> pd.DataFrame:
        return summarise(draws, sites, level).assign(reliable=not self.problems)

    def _display(self) -> tuple[str, pd.DataFrame, list[str]]:
        raw = self.raw_column
        table = self.overview()[["effect", "lower", "upper", "prob_positive", raw, f"{raw}_se"]]
        flags = [f"NOT RELIABLE: {problem}" for problem in self.problems]
        return f"{self.title}; 95% intervals", table, flags


def warn_of_problems(fit: SiteResults) -> None:
    """Issue a `FitWarning`, at the caller's own line, if the fit has `problems`."""
    if fit.problems:
        message, ours = f"{fit.title}: {' '.join(fit.problems)}", Path(__file__).parents[2]
        warnings.warn(message, FitWarning, stacklevel=2, skip_file_prefixes=(f"{ours}{os.sep}",))
