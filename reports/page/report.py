"""A report: its finding, checks and sections, and the one HTML file that holds them."""

import os
import platform
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from importlib import import_module
from importlib.metadata import version
from importlib.resources import files
from types import ModuleType

import pandas as pd

from riverside.reports.page.blocks import Section, Table, Verdict
from riverside.reports.page.disclosure import Disclosure
from riverside.reports.page.export import to_latex, to_markdown
from riverside.reports.page.office import write_excel, write_word
from riverside.runtime.atomic import replacing
from riverside.runtime.display import card

_LIBRARIES = "numpy scipy pandas numba scikit-learn xarray pymc nutpie arviz matplotlib"


@dataclass(frozen=True, repr=False)
class Report:
    """What `site_report`, `trial_report` and `match_report` return. It holds no person's row, and
    nothing that rests on fewer than ``min_cell`` people.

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
    claim: str = ""  # the finding in one line, if that is not the title
    design: str = ""  # what kind of study it is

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
        return [table for section in self.sections for table in section.tables]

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

    def saved(self, path: str | os.PathLike[str] | None) -> "Report":
        if path is not None:
            self.save(path)
        return self

    def to_latex(self) -> str:
        """The page's tables, each a ``tabular`` under a comment that names it."""
        return "\n".join(f"% {t.name}\n{to_latex(t.shown)}" for t in self.table_blocks)

    def to_markdown(self) -> str:
        """The page's tables, each under a heading that names it."""
        titled = {t.name.replace("_", " ").capitalize(): t.shown for t in self.table_blocks}
        return "\n".join(f"## {name}\n\n{to_markdown(table)}\n" for name, table in titled.items())

    def to_excel(self, path: str | os.PathLike[str]) -> None:
        """Write a workbook: the finding, and a sheet for each of the page's tables."""
        with replacing(path) as draft:
            write_excel(self._opening, self.sections, draft)

    def to_word(self, path: str | os.PathLike[str]) -> None:
        """Write a document: the finding, the methods, and the page's tables."""
        with replacing(path) as draft:
            write_word(self._opening, self.sections, draft)

    @property
    def _opening(self) -> list[str]:
        """No table leaves without its finding and the reasons to doubt it."""
        doubts = [check.text for check in self.checks if check.status != "passed"]
        lines = [self.title, self.claim, *self.finding, self.verdict, *doubts, *self.withheld]
        return [line for line in lines if line]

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
        return [name for part in self.modules for name in getattr(part, "CSV", [])]

    def sections(self, evidence: object, disclosure: Disclosure) -> list[Section]:
        """Build and screen each."""
        made = [module.section(evidence) for module in self.modules]
        return [part.screened(disclosure) for part in made if part is not None]


def assemble(
    title: str,
    parts: list[Section],
    disclosure: Disclosure,
    settings: Mapping[str, str],
    csv: list[str],
) -> Report:
    """The report of sections that were screened. Failures come first among the checks."""
    parts = [*parts, *([Section("Withheld", disclosure.notes)] if disclosure.notes else [])]
    parts += [Section(settings={"Smallest cell shown": f"{disclosure.min_cell} in each arm"})]
    verdicts = [verdict for part in parts for verdict in part.verdicts]
    return Report(
        title,
        finding=[sentence for part in parts for sentence in part.finding],
        checks=sorted(verdicts, key=lambda verdict: verdict.status != "failed"),
        sections=[part for part in parts if part.title],
        settings={**settings} | {k: v for part in parts for k, v in part.settings.items()},
        details={name: table for part in parts for name, table in part.details.items()},
        csv=csv,
        disclosure=disclosure,
    )
