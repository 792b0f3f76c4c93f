"""One row for each person, from lists with a row for each entry or service.

The choice rests on what the rows hold, and never on their order.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Literal

import numpy as np
import pandas as pd

from riverside.data.wages.checks import limits
from riverside.data.wages.flow import GROUPS, LISTS, Flow, Rule, meets
from riverside.data.wages.lists.people import Columns, experience
from riverside.data.wages.quarters import quarter_numbers

type Entries = Literal["auto", "first", "eligible"]

FIRST_ENTRY = "First entry"


def repeated_ids(people: pd.DataFrame, person: pd.Series, columns: Columns) -> pd.DataFrame:
    """Each id that a list holds more than once. ``person`` numbers the people from 0."""
    rows = pd.DataFrame({"id": people[columns.person], "treated": people["treated"], "key": person})
    twice = rows[rows.duplicated(["treated", "key"], keep=False) & rows["id"].notna()]
    found = twice.groupby(["treated", "key"])["id"].agg(["first", "size"]).reset_index()
    groups = found["treated"].map(GROUPS)
    return pd.DataFrame({columns.person: found["first"], "group": groups, "rows": found["size"]})


def keep_one_entry(
    people: pd.DataFrame,
    person: pd.Series,
    columns: Columns,
    rules: Mapping[str, Rule],
    entries: Entries,
    flow: Flow,
) -> pd.Series:
    """Remove participants from the comparison list, and all but each person's quarter of entry.

    Several rows of that quarter may stay, until `keep_one_row` chooses. Returns each row's quarter
    of exit, which is that of the entry's last service.
    """
    # Before the rules: an ineligible participant was treated all the same, and the quarters
    # before a second entry come after the first.
    treated = people["treated"] == 1
    overlap = ~treated & person.isin(person[treated])
    flow.remove(people.index[overlap], "Not on the participant list too")

    quarter = pd.Series(quarter_numbers(people[columns.entry])).fillna(np.inf)
    eligible = pd.Series(flow.kept)
    if rules and person[flow.kept].duplicated().any():
        listed = people.assign(**experience(people, columns))[flow.kept]
        for name, rule in rules.items():
            with suppress(ValueError):  # a rule on earnings has to wait for them
                eligible[listed.index[~meets(rule, name, listed)]] = False
    rows = pd.DataFrame({"person": person, "quarter": quarter, "fails": ~eligible})
    rows["incomplete"] = people[columns.required].isna().any(axis=1)
    rows = rows[flow.kept & person.where(flow.kept).duplicated(keep=False)]
    order = ["fails", "quarter"] if entries == "eligible" else ["quarter", "fails"]
    best = rows.sort_values([*order, "incomplete"]).groupby("person").transform("first")
    best = best.reindex(rows.index)
    flow.remove(rows.index[(rows[best.columns] != best).any(axis=1)], FIRST_ENTRY)
    if entries == "auto":
        later = rows[best["fails"] & ~rows["fails"]].drop_duplicates("person").index
        _refuse_later_entries(treated[later], treated[flow.kept & eligible], person)

    if columns.exit is None:
        return quarter
    # A service that has not ended leaves the exit unknown.
    exits = pd.Series(quarter_numbers(people[columns.exit]))
    return exits.groupby([person, treated, quarter]).transform("max", skipna=False)


def keep_one_row(table: pd.DataFrame, person: pd.Series, columns: Columns, flow: Flow) -> list[str]:
    """Of the rows that a person has left in ``table``, keep the one that got past most rules.

    The earliest date settles a tie, and then the rows' own values. Returns any note.
    """
    tied = table[person[table.index].duplicated(keep=False)]
    if tied.empty:
        return []
    used = [name for name in columns.required if name not in (columns.person, columns.entry)]
    values = tied[[*used, *sorted(set(tied) - set(used), key=str)]].astype(str)
    ranks = [-flow.steps_passed[tied.index], tied[columns.entry]]
    keys = pd.concat([pd.Series(rank, tied.index) for rank in ranks] + [values], axis=1)
    keys = keys.set_axis(range(keys.shape[1]), axis=1)
    ordered = person[keys.sort_values(list(keys)).index]
    staying = values.loc[flow.kept[tied.index], used].assign(**{columns.person: person})
    differing = staying.drop_duplicates().groupby(columns.person).size().gt(1).sum()
    flow.move(ordered.index[ordered.duplicated()], FIRST_ENTRY)
    text = (
        f"People whose rows of one entry differ in a covariate: {differing:,}. Each keeps the "
        "earliest row, or of one date the first in alphabetical order."
    )
    return [text] if differing else []


def fill_exits(identities: pd.DataFrame) -> pd.Series:
    """Exits for a comparison group that has none, after Lechner (1999).

    Those who entered in a quarter are dealt the stays of that quarter's participants, so that both
    groups' outcomes fall in the same quarters. The deal follows a hash of the id.
    """
    exits, treated = identities["exit"].copy(), identities["treated"] == 1
    stays = (exits - identities["entry"])[treated]
    others = identities[~treated]
    shuffled = others.iloc[pd.util.hash_pandas_object(others["key"], index=False).argsort()]
    for entry, rows in shuffled.groupby("entry"):
        own = stays[identities["entry"] == entry]
        dealt = np.sort(own if len(own) else stays)
        evenly = ((np.arange(len(rows)) + 0.5) * len(dealt) / len(rows)).astype(int)
        exits[rows.index] = entry + dealt[evenly]
    return exits


def _refuse_later_entries(later: pd.Series, kept: pd.Series, person: pd.Series) -> None:
    """Both say who is treated: of those eligible only at a later entry, and of those kept."""
    for treated, group in LISTS.items():
        lost, others = (later == treated).sum(), person[kept.index[kept == treated]].nunique()
        if limits.clearly_above(lost, lost + others, limits.LATER_ENTRIES):
            raise ValueError(
                f"In the {group} list, {lost:,} people fail the rules in their first quarter but "
                f"meet them in a later row, against {others:,} who meet them at once. With "
                "entries='eligible' each person enters at the first row that meets the rules, and "
                "with entries='first' these people are removed."
            )
