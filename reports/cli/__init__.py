"""The ``riverside`` command. Each subcommand lives in a module of its own."""

import argparse
import io
import sys
from collections.abc import Sequence
from importlib.metadata import version

from riverside.reports.cli import match, sites, wages
from riverside.reports.cli.advice import in_flags
from riverside.reports.cli.flags import Parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status: 2 for bad input, 130 for Ctrl-C."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # its encoding may lack a letter of a name
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = Parser(
        prog="riverside",
        description="Did the program work, where, and will it work at the next site?",
        epilog="For a command's options and examples: riverside COMMAND --help",
    )
    parser.add_argument("--version", action="version", version=f"riverside {version('riverside')}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (sites, match, wages):
        module.add_parser(commands)
    args = argparse.Namespace()
    try:
        parser.parse_args(argv, args)
        args.run(args)
    except ValueError as error:
        print(f"riverside: error: {in_flags(str(error), args)}", file=sys.stderr)
        return 2
    except (OSError, MemoryError) as error:
        print(f"riverside: error: {str(error) or 'out of memory'}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("riverside: stopped", file=sys.stderr)
        return 130
    return 0
