"""Write the API reference from the docstrings: ``python docs/make_api.py``."""

import importlib
import inspect
import re
import textwrap
from collections.abc import Iterator
from dataclasses import MISSING, fields, is_dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).parent / "reference"
PACKAGES = ["data", "models", "estimators", "reports"]
# Members that other files of the library use, and that users have no call for.
INTERNAL = {
    "Family": "floor latent likelihood log_jacobian mean_outcome moment observe ceiling name "
    "cell_variances more_effects pointwise simulate simulated_mean standardise term_names",
    "Specification": "checked likelihood_weights prepare read require_support roles sample "
    "unit_kind declare draw free_sds is_fast labelled labels part_models parts plain_rows "
    "sd_draws with_free_variables",
    "SiteResults": "effect_checks effect_draws groups people position posterior raw rows "
    "site_draws sites title assigned_sites own_estimates experiment benchmarked small_sites "
    "people_behind require_unchanged",
    "Estimator": "bootstraps cautions check_sample check_settings fit_sample in_groups replicate "
    "sensitivity_to",
    "LKJ": "describe resolve",
    "Wishart": "describe resolve",
    "Columns": "coded further required",
    "Report": "table_blocks saved",
    "Impacts": "arms doubting headline heeding joint outcomes paths with_headline",
    "Labels": "heading name program require_known unit value",
    "Questions": "baselines require_columns",
    "RandomizedStudy": "check_outcome roles_for",
    "Study": "check_areas check_outcome column each in_group matched outcomes people sample stack "
    "unmatched",
}
FIRST = "HierarchicalTobit"  # of the families, so that their shared methods stand under it
NOTICE = "<!-- Written by docs/make_api.py from the docstrings. Edit those, and run it again. -->"


def pages() -> dict[str, str]:
    """The text of the index and of each subpackage's page, by file name."""
    texts, index = {}, [NOTICE, "# API reference", "Every public name, by subpackage."]
    for package in PACKAGES:
        module = importlib.import_module(f"riverside.{package}")
        public = {name: getattr(module, name) for name in sorted(module.__all__, key=str.lower)}
        page, summary = f"api-{package}.md", _prose(inspect.getdoc(module).split("\n\n")[0])
        links = ", ".join(f"[`{name}`]({page}#{name.lower()})" for name in public)
        index += [f"## [riverside.{package}]({page})", summary, _wrapped(links)]
        parts = [NOTICE, f"# riverside.{package}", _wrapped(f"{summary} [Index](api.md).")]
        written: dict[Any, str] = {}
        # Base classes come first, so that what they hand down is written under them.
        for name in sorted(public, key=lambda name: (_place(public[name], public), name != FIRST)):
            parts += _entry(name, public[name], written)
        texts[page] = "\n\n".join(parts) + "\n"
    return {"api.md": "\n\n".join(index) + "\n", **texts}


def _place(thing: Any, public: dict[str, Any]) -> int:
    """Functions, base classes, the classes that users make, and then those of results."""
    if not inspect.isclass(thing):
        return 0
    if any(thing in getattr(other, "__mro__", ())[1:] for other in public.values()):
        return 1
    return 2 if "Parameters\n" in (thing.__doc__ or "") else 3


def _entry(name: str, thing: Any, written: dict[Any, str]) -> Iterator[str]:
    """One public name. ``written`` says under which class each member already stands."""
    yield f"## {name}"
    own = inspect.cleandoc(thing.__doc__ or "")
    # Results are made by the library, so their constructors are of no interest.
    if not inspect.isclass(thing) or ("Parameters\n" in own or _is_setting(thing)):
        yield _wrapped(f"`{name}{_signature(thing)}`")
    yield from _blocks(own)
    if not inspect.isclass(thing):
        return
    inherited: dict[str, list[str]] = {}
    for member, value in members(thing):
        if (home := written.setdefault(value, name)) != name:
            inherited.setdefault(home, []).append(f"`{member}`")
            continue
        function = getattr(thing, member)
        call = _signature(function) if callable(function) else ""
        first, *rest = list(_blocks(inspect.getdoc(function) or "")) or [""]
        yield _wrapped(f"**`.{member}{call}`** {first}")
        yield from rest
    for home, names in inherited.items():
        yield _wrapped(f"As in [`{home}`](#{home.lower()}): {', '.join(names)}.")


def members(kind: type) -> Iterator[tuple[str, Any]]:
    """A class's methods and properties, less the internal ones and those of other libraries."""
    seen = {name for owner in kind.__mro__ for name in INTERNAL.get(owner.__name__, "").split()}
    for owner in kind.__mro__:
        for name, value in vars(owner).items() if owner.__module__.startswith("riverside") else ():
            usable = inspect.isfunction(value) or isinstance(
                value, property | cached_property | classmethod
            )
            if usable and name not in seen and not name.startswith("_"):
                seen.add(name)
                yield name, value


def _is_setting(kind: type) -> bool:
    return hasattr(kind, "get_params") and bool(inspect.signature(kind).parameters)


def _signature(function: Any) -> str:
    """Names and defaults. The types are in the text below it."""
    signature = inspect.signature(function)
    bare = [
        p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name != "self"
    ]
    text = str(signature.replace(parameters=bare, return_annotation=signature.empty))
    for field in fields(function) if is_dataclass(function) else ():
        if field.default_factory is not MISSING:
            text = text.replace(
                f"{field.name}=<factory>", f"{field.name}={field.default_factory()}"
            )
    return text


def _blocks(docstring: str) -> Iterator[str]:
    """A NumPy docstring as paragraphs and lists. Its examples stay in ``help()``."""
    opening, *sections = re.split(r"(?m)^(\w[\w ]*)\n-{3,}\n", docstring)
    yield from _paragraphs(opening)
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        if title == "Examples":
            continue
        if title not in ("Parameters", "Attributes", "Returns", "Raises"):
            yield from _paragraphs(body)
            continue
        items = _items(body, title)
        if title in ("Returns", "Raises") and len(items) == 1:
            yield _wrapped(f"{title} {items[0]}")
        else:
            yield from [f"{title}:"] * (title != "Parameters")
            yield _listed(items)


def _items(body: str, section: str = "") -> list[str]:
    return [_item(text, section) for text in re.split(r"\n(?=\S)", body.strip())]


def _listed(items: list[str]) -> str:
    return "\n".join(_wrapped(f"- {item}", "  ") for item in items)


def _item(text: str, section: str) -> str:
    head, _, meaning = text.partition("\n")
    names, _, kind = head.partition(" : ")
    label = f"`{names.strip()}`" + (f" ({_prose(kind)})" if kind else "")
    return (
        f"{label}: {_prose(meaning)}" if meaning.strip() else label + "." * (section == "Returns")
    )


def _paragraphs(text: str) -> Iterator[str]:
    for paragraph in filter(str.strip, text.split("\n\n")):
        if re.match(r"\w+ : ", paragraph):
            yield _listed(_items(paragraph))
        elif paragraph.strip("\n").startswith("  "):  # an equation or a table
            yield f"```text\n{textwrap.dedent(paragraph)}\n```"
        else:
            yield _wrapped(_prose(paragraph))


def _prose(text: str) -> str:
    return " ".join(re.sub(r":\w+:`", "`", text).replace("``", "`").split())


def _wrapped(text: str, indent: str = "") -> str:
    # A line that starts like a list or a heading would become one.
    glued = re.sub(r" (?=([-+*>#]|\d+[.)])( |$))", "\0", text)
    options = {"break_long_words": False, "break_on_hyphens": False}
    return textwrap.fill(glued, 100, subsequent_indent=indent, **options).replace("\0", " ")


if __name__ == "__main__":
    for file, text in pages().items():
        (FOLDER / file).write_text(text, encoding="utf-8")
