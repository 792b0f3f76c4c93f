"""What a likelihood must say about its outcome. Everything else is shared by all models."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from riverside.models.inputs.scaling import Standardised
from riverside.models.kernels.likelihood import Likelihood
from riverside.models.samplers.sampling import Draws, Problem
from riverside.models.samplers.site_draws import SiteDraws

BLOCK = 50_000  # simulated outcomes held at a time, which stay in the processor's cache


class Family(ABC):
    """An outcome that is a function of a latent y* ~ N(x' beta_j, sigma^2).

    By default the outcome is y* itself. A censored or transformed outcome overrides `floor`,
    `latent`, `observe` and `log_jacobian`.
    """

    has_gibbs: ClassVar[bool] = False

    def cell_variances(self, data: Standardised) -> np.ndarray:
        """(J, 2) roughly the variance in each arm of each site; all 1 if there is one sigma."""
        return np.ones((data.sites, 2))

    @property
    def floor(self) -> float | None:
        """The censoring point, if there is one."""
        return None

    def latent(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """The outcome on the model's scale, which rows are censored, and where."""
        return y, np.zeros(len(y), dtype=bool), float(y.min())

    def observe(self, latent: np.ndarray) -> np.ndarray:
        """The outcome that a latent value gives."""
        return latent

    def log_jacobian(self, y: np.ndarray) -> np.ndarray:
        """The log of the slope of `latent` at each uncensored outcome."""
        return np.zeros(len(y))

    @abstractmethod
    def likelihood(self, data: Standardised) -> Likelihood:
        """The log likelihood and its gradient, for NUTS."""

    @abstractmethod
    def scale_draws(
        self, problem: Problem, draws: Draws, sites: int, rng: np.random.Generator
    ) -> dict[str, tuple[tuple[str, ...], np.ndarray]]:
        """The draws of each standard deviation in the user's units, with its extra dimensions."""

    @abstractmethod
    def mean_outcome(
        self, c: np.ndarray, weight: np.ndarray, coefficients: np.ndarray, sd: np.ndarray
    ) -> np.ndarray:
        """(D, 2) the weighted mean of E[y] over rows c, for coefficients (D, 2, K) and SD."""

    def simulated_mean(
        self,
        c: np.ndarray,
        person: np.ndarray,
        draws: SiteDraws,
        j: int,
        rng: np.random.Generator,
        weight: np.ndarray | None = None,
    ) -> np.ndarray:
        """(D, 2) the mean of simulated outcomes in each arm of site j, for new people."""
        share = np.full(len(c), 1 / len(c)) if weight is None else weight / weight.sum()
        step, c = max(1, BLOCK // len(c)), np.asfortranarray(c)
        blocks = (draws.take(slice(d, d + step)) for d in range(0, len(draws.beta), step))
        means = [
            [self.observe(block.simulate(c, person, j, arm, rng)) @ share for arm in (0, 1)]
            for block in blocks
        ]
        return np.hstack(means).T
