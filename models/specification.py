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
from riverside.models.inputs.records import Records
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
from riverside.models.priors import LKJ, SITE_SD, VAGUE, SitePrior, Wishart
from riverside.models.samplers.gibbs import sample_gibbs
from riverside.models.samplers.importance import Posterior
from riverside.models.samplers.maximum_likelihood import fit_pooled, least_squares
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
    varying: Sequence[str] | None = None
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
        if (terms := self.varying) is not None:
            object.__setattr__(
                self, "varying", (terms,) if isinstance(terms, str) else tuple(terms)
            )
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

    def checked(self, data: pd.DataFrame | Records) -> Records:
        """The rows, once their design is found to be as stated. Those of an earlier fit that read
        them in the same way are not read again."""
        how = self.roles, self.floor or None, self.real, self.independent
        if isinstance(data, Records) and data.checked_as == how:
            return data
        table = data.table if isinstance(data, Records) else as_pandas(data)
        trial, encoding = read_trial(table, self.roles)
        refuse_doubtful_values(table, trial, self.roles, encoding, self.real)
        if not self.independent:
            refuse_unstated_design(table, trial, self.roles)
        return Records(table.copy(deep=False), trial, encoding, how)  # pandas copies on write

    def read(self, data: pd.DataFrame | Records) -> tuple[Self, Trial, Encoding]:
        """The model that the `checked` trial can take, that trial, and its encoding."""
        rows = self.checked(data)
        model = replace(self, pooling="complete") if rows.trial.assigned_sites else self
        return model, rows.trial, rows.encoding

    def require_support(self, trial: Trial, encoding: Encoding) -> None:
        require_support(trial, self.latent(trial.y)[1], self.roles, encoding, self.pooling)

    def likelihood_weights(self, trial: Trial) -> np.ndarray:
        """(n,) the power of each row's likelihood. Under the paper's prior the Tobit takes no
        credit for blocking, so that both samplers can fit it."""
        paper = self.has_gibbs and isinstance(self.prior, Wishart)
        return likelihood_weights(trial, not paper)

    def prepare(self, trial: Trial, encoding: Encoding) -> Problem:
        """Standardise a trial that passed `require_support`, and resolve the prior."""
        c_map, weight = standardiser(trial.c), self.likelihood_weights(trial)
        used, J = trial.take(weight > 0), len(trial.sites)
        unit = used.unit if used.unit[-1] + 1 < len(used.y) else None
        data = Standardised.plain(used.c @ c_map, self.latent(used.y), used.cell, J, unit)
        varies = encoding.terms.among(self.varying)
        data = replace(data, weight=weight[weight > 0], varies=varies)

        # The pooled model sets the units in which the priors are stated.
        pooled = fit_pooled(data)
        centre, scale = float(pooled.fitted.mean()), pooled.sigma
        total = float(np.hypot(1, pooled.fitted.std() / scale))
        data = replace(data, y=(data.y - centre) / scale, lower=(data.lower - centre) / scale)
        scaling = Scaling(
            c_map, np.zeros((0, 0)), {}, np.ones(J), np.zeros(J), centre, scale, total, varies
        )
        rough, own = (
            (pooled.beta - centre * np.eye(1, len(pooled.beta))[0]) / scale,
            np.tile(varies, 2),
        )
        prior = SitePrior.fixed(varies.sum(), VAGUE * total)
        problem = Problem(
            data, prior, scaling, np.tile(rough[own], (J, 1)), rough[~own], VAGUE * total
        )
        if self.pooling == "complete":
            return replace(problem, data=data.pooled(), start=problem.start[:1])

        variances = self.cell_variances(data)
        scales = np.sqrt(variances[:, 0] / np.average(variances[:, 0], weights=trial.size))
        unequal = np.ptp(scales) > 0
        if self.floor is None:  # many SDs off, a likelihood with heavy tails hardly pulls back
            problem = least_squares(problem, variances)
        if self.pooling == "none":
            return problem

        z, z_map, derived = site_predictors(trial, scales)
        prior = self.prior.resolve(varies.sum(), z.shape[1], VAGUE * total)
        if SHARE in derived:
            prior = prior.discounting_last(share_reliability(trial))
        data, scaling = replace(data, z=z), replace(scaling, z_map=z_map, derived=derived)
        problem = replace(problem, data=data, prior=prior, scaling=scaling)
        return _for_unequal_scales(problem, trial, scales, variances) if unequal else problem

    def sample(self, problem: Problem, settings: Sampling) -> Draws:
        """Run the sampler that the settings name."""
        if settings.sampler == "nuts":
            return Posterior(self.likelihood(problem.data), problem, settings).sample(settings)
        if not self.has_gibbs:
            raise ValueError(f"{type(self).__name__} has no Gibbs sampler. Use sampler='nuts'.")
        if problem.prior.kind == "lkj":
            raise ValueError("The Gibbs sampler needs the conjugate prior: pass prior=Wishart().")
        if len(problem.shared):
            raise ValueError(
                "The Gibbs sampler lets every term vary by site, as the paper does. Leave out "
                "varying, or use sampler='nuts'."
            )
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
    data, scaling = replace(data, **sites), replace(problem.scaling, **sites)
    return replace(problem, data=data, scaling=scaling, start=start)
