"""The effects on the untreated and on everyone, and intervals under poor overlap."""

import numpy as np
import pandas as pd
import pytest
from estimators.matching_support import EVERY_ESTIMATOR, people
from scipy.special import expit
from sklearn.base import clone

from riverside import estimators as rs
from riverside.data import load_lalonde

pytestmark = pytest.mark.filterwarnings("ignore::riverside.estimators.MatchingWarning")
WITH_AVERAGE = [name for name in EVERY_ESTIMATOR if "pairs" not in name]


def variant(name, estimand, **settings):
    return clone(EVERY_ESTIMATOR[name]).set_params(estimand=estimand, **settings)


@pytest.mark.parametrize("name", [name for name in WITH_AVERAGE if name != "difference"])
def test_each_estimand_finds_its_own_effect(name):
    X, y, d = people(8000, intercept=-0.5, effect=0)
    gain = 1 + X.a
    for estimand, covered in {"atu": ~d, "ate": d | True}.items():
        fit = variant(name, estimand).fit(X, y + d * gain, treatment=d)
        assert abs(fit.effect_ - gain[covered].mean()) < 3 * fit.std_error_ < 0.2
        assert fit.balance().smd_after.abs().max() < 0.1 or name == "regression"
    assert gain[d].mean() - gain.mean() > 0.3


# Folds, and the side of a cut on which a person falls, are not symmetric; peers check those two.
@pytest.mark.parametrize("name", sorted(set(EVERY_ESTIMATOR) - {"doubly robust", "strata"}))
def test_the_effect_on_the_untreated_mirrors_that_on_the_treated(name):
    X, y, d = people(intercept=0.6)
    untreated = variant(name, "atu").fit(X, y, treatment=d)
    mirror = variant(name, "att").fit(X, y, treatment=~d)
    assert untreated.effect_ == pytest.approx(-mirror.effect_)
    np.testing.assert_allclose(untreated.weights_, mirror.weights_, atol=1e-9)
    np.testing.assert_allclose(
        untreated.balance().smd_after, -mirror.balance().smd_after, atol=1e-9
    )
    if not untreated.bootstraps():
        assert untreated.conf_int() == pytest.approx(-np.flip(mirror.conf_int()))
    if hasattr(untreated, "scores_"):
        np.testing.assert_allclose(untreated.scores_, 1 - mirror.scores_)


@pytest.mark.parametrize("name", WITH_AVERAGE)
def test_the_average_effects_weights_give_it(name):
    X, y, d = people(coarse=True)
    fit = variant(name, "ate", inference=None).fit(X, y, treatment=d)
    w = fit.weights_
    assert (w[d].sum(), w[~d].sum()) == pytest.approx((400, 400))
    means = (w * X.a).groupby(d).sum() / 400
    pooled = np.sqrt(X.a.groupby(d).var().mean())
    assert fit.balance().smd_after["a"] == pytest.approx((means[True] - means[False]) / pooled)
    if not (fit.adjust or name in ("regression", "doubly robust", "augmented")):
        assert fit.effect_ == pytest.approx((w * y * (2 * d - 1)).sum() / 400)


def test_matches_say_for_whom_they_were_found():
    X, y, d = people(coarse=True)
    fit = rs.PropensityMatching(2, estimand="ate", caliper=0.01).fit(X, y, treatment=d)
    pairs = fit.matches_
    assert d[pairs.treated].all()
    assert not d[pairs.control].any()
    seeker = pairs.treated.where(pairs.found_for == "treated", pairs.control)
    assert set(seeker) == set(X.index) - set(fit.dropped_.index) != set(X.index)
    np.testing.assert_allclose(pairs.weight.groupby(seeker).sum(), 1)
    gaps = y[pairs.treated].to_numpy() - y[pairs.control].to_numpy()
    assert fit.effect_ == pytest.approx(np.average(gaps, weights=pairs.weight))
    assert len(fit.matches_of([d.idxmin()])) == (seeker == d.idxmin()).sum()


def test_controls_whom_no_treated_person_resembles_matter_only_if_they_are_covered():
    X, y, d = people()
    X["rare"] = X.index == d.idxmin()
    assert rs.InverseWeighting().fit(X, y, treatment=d).dropped_.empty
    for estimator in (rs.InverseWeighting(estimand="ate"), rs.RegressionAdjustment(estimand="atu")):
        with pytest.raises(ValueError, match=r"'rare' marks out .*comparison people"):
            estimator.fit(X, y, treatment=d)
    fit = rs.InverseWeighting(estimand="ate", support="controls").fit(X, y, treatment=d)
    assert fit.dropped_[d.idxmin()] == "covariates predict treatment perfectly"
    assert "Average effect" in str(fit.summary())


def test_the_2016_correction_gives_the_average_effects_true_spread():
    runs = []
    for seed in range(200):
        rng = np.random.default_rng(seed)
        X = rng.uniform(-1.7, 1.7, (600, 2))
        d = rng.random(600) < expit(-0.5 + 0.6 * X[:, 0])
        y = (2 + d) * X[:, 1] + rng.normal(size=600)
        fit = rs.PropensityMatching(4, estimand="ate").fit(X, y, treatment=d)
        runs.append((fit.effect_, fit.std_error_))
    effect, std_error = np.transpose(runs)
    assert std_error.mean() / effect.std() == pytest.approx(1, abs=0.14)  # 2.8 simulation SEs


@pytest.mark.parametrize("chance", [lambda x: expit(6 * x), lambda x: np.clip(x / 1.6 + 0.5, 0, 1)])
def test_no_estimand_is_confidently_wrong_without_overlap(chance):
    names = ["regression", "mahalanobis", "nearest", "weighting", "doubly robust"]
    every = [variant(name, estimand) for name in names for estimand in ("att", "atu", "ate")]
    tables = []
    for seed in range(15):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=1000)
        d = rng.random(1000) < chance(x)
        tables.append(rs.compare(every, x, x + x**2 / 2 + d + rng.normal(size=1000), treatment=d))
    runs = pd.concat(tables)
    covered = (runs.lower < 1) & (runs.upper > 1)
    assert covered.groupby("estimator").mean().min() >= 0.93
    assert ((runs.effect - 1).abs() < 1.96 * runs.std_error).mean() < 0.7


def test_a_hole_in_the_comparison_group_counts_as_poor_overlap():
    rng = np.random.default_rng(0)
    x = rng.normal(size=1000)
    d = (rng.random(1000) < 0.3) | (abs(x) < 0.5)
    for fit in (rs.InverseWeighting(), rs.DoublyRobust()):
        fit.fit(x, x**2 + d + rng.normal(size=1000), treatment=d)
        assert fit.effect_ + 3 * fit.std_error_ < 1 < fit.conf_int()[1]


def test_slopes_that_bridge_a_wide_gap_add_their_noise():
    runs = []
    for seed in range(150):
        rng = np.random.default_rng(seed)
        d = np.arange(600) < 100
        X = rng.normal(size=(600, 8)) - 0.6 * d[:, None]
        fit = rs.MahalanobisMatching(estimand="atu").fit(X, rng.normal(size=600), treatment=d)
        runs.append((fit.effect_, fit.std_error_))
    effect, std_error = np.transpose(runs)
    assert std_error.mean() / effect.std() == pytest.approx(1, abs=0.16)  # 2.8 simulation SEs


@pytest.mark.parametrize("share", [0.05, 0.5, 0.95])
def test_an_experiment_gets_no_allowance(share):
    X, y, _ = people(600)
    every = [variant(name, "ate") for name in ("regression", "nearest", "doubly robust")]
    for seed in range(10):
        d = np.random.default_rng(seed).permutation(600) < 600 * share
        assert not rs.compare(every, X, y, treatment=d).overlap_allowance.any()


def test_the_survey_tells_of_trainees_but_not_of_everyone():
    data = load_lalonde("psid")
    X, y, d = data.drop(columns=["treat", "re78"]), data.re78, data.treat
    trainees = rs.InverseWeighting().fit(X, y, treatment=d)
    assert -1500 < trainees.conf_int()[0] < 1794 < trainees.conf_int()[1] < 5000
    everyone = rs.InverseWeighting(estimand="ate").fit(X, y, treatment=d)
    assert everyone.effect_ < -10_000 < 1794 < everyone.conf_int()[1]
    assert "Overlap allowed for" in str(everyone.summary())
    assert everyone.estimate(y).p_value.item() > 0.05
