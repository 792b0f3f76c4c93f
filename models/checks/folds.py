"""Leaving sites out: each fold is fitted from its own rows alone, prior scales included."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

from riverside.data.checks import require_level
from riverside.models.checks.diagnostics import convergence
from riverside.models.checks.mixing import worst_r_hat
from riverside.models.checks.pointwise import Piles, Pointwise
from riverside.models.design.experiment import experimental_estimate
from riverside.models.effects.benchmark import benchmark_shift
from riverside.models.effects.means import arm_means
from riverside.models.effects.posterior import SAMPLE, sample_stats
from riverside.models.effects.prediction import new_sites, outside, require_hierarchy
from riverside.models.effects.summaries import effect_table, interval
from riverside.models.family import Family
from riverside.models.inputs.roles import Encoding
from riverside.models.inputs.support import require_sites
from riverside.models.inputs.trial import Trial, run_starts, unit_means
from riverside.models.samplers.importance import Posterior
from riverside.models.samplers.psis import log_sum_exp
from riverside.models.samplers.sampling import Draws, Problem, Sampling, joined
from riverside.models.samplers.site_draws import SiteDraws
from riverside.models.specification import Specification
from riverside.runtime.parallel import checkpoint, run_tasks
from riverside.runtime.progress import progress_bar
from riverside.runtime.seeds import Stream, generator

SCORE_DRAWS = 500
# A fold's brief run. Each of its draws of Sigma gets several of gamma and beta.
CHAINS, TUNE, DRAWS, REPEATS = 2, 60, 120, 3
MAX_R_HAT = 1.1


@dataclass(frozen=True)
class FoldOptions:
    piles: Piles
    level: float = 0.95
    noise: bool = False
    exact: bool = False


def leave_sites_out(
    model: Specification,
    trial: Trial,
    encoding: Encoding,
    groups: pd.Series,
    settings: Sampling,
    options: FoldOptions,
) -> pd.DataFrame:
    """A row for each site, predicted without its group."""
    codes, names = pd.factorize(groups)
    require_sites(trial.assigned_sites)
    require_hierarchy(model.pooling)
    require_level(options.level)  # now, and not after the first fold
    for code, name in enumerate(names.tolist()):
        try:
            if len(names) == 1:
                raise ValueError("no site is left.")
            model.require_support(trial.select(codes != code), encoding)
        except ValueError as error:
            raise ValueError(f"Cannot leave out {name!r}: {error}") from None

    seeds = generator(settings.seed, Stream.FOLD_SEEDS).integers(2**32, size=len(names)).tolist()
    quiet = replace(settings, n_jobs=1, progress=False)
    folds = [(codes == code, replace(quiet, seed=seed)) for code, seed in enumerate(seeds)]
    work = partial(_fold, model, trial, encoding, options)
    with progress_bar(len(folds), "Folds", settings.progress) as bar:
        parts = run_tasks(work, folds, bar, settings.n_jobs, prefer="threads")
    order = np.argsort(np.argsort(codes, kind="stable"))
    means = np.concatenate([means for means, _ in parts], axis=1)[:, order]
    facts = pd.concat([facts for _, facts in parts]).iloc[order].set_axis(trial.sites)
    table = effect_table(means, trial.sites, options.level).assign(group=groups)
    return table.join(_errors(trial, means, options.level, settings.seed)).join(facts)


def _fold(
    model: Specification,
    trial: Trial,
    encoding: Encoding,
    options: FoldOptions,
    fold: tuple[np.ndarray, Sampling],
) -> tuple[np.ndarray, pd.DataFrame]:
    """Draws of the left-out sites' arm means, and a few facts about each."""
    left, settings = fold
    kept, held = trial.select(~left), trial.select(left)
    problem = model.prepare(kept, encoding)
    coords = model.labels(kept, encoding, problem)
    checkpoint()
    draws, k = None, np.nan
    if model.is_fast and not options.exact:
        draws, k = _briefly(model, problem, settings.seed)
    if draws is not None:
        posterior, reliable = model.labelled(problem, draws, coords, settings.seed), True
    else:
        posterior, stats = model.draw(kept, problem, coords, settings)
        groups = {"posterior": posterior, **sample_stats(stats, posterior)}
        reliable = convergence(xr.DataTree.from_dict(groups)).ok

    checkpoint()
    if model.benchmark:
        fitted = SiteDraws.from_posterior(posterior, problem.scaling.varies)
        own, means = experimental_estimate(kept), arm_means(model, kept, fitted, n_jobs=1)
        shift = benchmark_shift(means, own.compared, own.average, own.control_mean)
        shift = shift.reshape(*posterior["beta"].shape[:2], -1, 2)
        posterior["benchmark_shift"] = (*SAMPLE, "site", "arm"), shift
    # Up to the usual number of draws, since each gets new sites of its own.
    posterior = posterior.isel(
        chain=np.arange(settings.chains) % posterior.sizes["chain"],
        draw=np.arange(settings.draws) * posterior.sizes["draw"] // settings.draws,
    )
    rng = generator(settings.seed, Stream.PREDICTIONS)
    fresh = new_sites(model.pooling, posterior, problem.scaling, held.z, rng)
    means = arm_means(model, held, fresh, noise=rng if options.noise else None, n_jobs=1)
    facts = {
        "log_score": _log_score(model, held, fresh.thinned(SCORE_DRAWS), options.piles),
        "outside": outside(model.pooling, encoding, kept.z[:, 1:], held.z[:, 1:]),
        "method": "refit" if draws is None else "reweighted",
        "pareto_k": k,
        "reliable": reliable,
    }
    checkpoint(1)
    return means, pd.DataFrame(facts)


def _briefly(model: Specification, problem: Problem, seed: int) -> tuple[Draws | None, float]:
    """A brief run's draws, if they pass their checks, and the Pareto k of their weights."""
    brief = Sampling("nuts", DRAWS, TUNE, CHAINS, seed, 0.85, None, 1, False)
    parts, ks = [], []
    for part, own, run in model.parts(problem, brief):
        posterior = Posterior(part.likelihood(own), own, run)
        draws = posterior.reweighted(run, REPEATS)
        if draws is not None and not _mixed(draws):
            longer = replace(run, draws=DRAWS * REPEATS, tune=TUNE * REPEATS, target_accept=0.9)
            draws = posterior.reweighted(longer)
        ks.append(posterior.pareto_k)
        if draws is None or not _mixed(draws):
            return None, np.max(ks)
        parts.append(draws)
    return joined([replace(draws, stats={}) for draws in parts]), np.max(ks)


def _mixed(draws: Draws) -> bool:
    watched = (draws.gamma, np.linalg.diagonal(draws.precision), draws.log_sd)
    chains = np.dstack([x.reshape(*x.shape[:2], x[0, 0].size) for x in watched])
    chains = chains[..., np.ptp(chains, axis=(0, 1)) > 0]
    return not draws.stats["diverging"].any() and not (
        chains.size and worst_r_hat(chains) >= MAX_R_HAT
    )


def _log_score(family: Family, held: Trial, draws: SiteDraws, piles: Piles) -> np.ndarray:
    """By site, the weighted sum over units of the log of each one's predictive density."""
    scores = np.concatenate([log_sum_exp(block) for block in Pointwise(family, held, draws, piles)])
    scores = unit_means(held, held.weight) * (scores - np.log(len(draws.beta)))
    return np.bincount(held.site[run_starts(held.unit)], scores)


def _errors(trial: Trial, means: np.ndarray, level: float, seed: int) -> pd.DataFrame:
    """The true effects are unknown, so predictions are held against the experimental estimates,
    whose own noise the interval must then allow for."""
    experiment, effect = experimental_estimate(trial), means[..., 1] - means[..., 0]
    seen = experiment.effect
    # A small site's own standard error can be far too small by chance.
    error = np.fmax(experiment.std_error, experiment.steady_error)
    rng = generator(seed, Stream.EXPERIMENTAL_NOISE)
    lower, upper = interval(effect + error * rng.standard_normal(effect.shape), level)
    covered = pd.array((lower <= seen) & (seen <= upper), dtype="boolean")
    covered[np.isnan(seen)] = pd.NA
    return pd.DataFrame({"error": effect.mean(axis=0) - seen, "covered": covered}, trial.sites)
