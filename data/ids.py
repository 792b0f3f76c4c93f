"""When two ids are the same person.

Spaces, the hyphens of a Social Security number and a spreadsheet's ``.0`` never matter: taking
them off gives an id's *spelling*. Leading zeros and letter case usually do not either, since
files lose them on the way: taking those off too gives its *key*.
"""

from typing import Literal

import pandas as pd

from riverside.data.sql import evaluate

type IdRule = Literal["auto", "exact", "loose"]


def spelling_sql(text: str) -> str:
    """SQL for the spelling of the id in the SQL expression ``text``."""
    ssn = rf"regexp_replace(trim({text}), '^(\d{{3}})[- ](\d\d)[- ](\d{{4}})$', '\1\2\3')"
    tidy = rf"nullif(regexp_replace({ssn}, '^(\d+)\.0+$', '\1'), '')"
    marked = " OR ".join(f"contains({text}, '{mark}')" for mark in "-. ")
    return f"if({marked}, {tidy}, nullif({text}, ''))"


def key_sql(spelling: str, exact: bool) -> str:
    """SQL for what is compared, from SQL for a spelling."""
    return spelling if exact else f"upper(ltrim({spelling}, '0'))"


def identify(ids: pd.Series, treated: pd.Series, rule: IdRule) -> tuple[pd.DataFrame, bool]:
    """Each listed id's ``spelling`` and ``key``, and whether ids are compared exactly."""
    if rule not in ("auto", "exact", "loose"):
        raise ValueError(f"ids must be 'auto', 'exact' or 'loose', not {rule!r}.")
    rounded = ids[ids.str.fullmatch(r"\d(?:[.,]\d+)?[eE]\+\d+")]
    if len(rounded):
        raise ValueError(
            f"Column {ids.name!r} has ids such as {rounded.iloc[0]!r}, which a spreadsheet has "
            "rounded. Export the list again with its ids as text."
        )
    spelling = evaluate(spelling_sql("cell"), ids)
    key = evaluate(key_sql("cell", exact=False), spelling)
    found = pd.DataFrame({"spelling": spelling, "key": key, "treated": treated})
    # A list that holds both 007 and 7 shows that the zeros matter.
    shared = found[key.duplicated(keep=False)].dropna().drop_duplicates()
    exact = rule == "exact" or (rule == "auto" and shared.duplicated(["key", "treated"]).any())
    return (found.assign(key=spelling) if exact else found), bool(exact)


def require_one_reading(pairs: pd.DataFrame, file: str) -> None:
    """Refuse a wage file in which an id spelled otherwise may be somebody else's.

    ``pairs`` has a row for each ``person`` and way of spelling them: ``spelling`` in their list,
    ``written`` in the file, and ``treated``.
    """
    other = pairs[pairs["written"] != pairs["spelling"]]
    if other.empty:
        return
    # A file that keeps the list's zeros for some people has not simply lost them.
    kept = pairs[(pairs["written"] == pairs["spelling"]) & pairs["spelling"].str.startswith("0")]
    resized = other["written"].str.len() != other["spelling"].str.len()
    twice = pairs["person"].duplicated(keep=False)[other.index]
    unsure = other[twice | (resized & other["treated"].isin(kept["treated"]))]
    if len(unsure):
        written, listed = unsure.iloc[0][["written", "spelling"]]
        raise ValueError(
            f"{file} has the id {written!r}, which may or may not be the listed {listed!r}: "
            "elsewhere it spells ids as the list does. Pass ids='loose' if such ids are one "
            "person, or ids='exact' if they are two."
        )
