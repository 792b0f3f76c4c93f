"""The two estimates that need no matching: the simple difference and regression adjustment."""

import numpy as np

from riverside.data.checks import examples
from riverside.estimators.base import Estimator, Seed
from riverside.estimators.effects import regress
from riverside.estimators.linear import Floats, gram, independent
from riverside.estimators.match import Match
from riverside.estimators.results import Uncertainty
from riverside.estimators.sample import Sample
from riverside.estimators.settings import require_choice
from riverside.estimators.variance import sandwich


class _Unmatched(Estimator):
    def _match(self, sample: Sample, seed: int) -> Match:
        return Match(np.ones(len(sample.treated)), np.zeros_like(sample.pattern))

    def _uncertainty(self, outcomes: Floats) -> Uncertainty:
        variance = sandwich(self._sample, self._found.weights, outcomes, self._slopes())
        return Uncertainty(np.sqrt(variance), "heteroskedasticity-robust, HC2")


class SimpleDifference(_Unmatched):
    """The treated group's mean less the comparison group's. Covariates serve only `balance`.

    Parameters
    ----------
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

    def __init__(
        self,
        *,
        inference: str | None = "auto",
        n_bootstrap: int = 200,
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        self.inference = inference
        self.n_bootstrap = n_bootstrap
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _describe(self) -> str:
        return "Simple difference"


class RegressionAdjustment(_Unmatched):
    """The difference in means, less what a linear regression puts down to the covariates.

    Parameters
    ----------
    slopes : {"separate", "common"}
        ``"separate"`` fits the comparison group and predicts for the treated. ``"common"`` is the
        paper's Y = X beta + delta D + e, whose delta is the effect on the treated only when the
        effect does not vary with X.
    inference, n_bootstrap, random_state, n_jobs
        As in `SimpleDifference`.
    """

    def __init__(
        self,
        slopes: str = "separate",
        *,
        inference: str | None = "auto",
        n_bootstrap: int = 200,
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        self.slopes = slopes
        self.inference = inference
        self.n_bootstrap = n_bootstrap
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _check(self) -> None:
        super()._check()
        require_choice("slopes", self.slopes, ["separate", "common"])

    def _slopes(self) -> str:
        return self.slopes

    def _match(self, sample: Sample, seed: int) -> Match:
        match = super()._match(sample, seed)
        if sample.origin is None:
            fit = regress(sample, match.weights, np.empty((len(match.weights), 0)), self.slopes)
            needed = independent(gram(sample.design, np.ones(len(sample.design))))[1:]
            if (unknown := needed & (np.diag(fit.bread) == 0)).any():
                raise ValueError(
                    f"Perfect separation: {examples(np.array(sample.terms)[unknown])} marks out "
                    "treated people whom nobody in the comparison group resembles, so the "
                    "regression cannot predict for them. Drop or coarsen it."
                )
        return match

    def _describe(self) -> str:
        return f"Regression adjustment with {self.slopes} slopes"
