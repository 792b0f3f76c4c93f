"""From two lists of people and their wage records to one row for each person."""

from collections.abc import Mapping
from dataclasses import dataclass
from html import escape
from typing import Any

import pandas as pd

from riverside.data.checks import require_complete
from riverside.data.reading.cells import is_text, whole_if_possible
from riverside.data.wages.flow import GROUPS, Flow, Rule, meets, require_valid_rules
from riverside.data.wages.histories import Windows, history_variables
from riverside.data.wages.ids import IdRule, identify
from riverside.data.wages.linking import Wages, link_wages, named_files
from riverside.data.wages.people import Columns, read_people, with_categories
from riverside.data.wages.prices import deflate, price_factors
from riverside.data.wages.quarters import (
    describe_quarters,
    quarter_label,
    quarter_numbers,
    quarters_of,
)
from riverside.data.wages.wage_files import Source


@dataclass(frozen=True, repr=False, eq=False)
class AnalysisSample:
    """What :func:`build_sample` returns. Printing it shows counts, and no person's data.

    Attributes
    ----------
    table : DataFrame
        A row for each person: the lists' columns, ``treated``, ``entry_quarter``, ``experience``
        and ``experience_squared``, ``earnings_lag1`` and ``employed_lag1`` onwards,
        ``transition``, ``pre_earnings``, ``pre_growth``, ``post_earnings`` and
        ``earnings_change``.
    paths : DataFrame
        Earnings, with the index of ``table`` and a column for each quarter since entry (-8 to 8).
    covariate_groups : dict
        The columns to adjust for, in the groups that one might drop together.
    flow : DataFrame
        For each step, named for who stays, the rows removed from each list and the rows left.
    removed : DataFrame
        Each removed row's id, ``group``, ``row`` in its list (from 1) and the ``step`` it failed.
    unmatched : DataFrame
        The id and ``group`` of each person in ``table`` who has no wage record at all.
    repeated : DataFrame
        Each id that a list holds more than once, with its ``group`` and count of ``rows``.
    wage_files : DataFrame
        For each wage file, the quarters it ``covers``, its ``rows``, those of them that are
        ``listed_rows``, and the listed ``people`` found in it.
    notes : tuple of str
        What deserves a look before the analysis.
    windows : Windows
    """

    table: pd.DataFrame
    paths: pd.DataFrame
    covariate_groups: dict[str, list[str]]
    flow: pd.DataFrame
    removed: pd.DataFrame
    unmatched: pd.DataFrame
    repeated: pd.DataFrame
    wage_files: pd.DataFrame
    notes: tuple[str, ...]
    windows: Windows

    @property
    def covariates(self) -> list[str]:
        """All the columns to adjust for. Pre-program earnings are not among them."""
        return [name for group in self.covariate_groups.values() for name in group]

    def __repr__(self) -> str:
        return "\n\n".join([self.flow.to_string(), self.wage_files.to_string(), *self.notes])

    def _repr_html_(self) -> str:
        notes = "".join(f"<p>{escape(note)}</p>" for note in self.notes)
        return self.flow.to_html() + self.wage_files.to_html() + notes


def build_sample(
    participants: Source,
    comparison: Source,
    wages: Wages,
    columns: Columns | None = None,
    *,
    rules: Mapping[str, Rule] | None = None,
    drop_missing: bool = False,
    drop_unknown: bool = False,
    windows: Windows | None = None,
    span: tuple[object, object] | None = None,
    prices: pd.Series | Mapping[Any, float] | None = None,
    price_base: object = None,
    ids: IdRule = "auto",
) -> AnalysisSample:
    """Build the analysis table of Mueser, Troske and Gorislavsky (2004), section III.

    Earnings are summed over employers and files and lined up on each person's quarter of entry.
    A quarter without a record is zero if the wage files cover it, and unknown (NaN) if not.

    Parameters
    ----------
    participants, comparison : path or DataFrame
        A row for each entry. A person listed twice keeps the earliest, and a participant is
        removed from the comparison list.
    wages : path, DataFrame, WageFile, or a list of them
        Rows of person, quarter and earnings. Files are streamed, and may exceed memory.
    columns : Columns, optional
        The columns' names, and further covariates.
    rules : dict, optional
        Eligibility rules by name, as in ``{"Aged 22 to 64": "22 <= age <= 64"}``. Each is a
        pandas expression, or a function of the table, that is True for those who stay.
    drop_missing : bool
        Remove people who lack a value in a named column. Otherwise they are an error.
    drop_unknown : bool
        Remove people with an unknown quarter. Otherwise they stay, with NaN.
    windows : Windows, optional
        The quarters that make each variable.
    span : (first, last), optional
        The quarters that the wage files cover in full. By default their rows show it.
    prices : Series or dict, optional
        A price index by year, quarter or month, to put earnings in constant money.
    price_base : year or quarter, optional
        The period of that money; by default the index's last quarter.
    ids : {"auto", "exact", "loose"}
        Whether ids that differ in leading zeros or letter case are two people (``"exact"``) or
        one (``"loose"``). ``"auto"`` takes them as one unless the files suggest otherwise.

    Returns
    -------
    AnalysisSample
    """
    columns = with_categories(columns or Columns(), participants, comparison)
    windows = windows or Windows()
    if prices is None and price_base is not None:
        raise ValueError("price_base applies only together with prices.")
    factors = None if prices is None else price_factors(prices, price_base)
    files, stated = named_files(wages, columns), _parse_span(span)

    people, notes = read_people(participants, comparison, columns)
    identities, exact = identify(people[columns.person], people["treated"], ids)
    if exact and ids == "auto":
        notes.append("A list has ids that differ only in zeros or case, so ids must match exactly.")
    identities["entry"] = quarter_numbers(people[columns.entry])
    flow = Flow(people["treated"])
    repeated = _one_entry_each(people, identities["key"], columns, flow)
    _remove_incomplete(people, columns, flow, drop_missing)

    sought = identities[flow.kept].astype({"entry": int})
    known = _joined(people, _entry_variables(people, sought["entry"], columns))
    if rules:  # a mistyped rule fails now, and not after the wage files have been read
        nobody = pd.DataFrame(columns=windows.quarters, dtype=float)
        built = history_variables(nobody, pd.Series(dtype=float), windows)
        require_valid_rules(rules, [*known.columns, *built.columns])
    linked = link_wages(sought, files, windows.quarters, stated, "exact" if exact else ids)
    paths = linked.paths if factors is None else deflate(linked.paths, sought["entry"], factors)
    history = history_variables(paths, people.loc[flow.kept, columns.employed], windows)
    table = _joined(known, history)

    for name, rule in (rules or {}).items():
        flow.remove(table.index[flow.kept][~meets(rule, name, table[flow.kept])], name)
    unknown = history.index[history.isna().any(axis=1) & flow.kept[history.index]]
    coverage = f"The wage files cover {describe_quarters(linked.known)} in full."
    if len(unknown):
        fate = "They were removed" if drop_unknown else "They stay, with NaN (see drop_unknown)"
        notes.append(f"Unknown earnings: {flow.count(unknown)}. {fate}. {coverage}")
    if drop_unknown:
        flow.remove(unknown, "Earnings known")
    flow.require_both_groups(coverage if len(unknown) else "")

    kept = table.index[flow.kept]
    unmatched = linked.unmatched.intersection(kept)
    if len(unmatched):
        notes.append(f"No wage record, so no earnings: {flow.count(unmatched)}.")
    if len(repeated):
        notes.append(f"Repeated ids: {len(repeated):,}. Each keeps its first entry.")
    roster = people[[columns.person]].assign(group=people["treated"].map(GROUPS))
    roster = roster.assign(row=roster.groupby("group").cumcount() + 1, step=flow.reasons())
    return AnalysisSample(
        table=_with_final_types(table.loc[kept], columns),
        paths=paths.loc[kept].reset_index(drop=True),
        covariate_groups=_covariate_groups(columns, windows),
        flow=flow.table(),
        removed=roster[~flow.kept].reset_index(drop=True),
        unmatched=roster.loc[unmatched, [columns.person, "group"]].reset_index(drop=True),
        repeated=repeated,
        wage_files=linked.files,
        notes=(*notes, *linked.notes),
        windows=windows,
    )


def _parse_span(span: tuple[object, object] | None) -> range | None:
    if span is None:
        return None
    ends = quarters_of(span, "span") if isinstance(span, tuple | list) and len(span) == 2 else []
    if not ends or ends[0].start >= ends[1].stop:
        raise ValueError(f"span must be a first and a last quarter, not {span!r}.")
    return range(ends[0].start, ends[1].stop)


def _one_entry_each(
    people: pd.DataFrame, key: pd.Series, columns: Columns, flow: Flow
) -> pd.DataFrame:
    """Remove participants from the comparison list, and later entries. Returns repeated ids."""
    entries = people[[columns.person, columns.entry, "treated"]].set_axis(
        ["id", "date", "treated"], axis=1
    )
    entries = entries.assign(key=pd.factorize(key)[0])[key.notna()]
    # Before any other step: an ineligible participant was treated all the same, and the quarters
    # before a second entry come after the first.
    treated = entries["treated"] == 1
    overlap = ~treated & entries["key"].isin(entries.loc[treated, "key"])
    flow.remove(entries.index[overlap], "Not on the participant list too")
    twice = entries[entries.duplicated(["treated", "key"], keep=False)]
    twice = twice.sort_values("date", kind="stable")
    flow.remove(twice.index[twice.duplicated(["treated", "key"])], "First entry")
    found = twice.groupby(["treated", "key"])["id"].agg(["first", "size"]).reset_index()
    return pd.DataFrame(
        {
            columns.person: found["first"],
            "group": found["treated"].map(GROUPS),
            "rows": found["size"],
        }
    )


def _remove_incomplete(people: pd.DataFrame, columns: Columns, flow: Flow, drop: bool) -> None:
    needed = people[columns.required]
    if drop:
        flow.remove(people.index[needed.isna().any(axis=1)], "No missing value")
        flow.require_both_groups()
    for treated, group in ((1, "participant"), (0, "comparison")):
        try:
            require_complete(needed[flow.kept & (people["treated"] == treated)])
        except ValueError as error:
            raise ValueError(
                f"In the {group} list: {error} drop_missing=True (--drop-missing) drops those "
                "with missing values, and Columns(missing_as_level=...) (--missing-as-level) keeps "
                "a missing category as a level."
            ) from None


def _entry_variables(people: pd.DataFrame, entry: pd.Series, columns: Columns) -> pd.DataFrame:
    built = entry.astype("category").cat.rename_categories(quarter_label).to_frame("entry_quarter")
    if columns.age and columns.education:
        built["experience"] = people[columns.age] - people[columns.education] - 6
        built["experience_squared"] = built["experience"] ** 2
    # A list may hold entry as a quarter under this very name.
    return built.drop(columns=[columns.entry], errors="ignore")


def _joined(people: pd.DataFrame, *built: pd.DataFrame) -> pd.DataFrame:
    table = pd.concat([people, *built], axis=1)
    if table.columns.has_duplicates:
        name = table.columns[table.columns.duplicated()][0]
        raise ValueError(f"A list has a column {name!r}, which is one that is built. Rename it.")
    return table


def _with_final_types(table: pd.DataFrame, columns: Columns) -> pd.DataFrame:
    """Give the rows that stay their natural types, and no level that only removed rows had."""
    table = table.reset_index(drop=True)
    if columns.entry == "entry_quarter":
        table["entry_quarter"] = table["entry_quarter"].dt.to_period("Q").astype("str")
    for name, column in table.items():
        money = "earnings" in str(name) or name == "pre_growth"
        if isinstance(column.dtype, pd.CategoricalDtype):
            table[name] = column.cat.remove_unused_categories()
        elif name in columns.coded or (
            name in (*columns.further, "entry_quarter") and is_text(column)
        ):
            table[name] = pd.Categorical(column.to_numpy())
        elif column.dtype.kind == "f" and not money:
            table[name] = whole_if_possible(column)
    return table.copy()  # consolidated, or pandas warns of fragmentation when a column is added


def _covariate_groups(columns: Columns, windows: Windows) -> dict[str, list[str]]:
    lags = range(1, windows.lags + 1)
    experience = ["experience", "experience_squared"] if columns.age and columns.education else []
    # Age is education plus experience plus 6, so it adds nothing beside them.
    years = [columns.education, *experience] if experience else [columns.age, columns.education]
    groups = {
        "education and experience": [name for name in years if name],
        **{name: [name] for name in columns.further if name not in (columns.age, *years)},
        "employment transitions": ["transition"],
        "recent earnings": [f"{kind}_lag{k}" for kind in ("earnings", "employed") for k in lags],
        "quarter of entry": ["entry_quarter"],
    }
    return {name: group for name, group in groups.items() if group}
