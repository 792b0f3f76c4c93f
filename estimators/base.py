"""What a caller does with any estimator: fit it, and read its results.

``inference/steps.py`` says how to write a new one.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from riverside.data.checks import require_one_spelling
from riverside.data.outliers import Real, is_real, real_names
from riverside.estimators.design.balance import balance_table, differences
from riverside.estimators.design.estimands import Design
from riverside.estimators.design.losses import dropped, warn_of_losses
from riverside.estimators.inference.estimates import NO_INFERENCE, freedom_of, infer
from riverside.estimators.inference.groups import effects_by_group
from riverside.estimators.inference.results import interval
from riverside.estimators.inference.steps import Steps
from riverside.estimators.inference.summary import Summary, design_facts
from riverside.estimators.inputs.doubts import refuse_doubtful_values
from riverside.estimators.inputs.linear import Ints
from riverside.estimators.inputs.sample import (
    Sample,
    one_column,
    read_outcomes,
    read_sample,
    refuse_matched_outcomes,
)
from riverside.estimators.inputs.settings import draw_seed
from riverside.estimators.inputs.unstated import refuse_unstated_clusters
from riverside.estimators.scores.propensity import (
    Scores,
    Support,
    check_score_settings,
    fit_scores,
    on_support,
)


@dataclass(eq=False, repr=False, kw_only=True)
class Estimator(Steps):
    """An estimator of a program's effect. A subclass says how people are weighted.

    Results describe the last fit, whatever `set_params` has changed since.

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
        Infinite, for a normal interval, unless the variance rests on fewer than 30 people
        or there are clusters.
    weights_ : Series
        By the caller's index; 0 for anyone unused. After a match, each group's weights sum to the
        number of people kept among those whom the estimand covers.
    dropped_ : Series
        Why each person whom the estimand covers, and the estimate does not, was left out.
    treated_ : Series
        The treatment, as booleans.
    """

    def fit(
        self,
        X: pd.DataFrame | ArrayLike,
        y: ArrayLike | None = None,
        *,
        treatment: ArrayLike,
        baseline: ArrayLike | None = None,
        scores: ArrayLike | None = None,
        clusters: ArrayLike | None = None,
        independent: bool = False,
        real: Real = (),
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
        clusters : array (people,), optional
            A label that rows share if they are one person's or were assigned together, as in a
            classroom. A cluster may hold both groups. Every row still counts once in the effect.
        independent : bool
            The fit stops if a column or the index of ``X`` shows clusters that were not stated.
            True says that each row, or each stated cluster, was assigned on its own.
        real : list of str, or True
            Columns whose values are real, or all of them. Otherwise what looks like a code, such
            as a pile of 999s, stops the fit, and so does one row that alone decides the finding.
        """
        sample, outcome = self._read(X, y, treatment, baseline, scores, clusters, independent)
        refuse_doubtful_values(sample, y, baseline, real)
        if outcome is not None and self.inference is not None:
            refuse_unstated_clusters(sample, outcome.to_numpy(), "fit")
        self.fit_sample(sample, draw_seed(self.random_state))
        if outcome is not None:
            table = infer([(self.procedure_, self.design_)], outcome)[0]
            self._record(table.iloc[0], differenced=baseline is not None)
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
        clusters: ArrayLike | None = None,
        independent: bool = False,
        real: Real = (),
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
        sample, outcome = self._read(X, y, treatment, baseline, scores, clusters, independent)
        if outcome is None:
            raise ValueError("Effects by group need an outcome y.")
        labels = one_column(groups, sample.table.index, "groups")
        if not is_real(labels.name, real):
            require_one_spelling(labels)
        refuse_doubtful_values(sample, y, baseline, real, also=[labels.name])
        procedure, seed = self._snapshot()._procedure(), draw_seed(self.random_state)
        fewer = self.inference == "auto" and self._has_default_replicates()
        return effects_by_group(procedure, sample, outcome.to_numpy(), groups, seed, fewer)

    def estimate(
        self,
        outcomes: pd.DataFrame | ArrayLike,
        baseline: ArrayLike | None = None,
        *,
        real: Real = (),
    ) -> pd.DataFrame:
        """The effect on more outcomes, from the same match.

        ``baseline`` is one column, or one for each outcome. The baseline given to `fit` belongs
        to that outcome, and is not used here. Its clusters are. ``real`` is as in `fit`.

        Returns
        -------
        DataFrame
            By outcome: ``effect``, ``std_error``, ``lower`` and ``upper`` (95%), ``p_value``,
            ``bias_allowance``, ``overlap_allowance`` and ``inference``.
        """
        check_is_fitted(self)
        columns = read_outcomes(self.design_.sample, outcomes, baseline)
        # The covariates were judged in `fit`.
        real = real is True or [*real_names(real), *self.design_.sample.table.columns]
        refuse_doubtful_values(self.design_.sample, outcomes, baseline, real)
        if self.procedure_.inference is not None:
            refuse_unstated_clusters(self.design_.sample, columns.to_numpy(), "fit")
        return infer([(self.procedure_, self.design_)], columns)[0]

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
        return balance_table(self.design_)

    def summary(self) -> Summary:
        """The effect, its interval, the method behind it, and who was left out."""
        lower, upper = self.conf_int()
        fitted = self._as_fitted
        method = fitted._describe(self.design_)
        if fitted.adjust:
            method += f", regression-adjusted with {fitted._slopes()} slopes"
        return Summary(
            method=method,
            outcome=self._outcome,
            effect=self.effect_,
            std_error=self.std_error_,
            lower=lower,
            upper=upper,
            bias_allowance=self.bias_allowance_,
            overlap_allowance=self.overlap_allowance_,
            degrees_of_freedom=self.degrees_of_freedom_,
            inference=self.inference_,
            dropped=self.dropped_.value_counts().to_dict(),
            cautions=tuple(self.cautions()),
            **design_facts(self.design_),
        )

    @property
    def _repr_html_(self) -> Callable[[], str]:
        diagram = super()._repr_html_  # absent under sklearn.set_config(display="text")
        return (lambda: self.summary()._repr_html_()) if hasattr(self, "effect_") else diagram

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        html = {"text/html": self._repr_html_()} if hasattr(self, "_repr_html_") else {}
        return {"text/plain": repr(self), **html}

    def cautions(self) -> list[str]:
        """Reasons to doubt the fitted estimate."""
        check_is_fitted(self)
        return self._as_fitted._cautions(self.design_)

    def _read(
        self,
        X: Any,
        y: Any,
        treatment: Any,
        baseline: Any,
        scores: Any,
        clusters: Any,
        independent: bool,
    ) -> tuple[Sample, pd.DataFrame | None]:
        self.check_settings()
        if scores is not None and not isinstance(self, UsesScore):
            raise ValueError(f"scores do not apply to {type(self).__name__}.")
        if y is None and baseline is not None:
            raise ValueError("A baseline needs an outcome y to be subtracted from.")
        sample = read_sample(X, treatment, scores, clusters, independent)
        self.check_sample(sample)
        if y is None:
            return sample, None
        levels = read_outcomes(sample, y)
        if levels.shape[1] != 1:
            raise ValueError("y must be one column. For more outcomes, call estimate().")
        outcome = levels if baseline is None else read_outcomes(sample, y, baseline)
        refuse_matched_outcomes(sample, levels)
        return sample, outcome

    def fit_sample(self, sample: Sample, seed: int, prefix: str = "") -> None:
        """Match a checked sample, and set the attributes that need no outcome."""
        fitted = self._snapshot()
        self.design_ = design = fitted._weigh(sample, seed)
        self._as_fitted, self.procedure_ = fitted, fitted._procedure()
        self._outcome: str | None = None
        self.effect_, self.std_error_, self.inference_ = np.nan, np.nan, NO_INFERENCE
        self.bias_allowance_ = self.overlap_allowance_ = 0.0
        self.degrees_of_freedom_ = freedom_of(self.procedure_, design)
        index = sample.table.index
        self.n_features_in_ = sample.table.shape[1]
        self.feature_names_in_ = sample.table.columns.to_numpy(dtype=object)
        self.treated_ = pd.Series(sample.treated, index, name="treated")
        self.weights_ = pd.Series(design.weights, index, name="weight")
        self.dropped_ = dropped(design)
        warn_of_losses(design, prefix)

    def _record(self, row: pd.Series, differenced: bool) -> None:
        """Make a row of a table of effects this estimator's own."""
        self.effect_, self.std_error_ = float(row["effect"]), float(row["std_error"])
        self.inference_, self.bias_allowance_ = row["inference"], float(row["bias_allowance"])
        self.overlap_allowance_ = float(row["overlap_allowance"])
        self._outcome = f"{row.name} (difference-in-differences)" if differenced else str(row.name)


@dataclass(eq=False, repr=False, kw_only=True)
class UsesScore(Estimator):
    """An estimator that works on the propensity score."""

    propensity: Any = None
    support: Support = None

    @property
    def scores_(self) -> pd.Series:
        """Each person's probability of treatment, by the caller's index."""
        check_is_fitted(self)
        scores = self.design_.scores
        return pd.Series(scores.probability[scores.point], self.treated_.index, name="score")

    @property
    def score_terms_(self) -> list[str]:
        """The terms of the logit, with any interactions that entered; empty for other scores."""
        check_is_fitted(self)
        return list(self.design_.scores.terms)

    def check_settings(self) -> None:
        super().check_settings()
        check_score_settings(self.propensity, self._support())

    def check_sample(self, sample: Sample) -> None:
        super().check_sample(sample)
        if sample.supplied is not None and self.propensity is not None:
            raise ValueError("Give either a propensity model or scores, not both.")

    def _score(self, sample: Sample, seed: int, fate: Ints | None = None) -> tuple[Scores, Ints]:
        """The scores, and each person's fate after trimming to their common support."""
        scores = fit_scores(sample, self.propensity, seed)
        return scores, on_support(sample, scores, self._support(), fate)

    def _support(self) -> Support:
        return self.support

    def _cautions(self, design: Design) -> list[str]:
        cautions = super()._cautions(design)
        index = design.scores.index[design.scores.point]
        gap = differences(index[None], design, among=np.isfinite(index))[0]
        if abs(gap) > 0.1:
            cautions.append(
                f"the score's log odds still differ by {gap:.2f} SD, so the estimate may be biased"
            )
        return cautions
