"""What the hierarchical models share: specify, inspect, then fit."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
import pandas as pd

from riverside.data.checks import examples
from riverside.models.effects.means import SiteDraws
from riverside.models.effects.posterior import label_draws
from riverside.models.inputs.records import Records
from riverside.models.inputs.scaling import (
    Scaling,
    Standardised,
    share_reliability,
    site_design,
    standardiser,
)
from riverside.models.inputs.trial import Encoding, Roles, Trial, read_trial, require_independent
from riverside.models.kernels.density import pilot
from riverside.models.kernels.likelihood import Likelihood
from riverside.models.priors import LKJ, VAGUE, SitePrior, Wishart
from riverside.models.results.fit import Fit
from riverside.models.samplers.limits import require_room_for_fit
from riverside.models.samplers.maximum_likelihood import fit_pooled
from riverside.models.samplers.nuts import sample_nuts
from riverside.models.samplers.sampling import Draws, Problem, Sampling
from riverside.runtime.display import card
from riverside.runtime.parallel import one_thread_each

if TYPE_CHECKING:
    import pymc as pm

_PRIOR_UNITS = "for standardised terms (s: pooled sigma, S: total latent SD)"


@dataclass(frozen=True, repr=False)
class HierarchicalModel(ABC):
    """A regression whose coefficients vary by site. See `HierarchicalTobit` for the arguments."""

    remedy: ClassVar[str]  # what to try when the effects disagree with the experiment

    formula: str
    treatment: str
    site: str
    _: KW_ONLY
    site_covariates: Sequence[str] = ()
    person: str | None = None
    pooling: Literal["partial", "complete", "none"] = "partial"
    prior: LKJ | Wishart = field(default_factory=LKJ)

    def __post_init__(self) -> None:
        if self.pooling not in ("partial", "complete", "none"):
            raise ValueError(
                f"pooling must be 'partial', 'complete' or 'none', not {self.pooling!r}."
            )
        if not isinstance(self.prior, LKJ | Wishart):
            raise ValueError(f"prior must be LKJ() or Wishart(), not {self.prior!r}.")
        given = self.site_covariates
        names = (given,) if isinstance(given, str) else tuple(() if given is None else given)
        object.__setattr__(self, "site_covariates", names)
        _ = self.roles  # a bad formula fails here, not at the first fit

    @cached_property
    def roles(self) -> Roles:
        return Roles(
            self.formula, self.treatment, self.site, tuple(self.site_covariates), self.person
        )

    def recast[M: HierarchicalModel](self, kind: type[M], **changes: Any) -> M:
        """The same formula, columns, pooling and prior as a model of another class."""
        shared = {field.name: getattr(self, field.name) for field in fields(HierarchicalModel)}
        return kind(**shared | changes)

    def build(self, data: pd.DataFrame) -> "pm.Model":
        """The PyMC model for these data, to read, draw, simulate from or extend."""
        trial, encoding = read_trial(data, self.roles)
        problem = self.prepare(trial, encoding)
        return self._declare(problem, trial, self.coords(trial, encoding, problem.scaling))

    def fit(
        self,
        data: pd.DataFrame,
        *,
        sampler: Literal["nuts", "gibbs"] = "nuts",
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
            Never changed. No row is dropped: a missing value is an error.
        sampler : {"nuts", "gibbs"}
            Under partial pooling, Gibbs needs ``prior=Wishart()``.
        draws, tune : int
            Draws kept from each chain, and warm-up draws before them.
        chains : int
        target_accept : float, optional
            NUTS only. Nearer 1 takes smaller steps, which removes divergences.
        thin : int, optional
            Gibbs only: sweeps for each draw.
        random_state : int or Generator, optional
            The same seed gives the same draws for any ``n_jobs``.
        n_jobs : int
            Threads; -1 uses every core.
        progress : bool
            Show a progress bar in a terminal or a notebook.
        """
        seed = random_state
        if not isinstance(seed, int | np.integer) or not 0 <= seed < 2**63:
            seed = int(np.random.default_rng(random_state).integers(2**32))
        settings = Sampling(
            sampler, draws, tune, chains, int(seed), target_accept, thin, n_jobs, progress
        )
        trial, encoding = read_trial(data, self.roles)
        require_room_for_fit(trial, self.pooling, settings)
        with one_thread_each():  # the chains already take every core
            problem = self.prepare(trial, encoding)
            sample = self.sample(problem, settings)
            idata = label_draws(self, trial, encoding, problem, sample, settings)
        records = Records(data.copy(deep=False), trial)  # pandas copies on write
        idata["observed_data"] = records.observed()
        fit = Fit(self, idata, encoding, problem.scaling, settings, records)
        fit.warn()
        return fit

    def prepare(self, trial: Trial, encoding: Encoding) -> Problem:
        """Check that the data can support this model, standardise them, and resolve the prior."""
        y, censored, lower = self.latent(trial.y)
        self.require_support(trial, encoding)
        c_map = standardiser(trial.c)
        z, z_map, shares = np.zeros((len(trial.sites), 0)), np.zeros((0, 0)), np.zeros(0)
        if self.pooling == "partial":
            z, z_map, shares = site_design(trial)
        person = None if self.person is None else trial.person
        data = Standardised(trial.c @ c_map, y, censored, lower, trial.cell, person, z)

        pooled = fit_pooled(data)
        centre, scale = float(pooled.fitted.mean()), pooled.sigma
        total = float(np.hypot(1, pooled.fitted.std() / scale))
        scaling = Scaling(c_map, z_map, shares, centre, scale, total)
        data = replace(data, y=(y - centre) / scale, lower=(lower - centre) / scale)
        if self.pooling == "partial":
            prior = self.prior.resolve(len(c_map), z.shape[1], VAGUE * total)
            if len(shares):
                prior = prior.discounting_last(share_reliability(trial))
        else:
            prior = SitePrior.fixed(len(c_map), VAGUE * total)
        start = (pooled.beta - scaling.beta_shift) / scale
        return Problem(data.pooled() if self.pooling == "complete" else data, prior, scaling, start)

    def coords(self, trial: Trial, encoding: Encoding, scaling: Scaling) -> dict[str, Any]:
        """The labels of every dimension."""
        names = encoding.terms.names
        terms = [*names, self.treatment, *(f"{self.treatment}:{name}" for name in names[1:])]
        site_terms = [*encoding.site_terms.names, "treated share"][: len(scaling.z_map)]
        return {
            "site": trial.sites.tolist(),
            "term": terms,
            "other_term": terms,
            "site_term": site_terms,
            "arm": ["control", "treated"],
            "row": np.arange(len(trial.y)),
        }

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
        return lines, priors + self._scale_priors()

    def sample(self, problem: Problem, settings: Sampling) -> Draws:
        """Run the sampler."""
        likelihood = self.likelihood(problem.data)
        density, peak = pilot(likelihood, problem.prior, problem.data.z, problem.pooled_beta)
        return sample_nuts(density, peak, settings)

    def require_support(self, trial: Trial, encoding: Encoding) -> None:
        """Refuse data from which this model could learn nothing about some coefficient."""
        outcome, J, censored = self.roles.outcome, len(trial.sites), self.latent(trial.y)[1]
        if np.ptp(trial.y) == 0:
            raise ValueError(f"The outcome {outcome!r} is {trial.y[0]:g} in every row.")
        require_independent(trial.c, encoding.terms.names, "the rows")
        seen = np.bincount(trial.cell, ~censored, 2 * J).reshape(J, 2)
        for arm, name in enumerate(("control", "treated")):
            if not seen[:, arm].any():
                raise ValueError(f"The outcome {outcome!r} is censored in every {name} row.")
            rows = f"the {name} rows of {self.treatment!r}"
            require_independent(trial.c[trial.treated == arm], encoding.terms.names, rows)
        if self.person is not None and trial.size.sum() == len(trial.y):
            raise ValueError(f"No {self.person!r} has more than one row. Leave out person.")
        if not trial.cell_size.all(axis=1).any():
            raise ValueError(
                f"The treatment {self.treatment!r} does not vary within any {self.site!r}, so its "
                "effect cannot be told from the differences between sites."
            )
        if self.pooling == "none" and not seen.all():
            raise ValueError(
                f"In column {self.site!r}, {examples(trial.sites[~seen.all(axis=1)])} lack an arm "
                f"or have only censored {outcome!r} in one, so they cannot be fitted on their own. "
                "Use pooling='partial'."
            )
        if self.pooling == "partial":
            if J < 2:
                raise ValueError(f"Column {self.site!r} holds one site. Use pooling='complete'.")
            if trial.z.shape[1] >= J:
                raise ValueError(
                    f"The {J} sites in {self.site!r} can support at most {J - 2} site covariates, "
                    f"but {examples(self.site_covariates)} make {trial.z.shape[1] - 1}."
                )
            require_independent(trial.z, encoding.site_terms.names, "the sites' means")

    @property
    @abstractmethod
    def floor(self) -> float | None:
        """The censoring point, if there is one."""

    @abstractmethod
    def log_jacobian(self, y: np.ndarray) -> np.ndarray:
        """The log of the slope of `latent` at each uncensored outcome."""

    @abstractmethod
    def latent(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """The outcome on the model's scale, which rows are censored, and where."""

    @abstractmethod
    def observe(self, latent: np.ndarray) -> np.ndarray:
        """The outcome that a latent value gives."""

    @abstractmethod
    def likelihood(self, data: Standardised) -> Likelihood: ...

    @abstractmethod
    def scale_draws(
        self, problem: Problem, draws: Draws, sites: int, rng: np.random.Generator
    ) -> dict[str, tuple[tuple[str, ...], np.ndarray]]:
        """The draws of sigma and its kin in the user's units, each with its extra dimensions."""

    @abstractmethod
    def mean_outcome(self, c: np.ndarray, coefficients: np.ndarray, sd: np.ndarray) -> np.ndarray:
        """(D, 2) the mean of E[y] over rows c, for each arm's coefficients (D, 2, K) and SD."""

    @abstractmethod
    def simulated_mean(
        self, c: np.ndarray, person: np.ndarray, draws: SiteDraws, j: int, rng: np.random.Generator
    ) -> np.ndarray:
        """(D, 2) the mean of simulated outcomes in each arm of site j, for new people."""

    @abstractmethod
    def _declare(self, problem: Problem, trial: Trial, coords: dict[str, Any]) -> "pm.Model": ...

    @abstractmethod
    def _equations(self) -> list[str]: ...

    @abstractmethod
    def _scale_priors(self) -> list[str]: ...
