"""Moderated variances, against the model that they assume."""

import numpy as np
import pytest

from riverside.data.variances import moderated


def drawn(prior, groups=50_000):
    """True variances from a prior centred on 3, their estimates, and the estimates' freedom."""
    rng = np.random.default_rng(0)
    truth, freedom = 3 * prior / rng.chisquare(prior, groups), rng.integers(1, 12, groups)
    return truth, truth * rng.chisquare(freedom) / freedom, freedom.astype(float)


@pytest.mark.parametrize("prior", [1, 4, 12])
def test_the_prior_that_made_the_variances_is_recovered(prior):
    truth, variance, freedom = drawn(prior)
    found, worth = moderated(variance, freedom)
    assert worth == pytest.approx(prior, rel=0.15)
    exact = (3 * prior + freedom * variance) / (prior + freedom)
    np.testing.assert_allclose(found, exact, rtol=0.1)
    assert np.log(found / truth).var() < np.log(variance / truth).var()


def test_groups_that_differ_by_chance_are_drawn_together():
    _, variance, freedom = drawn(1e9)
    found = moderated(variance, freedom)[0]
    assert found.mean() == pytest.approx(3, rel=0.05)
    assert found.std() < 0.15 * variance.std()


def test_large_groups_that_differ_widely_are_left_alone():
    variance = np.array([9, 2e3, 5e4, 3e5, 1e6])
    np.testing.assert_allclose(moderated(variance, np.full(5, 1000.0))[0], variance, rtol=0.05)


def test_groups_with_no_variance_of_their_own_borrow_one():
    variance, freedom = np.array([4, 5] * 10 + [0, 0.0]), np.array([20] * 20 + [0, 3.0])
    *_, unseen, constant = moderated(variance, freedom)[0]
    assert 4 < unseen < 5
    assert 0 < constant < unseen


@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_units_do_not_matter(unit):
    _, variance, freedom = drawn(4, groups=30)
    first, second = (moderated(x, freedom)[0] for x in (variance, unit * variance))
    np.testing.assert_allclose(second, unit * first)
