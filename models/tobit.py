"""The hierarchical Tobit of Dehejia (2003)."""

import math
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from riverside.models.kernels.likelihood import Likelihood, TobitLikelihood
from riverside.models.kernels.moments import mean_over_rows
from riverside.models.kernels.panel import PanelTobitLikelihood
from riverside.models.kernels.tables import capped_moment, moment
from riverside.models.latent import LatentNormal
from riverside.models.samplers.sampling import Problem
from riverside.models.samplers.site_draws import Site

if TYPE_CHECKING:
    from riverside.models.declare import Declaration, Tensor

POWERS = {1.0: "Tobit", 1 / 2: "square-root Tobit", 1 / 3: "cube-root Tobit"}


@dataclass(frozen=True, repr=False, kw_only=True)
class HierarchicalTobit(LatentNormal):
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
    upper : float, optional
        A second one, where the outcome is top-coded. Effects are then on the top-coded outcome.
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
    upper: float | None = None
    power: float = 1.0
    benchmark: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not math.isfinite(self.lower):
            raise ValueError(f"lower must be a finite number, not {self.lower}.")
        if self.upper is not None and not self.lower < self.upper < math.inf:
            raise ValueError(
                f"upper must be a finite number above {self.lower:g}, not {self.upper}."
            )
        if not 0.1 <= self.power <= 1:
            raise ValueError(f"power must lie between 0.1 and 1, not {self.power}.")

    @property
    def name(self) -> str:
        return POWERS.get(self.power, f"Tobit at power {self.power:.3g}")

    @property
    def floor(self) -> float:
        return self.lower

    @property
    def ceiling(self) -> float | None:
        return self.upper

    def declare(self, pieces: "Declaration") -> "Tensor":
        """Equation (1): y* ~ N(x' beta_j, sigma^2), and y = max(y*, lower)."""
        import pymc as pm

        mu, sigma = pieces.predictor() + pieces.intercepts(), pieces.sigma()
        seen: dict[str, Any] = {"observed": pieces.y, "dims": "row"}
        if self.power == 1:
            return pm.Censored("y", pm.Normal.dist(mu, sigma), self.lower, self.upper, **seen)

        def outcome(mu: "Tensor", sigma: "Tensor", size: Any) -> "Tensor":
            return self.observe(pm.Normal.dist(mu, sigma, size=size))

        def logp(y: "Tensor", mu: "Tensor", sigma: "Tensor") -> "Tensor":
            normal, latent = pm.Normal.dist(mu, sigma), self._transformed(y)
            seen = pm.logp(normal, latent) + self.log_jacobian(y)
            above = pm.logcdf(pm.Normal.dist(-mu, sigma), -latent)
            below = pm.logcdf(normal, latent)
            return pm.math.switch(
                y <= self.lower, below, pm.math.switch(y < self._top, seen, above)
            )

        return pm.CustomDist("y", mu, sigma, dist=outcome, logp=logp, **seen)

    def latent(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        for word, limit, beyond in (
            ("below", self.lower, y < self.lower),
            ("above", self._top, y > self._top),
        ):
            if beyond.any():
                raise ValueError(
                    f"The outcome {self.roles.outcome!r} has {beyond.sum():,} values {word} the "
                    f"censoring point {limit:g}. Move that point, or use the linear model."
                )
        return self._transformed(y), (y == self._top).astype(np.int8) - (y == self.lower)

    def observe(self, latent: Any) -> Any:
        if self.power != 1:
            latent = self.lower + (latent - self.lower).clip(0, np.inf) ** (1 / self.power)
        return latent.clip(self.lower, self._top)

    def log_jacobian(self, y: Any) -> Any:
        return math.log(self.power) + (self.power - 1) * np.log(y - self.lower + (y <= self.lower))

    def likelihood(self, problem: Problem) -> Likelihood:
        data = problem.data
        return TobitLikelihood(data) if data.unit is None else PanelTobitLikelihood(data)

    def mean_outcome(self, c: np.ndarray, weight: np.ndarray, site: Site) -> np.ndarray:
        return self.lower + self.moment(c, weight, site, 1)

    def moment(self, c: np.ndarray, weight: np.ndarray, site: Site, order: int) -> np.ndarray:
        """E[(y - lower)^order] = sd^k E[max(t + e, 0)^k], with t = (mu - lower) / sd and
        k = order / power. At k = 1 it is the familiar mu Phi(mu / sd) + sd phi(mu / sd)."""
        k, sd = order / self.power, site.total_sd
        t = (site.coefficients - self.lower * np.eye(1, c.shape[1])) / sd[:, :, None]
        if self.upper is None:
            return sd**k * mean_over_rows(partial(moment, k), c, weight, t)
        cap = (self.upper - self.lower) ** self.power / sd
        return sd**k * mean_over_rows(partial(capped_moment, k), c, weight, t, cap)

    @property
    def _top(self) -> float:
        return math.inf if self.upper is None else self.upper

    def _transformed(self, y: Any) -> Any:
        return self.lower + (y - self.lower) ** self.power

    def _equations(self) -> list[str]:
        outcome, lower = self.roles.outcome, f"{self.lower:g}"
        if self.power != 1:
            excess = f"{lower} + ({outcome} - {lower})" if self.lower else outcome
            outcome = f"{excess}^{self.power:.3g}"
        top = "" if self.upper is None else f", with {self.roles.outcome} at most {self.upper:g}"
        return self._with_intercepts(
            f"{outcome} = max(y*, {lower}){top},  y* ~ Normal({{}}, sigma)"
        )
