"""Check that the indexes and tables which Replicat filled can be taken over. It changes nothing."""

from argparse import ArgumentParser, Namespace

from trailfold.cli import options
from trailfold.cli.options import chunks_from, settings_from
from trailfold.cli.output import Exit, print_findings


def define(parser: ArgumentParser) -> None:
    options.add_paths(parser)
    options.add_reading(parser)
    options.add_epoch(parser)
    options.add_targets(parser)


def run(arguments: Namespace) -> Exit:
    from trailfold.doctor.takeover import examine_takeover

    settings = settings_from(arguments)
    return print_findings(examine_takeover(settings, chunks_from(arguments.paths, settings)))
