"""This version beside another, such as 0.2.0, each in a new process.

    python benchmarks/tobit_released.py PYTHON {gain,person,first,sites_400,gain_report} ...

PYTHON is the interpreter of an environment that has the other version. Run nothing else meanwhile.
"""

import inspect
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from subprocess import DEVNULL

from tobit_sweep import trial

from riverside import data, models

FORMULA = (
    "earnings ~ children + grade + age + no_earnings_2 + log_earnings_2 + no_earnings_1"
    " + log_earnings_1 + quarter"
)
PATIENCE = 5.5  # times our own, after which the other version's command is stopped
SITE_COVARIATES = ["children", "grade", "age", "log_earnings_1"]


def gain_model(**settings):
    """The paper's model, which takes a person's quarters as independent unless told of them."""
    if "independent" in inspect.signature(models.HierarchicalTobit).parameters:
        settings["independent"] = True
    return models.HierarchicalTobit(
        FORMULA, "treated", "site", site_covariates=SITE_COVARIATES, **settings
    )


def one_fit(person):
    """In a process of its own: a default fit at GAIN's size, once the kernels are loaded."""
    import arviz as az

    model, shape = gain_model(person=person or None), {"persistence": 0.7} if person else {}
    model.fit(data.simulate_gain(0.05, random_state=0, **shape), draws=30, tune=60, chains=2)
    table, start = data.simulate_gain(random_state=1, **shape), time.perf_counter()
    fit = model.fit(table, random_state=1)
    seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    ess = az.ess(fit.posterior.drop_vars("Sigma"))
    least = {name: round(float(values.min())) for name, values in ess.items()}
    print(json.dumps([seconds, peak / 1e6, least, fit.problems]))


def fits(pythons, person=""):
    rates = []
    for name, python in pythons.items():
        command = [python, "-W", "ignore", __file__, "one_fit", person]
        seconds, peak, ess, problems = json.loads(subprocess.check_output(command))
        print(f"{name}: {seconds:.1f} s, {peak:.2f} GB, least ESS {ess}, {problems}", flush=True)
        rates.append([min(ess["beta"], ess["sigma"]) / seconds, min(ess.values()) / seconds])
    some, every = (ours / theirs for ours, theirs in zip(*rates, strict=True))
    print(f"smallest ESS a second: {some:.1f} times for beta and sigma, {every:.1f} for everything")


def commands(pythons, table, words, runs=("",), first=False):
    """``riverside sites``. If ``first``, the first of the ``runs`` finds nothing compiled."""
    times = []
    for python in pythons.values():
        with tempfile.TemporaryDirectory() as folder:
            table.to_csv(f"{folder}/trial.csv", index=False)
            environment = os.environ | ({"NUMBA_CACHE_DIR": f"{folder}/cache"} if first else {})
            command = [python, "-c", "from riverside.reports.cli import main; exit(main())"]
            command += ["sites", "trial.csv", *words.split(), "--out", "out"]
            times.append([])
            options = {"cwd": folder, "env": environment, "check": True, "stdout": DEVNULL}
            for _ in runs:
                start, limit = time.perf_counter(), PATIENCE * times[0][0] if times[0] else None
                try:
                    subprocess.run(command, timeout=limit, **options)
                except subprocess.TimeoutExpired:
                    print("The other version was stopped, so the ratio is a lower bound.")
                times[-1].append(time.perf_counter() - start)
    for run, ours, theirs in zip(runs, *times, strict=True):
        print(f"{run}{ours:.1f} s against {theirs:.1f} s, ratio {theirs / ours:.2f}", flush=True)


def first(pythons):
    words = "--outcome outpdol --treatment free --site site --covariates xage female disea physlm"
    table = data.load_rand_hie().query("year == 1")
    commands(pythons, table, f"{words} --quick", ("first run: ", "second run: "), first=True)


def sites_400(pythons):
    words = "--outcome y --treatment treated --site site --covariates x0 x1"
    commands(pythons, trial(400, 30, 1, 4, 0.5), words)


def gain_report(pythons):
    words = "--outcome earnings --treatment treated --site site --covariates age grade"
    table = data.simulate_gain(random_state=0).drop(columns="person")
    commands(pythons, table, f"{words} --site-covariates grade")


if __name__ == "__main__":
    jobs = {"gain": fits, "person": lambda pythons: fits(pythons, "person")}
    jobs |= {job.__name__: job for job in (first, sites_400, gain_report)}
    if sys.argv[1:2] == ["one_fit"]:
        one_fit(sys.argv[2])
    elif len(sys.argv) < 3 or not set(sys.argv[2:]) <= set(jobs):
        sys.exit(__doc__)
    else:
        for job in sys.argv[2:]:
            print(job, flush=True)
            jobs[job]({"this version": sys.executable, "the other": sys.argv[1]})
