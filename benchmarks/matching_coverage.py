"""Bias, interval width and coverage of each estimator's default standard error.

    python benchmarks/matching_coverage.py [--designs light heavy paper] [--runs 1000]

Run r of a design always has the same seed. With --keep DIR, finished runs are stored there, and a
later call carries on from them.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from matching_designs import DESIGNS

from riverside.estimators import (
    KernelMatching,
    LocalLinearMatching,
    MahalanobisMatching,
    PropensityMatching,
    RegressionAdjustment,
    SimpleDifference,
    StratifiedMatching,
    compare,
)

SEED = 2004
ESTIMATORS = {
    "Simple difference": SimpleDifference(),
    "Regression": RegressionAdjustment(),
    "Mahalanobis": MahalanobisMatching(),
    "Mahalanobis pairs": MahalanobisMatching(replace=False),
    "Score, 1 neighbour": PropensityMatching(),
    "Score, 5 neighbours": PropensityMatching(5),
    "Score pairs": PropensityMatching(replace=False),
    "Strata": StratifiedMatching(),
    "Kernel": KernelMatching(),
    "Local linear": LocalLinearMatching(),
}


def one_run(design, run):
    X, y, treated, _ = DESIGNS[design](
        np.random.default_rng([SEED, list(DESIGNS).index(design), run])
    )
    enough = 2 * treated.sum() <= len(treated)  # pairs need a comparison person for everyone
    chosen = {name: e for name, e in ESTIMATORS.items() if enough or "pairs" not in name}
    table = compare(chosen, X, y, treatment=treated, random_state=run).droplevel("outcome")
    return table[["effect", "std_error", "lower", "upper"]].reset_index().assign(run=run)


def report(design, runs):
    _, y, treated, effect = DESIGNS[design](np.random.default_rng(SEED), times=2000)
    # The simple difference estimates the raw gap, and is judged on that.
    gap, truth = y[treated].mean() - y[~treated].mean(), effect[treated].mean()
    target = np.where(runs["estimator"] == "Simple difference", gap, truth)
    runs = runs.assign(
        error=runs["effect"] - target,
        width=runs["upper"] - runs["lower"],
        covered=100.0 * ((runs["lower"] <= target) & (target <= runs["upper"])),
    )
    table = runs.groupby("estimator", sort=False).agg(
        runs=("run", "size"),
        bias=("error", "mean"),
        sd=("error", "std"),
        std_error=("std_error", "mean"),
        width=("width", "mean"),
        coverage=("covered", "mean"),
    )
    print(f"\n{design}: true effect {truth:.3f}\n{table.round(3).to_string()}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--designs", nargs="+", default=list(DESIGNS), choices=list(DESIGNS))
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--keep", type=Path)
    args = parser.parse_args()
    for design in args.designs:
        path = args.keep and args.keep / f"{design}.csv"
        tables = [pd.read_csv(path)] if path and path.exists() else []
        done = tables[0]["run"].nunique() if tables else 0
        runs = pd.concat(tables + [one_run(design, run) for run in range(done, args.runs)])
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            runs.to_csv(path, index=False)
        report(design, runs[runs["run"] < args.runs])


if __name__ == "__main__":
    main()
