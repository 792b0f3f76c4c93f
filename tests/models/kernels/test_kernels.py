"""Pareto smoothing against ArviZ."""

import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy.special import logsumexp

from riverside.models.samplers.psis import log_sum_exp, smooth


@pytest.mark.parametrize("draws", [25, 200, 1000])
def test_pareto_smoothing_equals_arviz(draws):
    noise = np.random.default_rng(draws).normal(size=(6, draws))
    log_ratio = noise * np.array([1e-6, 0.1, 1, 3, 30, 120])[:, None] - 5000
    log_ratio = np.vstack([log_ratio, noise**2 / 2, -np.abs(noise)])
    log_weight, k = smooth(log_ratio)
    theirs, their_k = array_stats.psislw(-log_ratio)
    np.testing.assert_allclose(k, their_k, atol=1e-7)
    np.testing.assert_allclose(log_weight - log_sum_exp(log_weight)[:, None], theirs, atol=1e-7)
    np.testing.assert_allclose(log_sum_exp(log_ratio), logsumexp(log_ratio, axis=1))


def test_tied_ratios_stay_as_they_are_and_too_few_are_refused():
    log_weight, k = smooth(np.zeros((1, 100)))
    assert np.isnan(k).all() and not log_weight.any()
    with pytest.raises(ValueError, match="25 draws or more, not 24"):
        smooth(np.zeros((1, 24)))
