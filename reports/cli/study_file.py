"""``riverside run``: a command's settings as a TOML file, which every command also writes.

A key is a flag's name, so the file is read by turning it back into a command line.
"""

import argparse
import os
import sys
import tomllib
from pathlib import Path
from typing import TYPE_CHECKING, Any

from riverside.reports.cli.flags import flag_of

if TYPE_CHECKING:
    from riverside.reports.cli.output import Draft

NAME, SPARE_NAME = "study.toml", "study-as-run.toml"
_FILES = {"sites": ["file"], "match": ["file"], "wages": ["participants", "comparison", "wages"]}
_INPUTS = ("file", "participants", "comparison", "wages", "prices", "layout")
_PATHS = (*_INPUTS, "out", "people")
_TABLES = ("labels", "units")
_PAIRS = ("pre", "post", "span")  # flags that take exactly two values
_MAY_BE_EMPTY = ("varying", "missing")  # for which an empty list is not the default
_HEADING = (
    "# Repeat this study with: riverside run study.toml\n"
    "# Each key is a flag of the command, and paths start from this file's folder.\n"
)


def add_parser(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser(
        "run",
        help="run the study that a TOML file describes",
        description="Run the study that a TOML file describes. Every command writes one, as "
        f"{NAME}. Its keys are the command's flags, and its paths start from its own folder.",
    )
    parser.add_argument("study", metavar="STUDY", type=Path, help=f"such as results/{NAME}")
    parser.add_argument("--out", metavar="DIR", type=Path, help="in place of the file's own")


def command_line(path: Path, out: Path | None) -> tuple[list[str], dict[Path, str]]:
    """The words that a study file stands for, and the checksums that it lists."""
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise ValueError(f"{path.name} is not TOML in UTF-8: {error}") from None
    settings = {key.lower().replace("-", "_"): value for key, value in settings.items()}
    if (command := str(settings.pop("command", None))) not in _FILES:
        raise ValueError(f'{path.name} needs command = "sites", "match" or "wages".')
    for key, value in settings.items():
        if isinstance(value, dict) != (key in (*_TABLES, "checksums")):
            raise ValueError(f"In {path.name}, only labels, units and checksums are [tables].")
    checksums = {path.parent / name: x for name, x in settings.pop("checksums", {}).items()}
    for key in settings.keys() & _PATHS:
        settings[key] = [x and path.parent / Path(x).expanduser() for x in _listed(settings[key])]
    if out is not None:
        settings["out"] = out
    if lacking := [key for key in (*_FILES[command], "out") if not settings.get(key)]:
        raise ValueError(f"{path.name} lacks the key {lacking[0]!r}.")
    files = [str(file) for key in _FILES[command] for file in settings.pop(key)]
    flags = [word for key, value in settings.items() for word in _words(key, value)]
    return [
        command,
        *(os.path.join(".", f) if f[0] == "-" else f for f in files),
        *flags,
    ], checksums


def _words(key: str, value: Any) -> list[str]:
    flag = flag_of(key)
    if isinstance(value, bool) or value == []:
        return [flag] if value is True or (value == [] and key in _MAY_BE_EMPTY) else []
    if key in _PAIRS:
        return [flag, *_listed(value)]
    values = [f"{k}={x}" for k, x in value.items()] if key in _TABLES else _listed(value)
    return [f"{flag}={each}" for each in values]  # so that a value may start with a dash


def _listed(value: Any) -> list[str]:
    return [str(each) for each in (value if isinstance(value, list) else [value])]


def settings_of(args: argparse.Namespace) -> dict[str, Any]:
    """Every setting that has a value, defaults too. Take them before a command changes any."""
    skipped = ("run", "given", "missing_in", "missing", "day_first")
    settings = {
        key: value
        for key, value in vars(args).items()
        if key not in skipped
        and value is not None
        and value is not False
        and (value != [] or key in _MAY_BE_EMPTY)
    }
    own = [f"{column}={mark}" for column, mark in getattr(args, "missing_in", ())]
    if args.missing is not None or own:
        # Bare marks replace the usual ones. An empty one says that, if there are no others.
        settings["missing"] = [*(args.missing or [""] * (args.missing == [] and bool(own))), *own]
    if (day_first := getattr(args, "day_first", None)) is not None:
        settings["day_first" if day_first else "month_first"] = True
    absent = [key for key in ("age", "education") if getattr(args, key, "") is None]
    return settings | {f"no_{key}": True for key in absent}


def write_study(args: argparse.Namespace, draft: "Draft") -> None:
    """Write the file that repeats this run, beside any of the same name that is the user's."""
    import tomli_w

    from riverside.reports.cli.output import digest

    def relative(path: str | Path) -> str:
        whole = Path(path).expanduser().absolute()
        same_drive = whole.drive == draft.folder.absolute().drive
        place = os.path.relpath(whole, draft.folder.resolve()) if same_drive else whole
        return Path(place).as_posix() if path else ""

    settings, checksums = dict(args.settings), {}
    for key in settings.keys() & _PATHS:
        paths = [relative(path) for path in _listed(settings[key])]
        settings[key] = paths if isinstance(settings[key], list) else paths[0]
    settings["out"] = "."
    listed = {path.resolve(): value for path, value in args.checksums.items()}
    for name in (name for key in _INPUTS for name in _listed(args.settings.get(key, []))):
        if (file := Path(name).expanduser()).is_file():
            found = checksums[relative(name)] = f"sha256:{digest(file)}"
            if listed.get(file.resolve(), found) != found:
                print(
                    f"riverside: {file.name} has changed since the study file was written.",
                    file=sys.stderr,
                )
    tables = {key: dict(settings.pop(key, ())) for key in _TABLES} | {"checksums": checksums}
    text = _HEADING + tomli_w.dumps(settings | tables)
    draft.file(NAME if draft.is_free(NAME) else SPARE_NAME).write_text(text, encoding="utf-8")
