"""The search for squares and products, against planted ones."""

import numpy as np
import pytest

from riverside.estimators.scores.products import with_products


def found(terms, outcome):
    terms = (terms - terms.mean(axis=0)) / terms.std(axis=0)
    matrix = np.column_stack([np.ones(len(terms)), terms])
    left = outcome - matrix @ np.linalg.lstsq(matrix, outcome)[0]
    wider = with_products(matrix, np.arange(len(terms)), left, np.ones(len(terms)))
    assert np.array_equal(wider[:, : matrix.shape[1]], matrix)
    return wider[:, matrix.shape[1] :]


@pytest.mark.parametrize("seed", range(3))
def test_planted_products_are_found_and_no_others(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(3000, 12))
    planted = np.column_stack([x[:, 0] * x[:, 1], x[:, 2] ** 2, x[:, 0] * x[:, 1] * x[:, 5]])
    products = found(x, x[:, 3] + planted @ [1, 0.6, 0.3] + rng.normal(size=3000))
    assert products.shape[1] == 3
    assert np.diag(np.corrcoef(products.T, planted.T), 3).min() > 0.99


def test_a_linear_outcome_gets_none():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 12))
    assert found(x, x.sum(axis=1) + rng.normal(size=3000)).size == 0


def test_a_rare_category_is_no_factor():
    # Nineteen people cannot say how the slope of x differs in their category.
    rng = np.random.default_rng(0)
    x, rare = rng.normal(size=3000), np.arange(3000) < 19
    x[rare] = np.resize([-2.0, 2.0], 19)
    outcome = 5 * x * rare + rng.normal(size=3000)
    assert found(np.column_stack([x, rare]), outcome).size == 0
    rare = np.arange(3000) < 150
    assert found(np.column_stack([x, rare]), 5 * x * rare + rng.normal(size=3000)).size
