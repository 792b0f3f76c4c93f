"""The API reference is current, and covers every public name."""

import importlib
import inspect
import runpy
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[1] / "docs"
SCRIPT = runpy.run_path(str(DOCS / "make_api.py"))


def test_the_reference_is_current():
    pages = SCRIPT["FOLDER"].glob("api*.md")
    written = {page.name: page.read_text(encoding="utf-8") for page in pages}
    assert written == SCRIPT["pages"](), "Run python docs/make_api.py"


@pytest.mark.parametrize("package", ["data", "models", "estimators", "reports"])
def test_every_public_name_is_explained(package):
    module = importlib.import_module(f"riverside.{package}")
    page = SCRIPT["pages"]()[f"api-{package}.md"]
    entries = {part.partition("\n")[0]: part for part in page.split("\n## ")[1:]}
    assert sorted(entries) == sorted(module.__all__)
    for name, entry in entries.items():
        thing = getattr(module, name)
        # A dataclass without a docstring is given its signature for one.
        assert thing.__doc__ and not thing.__doc__.startswith(f"{name}("), (
            f"{name} has no docstring"
        )
        if inspect.isclass(thing):
            for member, _ in SCRIPT["members"](thing):
                assert f"`.{member}" in entry or f"`{member}`" in entry
        else:
            assert all(argument in entry for argument in inspect.signature(thing).parameters)
