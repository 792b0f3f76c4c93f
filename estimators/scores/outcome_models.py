"""What everyone's outcome would be in the comparison group, predicted out of fold."""

import numpy as np
from sklearn.base import BaseEstimator, is_classifier

from riverside.estimators.inputs.linear import Floats, Ints, gram
from riverside.estimators.inputs.sample import Sample
from riverside.estimators.scores.folds import fit_learner, folds_of, in_order, learner_rows, seeded


def predict_out_of_fold(
    sample: Sample, outcome: Floats, model: BaseEstimator | None, folds: int, seed: int
) -> Floats:
    """Everyone's ``outcome``, from the comparison people of other folds."""
    fold = folds_of(sample, folds, outcome)
    if np.ptp(fold[~sample.treated]) == 0:
        raise ValueError(f"The {sample.names[1]} people all fall in one fold.")
    if model is None:
        return _least_squares(sample, outcome, fold)
    return _learn(sample, outcome, fold, seeded(model, seed))


def _least_squares(sample: Sample, outcome: Floats, fold: Ints) -> Floats:
    """A ridge keeps slopes defined where the folds lack a term."""
    held = [np.flatnonzero(fold == number) for number in range(fold.max() + 1)]
    weight = sample.mass / sample.mass[~sample.treated].mean()
    products, moments = [], []
    for people in held:
        pool = people[~sample.treated[people]]
        rows = sample.matrix[sample.pattern[pool]]
        products.append(gram(rows, weight[pool]))
        moments.append((weight * outcome)[pool] @ rows)
    penalty = np.diag(np.arange(sample.matrix.shape[1]) > 0)
    slopes = np.linalg.solve(sum(products) + len(sample.terms) * penalty, sum(moments))
    residuals = outcome - (sample.matrix @ slopes)[sample.pattern]
    noise, signal = np.average(residuals**2, 0, weight * ~sample.treated), slopes[1:] @ slopes[1:]
    # Hoerl, Kennard and Baldwin's (1975) ridge, but worth no more than a person for each term.
    ridge = len(sample.terms) * np.clip(noise / (max(noise, signal) or 1), 1e-6, 1) * penalty
    predicted = np.empty(len(outcome))
    for people, product, moment in zip(held, products, moments, strict=True):
        slopes = np.linalg.solve(sum(products) - product + ridge, sum(moments) - moment)
        predicted[people] = (sample.matrix @ slopes)[sample.pattern[people]]
    return predicted


def _learn(sample: Sample, outcome: Floats, fold: Ints, model: BaseEstimator) -> Floats:
    if is_classifier(model) and len(np.unique(outcome)) > 2:
        raise ValueError(
            "outcome_model is a classifier, but the outcome takes more than two values. "
            "Use a regressor."
        )
    rows, predicted = learner_rows(sample, model), np.empty(len(outcome))
    people = in_order(sample, outcome)
    for number in np.unique(fold):
        train = people[(fold[people] != number) & ~sample.treated[people]]
        known, test = rows.iloc[sample.pattern[train]], rows.iloc[sample.pattern[fold == number]]
        weight = None if sample.weight is None else sample.weight[train]
        if np.ptp(outcome[train]) == 0:  # which a classifier would refuse
            predicted[fold == number] = outcome[train[0]]
        elif is_classifier(model):
            low, high = outcome.min(), outcome.max()
            fitted = fit_learner(model, known, outcome[train] == high, weight)
            predicted[fold == number] = low + (high - low) * fitted.predict_proba(test)[:, 1]
        else:
            fitted = fit_learner(model, known, outcome[train], weight)
            predicted[fold == number] = fitted.predict(test)
    return predicted
