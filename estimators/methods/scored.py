"""What the estimators that work on the propensity score share."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from riverside.estimators.base import Estimator
from riverside.estimators.design.balance import differences
from riverside.estimators.design.estimands import Design
from riverside.estimators.inputs.linear import Ints
from riverside.estimators.inputs.sample import Sample
from riverside.estimators.scores.propensity import (
    Scores,
    Support,
    check_score_settings,
    fit_scores,
    on_support,
)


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
        scores = self._fit_scores(sample, seed)
        strict = self.estimand != "ato"  # which is not about those who are separated
        return scores, on_support(sample, scores, self._support(), fate, strict)

    def _fit_scores(self, sample: Sample, seed: int) -> Scores:
        return fit_scores(sample, self.propensity, seed)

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
