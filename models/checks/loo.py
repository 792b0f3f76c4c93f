"""Leave-one-out cross-validation for a new person, a block of people at a time."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from riverside.models.checks.pointwise import Block, Piles, Pointwise, table_order
from riverside.models.family import Family
from riverside.models.inputs.trial import Trial, unit_means
from riverside.models.kernels.rows import distinct
from riverside.models.samplers.psis import log_sum_exp, smooth
from riverside.models.samplers.sampling import Sampling
from riverside.models.samplers.site_draws import SiteDraws
from riverside.runtime.parallel import map_threads
from riverside.runtime.progress import progress_bar

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDData

LOO_DRAWS = 1000
# From this many units, one whose log likelihood has less than this SD over the draws is scored by
# its first two cumulants. Such weights need no smoothing, and their k is given as 0.
LARGE, STEADY = 10_000, 0.15


def loo(
    family: Family,
    trial: Trial,
    draws: SiteDraws,
    weight: np.ndarray,
    settings: Sampling,
    piles: Piles,
) -> "ELPDData":
    """Pareto-smoothed LOO as ArviZ gives it, leaving out a person or a cluster at a time.

    ``weight`` is the power of each row's likelihood in the fit.
    """
    from arviz_stats.utils import ELPDDataLOO

    draws = draws.thinned(LOO_DRAWS)
    D, people = len(draws.beta), int(trial.unit[-1] + 1)
    order, population = table_order(trial), unit_means(trial, trial.weight)
    scored = np.arange(people)
    if people == len(trial.y):  # equal rows have equal scores
        first, scored = distinct(np.column_stack([trial.c, trial.y, weight]), trial.cell)
        trial, weight = trial.take(np.diff(scored, prepend=-1) > 0), weight[first]
    power = unit_means(trial, weight)
    fitted, rescored = Pointwise(family, trial, draws), Pointwise(family, trial, draws, piles)

    def leave_out(block: Block) -> np.ndarray:
        own, in_fit = fitted(block), power[trial.unit[block[2][:-1]]]
        rows = slice(block[2][0], block[2][-1])
        score = own if (fitted.side[rows] == rescored.side[rows]).all() else rescored(block)
        found, steady = _by_cumulants(own, score, in_fit)
        if (rest := ~steady | (people < LARGE)).any():
            found[:, rest] = _by_smoothing(own[rest], score[rest], in_fit[rest])
        bar.update(len(own))
        return found

    with progress_bar(len(power), "LOO", settings.progress) as bar:
        parts = map_threads(leave_out, fitted.blocks, settings.n_jobs)
    elpd, k, in_sample = np.hstack(parts)[:, scored[order]]
    elpd, in_sample = population[order] * elpd, population[order] * in_sample
    good_k = min(1 - 1 / np.log10(D), 0.7)
    return ELPDDataLOO(
        elpd=float(elpd.sum()),
        se=error_of_sum(pd.Series(elpd)),
        p=float(in_sample.sum() - elpd.sum()),
        n_samples=D,
        n_data_points=people,
        scale="log",
        warning=bool((k > good_k).any()),
        good_k=good_k,
        elpd_i=xr.DataArray(elpd, {"person": np.arange(people)}),
        pareto_k=xr.DataArray(k, {"person": np.arange(people)}),
    )


def _by_smoothing(own: np.ndarray, score: np.ndarray, power: np.ndarray) -> np.ndarray:
    """(3, units) each one's held-out score, Pareto k and in-sample score, from its log likelihood
    in the fit and as it is scored, (units, draws)."""
    log_weight, k = smooth(-power[:, None] * own)
    k[power == 0] = 0  # a unit that the fit never used needs no reweighting
    held_out = log_sum_exp(log_weight + score) - log_sum_exp(log_weight)
    return np.array([held_out, k, log_sum_exp(score) - np.log(own.shape[1])])


def _by_cumulants(
    own: np.ndarray, score: np.ndarray, power: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The same to second order, and for which units that is enough."""
    each = np.full(own.shape[1], 1 / own.shape[1])
    mean, own_mean = score @ each, own @ each
    variance = np.vecdot(score, score) * each[0] - mean**2
    covariance = np.vecdot(score, own) * each[0] - mean * own_mean
    of_weights = power**2 * (np.vecdot(own, own) * each[0] - own_mean**2)
    in_sample = mean + variance / 2
    found = np.array([in_sample - power * covariance, np.zeros(len(own)), in_sample])
    return found, np.maximum(variance, of_weights) < STEADY**2


def error_of_sum(parts: pd.Series) -> float:
    """The standard error of a sum of independent scores."""
    return float(np.sqrt(len(parts) * parts.var()))
