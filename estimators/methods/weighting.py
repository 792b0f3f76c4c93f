"""Weighting by the inverse of the propensity score, alone or with a model of the outcome."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, softmax
from sklearn.utils.validation import check_is_fitted

from riverside.estimators.design.effects import contrast
from riverside.estimators.design.estimands import Design, Side
from riverside.estimators.design.match import Match
from riverside.estimators.inference.clustered import cluster_variance, weight_shares
from riverside.estimators.inference.results import Estimate
from riverside.estimators.inputs.fate import Fate, require_matched
from riverside.estimators.inputs.linear import Bools, Floats, inverse, totals
from riverside.estimators.inputs.sample import Sample
from riverside.estimators.inputs.settings import require_count
from riverside.estimators.methods.scored import UsesScore
from riverside.estimators.scores.folds import FOLDS, final_step, folds_of
from riverside.estimators.scores.outcome_models import predict_out_of_fold
from riverside.estimators.scores.propensity import Scores, calibrated, fit_scores

HEAVY = 0.1  # the share of a group's weight from which a residual is leave-one-out


class _Weighting(UsesScore):
    def _fit_scores(self, sample: Sample, seed: int) -> Scores:
        scores = super()._fit_scores(sample, seed)
        if sample.supplied is None or self.estimand in ("att", "atu"):
            return scores  # scaling the weights to one sum undoes any error in the odds' level
        return calibrated(sample, scores)

    def _has_own_scale(self, sample: Sample) -> bool:
        """Supplied scores would not change when a covariate is left out."""
        return sample.supplied is None or self.estimand == "ato"

    def _match(self, sample: Sample, seed: int) -> Match:
        scores, fate = self._score(sample, seed)
        require_matched(sample, fate)
        kept = fate == Fate.KEPT
        weights, pool = kept * sample.mass, kept & ~sample.treated
        own = weights[pool]
        # With p the chance of being in the other group, a person stands for p / (1 - p) of them.
        log_odds = scores.index[scores.point[pool]] * (-1 if sample.swapped else 1)
        if self.estimand == "ato":
            chance = scores.probability[scores.point]
            weights *= np.where(sample.treated, 1 - chance, chance)
            weights[pool] *= weights[sample.treated].sum() / weights[pool].sum()
        elif self.estimand == "ate":
            # The weights 1 / (1 - p) sum to everyone. Less 1, which the other side gives them.
            weights[pool] = softmax(np.log(own) + np.logaddexp(0, log_odds)) * weights.sum() - own
        else:
            weights[pool] = softmax(np.log(own) + log_odds) * weights[sample.treated].sum()
        return Match(weights, fate, scores)


@dataclass(eq=False, repr=False)
class InverseWeighting(_Weighting):
    """Weight each person by the inverse of their chance of being in their own group.

    With p the score, the average effect gives the treated 1 / p and the others 1 / (1 - p). The
    effect on the treated multiplies both by p, and that on the untreated by 1 - p. Each group's
    weights are then scaled to the same sum.

    Parameters
    ----------
    estimand : {"att", "atu", "ate", "ato"}
        ``"ato"`` multiplies both by p (1 - p). These overlap weights give the effect on people
        who could well have been in either group (Li, Morgan and Zaslavsky 2018).
    inference : {"auto", "bootstrap", None}
        ``"auto"`` is the sandwich standard error, which allows for an estimated logit.
    propensity, support, n_bootstrap, random_state, n_jobs
        As in `PropensityMatching`.

    Examples
    --------
    >>> from riverside.data import load_lalonde
    >>> nsw = load_lalonde("nsw")
    >>> X = nsw.drop(columns=["treat", "re78"])
    >>> fit = InverseWeighting(estimand="ate").fit(X, nsw["re78"], treatment=nsw["treat"])
    >>> fit.inference_
    'sandwich, for an estimated score'
    """

    _estimands = ("att", "atu", "ate", "ato")

    def _estimate(self, design: Design, outcomes: Floats) -> Estimate:
        """The two weighted means and the logit are one set of estimating equations."""
        sample, signed, scores = design.sample, design.signed, design.scores
        treated = sample.treated[:, None]
        means = [signed[arm] @ outcomes[arm] for arm in (sample.treated, ~sample.treated)]
        terms = signed[:, None] * (outcomes - np.where(treated, means[0], -means[1]))
        if sample.cluster is None:
            _mend_heavy_terms(terms, signed, sample.treated, outcomes)
        else:  # each cluster's residual is taken from the other clusters' mean
            terms /= 1 - weight_shares(design)[:, None]
        method = "sandwich; score taken as known"
        if scores.logit is not None and scores.matrix is not None:
            p = expit(scores.logit.index)[sample.pattern, None]
            # How the log of each weight moves with the log odds.
            tilts = {"att": 1 - p, "atu": -p, "ate": 0 * p, "ato": 1 - 2 * p}
            slope = p - treated + tilts[design.estimand]
            moments = totals(sample.pattern, terms * slope, len(sample.matrix))
            pull = inverse(scores.logit.information) @ (scores.matrix.T @ moments)
            terms += sample.mass[:, None] * (treated - p) * (scores.matrix @ pull)[sample.pattern]
            method = "sandwich, for an estimated score"
        return _from_terms(sample, means[0] + means[1], terms, method)

    def _describe(self, design: Design) -> str:
        return "Overlap weighting" if self.estimand == "ato" else "Inverse probability weighting"


@dataclass(eq=False, repr=False, kw_only=True)
class DoublyRobust(_Weighting):
    """Predict each person's outcome in the other group, and correct that by weighted residuals.

    The estimate is right if either the score or the outcome model is. Both predict out of fold,
    so they may be as flexible as you like (Chernozhukov and others 2018).

    Parameters
    ----------
    propensity : classifier, optional
        The score's model. The default is a logit with a light ridge.
    outcome_model : regressor, optional
        Fitted to each group on its own. The default is least squares with a light ridge. A
        classifier serves for an outcome of 0 or 1.
    n_folds : int
        The folds for both models: at least 2, and at most the smaller group's size.
    inference : {"auto", "bootstrap", None}
        ``"auto"`` is the standard error of the efficient influence function.
    random_state : int, optional
        The seed for the bootstrap and for learners that have none. The folds need no seed.
    estimand, support, n_bootstrap, n_jobs
        As in `PropensityMatching`.

    Examples
    --------
    >>> from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
    >>> estimator = DoublyRobust(
    ...     propensity=RandomForestClassifier(min_samples_leaf=20),
    ...     outcome_model=RandomForestRegressor(min_samples_leaf=5),
    ... )
    """

    outcome_model: Any = None
    n_folds: int = FOLDS

    @property
    def fold_(self) -> pd.Series:
        """Each person's fold. People who share all their covariates may swap places in it."""
        check_is_fitted(self)
        fold = folds_of(self.design_.sample, self._as_fitted.n_folds)
        return pd.Series(fold, self.treated_.index, name="fold")

    def check_settings(self) -> None:
        super().check_settings()
        require_count("n_folds", self.n_folds, least=2)
        model = self.outcome_model
        if model is not None and not (hasattr(model, "fit") and hasattr(model, "predict")):
            raise ValueError(f"outcome_model must be None or a regressor, not {model!r}.")

    def _fit_scores(self, sample: Sample, seed: int) -> Scores:
        if sample.supplied is not None:
            return super()._fit_scores(sample, seed)
        return fit_scores(sample, self.propensity, seed, self.n_folds)

    def _net(self, side: Side, outcomes: Floats, seed: int) -> Floats:
        def residual(y: Floats) -> Floats:
            return y - predict_out_of_fold(side.sample, y, self.outcome_model, self.n_folds, seed)

        return side.sample.by_outcome((side.match, "net"), outcomes, residual)

    def _estimate(self, design: Design, outcomes: Floats) -> Estimate:
        terms = design.combine(
            [
                contrast(side.sample, side.match.weights)[:, None]
                * self._net(side, outcomes, design.seed)
                for side in design.sides
            ]
        )
        effect = terms.sum(axis=0)
        share = design.mass / design.mass.sum()
        terms -= np.outer(share, effect)
        if (cluster := design.sample.cluster) is not None:
            # Each cluster is compared with the effect in the other clusters.
            terms /= 1 - np.bincount(cluster, share)[cluster, None]
        return _from_terms(design.sample, effect, terms, "efficient influence function")

    def _describe(self, design: Design) -> str:
        model = self.outcome_model
        name = "least squares" if model is None else final_step(model)
        return f"Doubly robust weighting, with outcomes from {name} out of {self.n_folds} folds"


def _mend_heavy_terms(terms: Floats, signed: Floats, treated: Bools, outcomes: Floats) -> None:
    """A heavy weight shrinks its own residual, so that is taken from the others' mean."""
    for person in np.flatnonzero(np.abs(signed) > HEAVY):
        others = signed * (treated == treated[person])
        others[person] = 0
        if others.any():
            terms[person] = signed[person] * (outcomes[person] - others @ outcomes / others.sum())


def _from_terms(sample: Sample, effect: Floats, terms: Floats, method: str) -> Estimate:
    """The estimate whose error is the sum of ``terms`` (people, outcomes)."""
    if sample.cluster is None:
        return Estimate(effect, np.sqrt((terms**2).sum(axis=0)), method)
    variance = cluster_variance(sample.cluster, terms)
    return Estimate(effect, np.sqrt(variance), f"cluster-robust {method}")
