"""The two estimates that need no matching: the simple difference and regression adjustment."""

from dataclasses import dataclass

import numpy as np

from riverside.data.checks import examples
from riverside.estimators.base import Estimator
from riverside.estimators.design.effects import regress
from riverside.estimators.design.estimands import Design
from riverside.estimators.design.match import Match
from riverside.estimators.inference.results import Estimate
from riverside.estimators.inference.variance import robust_estimate
from riverside.estimators.inputs.fate import Fate
from riverside.estimators.inputs.linear import Floats, gram, independent, inverse
from riverside.estimators.inputs.sample import Sample
from riverside.estimators.inputs.separation import lone_categories
from riverside.estimators.inputs.settings import require_choice


class _Unmatched(Estimator):
    _smooth = True

    def _match(self, sample: Sample, seed: int) -> Match:
        return Match(sample.mass, np.zeros_like(sample.pattern))

    def _estimate(self, design: Design, outcomes: Floats) -> Estimate:
        return robust_estimate(design, [outcomes] * len(design.sides), self._slopes())


@dataclass(eq=False, repr=False)
class SimpleDifference(_Unmatched):
    """The treated group's mean less the comparison group's. Covariates serve only `balance`.

    Parameters
    ----------
    estimand : {"att", "atu", "ate"}
        The effect on the treated, on the untreated, or on everyone. The estimate is the same.
    inference : {"auto", "bootstrap", None}
        ``"auto"`` is the heteroskedasticity-robust standard error.
    n_bootstrap, random_state, n_jobs
        The bootstrap's replicates, seed and processes.

    Examples
    --------
    >>> from riverside.data import load_lalonde
    >>> nsw = load_lalonde("nsw")
    >>> fit = SimpleDifference().fit(nsw[["age"]], nsw["re78"], treatment=nsw["treat"])
    >>> round(fit.effect_)
    1794
    """

    _compares_alike = False

    def _describe(self, design: Design) -> str:
        return "Simple difference"


@dataclass(eq=False, repr=False)
class RegressionAdjustment(_Unmatched):
    """The difference in means, less what a linear regression puts down to the covariates.

    Parameters
    ----------
    slopes : {"separate", "common"}
        ``"separate"`` fits the comparison group and predicts for the treated. ``"common"`` is the
        paper's Y = X beta + delta D + e, whose delta is the effect on the treated only when the
        effect does not vary with X.
    estimand, inference, n_bootstrap, random_state, n_jobs
        As in `SimpleDifference`.
    """

    slopes: str = "separate"

    def check_settings(self) -> None:
        super().check_settings()
        require_choice("slopes", self.slopes, ["separate", "common"])

    def _slopes(self) -> str:
        return self.slopes

    def _match(self, sample: Sample, seed: int) -> Match:
        match = super()._match(sample, seed)
        if sample.origin is not None:
            return match
        if self.slopes == "common":
            fit = regress(sample, match.weights, np.empty((len(match.weights), 0)), self.slopes)
            known = np.diag(fit.bread) != 0
        else:
            products = gram(sample.matrix, sample.by_pattern(~sample.treated))
            known = independent(products)[1:]
        if known.all():
            return match
        unknown = independent(gram(sample.matrix, np.ones(len(sample.matrix))))[1:] & ~known
        if not unknown.any():
            return match
        if sample.lenient and self.slopes == "separate":
            # Leave out those whose terms are no combination of the other group's.
            unexplained = sample.matrix - sample.matrix @ inverse(products) @ products
            outside = (np.abs(unexplained).max(axis=1) > 1e-5)[sample.pattern] & sample.treated
            return Match(match.weights * ~outside, outside * Fate.SEPARATED)
        own, other = sample.names
        culprits = lone_categories(sample)[0] or np.array(sample.terms)[unknown]
        raise ValueError(
            f"Perfect separation: {examples(culprits)} marks out "
            f"{own} people whom nobody in the {other} group resembles, so the "
            "regression cannot predict for them. Drop or coarsen it."
        )

    def _describe(self, design: Design) -> str:
        return f"Regression adjustment with {self.slopes} slopes"
