"""Which model predicts better: a new person at these sites, or the people of a new site?"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from riverside.models.checks.folds import FoldOptions, leave_sites_out
from riverside.models.checks.loo import error_of_sum, loo
from riverside.models.checks.pointwise import piles
from riverside.models.inputs.trial import Trial
from riverside.models.results.fit import Fit
from riverside.models.results.fitted import Grouping


def compare(
    fits: Mapping[str, Fit], leave_out: Grouping | None = None, data: pd.DataFrame | None = None
) -> pd.DataFrame:
    """Rank fits of the same data by how well they predict, best first.

    Every model's zeros are scored as a Tobit's are, by the probability of zero or less, and a top
    code likewise. A better score need not mean a better effect: see ``reliable``.

    Parameters
    ----------
    fits : dict of Fit
        By name. Each is scored with its own ``n_jobs`` and ``progress``.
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
    ends = piles(next(iter(trials.values())).y, *(fit.model for fit in fits.values()))
    reliable = pd.Series({name: not fit.problems for name, fit in fits.items()})
    if leave_out is not None:
        for fit in fits.values():
            fit.require_unchanged("leave sites out")
        options = FoldOptions(ends)
        tables = {
            name: leave_sites_out(
                fit.model,
                trials[name],
                fit.encoding,
                fit.groups(leave_out, data),
                fit.settings,
                options,
            )
            for name, fit in fits.items()
        }
        table = _compare_folds(tables)
        table["reliable"] &= reliable
        return table
    scores = {
        name: loo(
            fit.model,
            trials[name],
            fit.site_draws,
            fit.model.likelihood_weights(trials[name]),
            fit.settings,
            ends,
        )
        for name, fit in fits.items()
    }
    # Stacking takes exp() of each person's scores, which is 0 for an extreme outcome. Only their
    # differences matter to it.
    best = np.max([score.elpd_i for score in scores.values()], axis=0)
    scores = {name: replace(score, elpd_i=score.elpd_i - best) for name, score in scores.items()}
    return pd.DataFrame(az.compare(scores, round_to="none")).assign(reliable=reliable)


def _compare_folds(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    scores = pd.DataFrame({name: table["log_score"] for name, table in tables.items()})
    gaps = scores.sub(scores[scores.sum().idxmax()], axis=0)
    rows = {
        name: {
            "elpd": scores[name].sum(),
            "elpd_diff": gaps[name].sum(),
            "dse": error_of_sum(gaps[name].groupby(table["group"]).sum()),
            "rmse": np.sqrt((table["error"] ** 2).mean()),
            "coverage": table["covered"].mean(),
            "width": (table["upper"] - table["lower"]).mean(),
            "reliable": table["reliable"].all(),
        }
        for name, table in tables.items()
    }
    return pd.DataFrame.from_dict(rows, orient="index").sort_values("elpd", ascending=False)


def _require_same_people(fits: Mapping[str, Fit], trials: dict[str, Trial]) -> None:
    def in_table_order(trial: Trial) -> np.ndarray:
        rows = np.argsort(trial.position)
        return np.array([trial.y[rows], pd.factorize(trial.unit[rows])[0], trial.weight[rows]])

    first, *others = fits
    for name in others:
        if not np.array_equal(in_table_order(trials[first]), in_table_order(trials[name])):
            raise ValueError(
                f"{first!r} and {name!r} do not compare: they must be fitted to the same outcomes "
                "in the same row order, with the same person column, clusters and weights."
            )
