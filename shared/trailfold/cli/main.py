"""Runs a command, and turns its errors into one line each."""

import logging
import os
import signal
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from importlib import import_module
from keyword import iskeyword

from trailfold.cli.options import set_defaults
from trailfold.cli.output import Exit, complain
from trailfold.errors import TrailfoldError
from trailfold.pipeline.garbage import collect_seldom

_COMMANDS = (
    "demo",
    "inspect",
    "apply",
    "merge",
    "status",
    "verify",
    "dead-letters",
    "load",
    "replay",
    "pause",
    "resume",
    "prune",
    "doctor",
    "takeover",
    "rebuild",
    "import",
    "install-runner",
    "drop-stage-tables",
)


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="trailfold",
        description="Apply GoldenGate trail chunks to OpenSearch and a warehouse, in any order.",
        epilog="Exit status: 0 done, 1 an error, 2 wrong usage, 3 dead letters, 4 rows differ or "
        "something is held or late, 5 some rows could not be verified.",
    )
    set_defaults(parser)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name in _COMMANDS:
        module_name = name.replace("-", "_") + "_" * iskeyword(name)
        module = import_module(f"trailfold.cli.commands.{module_name}")
        own = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        own.set_defaults(run=module.run)
        module.define(own)
    return parser


def _parse(argv: Sequence[str] | None) -> Namespace:
    """argparse ends a list of paths or ids at the first option."""
    parser = build_parser()
    arguments, rest = parser.parse_known_args(argv)
    listed = getattr(arguments, "ids", getattr(arguments, "paths", None))
    if listed is None or any(word.startswith("-") for word in rest):
        return parser.parse_args(argv)
    listed += rest
    return arguments


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parse(argv)
    collect_seldom()
    log = logging.StreamHandler()
    log.setFormatter(logging.Formatter("trailfold: %(message)s"))
    logging.getLogger("trailfold").handlers = [log]
    # Unwinding, unlike the default, stops the demo's server and removes its files.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        status: Exit = arguments.run(arguments)
        sys.stdout.flush()
    except TrailfoldError as error:
        complain(str(error))
        return Exit.FAILED
    except KeyboardInterrupt:
        complain("interrupted. It is safe to run the command again.")
        return 128 + signal.SIGINT
    except BrokenPipeError:
        # As under `| head`. Python would complain once more when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    return status
