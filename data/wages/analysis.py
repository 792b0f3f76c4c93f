"""From two lists of people and their wage records to one row for each person."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from html import escape
from typing import Any, get_args

import numpy as np
import pandas as pd

from riverside.data.frames import as_pandas
from riverside.data.reading.cells import is_text, whole_if_possible
from riverside.data.reading.columns import as_list
from riverside.data.wages.checks.amounts import apply_top_code, check_amounts, read_top_code
from riverside.data.wages.checks.limits import Findings
from riverside.data.wages.checks.linkage import check_linkage, crowded_ids, linkage_table
from riverside.data.wages.delivery import Delivery, quarter_table, set_aside_table
from riverside.data.wages.flow import Flow, Rule, meets, require_valid_rules
from riverside.data.wages.histories import Windows, history_variables
from riverside.data.wages.ids import IdRule
from riverside.data.wages.linking import Linked, Resent, Wages, link_wages, named_files
from riverside.data.wages.lists.entries import Entries, keep_one_row
from riverside.data.wages.lists.people import Columns, experience, with_categories
from riverside.data.wages.lists.roster import Roster
from riverside.data.wages.prices import deflate, price_factors
from riverside.data.wages.quarters import describe_quarters, quarter_label, quarters_of
from riverside.data.wages.wage_files import Source

TOP_CODED = "Top-coded"


@dataclass(frozen=True, repr=False, eq=False)
class AnalysisSample:
    """What :func:`build_sample` returns. Printing it shows counts, and no person's data.

    Attributes
    ----------
    table : DataFrame
        A row for each person: the lists' columns, ``treated``, ``entry_quarter``, ``experience``
        and ``experience_squared``, ``earnings_lag1`` and ``employed_lag1`` onwards,
        ``transition``, ``pre_earnings``, ``pre_growth``, ``post_earnings`` and
        ``earnings_change``. ``pre_earnings`` is scaled to as many quarters as ``post_earnings``.
    paths : DataFrame
        Earnings, with the index of ``table`` and a column for each quarter since entry (-8 to 8).
        With an exit, the columns from 0 count from it.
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
        With the ``period`` of an effect in words, and how many make a year (``per_year``).
    delivery : Delivery
        The tables ``quarters``, ``linkage`` and ``set_aside``, and any ``cautions``.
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
    delivery: Delivery

    @property
    def covariates(self) -> list[str]:
        """All the columns to adjust for. Pre-program earnings are not among them."""
        return [name for group in self.covariate_groups.values() for name in group]

    def __repr__(self) -> str:
        remarks = (*self.delivery.cautions, *self.notes)
        return "\n\n".join([self.flow.to_string(), self.wage_files.to_string(), *remarks])

    def _repr_html_(self) -> str:
        notes = "".join(f"<p>{escape(note)}</p>" for note in (*self.delivery.cautions, *self.notes))
        return self.flow.to_html() + self.wage_files.to_html() + notes


def build_sample(
    participants: Source,
    comparison: Source,
    wages: Wages,
    columns: Columns | None = None,
    *,
    rules: Mapping[str, Rule] | None = None,
    drop_missing: bool = False,
    keep_missing: bool = False,
    drop_unknown: bool = False,
    windows: Windows | None = None,
    span: tuple[object, object] | None = None,
    prices: pd.Series | Mapping[Any, float] | None = None,
    price_base: object = None,
    ids: IdRule = "auto",
    entries: Entries = "auto",
    resent: Resent = "stop",
    top_code: float | str | None = None,
    accept: Collection[str] = (),
) -> AnalysisSample:
    """Build the analysis table of Mueser, Troske and Gorislavsky (2004), section III.

    Earnings are summed over employers and files and lined up on each person's quarter of entry.
    A quarter without a record is zero if the wage files cover it, and unknown (NaN) if not.
    A fault in the delivery that would change the answer is an error, which says how to go on.

    Parameters
    ----------
    participants, comparison : path or DataFrame
        A row for each entry or service. A person keeps one row of their first quarter, and a
        participant is removed from the comparison list.
    wages : path, DataFrame, WageFile, or a list of them
        Rows of person, quarter and earnings. Files are streamed, and may exceed memory.
    columns : Columns, optional
        The columns' names, and further covariates.
    rules : dict, optional
        Eligibility rules by name, as in ``{"Aged 22 to 64": "22 <= age <= 64"}``. Each is a
        pandas expression, or a function of the table, that is True for those who stay.
    drop_missing : bool
        Remove people who lack a value in a named column, or whose id is a placeholder. Otherwise
        they are an error.
    keep_missing : bool
        Keep those who lack only an age, an education or a further covariate. Their gaps stay in
        the table, for `fill_missing`.
    drop_unknown : bool
        Remove people with an unknown quarter. Otherwise they stay, with NaN; but a partly loaded
        quarter is an error.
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
    entries : {"auto", "first", "eligible"}
        Whether a person enters in their first quarter, or in the first with a row that meets the
        rules. ``"auto"`` takes the first, and stops if that loses many people.
    resent : {"stop", "latest", "sum"}
        What to do about quarters that were delivered twice. With ``"latest"``, a later file or a
        later row replaces the earlier.
    top_code : float or str, optional
        The most that a quarter's earnings count for: an amount, or a percentile like ``"99.9%"``.
    accept : list of {"quarters", "linkage", "ids", "amounts", "codes"}
        Checks whose faults you know to be real features of the records. They become cautions.

    Returns
    -------
    AnalysisSample
    """
    participants, comparison = as_pandas(participants), as_pandas(comparison)
    columns = with_categories(columns or Columns(), participants, comparison)
    windows, rules = _windows(windows, columns), rules or {}
    _require_options(prices, price_base, top_code, resent, entries)
    factors = None if prices is None else price_factors(prices, price_base)
    files, stated = named_files(wages, columns), _parse_span(span)
    findings = Findings(as_list(accept))
    roster = Roster(participants, comparison, columns, ids, findings, drop_missing, keep_missing)
    flow, people, notes = roster.flow, roster.people, roster.notes
    sought = roster.choose_entries(rules, entries)
    rows = people.index[flow.kept]  # a person may still have several
    own = pd.Index(roster.person[sought.index]).get_indexer(roster.person[rows])
    known = _joined(people, _entry_variables(people, sought.iloc[own].set_axis(rows), columns))
    if rules:  # a mistyped rule fails now, and not after the wage files have been read
        nobody = pd.DataFrame(columns=windows.quarters, dtype=float)
        built = history_variables(nobody, pd.Series(dtype=float), windows)
        require_valid_rules(rules, [*known.columns, *built.columns])

    linked = link_wages(sought, files, windows, stated, roster.ids, resent, findings)
    panel = linked.panel
    nominal, changed = _known_earnings(linked, findings, top_code)
    real = nominal if factors is None else deflate(nominal, panel.calendar, factors)
    paths = pd.DataFrame(real[own], rows, pd.Index(windows.quarters, name="quarter"), copy=False)
    history = history_variables(paths, people.loc[rows, columns.employed], windows)
    table = _joined(known, history)

    crowded = rows[crowded_ids(panel)[own]]
    roster.remove_placeholders(crowded, "far more wage records than one worker", "One worker's id")
    for name, rule in rules.items():
        flow.remove(table.index[flow.kept][~meets(rule, name, table[flow.kept])], name)
    notes += keep_one_row(table.loc[rows], roster.person, columns, flow)
    unknown = history.isna().any(axis=1).to_numpy() & flow.kept[rows]
    notes += _settle_unknown(linked, rows[unknown], own[unknown], flow, findings, drop_unknown)

    kept, final = table.index[flow.kept], own[flow.kept[rows]]
    in_sample = np.isin(np.arange(len(sought)), final)
    linkage = linkage_table(panel.treated[final], linked.found[final])
    check_linkage(linkage, findings)
    roster.check_codes()
    check_amounts(panel, nominal, in_sample[:, None] & ~changed[TOP_CODED], findings)
    changed = {reason: cells & in_sample[:, None] for reason, cells in changed.items()}

    unmatched = kept[~linked.found[final]]
    if len(unmatched):
        notes.append(f"No wage record, so no earnings: {flow.count(unmatched)}.")
    if len(roster.repeated):
        notes.append(f"Repeated ids: {len(roster.repeated):,}. Each keeps one entry.")
    if negative := int((nominal < 0).sum()):
        notes.append(
            f"Earnings sum to less than zero in {negative:,} person-quarters. They are kept as "
            "they are, and count as not employed."
        )
    listed = roster.listed()
    return AnalysisSample(
        table=_with_final_types(table.loc[kept], columns),
        paths=paths.loc[kept].reset_index(drop=True),
        covariate_groups=_covariate_groups(columns, windows),
        flow=flow.table(),
        removed=listed[~flow.kept].reset_index(drop=True),
        unmatched=listed.loc[unmatched, [columns.person, "group"]].reset_index(drop=True),
        repeated=roster.repeated,
        wage_files=linked.files,
        notes=(*notes, *linked.notes),
        windows=windows,
        delivery=Delivery(
            quarter_table(linked, nominal > 0, in_sample),
            linkage,
            set_aside_table(flow.table(), linked, changed),
            tuple(findings.cautions),
        ),
    )


def _windows(windows: Windows | None, columns: Columns) -> Windows:
    windows = windows or Windows()
    if windows.after == "exit" and not columns.exit:
        raise ValueError("Windows that run from exit need its column, in Columns(exit=...).")
    return replace(windows, after="exit") if columns.exit else windows


def _require_options(
    prices: object, price_base: object, top_code: float | str | None, resent: str, entries: str
) -> None:
    if prices is None and price_base is not None:
        raise ValueError("price_base applies only together with prices.")
    if top_code is not None:
        read_top_code(top_code)
    for name, value, kind in (("resent", resent, Resent), ("entries", entries, Entries)):
        if value not in (choices := get_args(kind.__value__)):
            raise ValueError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")


def _known_earnings(
    linked: Linked, findings: Findings, top_code: float | str | None
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Earnings (people, quarters) with NaN where unknown; and by reason, the cells changed."""
    calendar, earnings = linked.panel.calendar, linked.panel.earnings()
    short = np.isin(calendar, [] if "quarters" in findings.accepted else list(linked.short))
    earnings[short | ~np.isin(calendar, linked.known)] = np.nan
    capped = np.zeros_like(short) if top_code is None else apply_top_code(earnings, top_code)
    return earnings, {"In a partly loaded quarter": short, TOP_CODED: capped}


def _settle_unknown(
    linked: Linked, rows: pd.Index, people: np.ndarray, flow: Flow, findings: Findings, drop: bool
) -> list[str]:
    """Stop for partly loaded quarters that matter, or remove whom they leave unknown.

    ``rows`` of the lists have an unknown variable, and ``people`` are their places in the panel.
    """
    notes, whole = [], set(linked.known) - set(linked.short)
    coverage = f"The wage files cover {describe_quarters(whole)} in full."
    if linked.short:
        shown = "; ".join(list(linked.short.values())[:3])
        cause = (
            f"{describe_quarters(linked.short)} may be only partly loaded, judging by the "
            f"quarters around and the seasons: {shown}."
        )
        matters = np.isin(linked.panel.calendar[people], list(linked.short)).any()
        if "quarters" in findings.accepted or (matters and not drop):
            remedy = (
                "Get the rest of the records; or choose other quarters with windows= (--pre and "
                "--post); or remove the people who need these with drop_unknown=True."
            )
            findings.fault("quarters", cause, remedy)
        else:
            findings.cautions.append(f"{cause} Earnings there count as unknown.")
            coverage = f"{cause} {coverage}"
    if len(rows):
        fate = "They were removed" if drop else "They stay, with NaN (see drop_unknown)"
        notes.append(f"Unknown earnings: {flow.count(rows)}. {fate}. {coverage}")
    if drop:
        flow.remove(rows, "Earnings known")
    flow.require_both_groups(coverage if len(rows) else "")
    return notes


def _parse_span(span: tuple[object, object] | None) -> range | None:
    if span is None:
        return None
    ends = quarters_of(span, "span") if isinstance(span, tuple | list) and len(span) == 2 else []
    if not ends or ends[0].start >= ends[1].stop:
        raise ValueError(f"span must be a first and a last quarter, not {span!r}.")
    return range(ends[0].start, ends[1].stop)


def _entry_variables(people: pd.DataFrame, dates: pd.DataFrame, columns: Columns) -> pd.DataFrame:
    """``dates`` has the quarter numbers of ``entry`` and ``exit``."""
    built = pd.DataFrame(
        {
            f"{event}_quarter": dates[event].astype("category").cat.rename_categories(quarter_label)
            for event in (("entry", "exit") if columns.exit else ("entry",))
        }
    )
    # A list may hold them as quarters under these very names.
    built = built.drop(columns=[columns.entry, columns.exit], errors="ignore")
    return _joined(built, experience(people, columns))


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
    built = ["experience", "experience_squared"] if columns.age and columns.education else []
    # Age is education plus experience plus 6, so it adds nothing beside them.
    years = [columns.education, *built] if built else [columns.age, columns.education]
    groups = {
        "education and experience": [name for name in years if name],
        **{name: [name] for name in columns.further if name not in (columns.age, *years)},
        "employment transitions": ["transition"],
        "recent earnings": [f"{kind}_lag{k}" for kind in ("earnings", "employed") for k in lags],
        "quarter of entry": ["entry_quarter"],
    }
    return {name: group for name, group in groups.items() if group}
