"""Leaving sites out: each fold is fitted from its own rows alone, prior scales included."""

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from riverside.models.checks.diagnostics import convergence
from riverside.models.checks.pointwise import Pointwise
from riverside.models.effects.means import SiteDraws, arm_means, effect_table, interval
from riverside.models.effects.posterior import parameters, sample_stats
from riverside.models.effects.prediction import new_sites, outside, require_hierarchy
from riverside.models.inputs.trial import Encoding, Trial
from riverside.models.samplers.importance import sample_reweighted
from riverside.models.samplers.psis import log_sum_exp
from riverside.models.samplers.sampling import Sampling
from riverside.runtime.parallel import checkpoint, run_tasks
from riverside.runtime.progress import progress_bar

if TYPE_CHECKING:
    from riverside.models.model import HierarchicalModel
    from riverside.models.results.fit import Fit

SCORE_DRAWS = 500


@dataclass(frozen=True)
class FoldOptions:
    level: float = 0.95
    noise: bool = False
    exact: bool = False
    floor: float | None = None  # see `Pointwise`


def leave_sites_out(
    fit: "Fit", trial: Trial, groups: pd.Series, options: FoldOptions, n_jobs: int = -1
) -> pd.DataFrame:
    """A row for each site, predicted without its group."""
    model, (codes, names) = fit.model, pd.factorize(groups)
    require_hierarchy(model)
    interval(np.zeros(1), options.level)  # a bad level fails now, not after the first fold
    for code, name in enumerate(names.tolist()):
        try:
            if len(names) == 1:
                raise ValueError("no site is left.")
            model.require_support(trial.select(codes != code), fit.encoding)
        except ValueError as error:
            raise ValueError(f"Cannot leave out {name!r}: {error}") from None

    seeds = np.random.default_rng([fit.settings.seed, 3]).integers(2**32, size=len(names)).tolist()
    quiet = replace(fit.settings, n_jobs=1, progress=False)
    folds = [(codes == code, replace(quiet, seed=seed)) for code, seed in enumerate(seeds)]
    work = partial(_fold, model, trial, fit.encoding, options)
    with progress_bar(len(folds), "Folds", fit.settings.progress) as bar:
        parts = run_tasks(work, folds, bar, n_jobs, prefer="threads")
    order = np.argsort(np.argsort(codes, kind="stable"))
    means = np.concatenate([means for means, _ in parts], axis=1)[:, order]
    facts = pd.concat([facts for _, facts in parts]).iloc[order].set_axis(fit.sites)
    facts["reliable"] &= not fit.problems
    table = effect_table(means, fit.sites, options.level).assign(group=groups)
    return table.join(_errors(fit, means, options.level)).join(facts)


def _fold(
    model: "HierarchicalModel",
    trial: Trial,
    encoding: Encoding,
    options: FoldOptions,
    fold: tuple[np.ndarray, Sampling],
) -> tuple[np.ndarray, pd.DataFrame]:
    """Draws of the left-out sites' arm means, and a few facts about each."""
    left, settings = fold
    kept, held = trial.select(~left), trial.select(left)
    problem = model.prepare(kept, encoding)
    coords = model.coords(kept, encoding, problem.scaling)
    checkpoint()
    draws, k = None, np.nan
    if not options.exact:
        draws, k = sample_reweighted(model.likelihood(problem.data), problem, settings)
    method, reliable = "reweighted", True
    if draws is None:
        method, draws = "refit", model.sample(problem, settings)
    posterior = parameters(model, problem, draws, coords, settings.seed)
    if method == "refit":
        groups = {"posterior": posterior, **sample_stats(draws, posterior)}
        reliable = convergence(xr.DataTree.from_dict(groups)).ok

    checkpoint()
    rng = np.random.default_rng([settings.seed, 2])
    fresh = new_sites(model, posterior, problem.scaling, held.z, rng)
    means = arm_means(model, held, fresh, noise=rng if options.noise else None, n_jobs=1)
    facts = {
        "log_score": _log_score(model, held, fresh.thinned(SCORE_DRAWS), options.floor),
        "outside": outside(model, encoding, kept.z[:, 1:], held.z[:, 1:]),
        "method": method,
        "pareto_k": k,
        "reliable": reliable,
    }
    checkpoint(1)
    return means, pd.DataFrame(facts)


def _log_score(
    model: "HierarchicalModel", held: Trial, draws: SiteDraws, floor: float | None
) -> np.ndarray:
    """By site, the sum over people of the log of each one's predictive density."""
    scores = np.concatenate([log_sum_exp(block) for block in Pointwise(model, held, draws, floor)])
    return np.add.reduceat(scores - np.log(len(draws.beta)), np.cumsum(held.size) - held.size)


def _errors(fit: "Fit", means: np.ndarray, level: float) -> pd.DataFrame:
    """The true effects are unknown, so predictions are held against the experimental estimates,
    whose own noise the interval must then allow for."""
    facts, effect = fit.idata["constant_data"].to_dataset(), means[..., 1] - means[..., 0]
    seen = facts["experimental"].to_numpy()
    # A small site's own standard error can be far too small by chance.
    error = np.fmax(
        facts["experimental_se"].to_numpy(), facts["experimental_typical_se"].to_numpy()
    )
    rng = np.random.default_rng([fit.settings.seed, 4])
    lower, upper = interval(effect + error * rng.standard_normal(effect.shape), level)
    covered = pd.array((lower <= seen) & (seen <= upper), dtype="boolean")
    covered[np.isnan(seen)] = pd.NA
    return pd.DataFrame({"error": effect.mean(axis=0) - seen, "covered": covered}, fit.sites)
