"""Hidden bias, against sensemakr, DoubleML and a confounder that we hide."""

import json

import numpy as np
import pandas as pd
import pytest
from estimators.matching_support import EVERY_ESTIMATOR, people
from scipy.special import expit
from sklearn.base import clone

from estimators.methods import balancing_answers
from riverside import estimators as rs

ANSWERS = json.loads(balancing_answers.PATH.read_text())


def test_a_regression_gives_cinelli_and_hazletts_figures():
    X, y, d = balancing_answers.confounded()
    found = rs.RegressionAdjustment("common").fit(X, y, treatment=d).sensitivity()
    assert [found.robustness, found.bias(0.2, 0.1)] == pytest.approx(ANSWERS["regression"])


@pytest.mark.parametrize("estimand", ["att", "ate"])
def test_the_bounds_are_doublemls(estimand):
    """It estimates the weights' second moment in another way, so they agree only closely."""
    X, y, d = balancing_answers.confounded()
    fit = rs.DoublyRobust(estimand=estimand, **balancing_answers.LEARNERS).fit(X, y, treatment=d)
    found, theirs = fit.sensitivity("a"), ANSWERS[estimand]
    assert found.robustness == pytest.approx(theirs["robustness"], rel=0.005)
    assert found.bias(0.2, 0.1) == pytest.approx(theirs["bias"], rel=0.005)
    assert list(found.strengths.loc["a"]) == pytest.approx(theirs["a"], abs=0.005)


@pytest.mark.parametrize("name", ["augmented", "regression", "weighting", "nearest"])
def test_a_twin_of_a_hidden_confounder_bounds_its_bias(name):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(12_000, 3)), columns=["hidden", "twin", "idle"])
    d = rng.random(len(X)) < expit(-0.5 + 0.5 * X.hidden + 0.5 * X.twin)
    y = 0.6 * X.hidden + 0.6 * X.twin + d + rng.normal(size=len(X))
    estimator = clone(EVERY_ESTIMATOR[name]).set_params(estimand="ate")
    y_share, d_share = estimator.fit(X, y, treatment=d).sensitivity().strengths.loc["twin"]
    short = estimator.fit(X[["twin", "idle"]], y, treatment=d)
    bound = short.sensitivity([]).bias(y_share / (1 + y_share), d_share / (1 + d_share))
    assert short.conf_int()[0] > 1.15
    bias = short.effect_ - 1
    assert bias - short.std_error_ < bound < 1.6 * bias  # a worst case, but not a wild one


@pytest.mark.parametrize("name", [name for name in EVERY_ESTIMATOR if name != "difference"])
def test_every_estimator_that_adjusts_agrees_on_the_scale(name):
    X, y, d = people(1500)
    found = clone(EVERY_ESTIMATOR[name]).fit(X, y, treatment=d).sensitivity()
    assert found.scale == pytest.approx(np.sqrt(1500 / d.sum() + 1500 / (~d).sum() * 1.5), rel=0.1)
    assert found.bias(found.robustness, found.robustness) == pytest.approx(found.effect)
    assert found.bias(*[found.robustness_of_interval] * 2) == pytest.approx(found.lower)
    name, row = next(found.benchmarks.iterrows())
    assert name == "a"
    stronger = row.times * row.outcome_share, row.times * row.treatment_share
    assert found.scale**2 * stronger[0] * stronger[1] / (1 - stronger[1]) == pytest.approx(
        found.effect**2
    )


def test_a_covariate_that_acts_only_through_its_square_is_benchmarked():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(4000, 10))).add_prefix("x")
    d = rng.random(4000) < expit(-1.5 + 0.5 * X.x7**2 + 0.1 * X.sum(axis=1))
    y = X.x7**2 + 0.1 * X.sum(axis=1) + d + rng.normal(size=4000)
    found = rs.AugmentedBalancing().fit(X, y, treatment=d).sensitivity()
    assert found.benchmarks.index[0] == "x7"
    assert "“x7”" in found.sentence()


def test_groups_of_covariates_losses_and_refusals():
    X, y, d = people()
    X = X.rename(columns={"a": "<b>a</b>"})
    fit = rs.PropensityMatching(caliper=0.001).fit(X, y, treatment=d)
    assert len(fit.dropped_)
    found = fit.sensitivity({"<i>all</i>": list(X), "one": "b"})
    assert found.strengths.outcome_share["<i>all</i>"] > found.strengths.outcome_share["one"] > 0.5
    assert "<i>" not in found._repr_html_()
    with pytest.raises(ValueError, match="regoin"):
        fit.sensitivity(["regoin"])
    with pytest.raises(ValueError, match="below 1"):
        found.bias(0.1, 1)
    with pytest.raises(ValueError, match="needs an effect"):
        rs.EntropyBalancing().fit(X, treatment=d).sensitivity()
    with pytest.raises(ValueError, match="adjusts for nothing"):
        rs.SimpleDifference().fit(X, y, treatment=d).sensitivity()
