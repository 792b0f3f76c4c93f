"""What the lists and the wage files held, as counts that show no person."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from riverside.data.wages.flow import GROUPS
from riverside.data.wages.linking import Linked
from riverside.data.wages.quarters import quarter_label

LIST_ROWS, RECORDS, QUARTERS = "Listed rows", "Wage records", "Person-quarters"


@dataclass(frozen=True, eq=False)
class Delivery:
    """The facts behind a report's section on the data.

    Attributes
    ----------
    quarters : DataFrame
        By calendar quarter: everyone's wage ``rows``; for each group, the people in the sample
        whose window includes it and those of them ``_paid``; and its ``status``.
    linkage : DataFrame
        By group: the ``people`` in the sample, those ``linked`` to any record, and their ``share``.
    set_aside : DataFrame
        By ``kind`` and ``reason``, how much of each group was removed, replaced or capped.
    cautions : tuple of str
        Faults that were accepted, or too slight to stop for.
    """

    quarters: pd.DataFrame
    linkage: pd.DataFrame
    set_aside: pd.DataFrame
    cautions: tuple[str, ...]


def quarter_table(linked: Linked, paid: NDArray[np.bool_], kept: NDArray[np.bool_]) -> pd.DataFrame:
    """`Delivery.quarters`, from the cells that were ``paid`` and the people who were ``kept``."""
    panel = linked.panel
    table = pd.DataFrame({"rows": linked.rows.reindex(panel.quarters, fill_value=0).astype(int)})
    for treated, group in GROUPS.items():
        members = (kept & (panel.treated == treated))[:, None]
        table[group] = panel.by_quarter(members)
        table[f"{group}_paid"] = panel.by_quarter(members & paid)
    statuses = {
        "not covered": ~table.index.isin(linked.known),
        "partly loaded": table.index.isin(list(linked.short)),
        "delivered again": table.index.isin(linked.replaced["quarter"]),
    }
    table["status"] = np.select(list(statuses.values()), list(statuses), "complete")
    needed = panel.by_quarter(np.array(True)) > 0
    return table[needed].rename(index=quarter_label).rename_axis("quarter")


def set_aside_table(
    flow: pd.DataFrame, linked: Linked, cells: Mapping[str, NDArray[np.bool_]]
) -> pd.DataFrame:
    """`Delivery.set_aside`. ``cells`` marks, by reason, the quarters whose earnings changed."""
    groups, panel = list(GROUPS.values()), linked.panel
    removed = flow[[f"{group}_removed" for group in groups]]
    counts = {(LIST_ROWS, f"Fails “{step}”"): list(row) for step, row in removed.iterrows()}
    blank = panel.described(panel.records[panel.records["amount"].isna()])
    for reason, rows in (("Replaced by a later delivery", linked.replaced), ("No amount", blank)):
        counts[RECORDS, reason] = [(rows["treated"] == d).sum() for d in GROUPS]
    for reason, marked in cells.items():
        counts[QUARTERS, reason] = [marked[panel.treated == d].sum() for d in GROUPS]
    index = pd.MultiIndex.from_tuples(counts, names=["kind", "reason"])
    table = pd.DataFrame(list(counts.values()), index, groups)
    return table[table.any(axis=1)]
