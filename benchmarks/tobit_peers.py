"""The hierarchical Tobit in PyMC, Stan and MCMCglmm, for tobit_speed.py.

Each takes riverside's model and data, so the priors are the same, and returns draws of beta and
sigma, (chain, draw, quantity), with the seconds spent sampling. Compiling is not counted.
"""

import json
import os
import shutil
import subprocess
import tempfile
import time
import timeit
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import astuple
from pathlib import Path

import numpy as np
import pandas as pd

from riverside.models.effects.posterior import coordinates
from riverside.models.inputs.reading import read_trial
from riverside.models.priors import SIGMA_PRIOR
from riverside.models.samplers.sampling import Sampling

HERE = Path(__file__).parent
CORES = min(os.cpu_count(), 4)


def quantities(beta, sigma):
    return np.dstack([np.reshape(beta, (*np.shape(sigma), -1)), sigma])


def textbook(model, data, **run):
    """``model.build(data)``: pm.Censored, non-centred, and sampled by nutpie."""
    return _nutpie(model.build(data), **run)[:2]


def textbook_gradient(model, data):
    """The seconds for one of its gradients."""
    declared = model.build(data)
    gradient = declared.logp_dlogp_function(ravel_inputs=True)
    gradient.set_extra_values({})
    point = np.concatenate([np.ravel(x) for x in declared.initial_point().values()])
    return np.median(timeit.repeat(lambda: gradient(point), number=20, repeat=5)) / 20


def textbook_steps(model, data, **run):
    """Its draws and the gradients that they take, warm-up included, without the hour's wait.

    The variables and priors are the textbook's. The likelihood is its quadratic expansion, which
    on a large trial has the same shape and costs next to nothing.
    """
    import pymc as pm
    import pytensor.tensor as pt

    from riverside.models.declare import site_coefficients
    from riverside.models.samplers.importance import stand_in_for

    trial, encoding = read_trial(data, model.roles)
    problem = model.prepare(trial, encoding)
    quadratic, _ = stand_in_for(model.likelihood(problem.data), problem, np.random.default_rng(0))
    H, h, (slope,) = quadratic.near
    with pm.Model(
        coords=coordinates(trial, encoding, model.treatment, problem.scaling)
    ) as declared:
        beta, log_sigma = site_coefficients(problem), pm.Flat("sigma")
        pull = h + log_sigma * slope - (H * beta[:, None, :]).sum(axis=2) / 2
        own = quadratic.linear[0] - quadratic.curvature[0, 0] * log_sigma / 2
        pm.Potential("y", pt.sum(pull * beta) + own * log_sigma)
        pm.Deterministic("beta", beta @ problem.scaling.beta_map)
    return _nutpie(declared, **run)[::2]


def _nutpie(declared, **run):
    import nutpie

    compiled = nutpie.compile_pymc_model(declared, var_names=["beta", "sigma"])
    start = time.perf_counter()
    idata = nutpie.sample(compiled, **run, cores=CORES, progress_bar=False)
    seconds, draws = time.perf_counter() - start, idata["posterior"]
    steps = sum(int(idata[f"{phase}sample_stats"]["n_steps"].sum()) for phase in ("", "warmup_"))
    return quantities(draws["beta"].to_numpy(), draws["sigma"].to_numpy()), seconds, steps


def stan_program():
    """Compile tobit_peer.stan once, with the CmdStan that the variable CMDSTAN names."""
    source = HERE / "tobit_peer.stan"
    program = Path(tempfile.gettempdir()) / f"tobit_peer_{source.stat().st_mtime_ns}"
    if not program.exists():
        shutil.copy(source, program.with_suffix(".stan"))
        options = ["STANCFLAGS=--O1", "CXXFLAGS_OPTIM=-DSTAN_NO_RANGE_CHECKS"]
        command = ["make", "-s", "-C", os.environ["CMDSTAN"], *options, str(program)]
        subprocess.run(command, check=True)
    return program


def stan(model, data, draws, tune, chains, seed, patience=None):
    """Stan's full warm-up would take longer than all its draws. It gets its start and metric free
    from a riverside fit, and tunes only its step size. It stops after ``patience`` seconds."""
    problem, x, site = _arrays(model, data)
    rows, prior, (J, M) = problem.data, problem.prior, (problem.data.sites, x.shape[1])
    given = {"J": J, "M": M, "Q": rows.z.shape[1], "z": rows.z, "y": rows.y[~rows.censored]}
    for name, chosen in (("seen", ~rows.censored), ("zero", rows.censored)):
        given |= {f"N_{name}": chosen.sum(), f"x_{name}": x[chosen]}
        given[f"{name}_from"] = 1 + np.searchsorted(site[chosen], np.arange(J + 1))
    given |= {"limit": rows.lower, "eta": prior.shape, "r": SIGMA_PRIOR.r, "ss": SIGMA_PRIOR.ss}
    given |= {"tau_scale": prior.scales, "gamma_sd": prior.gamma_precision.T**-0.5}
    with tempfile.TemporaryDirectory() as folder:
        _write(Path(folder, "data.json"), given)
        _warm_start(model, problem, chains, Path(folder))
        start = [stan_program(), "sample", f"num_samples={draws}", f"num_warmup={tune}", "adapt"]
        start += ["init_buffer=0", "window=0", f"term_buffer={tune}", "algorithm=hmc"]
        start += ["metric_file=metric.json", "data", "file=data.json", "random", f"seed={seed}"]
        commands = [
            [*start, f"id={c + 1}", f"init={c}.json", "output", f"file={c}.csv"]
            for c in range(chains)
        ]
        seconds = _side_by_side(commands, folder, patience)
        tables = [pd.read_csv(f"{folder}/{c}.csv", comment="#") for c in range(chains)]
    # Chains are cut to one length, and the time in proportion. A stopped line may be half written.
    written = [len(table) - 1 for table in tables]
    draws, tables = min(written), [table[: min(written)] for table in tables]
    seconds *= (draws + tune) / (np.mean(written) + tune)
    print(f"Stan: {draws} draws a chain, {np.mean([t['n_leapfrog__'] for t in tables]):.0f} steps")
    beta = np.reshape([t.filter(regex=r"^beta\.") for t in tables], (chains, draws, J, M))
    return quantities(beta @ problem.scaling.beta_map, [t["sigma"] for t in tables]), seconds


def _warm_start(model, problem, chains, folder):
    found = model.sample(problem, Sampling("nuts", 300, 150, 2, seed=0, progress=False))
    beta, gamma, precision, log_sd = map(np.concatenate, astuple(found)[:4])
    root = np.linalg.cholesky(np.linalg.inv(precision))
    tau = np.linalg.norm(root, axis=2)
    L, offsets = root / tau[..., None], np.linalg.solve(root, (beta - problem.data.z @ gamma).mT)
    values = {"gamma": gamma.mT, "tau": tau, "L": L, "offsets": offsets}
    values["variance_y"] = np.exp(2 * log_sd[:, 0])
    for c in range(chains):
        _write(folder / f"{c}.json", {name: x[100 * c] for name, x in values.items()})
    below = (slice(None), *np.tril_indices(tau.shape[1], -1))
    partials = L[below] / np.sqrt(1 - (L**2).cumsum(axis=2)[below] + L[below] ** 2)
    free = gamma, np.log(tau), np.arctanh(partials), offsets.mT, 2 * log_sd  # in Stan's order
    _write(folder / "metric.json", {"inv_metric": np.hstack([x.var(0).ravel() for x in free])})


def _write(path, values):
    path.write_text(json.dumps(values, default=lambda array: array.tolist()))


def mcmcglmm(model, data, draws, tune, chains, seed):
    """Needs Rscript with MCMCglmm. It cannot tie gamma's prior to Sigma, so gamma's is set at
    Sigma's prior mean."""
    problem, x, site = _arrays(model, data)
    rows, prior, (J, q), M = problem.data, problem.prior, problem.data.z.shape, x.shape[1]
    w = (rows.z[site][:, :, None] * x[:, None, :]).reshape(len(x), -1)
    table = pd.DataFrame(x).add_prefix("x").join(pd.DataFrame(w).add_prefix("w"))
    table = table.assign(site=site, low=np.where(rows.censored, -np.inf, rows.y), high=rows.y)
    numbers = {"rho": [prior.shape], "k_inverse": prior.scales**2}
    numbers["gamma"] = np.outer(1 / prior.d_inverse, prior.scales**2 / (prior.shape - M - 1))
    numbers["sigma"] = [SIGMA_PRIOR.r, SIGMA_PRIOR.ss]
    seeds = range(seed, seed + chains)
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(f"{folder}/rows.csv", index=False)
        for name, values in numbers.items():
            np.savetxt(f"{folder}/{name}.txt", np.ravel(values))
        script = ["Rscript", HERE.resolve() / "tobit_peer.R", folder]
        _side_by_side([[*script, str(s), str(tune), str(draws)] for s in seeds], folder)
        found = np.array([pd.read_csv(f"{folder}/draws{s}.csv") for s in seeds])
    gamma = found[..., : q * M].reshape(chains, draws, q, M)
    beta = rows.z @ gamma + found[..., q * M : -2].reshape(chains, draws, M, J).mT
    return quantities(beta @ problem.scaling.beta_map, found[..., -2]), found[..., -1].max()


def _arrays(model, data):
    problem = model.prepare(*read_trial(data, model.roles))
    site, arm = np.divmod(problem.data.cell, 2)
    return problem, np.hstack([problem.data.c, arm[:, None] * problem.data.c]), site


def _side_by_side(commands, folder, patience=None):
    one_thread = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}

    def run(command):
        with suppress(subprocess.TimeoutExpired):
            options = {"cwd": folder, "env": one_thread, "timeout": patience}
            done = subprocess.run(command, capture_output=True, text=True, **options)
            if done.returncode:
                raise RuntimeError(done.stderr)

    start = time.perf_counter()
    with ThreadPoolExecutor(len(commands)) as pool:
        list(pool.map(run, commands))
    return time.perf_counter() - start
