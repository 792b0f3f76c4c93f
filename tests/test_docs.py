"""The examples in the README, the manual and the docstrings run, and the links lead somewhere.

See ``doc_examples.py`` for what counts as an example, and how it gets its input files.
"""

import doctest
import importlib
import os
import re
import shutil
from pathlib import Path
from types import ModuleType
from urllib.parse import unquote

import matplotlib.pyplot as plt
import pytest
from doc_examples import PAGES, ROOT, anchors, examples, prose, provide_input, shrink

from riverside.reports.cli import main

PACKAGES = ["data", "models", "estimators", "reports"]
WITH_DOCTESTS = [
    ".".join(["riverside", *file.relative_to(ROOT).with_suffix("").parts])
    for package in PACKAGES
    for file in sorted((ROOT / package).rglob("*.py"))
    if ">>> " in file.read_text(encoding="utf-8")
]
OTHER_PAGES = [
    page
    for folder in (".", "notebooks", "data/datasets/files")
    for page in (ROOT / folder).glob("*.md")
]
# Runs this short warn that they are. But no example may use what a library is about to drop.
pytestmark = pytest.mark.filterwarnings(
    "ignore::UserWarning", "error::FutureWarning", "error::DeprecationWarning:__main__"
)


def name_of(page):
    return str(page.relative_to(ROOT))


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shrink(monkeypatch)
    yield
    plt.close("all")


def run_page(page):
    """Run a page's examples from top to bottom, as one script."""
    script = ModuleType("__main__")
    for kind, line, code in examples(page):
        if kind == "python":
            if "dask" in code:
                pytest.importorskip("distributed")
            # Blank lines in front make a traceback point at the page's own line.
            exec(compile("\n" * line + code, page, "exec"), vars(script))
            continue
        provide_input(code)
        try:
            status = main(code)
        except SystemExit as stop:  # --help, or a flag that does not exist
            status = stop.code
        assert status == 0, f"{page.name}, line {line}: riverside {' '.join(code)}"


def broken_links(page):
    text = re.sub(r"`[^`]*`", "code", prose(page))
    targets = re.findall(r"\]\(([^)\s]+)", text) + re.findall(r'(?:src|href)="([^"]+)"', text)
    broken = []
    for target in targets:
        file, _, anchor = unquote(target).partition("#")
        path = page.parent / file if file else page
        if not re.match(r"[a-z]+:", target) and not (
            path.exists() and (not anchor or path.suffix != ".md" or anchor in anchors(path))
        ):
            broken.append(target)
    return broken


@pytest.mark.parametrize("page", [page for page in PAGES if any(examples(page))], ids=name_of)
def test_examples_run(page, scratch):
    if page.name == "job-corps.md":
        if not (data := Path(os.environ.get("RIVERSIDE_DATA", "")) / "jobcorps.csv.gz").exists():
            pytest.skip("RIVERSIDE_DATA does not name a folder with jobcorps.csv.gz")
        shutil.copy(data, ".")
    run_page(page)


@pytest.mark.parametrize("module", WITH_DOCTESTS)
def test_docstring_examples(module, scratch):
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    result = doctest.testmod(importlib.import_module(module), optionflags=flags, verbose=False)
    assert result.attempted
    assert not result.failed


@pytest.mark.parametrize("page", sorted({*PAGES, *OTHER_PAGES}), ids=name_of)
def test_links_resolve(page):
    assert broken_links(page) == []


def test_a_faulty_page_is_caught(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = tmp_path / "page.md"
    page.write_text("# A `b`, c\n[ok](#a-b-c) [`x`](gone.md) [y](page.md#gone) `f[0](x)`\n")
    assert broken_links(page) == ["gone.md", "page.md#gone"]
    page.write_text("```python\nx = 0\n```\n\n```python\n1 / x\n```\n")
    with pytest.raises(ZeroDivisionError):
        run_page(page)
    page.write_text("```sh\nriverside match a.csv \\\n  --outcome y --no-such-flag\n```\n")
    with pytest.raises(AssertionError, match="line 1: riverside match"):
        run_page(page)
