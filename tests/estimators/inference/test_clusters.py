"""Standard errors when rows come in clusters."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from estimators.matching_support import EVERY_ESTIMATOR, people, quarters
from scipy import stats
from sklearn.base import clone
from sklearn.linear_model import Ridge

from riverside import estimators as rs
from riverside.data import load_lalonde
from riverside.reports import Study, regression_table

pytestmark = pytest.mark.filterwarnings("ignore::riverside.estimators.MatchingWarning")
ESTIMATR = json.loads(Path(__file__).with_name("cluster_answers.json").read_text())


@pytest.mark.parametrize("kind", ESTIMATR)
def test_cr2_is_estimatrs(kind):
    nsw, theirs = load_lalonde("nsw"), ESTIMATR[kind]
    nsw["room"] = nsw.age if kind == "mixed" else 2 * nsw.age + nsw.treat
    names = ["age", "educ", "re75"]
    ours = {"difference": rs.SimpleDifference(), "regression": rs.RegressionAdjustment("common")}
    for name, fit in ours.items():
        fit.fit(nsw[names], nsw.re78, treatment=nsw.treat, clusters=nsw.room)
        assert fit.std_error_ == pytest.approx(theirs[name]["treat"], rel=1e-8)
        assert fit.inference_ == f"cluster-robust, CR2; {nsw.room.nunique()} clusters"
    study = Study(nsw, treatment="treat", outcome="re78", covariates=names, cluster="room")
    errors = regression_table(study).std_error.droplevel(["group", "design"])
    assert errors.rename({"constant": "(Intercept)"}).to_dict() == pytest.approx(
        theirs["regression"], rel=1e-8
    )


def test_weighting_by_a_known_score_has_the_jackknifes_error():
    X, y, d = people(600)
    room, p = 2 * (X.index % 17) + d, 1 / (1 + np.exp(1.2 - 0.7 * X.a))
    weights = np.where(d, 1, p / (1 - p))

    def effect(rows):
        one, other = (np.average(y[rows & arm], weights=weights[rows & arm]) for arm in (d, ~d))
        return one - other

    fit = rs.InverseWeighting().fit(X, y, treatment=d, scores=p, clusters=room)
    changes = [effect(room != left_out) - effect(room >= 0) for left_out in room.unique()]
    assert fit.std_error_ == pytest.approx(np.linalg.norm(changes))


@pytest.mark.parametrize("estimand", ["att", "atu", "ate"])
@pytest.mark.parametrize("slopes", ["separate", "common"])
def test_regression_on_repeated_rows_is_that_on_peoples_means(estimand, slopes):
    X, y, d, ids = quarters()
    estimator = rs.RegressionAdjustment(slopes, estimand=estimand)
    means = clone(estimator).fit(X[::8], y.groupby(ids).mean().to_numpy(), treatment=d[::8])
    rows = estimator.fit(X, y, treatment=d, clusters=ids)
    assert (rows.effect_, rows.std_error_) == pytest.approx((means.effect_, means.std_error_))


@pytest.mark.parametrize("name", EVERY_ESTIMATOR)
def test_every_error_counts_people(name):
    X, y, d, ids = quarters(1000)
    estimator = clone(EVERY_ESTIMATOR[name])
    if estimator.bootstraps():
        estimator.set_params(n_bootstrap=150)
    means = clone(estimator).fit(X[::8], y.groupby(ids).mean().to_numpy(), treatment=d[::8])
    if name == "three nearest":  # a person's eight rows tie, so three people are 24 rows
        estimator.set_params(n_neighbors=24)
    rows = estimator.fit(X, y, treatment=d, clusters=ids)
    # A bootstrap is noisy, and more rows make narrower windows and strata.
    tolerance = 0.3 if estimator.bootstraps() else 0.12
    assert rows.std_error_ == pytest.approx(means.std_error_, rel=tolerance)
    assert rows.inference_.endswith("; 1,000 clusters")
    again = rows.estimate(pd.DataFrame({"y": y, "twice": 2 * y}))
    np.testing.assert_allclose(again.std_error, np.array([1, 2]) * rows.std_error_)
    assert (again.lower["y"], again.upper["y"]) == pytest.approx(rows.conf_int())


@pytest.mark.parametrize("coarse", [False, True])
@pytest.mark.parametrize("name", EVERY_ESTIMATOR)
def test_neither_row_order_nor_the_type_of_label_matters(name, coarse):
    X, y, d, ids = quarters(coarse=coarse)
    X = X[np.random.default_rng(1).random(len(X)) < 0.7]  # so that people's rows differ in number
    y, d, ids = y[X.index], d[X.index], ids[X.index]
    estimator = EVERY_ESTIMATOR[name]
    first = rs.compare(estimator, X, y, treatment=d, clusters=ids)
    shuffled = X.sample(frac=1, random_state=0)
    second = rs.compare(estimator, shuffled, y, treatment=d, clusters=ids.astype(str))
    pd.testing.assert_frame_equal(first, second, rtol=1e-8)


def test_intervals_cover_in_classrooms_and_are_not_too_wide():
    chosen = {name: e for name, e in EVERY_ESTIMATOR.items() if not e.bootstraps()}
    del chosen["difference"]
    tables = []
    for seed in range(100):
        rng = np.random.default_rng(seed)
        room = np.repeat(np.arange(80), rng.integers(3, 15, 80))
        poverty, level, draw = rng.normal(size=(3, 80))[:, room]
        X = pd.DataFrame({"poverty": poverty, "score": rng.normal(size=len(room))})
        d = draw < 0.2 * poverty - 0.6
        y = X.score - 0.5 * poverty + level + d + rng.normal(size=len(room))
        tables.append(rs.compare(chosen, X, y, treatment=d, clusters=room))
    runs = pd.concat(tables).eval("covered = lower < 1 < upper").groupby("estimator")
    assert runs.covered.mean().min() >= 0.89  # 3 simulation SEs below 95%
    assert (runs.std_error.mean() / runs.effect.std()).between(0.8, 1.3).all()


@pytest.mark.parametrize(("one_arm", "freedom"), [(True, 8), (False, 9)])
def test_few_clusters_give_the_t_test_on_their_means(one_arm, freedom):
    X, y, _ = people(200)
    room = X.index // 20
    d = (room if one_arm else X.index) % 2 == 0
    fit = rs.SimpleDifference().fit(X, y, treatment=d, clusters=room)
    test = stats.ttest_ind if one_arm else stats.ttest_rel
    theirs = test(*(y[arm].groupby(room[arm]).mean() for arm in (d, ~d)))
    assert fit.degrees_of_freedom_ == pytest.approx(freedom)
    assert fit.conf_int() == pytest.approx(tuple(theirs.confidence_interval()))
    booted = rs.SimpleDifference(inference="bootstrap", n_bootstrap=1500, random_state=0)
    booted.fit(X, y, treatment=d, clusters=room)
    assert booted.std_error_ == pytest.approx(fit.std_error_, rel=0.05)


@pytest.mark.parametrize(("steepness", "stranded"), [(0.8, False), (8, True)])
def test_repeated_rows_neither_trigger_nor_mask_the_overlap_allowance(steepness, stranded):
    X, y, _ = people(150)
    d = np.random.default_rng(3).logistic(size=150) < steepness * X.a
    ids = np.repeat(np.arange(150), 30)
    once = rs.RegressionAdjustment().fit(X, y, treatment=d)
    given = {"X": X.iloc[ids], "y": y.iloc[ids], "treatment": d.iloc[ids]}
    often = rs.RegressionAdjustment().fit(**given, clusters=ids)
    assert (once.overlap_allowance_ > 0) == stranded
    assert often.overlap_allowance_ == pytest.approx(once.overlap_allowance_)


@pytest.mark.parametrize(("intercept", "biased"), [(-2.5, False), (-0.3, True)])
def test_repeated_rows_neither_trigger_nor_mask_the_bias_allowance(intercept, biased):
    X, y, d, ids = quarters(1500, intercept=intercept)
    estimator = rs.PropensityMatching(replace=False, random_state=0)
    once = clone(estimator).fit(X[::8], y.groupby(ids).mean().to_numpy(), treatment=d[::8])
    assert (once.bias_allowance_ != 0) == biased
    often = estimator.fit(X, y, treatment=d, clusters=ids)
    assert often.bias_allowance_ == pytest.approx(once.bias_allowance_)


def test_folds_keep_clusters_whole():
    X, y, d, ids = quarters()
    fit = rs.DoublyRobust(outcome_model=Ridge()).fit(X, y, treatment=d, clusters=ids)
    assert (fit.fold_.groupby(ids).nunique() == 1).all()
    assert np.ptp(pd.crosstab(fit.fold_, d), axis=0).max() <= 8


def test_matching_within_clusters_takes_out_their_levels():
    X, y, d = people(1500)
    X["room"] = X.index % 30
    estimator = rs.MahalanobisMatching(exact="room")
    plain = clone(estimator).fit(X, y, treatment=d)
    fit = estimator.fit(X, y + 5 * np.sin(X.room), treatment=d, clusters=X.room)
    assert fit.std_error_ == pytest.approx(plain.std_error_, rel=0.35)  # 30 clusters are noisy


def test_groups_are_moderated_as_their_peoples_means_would_be():
    X, y, d, ids = quarters(1200)
    estimator, area = rs.RegressionAdjustment(), ids % 12
    rows = estimator.by_group(X, y, treatment=d, groups=area, clusters=ids)
    y = y.groupby(ids).mean().to_numpy()
    means = estimator.by_group(X[::8], y, treatment=d[::8], groups=area[::8])
    np.testing.assert_allclose(rows.own_std_error, means.own_std_error)
    np.testing.assert_allclose(rows.std_error, means.std_error, rtol=0.02)


def test_too_few_clusters_and_bad_labels_are_refused():
    X, y, d, ids = quarters()
    for estimator, clusters, message in [
        (rs.KernelMatching(), ids.where(~d, -1), "two matched treated clusters"),
        (rs.DoublyRobust(), ids % 4, "at least 5 clusters in each group"),
        (rs.SimpleDifference(), ids.where(ids > 0), "'id'"),
        (rs.SimpleDifference(), ids[1:], "clusters has 1,599 rows"),
    ]:
        with pytest.raises(ValueError, match=message):
            estimator.fit(X, y, treatment=d, clusters=clusters)
    with pytest.raises(ValueError, match="1 treated and 1 comparison clusters"):
        rs.SimpleDifference().by_group(X, y, treatment=d, groups=ids % 5, clusters=ids % 5)
