"""Kernel, local linear and stratum weights against their definitions."""

import numpy as np
import pandas as pd
import pytest
from estimators.matching_support import people
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.special import logit

from riverside import estimators as rs

pytestmark = pytest.mark.filterwarnings("ignore::riverside.estimators.MatchingWarning")
DENSITIES = {  # each with the integral of its square
    "epanechnikov": (lambda u: 0.75 * (1 - u**2), 3 / 5),
    "uniform": (lambda u: 0.5 + 0 * u, 1 / 2),
    "triangular": (lambda u: 1 - abs(u), 2 / 3),
    "biweight": (lambda u: 15 / 16 * (1 - u**2) ** 2, 5 / 7),
    "triweight": (lambda u: 35 / 32 * (1 - u**2) ** 3, 350 / 429),
    "tricube": (lambda u: 70 / 81 * (1 - abs(u) ** 3) ** 3, 175 / 247),
    "gaussian": (stats.norm.pdf, 1 / (2 * np.pi**0.5)),
    "truncated": (lambda u: 6 / 11 * (1 - u**2 / 4), 36 / 121 * 203 / 120),
}


def slow_weights(scores, treated, kernel, widths, ridge):
    """One treated person at a time, in the form of Frolich (2004)."""
    density, roughness = DENSITIES[kernel]
    weights, others = np.zeros(len(scores)), scores[~treated]
    for i, h in zip(np.flatnonzero(treated), np.broadcast_to(widths, treated.sum()), strict=True):
        u = (others - scores[i]) / h
        k = np.where(abs(u) < (8 if kernel == "gaussian" else 1) * (1 - 1e-10), density(u), 0)
        if not k.any():
            continue
        weights[i] = 1
        weights[~treated] += k / k.sum()
        if ridge is not None and np.ptp(others[k > 0]) > 0:
            mean = k @ others / k.sum()
            damping = ridge * density(0) / (4 * roughness) * h * abs(scores[i] - mean)
            slope = k * (others - mean) / (k @ (others - mean) ** 2 + damping)
            weights[~treated] += (scores[i] - mean) * slope
    return weights


@settings(max_examples=250, deadline=None, derandomize=True, database=None)
@given(
    st.integers(0, 2**32 - 1),
    st.sampled_from(list(DENSITIES)),
    st.sampled_from([0.002, 0.01, 0.06, 0.3, 5.0]),
    st.sampled_from([None, 1.0, 0.1]),
    st.sampled_from([2, 3, 12]),
    st.sampled_from([12, 80, 500]),
)
def test_sliding_windows_equal_the_definition(seed, kernel, width, ridge, digits, n):
    rng = np.random.default_rng(seed)
    treated = np.arange(n) % 3 == 0
    scores = rng.beta(1 + treated, 4).round(digits)
    expected = slow_weights(scores, treated, kernel, width, ridge)
    assume(expected.any() and scores[treated].min() <= scores[~treated].max())
    assume(scores[treated].max() >= scores[~treated].min())
    estimator = rs.KernelMatching() if ridge is None else rs.LocalLinearMatching(ridge=ridge)
    estimator.set_params(kernel=kernel, bandwidth=width).fit(
        scores, treatment=treated, scores=scores
    )
    np.testing.assert_allclose(estimator.weights_, expected, atol=1e-7)
    assert len(estimator.dropped_) == (expected[treated] == 0).sum()


def test_a_neighbour_at_the_very_edge_of_a_window_gets_its_whole_weight():
    scores = np.array([0.5, 0.6 - 1e-9, 0.62, 0.65, 0.7])
    fit = rs.KernelMatching("triweight", bandwidth=0.1)
    fit.fit(scores, treatment=[1, 0, 0, 1, 0], scores=scores)
    expected = slow_weights(scores, fit.treated_.to_numpy(), "triweight", 0.1, None)
    np.testing.assert_allclose(fit.weights_, expected, atol=1e-10)
    assert fit.weights_[1] > 1


def test_the_papers_kernel_takes_neighbours_within_half_its_bandwidth():
    X, y, d = people()
    fit = rs.KernelMatching("truncated", bandwidth=0.03, inference=None).fit(X, y, treatment=d)
    gap = fit.scores_[~d].to_numpy() - fit.scores_[d].to_numpy()[:, None]
    k = (1 - (gap / 0.06) ** 2) * (abs(gap) < 0.06 / 2)
    some = k.any(axis=1)
    assert fit.effect_ == pytest.approx(np.mean(y[d][some] - k[some] @ y[~d] / k[some].sum(axis=1)))


def test_the_plain_local_line_is_exact_for_an_outcome_linear_in_the_score():
    X, _, d = people(2000)
    fit = rs.LocalLinearMatching(bandwidth=0.3, ridge=0, inference=None).fit(X, treatment=d)
    assert fit.estimate(40 * fit.scores_ + 3 * d).effect.item() == pytest.approx(3)


@pytest.mark.parametrize("ridge", [None, 1.0])
def test_the_automatic_bandwidth_follows_its_rule_and_drops_nobody(ridge):
    X, _, d = people(500)
    X.loc[d.idxmax(), "a"] = 9  # far beyond any comparison
    fit = (rs.LocalLinearMatching() if ridge else rs.KernelMatching()).fit(X, treatment=d)
    index, d = logit(fit.scores_.to_numpy()), d.to_numpy()
    width = 5**0.5 * index[d].std() * (~d).sum() ** (-1 / 3)
    widths = np.maximum(width, abs(index[d, None] - index[~d]).min(axis=1) + width / 2)
    assert fit.bandwidth_ == pytest.approx(width)
    assert fit.dropped_.empty
    np.testing.assert_allclose(
        fit.weights_, slow_weights(index, d, "epanechnikov", widths, ridge), atol=1e-7
    )


def test_strata_give_equation_4():
    X, y, d = people(1500)
    fit = rs.StratifiedMatching(inference=None).fit(X, y, treatment=d)
    means = y.groupby([fit.stratum_, d]).mean().unstack()
    assert fit.effect_ == pytest.approx(
        np.average(means[True] - means[False], weights=fit.strata_.treated)
    )
    assert fit.strata_.treated.sum() == d.sum()
    assert (fit.strata_.lowest.to_numpy()[1:] > fit.strata_.highest.to_numpy()[:-1]).all()


@pytest.mark.parametrize("split", [False, True])
def test_strata_are_split_until_t_tests_find_balance(split):
    X, _, d = people(4000)
    fit = rs.StratifiedMatching(2, split=split).fit(X, treatment=d)
    terms = pd.get_dummies(X, drop_first=True, dtype=float).assign(index=logit(fit.scores_))
    for stratum, rows in terms.groupby(fit.stratum_):
        p = stats.ttest_ind(rows[d[rows.index]], rows[~d[rows.index]]).pvalue
        assert fit.strata_.balanced[stratum] == (np.nanmin(p) > 0.05 / terms.shape[1])
    assert fit.strata_.balanced.all() == split
    assert (len(fit.strata_) > 2) == split


def test_a_given_range_without_comparisons_loses_its_treated():
    scores = np.array([0.1, 0.15, 0.2, 0.3, 0.35, 0.9])
    fit = rs.StratifiedMatching([0.25, 0.5], support=None, inference=None)
    with pytest.warns(rs.MatchingWarning, match="1 of 3 treated"):
        fit.fit(scores, [1, 5, 3, 2, 9, 70], treatment=[0, 1, 0, 0, 1, 1], scores=scores)
    assert fit.effect_ == pytest.approx((3 + 7) / 2)
    assert fit.dropped_.to_dict() == {5: "no comparison in the stratum"}
