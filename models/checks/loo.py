"""Leave-one-out cross-validation for a new person, a block of people at a time."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from riverside.models.checks.pointwise import Block, Pointwise
from riverside.models.family import Family
from riverside.models.inputs.trial import Trial, unit_means
from riverside.models.samplers.psis import log_sum_exp, smooth
from riverside.models.samplers.sampling import Sampling
from riverside.models.samplers.site_draws import SiteDraws
from riverside.runtime.parallel import map_threads
from riverside.runtime.progress import progress_bar

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDData

LOO_DRAWS = 1000


def loo(
    family: Family,
    trial: Trial,
    draws: SiteDraws,
    weight: np.ndarray,
    settings: Sampling,
    floor: float | None = None,
) -> "ELPDData":
    """Pareto-smoothed LOO as ArviZ gives it, leaving out a person or a cluster at a time.

    ``weight`` is the power of each row's likelihood in the fit.
    """
    from arviz_stats.utils import ELPDDataLOO

    draws = draws.thinned(LOO_DRAWS)
    D, people = len(draws.beta), int(trial.unit[-1] + 1)
    power, population = (unit_means(trial, each) for each in (weight, trial.weight))
    fitted, rescored = Pointwise(family, trial, draws), None
    if floor not in (None, family.floor):
        rescored = Pointwise(family, trial, draws, floor)

    def leave_out(block: Block) -> np.ndarray:
        own = fitted(block)
        in_fit = power[trial.unit[block[2][:-1]]]
        log_weight, k = smooth(-in_fit[:, None] * own)
        k[in_fit == 0] = 0  # a unit that the fit never used needs no reweighting
        score = own if rescored is None else rescored(block)
        held_out = log_sum_exp(log_weight + score) - log_sum_exp(log_weight)
        bar.update(len(k))
        return np.array([held_out, k, log_sum_exp(score) - np.log(D)])

    with progress_bar(people, "LOO", settings.progress) as bar:
        parts = map_threads(leave_out, fitted.blocks, settings.n_jobs)
    # People in the order in which they first appear in the user's table.
    order = np.argsort(pd.Series(trial.position).groupby(trial.unit).min().to_numpy())
    elpd, k, in_sample = np.hstack(parts)[:, order]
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


def error_of_sum(parts: pd.Series) -> float:
    """The standard error of a sum of independent scores."""
    return float(np.sqrt(len(parts) * parts.var()))
