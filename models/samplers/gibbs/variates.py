"""Random variates that numba lacks, and two sums whose NumPy forms it takes seconds to compile."""

import math

import numpy as np
from numpy.random import Generator

from riverside.models.kernels.jit import plain_step


@plain_step
def draw_normal(precision: np.ndarray, linear: np.ndarray, rng: Generator) -> np.ndarray:
    """A draw from N(P^-1 linear, P^-1). Reads only the lower triangle of P."""
    root, x = np.linalg.cholesky(precision), linear.copy()
    for i in range(len(x)):
        for k in range(i):
            x[i] -= root[i, k] * x[k]
        x[i] /= root[i, i]
    for i in range(len(x) - 1, -1, -1):
        x[i] += rng.standard_normal()
        for k in range(i + 1, len(x)):
            x[i] -= root[k, i] * x[k]
        x[i] /= root[i, i]
    return x


@plain_step
def normal_below(bound: float, rng: Generator) -> float:
    """A standard normal below ``bound``, by rejection; in the tail, from an exponential."""
    while bound > -0.4:
        x = rng.standard_normal()
        if x < bound:
            return x
    rate = (math.sqrt(bound**2 + 4) - bound) / 2
    while True:
        x = rng.standard_exponential() / rate - bound
        if not 2 * rng.standard_exponential() < (x - rate) ** 2:
            return -x


@plain_step
def draw_wishart(df: float, scale: np.ndarray, rng: Generator) -> np.ndarray:
    """By Bartlett's decomposition."""
    bartlett = np.zeros(scale.shape)
    for i in range(len(bartlett)):
        bartlett[i, i] = math.sqrt(rng.chisquare(df - i))
        for k in range(i):
            bartlett[i, k] = rng.standard_normal()
    root = np.linalg.cholesky(scale) @ bartlett
    return root @ root.T


@plain_step
def over_sites(values: np.ndarray) -> np.ndarray:
    """``values.sum(axis=0)``."""
    total = np.zeros(values.shape[1:])
    for j in range(len(values)):
        add_to(total.reshape(total.size), values[j].reshape(total.size))
    return total


@plain_step
def add_to(vector: np.ndarray, more: np.ndarray) -> None:
    for k in range(len(vector)):
        vector[k] += more[k]
