"""The short way to a new family: a PyMC distribution and its mean."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from riverside.models.family import Scored, by_person
from riverside.models.inputs.scaling import Standardised
from riverside.models.kernels.any_rows import RowLikelihood
from riverside.models.kernels.likelihood import Likelihood
from riverside.models.kernels.moments import mean_over_rows
from riverside.models.model import HierarchicalModel
from riverside.models.samplers.maximum_likelihood import PooledFit, fit_pooled
from riverside.models.samplers.sampling import Problem
from riverside.models.samplers.site_draws import Site

if TYPE_CHECKING:
    from riverside.models.declare import Declaration, Tensor

NODES = 20  # of the Gauss-Hermite rule that averages a mean over people's intercepts


@dataclass(frozen=True, repr=False, kw_only=True)
class HierarchicalGLM(HierarchicalModel):
    """Subclass this for a likelihood of your own, with everything that a `Fit` does.

    Give `distribution` and `mean`, as functions of the linear predictor ``eta`` and of one
    ``sigma`` in its units. Set ``has_sigma = False`` if there is none. PyMC samples the model,
    unless you also give `log_likelihood` and there are no people or clusters.

    Parameters
    ----------
    formula, treatment, site, site_covariates, person, cluster, blocks, weights, independent
        As in `HierarchicalTobit`.
    real, varying, pooling, prior, benchmark
        As in `HierarchicalTobit`.
    """

    benchmark: bool = False

    @abstractmethod
    def distribution(self, eta: "Tensor", sigma: "Tensor") -> "Tensor":
        """Such as ``pm.Poisson.dist(pm.math.exp(eta))``."""

    @abstractmethod
    def mean(self, eta: np.ndarray, sigma: np.ndarray) -> np.ndarray:
        """That distribution's mean, in NumPy. It must rise with ``eta``."""

    def log_likelihood(
        self, y: np.ndarray, eta: np.ndarray, sigma: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Optional: a row's log likelihood and its slope in ``eta``, in NumPy, element by element.
        Terms in ``y`` alone may be left out."""
        raise NotImplementedError

    @property
    def is_fast(self) -> bool:
        given = type(self).log_likelihood is not HierarchicalGLM.log_likelihood
        return given and self.roles.unit is None

    def declare(self, pieces: "Declaration") -> "Tensor":
        import pymc as pm

        eta, sigma = (
            pieces.predictor() + pieces.intercepts(),
            pieces.sigma() if self.has_sigma else 1.0,
        )
        y = self.distribution(eta, pm.math.as_tensor(sigma))
        return pm.modelcontext(None).register_rv(y, "y", observed=pieces.y, dims=("row",))

    def standardise(self, data: Standardised) -> tuple[Standardised, PooledFit]:
        """The centre is the eta that gives the outcome's mean, and the scale is the change in eta
        there that moves the mean by the outcome's SD."""
        centre, scale = self._units(data.y)
        if not self.is_fast:
            start = centre * np.eye(1, 2 * data.c.shape[1])[0]
            return data, PooledFit(start, scale, centre, scale)
        return data, fit_pooled(partial(self._rows, centre, scale), data, centre, scale)

    def likelihood(self, problem: Problem) -> Likelihood:
        return self._rows(problem.scaling.centre, problem.scaling.scale, problem.data)

    def mean_outcome(self, c: np.ndarray, weight: np.ndarray, site: Site) -> np.ndarray:
        if not site.ratio.any():
            return mean_over_rows(self.mean, c, weight, site.coefficients, site.sigma)
        nodes, weights = np.polynomial.hermite_e.hermegauss(NODES)

        def over_people(eta: np.ndarray, sigma: np.ndarray, omega: np.ndarray) -> Any:
            each = zip(nodes, weights / weights.sum(), strict=True)
            return sum(share * self.mean(eta + node * omega, sigma) for node, share in each)

        omega = site.sigma * site.ratio[:, None]
        return mean_over_rows(over_people, c, weight, site.coefficients, site.sigma, omega)

    def simulate(
        self, c: np.ndarray, person: np.ndarray, site: Site, arm: int, rng: np.random.Generator
    ) -> np.ndarray:
        from riverside.models.evaluated import evaluated

        eta = site.predictor(c, person, arm, rng)
        return evaluated(self.distribution).draw(eta, site.sigma[:, arm, None], rng)

    def pointwise(self, rows: Scored, site: Site) -> np.ndarray:
        from riverside.models.evaluated import evaluated

        if site.ratio.any():
            raise ValueError(
                f"{self.name} cannot score a person or a cluster, since it has no way to integrate "
                "out their intercept. Give it a pointwise() of its own."
            )
        eta, sigma = rows.c @ site.coefficients[:, rows.arm].T, site.sigma[None, :, rows.arm]
        each = evaluated(self.distribution).score(rows.y[:, None], rows.side, eta, sigma)
        return by_person(each, rows.person, rows.person[-1] + 1)

    def _rows(self, centre: float, scale: float, data: Standardised) -> Likelihood:
        return RowLikelihood(self.log_likelihood, data, centre, scale, self.has_sigma)

    @np.errstate(all="ignore")
    def _units(self, y: np.ndarray) -> tuple[float, float]:
        grid = np.sinh(np.linspace(-40, 40, 80_001))
        mean = self.mean(grid, np.ones(len(grid)))
        at = int(np.argmax(mean > y.mean()))
        if not (at and np.isfinite(mean[at - 1 : at + 1]).all()):
            raise ValueError(
                f"{self.name}'s mean never rises through {y.mean():.3g}, which is that of "
                f"{self.roles.outcome!r}."
            )
        slope = (mean[at] - mean[at - 1]) / (grid[at] - grid[at - 1])
        return float(grid[at] - (mean[at] - y.mean()) / slope), float(y.std() / slope)

    def _equations(self) -> list[str]:
        sigma = ", sigma" if self.has_sigma else ""
        return self._with_intercepts(f"{self.roles.outcome} ~ distribution({{}}{sigma})")
