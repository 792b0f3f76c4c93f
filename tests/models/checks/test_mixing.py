"""ArviZ on the few suspects, against ArviZ on every element."""

import arviz as az
import numpy as np
import pytest
from scipy.signal import lfilter

from riverside.models.checks.mixing import worst_mixing

CHAINS = np.arange(4)[:, None]
FAULTS = {
    "slow": lambda x: lfilter([1], [1, -0.9], x),
    "chains apart": lambda x: x + 0.15 * CHAINS,
    "one chain wider": lambda x: x * np.where(CHAINS, 1, 1.6),
    "drifting": lambda x: x + np.linspace(0, 0.8, x.shape[1]),
    "sticks in a tail": lambda x: np.where((CHAINS == 0) & (np.arange(x.shape[1]) < 60), 3.0, x),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_the_one_bad_element_in_hundreds_is_found(fault):
    rng = np.random.default_rng(0)
    draws = lfilter([1], [1, -0.2], rng.normal(size=(4, 500, 20, 15)), axis=1)
    bad = draws[..., 7, 3] = FAULTS[fault](draws[..., 7, 3])
    draws *= 10.0 ** rng.integers(-4, 5, (20, 15))  # units must not matter
    r_hat, bulk, tail = worst_mixing(draws)
    own = az.rhat(bad), az.ess(bad), az.ess(bad, method="tail", prob=(0.05, 0.95))
    assert own[0] > 1.01 or min(own[1:]) < 400
    assert r_hat >= own[0] - 1e-12 and bulk <= own[1] + 1e-6 and tail <= own[2] + 1e-6


def test_a_few_elements_are_all_diagnosed_by_arviz():
    draws = np.random.default_rng(1).normal(size=(3, 101, 5))
    each = [
        (az.rhat(x), az.ess(x), az.ess(x, method="tail", prob=(0.05, 0.95)))
        for x in np.moveaxis(draws, -1, 0)
    ]
    assert worst_mixing(draws) == pytest.approx((np.max(each, 0)[0], *np.min(each, 0)[1:]))


def test_missing_stuck_and_too_few_draws_give_no_verdict():
    draws = np.random.default_rng(0).normal(size=(2, 20, 30))
    assert np.isnan(worst_mixing(draws[:, :3])).all()
    stuck = np.where(np.arange(30) == 11, 1.0, draws)
    assert np.isnan(worst_mixing(stuck)[0])
    draws[0, 3, 4] = np.nan
    assert np.isnan(worst_mixing(draws)).all()
