"""From the lists' rows to the people who are looked up in the wage files."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from riverside.data.checks import place, require_complete
from riverside.data.outliers import doubted, find_piles
from riverside.data.wages.checks.limits import STAY_GAP, Findings
from riverside.data.wages.checks.linkage import listed_placeholders
from riverside.data.wages.flow import GROUPS, LISTS, Flow, Rule
from riverside.data.wages.ids import IdRule, identify
from riverside.data.wages.lists.entries import Entries, fill_exits, keep_one_entry, repeated_ids
from riverside.data.wages.lists.people import Columns, in_list, read_people
from riverside.data.wages.quarters import quarter_numbers
from riverside.data.wages.wage_files import Source


class Roster:
    """Both lists' rows as ``people``, the number of each row's ``person``, and their ``flow``."""

    def __init__(
        self,
        participants: Source,
        comparison: Source,
        columns: Columns,
        ids: IdRule,
        findings: Findings,
        drop_missing: bool,
        keep_missing: bool,
    ) -> None:
        covariates = [columns.birth, columns.age, columns.education, *columns.further]
        self._optional = covariates if keep_missing else []
        self._columns, self._findings, self._drop = columns, findings, drop_missing
        self._sources = {1: participants, 0: comparison}
        self.people, self.notes = people, notes = read_people(participants, comparison, columns)
        self._identities, exact = identify(people[columns.person], people["treated"], ids)
        self.ids: IdRule = "exact" if exact else ids
        if exact and ids == "auto":
            notes.append(
                "A list has ids that differ only in zeros or case, so ids must match exactly."
            )
        self.flow = Flow(people["treated"])

        spelling, key = self._identities["spelling"], self._identities["key"]
        born = None
        if columns.age:
            age = people[columns.age]
            born = pd.DataFrame({"age": age, "year": people[columns.entry].dt.year - age})
        stand_ins = people.index[listed_placeholders(spelling, key, born)]
        sign = "a well-known stand-in's digits, or people of several ages"
        self.remove_placeholders(stand_ins, sign, "No placeholder id")
        # Rows without an id of their own are not each other's repeats.
        numbers = pd.factorize(key.where(self.flow.kept))[0]
        self.person = pd.Series(np.where(numbers < 0, -1 - people.index, numbers))
        self.repeated = repeated_ids(people, self.person, columns)

    def choose_entries(self, rules: Mapping[str, Rule], entries: Entries) -> pd.DataFrame:
        """Remove other entries and incomplete rows. Returns a row for each person who is left."""
        people, columns, flow = self.people, self._columns, self.flow
        exits = keep_one_entry(people, self.person, columns, rules, entries, flow)
        needed = people[[name for name in columns.required if name not in self._optional]]
        treated = people["treated"] == 1
        dealt = bool(columns.exit) and exits[~treated].isna().all()
        if columns.exit:
            needed[columns.exit] = exits.mask(dealt & ~treated, 0)
        self._remove_incomplete(needed)
        dated = self._identities.assign(entry=quarter_numbers(people[columns.entry]), exit=exits)
        sought = dated[flow.kept][~self.person[flow.kept].duplicated()]
        flow.require_both_groups()
        if dealt:
            sought = sought.assign(exit=fill_exits(sought))
            self.notes.append(
                "The comparison list has no exits, so its people were given the lengths of stay "
                "of the participants who entered in the same quarter."
            )
        stays = (sought["exit"] - sought["entry"]).groupby(sought["treated"]).mean()
        if abs(stays[1] - stays[0]) > STAY_GAP:
            self._findings.cautions.append(
                f"Participants exit {stays[1]:.1f} quarters after entry on average, and the "
                f"comparison group {stays[0]:.1f}. Any growth in pay between the two counts as "
                "an effect."
            )
        return sought.astype({"entry": int, "exit": int})

    def remove_placeholders(self, rows: pd.Index, sign: str, step: str) -> None:
        """An id that is no one person's is a missing one: an error, unless those are dropped."""
        if rows.empty:
            return
        if self._drop and "ids" not in self._findings.accepted:
            self.flow.remove(rows, step)
            return
        treated, first = self.people["treated"][rows[0]], self.listed()["row"][rows[0]] - 1
        with in_list(LISTS[treated], self._sources[treated]):
            self._findings.fault(
                "ids",
                f"Column {self._columns.person!r} seems to hold placeholders, which are no one "
                f"person's id and have {sign}: {self.flow.count(rows)}.",
                f"The first is at {place(first)}. Correct those ids, or remove their rows with "
                "drop_missing=True.",
            )

    def check_codes(self) -> None:
        """Refuse what looks like an undeclared code, such as 99, in a covariate of those kept."""
        columns, kept = self._columns, self.people[self.flow.kept]
        names = dict.fromkeys(filter(None, [columns.age, columns.education, *columns.further]))
        for name, values in doubted(kept[list(names)].items(), columns.coded).items():
            for pile in find_piles(values):
                self._findings.fault(
                    "codes",
                    f"Column {name!r} has a value apart from all its others, like 99 or -9, for "
                    f"{self.flow.count(kept.index[pile.rows])}.",
                    "If it is a code for a missing value, name it in Columns(missing=...) or "
                    "--missing.",
                )

    def listed(self) -> pd.DataFrame:
        """Each row's id, ``group``, ``row`` in its list, and any ``step`` that removed it."""
        rows = self.people[[self._columns.person]].assign(group=self.people["treated"].map(GROUPS))
        return rows.assign(row=rows.groupby("group").cumcount() + 1, step=self.flow.reasons())

    def _remove_incomplete(self, needed: pd.DataFrame) -> None:
        if self._drop:
            self.flow.remove(needed.index[needed.isna().any(axis=1)], "No missing value")
        for treated, group in LISTS.items():
            try:
                require_complete(needed[self.flow.kept & (self.people["treated"] == treated)])
            except ValueError as error:
                raise ValueError(
                    f"In the {group} list: {error} drop_missing=True (--drop-missing) drops those "
                    "with missing values, and Columns(missing_as_level=...) (--missing-as-level) "
                    "keeps a missing category as a level."
                ) from None
