"""Many estimators on one sample, sharing each score and each search."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import clone

from riverside.data.outliers import Real
from riverside.estimators.base import Estimator
from riverside.estimators.design.match import MatchingWarning
from riverside.estimators.inference.estimates import infer_each, raised
from riverside.estimators.inputs.doubts import refuse_doubtful_values
from riverside.estimators.inputs.reading import read_outcomes, read_sample, refuse_matched_outcomes
from riverside.estimators.inputs.sample import Sample
from riverside.estimators.inputs.settings import draw_seed
from riverside.estimators.inputs.unstated import refuse_unstated_clusters
from riverside.estimators.methods.scored import UsesScore
from riverside.runtime.seeds import Seed

type Estimators = Mapping[str, Estimator] | Sequence[Estimator] | Estimator


def compare(
    estimators: Estimators,
    X: pd.DataFrame | ArrayLike,
    y: pd.DataFrame | ArrayLike,
    *,
    treatment: ArrayLike,
    baseline: ArrayLike | None = None,
    scores: ArrayLike | None = None,
    clusters: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    independent: bool = False,
    real: Real = (),
    random_state: Seed = None,
) -> pd.DataFrame:
    """Several estimators' effects on one or more outcomes, side by side.

    Each row is what that estimator gives alone with the same seed. But a score is fitted only
    once, in the sample and in each bootstrap replicate, however many estimators use it.

    Parameters
    ----------
    estimators : list, or dict by name
        They are left unfitted.
    X, y, treatment, baseline, scores, clusters, sample_weight, independent, real
        As in `Estimator.fit`, except that ``y`` may have several columns.
    random_state : int, optional
        The seed for the estimators that have none of their own.

    Returns
    -------
    DataFrame
        By estimator and outcome: the columns of `Estimator.estimate`, the ``estimand``, the number
        of its people who were left out (``n_dropped``), and the treated who remain (``n_treated``).
        An estimator that these data defeat has only a ``problem``, unless all fail.
    """
    sample = read_sample(X, treatment, scores, clusters, independent, sample_weight)
    outcomes = read_outcomes(sample, y, baseline)
    refuse_matched_outcomes(sample, read_outcomes(sample, y))
    refuse_doubtful_values(sample, y, baseline, real)
    if any(estimator.inference is not None for estimator in named(estimators).values()):
        refuse_unstated_clusters(sample, outcomes.to_numpy(), "compare")
    copies, problems = named(estimators), dict[str, str]()
    matched = match_all(copies, sample, draw_seed(random_state), problems)
    table = effects_of(matched, outcomes, problems)
    for name, problem in problems.items():
        warnings.warn(f"{name} gives no estimate. {problem}", MatchingWarning, stacklevel=2)
    return with_problems(table, list(copies), problems)


def named(estimators: Estimators) -> dict[str, Estimator]:
    """Unfitted copies by name. Those in a list are named as they print."""
    if isinstance(estimators, Estimator):
        estimators = [estimators]
    if not isinstance(estimators, Mapping):
        names = [" ".join(repr(estimator).split()) for estimator in estimators]
        if len(set(names)) < len(names):
            raise ValueError("Two of the estimators are the same. Name them in a dict.")
        estimators = dict(zip(names, estimators, strict=True))
    if not estimators or not all(isinstance(e, Estimator) for e in estimators.values()):
        raise ValueError("estimators must be one or more estimators, such as [KernelMatching()].")
    return {name: clone(estimator) for name, estimator in estimators.items()}


def match_all(
    estimators: Estimators, sample: Sample, seed: int, problems: dict[str, str] | None = None
) -> dict[str, Estimator]:
    """Copies of the estimators, each matched on the sample, with ``seed`` if it has none.

    Given ``problems``, one that these people defeat is noted there and left out, unless all are.
    """
    copies = named(estimators)
    if sample.supplied is not None and not any(isinstance(e, UsesScore) for e in copies.values()):
        raise ValueError("scores do not apply to any of these estimators.")
    for name, estimator in copies.items():
        with _naming(name, None):
            estimator.check_settings()
            estimator.check_sample(sample)
    for name, estimator in copies.items():
        with _naming(name, problems):
            own = estimator.random_state
            estimator.fit_sample(sample, seed if own is None else draw_seed(own), f"{name}: ")
    return _survivors(copies, problems)


def effects_of(
    matched: Mapping[str, Estimator], outcomes: pd.DataFrame, problems: dict[str, str] | None = None
) -> pd.DataFrame:
    """The table of `compare`, from the estimators and any ``problems`` of `match_all`."""
    pairs = [(estimator.procedure_, estimator.design_) for estimator in matched.values()]
    tables = {}
    for (name, estimator), found in zip(matched.items(), infer_each(pairs, outcomes), strict=True):
        with _naming(name, problems):
            table, design = raised(found), estimator.design_
            table.insert(5, "n_treated", (design.sample.treated & ~design.lost).sum())
            table.insert(6, "n_dropped", design.lost.sum())
            tables[name] = table.assign(estimand=design.estimand)
    return pd.concat(_survivors(tables, problems), names=["estimator"])


def with_problems(
    table: pd.DataFrame, names: list[str], problems: Mapping[str, str]
) -> pd.DataFrame:
    """`effects_of`, with empty rows for the estimators that failed, and the column ``problem``."""
    rows = [(name, outcome) for name in names for outcome in table.index.unique("outcome")]
    if problems:
        table = table.reindex(pd.MultiIndex.from_tuples(rows, names=table.index.names))
    return table.assign(
        problem=[problems.get(name, "") for name in table.index.get_level_values(0)]
    )


def _survivors[T](found: dict[str, T], problems: dict[str, str] | None) -> dict[str, T]:
    if left := {name: value for name, value in found.items() if name not in (problems or ())}:
        return left
    raise ValueError(next(f"{name}: {problem}" for name, problem in (problems or {}).items()))


@contextmanager
def _naming(name: str, problems: dict[str, str] | None) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        if problems is None:
            raise ValueError(f"{name}: {error}") from error
        problems[name] = str(error)
