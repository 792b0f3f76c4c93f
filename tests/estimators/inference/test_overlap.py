"""The bound for people who have no counterpart, and the weights that do without them."""

import numpy as np
import pandas as pd
import pytest
from estimators.matching_support import people
from scipy.special import expit

from riverside import estimators as rs
from riverside.data import load_lalonde


def stranded(n=1500, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 2)), columns=["a", "b"])
    return rng, X, rng.random(n) < expit(6 * X.a)


@pytest.mark.parametrize("estimand", ["att", "atu", "ate"])
@pytest.mark.parametrize("kind", [rs.InverseWeighting, rs.AugmentedBalancing, rs.DoublyRobust])
def test_a_yes_or_no_outcome_keeps_within_what_it_can_be(kind, estimand):
    rng, X, d = stranded()
    y = rng.random(len(X)) < 0.7
    fit = kind(estimand=estimand).fit(X, y, treatment=d)
    summary = fit.summary()
    assert fit.overlap_allowance_ > 0.3
    assert -1 <= summary.lower <= summary.plain_lower < summary.plain_upper <= summary.upper <= 1
    assert summary.lower < 0 < summary.upper
    assert "Without that bound" in str(summary)
    row = fit.estimate(y).iloc[0]
    assert (row.lower, row.upper, row.plain_lower) == (*fit.conf_int(), summary.plain_lower)
    if estimand == "att":  # even if all would have had the outcome, the effect is only this low
        assert summary.lower >= y[d].mean() - 1 - (summary.plain_upper - fit.effect_) - 1e-9


@pytest.mark.parametrize("kind", [rs.DoublyRobust, rs.RegressionAdjustment, rs.AugmentedBalancing])
def test_what_the_outcome_model_removes_is_not_charged_for(kind):
    data = load_lalonde("psid")
    X, noise = data.drop(columns=["treat", "re78"]), np.random.default_rng(0).normal(size=len(data))
    y = 0.5 * X.re75 + 0.3 * X.re74 + 200 * X.educ + 1000 * data.treat + 100 * noise
    lower, upper = kind().fit(X, y, treatment=data.treat).conf_int()
    assert 900 < lower < 1000 < upper < 1100


def test_the_doubly_robust_ridge_balances_nearly_as_the_plain_logit_does():
    data = load_lalonde("psid")
    fit = rs.DoublyRobust().fit(data.drop(columns=["treat", "re78"]), treatment=data.treat)
    assert fit.balance().smd_after.abs().max() < 0.2


def test_overlap_weights_are_the_textbooks_and_balance_exactly():
    X, y, d = people()
    X.loc[X.index[d][:2], "region"] = "south"
    fit = rs.InverseWeighting(estimand="ato").fit(X, y, treatment=d)
    weights = fit.scores_.where(~d, 1 - fit.scores_)
    np.testing.assert_allclose(fit.weights_, weights, atol=1e-7)
    assert fit.balance().smd_after.abs().max() < 1e-7  # Li, Morgan and Zaslavsky's theorem 3
    assert len(fit.dropped_) == 2
    with pytest.raises(ValueError, match="estimand must be one of 'att', 'atu', 'ate', not"):
        rs.DoublyRobust(estimand="ato").fit(X, y, treatment=d)


def test_overlap_weights_give_a_sharp_answer_with_the_right_error():
    fits = []
    for seed in range(200):
        rng, X, d = stranded(seed=seed)
        y = X.a + X.a**2 + 2 * X.b + d + rng.normal(size=len(X))
        fit = rs.InverseWeighting(estimand="ato").fit(X, y, treatment=d)
        fits.append([fit.effect_, fit.std_error_, *fit.conf_int()])
    effect, error, lower, upper = np.transpose(fits)
    assert error.mean() == pytest.approx(effect.std(), rel=0.12)
    assert np.mean((lower < 1) & (upper > 1)) > 0.92
    everyone = rs.InverseWeighting(estimand="ate").fit(X, y, treatment=d)
    assert upper[-1] - lower[-1] < np.ptp(everyone.conf_int()) / 5
