"""A model's settings, and the steps from a trial to its draws. `model.py` adds what users call."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
import xarray as xr

from riverside.data.frames import as_pandas
from riverside.data.outliers import real_names, require_used
from riverside.models.design.departures import departure_scales
from riverside.models.design.doubts import refuse_doubtful_values
from riverside.models.design.unstated import refuse_unstated_design
from riverside.models.design.weights import likelihood_weights
from riverside.models.effects.free import as_free, free_coefficients
from riverside.models.effects.posterior import Variables, coordinates, parameters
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
from riverside.models.samplers.declared import sample_declared, statistics
from riverside.models.samplers.gibbs.chains import sample_gibbs
from riverside.models.samplers.importance import Posterior
from riverside.models.samplers.maximum_likelihood import least_squares
from riverside.models.samplers.sampling import Draws, Problem, Sampling, joined
from riverside.runtime.seeds import Stream, generator

if TYPE_CHECKING:
    from riverside.models.declare import Declaration, Tensor


@dataclass(frozen=True, repr=False)
class Specification(Family):
    """The columns, the pooling and the prior. See `HierarchicalTobit` for their meanings."""

    # What to try when the effects disagree with the experiment.
    remedy: ClassVar[str] = "Try HierarchicalLinear, which assumes less about the outcome."
    prefixes: ClassVar[tuple[str, ...]] = ("",)  # of the variables of each of its `parts`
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
        inexact = tuple(x for x in (self.floor, self.ceiling) if x and x != float(np.float32(x)))
        return Roles(self.formula, *columns, self.cluster, self.blocks, self.weights, inexact)

    @property
    def is_fast(self) -> bool:
        """Whether the fast sampler can take this model. If not, PyMC samples it."""
        return True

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

    @abstractmethod
    def declare(self, pieces: "Declaration") -> "Tensor":
        """Add the observed ``y`` to the PyMC model that is being built, and return it."""

    def checked(self, data: pd.DataFrame | Records) -> Records:
        """The rows, once their design is found to be as stated. Those of an earlier fit that read
        them in the same way are not read again."""
        how = self.roles, self.roles.inexact, self.real, self.independent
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
        require_support(trial, self.latent(trial.y)[1] != 0, self.roles, encoding, self.pooling)

    def likelihood_weights(self, trial: Trial) -> np.ndarray:
        """(n,) the power of each row's likelihood. Under the paper's prior the Tobit takes no
        credit for blocking, so that both samplers can fit it."""
        paper = self.has_gibbs and isinstance(self.prior, Wishart)
        return likelihood_weights(trial, not paper)

    def plain_rows(self, trial: Trial, c_map: np.ndarray) -> Standardised:
        """The rows that the likelihood uses, with standardised terms."""
        weight = self.likelihood_weights(trial)
        used = trial.take(weight > 0)
        unit = used.unit if used.unit[-1] + 1 < len(used.y) else None
        data = Standardised.plain(
            used.c @ c_map, self.latent(used.y), used.cell, len(used.sites), unit
        )
        return replace(data, weight=weight[weight > 0])

    def prepare(self, trial: Trial, encoding: Encoding) -> Problem:
        """Standardise a trial that passed `require_support`, and resolve the prior."""
        c_map, J, varies = (
            standardiser(trial.c),
            len(trial.sites),
            encoding.terms.among(self.varying),
        )
        data, pooled = self.standardise(replace(self.plain_rows(trial, c_map), varies=varies))
        centre, scale, total = pooled.centre, pooled.scale, pooled.total
        scaling = Scaling(
            c_map, np.zeros((0, 0)), {}, np.ones(J), np.zeros(J), centre, scale, total, varies
        )
        rough = (pooled.beta - centre * np.eye(1, len(pooled.beta))[0]) / scale
        own = np.tile(varies, 2)
        prior = SitePrior.fixed(varies.sum(), VAGUE * total)
        problem = Problem(
            data, prior, scaling, np.tile(rough[own], (J, 1)), rough[~own], VAGUE * total
        )
        if self.pooling == "complete":
            return replace(problem, data=data.pooled(), start=problem.start[:1])

        scales = np.ones(J)
        if (variances := self.cell_variances(data)) is not None:
            scales = np.sqrt(variances[:, 0] / np.average(variances[:, 0], weights=trial.size))
            # Many SDs off, a likelihood with heavy tails hardly pulls back.
            problem = least_squares(problem, variances)
        if self.pooling == "none":
            return problem

        z, z_map, derived = site_predictors(trial, scales)
        prior = self.prior.resolve(varies.sum(), z.shape[1], VAGUE * total)
        if SHARE in derived:
            prior = prior.discounting_last(share_reliability(trial))
        data, scaling = replace(data, z=z), replace(scaling, z_map=z_map, derived=derived)
        problem = replace(problem, data=data, prior=prior, scaling=scaling)
        if variances is None or np.ptp(scales) == 0:
            return problem
        return _for_unequal_scales(problem, trial, scales, variances)

    @property
    def part_models(self) -> "tuple[Specification, ...]":
        return (self,)

    def parts(
        self, problem: Problem, settings: Sampling
    ) -> "list[tuple[Specification, Problem, Sampling]]":
        """What is sampled apart, each with a seed of its own."""
        each = enumerate(zip(self.part_models, problem.parts or (problem,), strict=True))
        return [(model, own, replace(settings, seed=settings.seed + i)) for i, (model, own) in each]

    def labels(self, trial: Trial, encoding: Encoding, problem: Problem) -> dict[str, Any]:
        return coordinates(self, trial, encoding, self.treatment, problem.scaling)

    def draw(
        self, trial: Trial, problem: Problem, coords: dict[str, Any], settings: Sampling
    ) -> tuple[xr.Dataset, dict[str, np.ndarray]]:
        """The parameters in the user's units, and the statistics of the sampler that is named."""
        if settings.sampler == "pymc":
            from riverside.models.declare import Declaration

            declared = Declaration(self, problem, trial, coords).model()
            idata = sample_declared(declared, settings)
            names = [variable.name for variable in declared.deterministics]
            return idata["posterior"].to_dataset()[names], statistics(idata)
        if settings.sampler == "gibbs" and not self.has_gibbs:
            raise ValueError(f"{type(self).__name__} has no Gibbs sampler. Use sampler='nuts'.")
        draws = joined([part.sample(own, run) for part, own, run in self.parts(problem, settings)])
        return self.labelled(problem, draws, coords, settings.seed), draws.stats

    def labelled(
        self, problem: Problem, draws: Draws, coords: dict[str, Any], seed: int
    ) -> xr.Dataset:
        sds = self.sd_draws(problem, draws, len(coords["site"]), generator(seed, Stream.VARIANCES))
        return parameters(problem, draws, sds, coords)

    def sd_draws(
        self, problem: Problem, draws: Draws, sites: int, rng: np.random.Generator
    ) -> Variables:
        """Each standard deviation in the user's units."""
        names = []
        parts = self.part_models, problem.parts or (problem,), self.prefixes
        for model, part, prefix in zip(*parts, strict=True):
            names += [f"{prefix}sigma"] * model.has_sigma
            names += [f"{prefix}{self.unit_kind}_sd"] * (part.data.unit is not None)
        sds = problem.scaling.scale * np.exp(np.moveaxis(draws.log_sd, -1, 0))
        return {name: ((), values) for name, values in zip(names, sds, strict=True)}

    def free_sds(self, posterior: xr.Dataset, scale: float) -> dict[str, np.ndarray]:
        """The declared model's free variables behind `sd_draws`."""
        names = ["sigma", *(f"{prefix}{self.unit_kind}_sd" for prefix in self.prefixes)]
        return {
            f"{name}_precision_std": (scale / posterior[name].to_numpy()) ** 2
            for name in names
            if name in posterior
        }

    def with_free_variables(self, idata: xr.DataTree, scaling: Scaling) -> xr.DataTree:
        """The same draws, with what PyMC needs to take them for a posterior of the built model."""
        posterior, facts = idata["posterior"].to_dataset(), idata["constant_data"]
        hierarchy = facts["site_covariates"].to_numpy(), self.prior, self.pooling, self.prefixes
        free = free_coefficients(posterior, scaling, *hierarchy)
        idata = idata.copy()
        idata["posterior"] = posterior.assign(
            as_free(free | self.free_sds(posterior, scaling.scale))
        )
        return idata

    def sample(self, problem: Problem, settings: Sampling) -> Draws:
        """Run the fast sampler or Gibbs on one of the `parts`."""
        if settings.sampler == "nuts":
            return Posterior(self.likelihood(problem), problem, settings).sample(settings)
        if problem.prior.kind == "lkj":
            raise ValueError("The Gibbs sampler needs the conjugate prior: pass prior=Wishart().")
        if len(problem.shared):
            raise ValueError(
                "The Gibbs sampler lets every term vary by site, as the paper does. Leave out "
                "varying, or use sampler='nuts'."
            )
        if self.ceiling is not None:
            raise ValueError("The Gibbs sampler has one censoring point. Use sampler='nuts'.")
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
