"""The hierarchical Tobit's speed beside its peers, on simulated GAIN data.

    python benchmarks/tobit_speed.py {pymc,stan,gibbs,full,process,story,person}

The peers are in tobit_peers.py. ``stan`` needs CmdStan, named by the variable CMDSTAN, and
``gibbs`` needs R with MCMCglmm. Run nothing else meanwhile.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
import warnings

import numpy as np
import tobit_peers as peers

from riverside.data import simulate_gain
from riverside.models import FitWarning, HierarchicalTobit, Wishart
from riverside.models.samplers.mixing import mixing

FORMULA = (
    "earnings ~ children + grade + age + no_earnings_2 + log_earnings_2 + no_earnings_1"
    " + log_earnings_1 + quarter"
)
SITE_COVARIATES = ["children", "grade", "age", "log_earnings_1"]
RUN = {"draws": 500, "tune": 400, "chains": 2}


def gain_model(**settings):
    """The paper's model, which takes a person's quarters as independent unless told of them."""
    return HierarchicalTobit(
        FORMULA, "treated", "site", site_covariates=SITE_COVARIATES, independent=True, **settings
    )


def timed(work, *arguments, **options):
    start = time.perf_counter()
    return work(*arguments, **options), time.perf_counter() - start


def draws_of(fit):
    return peers.quantities(fit.posterior["beta"].to_numpy(), fit.posterior["sigma"].to_numpy())


def bulk_ess(draws):
    return mixing(draws)[1]


def peak_gb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def warm_up(model, sampler="nuts"):
    """Load the compiled kernels, so that the timings below are of fitting alone."""
    model.fit(simulate_gain(0.02, random_state=0), sampler=sampler, draws=9, tune=9)


def beside(peer, model, sampler="nuts", **peers_run):
    """The smallest bulk ESS a second at a tenth of GAIN's size. Ours is the median of three
    seeds and counts the whole call; the peer's counts only its sampling."""
    data, rates = simulate_gain(0.1, random_state=1), []
    warm_up(model, sampler)
    for seed in (1, 2, 3):
        fit, seconds = timed(model.fit, data, sampler=sampler, **RUN, random_state=seed)
        rates.append(bulk_ess(draws_of(fit)).min() / seconds)
        print(f"riverside: ESS {rates[-1] * seconds:.0f} in {seconds:.1f} s", flush=True)
    draws, seconds = peer(model, data, **RUN | peers_run, seed=1)
    ess, ours = bulk_ess(draws), np.median(rates)
    print(f"peer: ESS {ess.min():.0f} (median {np.median(ess):.0f}) in {seconds:.0f} s")
    theirs = ess.min() / seconds
    print(f"a second: {ours:.0f} against {theirs:.3f}, ratio {ours / theirs:,.0f}")
    spread = draws.std(axis=(0, 1)) / draws_of(fit).std(axis=(0, 1))
    print(f"the peer's posterior SDs over ours: median {np.median(spread[:-1]):.2f}")


def pymc():
    beside(peers.textbook, gain_model(), tune=300, draws=400)


def stan():
    beside(peers.stan, gain_model(), tune=25, patience=150)


def gibbs():
    beside(peers.mcmcglmm, gain_model(prior=Wishart()), "gibbs", tune=60, draws=300)


def full():
    """A default fit at GAIN's size, beside a projection for the textbook model."""
    model, data = gain_model(), simulate_gain(random_state=1)
    warm_up(model)
    fit, seconds = timed(model.fit, data, random_state=1)
    ess, steps = bulk_ess(draws_of(fit)), float(fit.idata["sample_stats"]["n_steps"].mean())
    ours = np.median(ess[:-1]) / seconds
    print(f"fit: {seconds:.0f} s, {peak_gb():.2f} GB, {steps:.0f} steps a draw, {fit.problems}")
    print(f"ESS: least {ess.min():.0f}, median {ours * seconds:.0f}", flush=True)
    draws, steps = peers.textbook_steps(model, data, draws=1000, tune=400, chains=2, seed=1)
    each, gradient = steps / np.median(bulk_ess(draws)[:-1]), peers.textbook_gradient(model, data)
    theirs = peers.CORES / (each * gradient)
    print(f"textbook: {1000 * gradient:.1f} ms a gradient, {each:.0f} for a median effective draw")
    print(f"a second: {ours:.0f} against a projected {theirs:.2f}, ratio {ours / theirs:,.0f}")


def small_fit(how, seed):
    data = simulate_gain(0.064, quarters=1, random_state=int(seed))
    model = HierarchicalTobit("earnings ~ grade + age + log_earnings_1", "treated", "site")
    if how == "ours":
        model.fit(data, random_state=0).site_effects()
    else:
        peers.textbook(model, data, draws=1000, tune=400, chains=4, seed=0)


def process():
    """A new process and a new 2,000-row trial, from start to finish."""
    with tempfile.TemporaryDirectory() as empty:
        caches = {"NUMBA_CACHE_DIR": empty, "PYTENSOR_FLAGS": f"base_compiledir={empty}"}

        def launch(how, seed):
            command = [sys.executable, __file__, "small_fit", how, str(seed)]
            return timed(subprocess.run, command, check=True, env=os.environ | caches)[1]

        for seed, label in enumerate(["first run after installing", "later run", "later run"]):
            ours, theirs = launch("ours", seed), launch("textbook", seed)
            print(f"{label}: {ours:.1f} s, textbook {theirs:.1f} s, ratio {theirs / ours:.1f}")


def story():
    """What users do with a default fit at GAIN's size."""
    data = simulate_gain(random_state=1)
    fit = gain_model().fit(data, random_state=1)
    for call in (fit.check, fit.reimplement, fit.loo):
        print(f"{call.__name__}: {timed(call)[1]:.1f} s, {peak_gb():.2f} GB", flush=True)

    tables, folds = timed(lambda: [fit.leave_out("site"), fit.leave_out("county")])
    refitted = sum(table.loc[table["method"] == "refit", "group"].nunique() for table in tables)
    worst = max(table["pareto_k"].max() for table in tables)
    print(f"30 folds: {folds:.0f} s, {peak_gb():.2f} GB, {refitted} refitted, worst k {worst:.2f}")

    truth = data.groupby("site")["true_effect"].mean()
    print("Riverside's true effects:", truth.loc[2:5].round().tolist())
    names = ["in place", "set up afresh", "site left out", "county left out"]
    for name, table in zip(names, [fit.site_effects(), fit.reimplement(), *tables], strict=True):
        print(name, table.loc[2:5, ["effect", "lower", "upper"]].round().to_numpy().tolist())
    print(fit.group_r2("county").round(2).to_string())


def person():
    """Person intercepts beside independent rows, at GAIN's size with a persistence of 0.7."""
    data, cost = simulate_gain(persistence=0.7, random_state=1), []
    for column in (None, "person"):
        warm_up(model := gain_model(person=column))
        fit, seconds = timed(model.fit, data, **RUN | {"tune": 200}, random_state=1)
        ess = bulk_ess(draws_of(fit))
        cost.append(seconds / np.array([ess.min(), np.median(ess)]))
        print(f"person={column}: {seconds:.0f} s, ESS {ess.min():.0f}, median {np.median(ess):.0f}")
    least, median = cost[1] / cost[0]
    print(f"cost for the same ESS: {least:.1f} (least), {median:.1f} (median); {peak_gb():.2f} GB")


if __name__ == "__main__":
    warnings.simplefilter("ignore", FitWarning)
    every = pymc, stan, gibbs, full, process, story, person, small_fit
    jobs = {job.__name__: job for job in every}
    if len(sys.argv) < 2 or sys.argv[1] not in jobs:
        sys.exit(__doc__)
    jobs[sys.argv[1]](*sys.argv[2:])
