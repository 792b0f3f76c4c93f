"""Who was matched to whom, as a table."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from riverside.data.checks import examples
from riverside.estimators.design.estimands import Design, Side, covered
from riverside.estimators.design.match import NeighbourMatch
from riverside.estimators.inputs.fate import Fate
from riverside.estimators.inputs.linear import Bools
from riverside.estimators.search.links import members
from riverside.runtime.memory import require_memory

MAX_LISTED_MATCHES = 20_000_000
_REMEDY = "Use weights_, or matches_of() for some people."


def list_matches(design: Design, labels: Sequence[Hashable] | None = None) -> pd.DataFrame:
    """A row for each match that was found for anybody, or for the people with these labels."""
    index = design.sample.table.index
    chosen = covered(design.estimand, design.sample.treated)
    if labels is not None:
        wanted = pd.Index(labels)
        if len(unknown := wanted[~wanted.isin(index[chosen])]):
            group = f"{design.sides[0].sample.names[0]} " if len(design.sides) == 1 else ""
            raise ValueError(f"No {group}person has the label {examples(unknown)}.")
        chosen = chosen & index.isin(wanted)
    if (rows := sum(_count(side, chosen) for side in design.sides)) > MAX_LISTED_MATCHES:
        raise ValueError(
            f"Ties make {rows:,} matches, and the limit for a list is {MAX_LISTED_MATCHES:,}. "
            + _REMEDY
        )
    require_memory(150 * rows, f"A list of {rows:,} matches", _REMEDY)
    tables = [_listed(side, chosen, index.to_flat_index()) for side in design.sides]
    return pd.concat(tables, ignore_index=True)


def _count(side: Side, chosen: Bools) -> int:
    links = side.match_as(NeighbourMatch).links
    asking = np.bincount(links.node[chosen & side.served], minlength=links.size.shape[1])
    return int(asking[links.treated] @ links.size[0][links.control])


def _listed(side: Side, chosen: Bools, index: pd.Index) -> pd.DataFrame:
    links = side.match_as(NeighbourMatch).links
    link, seeker = members(links.node, np.flatnonzero(chosen & side.served), links.treated)
    order = np.lexsort((links.distance[link], seeker))
    pool = np.flatnonzero(~side.sample.treated & (side.match.fate == Fate.KEPT))
    pair, found = members(links.node, pool, links.control[link[order]])
    link, seeker = link[order][pair], seeker[order][pair]
    treated, control = (found, seeker) if side.sample.swapped else (seeker, found)
    group = np.full(len(link), side.sample.swapped, dtype=np.int8)
    return pd.DataFrame(
        {
            "treated": index[treated],
            "control": index[control],
            "distance": links.distance[link],
            "weight": links.shares()[link],
            "treated_row": treated,
            "control_row": control,
            "found_for": pd.Categorical.from_codes(group, ["treated", "control"]),
        }
    )
