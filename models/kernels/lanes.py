"""Eight numbers at a time: a numba type whose arithmetic is the processor's vector instructions.

A kernel written for one site, row or person then serves eight at once, with the same formulas.
`pack` lays data out for this, and `lanes` reads them inside a kernel. Plain numbers mix freely
with `Lanes`. A comparison gives 1 or 0 in each lane, for `where` and `some`. `every` makes
Lanes of one number, and `across` adds up the lanes. These come from `instructions.py`.
"""

import math
from typing import Any

import numpy as np

from riverside.models.kernels.instructions import WIDTH, lanes, where
from riverside.models.kernels.jit import inlined, step

type Lanes = Any  # in annotations


def pack(values: np.ndarray, place: np.ndarray | None = None, packs: int = 0) -> np.ndarray:
    """(n, ..., K) as (packs, ..., K * WIDTH), with item i in lane ``place[i]`` counting through
    all packs. By default the items fill the lanes in order. Spare lanes hold zero."""
    if place is None:
        place, packs = np.arange(len(values)), -(-len(values) // WIDTH)
    packed = blank(packs, *values.shape[1:])
    packed.reshape(packs, *values.shape[1:], WIDTH)[place // WIDTH, ..., place % WIDTH] = values
    return packed


def deal(group: np.ndarray, groups: int) -> tuple[np.ndarray, np.ndarray]:
    """Places for `pack` that keep sorted groups apart, and (groups + 1,) each one's first pack."""
    edges = np.searchsorted(group, np.arange(groups + 1))
    first = np.append(0, np.cumsum(-(-np.diff(edges) // WIDTH)))
    return WIDTH * first[group] + np.arange(len(group)) - edges[group], first


def blank(*shape: int) -> np.ndarray:
    """Zeros that `lanes` reads as an array of this shape."""
    return _aligned(math.prod(shape)).reshape(*shape[:-1], shape[-1] * WIDTH)


@step
def scratch(length: int) -> np.ndarray:
    """Inside a kernel, a new vector of `Lanes` that are zero."""
    return lanes(_aligned(length))


@step
def _aligned(length: int) -> np.ndarray:
    """Zeros that begin a line of the cache, so that no `Lanes` straddles two."""
    memory = np.zeros(WIDTH * (length + 1))
    skip = WIDTH - np.intp(memory.ctypes.data) // 8 % WIDTH
    return memory[skip : skip + WIDTH * length]


@inlined
def exp(x: Lanes) -> Lanes:
    """Taylor's series at x / 1024, squared ten times: good to 1e-12 for x within 80 of zero."""
    small, power = where(x < -700, -700, x) / 1024, 1.0
    for order in range(8, 0, -1):
        power = 1 + power * small * (1 / order)
    for _ in range(10):
        power *= power
    return power
