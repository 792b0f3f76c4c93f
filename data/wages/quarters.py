"""Quarters and dates in their usual spellings."""

import datetime
import re
from collections.abc import Callable, Collection, Iterable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from riverside.data.checks import place
from riverside.data.reading.cells import as_text, without_markers

type Where = Callable[[int], str]  # a position among some rows, in words
type _Fields = dict[str, dict[str, int]]  # by value, the numbers in it

_YEAR = r"(?P<y>19\d\d|20\d\d)"
_ANY_YEAR = r"'?(?P<y>19\d\d|20\d\d|\d\d)"
_GAP = r"[-/.:,_ ]*"
_SEPARATOR = r"[-/. ]+"
_Q = r"(?:q|qtr|quarter)"
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = rf"(?P<name>{'|'.join(_MONTHS)})[a-z]*"
_DAY = r"(?P<d>\d\d?)(?:st|nd|rd|th)?"
_TIME = r"[t :,]+\d\d?:\d\d(?::\d\d(?:\.\d+)?)? ?(?:[ap]m)? ?(?:z|utc|[+-]\d\d(?::?\d\d)?)?$"

# Groups: y(ear), q(uarter), m(onth) or its name, d(ay). The rest need the whole column to read:
# "a" and "b" are a day and a month in either order, and "part" is a quarter or a month.
_SPELLINGS = [
    re.compile(pattern)
    for pattern in (
        rf"{_ANY_YEAR}{_GAP}{_Q}{_GAP}0?(?P<q>[1-4])",  # 1995Q3
        rf"{_Q}{_GAP}(?P<q>[1-4]){_GAP}{_ANY_YEAR}",  # Q3 1995
        rf"(?P<q>[1-4])(?:st|nd|rd|th)? ?{_Q}{_GAP}{_ANY_YEAR}",  # 3Q95
        rf"{_YEAR}(?P<q>[1-4])(?:\.0+)?",  # 19953
        rf"{_YEAR}\.(?P<fraction>00?|25|50?|75)",  # 1995.5
        rf"{_YEAR}[-/.:,_ ]+(?P<part>\d\d?)",  # 1995-3
        rf"{_YEAR}(?P<part>\d\d)",  # 199503
        rf"(?P<part>\d\d?){_SEPARATOR}{_YEAR}",  # 3/1995
        rf"{_YEAR}m(?P<m>\d\d?)",  # 1995m7
        rf"{_YEAR}{_SEPARATOR}(?P<m>\d\d?){_SEPARATOR}(?P<d>\d\d?)",  # 1995-07-15
        rf"{_YEAR}(?P<m>\d\d)(?P<d>\d\d)(?:\.0+)?",  # 19950715
        rf"(?P<a>\d\d?){_SEPARATOR}(?P<b>\d\d?){_SEPARATOR}{_ANY_YEAR}",  # 7/15/95
        rf"{_DAY}{_GAP}{_MONTH}{_GAP}{_ANY_YEAR}",  # 15JUL1995
        rf"(?:[a-z]+day, )?{_MONTH}{_GAP}{_DAY}[, ]+{_ANY_YEAR}",  # July 15, 1995
        rf"{_YEAR}{_GAP}{_MONTH}(?:{_GAP}{_DAY})?",  # 1995-Jul-15
        rf"{_MONTH}{_GAP}{_ANY_YEAR}",  # Jul-95
    )
]


_STATE_IT = (
    "state their format, such as MMYYYY, YYYYQQ or MMDDYYYY: Columns(quarter_format=...) or "
    "--quarter-format for wage files, and Columns(date_format=...) or --date-format for lists."
)
_TOKENS = {
    "YYYY": _YEAR,
    "YY": r"(?P<y>\d\d)",
    "MM": r"(?P<m>\d\d)",
    "DD": r"(?P<d>\d\d)",
    "QQ": r"[0q](?P<q>[1-4])",
    "Q": r"(?P<q>[1-4])",
}


def format_pattern(spelling: str) -> re.Pattern[str]:
    """The pattern for a stated spelling, such as ``MMYYYY``."""
    parts = re.findall(rf"{'|'.join(_TOKENS)}|.", str(spelling).upper())
    letters = sorted(part[0] for part in parts if part.isalnum())
    known = all(part in _TOKENS or not part.isalnum() for part in parts)
    if not known or "".join(letters) not in ("QY", "MY", "DMY"):
        raise ValueError(
            f"{spelling!r} is no format of a date. Build one from YYYY or YY, and Q, QQ, MM or MM "
            "with DD: 201903 is YYYYQQ if it means the third quarter, and YYYYMM if March."
        )
    return re.compile("".join(_TOKENS.get(part, re.escape(part)) for part in parts))


def parse_dates(
    column: pd.Series,
    day_first: bool | None = None,
    strict: bool = True,
    spelling: str | None = None,
    where: Where = place,
) -> pd.Series:
    """Dates from any usual spelling of a day, a month or a quarter; a period gives its first day.

    Parameters
    ----------
    column : Series
        Text, numbers, dates or periods. Missing values stay missing.
    day_first : bool, optional
        Whether 3/4/1995 is in April. Needed only if no date in the column settles it.
    strict : bool
        Refuse a value that is no date. Otherwise it becomes missing.
    spelling : str, optional
        How every value is written, such as ``MMYYYY``.
    where : callable
        Names a position in the column, for a message.
    """
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.start_time
    if column.dtype.kind == "M":
        return column.dt.tz_localize(None).astype("datetime64[s]")
    rows, distinct = pd.factorize(column, use_na_sentinel=False)
    text = without_markers(as_text(pd.Series(distinct)))
    codes, values = pd.factorize(text.str.lower().str.replace(_TIME, "", regex=True))

    def at(value: str) -> str:
        return where(int((codes[rows] == values.get_loc(value)).argmax()))

    if spelling:
        # Stored as a number, 032019 loses its first zero and may gain a decimal point.
        stated = [format_pattern(spelling)]
        fields = {v: _fields(re.sub(r"\.0$", "", v).zfill(len(spelling)), stated) for v in values}
    else:
        fields = {value: _fields(value, _SPELLINGS) for value in values}
    _settle_fractions(fields, column.name, at)
    _settle_day_and_month(fields, column.name, at, day_first)
    _settle_quarter_or_month(fields, column.name, at)
    dates = np.array([*map(_date, fields.values()), None], dtype="datetime64[s]")[codes]
    unread = np.isnat(dates) & (codes >= 0)
    if strict and unread.any():
        first = int(unread[rows].argmax())
        raise not_dates(column.name, text[rows[first]], where(first), spelling)
    return pd.Series(dates[rows], column.index, name=column.name)


def not_dates(name: object, value: str, where: str, spelling: str | None) -> ValueError:
    """The error for a value that spells no date."""
    advice = f"Write them like 1995-07-15 or 1995Q3, or {_STATE_IT}"
    if spelling:
        advice = f"The stated format is {spelling}."
    elif re.fullmatch(r"\d{3}|\d{5}(\.\d+)?", value):
        advice = (
            "A bare count is ambiguous, as Excel, SAS and Stata count from different days. "
            + advice
        )
    return ValueError(
        f"Column {name!r} must hold dates or quarters, but {where} has none. {advice}"
    )


def quarter_numbers(dates: pd.Series) -> NDArray[np.float64]:
    """Each date's quarter, counted from 1970Q1 as pandas does, with NaN for a missing date."""
    return np.array(4 * (dates.dt.year - 1970) + dates.dt.quarter - 1, dtype=float)


def quarters_of(periods: Iterable[object], name: str) -> list[range]:
    """The quarter numbers in each of some years, quarters or dates."""
    text = as_text(pd.Series(list(periods), dtype=object, name=name))
    if text.isna().any():
        raise ValueError(f"{name} has a missing date.")
    years = text.str.fullmatch(r"\d{4}")
    dates = parse_dates(text.mask(years, text + "Q1"), where=lambda row: repr(text[row]))
    starts = quarter_numbers(dates).astype(int)
    return [range(q, q + (4 if year else 1)) for q, year in zip(starts, years, strict=True)]


def quarter_label(number: float) -> str:
    """A quarter's number as text, such as ``1995Q3``."""
    years, quarter = divmod(int(number), 4)
    return f"{1970 + years}Q{quarter + 1}"


def describe_quarters(numbers: Collection[int]) -> str:
    """Quarters as runs, such as ``1992Q3 to 1993Q4, 1995Q1``."""
    ordered = np.unique(list(numbers))
    runs = np.split(ordered, np.flatnonzero(np.diff(ordered) > 1) + 1) if len(ordered) else []
    ends = [dict.fromkeys(map(quarter_label, run[[0, -1]])) for run in runs]
    return ", ".join(" to ".join(pair) for pair in ends) or "no quarter"


def _fields(value: str, patterns: list[re.Pattern[str]]) -> dict[str, int]:
    """The numbers in one spelling, under the names of the pattern's groups."""
    match = next(filter(None, (pattern.fullmatch(value) for pattern in patterns)), None)
    if match is None:
        return {}
    found = match.groupdict()
    fields = {key: int(text) for key, text in found.items() if text and text.isdigit()}
    if "name" in found:
        fields["m"] = _MONTHS.index(found["name"]) + 1
    if "fraction" in found:
        fields["q"] = int(4 * float(f".{found['fraction']}")) + 1
    if fields["y"] < 100:
        fields["y"] += 1900 if fields["y"] >= 69 else 2000  # as POSIX reads two digits
    return fields


def _settle_fractions(fields: _Fields, name: object, at: Callable[[str], str]) -> None:
    """In R's 1995, 1995.25, 1995.5 and 1995.75, a bare year is its first quarter."""
    fractions = [value for value, f in fields.items() if "fraction" in f]
    others = [value for value, f in fields.items() if "part" in f]
    if fractions and others:
        raise ValueError(
            f"Column {name!r} does not count quarters the same way in {at(fractions[0])} and "
            f"in {at(others[0])}. Write them like 1995Q3."
        )
    for value in fields:
        if fractions and re.fullmatch(_YEAR, value):
            fields[value] = {"y": int(value), "q": 1}


def _settle_day_and_month(
    fields: _Fields, name: object, at: Callable[[str], str], day_first: bool | None
) -> None:
    undecided = {value: f for value, f in fields.items() if "a" in f}
    if day_first is None:
        day_leads = [value for value, f in undecided.items() if f["a"] > 12 >= f["b"]]
        month_leads = [value for value, f in undecided.items() if f["b"] > 12 >= f["a"]]
        if day_leads and month_leads:
            raise ValueError(
                f"Column {name!r} has dates with the day first, as in {at(day_leads[0])}, and "
                f"with the month first, as in {at(month_leads[0])}. Write them all one way."
            )
        pairs = {(f["a"], f["b"]) for f in undecided.values()}
        starts = {(1, 1), (1, 4), (1, 7), (1, 10)}  # quarters, named for their first day
        dotted = all("." in value for value in undecided)
        day_first = not month_leads and (bool(day_leads) or pairs == starts or dotted)
        settled = day_first or month_leads or {(b, a) for a, b in pairs} == starts
        unsure = [value for value, f in undecided.items() if (f["a"] - 1) // 3 != (f["b"] - 1) // 3]
        if unsure and not settled:
            raise ValueError(
                f"Column {name!r} has dates that read both ways, as in {at(unsure[0])}, and none "
                "that shows whether the day or the month comes first. Set day_first to True or "
                "False (--day-first or --month-first on the command line)."
            )
    for f in undecided.values():
        f["d"], f["m"] = (f["a"], f["b"]) if day_first else (f["b"], f["a"])


def _settle_quarter_or_month(fields: _Fields, name: object, at: Callable[[str], str]) -> None:
    undecided = {value: f for value, f in fields.items() if "part" in f}
    parts = {f["part"] for f in undecided.values()}
    months = any(5 <= part <= 12 for part in parts)
    # 1995-3 is how quarters are written, but 1995-03 is also March.
    padded = [value for value in undecided if re.search(r"^0[2-4]|^\d{4}\D*0[2-4]$", value)]
    if padded and not months and len(parts) < 4:
        raise ValueError(
            f"Column {name!r} may hold a quarter or a month in {at(padded[0])}. Write it like "
            f"1995Q3 or 1995-03-01, or {_STATE_IT}"
        )
    if months and parts >= {1, 2, 3, 4} and len(parts) == 5:
        stray = next(value for value, f in undecided.items() if f["part"] > 4)
        raise ValueError(f"Column {name!r} holds quarters 1 to 4, but a higher one in {at(stray)}.")
    for f in undecided.values():
        f["m" if months else "q"] = f["part"]


def _date(fields: dict[str, int]) -> datetime.date | None:
    try:
        month = fields["m"] if "m" in fields else 3 * fields["q"] - 2
        return datetime.date(fields["y"], month, fields.get("d", 1))
    except (KeyError, ValueError):
        return None
