"""League tables: ranks and contests, from draws of each site's effect."""

import numpy as np
import pandas as pd

from riverside.models.effects.summaries import summarise
from riverside.runtime.memory import require_memory


def league_table(
    effects: np.ndarray,
    own: pd.DataFrame,
    tau: np.ndarray,
    level: float,
    higher_is_better: bool,
    sites_differ: bool,
) -> pd.DataFrame:
    """Rank the sites that have an estimate of their own, within each of the draws (D, J).

    ``own`` has each site's unpooled estimate, and ``tau`` (D,) is how far sites may differ.
    """
    ranked = own["effect"].notna().to_numpy()
    ranks = _ranks(effects[:, ranked], higher_is_better)
    # Ends that are ranks themselves, so that the interval holds at least the level. If the sites
    # may not differ at all, any order is possible.
    table, tails = summarise(effects, own.index, level), [(1 - level) / 2, (1 + level) / 2]
    ends = (
        np.quantile(ranks, tails, 0, method="inverted_cdf") if sites_differ else (1, ranked.sum())
    )
    places = {
        "rank": 1 + ranks.mean(axis=0).argsort(kind="stable").argsort(),
        "rank_lower": ends[0],
        "rank_upper": ends[1],
    }
    table = table.join(pd.DataFrame(places, own.index[ranked], dtype="Int64"))
    table.loc[ranked, "prob_best"] = (ranks == 1).mean(axis=0)
    table["raw"] = own["effect"]
    table["raw_rank"] = (
        own["effect"].rank(method="min", ascending=not higher_is_better).astype("Int64")
    )
    noise = own["std_error"].to_numpy() ** 2
    with np.errstate(invalid="ignore"):  # a site with no estimate of its own is shrunk wholly
        table["shrinkage"] = np.nan_to_num(noise / (noise + tau[:, None] ** 2), nan=1).mean(axis=0)
    table = table.sort_values("rank", kind="stable").assign(sites_differ=sites_differ)
    first = ["rank", "rank_lower", "rank_upper", "prob_best", "effect", "lower", "upper"]
    return table[[*first, "raw", "raw_rank", "shrinkage", "sites_differ"]]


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
