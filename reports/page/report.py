"""A report: its finding, checks and sections, and the one HTML file that holds them."""

import os
import platform
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from importlib import import_module
from importlib.metadata import version
from importlib.resources import files
from types import ModuleType
from typing import Literal

import pandas as pd

from riverside.reports.page.disclosure import Disclosure, Where
from riverside.reports.page.export import grid, rounded, to_latex, to_markdown
from riverside.reports.page.figures import Figure, Picture
from riverside.runtime.atomic import replacing
from riverside.runtime.display import card

type Headings = Mapping[str | tuple[str, str], str]

IMPACTS = "impacts"  # the table that every report has
MARK = "*"  # in a cell that is withheld
INTERVAL: Headings = {"effect": "Effect", ("lower", "upper"): "95% interval"}
_LIBRARIES = "numpy scipy pandas numba scikit-learn xarray pymc nutpie arviz matplotlib"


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
    withheld: pd.DataFrame | None = None  # which cells, once it is screened

    def screened(self, disclosure: Disclosure) -> "Table":
        hidden = disclosure.hidden(self.numbers, self.where)
        table = replace(self, numbers=disclosure.screen(self.numbers, self.where), withheld=hidden)
        marked = hidden.any(axis=None) and (table.shown == MARK).any(axis=None)
        return replace(table, caption=f"{self.caption} {MARK} Withheld.") if marked else table

    @property
    def shown(self) -> pd.DataFrame:
        text = rounded(self.numbers)
        text = text if self.withheld is None else text.mask(self.withheld, MARK)
        text = text.rename_axis(index=lambda n: n and n[0].upper() + n[1:])
        if self.headings is None:
            return text
        columns = {}
        for source, heading in self.headings.items():
            if isinstance(source, tuple):
                lower, upper = (text[name] for name in source)
                columns[heading] = (lower + " to " + upper).mask(lower.isin(["", MARK]), lower)
            else:
                columns[heading] = text[source]
        shown = pd.DataFrame(columns)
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

    def screened(self, disclosure: Disclosure) -> "Section":
        def screen(block: Block) -> Block:
            if isinstance(block, Table):
                return block.screened(disclosure)
            return block.drawn(disclosure) if isinstance(block, Figure) else block

        details = {name: disclosure.screen(table) for name, table in self.details.items()}
        return replace(self, blocks=[screen(block) for block in self.blocks], details=details)


@dataclass(frozen=True, repr=False)
class Report:
    """What `site_report` and `match_report` return. It holds no person's row, and nothing that
    rests on fewer than ``min_cell`` people.

    Attributes
    ----------
    finding : list of str
        The sentences that open the page.
    """

    title: str
    finding: list[str]
    checks: list[Verdict]
    sections: list[Section]
    settings: dict[str, str]
    details: dict[str, pd.DataFrame]
    csv: list[str]  # the tables that a command also writes as files
    disclosure: Disclosure
    if_failed: str = "Do not rely on these figures."

    @property
    def ok(self) -> bool:
        """Whether no check failed."""
        return self.status != "failed"

    @property
    def status(self) -> str:
        """The worst check's: ``passed``, ``caution`` or ``failed``."""
        found = {check.status for check in self.checks}
        return next((status for status in ("failed", "caution") if status in found), "passed")

    @property
    def verdict(self) -> str:
        """The status, in a sentence."""
        return {
            "passed": "The checks passed.",
            "caution": "The checks passed, with cautions.",
            "failed": f"A check failed. {self.if_failed}",
        }[self.status]

    @property
    def withheld(self) -> list[str]:
        """What is not shown for resting on too few people, in sentences; or nothing."""
        return self.disclosure.notes

    @property
    def table_blocks(self) -> list[Table]:
        return [b for section in self.sections for b in section.blocks if isinstance(b, Table)]

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """Every table by name, unrounded."""
        return {table.name: table.numbers for table in self.table_blocks} | self.details

    def html(self) -> str:
        """The page, which needs no other file and no network."""
        from jinja2 import Environment, StrictUndefined

        folder = files("riverside.reports.page")
        environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
        environment.tests["table"] = lambda block: isinstance(block, Table)
        libraries = ", ".join(f"{name} {version(name)}" for name in _LIBRARIES.split())
        made = {
            "Made": f"{date.today().isoformat()}, by riverside {version('riverside')}",
            "Versions": f"Python {platform.python_version()}, {libraries}",
        }
        page, style = (
            folder.joinpath(f"page.{kind}").read_text("utf-8") for kind in ("html", "css")
        )
        template = environment.from_string(page)
        return template.render(report=self, settings=self.settings | made, style=style)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page. A failure leaves any old file whole."""
        with replacing(path) as draft:
            draft.write_text(self.html(), encoding="utf-8")

    def to_latex(self) -> str:
        """The page's tables, each a ``tabular`` under a comment that names it."""
        return "\n".join(f"% {t.name}\n{to_latex(t.shown)}" for t in self.table_blocks)

    def to_markdown(self) -> str:
        """The page's tables, each under a heading that names it."""
        titled = {t.name.replace("_", " ").capitalize(): t.shown for t in self.table_blocks}
        return "\n".join(f"## {name}\n\n{to_markdown(table)}\n" for name, table in titled.items())

    def __repr__(self) -> str:
        checks = [f"  {check.status}: {check.text}" for check in self.checks]
        return "\n".join([self.title, *self.finding, self.verdict, *checks, *self.withheld])

    def _repr_html_(self) -> str:
        facts = [("Finding", " ".join(self.finding)), ("Checks", self.verdict)]
        return card(self.title, facts + [(check.status, check.text) for check in self.checks])


@dataclass(frozen=True)
class Outline:
    """The sections of one kind of report, in order, as the names of modules in a package.

    Each module has a function ``section(evidence) -> Section | None``, and may have a list ``CSV``
    of those of its tables that the commands write as files.
    """

    package: str
    names: list[str]

    @property
    def modules(self) -> list[ModuleType]:
        return [import_module(f"{self.package}.{name}") for name in self.names]

    @property
    def csv(self) -> list[str]:
        return [IMPACTS, *(name for part in self.modules for name in getattr(part, "CSV", []))]

    def report(
        self, title: str, evidence: object, disclosure: Disclosure, settings: Mapping[str, str]
    ) -> Report:
        """Build and screen each section. Failures come first among the checks."""
        made = [module.section(evidence) for module in self.modules]
        parts = [part.screened(disclosure) for part in made if part is not None]
        parts += [Section("Withheld", disclosure.notes)] if disclosure.notes else []
        parts += [Section(settings={"Smallest cell shown": f"{disclosure.min_cell} in each arm"})]
        verdicts = [verdict for part in parts for verdict in part.verdicts]
        return Report(
            title,
            finding=[sentence for part in parts for sentence in part.finding],
            checks=sorted(verdicts, key=lambda verdict: verdict.status != "failed"),
            sections=[part for part in parts if part.title],
            settings={**settings} | {k: v for part in parts for k, v in part.settings.items()},
            details={name: table for part in parts for name, table in part.details.items()},
            csv=self.csv,
            disclosure=disclosure,
        )
