"""Weights that are chosen to balance the covariates, alone or with trees for what is not linear."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from riverside.data.checks import examples
from riverside.estimators.base import Estimator
from riverside.estimators.design.balance import differences, every_term
from riverside.estimators.design.balancing import BalancedMatch, exact_match, soft_match
from riverside.estimators.design.effects import effects, regress
from riverside.estimators.design.estimands import Design, Side
from riverside.estimators.design.match import Match
from riverside.estimators.inference.results import Estimate
from riverside.estimators.inference.variance import robust_estimate
from riverside.estimators.inputs.linear import Floats, effective_size
from riverside.estimators.inputs.sample import Sample
from riverside.estimators.inputs.separation import lone_categories
from riverside.estimators.scores.curves import can_learn, outcome_curve

MISSED = 3.0  # n comparison people leave this share of a curve unlearnt, over the root of n


class _Balancing(Estimator):
    _smooth = True
    _tolerance = 1e-4  # SDs of imbalance that need no remark

    def _cautions(self, design: Design) -> list[str]:
        cautions, (terms, columns) = super()._cautions(design), every_term(design.sample)
        gaps = dict(zip(terms, np.abs(differences(columns, design)), strict=True))
        for side in design.sides:
            names, alone = lone_categories(side.sample)
            if names:
                own, other = side.sample.names
                cautions.append(
                    f"exact balance is impossible, as no {other} person is in {examples(names)}; "
                    f"the {alone.sum():,} {own} people there are compared on the other covariates"
                )
        worst = max(gaps, key=gaps.__getitem__)
        if gaps[worst] > self._tolerance and not any("impossible" in text for text in cautions):
            cautions.append(f"exact balance is impossible, and {worst!r} is furthest from it")
        return cautions


@dataclass(eq=False, repr=False)
class EntropyBalancing(_Balancing):
    """Weight the comparison group to the treated group's means, as evenly as that allows.

    This is Hainmueller's (2012) method. Where no weights reach those means it comes as near as it
    can, `cautions` says so, and the interval allows for the bias that is left.

    Parameters
    ----------
    inference : {"auto", "bootstrap", None}
        ``"auto"`` is the sandwich standard error, which allows for the estimated weights.
    estimand, n_bootstrap, random_state, n_jobs
        As in `PropensityMatching`.

    Examples
    --------
    >>> from riverside.data import load_lalonde
    >>> people = load_lalonde("cps")
    >>> X = people.drop(columns=["treat", "re78"])
    >>> fit = EntropyBalancing().fit(X, people["re78"], treatment=people["treat"])
    >>> bool(fit.balance()["smd_after"].abs().max() < 1e-6)
    True
    """

    def _match(self, sample: Sample, seed: int) -> Match:
        return exact_match(sample)

    def _estimate(self, design: Design, outcomes: Floats) -> Estimate:
        """Balance fixes the terms' means, so only what they leave unexplained is noise."""
        adjusted = robust_estimate(design, [outcomes] * len(design.sides), "ridge")
        effect = self._effects(design, outcomes)
        bias = effect - adjusted.effect
        bias *= np.abs(bias) > 1e-3 * adjusted.std_error
        return Estimate(
            effect, adjusted.std_error, f"{adjusted.method}, for estimated weights", bias
        )

    def _describe(self, design: Design) -> str:
        return "Entropy balancing"


@dataclass(eq=False, repr=False)
class AugmentedBalancing(_Balancing):
    """Balancing weights, with boosted trees for the steps, curves and interactions that they miss.

    It leads the reports. The trees predict out of fold, and are used only where they predict better
    than a line. With under 100 comparison people there are none, which leaves the weights and a
    ridge regression. It has nothing to tune, and its formula needs no seed.

    Parameters
    ----------
    inference : {"auto", "bootstrap", None}
        ``"auto"`` is the sandwich standard error, from out-of-fold residuals.
    estimand, n_bootstrap, random_state, n_jobs
        As in `PropensityMatching`.

    Examples
    --------
    >>> from riverside.data import load_lalonde
    >>> people = load_lalonde("cps")
    >>> X = people.drop(columns=["treat", "re78"])
    >>> fit = AugmentedBalancing().fit(X, people["re78"], treatment=people["treat"])
    >>> lower, upper = fit.conf_int()
    >>> lower < 1794 < upper  # the experiment's result
    True
    """

    _tolerance = 0.05

    def _match(self, sample: Sample, seed: int) -> Match:
        return soft_match(sample, curved=True)

    def _slopes(self) -> str:
        return "ridge"

    def _net(self, side: Side, outcomes: Floats, seed: int) -> Floats:
        less_curve = partial(_less_curve, side)
        return side.sample.by_outcome((side.match, "net"), outcomes, less_curve, self.n_jobs)

    def _estimate(self, design: Design, outcomes: Floats) -> Estimate:
        net = [self._net(side, outcomes, design.seed) for side in design.sides]
        found = robust_estimate(design, net, "ridge")
        weights = [side.match_as(BalancedMatch).linear for side in design.sides]
        linear = [
            effects(s.sample, w, outcomes, "ridge")
            for s, w in zip(design.sides, weights, strict=True)
        ]
        curve = design.combine(linear) - found.effect
        curve *= np.abs(curve) > 1e-3 * found.std_error
        # Trees never learn all of a curve, and what they miss pulls the same way as what they find.
        pool = min(side.sample.count(~side.sample.treated) for side in design.sides)
        return replace(found, bias=curve * MISSED / pool**0.5, curve=curve)

    def _describe(self, design: Design) -> str:
        if all(can_learn(side.sample) for side in design.sides):
            return "Augmented balancing, with boosted trees out of fold"
        return "Augmented balancing, with a ridge regression; the sample is too small for trees"


def _less_curve(side: Side, outcome: Floats) -> Floats:
    """The outcome less the products and the trees' prediction, fitted to those with the weight.

    Boosting stops early, so its predictions are too flat. Fitting them again comes to the same as
    balancing them too (Hansen 2008).
    """
    trees, products = outcome_curve(side.sample, outcome)
    if not (trees.any() or products.size):
        return outcome
    columns = np.column_stack([outcome - trees, trees, products])
    fit = regress(side.sample, side.match.weights, columns, "ridge")
    left = columns[fit.rows] - fit.covariates @ fit.slopes
    covariance = np.cov(left.T, aweights=fit.weights, ddof=0)
    # A ridge worth one person holds the slopes near the trees' own where the weight is on a few.
    ridge = np.diag(columns[:, 1:].var(axis=0) + 1e-300) / effective_size(fit.weights)
    slopes = np.linalg.solve(covariance[1:, 1:] + ridge, covariance[0, 1:])
    return columns[:, 0] - columns[:, 1:] @ slopes
