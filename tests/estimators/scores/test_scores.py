"""The logit, the stepwise search, other classifiers and common support."""

import numpy as np
import pandas as pd
import pytest
from estimators.matching_support import people
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from riverside import estimators as rs
from riverside.estimators.scores import logit

EXACT = LogisticRegression(alpha=0, solver="newton-cholesky", tol=1e-10)


def reference_scores(X, d):
    terms = pd.get_dummies(X, drop_first=True, dtype=float)
    return EXACT.fit(terms, d).predict_proba(terms)[:, 1]


def scores_of(X, d, **settings):
    return rs.PropensityMatching(**settings).fit(X, treatment=d).scores_.to_numpy()


@pytest.mark.parametrize("coarse", [False, True])
def test_the_default_score_is_the_unpenalised_logit(coarse):
    X, _, d = people(coarse=coarse)
    np.testing.assert_allclose(scores_of(X, d), reference_scores(X, d), atol=1e-8)


def test_units_and_redundant_columns_do_not_change_the_score():
    X, _, d = people()
    odd = X.assign(a=1e9 + 1e6 * X.a, b=X.b * 1e-8, copy=X.a - X.b, constant=0.1)
    np.testing.assert_allclose(scores_of(odd, d), scores_of(X, d), atol=1e-8)


@pytest.mark.parametrize("dtype", ["str", "string", object, "category"])
def test_text_of_any_dtype_is_a_category(dtype):
    X, _, d = people()
    region = X.region.astype(dtype)
    region = region.cat.add_categories("unused") if dtype == "category" else region
    typed = X.convert_dtypes().assign(region=region)
    np.testing.assert_allclose(scores_of(typed, d), reference_scores(X, d), atol=1e-8)


@pytest.mark.parametrize(
    "model",
    [
        EXACT,
        make_pipeline(StandardScaler(), EXACT),
        make_pipeline(
            make_column_transformer(
                (OneHotEncoder(drop="first"), ["region"]), remainder="passthrough"
            ),
            EXACT,
        ),
    ],
)
def test_any_classifier_or_pipeline_can_give_the_score(model):
    X, y, d = people()
    fit = rs.PropensityMatching(propensity=model).fit(X, y, treatment=d)
    np.testing.assert_allclose(fit.scores_, reference_scores(X, d), atol=1e-7)
    assert fit.inference_ == "Abadie-Imbens 2006; score taken as known"


def test_a_forest_is_predicted_out_of_fold_whatever_the_row_order():
    X, y, d = people(1000)
    estimator = rs.PropensityMatching(propensity=RandomForestClassifier(20), random_state=0)
    scores = estimator.fit(X, y, treatment=d).scores_
    assert scores[d].mean() - scores[~d].mean() < 0.2  # 0.6 on its own training rows
    assert abs(estimator.effect_ - 2) < 0.5
    again = estimator.fit(X.sample(frac=1, random_state=0), y, treatment=d).scores_
    pd.testing.assert_series_equal(again.sort_index(), scores)


@pytest.mark.parametrize("support", ["treated", "controls", "both", (0.15, 0.4)])
def test_common_support(support):
    X, _, d = people()
    X.loc[d.idxmax(), "a"] = 6
    fit = rs.KernelMatching(bandwidth=5, support=support).fit(X, treatment=d)
    p = fit.scores_
    if isinstance(support, tuple):
        outside = ~p.between(*support)
    else:
        outside = d & ~p.between(p[~d].min(), p[~d].max()) & (support != "controls")
        outside |= ~d & ~p.between(p[d].min(), p[d].max()) & (support != "treated")
    assert outside.any()
    assert ((fit.weights_ == 0) == outside).all()
    assert list(fit.dropped_.index) == list(p.index[outside & d])


def interacting(n=4000):
    rng = np.random.default_rng(1)
    X = pd.DataFrame(rng.normal(size=(n, 4)), columns=list("abcd"))
    return X, rng.random(n) < expit(-1 + 0.5 * X.a + 0.8 * X.a * X.b - 0.4 * X.c**2)


def test_stepwise_finds_the_true_interactions_and_fits_their_logit():
    X, d = interacting()
    model = rs.StepwiseLogit(alpha=0.001).fit(X, d)
    assert model.interactions_ == ["a:b", "c^2"]
    expected = reference_scores(X.assign(ab=X.a * X.b, cc=X.c**2), d)
    np.testing.assert_allclose(model.predict_proba(X)[:, 1], expected, atol=1e-8)
    fit = rs.PropensityMatching(propensity=model).fit(X, treatment=d)
    np.testing.assert_allclose(fit.scores_, expected, atol=1e-8)
    assert fit.score_terms_ == [*X, "a:b", "c^2"]


def test_a_bootstrap_refits_the_stepwise_logit_on_the_terms_it_chose():
    X, d = interacting()
    y = X.a * X.b + np.random.default_rng(0).normal(size=len(X))
    settings = {"n_bootstrap": 300, "random_state": 0}
    chosen = rs.KernelMatching(propensity=rs.StepwiseLogit(0.001), **settings).fit(
        X, y, treatment=d
    )
    given = rs.KernelMatching(**settings).fit(X.assign(ab=X.a * X.b, cc=X.c**2), y, treatment=d)
    assert chosen.effect_ == pytest.approx(given.effect_)
    assert chosen.std_error_ == pytest.approx(given.std_error_, rel=0.17)  # 3 simulation SEs


def test_stepwise_leaves_out_nothing_significant():
    X, d = interacting(600)
    model = rs.StepwiseLogit(alpha=0.3).fit(X, d)
    products = {f"{a}^2" if a == b else f"{a}:{b}": X[a] * X[b] for a in X for b in X if a <= b}
    inside = np.column_stack([np.ones(len(X)), X, *(products[n] for n in model.interactions_)])
    p = model.predict_proba(X)[:, 1]
    left = set(products) - set(model.interactions_)
    assert len(left) > 0
    for name in left:  # Rao's statistic
        terms = np.column_stack([inside, products[name]])
        score = terms.T @ (d - p)
        assert score @ np.linalg.solve((terms.T * p * (1 - p)) @ terms, score) < 1.0742


def test_stepwise_takes_text_and_refuses_a_new_level():
    X, _, d = people()
    model = rs.StepwiseLogit().fit(X, d)
    assert model.predict_proba(X[:1])[0, 1] == pytest.approx(model.predict_proba(X)[0, 1])
    with pytest.raises(ValueError, match=r"'region' has new values: 'south'"):
        model.predict(X.assign(region="south"))


@parametrize_with_checks([rs.StepwiseLogit()])
def test_stepwise_is_a_scikit_learn_classifier(estimator, check):
    check(estimator)


@pytest.mark.parametrize("trouble", ["none", "separated", "redundant", "outlier"])
def test_a_large_samples_head_start_changes_no_score(trouble, monkeypatch):
    X, _, d = people(12_000)
    X["extra"] = {
        "none": X.b**2,
        "separated": X.index.isin(X.index[~d][:3]) | (X.index.isin(X.index[~d][-200:])),
        "redundant": X.a + X.b,
        "outlier": (X.b**2).where(X.index != d.idxmin(), 1e5),
    }[trouble]
    quick = rs.InverseWeighting().fit(X, treatment=d).scores_
    monkeypatch.setattr(logit, "LARGE", np.inf)
    plain = rs.InverseWeighting().fit(X, treatment=d).scores_
    np.testing.assert_allclose(quick, plain, atol=1e-8)
    assert (quick == 0).equals(plain == 0)
