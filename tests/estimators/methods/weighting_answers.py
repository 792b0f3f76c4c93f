"""Writes weighting_answers.json: what statsmodels and DoubleML give on the NSW sample.

From the repository's root, with both of them installed beside riverside:

    python tests/estimators/methods/weighting_answers.py
"""

import json
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

from riverside.data import load_lalonde
from riverside.estimators import DoublyRobust

PATH = Path(__file__).with_suffix(".json")
LEARNERS = {
    "propensity": make_pipeline(StandardScaler(), LogisticRegression(solver="newton-cholesky")),
    "outcome_model": DecisionTreeRegressor(max_depth=2, min_samples_leaf=25, random_state=0),
}


def sample():
    """Earnings in thousands, and ages nudged so that no two people share a score."""
    data = load_lalonde("nsw")
    data[["re74", "re75", "re78"]] /= 1000
    data["age"] = data["age"] + np.sin(np.arange(len(data))) / 100
    return data.drop(columns=["treat", "re78"]).astype(float), data["re78"], data["treat"] == 1


def from_statsmodels(X, y, treated):
    import statsmodels.api as sm
    from statsmodels.treatment.treatment_effects import TreatmentEffect

    design, d = sm.add_constant(X).to_numpy(), treated.to_numpy(dtype=int)
    logit = sm.Logit(d, design).fit(disp=0)
    effects = TreatmentEffect(sm.OLS(y.to_numpy(), design), d, results_select=logit)
    answers = {}
    for method, run in {"weighting": effects.ipw, "regression": effects.ra}.items():
        for estimand, group in {"att": 1, "atu": 0, "ate": "all"}.items():
            result = run(effect_group=group)
            answers[f"{method} {estimand}"] = [result.effect[0], result.sd[0]]
    return answers


def from_doubleml(X, y, treated):
    from doubleml import DoubleMLData, DoubleMLIRM

    fold = DoublyRobust().fit(X, treatment=treated).fold_.to_numpy()
    splits = [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(5)]
    answers = {}
    # DoubleML has no effect on the untreated: it is minus that on the treated, with groups swapped.
    for estimand, sign in {"ate": 1, "att": 1, "atu": -1}.items():
        d = (treated if sign > 0 else ~treated).to_numpy(dtype=int)
        model = DoubleMLIRM(
            DoubleMLData.from_arrays(X.to_numpy(), y.to_numpy(), d),
            ml_g=LEARNERS["outcome_model"],
            ml_m=LEARNERS["propensity"],
            score="ATE" if estimand == "ate" else "ATTE",
            normalize_ipw=estimand == "ate",
        )
        model.set_sample_splitting(splits).fit()
        if estimand != "ate":
            # Its own normalisation is not that of these weights. So its predictions are handed
            # back to it, with the odds rescaled to sum to the number of people they stand for.
            found = {name: values[:, :, 0] for name, values in model.predictions.items()}
            odds = found["ml_m"] / (1 - found["ml_m"])
            odds *= d.sum() / odds[d == 0].sum()
            model.fit(external_predictions={"d": found | {"ml_m": odds / (1 + odds)}})
        answers[f"doubly robust {estimand}"] = [sign * model.coef[0], model.se[0]]
    return answers


if __name__ == "__main__":
    from importlib.metadata import version

    versions = {name: version(name) for name in ("statsmodels", "DoubleML", "scikit-learn")}
    answers = {"versions": versions, **from_statsmodels(*sample()), **from_doubleml(*sample())}
    PATH.write_text(json.dumps(answers, indent=2) + "\n")
