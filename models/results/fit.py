"""A fitted model, and every question that can be put to it."""

from collections.abc import Hashable
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from riverside.models.checks import checking, folds
from riverside.models.checks.loo import loo
from riverside.models.checks.pointwise import log_likelihood, piles
from riverside.models.effects import prediction
from riverside.models.effects.means import arm_means
from riverside.models.effects.posterior import effect_variables, stored_means
from riverside.models.effects.rates import parts_table, rate_table
from riverside.models.effects.summaries import ALL, effect_table
from riverside.models.inputs.reading import read_people
from riverside.models.inputs.support import require_sites
from riverside.models.inputs.trial import People
from riverside.models.results.fitted import Fitted, Grouping
from riverside.models.results.site_results import NEW
from riverside.models.samplers.site_draws import SiteDraws, flat
from riverside.models.specification import Specification
from riverside.runtime.seeds import Stream

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDData


@dataclass(frozen=True, repr=False, eq=False)
class Fit(Fitted):
    """What `HierarchicalTobit.fit` returns.

    Every table of effects has a row for each site, in the outcome's units, with the columns
    ``effect``, its interval ``lower`` to ``upper``, the means ``treated`` and ``control``, the
    effect's ``sd`` and ``prob_positive``, and ``reliable``, which is False if the fit has
    `problems`. Several methods share three arguments:

    level : float
        The probability in the intervals.
    noise : bool
        Simulate each person's outcome, as the paper's Table 3 does, and not only its expectation.
    data : DataFrame, optional
        The data that were fitted, for a fit that was saved without them. Any other rows are
        refused.

    Attributes
    ----------
    model : HierarchicalTobit or another family
    idata : xarray.DataTree
        The draws, in the user's units, for ArviZ.
    """

    def site_effects(
        self, level: float = 0.95, *, noise: bool = False, data: pd.DataFrame | None = None
    ) -> pd.DataFrame:
        """Each site's effect on its own people, beside the ``experimental`` estimate there.
        Where the average does not simply count ``people``, ``share`` is the site's part in it."""
        require_sites(self.assigned_sites)
        table = self._table(self._means(noise, data), self.sites, level)
        return self._beside_experiment(table)

    def average_effect(
        self, level: float = 0.95, *, noise: bool = False, data: pd.DataFrame | None = None
    ) -> pd.Series:
        """A row like those of `site_effects`, for all sites weighted by their people. If it is
        benchmarked, it covers those who could be compared: not a site or block with one arm."""
        facts, (means, people) = self.idata["constant_data"], self._whole(noise, data)
        table = self._table(means, pd.Index([ALL]), level).assign(
            experimental=float(facts["experimental_average"]),
            experimental_se=float(facts["experimental_average_se"]),
            people=people,
        )
        return table.iloc[0]

    def rate_effects(self, level: float = 0.95) -> pd.DataFrame:
        """For a `HierarchicalProbit`: the rate in each arm, and the effect in percentage ``points``
        and as a ``ratio``, each with its interval. The last row is for all sites."""
        if self.model.mean_range != (0, 1):
            raise ValueError("rate_effects() needs a HierarchicalProbit.")
        whole = self._whole(False, None)[0]
        means = whole if self.assigned_sites else np.hstack([self._means(False, None), whole])
        return rate_table(means, self._with_all, level).assign(reliable=not self.problems)

    def effect_parts(self, level: float = 0.95) -> pd.DataFrame:
        """For a `HierarchicalTwoPart`: how much of each ``effect`` comes ``through_rate``, by more
        people having any, and how much ``through_amount``; and the effect on that rate, in
        percentage ``points``. Each has its interval. The last row is for all sites.

        The program changes who has any, so the amount's part is no effect on any fixed group.
        """
        if "through_rate" not in self.posterior:
            raise ValueError("effect_parts() needs a HierarchicalTwoPart.")
        draws = [
            np.column_stack([flat(self.posterior[name]), self._averaged(name)])
            for name in ("site_effect", "rate_effect", "through_rate")
        ]
        effect, rate, through = (x[:, -len(self._with_all) :] for x in draws)
        table = parts_table(effect, rate, through, self._with_all, level)
        return table.assign(reliable=not self.problems)

    def move_people(
        self,
        origin: Hashable,
        level: float = 0.95,
        *,
        noise: bool = False,
        data: pd.DataFrame | None = None,
    ) -> pd.DataFrame:
        """The effect on the people of site ``origin``, had they been at each site (row 5)."""
        require_sites(self.assigned_sites)
        trial, j = self.rows(data).trial, self.position(origin)
        return self._table(self._apply(trial, self.site_draws, noise, j), self.sites, level)

    def reimplement(
        self, level: float = 0.95, *, noise: bool = False, data: pd.DataFrame | None = None
    ) -> pd.DataFrame:
        """Each site's effect if the program were set up there afresh (row 6).

        The site keeps its people, and its coefficients are redrawn from its site covariates. The
        draws go in ``idata["predictions"]``.
        """
        return self._predict(self.rows(data).trial, self.sites, level, noise)

    def predict_sites(
        self, new: pd.DataFrame, level: float = 0.95, *, noise: bool = False
    ) -> pd.DataFrame:
        """The effect at sites that were not in the fit, from their people alone.

        ``new`` needs no treatment or outcome. The column ``outside`` names any site covariate that
        lies beyond those of the fitted sites. The draws go in ``idata["predictions"]``.
        """
        people = read_people(new, self.model.roles, self.encoding)
        outside = prediction.outside(
            self.model.pooling, self.encoding, self._site_covariates, people.z[:, 1:]
        )
        table = self._predict(people, people.sites, level, noise)
        return table.assign(people=people.size, outside=outside)

    def new_site_draws(self, new: pd.DataFrame | None = None) -> pd.DataFrame:
        if new is not None:
            people = read_people(new, self.model.roles, self.encoding)
            return pd.DataFrame(self._afresh(people, False) @ [-1, 1], columns=people.sites)
        effects = self._afresh(self.rows().trial, False) @ [-1, 1]
        like = self._generator(Stream.NEXT_SITE).integers(len(self.sites), size=len(effects))
        draws = effects[np.arange(len(effects)), like]
        return pd.DataFrame({NEW: draws}).rename_axis(columns="site")

    def leave_out(
        self,
        by: Grouping | None = None,
        level: float = 0.95,
        *,
        noise: bool = False,
        exact: bool = False,
        data: pd.DataFrame | None = None,
        n_jobs: int = -1,
    ) -> pd.DataFrame:
        """Predict each site from a fit that never saw it, or its group (rows 7 and 8).

        Parameters
        ----------
        by : str or mapping, optional
            A column that groups the sites, or a mapping from site to group. By default, or given
            ``"site"``, each site is left out alone.
        exact : bool
            Refit every fold in full. Otherwise a fold gets a brief run of the default sampler,
            and is refitted only if that fails its checks.

        Returns
        -------
        DataFrame
            The table of `predict_sites`, with the ``error`` against the experimental estimate;
            whether the prediction, widened by that estimate's own noise, ``covered`` it; and the
            ``log_score`` of the site's people, summed.
        """
        self.require_unchanged("leave sites out")
        trial = self.rows(data).trial
        options = folds.FoldOptions(piles(trial.y, self.model), level, noise, exact)
        groups, settings = self.groups(by, data), replace(self.settings, n_jobs=n_jobs)
        table = folds.leave_sites_out(self.model, trial, self.encoding, groups, settings, options)
        table["reliable"] &= not self.problems
        return self._beside_experiment(table)

    def group_r2(
        self, by: Grouping, level: float = 0.95, *, data: pd.DataFrame | None = None
    ) -> pd.DataFrame:
        """For each term, the adjusted R² of group dummies on the site coefficients, given the
        site covariates (Table 4)."""
        if self.model.pooling == "complete":
            raise ValueError("Under complete pooling every site has the same coefficients.")
        beta, groups = self.posterior["beta"], self.groups(by, data)
        return prediction.group_r2(beta, self._site_covariates, self.scaling, groups, level)

    def refit(self, data: pd.DataFrame | None = None, **changes: Any) -> "Fit":
        """This model with some ``changes``, such as ``pooling="none"``, on the same data."""
        return self.rerun(replace(self.model, **changes), data)

    def rerun(
        self, model: Specification, data: pd.DataFrame | None = None, **options: Any
    ) -> "Fit":
        """Another ``model`` on the same data. ``options`` change the sampler's settings."""
        self.require_unchanged("be refitted")
        settings = asdict(self.settings)
        settings["random_state"] = settings.pop("seed")
        if options.get("sampler", self.settings.sampler) != self.settings.sampler:
            settings |= {"thin": None, "target_accept": None}  # each belongs to one sampler
        return model.fit(self.rows(data), **settings | options)

    def check(self, data: pd.DataFrame | None = None) -> checking.Check:
        """Can this fit be trusted? Holds it against the data, and says what to try if not."""
        trial, rng = self.rows(data).trial, self._generator()
        shape = checking.shape_checks(
            self.model, trial, self.model.likelihood_weights(trial), self.site_draws, rng
        )
        table = checking.stacked(self.effect_checks, shape)
        advice = " ".join(self.problems) or checking.shape_advice(table, self.model.remedy)
        return checking.Check(not self.problems, advice, table, self.convergence)

    def loo(self, data: pd.DataFrame | None = None) -> "ELPDData":
        """ArviZ's leave-one-out score, for a new person at one of these sites. See `compare`.

        Every family scores outcomes that pile up at an end of their range by a probability, so
        that scores compare whatever the outcome's units.
        """
        trial = self.rows(data).trial
        weight, ends = self.model.likelihood_weights(trial), piles(trial.y, self.model)
        return loo(self.model, trial, self.site_draws, weight, self.settings, ends)

    def log_likelihood(self, data: pd.DataFrame | None = None) -> xr.DataTree:
        """Put each row's score at every draw in ``idata["log_likelihood"]``, if memory allows, and
        return ``idata``. With people or clusters it is each one's. It is scored as in `loo`."""
        trial, sample = self.rows(data).trial, self.posterior["average_effect"]
        self.idata["log_likelihood"] = log_likelihood(self.model, trial, self.site_draws, sample)
        return self.idata

    def posterior_predictive(
        self, draws: int = 50, data: pd.DataFrame | None = None
    ) -> xr.DataTree:
        """Simulate the outcome for this many draws of each chain, into
        ``idata["posterior_predictive"]``. People get new intercepts. Returns ``idata``."""
        records, rng = self.rows(data), self._generator()
        self.idata["observed_data"] = records.observed()
        self.idata["posterior_predictive"] = prediction.replicate(
            self.model, self.posterior, self.scaling, records.trial, draws, rng
        )
        return self.idata

    def _site_covariate_draws(self) -> tuple[np.ndarray, pd.DataFrame]:
        require_sites(self.assigned_sites)
        self.require_unchanged("say what site covariates do")
        if self.model.pooling != "partial":
            raise ValueError("Site covariates apply only under pooling='partial'.")
        covariates = self.idata["constant_data"]["site_covariates"].to_pandas()
        sizes = covariates.shape[1], len(self.encoding.terms.names)
        draws = prediction.site_covariate_draws(self.model, self.posterior, self.scaling, *sizes)
        return draws, covariates

    @property
    def _with_all(self) -> pd.Index:
        return pd.Index([*([] if self.assigned_sites else self.sites), ALL], name="site")

    def _means(self, noise: bool, data: pd.DataFrame | None) -> np.ndarray:
        if noise:
            return self._apply(self.rows(data).trial, self.site_draws, noise)
        if data is not None:
            self.rows(data)  # refuses other rows, whose effect this is not
        return stored_means(self.posterior)

    def _afresh(self, people: People, noise: bool) -> np.ndarray:
        require_sites(self.assigned_sites)
        self.require_unchanged("predict other sites")
        rng = self._generator()
        draws = prediction.new_sites(
            self.model.pooling, self.posterior, self.scaling, people.z, rng
        )
        return self._apply(people, draws, noise)

    def _predict(self, people: People, sites: pd.Index, level: float, noise: bool) -> pd.DataFrame:
        means, sample = self._afresh(people, noise), self.posterior["average_effect"]
        table = self._table(means, sites, level)
        variables = effect_variables(means, people.population, sample.shape)
        self.idata["predictions"] = xr.Dataset(variables, {**sample.coords, "site": sites.tolist()})
        return table

    def _apply(
        self, people: People, draws: SiteDraws, noise: bool, origin: int | None = None
    ) -> np.ndarray:
        rng = self._generator(Stream.OUTCOME_NOISE) if noise else None
        return arm_means(
            self.model, people, draws, origin=origin, noise=rng, n_jobs=self.settings.n_jobs
        )

    def _table(self, means: np.ndarray, sites: pd.Index, level: float) -> pd.DataFrame:
        return effect_table(means, sites, level).assign(reliable=not self.problems)

    def _beside_experiment(self, table: pd.DataFrame) -> pd.DataFrame:
        facts = self.idata["constant_data"]
        columns = {name: facts[name].to_numpy() for name in ("experimental", "experimental_se")}
        table = table.assign(**columns, people=self.people.to_numpy())
        if not np.allclose(self._shares, self.people / self.people.sum()):
            table["share"] = self._shares
        return table

    def _whole(self, noise: bool, data: pd.DataFrame | None) -> tuple[np.ndarray, int]:
        """(D, 1, 2) each arm's mean over all sites, and their people."""
        means = np.average(self._means(noise, data), axis=1, weights=self._shares, keepdims=True)
        return means, self.people.sum()
