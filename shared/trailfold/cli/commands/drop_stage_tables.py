"""Drop the external tables that merges into AIDP read."""

from argparse import ArgumentParser, Namespace

from trailfold.cli import options
from trailfold.cli.options import warehouse_settings_from
from trailfold.cli.output import Exit


def define(parser: ArgumentParser) -> None:
    options.add_state(parser)


def run(arguments: Namespace) -> Exit:
    from trailfold.pipeline import merge_commands

    dropped = merge_commands.drop_stage_tables(warehouse_settings_from(arguments))
    print(*(f"Dropped {table}." for table in dropped) if dropped else ["There are none."], sep="\n")
    return Exit.DONE
