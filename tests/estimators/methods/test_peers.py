"""Against R's MatchIt and Matching, whose answers peer_answers.R stores, and published figures."""

import json
from pathlib import Path

import numpy as np
import pytest
from estimators.matching_support import check_match

from riverside import estimators as rs
from riverside.data import load_lalonde

ANSWERS = json.loads(Path(__file__).with_name("peer_answers.json").read_text())
PAIRS = {"replace": False, "ties": "first"}
MATCHIT = {
    "largest": rs.PropensityMatching(order="largest", **PAIRS),
    "smallest": rs.PropensityMatching(order="smallest", **PAIRS),
    "data": rs.PropensityMatching(order="data", **PAIRS),
    "closest": rs.PropensityMatching(**PAIRS),
    "caliper": rs.PropensityMatching(order="largest", caliper=0.05, caliper_when="during", **PAIRS),
    "exact": rs.PropensityMatching(order="largest", exact=["marr", "nodegree"], **PAIRS),
    "two_each": rs.PropensityMatching(2, order="largest", **PAIRS),
    "optimal": rs.PropensityMatching(order="optimal", **PAIRS),
    "mahalanobis_data": rs.MahalanobisMatching(order="data", adjust=False, **PAIRS),
    "mahalanobis_closest": rs.MahalanobisMatching(adjust=False, **PAIRS),
}
MATCHING = {
    "score_1": rs.PropensityMatching(),
    "score_5": rs.PropensityMatching(5),
    "mahalanobis_1": rs.MahalanobisMatching(adjust=False),
    "mahalanobis_4": rs.MahalanobisMatching(4, adjust=False),
    "mahalanobis_adjusted": rs.MahalanobisMatching(),
    "regression": rs.RegressionAdjustment("common"),
}


@pytest.fixture(scope="module", params=["nsw", "cps", "psid"])
def lalonde(request):
    data = load_lalonde(request.param)
    return data.drop(columns=["treat", "re78"]), data.re78, data.treat, ANSWERS[request.param]


def shared_outcome(X, y, d):
    return y.groupby([d, *(X[name] for name in X)]).transform("mean")


@pytest.mark.filterwarnings("ignore::riverside.estimators.MatchingWarning")
@pytest.mark.parametrize("name", MATCHIT)
def test_pairs_equal_matchit(lalonde, name):
    X, y, d, answers = lalonde
    y = shared_outcome(X, y, d)
    if name.startswith("mahalanobis"):
        X = X.assign(age=X.age + np.sin(np.arange(1, len(X) + 1)) / 100)
    fit = MATCHIT[name].fit(X, y, treatment=d)
    check_match(fit, y)
    assert fit.effect_ == pytest.approx(answers[name]["effect"], abs=1e-6)
    assert 185 - len(fit.dropped_) == answers[name]["treated"]
    if "total_distance" in answers[name]:
        assert fit.matches_.distance.sum() == pytest.approx(answers[name]["total_distance"])


def test_strata_equal_matchit(lalonde):
    X, y, d, answers = lalonde
    fit = rs.StratifiedMatching(5, split=False, support=None, inference=None).fit(X, y, treatment=d)
    assert fit.effect_ == pytest.approx(answers["strata"]["effect"], abs=1e-6)


@pytest.mark.parametrize("name", MATCHING)
def test_effect_and_standard_error_equal_r(lalonde, name):
    X, y, d, answers = lalonde
    known = rs.PropensityMatching().fit(X, treatment=d).scores_ if "score" in name else None
    fit = MATCHING[name].fit(X, y, treatment=d, scores=known)
    assert fit.effect_ == pytest.approx(answers[name]["effect"], abs=1e-6)
    assert fit.std_error_ == pytest.approx(answers[name]["std_error"], abs=1e-6)


@pytest.mark.filterwarnings("ignore::riverside.estimators.MatchingWarning")
@pytest.mark.parametrize("name", ANSWERS["nsw"]["estimands"])
def test_other_estimands_equal_r(name):
    data, answer = load_lalonde("nsw"), ANSWERS["nsw"]["estimands"][name]
    X, y, d = data.drop(columns=["treat", "re78"]), data.re78, data.treat
    method, estimand = name.split("_")
    fit = {
        "score": rs.PropensityMatching(),
        "mahalanobis": rs.MahalanobisMatching(2, adjust=False),
        "adjusted": rs.MahalanobisMatching(),
        "pairs": rs.PropensityMatching(**PAIRS),
        "strata": rs.StratifiedMatching(5, split=False, support=None, inference=None),
    }[method].set_params(estimand=estimand)
    known = rs.PropensityMatching().fit(X, treatment=d).scores_ if method == "score" else None
    fit.fit(X, y if "std_error" in answer else shared_outcome(X, y, d), treatment=d, scores=known)
    assert fit.effect_ == pytest.approx(answer["effect"], abs=1e-6)
    if "std_error" in answer:
        assert fit.std_error_ == pytest.approx(answer["std_error"], abs=1e-6)


def test_scores_and_balance_equal_r(lalonde):
    X, _, d, answers = lalonde
    fit = MATCHIT["largest"].fit(X, treatment=d)
    np.testing.assert_allclose(fit.scores_[:5], answers["scores"], atol=1e-9)
    balance = fit.balance()
    continuous = (X.nunique() > 2).to_numpy()
    for column, values in answers["balance"].items():
        values = np.array(values, dtype=float)
        if column.startswith("smd"):  # for a dummy, MatchIt's SD divides by n and not n - 1
            np.testing.assert_allclose(
                balance[column],
                np.where(continuous, values, values * (184 / 185) ** 0.5),
                atol=1e-9,
            )
        else:
            np.testing.assert_allclose(balance[column][continuous], values[continuous])


def test_dehejia_and_wahba_on_psid():
    data = load_lalonde("psid")
    X = data[["age", "educ", "marr", "black", "hisp", "re74", "re75"]]
    X = X.join(X[["age", "educ", "re74", "re75"]].pow(2).add_suffix("_squared"))
    X["jobless_black"] = (data.re74 == 0) * data.black
    first = rs.PropensityMatching(ties="first").fit(X, data.re78, treatment=data.treat)
    averaged = rs.PropensityMatching().fit(X, data.re78, treatment=data.treat)
    scores = first.scores_
    assert (scores[data.treat == 0] < scores[data.treat == 1].min()).sum() == 1333
    assert (round(first.effect_), round(averaged.effect_)) == (1691, 1668)
