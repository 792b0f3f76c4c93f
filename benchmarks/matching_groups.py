"""Are the standard errors of `by_group` fit to be pooled? python benchmarks/matching_groups.py

A thousand areas with about 20 to 50 treated people each, a skewed outcome whose spread differs by
area, a rare dummy, and a covariate that is constant within areas.
"""

import warnings

import numpy as np
import pandas as pd
from scipy.special import expit

from riverside import estimators as rs

AREAS = 1000
ESTIMATORS = {
    "Augmented balancing": rs.AugmentedBalancing(),
    "Regression": rs.RegressionAdjustment(),
    "Doubly robust": rs.DoublyRobust(),
    "Inverse weighting": rs.InverseWeighting(),
    "Mahalanobis": rs.MahalanobisMatching(),
    "Score, 1 neighbour": rs.PropensityMatching(),
}


def simulate(rng, ratio):
    """People in areas with ``ratio`` comparisons for each treated person, and the true effects."""
    area = np.repeat(np.arange(AREAS), rng.integers(20, 51, AREAS) * (1 + ratio))
    n = len(area)
    X = pd.DataFrame({"age": rng.normal(size=n), "school": rng.integers(-3, 4, n)})
    X["past"] = rng.lognormal(0, 0.7, n) * (rng.random(n) < 0.6) - 0.8
    X["woman"], X["veteran"] = rng.random((2, n)) < [[0.5], [0.04]]
    X["race"] = rng.choice(list("abc"), n, p=[0.7, 0.25, 0.05])
    X["urban"] = area % 2
    index = 0.4 * X.age - 0.4 * X.past + 0.15 * X.school + 0.8 * X.veteran - np.log(ratio)
    treated = rng.random(n) < expit(index)
    effect, level, spread = rng.normal([[0.3], [0], [0]], [[0.15], [0.3], [0.15]], (3, AREAS))
    noise = np.exp(spread)[area] * rng.lognormal(0, 0.7, n)
    y = 0.3 * X.age + 0.6 * X.past + 0.1 * X.school + level[area] + treated * effect[area] + noise
    return X, y, treated, area, effect


def judge(table, effect):
    error = (table["effect"] - effect).dropna()
    row = {"usable": len(error), "error": np.sqrt(np.mean(error**2))}
    for name in ("own_std_error", "std_error"):
        scale = table[name].dropna()
        row[f"{name}: covered"] = 100 * np.mean(abs(error) < 1.96 * scale)
        row[f"{name}: pooled bias"] = np.average(error, weights=scale**-2)
    return row


if __name__ == "__main__":
    warnings.simplefilter("ignore", rs.MatchingWarning)
    for ratio in (4, 1):
        X, y, treated, area, effect = simulate(np.random.default_rng(2004), ratio)
        rows = {
            name: judge(estimator.by_group(X, y, treatment=treated, groups=area), effect)
            for name, estimator in ESTIMATORS.items()
        }
        print(
            f"\n{ratio} comparisons for each treated\n{pd.DataFrame(rows).T.round(3).to_string()}"
        )
