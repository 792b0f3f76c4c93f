"""How a report words a study's columns, and the amounts in them."""

import unicodedata
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace

import pandas as pd

from riverside.data.checks import examples
from riverside.reports.page.export import amount_format

type Amount = Callable[[float], str]


@dataclass(frozen=True)
class Unit:
    """What stands ``before`` a number and ``after`` it, once it is multiplied by ``scale``."""

    before: str = ""
    after: str = ""
    scale: float = 1

    def amount(self, table: pd.DataFrame | pd.Series) -> Amount:
        """Numbers rounded to suit a table of effects, or a row of one, with any currency sign."""
        table = table.to_frame().T if isinstance(table, pd.Series) else table
        figures = table.filter(["effect", "std_error", "sd", "lower", "upper"]).astype(float)
        rounded = amount_format(self.scale * figures)

        def amount(value: float) -> str:
            text = rounded(self.scale * value)
            return f"{'-' * text.startswith('-')}{self.before}{text.removeprefix('-')}"

        return amount


@dataclass(frozen=True)
class Labels:
    """The words in which a report speaks of a study's columns.

    Parameters
    ----------
    names : dict, optional
        By column, as each would stand in a sentence. The treatment's names the program. A key such
        as ``"female:1"`` names one value of a column of groups, arms or periods.
    units : dict, optional
        By outcome. A currency sign goes before the amount, and the rest after it. ``"share"`` is
        for an outcome from 0 to 1 and ``"%"`` for one from 0 to 100; both give percentage points.
        A yes/no outcome is a share unless you say otherwise.
    title : str, optional
        Without one, the page is headed by its finding.

    Examples
    --------
    >>> labels = Labels({"t": "Training", "y": "earnings"}, {"y": "$ over 30 months"})
    """

    names: Mapping[str, str] = field(default_factory=dict)
    units: Mapping[str, str] = field(default_factory=dict)
    title: str | None = None

    def name(self, column: Hashable) -> str:
        """In a sentence."""
        return self.names.get(str(column), quoted(column))

    def heading(self, column: Hashable, first: bool = True) -> str:
        """In a table or a plot, with any unit. Its ``first`` word has a capital."""
        text = self.names.get(str(column), str(column))
        text = capital(text) if first and str(column) in self.names else text
        return f"{text} ({self.units[str(column)]})" if str(column) in self.units else text

    def value(self, column: Hashable, value: Hashable) -> str | None:
        return self.names.get(f"{column}:{value}")

    def program(self, treatment: str, column: bool = True) -> str:
        """In a sentence. Without a label it may cite its ``column``."""
        return self.names.get(treatment, f"the program{f' ({quoted(treatment)})' * column}")

    def unit(self, outcome: Hashable) -> Unit:
        first, _, rest = (text := self.units.get(str(outcome), "").strip()).partition(" ")
        if first in ("share", "%"):
            return Unit("", f" percentage points {rest}".rstrip(), 100 if first == "share" else 1)
        if any(unicodedata.category(char) == "Sc" for char in first):
            return Unit(first, f" {rest}".rstrip())
        return Unit("", f" {text}".rstrip())

    def with_shares(self, table: pd.DataFrame, outcomes: Iterable[str]) -> "Labels":
        """With a unit for each of these that is yes or no."""
        shares = [y for y in outcomes if y in table and table[y].dropna().isin([0, 1]).all()]
        return replace(self, units={**dict.fromkeys(shares, "share"), **self.units})

    def require_known(self, columns: Iterable[Hashable]) -> None:
        """Refuse a label or a unit for what is no column, since it would silently do nothing."""
        known = list(map(str, columns))
        for kind, keys in (("label", self.names), ("unit", self.units)):
            for key in keys:
                if not any(key == name or key.startswith(f"{name}:") for name in known):
                    raise ValueError(
                        f"There is a {kind} for {key!r}, which is not among the columns used: "
                        f"{examples(known, 20)}."
                    )


NO_LABELS = Labels()


def quoted(name: Hashable) -> str:
    """A column's or a site's name inside a sentence."""
    return f"“{name}”"


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def listed(words: Iterable[str], most: int = 6) -> str:
    """With commas and a last "and"."""
    words = list(words)
    if len(words) > most:
        words = [*words[: most - 1], f"{len(words) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
