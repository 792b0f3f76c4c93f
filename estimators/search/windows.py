"""Kernel and local linear weights in time linear in the number of people.

Every kernel here is a polynomial, or a few of them end to end. A kernel-weighted sum over a window
therefore follows from the window's power sums, and those can be updated as the window slides. No
treated person has to visit each of their neighbours.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from riverside.estimators.inputs.linear import Floats
from riverside.runtime.compiled import compiled


@dataclass(frozen=True)
class Kernel:
    """A kernel's ``shape``, which is a polynomial of this ``degree`` between its ``knots``."""

    shape: Callable[[Floats], Floats]
    degree: int
    knots: tuple[float, ...] = (-1, 1)

    @property
    def reach(self) -> float:
        """The window's half-width, open at the ends by more than any rounding error."""
        return self.knots[-1] * (1 - 1e-10)

    def integral(self, function: Callable[[Floats, Floats], Floats]) -> float:
        """The integral of ``function(u, K(u))``, with K scaled to a density."""
        nodes, weights = _quadrature()
        u = np.concatenate([nodes - 1, nodes + 1]) * self.knots[-1] / 2
        weights = np.tile(weights, 2) * self.knots[-1] / 2
        return float(weights @ function(u, self.shape(u) / (weights @ self.shape(u))))


KERNELS = {
    "epanechnikov": Kernel(lambda u: 1 - u**2, 2),
    "uniform": Kernel(np.ones_like, 0),
    "triangular": Kernel(lambda u: 1 - np.abs(u), 1, (-1, 0, 1)),
    "biweight": Kernel(lambda u: (1 - u**2) ** 2, 4),
    "triweight": Kernel(lambda u: (1 - u**2) ** 3, 6),
    "tricube": Kernel(lambda u: (1 - np.abs(u) ** 3) ** 3, 9, (-1, 0, 1)),
    # Polynomials match this one to 13 digits, out to where it has fallen to 1e-14.
    "gaussian": Kernel(lambda u: np.exp(-(u**2) / 2), 18, (-8, -6, -4, -2, 0, 2, 4, 6, 8)),
    # The paper's: an Epanechnikov kernel cut off at half of its width.
    "truncated": Kernel(lambda u: 1 - u**2 / 4, 2),
}


@cache
def kernel_sd(name: str) -> float:
    """The kernel's standard deviation, by which bandwidths compare across kernels."""
    return KERNELS[name].integral(lambda u, k: u**2 * k) ** 0.5


@cache
def default_ridge(name: str) -> float:
    """Seifert and Gasser's (2000) ridge for a kernel that peaks at 1: 1 / (4 * integral of K^2)."""
    return 1 / (4 * KERNELS[name].integral(lambda u, k: k**2))


def window_weights(
    treated: Floats,
    n_treated: Floats,
    controls: Floats,
    n_controls: Floats,
    name: str,
    widths: Floats,
    ridge: float | None,
) -> tuple[Floats, np.ndarray]:
    """The weight of one control at each score, and which treated scores have any neighbour.

    Parameters
    ----------
    treated, controls : ndarray
        Each group's distinct scores in rising order, held by ``n_treated`` and ``n_controls``.
    widths : ndarray (treated,)
        Bandwidths. Most should equal the smallest, since only those share a sliding window.
    ridge : float or None
        None for kernel matching; otherwise the ridge of local linear matching.
    """
    kernel, width = KERNELS[name], widths.min()
    first = np.searchsorted(controls, treated - widths * kernel.reach)
    stop = np.searchsorted(controls, treated + widths * kernel.reach)
    running = np.concatenate([[0], np.cumsum(n_controls)])
    neighbours = running[stop] - running[first]

    powers = (0,) if ridge is None else (0, 1, 2)
    sums = _sums(controls, n_controls, treated, name, width, powers)
    # Small sums have lost digits to cancellation, so those few windows are computed directly.
    sliding = (widths == width) & (neighbours > 0) & (sums[0] > 1e-4 * neighbours)
    level, tilt = np.zeros((2, len(treated)))
    level[sliding] = 1 / sums[0, sliding]
    if ridge is not None:
        centre = sums[1] * level
        scatter = sums[2] - centre * sums[1] + ridge * np.abs(centre)
        sliding &= scatter > 1e-5 * neighbours
        tilt[sliding] = -centre[sliding] / scatter[sliding]
        level -= tilt * centre

    # Treated person i gives control j the weight K(u) (level + tilt * u), where u = (j - i) / h.
    givers = treated[sliding]
    weights = _sums(givers, (n_treated * level)[sliding], controls, name, width, (0,))[0]
    if ridge is None:
        weights = np.maximum(weights, 0)
    else:
        weights -= _sums(givers, (n_treated * tilt)[sliding], controls, name, width, (1,))[0]

    for i in np.flatnonzero(~sliding & (neighbours > 0)):
        window = slice(first[i], stop[i])
        u = (controls[window] - treated[i]) / widths[i]
        weights[window] += n_treated[i] * _one_window(u, kernel.shape(u), n_controls[window], ridge)
    return weights, neighbours > 0


def _one_window(u: Floats, height: Floats, count: Floats, ridge: float | None) -> Floats:
    """One treated person's weights: the paper's formula, and the ridged local line's."""
    mass = height * count
    weights = height / mass.sum()
    if ridge is None or len(u) == 1:
        return weights
    centre = mass @ u / mass.sum()
    scatter = mass @ (u - centre) ** 2 + ridge * abs(centre)
    return weights - centre * height * (u - centre) / scatter


def _sums(
    sources: Floats, values: Floats, targets: Floats, name: str, width: float, powers: tuple
) -> Floats:
    """The sum of value * K(u) * u^power at each target, with u = (source - target) / width."""
    sums = np.zeros((len(powers), len(targets)))
    for low, high, polynomials in _pieces(name, powers):
        _slide(sources, values, targets, width, low, high, polynomials, sums)
    return sums


@cache
def _pieces(name: str, powers: tuple[int, ...]) -> list[tuple[float, float, Floats]]:
    """Each piece's ends, and the coefficients of K(u) u^power about its middle."""
    kernel = KERNELS[name]
    ends = np.clip(kernel.knots, -kernel.reach, kernel.reach)
    pieces = []
    for low, high in pairwise(ends):
        u = Polynomial([(low + high) / 2, 1])
        shape = Chebyshev.interpolate(kernel.shape, kernel.degree, [low, high])(u)
        polynomials = np.zeros((len(powers), kernel.degree + max(powers) + 1))
        for row, power in zip(polynomials, powers, strict=True):
            coefficients = (shape * u**power).coef
            row[: len(coefficients)] = coefficients
        pieces.append((low, high, polynomials))
    return pieces


@cache
def _quadrature() -> tuple[Floats, Floats]:
    return np.polynomial.legendre.leggauss(40)


@compiled()
def _slide(
    sources: Floats,
    values: Floats,
    targets: Floats,
    width: float,
    low: float,
    high: float,
    polynomials: Floats,
    sums: Floats,
) -> None:
    """Add one piece's contribution, from the sources with low <= u < high, to ``sums``."""
    terms = polynomials.shape[1]
    moments, shifted = np.zeros(terms), np.empty(terms)
    middle = (low + high) / 2
    first = stop = 0
    anchor = -np.inf
    for i in range(len(targets)):
        left = first
        while first < len(sources) and sources[first] - targets[i] < low * width:
            first += 1
        # Powers are taken about an anchor near the window. Starting afresh whenever the window
        # has moved on keeps them small, and keeps rounding errors from building up.
        if first >= stop or targets[i] - anchor > width / 2:
            anchor, left, stop = targets[i] + width / 2, first, first
            moments[:] = 0
        right = stop
        while stop < len(sources) and sources[stop] - targets[i] < high * width:
            stop += 1
        if first == stop:
            continue
        for begin, end, sign in ((left, first, -1.0), (right, stop, 1.0)):
            for j in range(begin, end):
                term, z = sign * values[j], (sources[j] - anchor) / width - middle
                for power in range(terms):
                    moments[power] += term
                    term *= z
        offset = (anchor - targets[i]) / width
        for power in range(terms):
            shifted[power] = moments[power]
        for done in range(1, terms):  # the binomial theorem gives the powers of z + offset
            for power in range(terms - 1, done - 1, -1):
                shifted[power] += offset * shifted[power - 1]
        for row in range(len(polynomials)):
            total = 0.0
            for power in range(terms):
                total += polynomials[row, power] * shifted[power]
            sums[row, i] += total
