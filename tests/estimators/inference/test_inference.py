"""Standard errors against formulas and simulations, and the bootstrap."""

import numpy as np
import pandas as pd
import pytest
from estimators.matching_support import people
from scipy import stats
from scipy.special import expit

from riverside import estimators as rs
from riverside.estimators.scores import propensity as score_module


def test_the_simple_difference_has_welchs_standard_error():
    X, y, d = people()
    fit = rs.SimpleDifference().fit(X, y, treatment=d)
    assert fit.effect_ / fit.std_error_ == pytest.approx(
        stats.ttest_ind(y[d], y[~d], equal_var=False).statistic
    )
    assert fit.conf_int(0.9) == pytest.approx(stats.norm.interval(0.9, fit.effect_, fit.std_error_))


def test_separate_slopes_predict_the_treated_from_the_comparison_group():
    X, y, d = people()
    y = y + 3 * d * X.a
    A = np.column_stack([np.ones(len(X)), pd.get_dummies(X, drop_first=True, dtype=float)])
    solver = np.linalg.pinv(A[~d])
    surprise = y - A @ solver @ y[~d]
    hc2 = surprise[~d] ** 2 / (1 - np.diag(A[~d] @ solver))
    variance = surprise[d].var() / d.sum() + (A[d].mean(axis=0) @ solver) ** 2 @ hc2
    fit = rs.RegressionAdjustment().fit(X, y, treatment=d)
    assert (fit.effect_, fit.std_error_) == pytest.approx((surprise[d].mean(), variance**0.5))


def test_pairs_have_the_paired_t_tests_standard_error():
    X, y, d = people()
    fit = rs.PropensityMatching(replace=False).fit(X, y, treatment=d)
    gaps = y[fit.matches_.treated].to_numpy() - y[fit.matches_.control].to_numpy()
    assert fit.std_error_ == pytest.approx(stats.sem(gaps))
    assert "conservative" in fit.inference_


def test_common_slopes_on_pairs_are_least_squares_clustered_on_the_pair():
    X, y, d = people()
    fit = rs.PropensityMatching(replace=False, adjust="common").fit(X[["a", "b"]], y, treatment=d)
    rows = np.concatenate([fit.matches_.treated, fit.matches_.control])
    A = np.column_stack([d[rows], np.ones(len(rows)), X.a[rows], X.b[rows]])
    solver, outcome = np.linalg.pinv(A), y[rows].to_numpy()
    terms = solver[0] * (outcome - A @ solver @ outcome) / np.sqrt(1 - np.diag(A @ solver))
    assert fit.effect_ == pytest.approx(solver[0] @ outcome)
    assert fit.std_error_ == pytest.approx(np.linalg.norm(terms.reshape(2, -1).sum(axis=0)))


@pytest.mark.parametrize(("prognosis", "variation"), [(2.0, 0.0), (0.0, 4.0)])
def test_the_2016_correction_gives_the_true_spread(prognosis, variation):
    # Estimating the score lowers the variance when covariates predict the outcome, and leaves it
    # about the same when they only modify the effect.
    runs = []
    for seed in range(250):
        rng = np.random.default_rng(seed)
        X = rng.uniform(-1.7, 1.7, (800, 2))
        d = rng.random(800) < expit(-1 + 0.6 * X[:, 0])
        y = (prognosis + variation * d) * X[:, 1] + rng.normal(size=800)
        fit = rs.PropensityMatching(4).fit(X, y, treatment=d)
        known = rs.PropensityMatching(4).fit(X, y, treatment=d, scores=fit.scores_)
        runs.append((fit.effect_, fit.std_error_, known.std_error_))
    effect, corrected, uncorrected = np.transpose(runs)
    assert corrected.mean() / effect.std() == pytest.approx(1, abs=0.12)  # 2.7 simulation SEs
    assert (uncorrected.mean() / effect.std() > 1.3) == (prognosis > 0)


def test_the_correction_is_dropped_only_when_a_caliper_binds():
    X, y, d = people()
    assert "2016" in rs.PropensityMatching(caliper=0.9).fit(X, y, treatment=d).inference_
    assert "binds" in rs.PropensityMatching(caliper=0.001).fit(X, y, treatment=d).inference_


def test_the_interval_allows_for_bias_when_comparisons_run_short():
    X, y, d = people(3000, intercept=-0.3)
    fit = rs.PropensityMatching(replace=False, order="largest").fit(X, y, treatment=d)
    adjusted = rs.PropensityMatching(replace=False, order="largest", adjust=True)
    adjusted.fit(X, y, treatment=d)
    assert fit.effect_ - 2 > 4 * fit.std_error_
    assert fit.bias_allowance_ == pytest.approx(fit.effect_ - adjusted.effect_)
    assert fit.conf_int()[0] < 2 < fit.conf_int()[1]
    assert "Bias allowed for" in str(fit.summary())
    assert adjusted.bias_allowance_ == 0


def null_intervals(estimator, selection):
    """Coverage, degrees of freedom, and mean width as a multiple of 2 x 1.96 true SDs."""
    runs = []
    for seed in range(150):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=500)
        fit = estimator.set_params(random_state=seed)
        fit.fit(x, rng.normal(size=500), treatment=rng.random(500) < expit(selection * x))
        runs.append((fit.effect_, *fit.conf_int(), fit.degrees_of_freedom_))
    effect, lower, upper, freedom = np.transpose(runs)
    width = np.mean(upper - lower) / (2 * 1.96 * effect.std())
    return np.mean((lower < 0) & (upper > 0)), freedom, width


@pytest.mark.parametrize("estimator", [rs.PropensityMatching(), rs.KernelMatching(n_bootstrap=30)])
def test_intervals_widen_enough_for_poor_overlap_and_not_otherwise(estimator):
    coverage, freedom, width = null_intervals(estimator, selection=6)
    assert coverage >= 0.93
    assert freedom.max() < 30
    assert width < 4.5  # the overlap allowance and the few degrees of freedom make it about 3.7
    *_, width = null_intervals(estimator, selection=0.5)
    assert width == pytest.approx(1, abs=0.17)  # 3 simulation SEs


def test_a_control_alone_in_its_cell_still_has_a_variance():
    X = pd.DataFrame({"x": [0.0, 1, 2, 3, 4, 5.5], "cell": [0, 0, 0, 1, 1, 1]})
    fit = rs.PropensityMatching(exact="cell")
    fit.fit(X, [5, 7, 1, 3, 8, 6], treatment=[1, 1, 0, 0, 1, 0], scores=X.x / 10)
    gaps = np.array([4, 6, 5])
    variance = ((gaps - 5) ** 2).sum() + (2**2 - 2) * np.var([1, 3, 6], ddof=1)
    assert fit.std_error_ == pytest.approx(variance**0.5 / 3)


def test_the_bootstrap_agrees_with_a_formula():
    X, y, d = people()
    formula = rs.RegressionAdjustment().fit(X, y, treatment=d)
    resampled = rs.RegressionAdjustment(inference="bootstrap", n_bootstrap=1500, random_state=0)
    assert resampled.fit(X, y, treatment=d).std_error_ == pytest.approx(
        formula.std_error_, rel=0.06
    )


def test_the_bootstrap_refits_the_score():
    X, _, d = people(1000)
    y = 5 * X.b + np.random.default_rng(0).normal(size=1000)
    refitted = rs.KernelMatching(random_state=0).fit(X, y, treatment=d)
    fixed = rs.KernelMatching(random_state=0).fit(X, y, treatment=d, scores=refitted.scores_)
    assert refitted.std_error_ < fixed.std_error_ / 2  # each refit balances b afresh


def test_a_seed_gives_the_same_answer_for_any_n_jobs():
    X, y, d = people()
    estimator = rs.PropensityMatching(replace=False, inference="bootstrap", n_bootstrap=25)
    errors = [
        estimator.set_params(random_state=seed, n_jobs=jobs).fit(X, y, treatment=d).std_error_
        for seed, jobs in [(1, 1), (1, 2), (2, 1)]
    ]
    assert errors[0] == errors[1] != errors[2]


def test_the_bootstrap_of_neighbours_with_replacement_is_labelled_invalid():
    X, y, d = people()
    fit = rs.PropensityMatching(inference="bootstrap", n_bootstrap=5).fit(X, y, treatment=d)
    assert "not valid" in fit.inference_


def test_compare_equals_separate_fits_and_shares_each_score(monkeypatch):
    X, y, d = people(coarse=True)
    common = {"inference": "bootstrap", "n_bootstrap": 12}
    estimators = [
        rs.PropensityMatching(replace=False, order="random", **common),
        rs.PropensityMatching(replace=False, order="random", caliper=0.001, **common),
        rs.PropensityMatching(replace=False, order="random", support=(0.15, 0.6), **common),
        rs.PropensityMatching(5, scale="logit", adjust=True, **common),
        rs.StratifiedMatching(**common),
        rs.KernelMatching(**common),
        rs.MahalanobisMatching(),
    ]
    fits, original = [], score_module._logit
    monkeypatch.setattr(score_module, "_logit", lambda *a: fits.append(1) or original(*a))
    table = rs.compare(estimators, X, y, treatment=d, random_state=3)
    assert len(fits) == 1 + 12
    for estimator, row in zip(estimators, table.itertuples(), strict=True):
        assert not hasattr(estimator, "effect_")
        alone = estimator.set_params(random_state=3).fit(X, y, treatment=d)
        assert (row.effect, row.std_error) == (alone.effect_, alone.std_error_)
        assert row.n_dropped == len(alone.dropped_)
