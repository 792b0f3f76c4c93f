"""Matching at the paper's size, beside MatchIt and StatsPAI, on one core.

    python benchmarks/matching_speed.py [--rscript PATH] [--statspai PYTHON] [--skip-scaling]

--rscript needs R with MatchIt, and --statspai a Python that has statspai. Each time is the best of
a few calls in a warm process, from a table in memory to the result.
"""

import argparse
import os
import subprocess
import tempfile
import time
import tracemalloc
from pathlib import Path

from matching_designs import paper_size
from threadpoolctl import threadpool_limits

from riverside.estimators import (
    KernelMatching,
    LocalLinearMatching,
    MahalanobisMatching,
    PropensityMatching,
    RegressionAdjustment,
    StratifiedMatching,
)

STATSPAI = """
import sys, time, warnings, pandas as pd, statspai as sp
warnings.simplefilter("ignore")
d = pd.read_csv(sys.argv[1])
columns = dict(treat="treated", outcome="y", covariates=[c for c in d if c not in ("y", "treated")])
options = dict(method="kernel", bwidth=0.06) if sys.argv[2] == "kernel" else dict(ai=2)
times = []
for _ in range(int(sys.argv[3])):
    start = time.perf_counter()
    result = sp.psmatch2(d, **columns, **options)
    times.append(time.perf_counter() - start)
print(min(times), result.att)
"""
PAIRS = {"replace": False, "ties": "first"}
# Ours with the peer's conventions; then the peer, its method and how often to run it.
RACES = {
    "Score pairs": (PropensityMatching(order="largest", **PAIRS), "MatchIt", "glm", 3),
    "Mahalanobis pairs": (
        MahalanobisMatching(order="data", adjust=False, **PAIRS),
        "MatchIt",
        "mahalanobis",
        1,
    ),
    "Nearest neighbour": (PropensityMatching(), "StatsPAI", "neighbor", 2),
    "Kernel": (KernelMatching(bandwidth=0.06, inference=None), "StatsPAI", "kernel", 2),
}
SCALING = {
    "Regression": RegressionAdjustment(),
    "Score, nearest neighbour": PropensityMatching(),
    "Score pairs, closest": PropensityMatching(replace=False),
    "Score pairs, optimal": PropensityMatching(replace=False, order="optimal"),
    "Strata, estimate": StratifiedMatching(inference=None),
    "Kernel, estimate": KernelMatching(inference=None),
    "Local linear, estimate": LocalLinearMatching(inference=None),
}
ONE_SIZE = {
    "Mahalanobis, nearest neighbour": MahalanobisMatching(),
    "Mahalanobis pairs, closest": MahalanobisMatching(replace=False),
    "Mahalanobis pairs, optimal": MahalanobisMatching(replace=False, order="optimal"),
    "Kernel, 200 replicates": KernelMatching(),
    "Local linear, 200 replicates": LocalLinearMatching(),
}


def seconds(estimator, data, repeats=3):
    X, y, treated, _ = data
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        estimator.fit(X, y, treatment=treated)
        times.append(time.perf_counter() - start)
    return min(times)


def megabytes(estimator, data):
    tracemalloc.start()
    seconds(estimator, data, repeats=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def race(data, peers):
    X, y, treated, _ = data
    one_core = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "simulated.csv"
        X.assign(y=y, treated=treated.astype(int)).to_csv(path, index=False)
        for name, (estimator, peer, method, repeats) in RACES.items():
            if peers[peer][0] is None:
                continue
            ours = seconds(estimator, data)
            command = [*peers[peer], path, method, str(repeats)]
            output = subprocess.run(command, check=True, capture_output=True, env=one_core).stdout
            theirs, effect = map(float, output.split()[-2:])
            print(
                f"{name:20}{ours:7.3f} s   {peer:9}{theirs:8.2f} s {theirs / ours:7.1f} times   "
                f"effects {estimator.effect_:.3f} and {effect:.3f}"
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rscript")
    parser.add_argument("--statspai")
    parser.add_argument("--skip-scaling", action="store_true")
    args = parser.parse_args()
    data = paper_size()
    print(f"{data[2].sum():,} treated, {(~data[2]).sum():,} comparisons, {data[0].shape[1]} terms")
    script = Path(__file__).with_name("matching_peers.R")
    # A faint trend makes everybody distinct, so that no peer's way with ties affects its answer.
    distinct = data[0].assign(experience=data[0]["experience"] + (data[0].index * 0.618034) % 0.1)
    race(
        (distinct, *data[1:]),
        {"MatchIt": [args.rscript, script], "StatsPAI": [args.statspai, "-c", STATSPAI]},
    )
    if args.skip_scaling:
        return
    large = paper_size(seed=1, times=10)
    print(f"\n{'':32}{'the paper size':>18}{'ten times':>18}")
    for name, estimator in SCALING.items():
        small = f"{seconds(estimator, data):8.2f} s{megabytes(estimator, data):5.0f} MB"
        big = f"{seconds(estimator, large, 2):8.2f} s{megabytes(estimator, large):5.0f} MB"
        print(f"{name:32}{small}{big}")
    for name, estimator in ONE_SIZE.items():
        print(f"{name:32}{seconds(estimator, data, 2):8.2f} s{megabytes(estimator, data):5.0f} MB")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
