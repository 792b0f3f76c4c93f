"""The model as PyMC sees it, in pieces. Each family's own file declares its outcome.

This is the definition. The tests hold the density that the fast sampler draws from equal to it.
Free variables ending in ``_std`` are in standardised units; the paper's names are in the user's.
"""

import zlib
from typing import TYPE_CHECKING, Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import graph_replace

from riverside.models.effects.posterior import DIMS
from riverside.models.inputs.scaling import positions
from riverside.models.inputs.trial import Trial
from riverside.models.priors import PERSON_PRIOR, SIGMA_PRIOR, ScalePrior
from riverside.models.samplers.sampling import Problem
from riverside.runtime.quiet import settle_pytensor

if TYPE_CHECKING:
    from riverside.models.specification import Specification

Tensor = pt.TensorVariable

SEAL = "riverside_outcome"  # marks the draws of a model whose likelihood is the family's own

settle_pytensor()


class Declaration:
    """The pieces of one model on one table, to call inside ``pm.Model(coords=pieces.coords)``.

    `HierarchicalTobit.build` calls `coefficients` and then `outcome`.

    Attributes
    ----------
    coords : dict
        The labels of every dimension, for ``pm.Model``.
    y : ndarray
        The outcome, in the table's order.
    """

    def __init__(
        self, spec: "Specification", problem: Problem, trial: Trial, coords: dict[str, Any]
    ) -> None:
        weight = spec.likelihood_weights(trial)
        self.spec, self.problem, self.trial = spec, problem, trial.take(weight > 0)
        self.rows = np.argsort(self.trial.position)
        self.labels = coords | {"row": self.trial.position[self.rows]}
        self.coords = {dim: x for dim, x in self.labels.items() if len(x)}  # nutpie needs some
        self.y, self.weight = self.trial.y[self.rows], weight[weight > 0][self.rows]

    def coefficients(self, offset: Any = 0.0) -> Tensor:
        """Declare each site's ``beta`` and its priors, and return it.

        ``offset`` is added to the sites' trend, such as for a level above them. It has a row for
        each site and a column for each term, for standardised terms and in pooled sigmas.
        """
        scaling, data, M = self.problem.scaling, self.problem.data, len(self.coords["term"])
        parts = [_hierarchy(*part) for part in zip(self._parts, self.spec.prefixes, strict=True)]
        places = np.eye(M)[positions(M, len(parts))]  # each takes a part's terms to the model's
        placed = [[x @ at for x in part[:3]] for part, at in zip(parts, places, strict=True)]
        betas, gammas, roots = zip(*placed, strict=True)
        beta, gamma = pt.sum(betas, axis=0), pt.sum(gammas, axis=0)
        root = pt.concatenate(roots) @ scaling.beta_map
        shared = pt.concatenate([part[3] for part in parts])
        shared = shared[positions(len(self.labels["shared_term"]), len(parts)).argsort(axis=None)]
        shift = scaling.beta_shift(shared)
        if len(self.labels["shared_term"]):
            pm.Deterministic("shared", shared @ scaling.shared_map, dims=DIMS["shared"])
        if self.problem.prior.kind != "fixed":
            gamma = scaling.z_map @ gamma @ scaling.beta_map + np.eye(len(scaling.z_map), 1) * shift
            pm.Deterministic("gamma", gamma, dims=DIMS["gamma"])
            pm.Deterministic("tau", pt.sqrt((root**2).sum(axis=0)), dims=DIMS["tau"])
            pm.Deterministic("Sigma", root.T @ root, dims=DIMS["Sigma"])
        level, effect = (beta := beta + offset)[:, : M // 2], beta[:, M // 2 :]
        beta = pt.concatenate([level - data.site_share[:, None] * effect, effect], axis=1)
        beta = pt.broadcast_to(beta @ scaling.beta_map + shift, (len(self.trial.sites), M))
        return pm.Deterministic("beta", beta, dims=DIMS["beta"])

    def predictor(self, part: int = 0) -> Tensor:
        """x' beta_j for each row, with x = [c, T c], from the model's ``beta`` and ``shared``. The
        second ``part`` of a two-part model is its probit."""
        model, trial, parts = pm.modelcontext(None), self.trial, len(self._parts)
        x = np.hstack([trial.c, trial.treated[:, None] * trial.c])[self.rows]
        own = np.tile(self._parts[part].scaling.varies, 2)
        beta = model["beta"][:, positions(parts * own.sum(), parts)[part]]
        eta = (x[:, own] * beta[trial.site[self.rows]]).sum(axis=1)
        if own.all():
            return eta
        return eta + x[:, ~own] @ model["shared"][positions(parts * (~own).sum(), parts)[part]]

    def outcome(self) -> None:
        """Declare the family's standard deviations, and ``y`` given ``beta``."""
        y = self.spec.declare(self)
        pm.Data(SEAL, self.seal)
        if np.allclose(self.weight, 1):
            return
        if self.has_units():
            raise ValueError(
                "With people or clusters, weights and blocks act on the likelihood after the "
                "intercepts are integrated out, which PyMC cannot declare. Build the model without "
                "one of the two."
            )
        # pm.logp would copy any random variable above y, so blanks stand in for those meanwhile.
        blanks = {rv: rv.type() for rv in pm.modelcontext(None).free_RVs}
        each = pm.logp(graph_replace(y, blanks, strict=False), self.y.astype(y.dtype))
        each = graph_replace(each, {blank: rv for rv, blank in blanks.items()}, strict=False)
        pm.Potential("weighting", (self.weight - 1) @ each)

    def sigma(self) -> Tensor:
        """Declare ``sigma``, in the units of the predictor."""
        return self.standard_deviation("sigma", SIGMA_PRIOR, self.problem.scaling.scale)

    def intercepts(self, part: int = 0) -> Tensor | float:
        """Declare an intercept for each person or cluster, and return each row's; or else 0."""
        if not self.has_units(part):
            return 0.0
        name = self.spec.prefixes[part] + self.spec.unit_kind
        omega = self.standard_deviation(f"{name}_sd", PERSON_PRIOR, self.problem.scaling.scale)
        return omega * self.by_row(pm.Normal(f"{name}_draws", shape=self.units))

    def standard_deviation(self, name: str, prior: ScalePrior, scale: float = 1.0) -> Tensor:
        """scale^2 / sd^2 ~ chi2(r) / ss."""
        precision = pm.Gamma(f"{name}_precision_std", prior.r / 2, prior.ss / 2)
        return pm.Deterministic(name, scale * precision**-0.5)

    def has_units(self, part: int = -1) -> bool:
        return self._parts[part].data.unit is not None

    def by_row(self, by_unit: Tensor) -> Tensor:
        return by_unit[self.trial.unit[self.rows]]

    @property
    def units(self) -> int:
        return int(self.trial.unit[-1]) + 1

    @property
    def seal(self) -> float:
        """A checksum of the model and its rows."""
        arrays = self.trial.c, self.trial.y, self.trial.cell, self.trial.unit
        return float(
            zlib.crc32(b"".join([repr(self.spec).encode(), *(x.tobytes() for x in arrays)]))
        )

    def model(self) -> pm.Model:
        with pm.Model(coords=self.coords) as model:
            self.coefficients()
            self.outcome()
        return model

    @property
    def _parts(self) -> tuple[Problem, ...]:
        return self.problem.parts or (self.problem,)


def _hierarchy(problem: Problem, prefix: str) -> tuple[Tensor, ...]:
    """Equation (2): beta_j ~ N(gamma' z_j, kappa_j^2 Sigma), with Sigma = L L'. Returns beta,
    gamma, L' and the shared coefficients.

    As in the paper kappa_j is 1, unless the linear model's sites differ in scale.
    """
    prior, data, shared = problem.prior, problem.data, pt.zeros(0)
    (J, q), M = data.z.shape, len(prior.scales)
    if len(problem.shared):
        shared = pm.Normal(f"{prefix}shared_std", 0, problem.shared_sd, shape=len(problem.shared))
    if prior.kind == "fixed":  # complete or no pooling
        beta = pm.Normal(f"{prefix}beta_std", 0, prior.scales, shape=(J, M))
        return beta, pt.zeros((0, M)), pt.eye(M), shared
    if prior.kind == "lkj":
        tau = pm.HalfNormal(f"{prefix}tau_std", prior.scales)
        L = tau[:, None] * _correlation_root(f"{prefix}partial_correlations", M, prior.shape)
        gamma = pm.Normal(f"{prefix}gamma_std", 0, prior.gamma_precision**-0.5)
    else:
        precision = pm.Wishart(f"{prefix}precision_std", prior.shape, V=np.diag(prior.scales**-2))
        L = pt.transpose(pt.linalg.inv(pt.linalg.cholesky(precision)))
        sds = prior.d_inverse[:, None] ** -0.5
        gamma = pm.Normal(f"{prefix}gamma_draws", 0, sds, shape=(q, M)) @ L.T  # N(0, D (x) Sigma)
    offset = pm.Normal(f"{prefix}site_draws", shape=(J, M)) @ L.T
    return data.z @ gamma + data.site_scale[:, None] * offset, gamma, L.T, shared


def _correlation_root(name: str, M: int, eta: float) -> Tensor:
    """The Cholesky factor of an LKJ correlation, from its independent partial correlations
    (Lewandowski, Kurowicka and Joe 2009). `pm.LKJCorr` breaks `pm.compute_log_likelihood`."""
    row, column = np.tril_indices(M, -1)
    shape = eta + (M - 2 - column) / 2
    partial = pt.zeros((M, M))[row, column].set(2 * pm.Beta(name, shape, shape) - 1)
    used = pt.log1p(-(partial**2))
    return (partial + pt.eye(M)) * pt.exp((used.cumsum(axis=1) - used) / 2)
