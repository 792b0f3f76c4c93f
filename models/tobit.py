"""The hierarchical Tobit of Dehejia (2003)."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from riverside.models.inputs.scaling import Standardised
from riverside.models.inputs.trial import Trial
from riverside.models.kernels.likelihood import Likelihood, TobitLikelihood
from riverside.models.kernels.moments import mean_moment
from riverside.models.kernels.panel import PanelTobitLikelihood
from riverside.models.model import HierarchicalModel
from riverside.models.priors import PERSON_PRIOR, SIGMA_PRIOR
from riverside.models.samplers.sampling import Draws, Problem

if TYPE_CHECKING:
    import pymc as pm


@dataclass(frozen=True, repr=False, kw_only=True)
class HierarchicalTobit(HierarchicalModel):
    """A censored regression whose coefficients vary by site and follow the sites' covariates.

    Parameters
    ----------
    formula : str
        Such as ``"earnings ~ age + C(race)"``. Every term is also interacted with the treatment.
    treatment : str
        The randomized treatment: 0/1, True/False, yes/no or treated/control.
    site : str
        The column of site labels.
    site_covariates : list of str
        Columns whose means within a site predict its coefficients.
    person : str, optional
        An id, where people have several rows. Adds a person intercept.
    cluster : str, optional
        What was randomized, such as a classroom or a family. The intercept is then the cluster's.
        If whole sites were, name the site here too: only the average effect can be estimated.
    blocks : str, optional
        The groups within which the lottery was held. People in a block with one arm count in
        their site, but do not inform its effect.
    weights : str, optional
        Sampling or nonresponse weights. Effects are then those in the weighted population.
    independent : bool
        Rows, or the people or clusters named, were assigned one by one. Otherwise a column that
        shows them to come in larger groups stops the fit.
    real : list of str, or True
        Columns whose values are real, or all of them. Otherwise what looks like a code, such as a
        pile of 999s, stops the fit, and so does one row that alone decides the finding.
    varying : list of str, optional
        The terms whose coefficients differ by site, as the constant's and the treatment's always
        do. Each other term has one coefficient in each arm for all sites, which is much faster.
        By default every term varies, as in the paper.
    pooling : {"partial", "complete", "none"}
        A hierarchy, one Tobit for all sites, or one for each.
    prior : LKJ or Wishart
        How partial pooling smooths the sites.
    lower : float
        The censoring point.
    power : float
        From 0.1 to 1. The Tobit is fitted to this power of the outcome's excess over ``lower``,
        which suits a long upper tail. Effects stay in the outcome's units.
    benchmark : bool
        Move the site effects so that their average is the experimental estimate, as the linear
        model's always is. By default the Tobit gives its own answer, as in the paper.

    Examples
    --------
    >>> from riverside.data import load_rand_hie
    >>> model = HierarchicalTobit("outpdol ~ xage + female", "free", "site", power=0.5)
    >>> fit = model.fit(load_rand_hie().query("year == 1"), random_state=0)
    >>> fit.site_effects().shape[0]
    6
    """

    remedy = "Try HierarchicalLinear, which assumes less about the outcome, or another power."

    has_gibbs = True

    lower: float = 0.0
    power: float = 1.0
    benchmark: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not math.isfinite(self.lower):
            raise ValueError(f"lower must be a finite number, not {self.lower}.")
        if not 0.1 <= self.power <= 1:
            raise ValueError(f"power must lie between 0.1 and 1, not {self.power}.")

    @property
    def floor(self) -> float:
        return self.lower

    def log_jacobian(self, y: np.ndarray) -> np.ndarray:
        excess = np.where(y > self.lower, y - self.lower, 1.0)
        return math.log(self.power) + (self.power - 1) * np.log(excess)

    def latent(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        if below := int((y < self.lower).sum()):
            raise ValueError(
                f"The outcome {self.roles.outcome!r} has {below:,} values below the censoring "
                f"point {self.lower:g}. Move that point, or use the linear model."
            )
        return self.lower + (y - self.lower) ** self.power, y == self.lower, float(self.lower)

    def observe(self, latent: np.ndarray) -> np.ndarray:
        if self.power == 1:
            return np.maximum(latent, self.lower)
        return self.lower + np.maximum(latent - self.lower, 0) ** (1 / self.power)

    def likelihood(self, data: Standardised) -> Likelihood:
        return TobitLikelihood(data) if data.unit is None else PanelTobitLikelihood(data)

    def scale_draws(
        self, problem: Problem, draws: Draws, sites: int, rng: np.random.Generator
    ) -> dict[str, tuple[tuple[str, ...], np.ndarray]]:
        sd = problem.scaling.scale * np.exp(np.moveaxis(draws.log_sd, -1, 0))
        return {
            name: ((), value)
            for name, value in zip(("sigma", f"{self.unit_kind}_sd"), sd, strict=False)
        }

    def mean_outcome(
        self, c: np.ndarray, weight: np.ndarray, coefficients: np.ndarray, sd: np.ndarray
    ) -> np.ndarray:
        return self.lower + self.moment(c, weight, coefficients, sd, 1)

    def moment(
        self,
        c: np.ndarray,
        weight: np.ndarray,
        coefficients: np.ndarray,
        sd: np.ndarray,
        order: int,
    ) -> np.ndarray:
        """E[(y - lower)^order] = sd^k E[max(t + e, 0)^k], with t = (mu - lower) / sd and
        k = order / power. At k = 1 it is the familiar mu Phi(mu / sd) + sd phi(mu / sd)."""
        k = order / self.power
        index = (coefficients - self.lower * np.eye(1, c.shape[1])) / sd[:, :, None]
        return sd**k * mean_moment(c, weight, index, k)

    def _declare(self, problem: Problem, trial: Trial, coords: dict[str, Any]) -> "pm.Model":
        from riverside.models.declare import declare_tobit

        y = self.latent(trial.y)[0]
        return declare_tobit(problem, trial, coords, self.unit_kind, y, self.lower)

    def _equations(self) -> list[str]:
        outcome, lower = self.roles.outcome, f"{self.lower:g}"
        if self.power != 1:
            excess = f"{lower} + ({outcome} - {lower})" if self.lower else outcome
            outcome = f"{excess}^{self.power:.3g}"
        if self.roles.unit is None:
            return [f"{outcome} = max(y*, {lower}),  y* ~ Normal(x' beta_j, sigma)"]
        return [
            f"{outcome} = max(y*, {lower}),  y* ~ Normal(x' beta_j + alpha_i, sigma)",
            f"alpha_i ~ Normal(0, {self.unit_kind}_sd) for each {self.roles.unit}",
        ]

    def _scale_priors(self) -> list[str]:
        people = [] if self.roles.unit is None else [PERSON_PRIOR.describe(f"{self.unit_kind}_sd")]
        return [SIGMA_PRIOR.describe("sigma"), *people]
