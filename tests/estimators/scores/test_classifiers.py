"""Other people's classifiers, and categories that hold one group only."""

import numpy as np
import pandas as pd
import pytest
from estimators.matching_support import people
from sklearn.ensemble import RandomForestClassifier, RandomTreesEmbedding
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from riverside import estimators as rs


@pytest.mark.parametrize("kind", [rs.InverseWeighting, rs.DoublyRobust])
def test_class_weights_do_not_change_the_answer(kind):
    X, y, d = people(4000, intercept=-2)
    y = y + d * X.a
    plain = kind(propensity=LogisticRegression(), estimand="ate").fit(X, y, treatment=d)
    model = LogisticRegression(class_weight="balanced")
    fit = kind(propensity=model, estimand="ate").fit(X, y, treatment=d)
    assert "recalibrated" in fit.summary().score
    assert "recalibrated" not in plain.summary().score
    assert abs(fit.effect_ - plain.effect_) < plain.std_error_ / 2
    scores = model.fit(pd.get_dummies(X), d).predict_proba(pd.get_dummies(X))[:, 1]
    supplied = kind(estimand="ate").fit(X, y, treatment=d, scores=scores)
    assert abs(supplied.effect_ - plain.effect_) < plain.std_error_ / 2


def test_a_forest_with_class_weights_gives_chances():
    X, _, d = people(3000, intercept=-2)
    forest = RandomForestClassifier(30, min_samples_leaf=40, class_weight="balanced")
    scores = rs.InverseWeighting(propensity=forest, random_state=0).fit(X, treatment=d).scores_
    thirds = pd.qcut(scores, 3)
    np.testing.assert_allclose(scores.groupby(thirds).mean(), d.groupby(thirds).mean(), atol=0.03)


def test_a_flexible_pipeline_that_ends_in_a_logit_predicts_out_of_fold():
    X, _, d = people(600)
    d = pd.Series(np.random.default_rng(0).permutation(d))
    model = make_pipeline(RandomTreesEmbedding(30, max_depth=8), LogisticRegression())
    scores = rs.PropensityMatching(propensity=model, random_state=0).fit(X, treatment=d).scores_
    assert abs(scores[d].mean() - scores[~d].mean()) < 0.05  # 0.4 on its own training rows


class Fussy(LogisticRegression):
    """It refuses the names that XGBoost and LightGBM do."""

    def fit(self, X, y):
        assert not X.columns.str.contains(r'[\[\]<{}",:]').any()
        assert X.columns.str.replace(" ", "_").is_unique
        return super().fit(X, y)


def test_learners_get_names_that_boosting_libraries_take():
    X, y, d = people()
    X["region"] = X.region.map({"east": "0", "north": "<5, or so", "west": ">5, or so"})
    fit = rs.DoublyRobust(propensity=Fussy()).fit(X, y, treatment=d)
    assert fit.conf_int()[0] < 2 < fit.conf_int()[1]


@pytest.mark.parametrize("arm", [False, True])
def test_the_stepwise_logit_predicts_a_category_of_one_group_as_certain(arm):
    X, _, d = people()
    X.loc[X.index[d == arm][:8], "region"] = "south"
    chance = rs.StepwiseLogit().fit(X, d).predict_proba(X)[:, 1]
    np.testing.assert_allclose(chance[X.region == "south"], arm, atol=1e-9)


def test_no_fold_of_a_stepwise_logit_gives_one_person_all_the_weight():
    X, y, d = people(1000)
    X.loc[[*X.index[d][:3], X.index[~d][0]], "region"] = "south"
    fit = rs.DoublyRobust(propensity=rs.StepwiseLogit()).fit(X, y, treatment=d)
    assert fit.summary().effective_controls > 50


@pytest.mark.parametrize("estimator", [rs.PropensityMatching(), rs.RegressionAdjustment()])
@pytest.mark.parametrize("job", ["aviator", "pilot"])  # the first has no dummy of its own
def test_separation_names_only_the_category_at_fault(estimator, job):
    X, y, d = people(1000)
    X.loc[X.index[d][:2], "region"] = job
    X.loc[X.index[~d][:2], "region"] = "harmless"
    with pytest.raises(ValueError, match=rf"separation: 'region\[{job}\]' marks out"):
        estimator.fit(X, y, treatment=d)


def test_one_estimator_that_fails_does_not_stop_the_others():
    X, y, d = people(1000)
    X.loc[X.index[d][:2], "region"] = "south"
    methods = {"score": rs.KernelMatching(), "lead": rs.AugmentedBalancing()}
    with pytest.warns(rs.MatchingWarning, match="score gives no estimate. Perfect separation"):
        table = rs.compare(methods, X, y, treatment=d).droplevel("outcome")
    assert table.effect.isna().to_dict() == {"score": True, "lead": False}
    assert "'region[south]'" in table.problem["score"]
    with pytest.raises(ValueError, match="score: Perfect separation"):
        rs.compare({"score": methods["score"]}, X, y, treatment=d)


def test_a_summary_says_when_ties_were_drawn():
    pairs = rs.PropensityMatching(replace=False, random_state=0)
    X, y, d = people(coarse=True)
    assert "ties drawn at random" in pairs.fit(X, y, treatment=d).summary().method
    X, y, d = people()
    assert "ties" not in pairs.fit(X, y, treatment=d).summary().method
