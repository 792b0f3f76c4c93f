"""League tables: ranks, contests and spread, from draws of each site's effect."""

import numpy as np
import pandas as pd

from riverside.models.effects.summaries import interval, summarise
from riverside.runtime.memory import require_memory


def league_table(
    effects: np.ndarray, own: pd.DataFrame, tau: np.ndarray, level: float, higher_is_better: bool
) -> pd.DataFrame:
    """Rank the sites within each of the draws (D, J).

    ``own`` has each site's unpooled estimate, and ``tau`` (D,) is how far sites may differ.
    """
    ranks = _ranks(effects, higher_is_better)
    table = summarise(effects, own.index, level)
    # Ends that are ranks themselves, so that the interval holds at least the level.
    tails = [(1 - level) / 2, (1 + level) / 2]
    table["rank_lower"], table["rank_upper"] = np.quantile(ranks, tails, 0, method="inverted_cdf")
    table["prob_best"] = (ranks == 1).mean(axis=0)
    table["raw"] = own["effect"]
    table["raw_rank"] = (
        own["effect"].rank(method="min", ascending=not higher_is_better).astype("Int64")
    )
    noise = own["std_error"].to_numpy() ** 2
    with np.errstate(invalid="ignore"):  # a site with no estimate of its own is shrunk wholly
        table["shrinkage"] = np.nan_to_num(noise / (noise + tau[:, None] ** 2), nan=1).mean(axis=0)
    table = table.iloc[np.argsort(ranks.mean(axis=0), kind="stable")]
    table.insert(0, "rank", np.arange(1, len(table) + 1))
    first = ["rank", "rank_lower", "rank_upper", "prob_best", "effect", "lower", "upper"]
    return table[[*first, "raw", "raw_rank", "shrinkage"]]


def contests(effects: np.ndarray, sites: pd.Index, higher_is_better: bool) -> pd.DataFrame:
    """The probability that each row's site beats each column's."""
    J = len(sites)
    require_memory(8 * J * J, f"Every pair of {J:,} sites", "Use league_table().")
    ranks, wins = _ranks(effects, higher_is_better).T.copy(), np.full((J, J), np.nan)
    for j, own in enumerate(ranks):
        # Counting bits is many times faster than summing booleans.
        wins[j, :j] = np.bitwise_count(np.packbits(own < ranks[:j], axis=1)).sum(axis=1) / len(own)
        wins[:j, j] = 1 - wins[j, :j]
    return pd.DataFrame(wins, sites, sites.rename("against"))


def spread(effects: np.ndarray, own: pd.DataFrame, level: float) -> pd.Series:
    """The standard deviation of the effects across the sites, within each draw."""
    if len(own) < 2:
        raise ValueError("The spread needs at least two sites.")
    draws = effects.std(axis=1, ddof=1)
    lower, upper = interval(draws, level)
    values = {"sd": draws.mean(), "lower": lower, "upper": upper, "raw_sd": own["effect"].std()}
    return pd.Series(values, name="spread across sites")


def _ranks(effects: np.ndarray, higher_is_better: bool) -> np.ndarray:
    """(D, J) each site's place in each draw, from 1 for the best."""
    # Complete pooling can give sites the same effect. Ties then go by lot, not by row order.
    untied = effects + 1e-9 * np.abs(effects).mean() * np.random.default_rng(0).random(
        effects.shape
    )
    order = np.argsort(-untied if higher_is_better else untied, axis=1)
    ranks = np.empty(effects.shape, np.int32)
    np.put_along_axis(ranks, order, np.arange(1, effects.shape[1] + 1), axis=1)
    return ranks
