"""Runs a command, and turns its errors into one line each."""

import logging
import os
import signal
import sys
from collections.abc import Sequence

from trailfold.cli.arguments import build_parser
from trailfold.cli.commands import COMMANDS, Exit, complain
from trailfold.errors import TrailfoldError
from trailfold.pipeline.garbage import collect_seldom


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    collect_seldom()
    log = logging.StreamHandler()
    log.setFormatter(logging.Formatter("trailfold: %(message)s"))
    logging.getLogger("trailfold").handlers = [log]
    # Unwinding, unlike the default, stops the demo's server and removes its files.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        status = COMMANDS[arguments.command](arguments)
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
