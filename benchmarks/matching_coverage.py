"""Bias, interval width and coverage of each estimator's default interval, for each estimand.

    python benchmarks/matching_coverage.py [--designs light ...] [--runs 600] [--bootstrap-runs 300]

The estimators that bootstrap take part in the first --bootstrap-runs only, with 50 replicates.
Run r of a design always has the same seed. With --keep DIR, finished runs are stored there, and a
later call carries on from them.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from matching_designs import DESIGNS
from sklearn.base import clone

from riverside import estimators as rs

SEED = 2004
ESTIMANDS = ("att", "atu", "ate")
BY_FORMULA = {
    "Regression": rs.RegressionAdjustment(),
    "Inverse weighting": rs.InverseWeighting(),
    "Doubly robust": rs.DoublyRobust(),
    "Entropy balancing": rs.EntropyBalancing(),
    "Augmented balancing": rs.AugmentedBalancing(),
    "Mahalanobis": rs.MahalanobisMatching(),
    "Score, 1 neighbour": rs.PropensityMatching(),
    "Score, 5 neighbours": rs.PropensityMatching(5),
    "Mahalanobis pairs": rs.MahalanobisMatching(replace=False),
    "Score pairs": rs.PropensityMatching(replace=False),
}
BY_BOOTSTRAP = {
    "Strata": rs.StratifiedMatching(n_bootstrap=50),
    "Kernel": rs.KernelMatching(n_bootstrap=50),
    "Local linear": rs.LocalLinearMatching(n_bootstrap=50),
}


def one_run(design, run, bootstrap):
    rng = np.random.default_rng([SEED, list(DESIGNS).index(design), run])
    X, y, treated, _ = DESIGNS[design](rng)
    enough = treated.mean() < 0.3  # pairs need comparison people to spare
    chosen = {
        (name, estimand): clone(estimator).set_params(estimand=estimand)
        for name, estimator in (BY_FORMULA | (BY_BOOTSTRAP if bootstrap else {})).items()
        for estimand in ESTIMANDS
        if "pairs" not in name or (enough and estimand == "att")
    }
    table = rs.compare(list(chosen.values()), X, y, treatment=treated, random_state=run)
    table = table[
        ["estimand", "effect", "std_error", "lower", "upper", "plain_lower", "plain_upper"]
    ]
    return table.reset_index(drop=True).assign(estimator=[name for name, _ in chosen], run=run)


def report(design, runs):
    _, _, treated, effect = DESIGNS[design](np.random.default_rng(SEED), times=1000)
    truth = {"att": effect[treated].mean(), "atu": effect[~treated].mean(), "ate": effect.mean()}
    target = runs["estimand"].map(truth)
    inside = [(runs[f"{p}lower"] <= target) & (target <= runs[f"{p}upper"]) for p in ("", "plain_")]
    runs = runs.assign(
        error=runs["effect"] - target,
        width=runs["upper"] - runs["lower"],
        covered=100.0 * inside[0],
        without=100.0 * inside[1],
    )
    table = runs.groupby(["estimand", "estimator"]).agg(
        runs=("run", "size"),
        bias=("error", "mean"),
        sd=("error", "std"),
        std_error=("std_error", "mean"),
        width=("width", "mean"),
        coverage=("covered", "mean"),
        without_overlap=("without", "mean"),
    )
    true = ", ".join(f"{name} {value:.3f}" for name, value in truth.items())
    print(f"\n{design}: {true}\n{table.round(3).to_string()}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--designs", nargs="+", default=list(DESIGNS), choices=list(DESIGNS))
    parser.add_argument("--runs", type=int, default=600)
    parser.add_argument("--bootstrap-runs", type=int, default=300)
    parser.add_argument("--keep", type=Path)
    args = parser.parse_args()
    warnings.simplefilter("ignore", rs.MatchingWarning)
    for design in args.designs:
        path = args.keep and args.keep / f"{design}.csv"
        tables = [pd.read_csv(path)] if path and path.exists() else []
        done = tables[0]["run"].nunique() if tables else 0
        tables += [one_run(design, r, r < args.bootstrap_runs) for r in range(done, args.runs)]
        runs = pd.concat(tables, ignore_index=True)
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            runs.to_csv(path, index=False)
        report(design, runs[runs["run"] < args.runs])


if __name__ == "__main__":
    main()
