"""When two ids are the same person.

Spaces, the hyphens of a Social Security number and a spreadsheet's ``.0`` and thousands marks never
matter: taking them off gives an id's *spelling*. Leading zeros and letter case usually do not
either, since files lose them on the way: taking those off too gives its *key*.
"""

from contextlib import suppress
from typing import Literal

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from riverside.data.checks import place
from riverside.data.reading.text import holds_any, missing_where
from riverside.data.wages.quarters import Where

type IdRule = Literal["auto", "exact", "loose"]


def spellings(ids: pa.Array) -> pa.Array:
    """The spelling of each id, which is null if it is blank."""
    if pa.types.is_floating(ids.type):  # as from Stata or SAS; Arrow would write 1e+10
        with suppress(pa.ArrowInvalid):
            ids = ids.cast(pa.int64())
    text = ids.cast(pa.string())
    if pc.all(pc.ascii_is_alnum(text)).as_py():  # as in most files, which are spared the patterns
        return text
    if not pc.all(pc.string_is_ascii(text)).as_py():  # full-width digits, and no-break spaces
        text = pc.utf8_normalize(text, "NFKC")
    if holds_any(text, " \t"):
        text = pc.utf8_trim_whitespace(text)
    if holds_any(text, "- "):
        ssn = pc.match_substring_regex(text, r"^\d{3}[- ]\d\d[- ]\d{4}$")
        bare = pc.replace_substring(pc.replace_substring(text, "-", ""), " ", "")
        text = pc.if_else(ssn, bare, text)
    if holds_any(text, ",. "):
        grouped = pc.match_substring_regex(text, r"^[1-9]\d?\d?((,\d{3})+|([. ]\d{3}){2,})$")
        text = pc.if_else(grouped, pc.replace_substring_regex(text, r"\D", ""), text)
        text = pc.replace_substring_regex(text, r"^(\d+)\.0+$", r"\1")
    return missing_where(text, pc.equal(pc.binary_length(text), 0))


def keys(spelled: pa.Array, exact: bool) -> pa.Array:
    """What is compared, from the ids' spellings."""
    return spelled if exact else pc.ascii_upper(pc.ascii_ltrim(spelled, "0"))


def require_whole_ids(ids: pd.Series) -> None:
    """Refuse ids that a spreadsheet has turned into powers of ten."""
    rounded = ids.str.fullmatch(r"\d(?:[.,]\d+)?[eE]\+\d+").to_numpy()
    if rounded.any():
        raise ValueError(
            f"Column {ids.name!r} has ids that a spreadsheet has rounded, the first in "
            f"{place(rounded.argmax())}. Export the list again with its ids as text."
        )


def identify(ids: pd.Series, treated: pd.Series, rule: IdRule) -> tuple[pd.DataFrame, bool]:
    """Each listed id's ``spelling`` and ``key``, and whether ids are compared exactly."""
    if rule not in ("auto", "exact", "loose"):
        raise ValueError(f"ids must be 'auto', 'exact' or 'loose', not {rule!r}.")
    spelled = spellings(pa.table({"id": ids})["id"].combine_chunks())
    spelling, key = spelled.to_pandas(), keys(spelled, exact=False).to_pandas()
    found = pd.DataFrame({"spelling": spelling, "key": key, "treated": treated})
    # A list that holds both 007 and 7 shows that the zeros matter.
    shared = found[key.duplicated(keep=False)].dropna().drop_duplicates()
    exact = rule == "exact" or (rule == "auto" and shared.duplicated(["key", "treated"]).any())
    return (found.assign(key=spelling) if exact else found), bool(exact)


def require_unambiguous_ids(pairs: pd.DataFrame, column: str | None, where: Where) -> None:
    """Refuse a wage file in which an id spelled otherwise may be somebody else's.

    ``pairs`` has a row for each ``person`` and way of spelling them: ``spelling`` in their list,
    ``written`` in the file, its first ``row`` there, and ``treated``.
    """
    other = pairs[pairs["written"] != pairs["spelling"]]
    # A file that keeps the list's zeros for some people has not simply lost them.
    kept = pairs[(pairs["written"] == pairs["spelling"]) & pairs["spelling"].str.startswith("0")]
    resized = other["written"].str.len() != other["spelling"].str.len()
    twice = pairs["person"].duplicated(keep=False)[other.index]
    unsure = other[twice | (resized & other["treated"].isin(kept["treated"]))]
    if len(unsure):
        raise ValueError(
            f"Column {column!r} has an id in {where(unsure['row'].min())} that may or may not be a "
            "listed one: it differs in leading zeros or letter case, while elsewhere the file "
            "spells ids as the list does. Pass ids='loose' if such ids are one person, or "
            "ids='exact' if they are two (--ids on the command line)."
        )
