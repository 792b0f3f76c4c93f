"""Writes balancing_answers.json: peers' answers on entropy balancing and on hidden bias.

From the repository's root, with StatsPAI, DoubleML, PySensemakr and statsmodels installed:

    python tests/estimators/methods/balancing_answers.py
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression

from riverside.data import load_lalonde
from riverside.estimators import DoublyRobust

PATH = Path(__file__).with_suffix(".json")
LEARNERS = {
    "outcome_model": LinearRegression(),
    "propensity": LogisticRegression(solver="newton-cholesky"),
}


def trainees():
    data = load_lalonde("cps")
    return data.drop(columns=["treat", "re78"]), data["re78"], data["treat"] == 1


def confounded(n=8000):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(n, 3)), columns=["a", "b", "c"])
    treated = pd.Series(rng.random(n) < expit(-0.8 + X @ [0.5, 0.3, 0]))
    return X, X @ [0.5, 0.3, 1] + treated * (0.5 + 0.3 * X.c) + rng.normal(size=n), treated


def from_statspai(X, y, treated):
    import statspai

    table = X.assign(y=y, d=treated.astype(int))
    fit = statspai.ebalance(table, y="y", treat="d", covariates=list(X))
    return {"entropy": [fit.estimate, fit.se]}


def from_sensemakr(X, y, treated):
    import sensemakr
    import statsmodels.api as sm

    fit = sm.OLS(y, sm.add_constant(X.assign(d=treated * 1.0))).fit()
    bias = sensemakr.bias(r2dz_x=0.1, r2yz_dx=0.2, model=fit, treatment="d")
    value = sensemakr.robustness_value(model=fit, covariates="d")
    return {"regression": [float(np.ravel(value)[0]), float(np.ravel(bias)[0])]}


def from_doubleml(X, y, treated):
    from doubleml import DoubleMLData, DoubleMLIRM

    fold = DoublyRobust().fit(X, treatment=treated).fold_.to_numpy()
    splits = [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(5)]
    data = DoubleMLData(X.assign(y=y, d=treated.astype(int)), "y", "d")
    answers = {}
    for estimand, score in {"att": "ATTE", "ate": "ATE"}.items():
        model = DoubleMLIRM(data, *LEARNERS.values(), score=score)
        model.set_sample_splitting(splits).fit().sensitivity_analysis(cf_y=0.2, cf_d=0.1)
        found, shares = model.sensitivity_params, model.sensitivity_benchmark(["a"]).iloc[0]
        answers[estimand] = {
            "robustness": found["rv"][0],
            "bias": model.coef[0] - found["theta"]["lower"][0],
            "a": [shares["cf_y"], shares["cf_d"]],
        }
    return answers


if __name__ == "__main__":
    from importlib.metadata import version

    answers = {
        "versions": {name: version(name) for name in ("statspai", "DoubleML", "PySensemakr")}
    }
    answers |= from_statspai(*trainees()) | from_sensemakr(*confounded())
    PATH.write_text(json.dumps(answers | from_doubleml(*confounded()), indent=2) + "\n")
