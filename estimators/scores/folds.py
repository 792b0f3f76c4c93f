"""Folds and inputs for scikit-learn's learners, none of which depends on the order of the rows."""

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import has_fit_parameter

from riverside.estimators.inputs.clusters import deal
from riverside.estimators.inputs.linear import Floats, Ints
from riverside.estimators.inputs.sample import Sample

FOLDS = 5
_RESERVED = r'[\[\]<>{}",:\n]'  # in the names of columns, by XGBoost or LightGBM


def in_order(sample: Sample, outcome: Floats | None = None) -> Ints:
    """The people, in an order that follows their values, with ``outcome`` breaking ties."""
    if sample.origin is not None:
        return np.argsort(_ranks(sample))
    kinds = sample.actual.kinds()
    order = sample.shared("order", lambda: np.argsort(kinds))
    if outcome is not None and len(sample.matrix) < len(kinds):
        same = np.diff(kinds[order]) == 0
        tied = np.flatnonzero(np.append(same, False) | np.append(False, same))
        order = order.copy()
        order[tied] = order[tied][np.lexsort((outcome[order[tied]], kinds[order[tied]]))]
    return order


def _ranks(sample: Sample, outcome: Floats | None = None) -> Ints:
    """A person who is drawn twice into a resample has one rank, and so stays in one fold."""
    if sample.origin is not None:
        return _ranks(sample.origin)[sample.person]
    ranks = np.empty(len(sample.pattern), dtype=np.int64)
    ranks[in_order(sample, outcome)] = np.arange(len(ranks))
    return ranks


def folds_of(sample: Sample, folds: int, outcome: Floats | None = None) -> Ints:
    """Each person's fold. Each group is dealt out evenly, in its patterns' scrambled order.

    A cluster stays whole, or a model would be tested on people whom it had already seen.
    """
    whole = (sample.origin or sample).actual
    if (fewest := min(whole.count(whole.treated), whole.count(~whole.treated))) < folds:
        raise ValueError(
            f"Predicting out of {folds} folds needs at least {folds} {whole.unit_name} in each "
            f"group, but one has {fewest}."
        )
    if whole.cluster is None:
        return _ranks(sample, outcome) % folds
    fold = deal(whole.cluster, whole.treated, folds)
    return fold if sample.person is None else fold[sample.person]


def pattern_means(sample: Sample, values: Floats) -> Floats:
    """Each pattern's mean of people's ``values``. It is the same in any order of the rows."""
    people, size = in_order(sample), len(sample.matrix)
    pattern = sample.pattern[people]
    return np.bincount(pattern, values[people], size) / np.maximum(
        np.bincount(pattern, None, size), 1
    )


def fit_learner(
    model: BaseEstimator, X: pd.DataFrame, y: np.ndarray, weight: Floats | None
) -> BaseEstimator:
    """A fitted copy. In a pipeline, any sampling weights go to the last step."""
    if weight is None:
        return clone(model).fit(X, y)
    name, last = model.steps[-1] if hasattr(model, "steps") else ("", model)
    if not has_fit_parameter(last, "sample_weight"):
        raise ValueError(f"{final_step(model)} takes no sample_weight. Choose a learner that does.")
    argument = f"{name}__sample_weight" if name else "sample_weight"
    return clone(model).fit(X, y, **{argument: weight / weight.mean()})


def seeded(model: BaseEstimator, seed: int) -> BaseEstimator:
    """A copy of the model, with the seed wherever it has none."""
    model = clone(model)
    unseeded = [k for k, v in model.get_params().items() if "random_state" in k and v is None]
    return model.set_params(**dict.fromkeys(unseeded, seed))


def final_step(model: BaseEstimator) -> str:
    """The name of a model's class, or of the last step of a pipeline."""
    return type(model.steps[-1][1] if hasattr(model, "steps") else model).__name__


def learner_rows(sample: Sample, model: BaseEstimator) -> pd.DataFrame:
    """A row for each pattern: as the caller gave it if the model encodes, and else with dummies."""
    parts = [type(part).__name__ for part in (model, *model.get_params().values())]
    if any(part == "ColumnTransformer" or part.endswith("Encoder") for part in parts):
        return sample.table.iloc[sample.example]
    values = sample.matrix[:, 1:] * sample.sd + sample.centre
    values = np.where(np.abs(values - values.round()) < 1e-9, values.round(), values)
    names = pd.Index(sample.terms, dtype=str).str.replace(_RESERVED, "_", regex=True)
    if names.str.replace(" ", "_").has_duplicates:  # as LightGBM would read them
        names = names + "_" + np.arange(len(names)).astype(str)
    return pd.DataFrame(values, columns=names)
