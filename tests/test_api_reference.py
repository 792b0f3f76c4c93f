"""The API reference is current, and explains every public name and its arguments."""

import importlib
import inspect
import re
import runpy
from pathlib import Path

import pytest

SCRIPT = runpy.run_path(str(Path(__file__).parents[1] / "docs" / "make_api.py"))
# Users never construct these classes, so their arguments need no explanation.
NOT_CONSTRUCTED = {
    "Impacts",
    "AnalysisSample",
    "Check",
    "Estimator",
    "Fit",
    "FitWarning",
    "MatchingWarning",
    "PooledEstimates",
    "Report",
    "Sensitivity",
    "SimulatedRecords",
    "SiteResults",
}


def public(package):
    module = importlib.import_module(f"riverside.{package}")
    return {name: getattr(module, name) for name in module.__all__}


def unexplained(thing):
    """The arguments that the docstring neither describes under Parameters nor names in its prose.

    A name with only a type does not count, nor does a mention under Returns or in an example.
    """
    opening, *rest = re.split(r"(?m)^(\w[\w ]*)\n-{3,}\n", inspect.cleandoc(thing.__doc__ or ""))
    sections = dict(zip(rest[::2], rest[1::2], strict=True))
    explained = set(re.findall(r"``(\w+)``", opening))
    for names in re.findall(r"(?m)^([\w*][\w*, ]*)(?::.*)?\n +\S", sections.get("Parameters", "")):
        explained.update(re.findall(r"\w+", names))
    return [name for name in inspect.signature(thing).parameters if name not in explained]


def test_the_reference_is_current():
    pages = SCRIPT["FOLDER"].glob("api*.md")
    written = {page.name: page.read_text(encoding="utf-8") for page in pages}
    assert written == SCRIPT["pages"](), "Run python docs/make_api.py"


@pytest.mark.parametrize("package", SCRIPT["PACKAGES"])
def test_every_public_name_has_an_entry(package):
    things = public(package)
    page = SCRIPT["pages"]()[f"api-{package}.md"]
    entries = {part.partition("\n")[0]: part for part in page.split("\n## ")[1:]}
    assert sorted(entries) == sorted(things)
    for name, thing in things.items():
        # A dataclass without a docstring is given its signature for one.
        assert thing.__doc__ and not thing.__doc__.startswith(f"{name}("), (
            f"{name} has no docstring"
        )
        if inspect.isclass(thing):
            for member, _ in SCRIPT["members"](thing):
                assert f"`.{member}" in entries[name] or f"`{member}`" in entries[name]


@pytest.mark.parametrize("package", SCRIPT["PACKAGES"])
def test_every_argument_is_explained(package):
    missing = {
        name: arguments
        for name, thing in public(package).items()
        if name not in NOT_CONSTRUCTED and (arguments := unexplained(thing))
    }
    assert missing == {}


def test_an_unexplained_argument_is_caught():
    def estimate(table, low, high, seed, level, effect, jobs, absent):
        """The effect in ``table``, at some level.

        Parameters
        ----------
        low, high : float
            The range.
        seed : int

        Returns
        -------
        effect : float
            The ``effect``.

        Examples
        --------
        Give ``jobs`` as in ``estimate(jobs=2)``.
        """

    assert unexplained(estimate) == ["seed", "level", "effect", "jobs", "absent"]
