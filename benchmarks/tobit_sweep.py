"""The seconds that every public model call takes, on trials of very different shapes.

    python benchmarks/tobit_sweep.py [CASE ...] [--only CALL ...] [--beside PYTHON]

Each case runs in a new process, with two short chains. A call that is quick is timed twice: cold,
and again once its kernels and imports are loaded. PYTHON is the interpreter of an environment with
another version, by whose last time each of ours is divided. Run nothing else meanwhile.
"""

import argparse
import inspect
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from dataclasses import replace

# Sites, people at each, rows for each person, terms, the share of zeros, and draws in a chain.
CASES = {
    "tiny": (6, 15, 2, 4, 0.5, 250),
    "few_zeros": (24, 500, 4, 4, 0.05, 250),
    "most_zeros": (24, 500, 4, 4, 0.95, 250),
    "many_sites": (1000, 10, 2, 4, 0.5, 250),
    "many_terms": (8, 500, 2, 60, 0.5, 50),
    "large": (24, 1300, 13, 9, 0.73, 50),
    "huge": (24, 13000, 13, 9, 0.73, 50),
}
REPEAT_UNDER = 4.0  # seconds


def trial(sites, size, rows, terms, zeros):
    """A Tobit panel in which one covariate changes over time and every third is a dummy."""
    import numpy as np
    import pandas as pd

    rng, people = np.random.default_rng(0), sites * size
    x = rng.normal(size=(people, terms - 2))
    x[:, ::3] = x[:, ::3] > 0
    site, treated = np.arange(people) // size, np.arange(people) % 3 > 0
    effect = rng.normal(0.2, 0.1, sites)[site] * treated
    lasting = rng.normal(0, 0.3, sites)[site] + effect + rng.normal(0, 0.7, people)
    table = pd.DataFrame(x).add_prefix("x").assign(site=site, group=site % 2, treated=treated)
    table["y"] = lasting + 0.5 * x.sum(axis=1) / np.sqrt(terms)
    table = table.loc[table.index.repeat(rows)].reset_index(names="id")
    table["time"] = np.tile(np.arange(rows), people)
    latent = table["y"] + 0.2 * table["time"] / rows + rng.normal(0, 0.7, len(table))
    return table.assign(y=1000 * (latent - latent.quantile(zeros)).clip(0))


def calls(models, data, draws, path):
    """Each call by name. Those after the fits use the first Tobit and linear fits."""
    covariates = " + ".join(["time", *data.filter(regex=r"^x\d").columns])
    tobit = models.HierarchicalTobit(f"y ~ {covariates}", "treated", "site")
    if "independent" in inspect.signature(models.HierarchicalTobit).parameters:
        tobit = replace(tobit, independent=True)
    run = {"draws": draws, "tune": min(draws, 150), "chains": 2, "random_state": 0}
    kinds = {
        "Tobit": tobit,
        "power Tobit": replace(tobit, power=0.5),
        "linear": tobit.recast(models.HierarchicalLinear),
        "person=": replace(tobit, person="id"),
        "Gibbs": replace(tobit, prior=models.Wishart()),
    }
    fits = {}

    def fit(name):
        sampler = "gibbs" if name == "Gibbs" else "nuts"
        fits[name] = kinds[name].fit(data, sampler=sampler, **run)
        return fits[name]

    def fitted(name="Tobit"):
        return fits.get(name) or fit(name)

    return {name: lambda name=name: fit(name) for name in kinds} | {
        "noise": lambda: fitted().site_effects(noise=True),
        "check": lambda: fitted().check(),
        "loo": lambda: fitted().loo(),
        "compare": lambda: models.compare({name: fitted(name) for name in ("Tobit", "linear")}),
        "predict_sites": lambda: fitted().predict_sites(data),
        "leave_out": lambda: fitted().leave_out("group"),
        "choose_model": lambda: models.choose_model(tobit, data),
        "fit_chosen": lambda: models.fit_chosen(tobit, data, **run),
        "save": lambda: fitted().save(path),
        "load_fit": lambda: models.load_fit(path),
    }


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def run_case(case, only):
    print(f"{case}: import {seconds(lambda: __import__('riverside.models')):.2f}", flush=True)
    from riverside import models

    warnings.simplefilter("ignore", models.FitWarning)
    *shape, draws = CASES[case]
    with tempfile.TemporaryDirectory() as folder:
        for name, call in calls(models, trial(*shape), draws, f"{folder}/fit.nc").items():
            if only is None or name in only:
                cold = seconds(call)
                warm = f"{seconds(call):8.3f}" if cold < REPEAT_UNDER else " " * 8
                peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
                print(f"  {name:14}{cold:8.3f}{warm}  peak so far {peak:.2f} GB", flush=True)


def beside(case, options, python):
    runs = []
    for each in (sys.executable, python):
        lines = subprocess.check_output([each, __file__, case, *options], text=True).splitlines()
        runs.append({line[2:16]: line[16:].split() for line in lines[1:]})
    print(case)
    for name, ours in runs[0].items():
        theirs = runs[1][name]
        new, old = (float(words[words.index("peak") - 1]) for words in (ours, theirs))
        print(f"  {name}{new:8.3f}{old:8.3f}{new / old:6.2f}  {ours[-2]} GB, {theirs[-2]} GB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("cases", nargs="*", choices=list(CASES))
    parser.add_argument("--only", nargs="+")
    parser.add_argument("--beside")
    asked = parser.parse_args()
    options = ["--only", *asked.only] if asked.only else []
    if asked.beside:
        for case in asked.cases or CASES:
            beside(case, options, asked.beside)
    elif len(asked.cases) == 1:
        run_case(asked.cases[0], asked.only)
    else:
        for case in asked.cases or CASES:
            subprocess.run([sys.executable, __file__, case, *options], check=True)
