"""What all the estimators share: fitting, inference and results."""

import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from riverside.estimators.design.balance import balance_table, differences
from riverside.estimators.design.estimands import ESTIMANDS, Design, Side, facing
from riverside.estimators.design.match import Match, MatchingWarning
from riverside.estimators.inference.estimates import NO_INFERENCE, infer
from riverside.estimators.inference.groups import effects_by_group
from riverside.estimators.inference.results import (
    Estimate,
    degrees_of_freedom,
    interval,
)
from riverside.estimators.inference.summary import Summary
from riverside.estimators.inputs.fate import Fate, reason, require_matched
from riverside.estimators.inputs.linear import Floats, Ints, effective_size
from riverside.estimators.inputs.sample import (
    Sample,
    read_outcomes,
    read_sample,
    refuse_matched_outcomes,
)
from riverside.estimators.inputs.settings import Seed, draw_seed, require_choice, require_count
from riverside.estimators.scores.propensity import Scores, Support, fit_scores, on_support

# Losses that no setting asked for, and that the caller might therefore not look for.
_UNASKED = (Fate.EMPTY_CELL, Fate.NONE_LEFT, Fate.EMPTY_WINDOW, Fate.EMPTY_STRATUM)


class Estimator(BaseEstimator):
    """An estimator of a program's effect. A subclass says how people are weighted.

    Attributes
    ----------
    effect_, std_error_ : float
        NaN without an outcome; the standard error is also NaN under ``inference=None``.
    inference_ : str
        The method behind the standard error.
    bias_allowance_, overlap_allowance_ : float
        What the interval is stretched by: on one side for imbalance that is left, and on both for
        people who have no counterpart in the other group. Both are 0 after a good match.
    degrees_of_freedom_ : float
        Infinite, for a normal interval, unless the variance rests on fewer than 30 people.
    weights_ : Series
        By the caller's index; 0 for anyone unused. After a match, each group's weights sum to the
        number of people kept among those whom the estimand covers.
    dropped_ : Series
        Why each person whom the estimand covers, and the estimate does not, was left out.
    treated_ : Series
        The treatment, as booleans.
    """

    _compares_alike = True  # whether it claims to compare like with like

    estimand: str
    adjust: bool | str = False
    inference: str | None
    n_bootstrap: int
    random_state: Seed
    n_jobs: int | None

    def fit(
        self,
        X: pd.DataFrame | ArrayLike,
        y: ArrayLike | None = None,
        *,
        treatment: ArrayLike,
        baseline: ArrayLike | None = None,
        scores: ArrayLike | None = None,
    ) -> Self:
        """Match, and estimate the effect on ``y``.

        Parameters
        ----------
        X : DataFrame or array (people, covariates)
            Numbers, text or categories. Columns with an index are lined up with it by label.
        y : array (people,), optional
            The outcome. Leave it out to look at balance first.
        treatment : array (people,)
            0/1, booleans, or words such as yes/no.
        baseline : array (people,), optional
            The outcome before the program, for difference-in-differences.
        scores : array (people,), optional
            Your own propensity scores, for a method that uses scores.
        """
        sample, outcome = self._read(X, y, treatment, baseline, scores)
        self._design(sample, draw_seed(self.random_state))
        if outcome is not None:
            self._record(infer([self], outcome)[0], differenced=baseline is not None)
        return self

    def by_group(
        self,
        X: pd.DataFrame | ArrayLike,
        y: ArrayLike,
        *,
        treatment: ArrayLike,
        groups: ArrayLike,
        baseline: ArrayLike | None = None,
        scores: ArrayLike | None = None,
    ) -> pd.DataFrame:
        """The effect in each of the ``groups``, matching within it. The estimator stays unfitted.

        ``groups`` holds a label for each person, such as their local area. The rest is as in `fit`.

        Returns
        -------
        DataFrame
            By label. ``effect``, ``std_error``, ``lower`` and ``upper`` are NaN where ``problem``
            says why there is no usable comparison. ``std_error`` is ready to be pooled: it is
            steadied by the other groups', and covers the ``bias_allowance``, ``overlap_allowance``
            and ``degrees_of_freedom``. ``own_std_error`` is what `fit` gives. ``people`` counts
            those whom the estimand covers and ``n_dropped`` those of them left out, which
            ``n_treated`` and ``n_controls`` exclude. ``worst_smd`` is the largest imbalance.
        """
        sample, outcome = self._read(X, y, treatment, baseline, scores)
        if outcome is None:
            raise ValueError("Effects by group need an outcome y.")
        return effects_by_group(self, sample, outcome.to_numpy(), groups)

    def estimate(
        self, outcomes: pd.DataFrame | ArrayLike, baseline: ArrayLike | None = None
    ) -> pd.DataFrame:
        """The effect on more outcomes, from the same match.

        ``baseline`` is one column, or one for each outcome. The baseline given to `fit` belongs
        to that outcome, and is not used here.

        Returns
        -------
        DataFrame
            By outcome: ``effect``, ``std_error``, ``lower`` and ``upper`` (95%), ``p_value``,
            ``bias_allowance``, ``overlap_allowance`` and ``inference``.
        """
        check_is_fitted(self)
        return infer([self], read_outcomes(self._found.sample, outcomes, baseline))[0]

    def conf_int(self, level: float = 0.95) -> tuple[float, float]:
        """The lower and upper ends of the confidence interval."""
        check_is_fitted(self)
        stretch = self.bias_allowance_, self.overlap_allowance_, self.degrees_of_freedom_
        lower, upper = interval(self.effect_, self.std_error_, *stretch, level)
        return float(lower), float(upper)

    def balance(self) -> pd.DataFrame:
        """How alike the groups are on each term, before and after matching.

        Returns
        -------
        DataFrame
            By term, each with ``_before`` and ``_after``: ``smd``, the difference in means over
            the covered group's SD before matching; ``variance_ratio``, treated over comparison;
            the means ``treated`` and ``control``; and the effective sample sizes ``ess_treated``
            and ``ess_control``. Regression adjustment plays no part in these.
        """
        check_is_fitted(self)
        return balance_table(self._found)

    def summary(self) -> Summary:
        """The effect, its interval, the method behind it, and who was left out."""
        left = self.balance()["smd_after"]
        worst = int(np.argmax(left.abs()))
        design, scores = self._found, self._found.sides[0].match.scores
        treated, controls = (design.weights[design.sample.treated == arm] for arm in (1, 0))
        adjusted = f", regression-adjusted with {self._slopes()} slopes" if self.adjust else ""
        lower, upper = self.conf_int()
        return Summary(
            method=self._describe() + adjusted,
            estimand=design.estimand,
            outcome=self._outcome,
            score=scores.source if scores else None,
            effect=self.effect_,
            std_error=self.std_error_,
            lower=lower,
            upper=upper,
            bias_allowance=self.bias_allowance_,
            overlap_allowance=self.overlap_allowance_,
            degrees_of_freedom=self.degrees_of_freedom_,
            inference=self.inference_,
            dropped=self.dropped_.value_counts().to_dict(),
            n_treated=len(treated),
            n_treated_used=int(np.count_nonzero(treated)),
            effective_treated=effective_size(treated),
            n_controls=len(controls),
            n_controls_used=int(np.count_nonzero(controls)),
            effective_controls=effective_size(controls),
            worst_term=left.index[worst],
            worst_difference=float(left.iloc[worst]),
            cautions=tuple(self.cautions()),
        )

    @property
    def _repr_html_(self) -> Callable[[], str]:
        diagram = super()._repr_html_  # absent under sklearn.set_config(display="text")
        return (lambda: self.summary()._repr_html_()) if hasattr(self, "effect_") else diagram

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        html = {"text/html": self._repr_html_()} if hasattr(self, "_repr_html_") else {}
        return {"text/plain": repr(self), **html}

    def _match(self, sample: Sample, seed: int) -> Match:
        """Find comparisons for the sample's treated. Must not change ``self``."""
        raise NotImplementedError

    def _effects(self, design: Design, outcomes: Floats) -> Floats:
        return design.combine(design.side_effects(outcomes, self._slopes()))

    def _estimate(self, design: Design, outcomes: Floats) -> Estimate:
        """Each outcome's effect, with its standard error by formula."""
        raise NotImplementedError

    def _describe(self) -> str:
        raise NotImplementedError

    def bootstraps(self) -> bool:
        return self.inference == "bootstrap"

    def _slopes(self) -> str | None:
        return self.adjust if isinstance(self.adjust, str) else "separate" if self.adjust else None

    def check_settings(self) -> None:
        require_choice("estimand", self.estimand, ESTIMANDS)
        require_choice("adjust", self.adjust, [False, True, "separate", "common"])
        require_choice("inference", self.inference, ["auto", "bootstrap", None])
        require_count("n_bootstrap", self.n_bootstrap, least=2)
        changed = self.n_bootstrap != type(self)().n_bootstrap
        if changed and self.inference == "auto" and not self.bootstraps():
            raise ValueError("n_bootstrap does not apply here unless inference='bootstrap'.")

    def _check_on(self, sample: Sample) -> None:
        """Refuse settings that do not suit these columns, whoever the people are."""

    def _read(
        self, X: Any, y: Any, treatment: Any, baseline: Any, scores: Any
    ) -> tuple[Sample, pd.DataFrame | None]:
        self.check_settings()
        if scores is not None and not isinstance(self, UsesScore):
            raise ValueError(f"scores do not apply to {type(self).__name__}.")
        if y is None and baseline is not None:
            raise ValueError("A baseline needs an outcome y to be subtracted from.")
        sample = read_sample(X, treatment, scores)
        self._check_on(sample)
        if y is None:
            return sample, None
        levels = read_outcomes(sample, y)
        if levels.shape[1] != 1:
            raise ValueError("y must be one column. For more outcomes, call estimate().")
        outcome = levels if baseline is None else read_outcomes(sample, y, baseline)
        refuse_matched_outcomes(sample, levels)
        return sample, outcome

    def _weigh(self, sample: Sample, seed: int) -> Design:
        """Match a sample, a replicate or a group. Must not change ``self``."""
        sides = [Side(view, self._match(view, seed)) for view in facing(self.estimand, sample)]
        for side in sides:
            require_matched(side.sample, side.match.fate)
        return Design(sample, self.estimand, tuple(sides), seed)

    def _design(self, sample: Sample, seed: int, prefix: str = "") -> None:
        """Match, and set the attributes that need no outcome."""
        self._found = design = self._weigh(sample, seed)
        self._outcome: str | None = None
        self.effect_, self.std_error_, self.inference_ = np.nan, np.nan, NO_INFERENCE
        self.bias_allowance_ = self.overlap_allowance_ = 0.0
        self.degrees_of_freedom_ = degrees_of_freedom(design.signed)
        index = sample.table.index
        self.n_features_in_ = sample.table.shape[1]
        self.feature_names_in_ = sample.table.columns.to_numpy(dtype=object)
        self.treated_ = pd.Series(sample.treated, index, name="treated")
        self.weights_ = pd.Series(design.weights, index, name="weight")
        lost = zip(design.fate[design.lost], sample.treated[design.lost], strict=True)
        reasons = [reason(*person) for person in lost]
        self.dropped_ = pd.Series(reasons, index[design.lost], dtype="str", name="reason")
        for side in design.sides:
            theirs = side.match.fate[side.sample.treated]
            for fate in _UNASKED:
                if count := np.count_nonzero(theirs == fate):
                    warnings.warn(
                        f"{prefix}{count:,} of {len(theirs):,} {side.sample.names[0]} people are "
                        f"left out: {reason(fate, side.sign > 0)}. "
                        "The effect is that on the others.",
                        MatchingWarning,
                        stacklevel=3,
                    )

    def _record(self, table: pd.DataFrame, differenced: bool) -> None:
        """Make the first row of a table of effects this estimator's own."""
        row = table.iloc[0]
        self.effect_, self.std_error_ = float(row["effect"]), float(row["std_error"])
        self.inference_, self.bias_allowance_ = row["inference"], float(row["bias_allowance"])
        self.overlap_allowance_ = float(row["overlap_allowance"])
        self._outcome = f"{row.name}{' (difference-in-differences)' * differenced}"

    def replicate(self, sample: Sample, outcomes: Floats, seed: int) -> Floats:
        return self._effects(self._weigh(sample, seed), outcomes)

    def cautions(self) -> list[str]:
        cautions = []
        for side in self._found.sides:
            size = effective_size(self._found.weights[~side.sample.treated])
            if size < min(30, np.count_nonzero(side.served) / 2):
                few = f"about {size:.0f} {side.sample.names[1]} people"
                cautions.append(f"the estimate rests on {few}; overlap is poor")
        return cautions


class UsesScore(Estimator):
    """An estimator that works on the propensity score."""

    propensity: Any
    support: Support

    @property
    def scores_(self) -> pd.Series:
        """Each person's probability of treatment, by the caller's index."""
        scores = self._scores()
        return pd.Series(scores.probability[scores.site], self.treated_.index, name="score")

    @property
    def score_terms_(self) -> list[str]:
        """The terms of the logit, with any interactions that entered; empty for other scores."""
        return list(self._scores().terms)

    def _scores(self) -> Scores:
        check_is_fitted(self)
        scores = self._found.sides[0].match.scores
        assert scores is not None
        return scores

    def _check_on(self, sample: Sample) -> None:
        super()._check_on(sample)
        if sample.supplied is not None and self.propensity is not None:
            raise ValueError("Give either a propensity model or scores, not both.")

    def _score(self, sample: Sample, seed: int, fate: Ints | None = None) -> tuple[Scores, Ints]:
        """The scores, and each person's fate after trimming to their common support."""
        scores = fit_scores(sample, self.propensity, seed)
        return scores, on_support(sample, scores, self._support(), fate)

    def _support(self) -> Support:
        return self.support

    def cautions(self) -> list[str]:
        index = self._scores().index[self._scores().site]
        gap = differences(index[None], self._found, among=np.isfinite(index))[0]
        biased = f"the score's log odds still differ by {gap:.2f} SD, so the estimate may be biased"
        return super().cautions() + [biased] * int(abs(gap) > 0.1)
