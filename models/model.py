"""What the hierarchical models share: specify, inspect, then fit."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from riverside.models.design.experiment import experimental_estimate
from riverside.models.effects.posterior import benchmarked, label_draws
from riverside.models.inputs.records import Records
from riverside.models.inputs.scaling import Scaling
from riverside.models.priors import PERSON_PRIOR, SIGMA_PRIOR, VAGUE
from riverside.models.results.fit import Fit
from riverside.models.results.site_results import warn_of_problems
from riverside.models.samplers.declared import statistics
from riverside.models.samplers.limits import require_room_for_fit
from riverside.models.samplers.sampling import Sampler, Sampling
from riverside.models.specification import Specification
from riverside.runtime.display import card
from riverside.runtime.parallel import one_thread_each
from riverside.runtime.seeds import as_seed

if TYPE_CHECKING:
    import pymc as pm

    from riverside.models.declare import Declaration

_PRIOR_UNITS = "for standardised terms (s: pooled sigma, S: total latent SD)"


@dataclass(frozen=True, repr=False)
class HierarchicalModel(Specification):
    """A regression whose coefficients vary by site. See `HierarchicalTobit` for the arguments."""

    def build(self, data: pd.DataFrame) -> "pm.Model":
        """The PyMC model for these data, to read, draw, simulate from or extend."""
        return self.declaration(data).model()

    def declaration(self, data: pd.DataFrame) -> "Declaration":
        """The pieces from which `build` makes the model, to put together in your own way."""
        from riverside.models.declare import Declaration

        model, trial, encoding = self.read(data)
        model.require_support(trial, encoding)
        problem = model.prepare(trial, encoding)
        return Declaration(model, problem, trial, model.labels(trial, encoding, problem))

    def from_pymc(
        self,
        data: pd.DataFrame,
        idata: xr.DataTree,
        *,
        random_state: int | np.random.Generator | None = 0,
    ) -> Fit:
        """A `Fit` from what ``pm.sample`` gave for a model that was built on these ``data``.

        The model may have other priors, levels or variables, but must keep its likelihood. If it
        was changed, the fit refuses to predict other sites or to refit. ``random_state`` seeds
        what the fit simulates.
        """
        from riverside.models.adopting import adopt

        pieces = self.declaration(records := self.checked(data))
        posterior, changed = adopt(pieces, idata)
        chains, draws = posterior["beta"].shape[:2]
        tune = int(idata["posterior"].attrs.get("tuning_steps") or 1)
        settings = Sampling("pymc", draws, tune, chains, as_seed(random_state))
        scaling, drawn = pieces.problem.scaling, (posterior, statistics(idata), pieces.labels)
        idata = label_draws(pieces.spec, records.trial, scaling, *drawn, settings)
        idata["constant_data/changed"] = int(changed)
        return _finished(pieces.spec, idata, scaling, settings, records)

    def fit(  # type: ignore[override]
        self,
        data: pd.DataFrame,
        *,
        sampler: Sampler = "nuts",
        draws: int = 1000,
        tune: int = 400,
        chains: int = 4,
        target_accept: float | None = None,
        thin: int | None = None,
        random_state: int | np.random.Generator | None = None,
        n_jobs: int = -1,
        progress: bool = True,
    ) -> Fit:
        """Sample the posterior. Warns, with what to do, if the result should not be trusted.

        Parameters
        ----------
        data : DataFrame
            Of pandas or polars, and never changed. No row is dropped: a missing value is an error.
        sampler : {"nuts", "gibbs", "pymc"}
            The fast sampler; the paper's, which under partial pooling needs ``prior=Wishart()``;
            or PyMC itself, on the model of `build`. All three draw from the same posterior.
        draws, tune : int
            Draws kept from each chain, and warm-up draws before them.
        chains : int
        target_accept : float, optional
            Not for Gibbs. Nearer 1 takes smaller steps, which removes divergences.
        thin : int, optional
            Gibbs only: sweeps for each draw.
        random_state : int or Generator, optional
            The same seed gives the same draws for any ``n_jobs``.
        n_jobs : int
            Threads; -1 uses every core.
        progress : bool
            Show a progress bar in a terminal or a notebook.
        """
        seed = as_seed(random_state)
        settings = Sampling(
            sampler, draws, tune, chains, seed, target_accept, thin, n_jobs, progress
        )
        if sampler == "nuts" and not self.is_fast:
            settings = replace(settings, sampler="pymc")
        model, trial, encoding = self.read(records := self.checked(data))
        varying = encoding.terms.among(self.varying).sum()
        require_room_for_fit(trial, varying, model.pooling, settings, len(self.prefixes))
        with one_thread_each():  # the chains already take every core
            model.require_support(trial, encoding)
            experimental_estimate(trial)  # which the trial keeps; now, before draws fill the memory
            problem = model.prepare(trial, encoding)
            coords, scaling = model.labels(trial, encoding, problem), problem.scaling
            drawn = model.draw(trial, problem, coords, settings)
            idata = label_draws(model, trial, scaling, *drawn, coords, settings)
            del drawn, problem
            idata = model.with_free_variables(idata, scaling)
        return _finished(model, idata, scaling, settings, records)

    def __repr__(self) -> str:
        equations, priors = ([f"  {line}" for line in lines] for lines in self._description())
        return "\n".join([self._title, *equations, f"Priors, {_PRIOR_UNITS}:", *priors])

    def _repr_html_(self) -> str:
        facts = [
            ("" if i else heading, line)
            for heading, lines in zip(("Model", "Priors"), self._description(), strict=True)
            for i, line in enumerate(lines)
        ]
        return card(self._title, facts, notes=[f"Priors are {_PRIOR_UNITS}."])

    @property
    def _title(self) -> str:
        return f"{type(self).__name__}: {self.formula}"

    def _description(self) -> tuple[list[str], list[str]]:
        """The model's equations and its priors, a line each."""
        lines = [f"x = [c, {self.treatment} * c]", *self._equations()]
        if self.pooling == "partial":
            z = ", ".join(
                ["1", *(f"mean {name}" for name in self.site_covariates), "treated share"]
            )
            lines.append(f"beta_j ~ Normal(gamma' z_j, Sigma) for each {self.site},  z = [{z}]")
            priors = self.prior.describe()
        else:
            which = f"a separate beta for each {self.site}"
            lines.append(which if self.pooling == "none" else "one beta for all sites")
            lines[-1] += " (prior= and site_covariates= apply only to partial pooling)"
            priors = [f"beta ~ Normal(0, {VAGUE:g} S)"]
        if self.varying is not None and self.pooling != "complete":
            terms = ", ".join(["1", *self.varying])
            lines.append(f"of c, only [{terms}] vary; the sites share the other coefficients")
            priors.append(f"shared coefficients ~ Normal(0, {VAGUE:g} S)")
        if self.blocks is not None:
            lines.append(f"each arm is weighted to its site's mix of {self.blocks}")
        if self.weights is not None:
            lines.append(f"rows are weighted by {self.weights}")
        if self.benchmark:
            lines.append("site effects are moved to add up to the experimental estimate")
        return lines, priors + self._scale_priors()

    @abstractmethod
    def _equations(self) -> list[str]: ...

    def _with_intercepts(self, equation: str) -> list[str]:
        """An equation whose ``{}`` stands for the predictor, and any for the units' intercepts."""
        if self.roles.unit is None:
            return [equation.replace("{}", "x' beta_j")]
        each = f"alpha_i ~ Normal(0, {self.unit_kind}_sd) for each {self.roles.unit}"
        return [equation.replace("{}", "x' beta_j + alpha_i"), each]

    def _scale_priors(self) -> list[str]:
        people = [PERSON_PRIOR.describe(f"{self.unit_kind}_sd")] * (self.roles.unit is not None)
        return [SIGMA_PRIOR.describe("sigma")] * self.has_sigma + people


def _finished(
    model: Specification, idata: xr.DataTree, scaling: Scaling, settings: Sampling, records: Records
) -> Fit:
    if model.benchmark:
        idata = benchmarked(model, idata)
    idata["observed_data"] = records.observed()
    fit = Fit(model, idata, records.encoding, scaling, settings, records)
    warn_of_problems(fit)
    return fit
