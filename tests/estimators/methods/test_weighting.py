"""Inverse weighting and the doubly robust estimator, against peers and known effects."""

import json

import numpy as np
import pandas as pd
import pytest
from estimators.matching_support import people
from scipy.special import expit
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures

from estimators.methods import weighting_answers
from riverside import estimators as rs

ANSWERS = json.loads(weighting_answers.PATH.read_text())
estimands = pytest.mark.parametrize("estimand", ["att", "atu", "ate"])


@estimands
def test_answers_equal_statsmodels_and_doubleml(estimand):
    X, y, d = weighting_answers.sample()
    for name, estimator in {
        "weighting": rs.InverseWeighting(estimand=estimand),
        "doubly robust": rs.DoublyRobust(estimand=estimand, **weighting_answers.LEARNERS),
    }.items():
        estimator.fit(X, y, treatment=d)
        expected = ANSWERS[f"{name} {estimand}"]
        assert [estimator.effect_, estimator.std_error_] == pytest.approx(expected, rel=1e-7)
    fit = rs.RegressionAdjustment(estimand=estimand).fit(X, y, treatment=d)
    effect, hc0 = ANSWERS[f"regression {estimand}"]
    assert fit.effect_ == pytest.approx(effect, rel=1e-10)
    assert hc0 < fit.std_error_ < 1.03 * hc0  # ours is HC2, with leverages near 9 / 185


@estimands
def test_the_weights_are_the_textbooks(estimand):
    X, y, d = people()
    fit = rs.InverseWeighting(estimand=estimand, support=(0.1, 0.5)).fit(X, y, treatment=d)
    p = fit.scores_
    weights = p.between(0.1, 0.5) * {"att": p, "atu": 1 - p, "ate": 1}[estimand] / p.where(d, 1 - p)
    covered = {"att": d, "atu": ~d, "ate": d | True}[estimand]
    expected = weights / weights.groupby(d).transform("sum") * (covered & (weights > 0)).sum()
    np.testing.assert_allclose(fit.weights_, expected, atol=1e-12)
    assert list(fit.dropped_.index) == list(X.index[covered & (weights == 0)])


@estimands
def test_either_model_is_enough(estimand):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1.7, 1.7, 8000)
    d = rng.random(8000) < expit(x**2 - 1)
    y = 2 * x**2 + d + rng.normal(size=8000)
    score = make_pipeline(PolynomialFeatures(), LogisticRegression())
    outcome = make_pipeline(PolynomialFeatures(), LinearRegression())
    for models in ({"propensity": score}, {"outcome_model": outcome}):
        fit = rs.DoublyRobust(estimand=estimand, **models).fit(x, y, treatment=d)
        assert abs(fit.effect_ - 1) < 3 * fit.std_error_ < 0.5
    assert rs.DoublyRobust(estimand=estimand).fit(x, y, treatment=d).effect_ > 2


def test_a_learner_never_predicts_its_own_training_rows():
    X, _, d = people(600)
    noise = np.random.default_rng(0).normal(size=600)
    # In its own sample one neighbour leaves no residual, and the comparison group no variance.
    memorising = rs.DoublyRobust(outcome_model=KNeighborsRegressor(1)).fit(X, noise, treatment=d)
    signed = memorising.weights_ / d.sum()
    assert memorising.std_error_ == pytest.approx(np.sqrt(2 * signed @ signed), rel=0.15)
    assert pd.crosstab(memorising.fold_, d).apply(np.ptp).max() <= 1


def test_learners_get_the_outcome_and_the_columns_as_they_were_given():
    X, y, d = people()
    encoder = make_column_transformer((OneHotEncoder(), ["region"]), remainder="passthrough")
    model = make_pipeline(encoder, LinearRegression())
    logs = TransformedTargetRegressor(model, func=np.log, inverse_func=np.exp)
    fit = rs.DoublyRobust(outcome_model=logs).fit(X, y + 20, treatment=d)
    assert fit.conf_int()[0] < 2 < fit.conf_int()[1] < 2.6


def test_a_classifier_models_an_outcome_of_two_values_only():
    X, y, d = people(2000)
    estimator = rs.DoublyRobust(outcome_model=LogisticRegression())
    linear = rs.DoublyRobust().fit(X, y > 1, treatment=d)
    assert abs(estimator.fit(X, y > 1, treatment=d).effect_ - linear.effect_) < linear.std_error_
    with pytest.raises(ValueError, match="more than two values"):
        estimator.fit(X, y, treatment=d)


def test_a_seed_reaches_the_learners():
    X, y, d = people()
    estimator = rs.DoublyRobust(outcome_model=RandomForestRegressor(2), n_folds=2)
    effects = [
        estimator.set_params(random_state=seed).fit(X, y, treatment=d).effect_ for seed in (0, 0, 1)
    ]
    assert effects[0] == effects[1] != effects[2]
    assert estimator.outcome_model.random_state is None


def test_without_an_outcome_model_it_is_inverse_weighting():
    X, y, d = people()
    p = expit(0.7 * X.a - 1)
    nothing = DummyRegressor(strategy="constant", constant=0)
    fits = [rs.DoublyRobust(outcome_model=nothing), rs.InverseWeighting()]
    table = rs.compare(fits, X, y, treatment=d, scores=p)
    assert table.effect.iloc[0] == pytest.approx(table.effect.iloc[1])
    assert "taken as known" in table.inference.iloc[1]


def test_one_person_with_all_the_weight_gives_no_confidence():
    X, y, d = people()
    odd = y[~d].idxmax()
    fit = rs.InverseWeighting().fit(
        X, y, treatment=d, scores=expit(X.a - 1).mask(X.index == odd, 1)
    )
    assert fit.effect_ == pytest.approx(y[d].mean() - y[odd])
    assert fit.conf_int()[0] < 2 < fit.conf_int()[1]


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (rs.DoublyRobust(n_folds=1), "n_folds must be"),
        (rs.DoublyRobust(n_folds=300), "at least 300 people in each group"),
        (rs.DoublyRobust(outcome_model="forest"), "outcome_model must be"),
        (rs.InverseWeighting(estimand="ATC"), "estimand must be one of"),
        (rs.PropensityMatching(estimand="ate", replace=False), "needs replace=True"),
    ],
)
def test_bad_weighting_settings_are_refused(bad, message):
    X, y, d = people()
    with pytest.raises(ValueError, match=message):
        bad.fit(X, y, treatment=d)
