"""What a plain regression finds in the simulator's two scenarios, over many seeds.

python benchmarks/wage_scenarios.py --seeds 20
"""

import argparse

import numpy as np
import pandas as pd

from riverside.data import simulate_missouri

OUTCOMES = {
    "pre_earnings": "level test",
    "pre_growth": "growth test",
    "post_earnings": "cross-section",
    "earnings_change": "difference-in-differences",
}


def one_run(scenario: str, seed: int) -> pd.DataFrame:
    """The coefficient on treatment for each outcome, with men and women together."""
    records = simulate_missouri(scenario, random_state=seed)
    sample = records.sample()
    terms = pd.get_dummies(sample.table[["treated", *sample.covariates]], drop_first=True)
    X, Y = terms.assign(constant=1).to_numpy(float), sample.table[list(OUTCOMES)].to_numpy()
    projection = np.linalg.solve(X.T @ X, X.T)
    coefficients = projection @ Y
    error = np.sqrt(projection[0] ** 2 @ (Y - X @ coefficients) ** 2)  # robust
    truth = np.array([0, 0, records.effect, records.effect])
    covers = abs(coefficients[0] - truth) < 1.96 * error
    found = {"truth": truth, "estimate": coefficients[0], "std_error": error, "covers": covers}
    return pd.DataFrame(found, index=list(OUTCOMES.values()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=20)
    seeds = range(parser.parse_args().seeds)
    for scenario in ("permanent", "transitory"):
        runs = pd.concat(one_run(scenario, seed) for seed in seeds)
        print(scenario, runs.groupby(level=0, sort=False).mean().round(2), sep="\n", end="\n\n")
