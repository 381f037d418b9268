"""Print a Replicat's parameters and properties as TOML settings."""

import sys
from argparse import ArgumentParser, Namespace

from trailfold.cli.output import Exit, complain


def define(parser: ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="a .prm or .properties file")


def run(arguments: Namespace) -> Exit:
    from trailfold.replicat.translate import translate

    translation = translate(arguments.files)
    for message in translation.messages():
        complain(message)
    if translation.refusals:
        return Exit.FAILED
    sys.stdout.buffer.write(translation.toml().encode())
    return Exit.DONE
