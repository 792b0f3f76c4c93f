"""The boosted trees, against a search of every split."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from riverside.estimators.scores import trees


def slow_tree(X, gradient, hessian, rows):
    """Everyone's value under the best oblivious tree on ``rows``."""

    def sums(leaf):
        return (np.bincount(leaf[rows], v[rows], 32) for v in (gradient, hessian))

    def gain(leaf):
        g, h = sums(leaf)
        return round(np.sum(g**2 / (h + trees.PRIOR)), 9)

    leaf = np.zeros(len(X), dtype=int)
    for _ in range(trees.DEPTH):
        leaf = max((2 * leaf + (x > cut) for x in X.T for cut in np.unique(x)[:-1]), key=gain)
    g, h = sums(leaf)
    return (g / (h + trees.PRIOR))[leaf]


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.integers(0, 10_000))
def test_a_tree_is_that_of_a_full_search(seed):
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.normal(size=(150, 2)).round(1), rng.random((150, 2)) < [0.1, 0.8]])
    gradient, hessian = rng.normal(size=150) + X[:, 2], rng.uniform(0.5, 2, 150)
    rows, leaf = np.arange(120, dtype=np.uint32), np.empty(150, dtype=np.uint8)
    values = trees._grow(trees.binned(trees.bin_codes(X.T), 120), rows, gradient, hessian, leaf)
    np.testing.assert_allclose(values[leaf], slow_tree(X, gradient, hessian, rows), atol=1e-10)


def test_nobody_is_predicted_from_their_own_outcome():
    rng = np.random.default_rng(0)
    X, noise, fold = rng.normal(size=(3, 2000)), rng.normal(size=2000), np.arange(2000) % 5
    step, bins = np.sign(X[0]), trees.binned(trees.bin_codes(X), 2000)
    predicted = trees.boost(bins, step + noise, np.ones(2000), fold)
    assert np.std(predicted - step) < 0.25
    assert abs(np.corrcoef(predicted - step, noise)[0, 1]) < 0.06
    assert np.std(trees.boost(bins, noise, np.ones(2000), fold)) < 0.05
