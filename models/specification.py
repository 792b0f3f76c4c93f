"""A model's settings, and the steps from a trial to its draws. `model.py` adds what users call."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from functools import cached_property
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd

from riverside.data.frames import as_pandas
from riverside.data.outliers import real_names, require_used
from riverside.models.design.departures import departure_scales
from riverside.models.design.doubts import refuse_doubtful_values
from riverside.models.design.unstated import refuse_unstated_design
from riverside.models.design.weights import likelihood_weights
from riverside.models.family import Family
from riverside.models.inputs.reading import read_trial
from riverside.models.inputs.roles import Encoding, Roles
from riverside.models.inputs.scaling import (
    SHARE,
    Scaling,
    Standardised,
    share_reliability,
    site_predictors,
    standardiser,
    uncentre,
)
from riverside.models.inputs.support import require_support
from riverside.models.inputs.trial import Trial
from riverside.models.kernels.density import pilot
from riverside.models.priors import LKJ, SITE_SD, VAGUE, SitePrior, Wishart
from riverside.models.samplers.gibbs import sample_gibbs
from riverside.models.samplers.maximum_likelihood import fit_pooled, own_coefficients
from riverside.models.samplers.nuts import sample_nuts
from riverside.models.samplers.sampling import Draws, Problem, Sampling


@dataclass(frozen=True, repr=False)
class Specification(Family):
    """The columns, the pooling and the prior. See `HierarchicalTobit` for their meanings."""

    remedy: ClassVar[str]  # what to try when the effects disagree with the experiment
    benchmark = True  # whether the site effects are moved to add up to the experimental estimate

    formula: str
    treatment: str
    site: str
    _: KW_ONLY
    site_covariates: Sequence[str] = ()
    person: str | None = None
    cluster: str | None = None
    blocks: str | None = None
    weights: str | None = None
    independent: bool = False
    real: Sequence[str] | bool = ()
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
        if not isinstance(self.real, bool):
            object.__setattr__(self, "real", real_names(self.real))
        require_used(self.real, self.roles.columns)  # a bad formula also fails here, not at a fit

    @cached_property
    def roles(self) -> Roles:
        columns = self.treatment, self.site, tuple(self.site_covariates), self.person
        return Roles(self.formula, *columns, self.cluster, self.blocks, self.weights, self.floor)

    @property
    def unit_kind(self) -> str:
        """What shares an intercept, for naming its SD."""
        return "person" if self.cluster is None else "cluster"

    def recast[M: Specification](self, kind: type[M], **changes: Any) -> M:
        """The same formula, columns, pooling and prior as a model of another class."""
        shared = {field.name: getattr(self, field.name) for field in fields(Specification)}
        return kind(**shared | changes)

    @abstractmethod
    def fit(self, data: pd.DataFrame, **options: Any) -> Any:
        """Sample the posterior."""

    def read(self, data: pd.DataFrame) -> tuple[Self, Trial, Encoding]:
        """The trial, once its design is found to be as stated, and the model that it can take."""
        data = as_pandas(data)
        trial, encoding = read_trial(data, self.roles)
        refuse_doubtful_values(data, trial, self.roles, encoding, self.real)
        if not self.independent:
            refuse_unstated_design(data, trial, self.roles)
        return replace(self, pooling="complete") if trial.assigned_sites else self, trial, encoding

    def require_support(self, trial: Trial, encoding: Encoding) -> None:
        require_support(trial, self.latent(trial.y)[1], self.roles, encoding, self.pooling)

    def likelihood_weights(self, trial: Trial) -> np.ndarray:
        """(n,) the power of each row's likelihood. Under the paper's prior the Tobit takes no
        credit for blocking, so that both samplers can fit it."""
        paper = self.has_gibbs and isinstance(self.prior, Wishart)
        return likelihood_weights(trial, credit_blocks=not paper)

    def prepare(self, trial: Trial, encoding: Encoding) -> Problem:
        """Check that the data can support this model, standardise them, and resolve the prior."""
        self.require_support(trial, encoding)
        c_map, weight = standardiser(trial.c), self.likelihood_weights(trial)
        used, J = trial.take(weight > 0), len(trial.sites)
        unit = used.unit if used.unit[-1] + 1 < len(used.y) else None
        data = Standardised.plain(used.c @ c_map, self.latent(used.y), used.cell, J, unit)
        data = replace(data, weight=weight[weight > 0])

        # The pooled model sets the units in which the priors are stated.
        pooled = fit_pooled(data)
        centre, scale = float(pooled.fitted.mean()), pooled.sigma
        total = float(np.hypot(1, pooled.fitted.std() / scale))
        data = replace(data, y=(data.y - centre) / scale, lower=(data.lower - centre) / scale)
        scaling = Scaling(
            c_map, np.zeros((0, 0)), {}, np.ones(J), np.zeros(J), centre, scale, total
        )
        start = (pooled.beta - scaling.beta_shift) / scale
        prior = SitePrior.fixed(len(c_map), VAGUE * total)
        if self.pooling == "complete":
            return Problem(data.pooled(), prior, scaling, start[None])

        variances, start = self.cell_variances(data), np.tile(start, (J, 1))
        scales = np.sqrt(variances[:, 0] / np.average(variances[:, 0], weights=trial.size))
        unequal = np.ptp(scales) > 0
        if unequal:  # at a site of small scale, the pooled fit is many SDs off
            start = own_coefficients(data, start)
        if self.pooling == "none":
            return Problem(data, prior, scaling, start)

        z, z_map, derived = site_predictors(trial, scales)
        prior = self.prior.resolve(len(c_map), z.shape[1], VAGUE * total)
        if SHARE in derived:
            prior = prior.discounting_last(share_reliability(trial))
        data, scaling = replace(data, z=z), replace(scaling, z_map=z_map, derived=derived)
        problem = Problem(data, prior, scaling, start)
        return _for_unequal_scales(problem, trial, scales, variances) if unequal else problem

    def sample(self, problem: Problem, settings: Sampling) -> Draws:
        """Run the sampler that the settings name."""
        if settings.sampler == "nuts":
            likelihood = self.likelihood(problem.data)
            density, peak = pilot(likelihood, problem.prior, problem.data.scaled_z, problem.start)
            return sample_nuts(density, peak, settings)
        if not self.has_gibbs:
            raise ValueError(f"{type(self).__name__} has no Gibbs sampler. Use sampler='nuts'.")
        if problem.prior.kind == "lkj":
            raise ValueError("The Gibbs sampler needs the conjugate prior: pass prior=Wishart().")
        return sample_gibbs(problem, settings)


def _for_unequal_scales(
    problem: Problem, trial: Trial, scales: np.ndarray, variances: np.ndarray
) -> Problem:
    """Let each site stray from the trend as its scale allows, and centre its treatment."""
    data, sd = problem.data, SITE_SD["treatment"] * problem.scaling.scale
    kappa = departure_scales(trial, scales, sd)
    precision = np.bincount(data.cell, data.weight, variances.size).reshape(-1, 2) / variances
    share = precision[:, 1] / precision.sum(axis=1).clip(np.finfo(float).tiny)
    sites: dict[str, Any] = {"site_scale": kappa, "site_share": share}
    start = uncentre(problem.start / kappa[:, None], -share)
    return Problem(replace(data, **sites), problem.prior, replace(problem.scaling, **sites), start)
