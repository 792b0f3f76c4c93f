"""The propensity score P(X), from a logit, any classifier or the caller, and its common support."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import joblib
import numpy as np
from scipy.special import expit, logit
from sklearn.base import BaseEstimator

from riverside.data.checks import examples
from riverside.estimators.inputs.fate import Fate, require_matched
from riverside.estimators.inputs.linear import Bools, Floats, Ints
from riverside.estimators.inputs.sample import Sample
from riverside.estimators.inputs.separation import lone_categories
from riverside.estimators.inputs.settings import require_choice
from riverside.estimators.scores.folds import (
    FOLDS,
    final_step,
    fit_learner,
    folds_of,
    in_order,
    learner_rows,
    pattern_means,
    seeded,
)
from riverside.estimators.scores.logit import (
    LEAST_RIDGE,
    Logit,
    fit_logit,
    refit_logit,
    ridge_logit,
    separating_terms,
    suitable_ridge,
)
from riverside.estimators.scores.stepwise import StepwiseLogit, interaction_names

type Support = str | tuple[float, float] | None

_SUPPORT_OF = {"treated": "treated", "comparison": "controls"}
_PLAIN: tuple[str, ...] = (
    "LogisticRegression",
    "LogisticRegressionCV",
    "Pipeline",
    "ColumnTransformer",
)
_PLAIN += ("Scaler", "OneHotEncoder", "SimpleImputer")
MISCALIBRATED = 3.0  # standard errors between the number of treated and the sum of the scores
SURE = 10.0  # log odds that stand in for a score of exactly 0 or 1


@dataclass(frozen=True, eq=False)
class Scores:
    """The distinct scores in rising order, and each person's point among them.

    Attributes
    ----------
    probability, index : ndarray (points,)
        Each score, and its log odds. The index is infinite only where a logit is separated.
    point : ndarray (people,)
        Each person's position in those.
    source : str
        How the scores were made, in words.
    logit, matrix, terms
        The fit, its design matrix and its terms' names, if the score is our own logit.
    """

    probability: Floats
    index: Floats
    point: Ints
    source: str
    logit: Logit | None = None
    matrix: Floats | None = None
    terms: tuple[str, ...] = ()

    def on(self, scale: str) -> Floats:
        """The distinct scores on the ``"probability"`` or the ``"logit"`` scale."""
        return self.index if scale == "logit" else self.probability


def check_score_settings(propensity: Any, support: Any) -> None:
    """Refuse a score model or a rule of support that is not one."""
    if propensity is not None and not hasattr(propensity, "predict_proba"):
        shown = repr(propensity) if isinstance(propensity, str) else type(propensity).__name__
        raise ValueError(
            f"propensity must be None or a classifier with predict_proba, not {shown}. "
            "To supply scores of your own, call fit(..., scores=...)."
        )
    if not isinstance(support, tuple | list):
        require_choice("support", support, [None, "both", "treated", "controls"])
    elif not (
        len(support) == 2
        and np.array(support).dtype.kind in "if"
        and 0 <= support[0] < support[1] <= 1
    ):
        raise ValueError(f"support must be two rising probabilities, not {support!r}.")


def fit_scores(
    sample: Sample, propensity: BaseEstimator | None, seed: int, folds: int | None = None
) -> Scores:
    """The sample's scores, fitted once however many estimators ask for them.

    They are always the probability of treatment, even where the groups have swapped parts.
    With ``folds``, every model predicts out of fold.
    """
    sample = sample.actual
    if sample.supplied is not None:
        supplied = sample.supplied
        return sample.shared("supplied", lambda: _given(sample, supplied, "supplied"))
    if propensity is None or type(propensity) is StepwiseLogit:
        key = ("logit", propensity and (propensity.alpha, propensity.min_count), folds)
        if folds:
            return sample.shared(key, partial(_cross_fitted_logit, sample, propensity, folds))
        return sample.shared(key, partial(_logit, sample, propensity))
    model = seeded(propensity, seed)
    if not _is_plain_logit(model):
        # A flexible model remembers who was treated, so its scores for its own training rows
        # would pull apart people who are alike.
        folds = folds or FOLDS
    return sample.shared((joblib.hash(model), folds), lambda: _classify(sample, model, folds))


def calibrated(sample: Sample, scores: Scores) -> Scores:
    """The scores; or, if they imply the wrong number of treated, a logit on their log odds.

    A classifier with class weights ranks people well, but its scores are not their chances. This is
    Platt's (1999) scaling.
    """
    sample, point = sample.actual, scores.point
    chance = scores.probability[point]
    noise = sample.mass**2 @ (chance * (1 - chance))
    if (sample.mass @ (sample.treated - chance)) ** 2 <= MISCALIBRATED**2 * noise:
        return scores
    treated, people = (np.bincount(point, sample.mass * arm) for arm in (sample.treated, True))
    line = np.column_stack([np.ones(len(scores.index)), np.clip(scores.index, -SURE, SURE)])
    chance = expit(line @ ridge_logit(line, treated, people, LEAST_RIDGE))
    return _given(sample, chance[point], f"{scores.source}, recalibrated")


def on_support(
    sample: Sample, scores: Scores, support: Support, fate: Ints | None = None, strict: bool = True
) -> Ints:
    """Each person's `Fate` after trimming to the common support, given any ``fate`` so far.

    If ``strict``, treated people who are separated are an error, unless the support trims them.
    """
    fate = np.zeros_like(scores.point) if fate is None else fate.copy()
    certain = np.isinf(scores.index)
    if certain.any():
        fate[certain[scores.point] & (fate == Fate.KEPT)] = Fate.SEPARATED
        lost = int(np.count_nonzero(fate[sample.treated] == Fate.SEPARATED))
        asked = support not in (None, _SUPPORT_OF[sample.names[1]]) or sample.lenient or not strict
        if lost == sample.treated.sum() or (lost and not asked):
            raise ValueError(_separation(sample, scores, lost))
    if support is None:
        return fate
    require_matched(sample, fate)
    sample = sample.actual
    outside: Bools = np.zeros(len(fate), dtype=bool)
    if isinstance(support, str):
        for name, group in (("treated", sample.treated), ("controls", ~sample.treated)):
            if support in (name, "both"):
                others = scores.point[~group & (fate == Fate.KEPT)]
                outside |= group & ((scores.point < others.min()) | (scores.point > others.max()))
    else:
        inside = (support[0] <= scores.probability) & (scores.probability <= support[1])
        outside = ~inside[scores.point]
    fate[outside & (fate == Fate.KEPT)] = Fate.OFF_SUPPORT
    for name, group in (("treated", sample.treated), ("comparison", ~sample.treated)):
        if fate[group].all():
            raise ValueError(f"No {name} person has a score within support={support!r}.")
    return fate


def _is_plain_logit(model: BaseEstimator) -> bool:
    """Any step but scaling or dummies, such as splines or a target encoder, makes it flexible."""
    parts = [type(p).__name__ for p in (model, *model.get_params().values()) if hasattr(p, "fit")]
    return all(name.endswith(_PLAIN) for name in parts)


def _logit(sample: Sample, stepwise: StepwiseLogit | None) -> Scores:
    _require_variation(sample)
    treated, people = (
        sample.by_pattern(sample.mass * sample.treated),
        sample.by_pattern(sample.mass),
    )
    matrix, terms, source = sample.matrix, sample.terms, "unpenalised logit"
    if sample.origin is not None:
        # A replicate keeps the whole sample's terms, and starts from its coefficients.
        whole = fit_scores(sample.origin, stepwise, 0)
        assert whole.logit is not None and whole.matrix is not None
        matrix, terms = whole.matrix, list(whole.terms)
        fit = refit_logit(matrix, treated, people, whole.logit)
    elif stepwise is not None:
        zero = -sample.centre / sample.sd
        pairs, matrix, fit = stepwise.search(matrix, zero, treated, people)
        terms = terms + interaction_names(terms, pairs)
        source = f"logit with {len(pairs)} interactions entered stepwise"
    else:
        fit = fit_logit(matrix, treated, people)
    present = np.flatnonzero(people)
    point = np.zeros(len(people), dtype=np.int64)
    index, point[present] = np.unique(fit.index[present], return_inverse=True)
    return Scores(expit(index), index, point[sample.pattern], source, fit, matrix, tuple(terms))


def _cross_fitted_logit(sample: Sample, stepwise: StepwiseLogit | None, folds: int) -> Scores:
    """Out-of-fold scores from a logit whose light ridge keeps any fold from being separated."""
    _require_variation(sample)
    fold, matrix, source = folds_of(sample, folds), sample.matrix, "logit"
    if stepwise is not None:  # the terms are chosen once, since a fold alone could be separated
        whole = fit_scores(sample, stepwise, 0)
        assert whole.matrix is not None
        matrix, source = whole.matrix, whole.source

    def counts(among: Bools) -> tuple[Floats, Floats]:
        mass = sample.mass * among
        return sample.by_pattern(mass * sample.treated), sample.by_pattern(mass)

    ridge, start = suitable_ridge(matrix, *counts(fold >= 0))
    index = np.empty(len(fold))
    for number in range(folds):
        held = fold == number
        coefficients = ridge_logit(matrix, *counts(~held), ridge, start)
        index[held] = (matrix @ coefficients)[sample.pattern[held]]
    if index[sample.treated].min() > index[~sample.treated].max():
        on_support(sample, _logit(sample, None), None)  # raises an error that names the covariate
    return _alike(sample, expit(index), f"{source}, predicted out of {folds} folds")


def _classify(sample: Sample, model: BaseEstimator, folds: int | None) -> Scores:
    """Scores from a classifier, out of fold if there are ``folds``."""
    people, rows = in_order(sample), learner_rows(sample, model)
    if folds is None:
        splits, source = [(people, people)], " ".join(repr(model).split())
    else:
        fold = folds_of(sample, folds)[people]
        splits = [(people[fold != number], people[fold == number]) for number in np.unique(fold)]
        source = f"{final_step(model)}, predicted out of {folds} folds"
    chance = np.empty(len(people))
    for train, test in splits:
        weight = None if sample.weight is None else sample.weight[train]
        fitted = fit_learner(
            model, rows.iloc[sample.pattern[train]], sample.treated[train] * 1, weight
        )
        chance[test] = fitted.predict_proba(rows.iloc[sample.pattern[test]])[:, 1]
    return calibrated(sample, _alike(sample, chance, source))


def _alike(sample: Sample, probability: Floats, source: str) -> Scores:
    """People who look alike get one score."""
    return _given(sample, pattern_means(sample, probability)[sample.pattern], source)


def _require_variation(sample: Sample) -> None:
    if len(sample.matrix) == 1:
        raise ValueError(
            f"No covariate varies ({examples(sample.table.columns)}), so the score is constant."
        )


def _given(sample: Sample, probability: Floats, source: str) -> Scores:
    if np.ptp(probability) < 1e-12:
        raise ValueError(
            f"The score ({source}) is constant at {probability[0]:.3g}, so matching on it would "
            "adjust for nothing. A heavy penalty or unscaled covariates can cause this."
        )
    one, other = probability[sample.treated], probability[~sample.treated]
    if one.min() > other.max() or one.max() < other.min():
        raise ValueError(
            f"The score ({source}) separates the groups perfectly: no treated person's score "
            "overlaps those of the comparison group."
        )
    distinct, point = np.unique(probability, return_inverse=True)
    return Scores(distinct, logit(np.clip(distinct, 1e-15, 1 - 1e-15)), point, source)


def _separation(sample: Sample, scores: Scores, lost: int) -> str:
    assert scores.logit is not None
    (own, other), size = sample.names, sample.treated.sum()
    culprits, alone = lone_categories(sample)
    if alone.sum() < lost:  # a number or a combination is at fault
        culprits += separating_terms(scores.logit, scores.terms, not sample.swapped)
    trim = f", or set support={_SUPPORT_OF[own]!r} to leave those people out"
    remedy = trim if lost < size else ""
    return (
        f"Perfect separation: {examples(culprits)} marks out {lost:,} of the {size:,} {own} "
        f"people, and nobody in the {other} group is like them. Drop or coarsen it{remedy}."
    )
