"""Which model predicts better: a new person at these sites, or the people of a new site?"""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from riverside.models.checks.folds import FoldOptions, leave_sites_out
from riverside.models.checks.pointwise import Block, Pointwise
from riverside.models.effects.means import SiteDraws
from riverside.models.inputs.trial import Trial
from riverside.models.samplers.psis import log_sum_exp, smooth
from riverside.runtime.parallel import map_threads
from riverside.runtime.progress import progress_bar

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDData

    from riverside.models.model import HierarchicalModel
    from riverside.models.results.fit import Fit, Grouping

LOO_DRAWS = 1000


def compare(
    fits: Mapping[str, "Fit"], leave_out: "Grouping | None" = None, data: pd.DataFrame | None = None
) -> pd.DataFrame:
    """Rank fits of the same data by how well they predict, best first.

    Where a Tobit is among them, the linear model's zeros are scored as the Tobit's are, by the
    probability of zero or less. A better score need not mean a better effect: see ``reliable``.

    Parameters
    ----------
    fits : dict of Fit
    leave_out : str or mapping, optional
        By default this is ArviZ's LOO comparison, for a new person at one of these sites. Give
        ``"site"``, or a grouping of sites, to compare predictions for new sites.
    data : DataFrame, optional
        The fitted data, for fits that were saved without them.
    """
    import arviz as az

    if len(fits) < 2:
        raise ValueError("Give at least two fits to compare, as a dict by name.")
    trials = {name: fit.rows(data).trial for name, fit in fits.items()}
    _require_same_people(fits, trials)
    floors = {fit.model.floor for fit in fits.values()} - {None}
    if len(floors) > 1:
        raise ValueError("Fits with different censoring points do not compare.")
    floor = floors.pop() if floors else None
    reliable = pd.Series({name: not fit.problems for name, fit in fits.items()})
    if leave_out is not None:
        options = FoldOptions(floor=floor)
        tables = {
            name: leave_sites_out(fit, trials[name], fit.groups(leave_out, data), options)
            for name, fit in fits.items()
        }
        return _compare_folds(tables)
    scores = {
        name: loo(fit.model, trials[name], fit.site_draws, floor, fit.settings.n_jobs)
        for name, fit in fits.items()
    }
    return pd.DataFrame(az.compare(scores, round_to="none")).assign(reliable=reliable)


def loo(
    model: "HierarchicalModel",
    trial: Trial,
    draws: SiteDraws,
    floor: float | None = None,
    n_jobs: int = -1,
) -> "ELPDData":
    """Pareto-smoothed LOO as ArviZ gives it, leaving out a person at a time."""
    from arviz_stats.utils import ELPDDataLOO

    draws = draws.thinned(LOO_DRAWS)
    D, people = len(draws.beta), int(trial.size.sum())
    fitted, rescored = Pointwise(model, trial, draws), None
    if floor not in (None, model.floor):
        rescored = Pointwise(model, trial, draws, floor)

    def leave_out(block: Block) -> np.ndarray:
        own = fitted(block)
        log_weight, k = smooth(-own)
        score = own if rescored is None else rescored(block)
        held_out = log_sum_exp(log_weight + score) - log_sum_exp(log_weight)
        bar.update(len(k))
        return np.array([held_out, k, log_sum_exp(score) - np.log(D)])

    with progress_bar(people, "LOO") as bar:
        parts = map_threads(leave_out, fitted.blocks, n_jobs)
    # People in the order in which they first appear in the user's table.
    order = np.argsort(pd.Series(trial.position).groupby(trial.person).min().to_numpy())
    elpd, k, in_sample = np.hstack(parts)[:, order]
    good_k = min(1 - 1 / np.log10(D), 0.7)
    return ELPDDataLOO(
        elpd=float(elpd.sum()),
        se=_error_of_sum(pd.Series(elpd)),
        p=float(in_sample.sum() - elpd.sum()),
        n_samples=D,
        n_data_points=people,
        scale="log",
        warning=bool((k > good_k).any()),
        good_k=good_k,
        elpd_i=xr.DataArray(elpd, {"person": np.arange(people)}),
        pareto_k=xr.DataArray(k, {"person": np.arange(people)}),
    )


def _compare_folds(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    scores = pd.DataFrame({name: table["log_score"] for name, table in tables.items()})
    gaps = scores.sub(scores[scores.sum().idxmax()], axis=0)
    rows = {
        name: {
            "elpd": scores[name].sum(),
            "elpd_diff": gaps[name].sum(),
            "dse": _error_of_sum(gaps[name].groupby(table["group"]).sum()),
            "rmse": np.sqrt((table["error"] ** 2).mean()),
            "coverage": table["covered"].mean(),
            "width": (table["upper"] - table["lower"]).mean(),
            "reliable": table["reliable"].all(),
        }
        for name, table in tables.items()
    }
    return pd.DataFrame.from_dict(rows, orient="index").sort_values("elpd", ascending=False)


def _error_of_sum(parts: pd.Series) -> float:
    return float(np.sqrt(len(parts) * parts.var()))


def _require_same_people(fits: Mapping[str, "Fit"], trials: dict[str, Trial]) -> None:
    def in_table_order(trial: Trial) -> np.ndarray:
        rows = np.argsort(trial.position)
        return np.array([trial.y[rows], pd.factorize(trial.person[rows])[0]])

    first, *others = fits
    for name in others:
        if not np.array_equal(in_table_order(trials[first]), in_table_order(trials[name])):
            raise ValueError(
                f"{first!r} and {name!r} do not compare: they must be fitted to the same outcomes "
                "in the same row order, with the same person column."
            )
