"""The paper's score: a logit whose interactions enter step by step (section IV)."""

from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import chdtri, expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from riverside.data.checks import examples, require_complete
from riverside.estimators.inputs.encoding import design_matrix, encode, find_levels, standardise
from riverside.estimators.inputs.linear import Floats, Ints, gram, inverse
from riverside.estimators.inputs.reading import as_table
from riverside.estimators.inputs.settings import require_count, require_share
from riverside.estimators.scores.logit import Logit, fit_logit

MAX_CANDIDATES = 5000


class StepwiseLogit(ClassifierMixin, BaseEstimator):
    """An unpenalised logit on every covariate, and on the products that prove significant.

    The candidates are the squares and pairwise products of the terms. They enter in order of
    Rao's score statistic, each given those before it. The logit is then fitted again, and the
    search repeats until no candidate is significant.

    Parameters
    ----------
    alpha : float
        The level at which a candidate enters.
    min_count : int
        A candidate must be non-zero for this many people in each group. A rarer product would
        single people out and not describe them.

    Attributes
    ----------
    interactions_ : list of str
        The products that entered, in order, such as ``"age:educ"``.

    Examples
    --------
    >>> from riverside.estimators import PropensityMatching, StepwiseLogit
    >>> estimator = PropensityMatching(propensity=StepwiseLogit(alpha=0.05))
    """

    def __init__(self, alpha: float = 0.05, min_count: int = 5) -> None:
        self.alpha = alpha
        self.min_count = min_count

    def fit(self, X: pd.DataFrame | ArrayLike, y: ArrayLike) -> Self:
        """Choose the interactions and fit the logit of the two classes in ``y``."""
        table = self._table(X, reset=True)
        labels = column_or_1d(y, warn=True)
        check_classification_targets(labels)
        self.classes_, second = np.unique(labels, return_inverse=True)
        if len(self.classes_) != 2:
            raise ValueError(
                "Only binary classification is supported, and y has "
                f"{len(self.classes_)} class(es): {examples(self.classes_)}."
            )
        if len(second) != len(table):
            raise ValueError(f"y has {len(second):,} rows, but X has {len(table):,}.")
        self._levels = find_levels(table)
        terms, columns = encode(table, self._levels)
        matrix, _, pattern = design_matrix(columns, len(table))
        self._centre, self._sd = standardise(matrix)
        treated, people = np.bincount(pattern, second), np.bincount(pattern).astype(float)
        self._pairs, _, logit = self.search(matrix, -self._centre / self._sd, treated, people)
        # Far enough in the direction of separation that separated rows are predicted as 0 or 1.
        self._coefficients = logit.coefficients + 40 * logit.escape.sum(axis=0)
        self.interactions_ = interaction_names(terms, self._pairs)
        return self

    def decision_function(self, X: pd.DataFrame | ArrayLike) -> Floats:
        """The log odds of the second class."""
        check_is_fitted(self)
        columns = encode(self._table(X, reset=False), self._levels)[1]
        matrix = np.column_stack([np.ones(columns.shape[1]), (columns.T - self._centre) / self._sd])
        return _expanded(matrix, self._pairs) @ self._coefficients

    def predict_proba(self, X: pd.DataFrame | ArrayLike) -> Floats:
        """The probability of each class, in the order of ``classes_``."""
        index = self.decision_function(X)
        return np.column_stack([expit(-index), expit(index)])

    def predict(self, X: pd.DataFrame | ArrayLike) -> np.ndarray:
        """The likelier class."""
        second = self.decision_function(X) > 0
        return self.classes_[second.astype(int)]

    def search(
        self, matrix: Floats, zero: Floats, treated: Floats, people: Floats
    ) -> tuple[Ints, Floats, Logit]:
        """The pairs of columns that enter, the matrix with their products, and its logit.

        Takes the arguments of `fit_logit`, and the standardised value of each term's ``zero``.
        """
        require_share("alpha", self.alpha)
        require_count("min_count", self.min_count, least=0)
        nonzero = (np.abs(matrix[:, 1:] - zero) > 1e-9).astype(float)
        groups = (treated, people - treated)
        fewest = np.minimum(*[(nonzero.T * group) @ nonzero for group in groups])
        candidates = np.argwhere(np.triu(fewest >= self.min_count)) + 1
        if len(candidates) > MAX_CANDIDATES:
            raise ValueError(
                f"The {len(zero)} terms make {len(candidates):,} candidate interactions, and the "
                f"limit is {MAX_CANDIDATES:,}. Use fewer covariates, or merge rare categories."
            )
        chosen = np.empty((0, 2), dtype=np.int64)
        while True:
            model = _expanded(matrix, chosen)
            logit = fit_logit(model, treated, people)
            entered = _enter(model, logit, candidates, treated, people, chdtri(1, self.alpha))
            if not entered:
                return chosen, model, logit
            chosen = np.vstack([chosen, candidates[entered]])
            candidates = np.delete(candidates, entered, axis=0)

    def _table(self, X: pd.DataFrame | ArrayLike, reset: bool) -> pd.DataFrame:
        labelled = isinstance(X, pd.DataFrame)
        table = as_table(validate_data(self, X, reset=reset, skip_check_array=labelled), "X")
        require_complete(table)
        return table

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


def interaction_names(terms: list[str], pairs: Ints) -> list[str]:
    """Names for pairs of matrix columns, whose first column is the constant."""
    return [f"{terms[a - 1]}^2" if a == b else f"{terms[a - 1]}:{terms[b - 1]}" for a, b in pairs]


def _expanded(matrix: Floats, pairs: Ints) -> Floats:
    return np.hstack([matrix, matrix[:, pairs[:, 0]] * matrix[:, pairs[:, 1]]])


def _enter(
    model: Floats, logit: Logit, candidates: Ints, treated: Floats, people: Floats, critical: float
) -> list[int]:
    """The candidates that enter in one round, at the current fit's weights.

    Of the covariance of the candidates' scores, only the diagonal and the columns of those that
    enter are ever computed.
    """
    if not len(candidates):
        return []
    probability = expit(logit.index)
    weights = people * probability * (1 - probability)
    terms = np.ascontiguousarray(model[:, : candidates.max() + 1])
    left, right = candidates.T

    def with_each(values: Floats) -> Floats:
        """The sum of ``values`` times each candidate."""
        products = gram(terms, np.maximum(values, 0)) - gram(terms, np.maximum(-values, 0))
        return products[left, right]

    score = with_each(treated - people * probability)
    alone = gram(terms**2, weights)[left, right]
    cross = np.zeros((len(candidates), model.shape[1]))
    for start in range(0, len(model), 256):
        rows = slice(start, start + 256)
        block = np.ascontiguousarray(terms[rows].T)
        cross += (block[left] * block[right]) @ (model[rows] * weights[rows, None])
    # The scores' variances, given the terms that are already in the model.
    explained = cross @ inverse(gram(model, weights))
    variance = alone - np.einsum("ij,ij->i", explained, cross)
    entered: list[int] = []
    roots = np.empty((len(candidates), 0))  # a Cholesky factor, with a column for each entry
    while True:
        statistic = score**2 / np.where(variance > 1e-8 * alone + 1e-12, variance, np.inf)
        # Rounded, so that of two equivalent candidates the first always wins.
        best = int(np.argmax(statistic.round(6)))
        if statistic[best] <= critical:
            return entered
        entered.append(best)
        column = with_each(weights * terms[:, left[best]] * terms[:, right[best]])
        root = (column - explained @ cross[best] - roots @ roots[best]) / variance[best] ** 0.5
        score, variance = score - root * score[best] / root[best], variance - root**2
        roots = np.column_stack([roots, root])
