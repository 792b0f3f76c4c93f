"""Which quarters the wage files cover, so that no record means no earnings."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np
import pandas as pd

from riverside.data.wages.checks import limits
from riverside.data.wages.flow import LISTS
from riverside.data.wages.panel import Panel
from riverside.data.wages.quarters import quarter_label

_OTHER_YEARS = (-12, -8, -4, 4, 8, 12)  # quarters away


def covered_quarters(rows: pd.Series) -> list[int]:
    """The quarters that a file covers, from its count of rows by quarter number.

    That is its first to its last, less any so empty that its records cannot have been delivered:
    one mistyped year must not turn the years up to it into zeros.
    """
    if rows.empty:
        return []
    span = rows.reindex(range(rows.index.min(), rows.index.max() + 1), fill_value=0)
    return list(span.index[span >= int(_usual_rows(rows) * limits.STRAYS)])


def known_quarters(files: Iterable[pd.Series]) -> list[int]:
    """The quarters in which the lack of a record means no earnings.

    Files that follow one another add up. Files that run side by side, as two states' do, must all
    cover a quarter, unless one is too small to show where it starts and ends.
    """
    files = [rows for rows in files if len(rows)]
    files_covering = pd.Series([q for rows in files for q in covered_quarters(rows)]).value_counts()
    telling = [rows for rows in files if _usual_rows(rows) * limits.STRAYS >= 1]
    large = [q for rows in telling for q in covered_quarters(rows)]
    needed = pd.Series(large).value_counts().max() if large else 1
    return sorted(files_covering.index[files_covering >= needed])


def partly_loaded(
    panel: Panel, rows: list[pd.Series], known: set[int], extract: bool, since: range
) -> dict[int, str]:
    """The known quarters that lack records, each with what shows it.

    ``rows`` counts each file's rows by quarter, and ``since`` numbers the panel's columns. An
    ``extract`` holds mostly listed people, so that its rows may rise and fall with their windows.
    """
    total = pd.concat(rows, axis=1).sum(axis=1).sort_index()
    followed = panel.by_quarter(np.array(True))
    followed = followed[(followed > 0) & followed.index.isin(list(known))]
    found = _short_among_listed(panel, followed, since)
    series = {"the wage files" if len(rows) > 1 else next(iter(panel.files)): (total, None)}
    for number, (name, own) in enumerate(zip(panel.files, rows, strict=True)):
        if len(rows) > 1 and len(own) > 4 and own.sum() >= limits.SMALL_FILE * total.sum():
            series[name] = (own, number)  # type: ignore[assignment]
    for name, (counts, file) in series.items():
        if not (covered := covered_quarters(counts)):
            continue
        inside = [q for q in range(covered[0], covered[-1] + 1) if q in covered or q in known]
        counts = counts.reindex(inside, fill_value=0)
        short = short_quarters(counts, limits.PARTLY_LOADED, among=followed.index)
        if short.empty:
            continue
        cells = panel.records["cell"][(panel.records["file"] == file) | (file is None)]
        common = followed.index.intersection(counts.index)
        workers = panel.by_quarter(panel.count(cells) > 0)[common]
        # Rows also vary with second jobs and how often pay is reported. People with a record don't.
        fewer = short_quarters(workers, np.sqrt(limits.PARTLY_LOADED), exposure=followed[common])
        usual = followed * (workers / followed).median()
        others, full = total.sub(counts, fill_value=0), counts.index.difference(short.index)
        for quarter, share in short.items():
            shown = quarter in fewer or (not extract and usual[quarter] < limits.FEW_WORKERS)
            # A quarter may be split between the file that ends in it and the one that begins.
            nearest = full[np.abs(full - quarter).argmin()]
            made_up = others[quarter] - others[nearest] > counts[nearest] * (1 - share) / 2
            if shown and not made_up:
                text = f"has {share:.0%} of the rows expected in {name}"
                found[quarter] = f"{quarter_label(quarter)} {text}"
    return dict(sorted(found.items()))


def short_quarters(
    counts: pd.Series,
    least: float,
    exposure: pd.Series | None = None,
    among: pd.Index | None = None,
) -> pd.Series:
    """The quarters with under ``least`` of their expected count, and the share that each has.

    Each step from one quarter to the next is held against the same step in other years, which
    allows for seasons and growth. A fall marks the quarters after it until the count recovers, and
    a rise those before it. Only steps ``among`` some quarters are judged.
    """
    size = pd.Series(1.0, counts.index) if exposure is None else exposure
    level = np.log((counts + 0.5) / size).to_dict()
    quarters = counts.index if among is None else counts.index.intersection(among)
    limit, surprises, sure = -np.log(least), [], []
    for a, b in pairwise(quarters):
        years = [level[b + k] - level[a + k] for k in _OTHER_YEARS if {a + k, b + k} <= set(level)]
        step = level[b] - level[a]
        surprises.append(step - (np.median(years) if years else 0))
        high = min(size[a], size[b]) * np.exp(max(level[a], level[b]))
        # A fault in other years must not make an even step look like one.
        moved = step * np.sign(surprises[-1]) > limit / 3
        sure.append(moved and limits.clearly_fewer(high * np.exp(-abs(surprises[-1])), high))
    surprise, clear = np.array(surprises), np.array(sure, dtype=bool)
    falls = clear & (surprise < -limit)
    rises = clear & (surprise - np.r_[surprise[1:], 0].clip(0) > limit)  # not a spell of growth
    peaks = np.flatnonzero(rises[:-1] & falls[1:])  # one busy quarter leaves the others whole
    rises[peaks], falls[peaks + 1] = False, False

    height = np.r_[0, surprise.cumsum()]
    shares: dict[int, float] = {}
    runs = [(i, range(i + 1, len(height))) for i in np.flatnonzero(falls)]
    runs += [(i + 1, range(i, -1, -1)) for i in np.flatnonzero(rises)]
    for whole, run in runs:
        for j in run:
            if height[j] - height[whole] > -limit / 2:
                break
            shares.setdefault(quarters[j], np.exp(height[j] - height[whole]))
    return pd.Series(shares, dtype=float).sort_index()


def _short_among_listed(panel: Panel, followed: pd.Series, since: range) -> dict[int, str]:
    """Quarters in which listed people's pay falls away, or one group's while the other's does not.

    The file may have all its rows there, but with ids of another kind or amounts of zero.
    """
    quarters, away = followed.index, ~np.isin(since, limits.NEAR_ENTRY)
    paid = panel.count(panel.records["cell"][panel.records["amount"] != 0]) > 0
    fewer = short_quarters(panel.by_quarter(paid)[quarters], limits.LISTED_LOADED, followed)
    found = {
        quarter: f"{quarter_label(quarter)} has pay for {share:.0%} of the listed people expected"
        for quarter, share in fewer.items()
    }
    seen, expected = {}, {}
    for treated in LISTS:
        cells = (panel.treated == treated)[:, None] & away
        members = panel.by_quarter(cells)[quarters]
        seen[treated] = panel.by_quarter(cells & paid)[quarters]
        expected[treated] = members * (seen[treated] / members).median()
    for treated, group in LISTS.items():
        due = expected[treated] * (seen[1 - treated] / expected[1 - treated]).clip(upper=1)
        short = limits.clearly_fewer(seen[treated], due)
        for quarter in quarters[short & (seen[treated] < limits.GROUP_LOADED * due)]:
            text = f"has {seen[treated][quarter] / due[quarter]:.0%} of the records expected"
            found[quarter] = f"{quarter_label(quarter)} {text} for the {group} list"
    return found


def _usual_rows(rows: pd.Series) -> int:
    """The size of the quarter in which the median row lies, which strays cannot move."""
    ordered = np.sort(rows.to_numpy())
    return int(ordered[np.searchsorted(ordered.cumsum(), ordered.sum() / 2)])
