"""R-hat, ESS and Pareto smoothing against ArviZ."""

import arviz as az
import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy.signal import lfilter
from scipy.special import logsumexp

from riverside.models.samplers import mixing as mixing_module
from riverside.models.samplers.mixing import mixing, r_hat
from riverside.models.samplers.psis import log_sum_exp, smooth


@pytest.mark.parametrize(("chains", "length"), [(4, 250), (2, 101), (3, 9), (2, 4), (2, 7)])
def test_r_hat_and_ess_equal_arviz(chains, length, monkeypatch):
    monkeypatch.setattr(mixing_module, "BLOCK", 3 * chains * length)
    noise = np.random.default_rng(length).normal(size=(10, chains, length))
    columns = [lfilter([1], [1, -a], x) for a, x in zip([0, 0.5, 0.99, -0.8], noise, strict=False)]
    columns += [noise[4].round(), noise[5] > 1, noise[6] / noise[7]]  # ties and heavy tails
    columns += [noise[8] + np.arange(chains)[:, None], noise[9] * (1 + np.arange(chains)[:, None])]
    draws = np.stack(columns, axis=-1)
    with np.errstate(all="ignore"):
        theirs = [
            [az.rhat(x), az.ess(x), az.ess(x, method="tail", prob=(0.05, 0.95))]
            for x in np.moveaxis(draws, -1, 0)
        ]
    np.testing.assert_allclose(mixing(draws, n_jobs=2), np.transpose(theirs), rtol=1e-9)
    np.testing.assert_array_equal(r_hat(draws), mixing(draws)[0])


def test_missing_and_too_few_draws_give_no_verdict():
    draws = np.random.default_rng(0).normal(size=(2, 20, 2))
    draws[0, 3, 0] = np.nan
    assert np.isnan(mixing(draws)).tolist() == [[True, False]] * 3
    assert np.isnan(mixing(draws[:, :3])).all()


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
