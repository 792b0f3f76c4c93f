"""What a caller does with any estimator: fit it, and read its results.

``inference/steps.py`` says how to write a new one.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from riverside.data.checks import require_complete, require_one_spelling
from riverside.data.outliers import Real, is_real, real_names
from riverside.estimators.design.balance import balance_table
from riverside.estimators.design.losses import dropped, warn_of_losses
from riverside.estimators.inference.estimates import (
    NO_INFERENCE,
    estimate,
    freedom_of,
    infer_each,
    raised,
)
from riverside.estimators.inference.groups import effects_by_group
from riverside.estimators.inference.results import Limits, interval
from riverside.estimators.inference.sensitivity import (
    Benchmarks,
    Sensitivity,
    read_benchmarks,
    sensitivity_of,
)
from riverside.estimators.inference.steps import Steps
from riverside.estimators.inference.summary import Summary, design_facts
from riverside.estimators.inputs.doubts import refuse_doubtful_values
from riverside.estimators.inputs.linear import Floats
from riverside.estimators.inputs.reading import (
    one_column,
    read_columns,
    read_outcomes,
    read_sample,
    refuse_matched_outcomes,
)
from riverside.estimators.inputs.sample import Sample
from riverside.estimators.inputs.settings import draw_seed
from riverside.estimators.inputs.unstated import refuse_unstated_clusters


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
    curve_correction_ : float
        How far the trees of `AugmentedBalancing` moved the effect; 0 for any other estimator.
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
        sample_weight: ArrayLike | None = None,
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
        sample_weight : array (people,), optional
            Sampling or nonresponse weights, above 0. The effect is then that in the population
            that they stand for. Only their ratios matter: a weight of 2 is not two people.
        independent : bool
            The fit stops if a column or the index of ``X`` shows clusters that were not stated.
            True says that each row, or each stated cluster, was assigned on its own.
        real : list of str, or True
            Columns whose values are real, or all of them. Otherwise what looks like a code, such
            as a pile of 999s, stops the fit, and so does one row that alone decides the finding.
        """
        sample = read_sample(X, treatment, scores, clusters, independent, sample_weight)
        outcome = self._read(sample, y, baseline)
        refuse_doubtful_values(sample, y, baseline, real)
        if outcome is not None and self.inference is not None:
            refuse_unstated_clusters(sample, outcome.to_numpy(), "fit")
        self.fit_sample(sample, draw_seed(self.random_state))
        if outcome is not None:
            self._record(outcome, differenced=baseline is not None)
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
        sample_weight: ArrayLike | None = None,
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
            With sampling weights, ``people`` is each group's weighted share of their number.
        """
        sample = read_sample(X, treatment, scores, clusters, independent, sample_weight)
        outcome = self._read(sample, y, baseline)
        if outcome is None:
            raise ValueError("Effects by group need an outcome y.")
        labels = one_column(groups, sample.table.index, "groups")
        if not is_real(labels.name, real):
            require_one_spelling(labels)
        refuse_doubtful_values(sample, y, baseline, real, also=[labels.name])
        return self.in_groups(sample, outcome, labels, draw_seed(self.random_state))[0][0]

    def in_groups(
        self, sample: Sample, outcomes: pd.DataFrame, labels: pd.Series, seed: int
    ) -> tuple[list[pd.DataFrame], Floats]:
        """`by_group` for each outcome of a checked sample, and everyone's weight in their group."""
        fewer = self.inference == "auto" and self._has_default_replicates()
        procedure = self._snapshot()._procedure()
        return effects_by_group(procedure, sample, outcomes.to_numpy(), labels, seed, fewer)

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
            ``bias_allowance``, ``overlap_allowance``, ``inference``, the interval without the
            overlap allowance (``plain_lower`` and ``plain_upper``), and ``curve_correction``.
        """
        check_is_fitted(self)
        columns = read_outcomes(self.design_.sample, outcomes, baseline)
        # The covariates were judged in `fit`.
        real = real is True or [*real_names(real), *self.design_.sample.table.columns]
        refuse_doubtful_values(self.design_.sample, outcomes, baseline, real)
        if self.procedure_.inference is not None:
            refuse_unstated_clusters(self.design_.sample, columns.to_numpy(), "fit")
        return raised(infer_each([(self.procedure_, self.design_)], columns)[0])

    def conf_int(self, level: float = 0.95) -> tuple[float, float]:
        """The lower and upper ends of the confidence interval."""
        check_is_fitted(self)
        stretch = self.bias_allowance_, self.overlap_allowance_, self.degrees_of_freedom_
        lower, upper = interval(self.effect_, self.std_error_, *stretch, level, self._limits_)
        return float(lower), float(upper)

    def sensitivity(self, benchmarks: Benchmarks = None) -> Sensitivity:
        """How strong something unmeasured would have to be to remove the effect.

        ``benchmarks`` are the covariates to set it beside, or a dict of groups of them by name.
        Each costs a refit, and the default is the four that seem strongest.
        """
        check_is_fitted(self)
        if self._outcome is None:
            raise ValueError("Sensitivity needs an effect. Give fit an outcome y.")
        chosen = read_benchmarks(benchmarks, self.design_.sample, self._values_[:, 0])
        return self.sensitivity_to(self._values_, (self.effect_, *self.conf_int()), chosen)

    def sensitivity_to(
        self, outcome: Floats, figures: Sequence[float], benchmarks: Mapping[Any, Any]
    ) -> Sensitivity:
        """`sensitivity` for any ``outcome`` (people, 1), given its effect and interval."""
        fitted, design = self._as_fitted, self.design_
        if not fitted._compares_alike:
            raise ValueError(f"{type(self).__name__} adjusts for nothing, so nothing is hidden.")
        sample, whole = design.sample, fitted._variances
        if len(kept := np.flatnonzero(~design.lost)) < len(outcome):
            sample, outcome = sample.part(kept), outcome[kept]
        measure = partial(fitted._measure, outcome, design.seed)
        both = measure(sample) if design.lost.any() else whole(design, outcome)
        return sensitivity_of(figures, both, measure, sample, benchmarks, fitted.n_jobs)

    def balance(self, others: pd.DataFrame | ArrayLike | None = None) -> pd.DataFrame:
        """How alike the groups are on each term, before and after matching.

        ``others`` are columns to judge in place of the covariates, such as earlier earnings.

        Returns
        -------
        DataFrame
            By term, each with ``_before`` and ``_after``: ``smd``, the difference in means over
            the covered group's SD before matching; ``variance_ratio``, treated over comparison;
            the means ``treated`` and ``control``; and the effective sample sizes ``ess_treated``
            and ``ess_control``. Regression adjustment plays no part in these.
        """
        check_is_fitted(self)
        if others is not None:
            others = read_columns(others, self.treated_.index, "others")
            require_complete(others)
        return balance_table(self.design_, others)

    def summary(self) -> Summary:
        """The effect, its interval, the method behind it, and who was left out."""
        lower, upper = self.conf_int()
        stretch = self.bias_allowance_, 0.0, self.degrees_of_freedom_
        plain = np.clip(interval(self.effect_, self.std_error_, *stretch), lower, upper)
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
            plain_lower=float(plain[0]),
            plain_upper=float(plain[1]),
            curve_correction=self.curve_correction_,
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

    def _read(self, sample: Sample, y: Any, baseline: Any) -> pd.DataFrame | None:
        """Check the settings against the sample, and read any outcome."""
        self.check_settings()
        if sample.supplied is not None and not hasattr(self, "propensity"):
            raise ValueError(f"scores do not apply to {type(self).__name__}.")
        if y is None and baseline is not None:
            raise ValueError("A baseline needs an outcome y to be subtracted from.")
        self.check_sample(sample)
        if y is None:
            return None
        levels = read_outcomes(sample, y)
        if levels.shape[1] != 1:
            raise ValueError("y must be one column. For more outcomes, call estimate().")
        outcome = levels if baseline is None else read_outcomes(sample, y, baseline)
        refuse_matched_outcomes(sample, levels)
        return outcome

    def fit_sample(self, sample: Sample, seed: int, prefix: str = "") -> None:
        """Match a checked sample, and set the attributes that need no outcome."""
        fitted = self._snapshot()
        self.design_ = design = fitted._weigh(sample, seed)
        self._as_fitted, self.procedure_ = fitted, fitted._procedure()
        self._outcome: str | None = None
        self.effect_, self.std_error_, self.inference_ = np.nan, np.nan, NO_INFERENCE
        self.bias_allowance_ = self.overlap_allowance_ = self.curve_correction_ = 0.0
        self._limits_ = Limits()
        self.degrees_of_freedom_ = freedom_of(self.procedure_, design)
        index = sample.table.index
        self.n_features_in_ = sample.table.shape[1]
        self.feature_names_in_ = sample.table.columns.to_numpy(dtype=object)
        self.treated_ = pd.Series(sample.treated, index, name="treated")
        self.weights_ = pd.Series(design.weights, index, name="weight")
        self.dropped_ = dropped(design)
        warn_of_losses(design, prefix)

    def _record(self, outcome: pd.DataFrame, differenced: bool) -> None:
        """Estimate the effect on one outcome, and make that this estimator's own."""
        self._values_ = outcome.to_numpy()
        found = estimate(self.procedure_, self.design_, self._values_)
        self.effect_, self.std_error_ = float(found.effect[0]), float(found.std_error[0])
        self.inference_, self.bias_allowance_ = found.method, float(np.sum(found.bias))
        self.overlap_allowance_ = float(np.sum(found.overlap))
        self.curve_correction_ = 0.0 - float(np.sum(found.curve))
        self._limits_ = Limits(*map(np.sum, found.limits))
        name = outcome.columns[0]
        self._outcome = f"{name} (difference-in-differences)" if differenced else str(name)
