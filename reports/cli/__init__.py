"""The ``riverside`` command. Each subcommand lives in a module of its own."""

import argparse
import io
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib.metadata import version
from pathlib import Path

from riverside.reports.cli import match, sites, study_file, wages
from riverside.reports.cli.advice import in_flags
from riverside.reports.cli.flags import Parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status: 2 for bad input, 128 and more if stopped."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # its encoding may lack a letter of a name
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = Parser(
        prog="riverside",
        description="Did the program work, where, and will it work at the next site?",
        epilog="For a command's options and examples: riverside COMMAND --help",
    )
    parser.add_argument("--version", action="version", version=f"riverside {version('riverside')}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND", dest="command")
    for module in (sites, match, wages, study_file):
        module.add_parser(commands)
    args, signals = argparse.Namespace(), [signal.SIGINT.value]
    try:
        parser.parse_args(argv, args)
        checksums: dict[Path, str] = {}
        if args.command == "run":
            words, checksums = study_file.command_line(study := args.study, args.out)
            if unknown := parser.parse_known_args(words, args := argparse.Namespace())[1]:
                key = unknown[0].partition("=")[0].lstrip("-")
                raise ValueError(f"In {study.name}, {key!r} is no setting of {args.command}.")
        args.settings, args.checksums = study_file.settings_of(args), checksums
        from riverside.runtime.scratch import clear_abandoned

        clear_abandoned()
        with _stopping_cleanly(signals):
            args.run(args)
    except ValueError as error:
        print(f"riverside: error: {in_flags(str(error), args)}", file=sys.stderr)
        return 2
    except (OSError, MemoryError) as error:
        cause = str(error) or "out of memory"
        if isinstance(error, OSError) and error.filename:
            cause = f"{error.strerror}: {error.filename}"
        print(f"riverside: error: {cause}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("riverside: stopped", file=sys.stderr)
        return 128 + signals[-1]
    return 0


@contextmanager
def _stopping_cleanly(received: list[int]) -> Iterator[None]:
    """Have `kill` and a closed terminal act as Ctrl-C does, so that temporary files are removed."""

    def interrupt(number: int, frame: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    known = [each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP")]
    fatal = [each for each in known if signal.getsignal(each) is signal.SIG_DFL]
    with ExitStack() as stack:
        for each in fatal if threading.current_thread() is threading.main_thread() else ():
            stack.callback(signal.signal, each, signal.signal(each, interrupt))
        yield
