"""An estimate with its influence values, and weighted sums of such estimates.

An estimate's error is a sum of independent parts, one for each person or cluster. Two estimates are
correlated as their parts are, whatever method made each (Pipper, Ritz and Bisgaard 2012). Each
keeps its own standard error and degrees of freedom, with its method's small-sample corrections.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import stdtr, stdtrit

FIGURES = ["effect", "std_error", "lower", "upper", "p_value"]
LEVEL = 0.95


@dataclass(frozen=True, eq=False)
class Estimate:
    """The interval may be wider than its t distribution asks, to allow for bias."""

    effect: float
    std_error: float
    lower: float
    upper: float
    p_value: float
    freedom: float
    influence: sparse.csr_array  # (1, units)

    @classmethod
    def of(
        cls,
        effect: float,
        std_error: float,
        freedom: float,
        influence: sparse.csr_array,
        allowance: Sequence[float] = (0.0, 0.0),
    ) -> Self:
        """With the interval stretched by an ``allowance`` below and above."""
        least, most = effect - allowance[0], effect + allowance[1]
        margin, nearest = quantile(freedom) * std_error, abs(np.clip(0, least, most))
        p_value = nearest == 0 if std_error == 0 else 2 * stdtr(freedom, -nearest / std_error)
        return cls(
            effect, std_error, least - margin, most + margin, float(p_value), freedom, influence
        )

    @property
    def figures(self) -> dict[str, float]:
        return {name: getattr(self, name) for name in FIGURES}

    @property
    def allowance(self) -> np.ndarray:
        """(2,) how far the interval is stretched, below and above."""
        sides = np.array([self.effect - self.lower, self.upper - self.effect])
        stretch = sides - quantile(self.freedom) * self.std_error
        return np.where(stretch > 1e-9 * sides, stretch, 0.0)

    def moved(self, shift: float) -> "Estimate":
        rest = self.std_error, self.freedom, self.influence, list(self.allowance)
        return Estimate.of(self.effect + shift, *rest)


def quantile(freedom: float, level: float = LEVEL) -> float:
    return float(stdtrit(freedom, (1 + level) / 2))


def by_unit(parts: np.ndarray, unit: np.ndarray, units: int) -> list[sparse.csr_array]:
    """The `Estimate.influence` of each row of (K, n) ``parts``, given the (n,) units' numbers."""
    present, position = np.unique(unit, return_inverse=True)
    where = present.astype(np.int32), np.array([0, len(present)], np.int32)
    return [sparse.csr_array((np.bincount(position, own), *where), (1, units)) for own in parts]


@dataclass(frozen=True)
class Joint:
    """Estimates from the same people, taken together."""

    estimates: Sequence[Estimate]

    def column(self, name: str) -> np.ndarray:
        return np.array([getattr(estimate, name) for estimate in self.estimates])

    @cached_property
    def correlation(self) -> np.ndarray:
        parts = sparse.vstack([estimate.influence for estimate in self.estimates], format="csr")
        products = (parts @ parts.T).toarray()
        size = np.sqrt(np.diag(products)).clip(1e-100)
        correlation = products / np.outer(size, size)
        np.fill_diagonal(correlation, 1)
        return correlation

    @cached_property
    def covariance(self) -> np.ndarray:
        return self.correlation * np.outer(self.column("std_error"), self.column("std_error"))

    @cached_property
    def allowances(self) -> np.ndarray:
        return self.column("allowance")

    @property
    def independent(self) -> bool:
        """Whether no person or cluster is in two of them."""
        return np.count_nonzero(self.correlation) == len(self.estimates)

    def figures_of_sum(self, weights: np.ndarray) -> Estimate:
        """`sum`, without its influence values. Allowances do not average out as chance does."""
        variance = max(weights @ self.covariance @ weights, 0)
        freedom = self.column("freedom")
        own = weights**2 * np.diag(self.covariance)
        if self.independent and variance > 0:  # Satterthwaite (1946)
            with np.errstate(divide="ignore"):
                freedom = 1 / np.sum((own / variance) ** 2 / freedom, keepdims=True)
        allowance = (
            weights.clip(0) @ self.allowances - weights.clip(max=0) @ self.allowances[:, ::-1]
        )
        effect, none = weights @ self.column("effect"), sparse.csr_array((1, 1))
        return Estimate.of(effect, np.sqrt(variance), freedom.min(), none, allowance)

    def sum(self, weights: Sequence[float] | np.ndarray) -> Estimate:
        """The weighted sum, such as a difference or a mean over groups."""
        first, *rest = (w * e.influence for w, e in zip(weights, self.estimates, strict=True))
        return replace(self.figures_of_sum(np.array(weights, float)), influence=sum(rest, first))
