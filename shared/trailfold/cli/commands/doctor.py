"""Check the settings against the bucket, cluster and warehouse."""

from argparse import ArgumentParser, Namespace

from trailfold.cli import options
from trailfold.cli.options import settings_from
from trailfold.cli.output import Exit, print_findings


def define(parser: ArgumentParser) -> None:
    parser.add_argument(
        "paths", nargs="*", metavar="PATH", help="a folder or bucket prefix of chunks to sample"
    )
    options.add_reading(parser)
    options.add_targets(parser)


def run(arguments: Namespace) -> Exit:
    from trailfold.doctor.checks import examine

    return print_findings(examine(lambda: settings_from(arguments), arguments.paths))
