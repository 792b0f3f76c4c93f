"""Drawing from a user's PyMC distribution, and scoring outcomes by it, on NumPy arrays."""

import threading
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.pytensorf import find_rng_nodes
from pytensor.graph import graph_replace

from riverside.runtime.quiet import settle_pytensor

settle_pytensor()


class Evaluated:
    """A distribution's functions, each compiled on first use."""

    def __init__(self, distribution: Callable) -> None:
        self.y, self.eta, self.sigma = pt.dmatrices("y", "eta", "sigma")
        self.rv = distribution(self.eta, self.sigma)
        self.lock = threading.Lock()  # a PyTensor function has one working memory

    def draw(self, eta: np.ndarray, sigma: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        function, generators = self._draw
        return self._call(function, eta, eta, sigma, *rng.spawn(generators)).astype(float)

    def score(
        self, y: np.ndarray, side: np.ndarray, eta: np.ndarray, sigma: np.ndarray
    ) -> np.ndarray:
        """(rows, D) the log density; or by a row's ``side``, the log probability of its tail."""
        result = self._call(self._logp, y, eta, sigma)
        if not self.rv.dtype.startswith("float"):  # each value already has a probability
            return result
        if (below := side < 0).any():
            result[below] = self._call(self._logcdf, y[below], eta[below], sigma)
        if (above := side > 0).any():
            under = self._call(self._logcdf, np.nextafter(y[above], -np.inf), eta[above], sigma)
            result[above] = np.log(-np.expm1(under.clip(max=-np.finfo(float).tiny)))
        return result

    def _call(self, function: Callable, *arguments: Any) -> np.ndarray:
        with self.lock:
            arrays = map(np.array, np.broadcast_arrays(*arguments[:3]))
            return np.array(function(*arrays, *arguments[3:]))

    def _function(self, output: pt.TensorVariable, *more: Any) -> Callable:
        inputs = [self.y, self.eta, self.sigma, *more]
        return pytensor.function(inputs, output, on_unused_input="ignore")

    @cached_property
    def _draw(self) -> tuple[Callable, int]:
        ours = {shared: shared.type() for shared in find_rng_nodes([self.rv])}
        return self._function(graph_replace(self.rv, ours), *ours.values()), len(ours)

    @cached_property
    def _logp(self) -> Callable:
        return self._function(pm.logp(self.rv, self.y.astype(self.rv.dtype)))

    @cached_property
    def _logcdf(self) -> Callable:
        try:
            return self._function(pm.logcdf(self.rv, self.y))
        except NotImplementedError:
            raise ValueError(
                "The outcome piles up at an end of its range, and PyMC has no logcdf of this "
                "distribution with which to score those rows."
            ) from None


@lru_cache(8)
def evaluated(distribution: Callable) -> Evaluated:
    return Evaluated(distribution)
