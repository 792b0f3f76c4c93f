"""What a report is made of: sections, with their tables, figures, sentences and verdicts."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import pandas as pd

from riverside.reports.page.disclosure import Disclosure, Where
from riverside.reports.page.export import grid, rounded
from riverside.reports.page.figures import Figure, Picture

type Headings = Mapping[str | tuple[str, str], str]

MARK = "*"  # in a cell that is withheld
INTERVAL: Headings = {"effect": "Effect", ("lower", "upper"): "95% interval"}


@dataclass(frozen=True)
class Verdict:
    """The result of one check."""

    status: Literal["passed", "caution", "failed"]
    text: str
    group: Hashable = None  # the one group that it is about, if it is not about all


@dataclass(frozen=True)
class Table:
    """Unrounded numbers, and the columns of them to show. A pair of columns is an interval."""

    name: str
    caption: str
    numbers: pd.DataFrame
    headings: Headings | None = None
    where: Where | None = None
    rows: pd.Index | None = None  # for the reader, in place of the index
    withheld: pd.DataFrame | None = None  # which cells, once it is screened

    def screened(self, disclosure: Disclosure) -> "Table":
        hidden = disclosure.hidden(self.numbers, self.where)
        table = replace(self, numbers=disclosure.screen(self.numbers, self.where), withheld=hidden)
        marked = hidden.any(axis=None) and (table.shown == MARK).any(axis=None)
        return replace(table, caption=f"{self.caption} {MARK} Withheld.") if marked else table

    @property
    def text(self) -> pd.DataFrame:
        text = rounded(self.numbers)
        return text if self.withheld is None else text.mask(self.withheld.to_numpy(), MARK)

    @property
    def shown(self) -> pd.DataFrame:
        text = self.text if self.rows is None else self.text.set_axis(self.rows)
        text = text.rename_axis(index=lambda n: n and n[0].upper() + n[1:])
        if self.headings is None:
            return text
        columns = {}
        for source, heading in self.headings.items():
            if isinstance(source, tuple):
                lower, upper = (text[name] for name in source)
                both = np.where(lower.isin(["", MARK]), lower, lower + " to " + upper)
                columns[heading] = np.where(both == "-inf to inf", "no limits", both)
            else:
                columns[heading] = text[source].to_numpy()
        shown = pd.DataFrame(columns, text.index, dtype=object)
        return shown.loc[:, (shown != "").any()]

    @property
    def cells(self) -> tuple[list[list[str]], list[bool]]:
        return grid(self.shown)


type Block = str | Table | Figure | Picture


@dataclass(frozen=True)
class Section:
    """All that one topic adds to a report. Without a title it has no place in the page's body."""

    title: str = ""
    blocks: Sequence[Block] = ()
    finding: Sequence[str] = ()
    verdicts: Sequence[Verdict] = ()
    settings: Mapping[str, str] = field(default_factory=dict)
    details: Mapping[str, pd.DataFrame] = field(default_factory=dict)  # too long for the page

    @property
    def tables(self) -> list[Table]:
        return [block for block in self.blocks if isinstance(block, Table)]

    def screened(self, disclosure: Disclosure) -> "Section":
        def screen(block: Block) -> Block:
            if isinstance(block, Table):
                return block.screened(disclosure)
            return block.drawn(disclosure) if isinstance(block, Figure) else block

        details = {name: disclosure.screen(table) for name, table in self.details.items()}
        return replace(self, blocks=[screen(block) for block in self.blocks], details=details)
