"""Statements about several estimates at once: adjusted p-values, a band, equality and a ratio."""

import numpy as np
from scipy.special import chdtrc, fdtrc, ndtri

from riverside.reports.impacts.estimate import LEVEL, Estimate, Joint, quantile

DRAWS = 4000  # which give a chance to about 1% of itself
MOST_CORRELATED = 200  # estimates; more are taken as independent, which errs on the safe side


class _Smallest:
    """The chance that the smallest of some p-values is under a value, were there no effects.

    Their normal scores have the estimates' correlations. Each draw forces one of them into its
    tail and counts how many follow, so that a small chance is as exact as a large one (Owen,
    Maximov and Chertkov 2019). The draws are fixed, as the points of an integral are.
    """

    def __init__(self, joint: Joint) -> None:
        self.exact = len(joint.estimates) > MOST_CORRELATED or joint.independent
        if not self.exact:
            self.correlation, rng = joint.correlation, np.random.default_rng(0)
            values, vectors = np.linalg.eigh(self.correlation)
            root = (vectors * np.sqrt(values.clip(0))) @ vectors.T
            self.scores = rng.standard_normal((DRAWS, len(root))) @ root

    def below(self, p: float, among: np.ndarray) -> float:
        independent = -np.expm1(len(among) * np.log1p(-p)) if p < 1 else 1.0  # Sidak (1967)
        if self.exact or len(among) == 1 or not 1e-290 < p < 1:
            return float(independent)
        draw, scores = np.arange(DRAWS), self.scores[:, among]
        forced = draw % len(among)
        push = -ndtri((draw + 0.5) / DRAWS * p / 2) - scores[draw, forced]
        scores += push[:, None] * self.correlation[np.ix_(among, among)][forced]
        beyond = np.count_nonzero(np.abs(scores) >= -ndtri(p / 2), axis=1).clip(1)
        return float(np.clip(len(among) * p * np.mean(1 / beyond), p, independent))


def step_down(joint: Joint) -> np.ndarray:
    """P-values that hold the chance of any false finding among them (Westfall and Young 1993;
    Romano and Wolf 2005). Each is judged beside those that are no clearer than itself."""
    p_values, smallest = joint.column("p_value"), _Smallest(joint)
    order, adjusted = np.argsort(p_values, kind="stable"), np.empty(len(p_values))
    steps = [smallest.below(p_values[j], np.sort(order[n:])) for n, j in enumerate(order)]
    adjusted[order] = np.maximum.accumulate(steps)
    return adjusted


def holm(p_values: np.ndarray) -> np.ndarray:
    """The same for tests whose correlations are unknown (Holm 1979)."""
    order, adjusted = np.argsort(p_values), np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1)


def band(joint: Joint) -> np.ndarray:
    """(K, 2) intervals that hold all together: the sup-t band (Montiel Olea and Plagborg-Moller
    2019), with each estimate's own degrees of freedom and allowance."""
    from scipy.optimize import brentq

    smallest, every, alpha = _Smallest(joint), np.arange(len(joint.estimates)), 1 - LEVEL
    ends = alpha / len(every) / 1.01, alpha * 1.01
    each = min(brentq(lambda p: smallest.below(p, every) - alpha, *ends, rtol=1e-4), alpha)
    further = [
        quantile(freedom, 1 - each) - quantile(freedom) for freedom in joint.column("freedom")
    ]
    more = np.array(further) * joint.column("std_error")
    return np.column_stack([joint.column("lower") - more, joint.column("upper") + more])


def equality(joint: Joint) -> float:
    """The p-value of Wald's test that all are equal, whatever their biases within the allowances.

    Its F distribution is Welch's (1951) for separate people, and Hotelling's for shared clusters.
    """
    from scipy.optimize import lsq_linear

    count = len(joint.estimates)
    if count == 2:
        return joint.figures_of_sum(np.array([-1.0, 1.0])).p_value
    gaps = np.eye(count)[1:] - np.eye(count)[0]
    values, vectors = np.linalg.eigh(gaps @ joint.covariance @ gaps.T)
    if not values[0] > 1e-12 * values[-1]:  # such as more groups than clusters
        return np.nan
    whiten = (vectors / np.sqrt(values)).T @ gaps
    misfit, (below, above) = whiten @ joint.column("effect"), joint.allowances.T
    if (free := below + above > 0).any():
        misfit = lsq_linear(whiten[:, free], -misfit, (-below[free], above[free]), "bvls").fun
    statistic, freedom, q = misfit @ misfit, joint.column("freedom"), count - 1
    if np.isinf(freedom).all():
        return float(chdtrc(q, statistic))
    if not joint.independent:
        left = freedom.min() - q + 1
        return float(fdtrc(q, left, statistic / q * left / freedom.min())) if left > 0 else np.nan
    precision = 1 / np.diag(joint.covariance).clip(1e-100)
    doubt = np.sum((1 - precision / precision.sum()) ** 2 / freedom) / (count**2 - 1)
    return float(fdtrc(q, 1 / (3 * doubt), statistic / q / (1 + 2 * (count - 2) * doubt)))


def ratio(top: Estimate, bottom: Estimate, correlation: float) -> dict[str, float]:
    """The `FIGURES` of one effect over another, with Fieller's (1954) interval.

    That is every b for which ``top`` less b times ``bottom`` could be zero, as in Anderson and
    Rubin (1949). It holds however small the ``bottom`` is, and has no limits if that could be zero.
    """
    y, d, t = top.effect, bottom.effect, quantile(min(top.freedom, bottom.freedom))
    yy, dd = top.std_error**2, bottom.std_error**2
    yd = correlation * top.std_error * bottom.std_error
    a, half, c = d**2 - t**2 * dd, y * d - t**2 * yd, y**2 - t**2 * yy
    if not a > 0:
        ends = {"lower": -np.inf, "upper": np.inf}
        return {"effect": np.nan, "std_error": np.nan, **ends, "p_value": top.p_value}
    b, reach = y / d, np.sqrt(max(half**2 - a * c, 0))
    return {
        "effect": b,
        "std_error": np.sqrt(max(yy - 2 * b * yd + b**2 * dd, 0)) / abs(d),
        "lower": (half - reach) / a,
        "upper": (half + reach) / a,
        "p_value": top.p_value,
    }
