"""The hierarchical Tobit's speed, beside the textbook PyMC model, on simulated GAIN data.

    python benchmarks/tobit_speed.py {gradient,ess,process,full,person,loo}

The textbook model is ``model.build(data)``: pm.Censored, non-centred, with the same priors, and
sampled by nutpie. Run nothing else meanwhile.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
import timeit
import warnings

import numpy as np

from riverside.data import simulate_gain
from riverside.models import FitWarning, HierarchicalTobit, Wishart

FORMULA = (
    "earnings ~ children + grade + age + no_earnings_2 + log_earnings_2 + no_earnings_1"
    " + log_earnings_1 + quarter"
)
SITE_COVARIATES = ["children", "grade", "age", "log_earnings_1"]
CORES = min(os.cpu_count(), 4)


def gain_model(**settings):
    return HierarchicalTobit(
        FORMULA, "treated", "site", site_covariates=SITE_COVARIATES, **settings
    )


def timed(work):
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def textbook(model, data, **run):
    import pymc as pm

    with model.build(data):
        return pm.sample(
            **run, cores=CORES, nuts_sampler="nutpie", var_names=["beta", "sigma"], quiet=True
        )


def bulk_ess(idata):
    import arviz as az

    ess = az.ess(idata["posterior"].to_dataset()[["beta", "sigma"]])
    return np.append(ess["beta"], ess["sigma"])


def peak_gb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def warm_up(**settings):
    """Load the compiled kernels, so that the timings below are of fitting alone."""
    sampler = "gibbs" if "prior" in settings else "nuts"
    gain_model(**settings).fit(
        simulate_gain(0.02, random_state=0), sampler=sampler, draws=9, tune=9
    )


def gradient():
    """One gradient at GAIN's size."""
    from threadpoolctl import threadpool_limits

    from riverside.models.density import pilot
    from riverside.models.trial import read_trial

    model, data = gain_model(), simulate_gain(random_state=1)
    problem = model.prepare(*read_trial(data, model.roles))
    likelihood = model.likelihood(problem.data)
    density, peak = pilot(likelihood, problem.prior, problem.data.z, problem.pooled_beta)
    declared = model.build(data)
    plain = declared.logp_dlogp_function(ravel_inputs=True)
    plain.set_extra_values({})
    point = np.concatenate([np.ravel(x) for x in declared.initial_point().values()])
    calls = [lambda: density(peak), lambda: plain(point)]
    with threadpool_limits(1):  # runs of 30 in turn, since a sampler calls one many times over
        times = [[timeit.timeit(call, number=30) / 30 for call in calls] for _ in range(9)]
    ours, theirs = 1000 * np.median(times, axis=0)
    print(f"gradient: {ours:.2f} ms, textbook {theirs:.1f} ms, ratio {theirs / ours:.1f}")


def ess():
    """The smallest bulk ESS per second, at a tenth of GAIN's size."""
    data, run = simulate_gain(0.1, random_state=1), {"draws": 500, "tune": 400, "chains": 2}
    warm_up()
    warm_up(prior=Wishart())
    fit, seconds = timed(lambda: gain_model().fit(data, **run, random_state=1))
    ours = bulk_ess(fit.idata).min() / seconds
    print(f"NUTS: {ours * seconds:.0f} in {seconds:.1f} s for the whole call, {ours:.1f} a second")
    gibbs = gain_model(prior=Wishart())
    fit, seconds = timed(lambda: gibbs.fit(data, sampler="gibbs", **run, random_state=1))
    print(f"Gibbs, Wishart prior: {bulk_ess(fit.idata).min() / seconds:.1f} a second", flush=True)
    idata = textbook(gain_model(), data, **run, random_seed=1)
    seconds, steps = idata["posterior"].attrs["sampling_time"], idata["sample_stats"]["n_steps"]
    theirs = bulk_ess(idata).min() / seconds
    print(f"textbook: {theirs * seconds:.0f} in {seconds:.0f} s of sampling, {theirs:.2f} a second")
    print(f"textbook steps a draw: {float(steps.mean()):.0f}; ratio {ours / theirs:.0f}")


def small_fit(how, seed):
    data = simulate_gain(0.064, quarters=1, random_state=int(seed))
    model = HierarchicalTobit("earnings ~ grade + age + log_earnings_1", "treated", "site")
    if how == "ours":
        model.fit(data, random_state=0).site_effects()
    else:
        textbook(model, data, draws=1000, tune=400, chains=4, random_seed=0)


def process():
    """A new process and a new 2,000-row trial, from start to finish."""

    def launch(how, seed, **environment):
        command = [sys.executable, __file__, "small_fit", how, str(seed)]
        return timed(lambda: subprocess.run(command, check=True, env=os.environ | environment))[1]

    with tempfile.TemporaryDirectory() as empty:
        caches = {"NUMBA_CACHE_DIR": empty, "PYTENSOR_FLAGS": f"base_compiledir={empty}"}
        for seed, label in enumerate(["first run after installing", "later runs"]):
            ours, theirs = launch("ours", seed, **caches), launch("textbook", seed, **caches)
            print(f"{label}: {ours:.1f} s, textbook {theirs:.1f} s, ratio {theirs / ours:.1f}")


def full():
    """A default fit at GAIN's size, and what users do with it."""
    warm_up()
    data = simulate_gain(random_state=1)
    fit, seconds = timed(lambda: gain_model().fit(data, random_state=1))
    steps, ess = fit.idata["sample_stats"]["n_steps"], bulk_ess(fit.idata)
    print(f"fit: {seconds:.0f} s, {peak_gb():.2f} GB, problems: {fit.problems}")
    print(f"steps a draw: mean {float(steps.mean()):.1f}, most {int(steps.max())}")
    print(f"bulk ESS: least {ess.min():.0f}, median {np.median(ess):.0f}", flush=True)
    for call in (fit.check, fit.reimplement):
        print(f"{call.__name__}: {timed(call)[1]:.1f} s, {peak_gb():.2f} GB", flush=True)

    tables, folds = timed(lambda: [fit.leave_out("site"), fit.leave_out("county")])
    refitted = sum(table.loc[table["method"] == "refit", "group"].nunique() for table in tables)
    worst = max(table["pareto_k"].max() for table in tables)
    print(f"30 folds: {folds:.0f} s, {peak_gb():.2f} GB, {refitted} refitted, worst k {worst:.2f}")
    plain = seconds * (23 + 5)  # a refit's cost follows its rows: 24 x 23/24 + 6 x 5/6 full fits
    print(f"30 refits, projected: {plain:.0f} s; ratio {plain / folds:.1f}", flush=True)

    truth = data.groupby("site")["true_effect"].mean()
    print("Riverside's true effects:", truth.loc[2:5].round().tolist())
    names = ["in place", "set up afresh", "site left out", "county left out"]
    for name, table in zip(names, [fit.site_effects(), fit.reimplement(), *tables], strict=True):
        print(name, table.loc[2:5, ["effect", "lower", "upper"]].round().to_numpy().tolist())


def loo():
    """LOO over GAIN's 405,000 rows."""
    fit = gain_model(prior=Wishart()).fit(
        simulate_gain(random_state=1), sampler="gibbs", draws=250, tune=50, thin=1, random_state=1
    )
    print(f"LOO on 1,000 draws: {timed(fit.loo)[1]:.0f} s, {peak_gb():.2f} GB")


def person():
    """Person intercepts beside independent rows, at GAIN's size with a persistence of 0.7."""
    data, cost = simulate_gain(persistence=0.7, random_state=1), []
    run = {"draws": 500, "tune": 200, "chains": 2, "random_state": 1}
    for column in (None, "person"):
        warm_up(person=column)
        fit, seconds = timed(lambda: gain_model(person=column).fit(data, **run))  # noqa: B023
        ess = bulk_ess(fit.idata)
        cost.append(seconds / np.array([ess.min(), np.median(ess)]))
        print(f"person={column}: {seconds:.0f} s, ESS {ess.min():.0f}, median {np.median(ess):.0f}")
    least, median = cost[1] / cost[0]
    print(f"cost for the same ESS: {least:.1f} (least), {median:.1f} (median); {peak_gb():.2f} GB")


if __name__ == "__main__":
    warnings.simplefilter("ignore", FitWarning)
    jobs = {job.__name__: job for job in (gradient, ess, process, full, person, loo, small_fit)}
    if len(sys.argv) < 2 or sys.argv[1] not in jobs:
        sys.exit(__doc__)
    jobs[sys.argv[1]](*sys.argv[2:])
