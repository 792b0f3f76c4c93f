"""The hierarchical Tobit in PyMC, Stan and MCMCglmm, and the linear model in lme4.

Each Tobit takes riverside's model and data, so the priors are the same, and returns draws of beta
and sigma, (chain, draw, quantity), with the seconds spent sampling. Compiling is not counted.
"""

import json
import os
import shutil
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

from riverside.models.inputs.reading import read_trial
from riverside.models.priors import SIGMA_PRIOR

HERE = Path(__file__).parent
CORES = min(os.cpu_count(), 4)


def quantities(beta, sigma):
    return np.dstack([np.reshape(beta, (*np.shape(sigma), -1)), sigma])


def textbook(model, data, **run):
    """``model.build(data)``: pm.Censored, non-centred, and sampled by nutpie."""
    import nutpie

    compiled = nutpie.compile_pymc_model(model.build(data), var_names=["beta", "sigma"])
    start = time.perf_counter()
    draws = nutpie.sample(compiled, **run, cores=CORES, progress_bar=False)["posterior"]
    seconds = time.perf_counter() - start
    return quantities(draws["beta"].to_numpy(), draws["sigma"].to_numpy()), seconds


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


def stan(model, data, draws, tune, chains, seed):
    """With Stan's own start, warm-up and settings."""
    problem, x, site = _arrays(model, data)
    rows, prior, (J, M) = problem.data, problem.prior, (problem.data.sites, x.shape[1])
    given = {"J": J, "M": M, "Q": rows.z.shape[1], "z": rows.z, "y": rows.y[~rows.censored]}
    for name, chosen in (("seen", ~rows.censored), ("zero", rows.censored)):
        given |= {f"N_{name}": chosen.sum(), f"x_{name}": x[chosen]}
        given[f"{name}_from"] = 1 + np.searchsorted(site[chosen], np.arange(J + 1))
    given |= {"limit": rows.y.min(), "eta": prior.shape, "r": SIGMA_PRIOR.r, "ss": SIGMA_PRIOR.ss}
    given |= {"tau_scale": prior.scales, "gamma_sd": prior.gamma_precision.T**-0.5}
    with tempfile.TemporaryDirectory() as folder:
        _write(Path(folder, "data.json"), given)
        start = [stan_program(), "sample", f"num_samples={draws}", f"num_warmup={tune}"]
        start += ["data", "file=data.json", "random", f"seed={seed}"]
        commands = [[*start, f"id={c + 1}", "output", f"file={c}.csv"] for c in range(chains)]
        seconds = _side_by_side(commands, folder)
        tables = [pd.read_csv(f"{folder}/{c}.csv", comment="#") for c in range(chains)]
    print(f"Stan: {np.mean([t['n_leapfrog__'] for t in tables]):.0f} steps a draw")
    beta = np.reshape([t.filter(regex=r"^beta\.") for t in tables], (chains, draws, J, M))
    return quantities(_in_users_units(beta, problem), [t["sigma"] for t in tables]), seconds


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
    return quantities(_in_users_units(beta, problem), found[..., -2]), found[..., -1].max()


def lme4(model, data):
    """Its point estimates of beta, (J, M), with one variance for all rows; and their seconds."""
    problem, x, site = _arrays(model, data)
    with tempfile.TemporaryDirectory() as folder:
        table = pd.DataFrame(x).add_prefix("x").assign(site=site, y=problem.data.y)
        table.to_csv(f"{folder}/rows.csv", index=False)
        _side_by_side([["Rscript", HERE.resolve() / "tobit_peer_lme4.R", folder]], folder)
        found = pd.read_csv(f"{folder}/beta.csv").to_numpy()
    return _in_users_units(found[:, :-1], problem), found[0, -1]


def _in_users_units(beta, problem):
    return beta @ problem.scaling.beta_map + problem.scaling.beta_shift(np.zeros(0))


def _arrays(model, data):
    problem = model.prepare(*read_trial(data, model.roles))
    site, arm = np.divmod(problem.data.cell, 2)
    return problem, np.hstack([problem.data.c, arm[:, None] * problem.data.c]), site


def _side_by_side(commands, folder):
    one_thread = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}

    def run(command):
        done = subprocess.run(command, capture_output=True, text=True, cwd=folder, env=one_thread)
        if done.returncode:
            raise RuntimeError(done.stderr)

    start = time.perf_counter()
    with ThreadPoolExecutor(len(commands)) as pool:
        list(pool.map(run, commands))
    return time.perf_counter() - start
