"""The time of every public call of the estimators, on inputs of many shapes, on one core.

python benchmarks/matching_calls.py shapes   warm, at the paper's size and on 100 people
python benchmarks/matching_calls.py large    time and memory at the paper's size and ten times
python benchmarks/matching_calls.py cold     new processes, with and without compiled code
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings

import numpy as np
import pandas as pd
from matching_designs import paper_size, plain_design
from threadpoolctl import threadpool_limits

from riverside import estimators as rs

SHAPES = {
    "100 people": {"n": 100, "terms": 4, "intercept": -0.7},
    "4 terms": {"n": 59_000, "terms": 4},
    "60 terms": {"n": 59_000, "terms": 60},
    "mostly tied": {"n": 59_000, "terms": 12, "tied": True},
    "80% treated": {"n": 59_000, "terms": 12, "intercept": 1.5},
}
ESTIMATORS = {
    "Simple difference": rs.SimpleDifference(),
    "Regression": rs.RegressionAdjustment(),
    "Inverse weighting": rs.InverseWeighting(),
    "Doubly robust": rs.DoublyRobust(),
    "Doubly robust, average effect": rs.DoublyRobust(estimand="ate"),
    "Entropy balancing": rs.EntropyBalancing(),
    "Augmented balancing": rs.AugmentedBalancing(),
    "Score, nearest neighbour": rs.PropensityMatching(),
    "Score, average effect": rs.PropensityMatching(estimand="ate"),
    "Score pairs": rs.PropensityMatching(replace=False),
    "Score pairs, optimal": rs.PropensityMatching(replace=False, order="optimal"),
    "Strata, estimate only": rs.StratifiedMatching(inference=None),
    "Local linear, estimate only": rs.LocalLinearMatching(inference=None),
    "Mahalanobis, nearest neighbour": rs.MahalanobisMatching(),
    "Mahalanobis pairs": rs.MahalanobisMatching(replace=False),
    "Kernel, 200 replicates": rs.KernelMatching(),
    "Score on a stepwise logit": rs.PropensityMatching(propensity=rs.StepwiseLogit()),
}
SLOW = list(ESTIMATORS)[-4:]  # not run at ten times the size, unless named
COLD = """
import time
start = time.perf_counter()
from riverside import estimators as rs
from riverside.data import load_lalonde
data = load_lalonde("nsw")
imported = time.perf_counter()
rs.{}.fit(data.drop(columns=["treat", "re78"]), data["re78"], treatment=data["treat"]).summary()
print(imported - start, time.perf_counter() - imported)
"""


def calls(X, y, treated, _):
    """Each call by name, ready to run."""
    found = {
        name: lambda e=estimator: e.fit(X, y, treatment=treated)
        for name, estimator in ESTIMATORS.items()
    }
    fit = rs.PropensityMatching(ties="first").fit(X, y, treatment=treated)
    outcomes = pd.DataFrame(np.random.default_rng(0).normal(size=(len(y), 20)))
    groups = np.arange(len(y)) % min(1000, len(y) // 50)
    quick = [e for name, e in ESTIMATORS.items() if name not in SLOW]
    return found | {
        "summary(), with balance()": fit.summary,
        "sensitivity() of the lead": rs.AugmentedBalancing()
        .fit(X, y, treatment=treated)
        .sensitivity,
        "matches_": lambda: fit.matches_,
        "estimate(), 20 outcomes": lambda: fit.estimate(outcomes),
        f"compare(), the first {len(quick)}": lambda: rs.compare(quick, X, y, treatment=treated),
        "by_group(), up to 1,000 groups": lambda: rs.AugmentedBalancing().by_group(
            X, y, treatment=treated, groups=groups
        ),
    }


def seconds(call, patience=0.5):
    """The best of up to five calls, but no more once they have taken ``patience``."""
    times = []
    while len(times) < 5 and sum(times) < patience:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def megabytes(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def shapes(names):
    for name in names or SHAPES:
        data = plain_design(np.random.default_rng(1), **SHAPES[name])
        for label, call in calls(*data).items():
            print(f"{name:14}{label:34}{seconds(call):8.3f} s", flush=True)


def large(names):
    for times in (1, 10):
        for label, call in calls(*paper_size(seed=1, times=times)).items():
            if label in names if names else times == 1 or label not in SLOW:
                memory = (
                    "" if label in SLOW[2:] or "group" in label else f"{megabytes(call):6.0f} MB"
                )
                print(f"{times:3} times  {label:34}{seconds(call):8.2f} s{memory}", flush=True)


def cold(names):
    kinds = (
        "RegressionAdjustment DoublyRobust PropensityMatching MahalanobisMatching KernelMatching"
    )
    for name in names or kinds.split():
        with tempfile.TemporaryDirectory() as cache:
            for state in ("first ever", "later"):
                output = subprocess.check_output(
                    [sys.executable, "-c", COLD.format(f"{name}()")],
                    env=os.environ | {"NUMBA_CACHE_DIR": cache},
                )
                imports, fit = map(float, output.split())
                print(f"{name:22}{state:12}imports {imports:5.2f} s   fit {fit:5.2f} s", flush=True)


def main():
    parts = {part.__name__: part for part in (shapes, large, cold)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("names", nargs="*", help="only these shapes, calls or estimators")
    args = parser.parse_args()
    warnings.simplefilter("ignore", rs.MatchingWarning)
    if args.part != "cold":  # compile first
        for call in calls(*plain_design(np.random.default_rng(0), 2000, 9)).values():
            call()
    with threadpool_limits(1):
        parts[args.part](args.names)


if __name__ == "__main__":
    main()
