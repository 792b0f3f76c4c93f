"""Stata, SPSS and SAS hold a date as a count, which only its display format explains."""

import re

import numpy as np
import pandas as pd

# For each program: where its counts start, and the unit under each family of formats.
_STATA = ("1960-01-01", {"D": r"%-?t?d", "ms": r"%-?t[cC]"})
_SPSS = ("1582-10-14", {"s": r"([AEJS]?DATE|DATETIME|YMDHMS|QYR|MOYR|WKYR)[\d.]*$"})
_SAS = (
    "1960-01-01",
    {
        "s": r"DATETIME|DATEAMPM|MDYAMPM|DT[A-Z]|NLDATM|[A-Z]{3}DFDT|(B|E|IS)8601(D[NTXZ]|LX)",
        "D": r"DATE|DAY|DDMMYY|DOWNAME|H(EB)?DATE|JUL|MINGUO|MMDDYY|MMYY|MON(NAME|TH|YY)|NENGO"
        r"|NLDATE|PDJUL|QTR|WEEK|WORDDAT|YEAR|YY|[A-Z]{3}DF(D[DENW]|M[NY]|W)|(B|E|IS)8601DA",
    },
)
_CALENDARS = {".dta": _STATA, ".sas7bdat": _SAS, ".xpt": _SAS}
_CALENDARS |= dict.fromkeys([".sav", ".zsav", ".por"], _SPSS)
_SECONDS = {"D": 86_400, "s": 1, "ms": 1e-3}
_STATA_MONTHS = {"m": 1, "q": 3, "h": 6}


def as_dates(counts: pd.Series, kind: str, style: str) -> pd.Series:
    """A numeric column as dates if its display ``style`` is a date's, and otherwise unchanged.

    ``kind`` is the file's extension. A week, month, quarter or half-year becomes its first day.
    """
    if counts.dtype.kind not in "iuf":
        return counts
    origin, units = _CALENDARS[kind]
    if period := re.match(r"%-?t([wmqh])", style):
        dates = _stata_periods(counts.to_numpy(dtype=float), period[1])
    elif unit := next((unit for unit, family in units.items() if re.match(family, style)), None):
        dates = after(origin, _SECONDS[unit] * counts.to_numpy(dtype=float))
    else:
        return counts
    return pd.Series(dates, counts.index, name=counts.name)


def after(origin: str, seconds: np.ndarray) -> np.ndarray:
    """The times so many seconds after a day, to the second."""
    return np.datetime64(origin, "s") + np.floor(seconds.round(3)).astype("timedelta64[s]")


def _stata_periods(counts: np.ndarray, period: str) -> np.ndarray:
    # Stata's year has 52 weeks, and the first starts on 1 January.
    years, weeks = np.divmod(counts, 52)
    months, days = (12 * years, 7 * weeks) if period == "w" else (_STATA_MONTHS[period] * counts, 0)
    first = (np.datetime64("1960-01") + months.astype("timedelta64[M]")).astype("datetime64[s]")
    return first + np.asarray(days).astype("timedelta64[D]")
