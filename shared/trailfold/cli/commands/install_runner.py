"""Put the runner notebook and its job into AIDP."""

from argparse import ArgumentParser, Namespace

from trailfold.cli import options
from trailfold.cli.options import warehouse_settings_from
from trailfold.cli.output import Exit


def define(parser: ArgumentParser) -> None:
    options.add_state(parser)


def run(arguments: Namespace) -> Exit:
    from trailfold.pipeline import merge_commands

    print(f"Installed {merge_commands.install_runner(warehouse_settings_from(arguments))}.")
    return Exit.DONE
