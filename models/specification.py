"""A model's settings, and the steps from a trial to its draws. `model.py` adds what users call."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np
import pandas as pd

from riverside.models.family import Family
from riverside.models.inputs.scaling import (
    Scaling,
    Standardised,
    share_reliability,
    site_predictors,
    standardiser,
)
from riverside.models.inputs.support import require_support
from riverside.models.inputs.trial import Encoding, Roles, Trial
from riverside.models.kernels.density import pilot
from riverside.models.priors import LKJ, VAGUE, SitePrior, Wishart
from riverside.models.samplers.gibbs import sample_gibbs
from riverside.models.samplers.maximum_likelihood import fit_pooled
from riverside.models.samplers.nuts import sample_nuts
from riverside.models.samplers.sampling import Draws, Problem, Sampling


@dataclass(frozen=True, repr=False)
class Specification(Family):
    """The columns, the pooling and the prior. See `HierarchicalTobit` for their meanings."""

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

    def recast[M: Specification](self, kind: type[M], **changes: Any) -> M:
        """The same formula, columns, pooling and prior as a model of another class."""
        shared = {field.name: getattr(self, field.name) for field in fields(Specification)}
        return kind(**shared | changes)

    @abstractmethod
    def fit(self, data: pd.DataFrame, **options: Any) -> Any:
        """Sample the posterior."""

    def require_support(self, trial: Trial, encoding: Encoding) -> None:
        require_support(trial, self.latent(trial.y)[1], self.roles, encoding, self.pooling)

    def prepare(self, trial: Trial, encoding: Encoding) -> Problem:
        """Check that the data can support this model, standardise them, and resolve the prior."""
        self.require_support(trial, encoding)
        y, censored, lower = self.latent(trial.y)
        c_map = standardiser(trial.c)
        z, z_map, shares = np.zeros((len(trial.sites), 0)), np.zeros((0, 0)), np.zeros(0)
        if self.pooling == "partial":
            z, z_map, shares = site_predictors(trial)
        person = None if self.person is None else trial.person
        data = Standardised(trial.c @ c_map, y, censored, lower, trial.cell, person, z)

        # The pooled model sets the units in which the priors are stated.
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

    def sample(self, problem: Problem, settings: Sampling) -> Draws:
        """Run the sampler that the settings name."""
        if settings.sampler == "nuts":
            likelihood = self.likelihood(problem.data)
            density, peak = pilot(likelihood, problem.prior, problem.data.z, problem.pooled_beta)
            return sample_nuts(density, peak, settings)
        if not self.has_gibbs:
            raise ValueError(f"{type(self).__name__} has no Gibbs sampler. Use sampler='nuts'.")
        if problem.prior.kind == "lkj":
            raise ValueError("The Gibbs sampler needs the conjugate prior: pass prior=Wishart().")
        return sample_gibbs(problem, settings)
