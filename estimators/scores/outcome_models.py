"""What everyone's outcome would be in the comparison group, predicted out of fold."""

import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier

from riverside.estimators.inputs.linear import Floats, Ints, gram
from riverside.estimators.inputs.sample import Sample
from riverside.estimators.scores.folds import folds_of, in_order, learner_rows, seeded


def predict_out_of_fold(
    sample: Sample, outcomes: Floats, model: BaseEstimator | None, folds: int, seed: int
) -> Floats:
    """Each of the ``outcomes`` (people, outcomes), from the comparison people of other folds."""
    predicted = np.empty_like(outcomes)
    for column, outcome in zip(predicted.T, outcomes.T, strict=True):
        fold = folds_of(sample, folds, outcome)
        if np.ptp(fold[~sample.treated]) == 0:
            raise ValueError(f"The {sample.names[1]} people all fall in one fold.")
        if model is None:
            column[:] = _least_squares(sample, outcome, fold)
        else:
            column[:] = _learn(sample, outcome, fold, seeded(model, seed))
    return predicted


def _least_squares(sample: Sample, outcome: Floats, fold: Ints) -> Floats:
    """A ridge, worth a person for each term, keeps slopes defined where the folds lack a term."""
    held = [np.flatnonzero(fold == number) for number in range(fold.max() + 1)]
    products, moments = [], []
    for people in held:
        pool = people[~sample.treated[people]]
        rows = sample.matrix[sample.pattern[pool]]
        products.append(gram(rows, np.ones(len(pool))))
        moments.append(outcome[pool] @ rows)
    ridge = len(sample.terms) * np.diag(np.arange(sample.matrix.shape[1]) > 0)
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
        test = rows.iloc[sample.pattern[fold == number]]
        if np.ptp(outcome[train]) == 0:  # which a classifier would refuse
            predicted[fold == number] = outcome[train[0]]
        elif is_classifier(model):
            low, high = outcome.min(), outcome.max()
            fitted = clone(model).fit(rows.iloc[sample.pattern[train]], outcome[train] == high)
            predicted[fold == number] = low + (high - low) * fitted.predict_proba(test)[:, 1]
        else:
            fitted = clone(model).fit(rows.iloc[sample.pattern[train]], outcome[train])
            predicted[fold == number] = fitted.predict(test)
    return predicted
