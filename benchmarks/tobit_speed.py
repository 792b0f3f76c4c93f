"""The hierarchical models' speed beside their peers, on simulated GAIN data.

    python benchmarks/tobit_speed.py {pymc,stan,gibbs,lme4,dask,families,story} ...

The peers are in tobit_peers.py. ``stan`` needs CmdStan, named by the variable CMDSTAN, and
``gibbs`` and ``lme4`` need R with MCMCglmm and lme4. Run nothing else meanwhile.
"""

import resource
import sys
import time
import warnings

import joblib
import numpy as np
import tobit_peers as peers
from arviz_stats.base import array_stats
from tobit_released import gain_model

from riverside.data import simulate_gain
from riverside.models import (
    FitWarning,
    HierarchicalLinear,
    HierarchicalProbit,
    HierarchicalTobit,
    HierarchicalTwoPart,
    Wishart,
)

# A trial small enough for every peer to converge: one quarter of 4,000 people.
SMALL = "earnings ~ grade + age + log_earnings_1", "treated", "site"
RUN = {"draws": 1000, "tune": 1000, "chains": 2}


def small_trial(scale=0.128):
    return simulate_gain(scale, quarters=1, random_state=1)


def timed(work, *arguments, **options):
    start = time.perf_counter()
    return work(*arguments, **options), time.perf_counter() - start


def peak_gb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def beside(peer, model, sampler="nuts", **peers_run):
    """The smallest bulk ESS a second. Ours is the median of three seeds and counts the whole call;
    the peer's counts only its sampling."""
    data, rates = small_trial(), []
    model.fit(data, sampler=sampler, draws=9, tune=30)  # loads the compiled kernels
    for seed in (1, 2, 3):
        fit, seconds = timed(model.fit, data, sampler=sampler, **RUN, random_state=seed)
        ours = peers.quantities(fit.posterior["beta"].to_numpy(), fit.posterior["sigma"].to_numpy())
        rates.append(array_stats.ess(ours, 0, 1).min() / seconds)
        print(f"riverside: ESS {rates[-1] * seconds:.0f} in {seconds:.1f} s", flush=True)
    draws, seconds = peer(model, data, **RUN | peers_run, seed=1)
    r_hat, ess, rate = array_stats.rhat(draws, 0, 1), array_stats.ess(draws, 0, 1), np.median(rates)
    print(f"peer: ESS {ess.min():.0f} and R-hat {r_hat.max():.3f} in {seconds:.0f} s")
    theirs = ess.min() / seconds
    print(f"a second: {rate:.0f} against {theirs:.1f}, ratio {rate / theirs:,.1f}")
    sd = ours.std(axis=(0, 1))[:-1]
    gap = np.abs(draws.mean(axis=(0, 1)) - ours.mean(axis=(0, 1)))[:-1] / sd
    spread = np.median(draws.std(axis=(0, 1))[:-1] / sd)
    print(f"beta: largest gap {gap.max():.2f} SDs; the peer's SDs over ours, median {spread:.2f}")


def pymc():
    beside(peers.textbook, HierarchicalTobit(*SMALL))


def stan():
    beside(peers.stan, HierarchicalTobit(*SMALL))


def gibbs():
    beside(peers.mcmcglmm, HierarchicalTobit(*SMALL, prior=Wishart()), "gibbs", draws=8000)


def lme4():
    """A default fit of the linear model, beside lme4's point estimates."""
    model = HierarchicalLinear(*SMALL)
    model.fit(small_trial(), draws=9, tune=30)
    for data in (small_trial(), small_trial(1)):
        fit, ours = timed(model.fit, data, random_state=1)
        (beta, theirs), draws = peers.lme4(model, data), fit.posterior["beta"]
        gap = np.abs(beta - draws.mean(("chain", "draw"))) / draws.std(("chain", "draw"))
        print(f"{len(data):,} rows: {ours:.1f} s against {theirs:.1f} s, ratio {theirs / ours:.1f}")
        print(f"beta: median gap {np.median(gap):.2f} SDs", flush=True)


def dask():
    """Refitting without each of six counties, on one worker and on two."""
    from dask.distributed import Client, LocalCluster

    fit, times = HierarchicalTobit(*SMALL).fit(small_trial(), draws=500, random_state=1), []
    for workers in (1, 2):
        cluster = LocalCluster(n_workers=workers, threads_per_worker=1, dashboard_address=None)
        with cluster, Client(cluster), joblib.parallel_config(backend="dask"):
            fit.leave_out("county")  # the workers import riverside
            times.append(timed(fit.leave_out, "county", exact=True)[1])
    print(f"{times[0]:.1f} s on one worker, {times[1]:.1f} s on two: {times[0] / times[1]:.2f}")


def families():
    """A default fit of each family at GAIN's size, beside the Tobit's."""
    data, tobit = simulate_gain(random_state=1), gain_model()
    top, y = float(data["earnings"].quantile(0.97)), data["earnings"]
    cases = {
        "Tobit": (tobit, y),
        "top-coded": (gain_model(upper=top), y.clip(upper=top)),
        "probit": (tobit.recast(HierarchicalProbit), y > 0),
        "two-part": (tobit.recast(HierarchicalTwoPart), y),
    }
    tobit.fit(simulate_gain(0.05, random_state=0), draws=9, tune=30)
    times = []
    for name, (model, outcome) in cases.items():
        fit, seconds = timed(model.fit, data.assign(earnings=outcome), random_state=1)
        times.append(seconds)
        print(
            f"{name}: {seconds:.0f} s, {seconds / times[0]:.2f} times, {fit.problems}", flush=True
        )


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


if __name__ == "__main__":
    warnings.simplefilter("ignore", FitWarning)
    jobs = {job.__name__: job for job in (pymc, stan, gibbs, lme4, dask, families, story)}
    if len(sys.argv) < 2 or not set(sys.argv[1:]) <= set(jobs):
        sys.exit(__doc__)
    for job in sys.argv[1:]:
        jobs[job]()
