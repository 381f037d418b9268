"""Hold tables or a target. Their changes wait in the chunks or in the stage."""

from argparse import ArgumentParser, Namespace

from trailfold.changes.dead_letter import SEARCH, WAREHOUSE
from trailfold.cli import options
from trailfold.cli.operator_options import add_choice, chosen_tables, existing_settings_from
from trailfold.cli.output import Exit, complain
from trailfold.config.patterns import matches_table


def define(parser: ArgumentParser) -> None:
    add_choice(parser)
    parser.add_argument("--reason", default="", metavar="TEXT", help="shown by `status`")
    options.add_targets(parser)


def run(arguments: Namespace) -> Exit:
    from trailfold.pipeline.pauses import pauses_record
    from trailfold.pipeline.state import open_state
    from trailfold.pipeline.stats import read_stats

    settings = existing_settings_from(arguments)
    state, tables = open_state(settings), chosen_tables(arguments, settings)
    targets = [arguments.target] if arguments.target else [SEARCH, WAREHOUSE]
    pauses_record(state).update(lambda pauses: pauses.pause(tables, targets, arguments.reason))
    print(f"Paused {', '.join(arguments.table) or 'every table'} in {' and '.join(targets)}.")
    applied = read_stats(state) if arguments.table else {}
    for pattern in tables if arguments.table else ():
        if not any(matches_table(pattern, table) for table in applied):
            complain(f"no table that has had a change is called {pattern}")
    return Exit.DONE
