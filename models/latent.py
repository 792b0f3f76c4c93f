"""What the Tobit, the probit and the linear model share: a latent y* ~ N(x' beta_j, sigma^2)."""

from dataclasses import dataclass, replace

import numpy as np

from riverside.models.family import Scored, by_person
from riverside.models.inputs.scaling import Standardised
from riverside.models.kernels.likelihood import TobitLikelihood
from riverside.models.kernels.panel import by_side, integrate_intercepts
from riverside.models.kernels.tables import HALF_LOG_2PI, log_cdf
from riverside.models.model import HierarchicalModel
from riverside.models.samplers.maximum_likelihood import PooledFit, fit_pooled
from riverside.models.samplers.site_draws import Site


@dataclass(frozen=True, repr=False)
class LatentNormal(HierarchicalModel):
    """By default the outcome is y* itself. A censored or transformed outcome overrides `latent`,
    `observe` and `log_jacobian`."""

    def observe(self, latent: np.ndarray) -> np.ndarray:
        """The outcome that a latent value gives."""
        return latent

    def log_jacobian(self, y: np.ndarray) -> np.ndarray:
        """The log of the slope of `latent` at each uncensored outcome."""
        return np.zeros(len(y))

    def standardise(self, data: Standardised) -> tuple[Standardised, PooledFit]:
        rough = data.y.mean(), data.y.std() / np.sqrt(1 - data.censored.mean())
        pooled = fit_pooled(TobitLikelihood, data.in_units(*rough), *rough)
        fitted, scale = pooled.fitted(data), pooled.sigma
        centre, total = float(fitted.mean()), float(np.hypot(1, fitted.std() / scale))
        return data.in_units(centre, scale), replace(
            pooled, centre=centre, scale=scale, total=total
        )

    def simulate(
        self, c: np.ndarray, person: np.ndarray, site: Site, arm: int, rng: np.random.Generator
    ) -> np.ndarray:
        latent = rng.standard_normal((len(site), len(c)))
        latent *= site.sigma[:, arm, None]
        latent += site.predictor(c, person, arm, rng)
        return self.observe(latent)

    def pointwise(self, rows: Scored, site: Site) -> np.ndarray:
        sigma, seen, people = site.sigma[:, rows.arm], rows.side == 0, rows.person[-1] + 1
        v = np.vstack([-site.coefficients[:, rows.arm].T, np.ones(len(sigma))]) / sigma
        x = np.column_stack([rows.c, self.latent(rows.y)[0]])
        at, group, sides = by_side(rows.person, rows.side)
        t, residual = -rows.side[at, None] * x[at] @ v, x[seen] @ v
        normal = np.square(residual)
        normal *= -0.5
        normal -= np.log(sigma) + HALF_LOG_2PI
        if (jacobian := self.log_jacobian(rows.y[seen])).any():
            normal += jacobian[:, None]
        if not site.ratio.any():
            each = np.empty((len(x), len(sigma)))
            each[seen], each[at] = normal, log_cdf(t, False)[0]
            return by_person(each, rows.person, people)
        result = by_person(normal, rows.person[seen], people)
        starts = np.searchsorted(group, np.arange(sides * people + 1))
        own = by_person(residual, rows.person[seen], people), np.bincount(rows.person, seen)
        return result + integrate_intercepts(t, np.ones(len(t)), starts, *own, site.ratio**2)[0]
