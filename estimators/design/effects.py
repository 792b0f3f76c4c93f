"""From weights to the effect on the treated, with or without regression adjustment."""

from dataclasses import dataclass

import numpy as np

from riverside.estimators.inputs.linear import (
    BLOCK,
    Bools,
    Floats,
    Ints,
    effective_size,
    gram,
    inverse,
)
from riverside.estimators.inputs.sample import Sample

PEOPLE_EACH = 10  # comparison people for each term, from which slopes need no ridge
WIDE = 0.1  # SDs; over such a gap, the weights have failed and the slopes extrapolate


@dataclass(frozen=True, eq=False)
class Regression:
    """A weighted regression on the matched sample, whose people are ``rows``.

    Attributes
    ----------
    covariates : ndarray (rows, terms)
        Standardised terms, less their weighted mean in the person's own group.
    weights : ndarray (rows,)
        Each person's weight in fitting the slopes.
    signed : ndarray (rows,)
        Each person's weight in the difference in means.
    bread : ndarray (terms, terms)
        The inverse of X'WX.
    gap : ndarray (terms,)
        The treated group's mean covariates, less those of its matches.
    slopes : ndarray (terms, outcomes)
    """

    rows: Ints
    covariates: Floats
    weights: Floats
    signed: Floats
    bread: Floats
    gap: Floats
    slopes: Floats

    def influence_and_leverage(self) -> tuple[Floats, Floats]:
        """Each outcome's weight in the adjusted effect, and in its own fitted value."""
        leverage = np.abs(self.signed)
        for start in range(0, len(leverage), BLOCK):
            rows = slice(start, start + BLOCK)
            if self.weights[rows].any():
                distance = np.vecdot(self.covariates[rows] @ self.bread, self.covariates[rows])
                leverage[rows] += self.weights[rows] * distance
        return self.influence(), leverage

    def inflation(self) -> float:
        """How many times the adjustment multiplies the variance, were the noise equal for all."""
        return float(np.sum(self.influence() ** 2) / np.sum(self.signed**2))

    def influence(self) -> Floats:
        """Each outcome's weight in the adjusted effect."""
        return self.signed - self.weights * (self.covariates @ (self.bread @ self.gap))


def effects(sample: Sample, weights: Floats, outcomes: Floats, slopes: str | None) -> Floats:
    """The effect on each column of ``outcomes`` (people, outcomes).

    It is the weighted difference in means, less what the regression attributes to the covariates
    that still differ. For difference-in-differences, the outcome is the change from the baseline.
    """
    difference = contrast(sample, weights) @ outcomes
    if slopes is None:
        return difference
    fit = regress(sample, weights, outcomes, slopes)
    return difference - fit.gap @ fit.slopes


def contrast(sample: Sample, weights: Floats) -> Floats:
    """Signed weights, whose product with an outcome is the difference in its weighted means."""
    return _signed(weights, sample.treated)


def influence(sample: Sample, weights: Floats, slopes: str | None) -> Floats:
    """`contrast`, after any regression adjustment."""
    signed = contrast(sample, weights)
    if slopes is not None:
        fit = regress(sample, weights, np.empty((len(signed), 0)), slopes)
        signed[fit.rows] = fit.influence()
    return signed


def _signed(weights: Floats, treated: Bools) -> Floats:
    own = weights * treated
    other = weights - own
    return own / own.sum() - other / other.sum()


def regress(sample: Sample, weights: Floats, outcomes: Floats, slopes: str | None) -> Regression:
    """Fit the slopes: on the comparison group if ``"separate"``, on both groups if ``"common"``.

    Separate slopes predict what each treated person would have earned (Abadie and Imbens 2011).
    Common slopes are the paper's Y = X beta + delta D + e. With None, there are no covariates.
    ``"ridge"`` is separate slopes, with a penalty worth one person where they could run wild.
    """
    used = weights != 0
    groups = np.flatnonzero(used & sample.treated), np.flatnonzero(used & ~sample.treated)
    rows, treated = np.concatenate(groups), len(groups[0])
    covariates = sample.matrix.take(sample.pattern[rows], 0) if slopes else np.ones((len(rows), 1))
    fitting = np.maximum(weights[rows], 0)  # local linear weights can be negative
    one, other = slice(treated), slice(treated, None)
    signed = _signed(weights[rows], sample.treated[rows])
    gap = (signed @ covariates)[1:]
    for group in (one, other):
        covariates[group] -= fitting[group] @ covariates[group] / fitting[group].sum()
    fitted = slice(None) if slopes == "common" else other
    if slopes != "common":
        fitting[one] = 0
    products = gram(covariates[fitted], fitting[fitted])[1:, 1:].copy()
    if slopes == "ridge" and _needs_ridge(fitting[other], gap):
        products.flat[:: len(products) + 1] += fitting.sum() / effective_size(fitting)
    bread = inverse(products)
    covariates = covariates[:, 1:]
    moments = covariates[fitted].T @ (fitting[fitted, None] * outcomes[rows[fitted]])
    return Regression(rows, covariates, fitting, signed, bread, gap, bread @ moments)


def _needs_ridge(weights: Floats, gap: Floats) -> bool:
    few = min(len(weights) / PEOPLE_EACH, effective_size(weights)) < len(gap)
    return few or bool((np.abs(gap) > WIDE).any())
