"""What all the estimators share: fitting, inference and results."""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from riverside.data.checks import examples
from riverside.estimators.bootstrap import resample
from riverside.estimators.effects import contrast, effects
from riverside.estimators.linear import Floats, Ints
from riverside.estimators.match import REASONS, Fate, Match, require_matched
from riverside.estimators.results import (
    Summary,
    Uncertainty,
    balance_table,
    degrees_of_freedom,
    effect_table,
    effective_size,
    interval,
    standard_deviations,
)
from riverside.estimators.sample import Sample, copies_of, read_outcomes, read_sample
from riverside.estimators.scores import Scores, Support, fit_scores, on_support
from riverside.estimators.settings import require_choice, require_count

type Seed = int | np.random.RandomState | np.random.Generator | None

# Losses that no setting asked for, and that the caller might therefore not look for.
_UNASKED = (Fate.EMPTY_CELL, Fate.NONE_LEFT, Fate.EMPTY_WINDOW, Fate.EMPTY_STRATUM)
_NO_INFERENCE = "not computed"


class MatchingWarning(UserWarning):
    """Treated people were left out, or bootstrap replicates failed."""


class Estimator(BaseEstimator):
    """An estimator of the effect on the treated. A subclass says how people are weighted.

    Attributes
    ----------
    effect_, std_error_ : float
        NaN without an outcome; the standard error is also NaN under ``inference=None``.
    inference_ : str
        The method behind the standard error.
    bias_allowance_ : float
        The bias that the interval is stretched to allow for. It is 0 unless unadjusted neighbours
        differ in their covariates by more than chance.
    degrees_of_freedom_ : float
        Infinite, for a normal interval, unless the variance rests on fewer than 30 people.
    weights_ : Series
        By the caller's index: 1 for the treated who are kept, 0 for anyone unused. After a
        match, the comparison group's weights sum to the number of treated kept.
    dropped_ : Series
        Why each treated person who is not in the estimate was left out.
    treated_ : Series
        The treatment, as booleans.
    """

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
        self._check()
        if scores is not None and not isinstance(self, UsesScore):
            raise ValueError(f"scores do not apply to {type(self).__name__}.")
        if y is None and baseline is not None:
            raise ValueError("A baseline needs an outcome y to be subtracted from.")
        sample = read_sample(X, treatment, scores)
        outcome = None if y is None else read_outcomes(sample, y, baseline)
        if outcome is not None and y is not None:
            if outcome.shape[1] != 1:
                raise ValueError("y must be one column. For more outcomes, call estimate().")
            refuse_matched_outcomes(sample, read_outcomes(sample, y))
        self._design(sample, draw_seed(self.random_state))
        if outcome is not None:
            self._record(infer([self], outcome)[0], differenced=baseline is not None)
        return self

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
            ``bias_allowance`` and ``inference``.
        """
        check_is_fitted(self)
        return infer([self], read_outcomes(self._sample, outcomes, baseline))[0]

    def conf_int(self, level: float = 0.95) -> tuple[float, float]:
        """The lower and upper ends of the confidence interval."""
        check_is_fitted(self)
        lower, upper = interval(
            self.effect_, self.std_error_, self.bias_allowance_, self.degrees_of_freedom_, level
        )
        return float(lower), float(upper)

    def balance(self) -> pd.DataFrame:
        """How alike the groups are on each term, before and after matching.

        Returns
        -------
        DataFrame
            By term, each with ``_before`` and ``_after``: ``smd``, the difference in means over
            the treated group's SD before matching; ``variance_ratio``, treated over comparison;
            the means ``treated`` and ``control``; and the effective sample sizes ``ess_treated``
            and ``ess_control``. Regression adjustment plays no part in these.
        """
        check_is_fitted(self)
        return balance_table(self._sample, self._found)

    def summary(self) -> Summary:
        """The effect, its interval, the method behind it, and who was left out."""
        differences = self.balance()["smd_after"]
        worst = int(np.argmax(differences.abs()))
        controls = self._found.weights[~self._sample.treated]
        adjusted = f", regression-adjusted with {self._slopes()} slopes" if self.adjust else ""
        lower, upper = self.conf_int()
        return Summary(
            method=self._describe() + adjusted,
            outcome=self._outcome,
            score=self._found.scores.source if self._found.scores else None,
            effect=self.effect_,
            std_error=self.std_error_,
            lower=lower,
            upper=upper,
            bias_allowance=self.bias_allowance_,
            degrees_of_freedom=self.degrees_of_freedom_,
            inference=self.inference_,
            n_treated=int(self.treated_.sum()),
            dropped=self.dropped_.value_counts().to_dict(),
            n_controls=len(controls),
            n_controls_used=int(np.count_nonzero(controls)),
            effective_controls=effective_size(controls),
            worst_term=differences.index[worst],
            worst_difference=float(differences.iloc[worst]),
            cautions=tuple(self._cautions()),
        )

    def _match(self, sample: Sample, seed: int) -> Match:
        """Weight the people of a sample, or of a bootstrap replicate. Must not change ``self``."""
        raise NotImplementedError

    def _uncertainty(self, outcomes: Floats) -> Uncertainty:
        """Each outcome's standard error, by formula."""
        raise NotImplementedError

    def _describe(self) -> str:
        raise NotImplementedError

    def _bootstraps(self) -> bool:
        return self.inference == "bootstrap"

    def _slopes(self) -> str | None:
        return self.adjust if isinstance(self.adjust, str) else "separate" if self.adjust else None

    def _check(self) -> None:
        require_choice("adjust", self.adjust, [False, True, "separate", "common"])
        require_choice("inference", self.inference, ["auto", "bootstrap", None])
        require_count("n_bootstrap", self.n_bootstrap, least=2)
        changed = self.n_bootstrap != type(self)().n_bootstrap
        if changed and self.inference == "auto" and not self._bootstraps():
            raise ValueError("n_bootstrap does not apply here unless inference='bootstrap'.")

    def _design(self, sample: Sample, seed: int, prefix: str = "") -> None:
        """Match, and set the attributes that need no outcome."""
        match = self._match(sample, seed)
        require_matched(sample.treated, match.fate)
        self._sample, self._seed, self._found = sample, seed, match
        self._outcome: str | None = None
        self.effect_, self.std_error_, self.inference_ = np.nan, np.nan, _NO_INFERENCE
        self.bias_allowance_ = 0.0
        self.degrees_of_freedom_ = degrees_of_freedom(contrast(sample, match.weights))
        index = sample.table.index
        self.n_features_in_ = sample.table.shape[1]
        self.feature_names_in_ = sample.table.columns.to_numpy(dtype=object)
        self.treated_ = pd.Series(sample.treated, index, name="treated")
        self.weights_ = pd.Series(match.weights, index, name="weight")
        lost = sample.treated & (match.fate != Fate.KEPT)
        self.dropped_ = pd.Series(match.fate[lost], index[lost], name="reason").map(REASONS)
        for fate in _UNASKED:
            if count := np.count_nonzero(match.fate[lost] == fate):
                warnings.warn(
                    f"{prefix}{count:,} of {sample.treated.sum():,} treated people are left out: "
                    f"{REASONS[fate]}. The effect is that on the others.",
                    MatchingWarning,
                    stacklevel=3,
                )

    def _record(self, table: pd.DataFrame, differenced: bool) -> None:
        """Make the first row of a table of effects this estimator's own."""
        row = table.iloc[0]
        self.effect_, self.std_error_ = float(row["effect"]), float(row["std_error"])
        self.inference_, self.bias_allowance_ = row["inference"], float(row["bias_allowance"])
        self._outcome = f"{row.name}{' (difference-in-differences)' * differenced}"

    def _replicate(self, sample: Sample, outcomes: Floats, seed: int) -> Floats:
        match = self._match(sample, seed)
        if not match.weights.any():
            require_matched(sample.treated, match.fate)
        return effects(sample, match.weights, outcomes, self._slopes())

    def _cautions(self) -> list[str]:
        weights, treated = self._found.weights, self._sample.treated
        if (size := effective_size(weights[~treated])) < min(30, weights[treated].sum() / 2):
            return [f"the estimate rests on about {size:.0f} comparison people; overlap is poor"]
        return []


class UsesScore(Estimator):
    """An estimator that works on the propensity score."""

    propensity: Any
    support: Support

    @property
    def scores_(self) -> pd.Series:
        """Each person's propensity score, by the caller's index."""
        check_is_fitted(self)
        scores = self._found.scores
        assert scores is not None
        return pd.Series(scores.probability[scores.site], self._sample.table.index, name="score")

    @property
    def score_terms_(self) -> list[str]:
        """The terms of the logit, with any interactions that entered; empty for other scores."""
        check_is_fitted(self)
        assert self._found.scores is not None
        return list(self._found.scores.terms)

    def _score(self, sample: Sample, seed: int, fate: Ints | None = None) -> tuple[Scores, Ints]:
        """The scores, and each person's fate after trimming to their common support."""
        scores = fit_scores(sample, self.propensity, seed)
        return scores, on_support(sample, scores, self.support, fate)

    def _cautions(self) -> list[str]:
        sample, match = self._sample, self._found
        assert match.scores is not None
        index = match.scores.index[match.scores.site]
        finite = np.isfinite(index)
        gap = contrast(sample, match.weights)[finite] @ index[finite]
        gap /= standard_deviations(index[None, finite], sample.treated[finite])[0]
        biased = f"the score's log odds still differ by {gap:.2f} SD, so the estimate may be biased"
        return super()._cautions() + [biased] * int(abs(gap) > 0.1)


def draw_seed(random_state: Seed) -> int:
    """One number from which all of a fit's randomness follows."""
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    return int(check_random_state(random_state).randint(2**31 - 1))


def refuse_matched_outcomes(sample: Sample, outcomes: pd.DataFrame) -> None:
    """Refuse an outcome that is among the covariates."""
    for name, column in outcomes.items():
        if copies := copies_of(sample, column.to_numpy()):
            raise ValueError(
                f"The outcome {name!r} is also the covariate {examples(copies)}. Matching on the "
                "outcome would hide any effect. Take it out of the covariates."
            )


def infer(estimators: Sequence[Estimator], outcomes: pd.DataFrame) -> list[pd.DataFrame]:
    """A table of effects from each estimator, all of them matched on one sample.

    Those that bootstrap with the same seed do so together, with one score for each replicate.
    """
    values = np.array(outcomes, dtype=float, order="C")
    values -= values.min(axis=0)  # a shift changes no effect, and a constant then gives exactly 0
    errors: dict[int, Uncertainty] = {}
    together = defaultdict(list)
    for number, estimator in enumerate(estimators):
        treated, weights = estimator._sample.treated, estimator._found.weights
        if estimator.inference is None:
            errors[number] = Uncertainty(np.full(values.shape[1], np.nan), _NO_INFERENCE)
        elif min(np.count_nonzero(weights[treated]), np.count_nonzero(~treated)) < 2:
            raise ValueError(
                "A standard error needs at least two matched treated people and two comparison "
                "people. Set inference=None for the point estimate alone."
            )
        elif estimator._bootstraps():
            together[estimator._seed, estimator.n_bootstrap].append(number)
        else:
            errors[number] = estimator._uncertainty(values)
    for (seed, replicates), numbers in together.items():
        group = [estimators[number] for number in numbers]
        n_jobs = next((e.n_jobs for e in group if e.n_jobs is not None), None)
        statistics = [clone(estimator)._replicate for estimator in group]
        draws, failures = resample(statistics, group[0]._sample, values, replicates, seed, n_jobs)
        for slot, number in enumerate(numbers):
            good = usable_draws(draws[slot], failures.get(slot))
            errors[number] = Uncertainty(
                good.std(axis=0, ddof=1), _bootstrap_name(group[slot], len(good))
            )
    return [
        effect_table(
            outcomes.columns,
            effects(e._sample, e._found.weights, values, e._slopes()),
            errors[n],
            e.degrees_of_freedom_,
        )
        for n, e in enumerate(estimators)
    ]


def usable_draws(draws: Floats, failure: str | None) -> Floats:
    """The replicates that succeeded, provided that most did."""
    good = draws[np.isfinite(draws).all(axis=1)]
    message = f"{len(draws) - len(good)} of {len(draws)} bootstrap replicates failed. {failure}"
    if len(good) < max(2, len(draws) / 2):
        raise ValueError(message)
    if len(good) < len(draws):
        warnings.warn(message, MatchingWarning, stacklevel=4)
    return good


def _bootstrap_name(estimator: Estimator, good: int) -> str:
    name = f"bootstrap, {good} replicates"
    if good < estimator.n_bootstrap:
        name += f" ({estimator.n_bootstrap - good} more failed)"
    if isinstance(estimator, UsesScore):
        name += (
            ", score refitted" if estimator._sample.supplied is None else ", score taken as known"
        )
    if getattr(estimator, "replace", False):
        name += "; not valid for neighbours with replacement (Abadie and Imbens 2008)"
    return name
