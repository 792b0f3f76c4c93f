"""What a trial's fit holds, and how it is saved. `fit.py` has the questions that it answers."""

import os
from collections.abc import Hashable, Mapping
from dataclasses import asdict, dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr

from riverside.data.checks import examples
from riverside.data.frames import as_pandas
from riverside.data.small_cells import MIN_CELL, require_enough, require_min_cell, too_few
from riverside.models.checks import checking
from riverside.models.checks.diagnostics import Convergence, convergence
from riverside.models.design.experiment import Average, noise_is_known
from riverside.models.design.heterogeneity import SiteEstimates
from riverside.models.effects.posterior import stored_average, stored_means
from riverside.models.inputs.reading import read_trial
from riverside.models.inputs.records import Records, fingerprint
from riverside.models.inputs.roles import Encoding
from riverside.models.inputs.scaling import Scaling
from riverside.models.priors import Wishart
from riverside.models.results import storage
from riverside.models.results.site_results import SiteResults
from riverside.models.results.small_sites import (
    SmallSites,
    small_sites,
    trial_counts,
    without_small_sites,
)
from riverside.models.samplers.sampling import Sampling
from riverside.models.samplers.site_draws import SiteDraws, flat
from riverside.models.specification import Specification
from riverside.runtime.seeds import Stream, generator

type Grouping = str | Mapping[Hashable, Hashable] | pd.Series

SAMPLERS = {"nuts": "NUTS", "gibbs": "GIBBS", "pymc": "PyMC"}


@dataclass(frozen=True, repr=False, eq=False)
class Fitted(SiteResults):
    """The draws, with the model, settings and rows that gave them."""

    raw_column = "experimental"

    model: Specification
    idata: xr.DataTree
    encoding: Encoding
    scaling: Scaling
    settings: Sampling
    records: Records | str  # only their fingerprint, if the fit was saved without them

    def save(
        self, path: str | os.PathLike[str], *, include_data: bool = False, min_cell: int = MIN_CELL
    ) -> None:
        """Write one netCDF file, for `load_fit` or plain ArviZ. A failure leaves any old one whole.

        It holds no person's row, and withholds what rests on fewer than ``min_cell`` people in an
        arm, and any variable that you added in PyMC. With ``include_data`` it holds everything,
        and only its owner can read it.
        """
        require_min_cell(min_cell)
        groups, table = storage.groups_of(self.idata, personal=include_data), pd.DataFrame()
        scaling = self.scaling
        if include_data:
            table = self.rows().needed(self.model.roles.columns)
            groups["records"] = storage.records_group(table)
        elif (small := self.small_sites(min_cell)).means.any():
            pooled = self.model.pooling == "complete"
            groups, scaling = without_small_sites(groups, scaling, small, pooled)
            groups["withheld"] = self._whole_trial(min_cell)
        description = {
            "model": {"class": type(self.model).__name__, **asdict(self.model)},
            "prior": type(self.model.prior).__name__,
            "encoding": asdict(self.encoding),
            "scaling": asdict(scaling),
            "settings": asdict(self.settings),
            "fingerprint": self._fingerprint,
            "columns": list(table),
        }
        storage.write(path, groups, description, private=include_data)

    def _whole_trial(self, min_cell: int) -> xr.Dataset:
        """What can no longer be worked out from the sites, once some are withheld."""
        if too_few(self.people_behind.sum(axis=1), min_cell).any():
            raise ValueError(
                f"In one arm, fewer than {min_cell} people differ from the rest in "
                f"{self.model.roles.outcome!r}, and a saved fit would give them away. Do not save "
                "it, or if it is for your eyes only, pass min_cell=1."
            )
        means = np.average(stored_means(self.posterior), axis=1, weights=self._shares)
        facts = {"people": self.people.sum(), "problems": "\n".join(self.problems)}
        parts = [name for name in ("rate_effect", "through_rate") if name in self.posterior]
        facts |= {name: ("sample", self._averaged(name)) for name in parts}
        return xr.Dataset({"min_cell": min_cell, "means": (("sample", "arm"), means), **facts})

    def _averaged(self, name: str) -> np.ndarray:
        """(D,) the average over the sites of one of their variables."""
        return flat(self.posterior[name]) @ self._shares

    @property
    def changed(self) -> bool:
        """Whether the draws are from a PyMC model that differs from the one that `build` gives."""
        return bool(self.idata["constant_data"].to_dataset().get("changed", 0))

    def require_unchanged(self, action: str) -> None:
        if self.changed:
            raise ValueError(
                f"This fit comes from a PyMC model that was changed, so it cannot {action}: "
                "riverside knows only the model before the change. Do that in PyMC."
            )

    @cached_property
    def problems(self) -> list[str]:
        """Why the effects should not be trusted, and what to do; empty if all is well."""
        remedy = "Try partial pooling." if self.model.pooling == "complete" else self.model.remedy
        return self.convergence.problems + checking.effect_problems(self.effect_checks, remedy)

    @cached_property
    def convergence(self) -> Convergence:
        """The worst R-hat and effective sample size of each variable, and any divergences."""
        return convergence(self.idata)

    @cached_property
    def effect_checks(self) -> pd.DataFrame:
        return checking.effect_checks(self.idata)

    @property
    def benchmarked(self) -> bool:
        """Whether the site effects were moved to add up to the experimental estimate."""
        return "benchmark_shift" in self.posterior

    @property
    def tau_draws(self) -> np.ndarray:
        if self.model.pooling == "partial":
            return pd.DataFrame(self.effect_draws).std(axis=1).to_numpy()  # over any not withheld
        return np.array([np.inf if self.model.pooling == "none" else 0.0])

    @property
    def experiment(self) -> Average:
        """The experimental estimate of the average effect."""
        return stored_average(self.idata["constant_data"].to_dataset())

    def _own_estimates(self, among: np.ndarray) -> SiteEstimates:
        facts = self.idata["constant_data"].to_dataset()
        effect, own, error, freedom = (
            facts[f"experimental{name}"].to_numpy()
            for name in ("", "_se", "_steady_se", "_freedom")
        )
        used = among & (error > 0) & noise_is_known(own, freedom)
        return SiteEstimates(effect[used], error[used], freedom[used], any_scale=True)

    @property
    def title(self) -> str:
        model, pooling = self.model, f"{self.model.pooling} pooling"
        if model.pooling == "partial" and isinstance(model.prior, Wishart):
            pooling += f", smoothing {model.prior.smoothing:g}"
        sampler = SAMPLERS[self.settings.sampler] + " on a changed model" * self.changed
        return f"{type(model).__name__} of {model.roles.outcome}, {pooling}, by {sampler}"

    @property
    def people(self) -> pd.Series:
        return self.idata["constant_data"]["people"].sum("arm").to_series()

    @property
    def site_draws(self) -> SiteDraws:
        return SiteDraws.from_posterior(self.posterior, self.scaling.varies)

    def rows(self, data: pd.DataFrame | None = None) -> Records:
        """The fitted rows: ``data`` if they are the same, or else those that the fit holds."""
        if (data := as_pandas(data)) is not None:
            trial, _ = read_trial(data, self.model.roles, self.encoding)
            if fingerprint(data, self.model.roles, self.encoding) != self._fingerprint:
                raise ValueError(
                    "These are not the data that were fitted: the rows differ in at least one of "
                    f"{examples(self.model.roles.columns, 20)}. For a subgroup, fit its own rows."
                )
            return Records(data.copy(deep=False), trial, self.encoding)
        if isinstance(self.records, str):
            raise ValueError(
                "This needs the people's rows, and the fit was saved without them. Open it with "
                "load_fit(path, data=...), giving the data that were fitted."
            )
        return self.records

    def small_sites(self, min_cell: int) -> SmallSites:
        """What to withhold, so that nothing that is shown rests on fewer than so many people."""
        model, people = self.model, self.people_behind
        require_enough(people[1].sum(axis=0)[None], model.treatment, model.roles.outcome, min_cell)
        can_borrow = np.full(len(self.sites), model.pooling == "partial")
        if model.site_covariates:  # an effect that follows a few people's means gives those away
            can_borrow &= self.people.to_numpy() >= min_cell
        return small_sites([*people], flat(self.posterior["site_effect"]), can_borrow, min_cell)

    @cached_property
    def people_behind(self) -> np.ndarray:
        """(2, J, 2, 3) of everyone, and of those in a lottery with both arms, on whom alone the
        experiment's estimates rest."""
        if isinstance(self.records, str):  # only the arms' sizes are known
            people = self.idata["constant_data"]["people"].to_numpy()[..., None].repeat(3, axis=2)
            return np.array([people, people * people.all(axis=1, keepdims=True)])
        trial = self.records.trial
        everyone = trial_counts(trial)
        if trial.compared.all():
            return np.array([everyone, everyone])
        return np.array([everyone, trial_counts(trial.take(trial.compared))])

    def position(self, site: Hashable) -> int:
        if site not in self.sites:
            raise ValueError(f"There is no site {site!r}. The sites are {examples(self.sites)}.")
        return self.sites.get_loc(site)

    def groups(self, by: Grouping | None, data: pd.DataFrame | None = None) -> pd.Series:
        """Each site's group, from a column or a mapping."""
        if not isinstance(by, str | None):
            groups = self.sites.to_series().map(by)
            if groups.isna().any():
                raise ValueError(f"The sites {examples(self.sites[groups.isna()])} have no group.")
            return groups
        table = data if isinstance(self.records, str) or data is not None else self.records.table
        if by in (None, self.model.site) or (by == "site" and (table is None or by not in table)):
            return self.sites.to_series()
        return self.rows(data).groups(by).set_axis(self.sites)

    @cached_property
    def _fingerprint(self) -> str:
        """A digest of the data that were fitted."""
        if isinstance(self.records, str):
            return self.records
        return fingerprint(self.records.table, self.model.roles, self.encoding)

    @property
    def _shares(self) -> np.ndarray:
        """Each site's weight in the average."""
        whom = "compared" if self.benchmarked else "population"
        size = self.idata["constant_data"][whom].to_numpy()
        return size / size.sum()

    @property
    def _site_covariates(self) -> np.ndarray:
        return self.idata["constant_data"]["site_covariates"].to_numpy()

    def _generator(self, stream: Stream = Stream.PREDICTIONS) -> np.random.Generator:
        # From the fit's own seed, so that a call repeats exactly, after saving and loading too.
        return generator(self.settings.seed, stream)
