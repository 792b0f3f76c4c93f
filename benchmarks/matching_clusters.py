"""Coverage and width of the default methods when rows come in clusters.

    python benchmarks/matching_clusters.py [--designs people ...] [--runs 400] [--estimand att]

The effect is 1 on average and varies by cluster. Strata, kernels and local lines take part in the
first --bootstrap-runs only, with 50 replicates. The simple difference is judged against the
population's difference in means, which is what it estimates. "ideal" is the width of an interval
that knew the estimates' SD, and "ignored" the coverage with independent=True, in the first
--ignored-runs. With --groups N, each run has N areas, and `by_group` is judged.
"""

import argparse
import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

from riverside import estimators as rs
from riverside.reports.matching.methods import METHODS, build

SEED = 2012
EFFECT = 1.0


def people(rng, times=1, drift=0.0):
    """400 people with eight rows each. With ``drift``, one covariate changes from row to row."""
    n = 400 * times
    X = pd.DataFrame({"a": rng.normal(size=n), "b": rng.normal(size=n), "c": rng.random(n) < 0.4})
    cluster = np.repeat(np.arange(n), 8)
    treated = (rng.random(n) < expit(-1.2 + 0.5 * X.a - 0.3 * X.b + 0.3 * X.c)).to_numpy()[cluster]
    X = X.iloc[cluster].reset_index(drop=True)
    X["quarter"] = drift * rng.normal(size=len(X))
    level, gain = rng.lognormal(0, 0.6, n), rng.normal(EFFECT, 0.3, n)
    y = X.a + 0.5 * X.b + 0.5 * X.c + 0.3 * X.quarter + level[cluster] + gain[cluster] * treated
    return (
        X if drift else X.drop(columns="quarter"),
        y + rng.normal(0, 0.6, len(X)),
        treated,
        cluster,
    )


def classrooms(rng, times=1, rooms=100, whole=True):
    """Rooms of about 8 to 45 pupils, with two covariates of the room and one of the pupil."""
    n = rooms * times
    cluster = np.repeat(np.arange(n), np.ceil(rng.lognormal(2.9, 0.45, n)).astype(int))
    poverty, urban = rng.normal(size=n)[cluster], (rng.random(n) < 0.5)[cluster]
    score = rng.normal(size=len(cluster)) - 0.3 * poverty
    index = -0.9 + 0.5 * poverty + 0.3 * urban
    if whole:
        treated = rng.random(n)[cluster] < expit(index)
    else:
        treated = rng.random(len(cluster)) < expit(index - 0.3 + 0.4 * score)
    level, gain = rng.normal(0, 0.5, n), rng.normal(EFFECT, 0.3, n)
    y = 0.7 * score - 0.4 * poverty + 0.3 * urban + level[cluster] + gain[cluster] * treated
    X = pd.DataFrame({"poverty": poverty, "urban": urban, "score": score})
    return X, y + rng.normal(0, 0.8, len(X)), treated, cluster


DESIGNS = {
    "people": people,
    "drifting": partial(people, drift=1.0),
    "classrooms": classrooms,
    "few": partial(classrooms, rooms=40),
    "mixed": partial(classrooms, rooms=30, whole=False),
}


def methods(names, estimand, bootstrap):
    chosen = {}
    for label, estimator in map(build, names):
        if estimand != "att" and not getattr(estimator, "replace", True):
            continue  # too few treated people to pair with
        if not estimator.bootstraps():
            chosen[label] = estimator.set_params(estimand=estimand)
        elif bootstrap:
            chosen[label] = estimator.set_params(estimand=estimand, n_bootstrap=50)
    return chosen


def one_run(design, run, args):
    rng = np.random.default_rng([SEED, list(DESIGNS).index(design), run])
    X, y, treated, cluster = DESIGNS[design](rng, args.groups or 1)
    chosen = methods(args.methods, args.estimand, run < args.bootstrap_runs)
    if args.groups:
        given = {"treatment": treated, "clusters": cluster, "groups": cluster % args.groups}
        tables = {
            name: estimator.set_params(random_state=run).by_group(X, y, **given)
            for name, estimator in chosen.items()
        }
        return pd.concat(tables, names=["estimator"]).dropna(subset="effect")
    fit = partial(rs.compare, chosen, X, y, treatment=treated, random_state=run)
    table = fit(clusters=cluster)
    if run < args.ignored_runs:
        table = table.join(fit(independent=True)[["lower", "upper"]].add_prefix("ignored_"))
    return table


def report(design, runs):
    _, y, treated, _ = DESIGNS[design](np.random.default_rng(SEED), 1000)
    raw = runs.index.get_level_values("estimator") == "Simple difference"
    truth = np.where(raw, y[treated].mean() - y[~treated].mean(), EFFECT)

    def covered(prefix):
        lower, upper = runs.reindex(columns=[f"{prefix}lower", f"{prefix}upper"]).to_numpy().T
        return np.where(np.isnan(lower), np.nan, 100.0 * ((lower <= truth) & (truth <= upper)))

    runs = runs.assign(
        error=runs["effect"] - truth,
        width=runs["upper"] - runs["lower"],
        covered=covered(""),
        ignored=covered("ignored_"),
        allowed=100.0 * ((runs["bias_allowance"] != 0) | (runs["overlap_allowance"] != 0)),
    )
    table = runs.groupby("estimator", sort=False).agg(
        runs=("error", "size"),
        bias=("error", "mean"),
        sd=("error", "std"),
        std_error=("std_error", "mean"),
        width=("width", "mean"),
        coverage=("covered", "mean"),
        ignored=("ignored", "mean"),
        allowed=("allowed", "mean"),
    )
    table.insert(5, "ideal", 2 * 1.96 * table["sd"])
    print(f"\n{design}\n{table.round(3).to_string()}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--designs", nargs="+", default=list(DESIGNS), choices=list(DESIGNS))
    parser.add_argument("--methods", nargs="+", default=list(METHODS), choices=list(METHODS))
    parser.add_argument("--runs", type=int, default=400)
    parser.add_argument("--bootstrap-runs", type=int, default=200)
    parser.add_argument("--ignored-runs", type=int, default=0)
    parser.add_argument("--estimand", default="att", choices=["att", "atu", "ate"])
    parser.add_argument("--groups", type=int)
    args = parser.parse_args()
    warnings.simplefilter("ignore", rs.MatchingWarning)
    for design in args.designs:
        tables = []
        for run in range(args.runs):
            try:
                tables.append(one_run(design, run, args))
            except ValueError as error:
                print(f"Run {run} of {design} was refused. {error}")
        report(design, pd.concat(tables))


if __name__ == "__main__":
    main()
