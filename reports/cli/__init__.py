"""The ``riverside`` command. Each subcommand lives in a module of its own."""

import argparse
import sys
from collections.abc import Sequence
from importlib.metadata import version

from riverside.reports.cli import match, sites, wages


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status: 2 for bad input, 130 for Ctrl-C."""
    parser = argparse.ArgumentParser(
        prog="riverside",
        description="Did the program work, where, and will it work at the next site?",
        epilog="For a command's options and examples: riverside COMMAND --help",
    )
    parser.add_argument("--version", action="version", version=f"riverside {version('riverside')}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (sites, match, wages):
        module.add_parser(commands)
    args = parser.parse_args(argv)
    try:
        args.run(args)
    except (ValueError, OSError, MemoryError) as error:
        print(f"riverside: error: {str(error) or 'out of memory'}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("riverside: stopped", file=sys.stderr)
        return 130
    return 0
