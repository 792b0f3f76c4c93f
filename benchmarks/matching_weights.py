"""Bias and coverage under sampling weights. python benchmarks/matching_weights.py [RUNS]

About 750 participants and 1,600 comparison people are sampled from 12,000. Their chance depends on
their group, on a covariate, and on a trait that no covariate shows and that raises both the outcome
and the effect. The true effect is 1.5. Methods that bootstrap get a quarter of the runs.
"""

import sys

import numpy as np
import pandas as pd
from matching_clusters import methods
from scipy.special import expit

from riverside import estimators as rs
from riverside.reports.matching.methods import METHODS


def one_run(run, bootstrap, n=12_000):
    rng = np.random.default_rng([2004, run])
    X = pd.DataFrame(rng.normal(size=(n, 4))).add_prefix("x")
    treated, trait = rng.random(n) < expit(-1.6 + 0.6 * X.x0 - 0.3 * X.x1), rng.random(n) < 0.5
    y = X.sum(axis=1) + 1.5 * trait + treated * (1 + trait) + rng.gamma(4, 0.5, n)
    chance = np.where(treated, 0.6 - 0.4 * trait, 0.1 + 0.2 * trait) * np.where(X.x1 > 0, 1, 0.65)
    kept = rng.random(n) < chance
    chosen = methods([name for name in METHODS if name != "difference"], "att", bootstrap)
    given = {"treatment": treated[kept], "random_state": run}
    table = rs.compare(chosen, X[kept], y[kept], sample_weight=1 / chance[kept], **given)
    ignored = rs.AugmentedBalancing().fit(X[kept], y[kept], treatment=treated[kept]).effect_
    return table.assign(covered=100 * (table.lower < 1.5) * (table.upper > 1.5), ignored=ignored)


def main(runs=400):
    table = pd.concat(one_run(run, run < int(runs) / 4) for run in range(int(runs)))
    by = table.groupby("estimator", sort=False)
    found = {
        "bias": by.effect.mean() - 1.5,
        "sd": by.effect.std(),
        "std_error": by.std_error.mean(),
    }
    print(pd.DataFrame(found).assign(coverage=by.covered.mean()).round(3).to_string())
    print(f"Without the weights, the lead's bias is {table.ignored.mean() - 1.5:.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
