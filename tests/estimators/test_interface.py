"""What every estimator promises, and the faults that users of other tools report."""

import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from estimators.matching_support import EVERY_ESTIMATOR, check_match, people
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression, LogisticRegression

from riverside import estimators as rs
from riverside.runtime import memory


@pytest.fixture(params=EVERY_ESTIMATOR)
def estimator(request):
    return clone(EVERY_ESTIMATOR[request.param])


def answer(fit):
    return fit.effect_, fit.std_error_


def test_recovers_a_known_effect(estimator):
    X, y, d = people(6000, intercept=-1.8)
    estimator.fit(X, y, treatment=d)
    if isinstance(estimator, rs.SimpleDifference):
        assert estimator.conf_int()[0] > 2.4
    else:
        assert abs(estimator.effect_ - 2) < 3 * estimator.std_error_ < 0.25


def test_one_match_serves_many_outcomes_and_baselines(estimator):
    X, y, d = people(coarse=True)
    before = pd.Series(np.random.default_rng(1).normal(size=len(y)), name="before")
    design = clone(estimator).fit(X, treatment=d)
    assert np.isnan(design.effect_)
    assert "no outcome" in str(design.summary())
    table = design.estimate(pd.DataFrame({"y": y, "change": y - before}))[["effect", "std_error"]]
    assert answer(estimator.fit(X, y, treatment=d)) == pytest.approx(tuple(table.loc["y"]))
    estimator.fit(X, y, treatment=d, baseline=before)
    assert answer(estimator) == pytest.approx(tuple(table.loc["change"]))
    assert "difference-in-differences" in str(estimator.summary())


def test_adjustment_removes_a_linear_outcome_exactly(estimator):
    X, _, d = people()
    if "adjust" in estimator.get_params():
        estimator.set_params(adjust=True)
    elif isinstance(estimator, rs.SimpleDifference):
        estimator = rs.RegressionAdjustment("common")
    elif isinstance(estimator, rs.InverseWeighting | rs.DoublyRobust):
        estimator = rs.DoublyRobust(outcome_model=LinearRegression())
    y = 3 * X.a - X.b + (X.region == "east") + 2 * d
    assert estimator.fit(X, y, treatment=d).effect_ == pytest.approx(2)


def test_row_order_changes_nothing(estimator):
    # Without replacement only the breaking of ties may change, so that case gets none.
    X, y, d = people(coarse=getattr(estimator, "replace", True))
    first = clone(estimator).fit(X, y, treatment=d)
    rows = np.random.default_rng(0).permutation(len(X))
    estimator.fit(
        X.iloc[rows].reset_index(drop=True), y.to_numpy()[rows], treatment=d.to_numpy()[rows]
    )
    assert answer(estimator) == pytest.approx(answer(first), rel=1e-10)
    np.testing.assert_allclose(estimator.weights_, first.weights_.iloc[rows], atol=1e-12)


def test_clone_pickle_and_the_callers_data(estimator):
    X, y, d = people()
    originals = X.copy(), y.copy(), d.copy()
    settings = estimator.get_params()
    estimator.fit(X, y, treatment=d)
    assert all(now.equals(then) for now, then in zip((X, y, d), originals, strict=True))
    assert estimator.get_params() == settings == clone(estimator).get_params()
    balance = estimator.balance()
    X.loc[:, "a"] = 0.0
    restored = pickle.loads(pickle.dumps(estimator))
    pd.testing.assert_frame_equal(restored.balance(), balance)
    assert restored.estimate(y).std_error.item() == estimator.std_error_
    with pytest.raises(NotFittedError):
        clone(estimator).summary()


def test_a_second_fit_forgets_the_first(estimator):
    (X, y, d), (X2, y2, d2) = people(), people(seed=1)
    fresh = clone(estimator).fit(X2, y2, treatment=d2)
    assert answer(estimator.fit(X, y, treatment=d).fit(X2, y2, treatment=d2)) == answer(fresh)


@pytest.mark.parametrize(
    "index",
    [
        pd.Index(np.arange(400)[::-1]),
        pd.Index([f"p{i % 7}" for i in range(400)]),
        pd.MultiIndex.from_product([range(20), range(20)]),
    ],
)
def test_results_carry_the_callers_index(index):
    X, y, d = people()
    plain = rs.PropensityMatching().fit(X, y, treatment=d)
    fit = rs.PropensityMatching().fit(
        X.set_axis(index), y.set_axis(index), treatment=d.set_axis(index)
    )
    check_match(fit, y)
    assert answer(fit) == answer(plain)
    assert fit.weights_.index.equals(index)
    assert list(fit.matches_.control) == list(index[plain.matches_.control])


def test_columns_in_another_order_are_lined_up_by_label():
    X, y, d = people()
    expected = answer(rs.PropensityMatching().fit(X, y, treatment=d))
    assert answer(rs.PropensityMatching().fit(X, y[::-1], treatment=d.sort_values())) == expected
    with pytest.raises(ValueError, match="index of y differs"):
        rs.PropensityMatching().fit(X, y.set_axis(y.index + 1), treatment=d)


def test_balance_and_summary():
    X, y, d = people()
    fit = rs.PropensityMatching(2, caliper=0.002).fit(X, y, treatment=d)
    w, row = fit.weights_, fit.balance().loc["a"]
    gap = np.average(X.a[d], weights=w[d]) - np.average(X.a[~d], weights=w[~d])
    ratio = np.cov(X.a[d], aweights=w[d]) / np.cov(X.a[~d], aweights=w[~d])
    assert (row.smd_after, row.variance_ratio_after) == pytest.approx((gap / X.a[d].std(), ratio))
    assert row.ess_control_after == pytest.approx(w[~d].sum() ** 2 / (w[~d] ** 2).sum())
    assert list(fit.balance().index[2:]) == ["region[east]", "region[north]", "region[west]"]
    lost = int((w[d] == 0).sum())
    assert fit.summary().dropped == {"no match within the caliper": lost}
    assert f"{lost} dropped" in str(fit.summary())


def test_a_constant_score_is_refused():
    X, _, d = people()
    with pytest.raises(ValueError, match="constant"):
        rs.PropensityMatching().fit(X.assign(a=1, b=2, region="east"), treatment=d)
    with pytest.raises(ValueError, match="constant"):
        rs.KernelMatching(propensity=LogisticRegression(alpha=1e30)).fit(X, treatment=d)


def test_perfect_separation_names_the_column(estimator):
    X, y, d = people()
    if isinstance(estimator, rs.SimpleDifference):
        estimator = rs.PropensityMatching(propensity=rs.StepwiseLogit())
    with pytest.raises(ValueError, match=r"separation: 'enrolled'"):
        estimator.fit(X.assign(enrolled=d), y, treatment=d)


def test_separation_by_a_continuous_column():
    X, _, d = people()
    with pytest.raises(ValueError, match=r"separation: 'hours'"):
        rs.KernelMatching().fit(X.assign(hours=10 * d + X.b.abs()), treatment=d)


@pytest.mark.parametrize("kind", [rs.PropensityMatching, rs.StratifiedMatching, rs.KernelMatching])
def test_a_rare_dummy_among_controls_only_sets_them_aside(kind):
    X, y, d = people()
    rare = X.index.isin(X.index[~d][:2])
    fit = kind(inference=None).fit(X.assign(rare=rare), y, treatment=d)
    without = kind(inference=None).fit(X[~rare], y[~rare], treatment=d[~rare])
    assert fit.effect_ == pytest.approx(without.effect_)
    assert (fit.scores_[rare] == 0).all()


def test_a_rare_dummy_among_the_treated_only_is_an_error_unless_support_is_set():
    X, y, d = people()
    X["rare"] = X.index == d.idxmax()
    for estimator in (rs.PropensityMatching(), rs.RegressionAdjustment()):
        with pytest.raises(ValueError, match="'rare' marks out"):
            estimator.fit(X, y, treatment=d)
    fit = rs.PropensityMatching(support="treated").fit(X, y, treatment=d)
    assert fit.dropped_[d.idxmax()] == "covariates predict treatment perfectly"
    assert np.isfinite(fit.std_error_)


def test_a_level_missing_from_replicates_fails_none(estimator):
    X, y, d = people()
    X.loc[[d.idxmax(), d.idxmin()], "region"] = "island"
    estimator.set_params(inference="bootstrap", n_bootstrap=30, random_state=0).fit(
        X, y, treatment=d
    )
    assert estimator.inference_.startswith("bootstrap, 30 replicates")
    assert 0.05 < estimator.std_error_ < 0.4


def test_failed_replicates_are_counted_and_do_not_lose_the_run():
    scores = np.array([0.1, 0.2, 0.3, 0.4, 0.1, 0.2, 0.3, 0.9])
    estimator = rs.KernelMatching(bandwidth=0.01, n_bootstrap=100, random_state=0)
    with pytest.warns(rs.MatchingWarning) as remarks:
        estimator.fit(scores, np.arange(8) ** 2, treatment=np.arange(8) < 4, scores=scores)
    assert "bootstrap replicates failed" in str(remarks[-1].message)
    assert "more failed" in estimator.inference_
    assert estimator.std_error_ > 0


def test_more_treated_than_controls():
    X, y, d = people(intercept=1.0)
    assert rs.PropensityMatching().fit(X, y, treatment=d).dropped_.empty
    with pytest.warns(rs.MatchingWarning, match="no comparison left"):
        fit = rs.PropensityMatching(replace=False).fit(X, y, treatment=d)
    check_match(fit, y)
    assert len(fit.dropped_) == d.sum() - (~d).sum()


def test_an_exact_cell_with_one_arm():
    X, y, d = people()
    X.loc[d.idxmax(), "region"], X.loc[d.idxmin(), "region"] = "island", "desert"
    with pytest.warns(rs.MatchingWarning, match="1 of .* exact-match cell"):
        fit = rs.MahalanobisMatching(exact="region").fit(X, y, treatment=d)
    assert list(fit.dropped_.index) == [d.idxmax()]
    assert list(X.region[fit.matches_.treated]) == list(X.region[fit.matches_.control])


def test_an_exact_cell_of_treated_only_is_no_separation_error():
    X, y, d = people()
    X.loc[d.idxmax(), "region"] = "island"
    with pytest.warns(rs.MatchingWarning, match="1 of .* exact-match cell"):
        fit = rs.PropensityMatching(exact="region").fit(X, y, treatment=d)
    assert list(fit.dropped_.index) == [d.idxmax()]
    assert np.isfinite(fit.std_error_)


@pytest.mark.parametrize("coarse", [False, True])
def test_memory_stays_linear(estimator, coarse):
    X, y, d = people(30_000, coarse=coarse)  # a matrix of distances would take 1.4 GB
    estimator.set_params(inference=None if estimator.n_bootstrap < 200 else "auto")
    estimator.fit(X[:500], y[:500], treatment=d[:500])
    tracemalloc.start()
    estimator.fit(X, y, treatment=d)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6


def test_a_sample_that_cannot_fit_in_memory_is_refused_before_it_is_encoded(monkeypatch):
    X, y, d = people(9000)
    monkeypatch.setattr(memory, "available_memory", lambda: 10**8)
    with pytest.raises(ValueError, match="9,000 people on 903 terms would need about"):
        rs.PropensityMatching().fit(X.assign(firm=(X.index % 900).map(str)), y, treatment=d)


def test_matches_of_shows_some_people_when_ties_make_the_list_too_long():
    X, d = pd.DataFrame({"x": np.arange(40_000) % 2}), np.arange(40_000) % 5 == 0
    fit = rs.MahalanobisMatching().fit(X, treatment=d)
    with pytest.raises(ValueError, match="128,000,000 matches"):
        len(fit.matches_)
    assert len(fit.matches_of([5])) == 16_000


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X, y, d: {"X": X.assign(b=X.b.mask(X.index < 3))}, "'b' has 3 missing"),
        (lambda X, y, d: {"X": X.assign(b=np.inf)}, "'b' has 400 infinite"),
        (lambda X, y, d: {"X": X.assign(id=X.index.astype(str))}, "'id' has 400 different"),
        (lambda X, y, d: {"X": X.assign(day=pd.Timestamp(0))}, "'day' holds datetime"),
        (lambda X, y, d: {"X": X[["a", "a"]]}, "More than one column is named 'a'"),
        (lambda X, y, d: {"X": X[[]]}, "X is empty"),
        (lambda X, y, d: {"X": X.assign(copy=y)}, "outcome 'y' is also the covariate 'copy'"),
        (lambda X, y, d: {"y": y.mask(y > 3)}, "'y' has .* missing"),
        (lambda X, y, d: {"y": X.region}, "'region' must hold numbers"),
        (lambda X, y, d: {"y": y.to_numpy()[1:]}, "y has 399 rows"),
        (lambda X, y, d: {"y": "y"}, "y must hold a value for each person"),
        (lambda X, y, d: {"treatment": d + 1}, "do not say who was treated"),
        (lambda X, y, d: {"treatment": d & False}, "must take two values"),
        (lambda X, y, d: {"baseline": X.a}, "baseline 'a' is also among the covariates"),
        (lambda X, y, d: {"baseline": X.a + X.b}, "through 'a', 'b'"),
        (lambda X, y, d: {"baseline": y, "y": None}, "needs an outcome"),
        (lambda X, y, d: {"scores": X.a}, "must be probabilities"),
        (lambda X, y, d: {"scores": 0.2 + d / 2}, "separates the groups"),
    ],
)
def test_bad_data_is_refused_by_name(change, message):
    X, y, d = people()
    with pytest.raises(ValueError, match=message):
        rs.PropensityMatching().fit(**{"X": X, "y": y, "treatment": d, **change(X, y, d)})


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (rs.PropensityMatching(1000), "n_neighbors=1000 exceeds"),
        (rs.PropensityMatching(0), "n_neighbors must be"),
        (rs.PropensityMatching(order="random"), "only with replace=False"),
        (rs.PropensityMatching(caliper=-1), "caliper must be"),
        (rs.PropensityMatching(caliper=1e-12), "No treated person could be matched"),
        (rs.PropensityMatching(caliper_when="during"), "only with a caliper"),
        (rs.PropensityMatching(trim=1), "trim must be"),
        (rs.PropensityMatching(exact="Region"), "Did you mean 'region'"),
        (rs.PropensityMatching(propensity="probit"), "classifier with predict_proba"),
        (rs.PropensityMatching(support=(0.99, 1)), "No treated person has a score"),
        (rs.PropensityMatching(support=("a", 1)), "support must be"),
        (rs.PropensityMatching(n_bootstrap=50), "unless inference='bootstrap'"),
        (rs.PropensityMatching(9, replace=False, order="optimal"), "needs 9 comparison people"),
        (rs.MahalanobisMatching(replace=False, order="largest"), "needs a score"),
        (rs.KernelMatching("normal"), "kernel must be one of"),
        (rs.KernelMatching(bandwidth=0), "bandwidth must be"),
        (rs.LocalLinearMatching(ridge=-1), "ridge must be"),
        (rs.StratifiedMatching([0.5, 0.2]), "rising probabilities"),
        (rs.RegressionAdjustment(inference="robust"), "inference must be one of"),
    ],
)
def test_bad_settings_are_refused(bad, message):
    X, y, d = people()
    with pytest.raises(ValueError, match=message):
        bad.fit(X, y, treatment=d)


def test_importing_the_estimators_does_not_load_pymc():
    code = "import sys, riverside.estimators; sys.exit('pymc' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
