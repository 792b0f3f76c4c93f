"""A fit from a file that withholds its small sites."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import NoReturn

import numpy as np
import pandas as pd

from riverside.models.effects import league
from riverside.models.results.fit import Fit
from riverside.models.results.fitted import Grouping
from riverside.models.results.small_sites import SmallSites
from riverside.models.samplers.site_draws import flat


@dataclass(frozen=True, repr=False, eq=False)
class WithheldFit(Fit):
    """Its tables lack what was withheld. The whole trial's figures were stored beside them."""

    def fitted_again(self, data: pd.DataFrame) -> Fit:
        """The whole fit, from the same data, settings and seed."""
        fit = Fit(*(getattr(self, field.name) for field in fields(Fit)))
        return fit.rerun(self.model, data)

    def site_effects(
        self, level: float = 0.95, *, noise: bool = False, data: pd.DataFrame | None = None
    ) -> pd.DataFrame:
        effects = self._summarise(self.effect_draws, self.sites, level)
        effects["prob_positive"] = effects["prob_positive"].where(self._shown)
        table = super().site_effects(level, noise=noise, data=data).assign(**effects)
        return table.drop(columns="share", errors="ignore")

    def average_effect(
        self, level: float = 0.95, *, noise: bool = False, data: pd.DataFrame | None = None
    ) -> pd.Series:
        row = super().average_effect(level, noise=noise, data=data)
        draws = flat(self.posterior["average_effect"])[:, None]
        row.update(self._summarise(draws, pd.Index([row.name]), level).iloc[0])
        return row

    def prob_beats(self, *, higher_is_better: bool = True) -> pd.DataFrame:
        draws, sites = self.effect_draws[:, self._shown], self.sites[self._shown]
        return league.contests(draws, sites, higher_is_better)

    def group_r2(
        self, by: Grouping, level: float = 0.95, *, data: pd.DataFrame | None = None
    ) -> NoReturn:
        self.rows()

    def rows(self, data: pd.DataFrame | None = None) -> NoReturn:
        raise ValueError(
            "This needs the whole fit, and its file withholds the small sites. Open it with "
            "load_fit(path, data=...), giving the data that were fitted."
        )

    def small_sites(self, min_cell: int) -> SmallSites:
        if min_cell > int(self.idata["withheld"]["min_cell"]):
            self.rows()
        return SmallSites(*np.zeros((3, len(self.sites)), dtype=bool))

    @cached_property
    def problems(self) -> list[str]:
        return [text for text in self.idata["withheld"]["problems"].item().split("\n") if text]

    @property
    def title(self) -> str:
        return f"{super().title}, with small sites withheld"

    @property
    def _shown(self) -> np.ndarray:
        return ~np.isnan(self.effect_draws[0])

    def _averaged(self, name: str) -> np.ndarray:
        if name == "site_effect":
            return flat(self.posterior["average_effect"])
        return self.idata["withheld"][name].to_numpy()

    def _whole(self, noise: bool, data: pd.DataFrame | None) -> tuple[np.ndarray, int]:
        if noise or data is not None:
            self.rows()
        stored = self.idata["withheld"]
        return stored["means"].to_numpy()[:, None], int(stored["people"])
