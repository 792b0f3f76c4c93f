"""Entropy and augmented balancing, against a peer, brute force and known effects."""

import json

import numpy as np
import pandas as pd
import pytest
from estimators.matching_support import people
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize, nnls
from scipy.special import expit, xlogy
from threadpoolctl import threadpool_limits

from estimators.methods import balancing_answers
from riverside import estimators as rs
from riverside.data import load_lalonde

ANSWERS = json.loads(balancing_answers.PATH.read_text())
estimands = pytest.mark.parametrize("estimand", ["att", "atu", "ate"])
both = pytest.mark.parametrize("kind", [rs.EntropyBalancing, rs.AugmentedBalancing])


def curved(n=4000, seed=0):
    """A step, a square and a product bear on both enrolment and the outcome. The effect is 1."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 6)), columns=list("abcdef"))
    bend = (X.a.abs() > 1) + 0.4 * X.b**2 + 0.6 * X.c * X.d
    d = rng.random(n) < expit(-1.3 + 0.7 * bend + 0.3 * X.e)
    return X, (2 * bend + X.e + d + rng.normal(size=n)).rename("y"), d


def test_entropy_balancing_equals_statspai():
    X, y, d = balancing_answers.trainees()
    fit, (effect, hc0) = rs.EntropyBalancing().fit(X, y, treatment=d), ANSWERS["entropy"]
    assert fit.effect_ == pytest.approx(effect, rel=1e-7)
    assert hc0 < fit.std_error_ < 1.01 * hc0  # ours is HC2
    assert fit.cautions() == []


def test_the_weights_have_the_most_entropy_of_all_that_balance():
    X, _, d = people(70, intercept=-0.8)
    terms = np.column_stack([np.ones(70), X.a, X.b, X.region == "west", X.region == "north"])
    found = minimize(
        lambda w: xlogy(w, w).sum(),
        np.ones((~d).sum()),
        jac=lambda w: np.log(w) + 1,
        bounds=[(1e-9, None)] * (~d).sum(),
        constraints={"type": "eq", "fun": lambda w: w @ terms[~d] - terms[d].sum(axis=0)},
        tol=1e-12,
    )
    weights = rs.EntropyBalancing().fit(X, treatment=d).weights_
    np.testing.assert_allclose(weights[~d], found.x, atol=1e-5)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(0, 10_000), st.sampled_from(["att", "atu", "ate"]), st.floats(1e-4, 1e6))
def test_balance_is_exact_in_any_units(seed, estimand, unit):
    X, _, d = people(300, seed, coarse=seed % 2)
    fit = rs.EntropyBalancing(estimand=estimand).fit(X.assign(a=X.a * unit + unit), treatment=d)
    assert fit.balance().smd_after.abs().max() < 1e-6
    assert (fit.weights_ > 0).all()


def test_beyond_reach_it_comes_as_near_as_any_weights_can():
    rng = np.random.default_rng(0)
    d = np.arange(300) < 60
    X = rng.uniform(size=(300, 2)) + np.outer(d, [0.8, 0.2])
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    fit = rs.EntropyBalancing().fit(X, X[:, 0] + rng.normal(0, 0.1, 300), treatment=d)
    target = np.append(X[d].mean(axis=0), 1e4)
    least = nnls(np.vstack([X[~d].T, np.full(240, 1e4)]), target)[1]
    gap = np.linalg.norm(fit.weights_[~d] @ X[~d] / 60 - target[:2])
    assert least <= gap < 1.02 * least
    assert any("exact balance is impossible" in text for text in fit.cautions())
    assert fit.effect_ > 0.5
    assert fit.conf_int()[0] < 0 < fit.conf_int()[1]


@both
@pytest.mark.parametrize("job", ["aviator", "pilot"])  # the first has no dummy of its own
def test_a_category_of_treated_only_is_kept_and_named(kind, job):
    X, y, d = people(1500)
    X.loc[X.index[d][:2], "region"] = job
    fit = kind().fit(X, y, treatment=d)
    assert fit.dropped_.empty
    assert abs(fit.effect_ - 2) < 2 * fit.std_error_ < 0.15
    (caution,) = fit.cautions()
    assert f"in 'region[{job}]'; the 2 treated" in caution
    assert fit.balance().smd_after[["a", "b"]].abs().max() < 0.005


@estimands
def test_trees_find_what_balance_in_means_misses(estimand):
    X, y, d = curved()
    line = rs.EntropyBalancing(estimand=estimand).fit(X, y, treatment=d)
    fit = rs.AugmentedBalancing(estimand=estimand).fit(X, y, treatment=d)
    assert line.conf_int()[0] > 1.6
    lower, upper = fit.conf_int()
    assert lower < 1 < upper < lower + 0.3
    assert fit.effect_ - fit.curve_correction_ == pytest.approx(line.effect_, abs=0.01)
    assert "without the trees" in str(fit.summary())


def test_it_covers_at_its_level_with_a_width_near_regressions():
    fits = []
    for seed in range(120):
        X, y, d = people(500, seed)
        methods = [rs.AugmentedBalancing(), rs.EntropyBalancing(), rs.RegressionAdjustment()]
        fits.append(rs.compare(methods, X, y, treatment=d)[["lower", "upper"]].to_numpy())
    lower, upper = np.transpose(fits)
    assert (((lower < 2) & (upper > 2)).mean(axis=1) > 0.9).all()
    width = (upper - lower).mean(axis=1)
    assert (width[:2] < 1.1 * width[2]).all()


@pytest.mark.parametrize("clustered", [False, True])
def test_neither_row_order_nor_threads_nor_seed_matter(clustered):
    X, y, d = curved(1500)
    X, room = X.round(), pd.Series(np.arange(1500) % 500) if clustered else None
    with threadpool_limits(1):
        first = rs.AugmentedBalancing(random_state=0).fit(X, y, treatment=d, clusters=room)
    shuffled = X.sample(frac=1, random_state=0)
    with threadpool_limits(4):
        second = rs.AugmentedBalancing(random_state=1).fit(shuffled, y, treatment=d, clusters=room)
    assert first.curve_correction_ < -0.2
    assert second.conf_int() == pytest.approx(first.conf_int(), rel=1e-9)
    np.testing.assert_allclose(second.weights_.sort_index(), first.weights_, rtol=1e-7)


def test_the_estimate_moves_little_when_a_few_rows_change():
    X, y, d = curved()
    whole = rs.AugmentedBalancing().fit(X, y, treatment=d)
    for seed in range(3):
        rows = X.sample(frac=0.98, random_state=seed).index
        part = rs.AugmentedBalancing().fit(X.loc[rows], y[rows], treatment=d[rows])
        assert abs(part.effect_ - whole.effect_) < whole.std_error_


def test_a_small_sample_gets_no_trees_even_with_more_terms_than_people():
    rng = np.random.default_rng(0)
    X, d = rng.normal(size=(36, 30)), np.arange(36) < 12
    fit = rs.AugmentedBalancing().fit(X, X[:, 0] + 3 * d + rng.normal(size=36), treatment=d)
    assert "too small for trees" in fit.summary().method
    assert fit.curve_correction_ == 0
    assert fit.conf_int()[0] < 3 < fit.conf_int()[1]


def test_the_trainees_weights_are_not_carried_by_a_few():
    data = load_lalonde("cps")
    fit = rs.AugmentedBalancing().fit(data.drop(columns=["treat", "re78"]), treatment=data.treat)
    assert fit.summary().effective_controls > 100
    assert fit.cautions() == []


@both
def test_groups_that_a_combination_separates_are_refused(kind):
    X, y, _ = people(1000)
    with pytest.raises(ValueError, match=r"Perfect separation: '[ab]', '[ab]' tells"):
        kind().fit(X, y, treatment=X.a + X.b > 1)


def test_the_regression_does_not_run_wild_over_a_gap_that_weights_leave():
    X, y, d = people(1500)
    y, d = y - 2 * d, (X.a + X.b > 1) ^ (X.index < 3)
    fit = rs.AugmentedBalancing().fit(X, y, treatment=d)
    assert abs(fit.effect_) < y.std()
    assert fit.conf_int()[0] < 0 < fit.conf_int()[1]
