"""End a pause: all of them, or those of some tables or one target."""

from argparse import ArgumentParser, Namespace

from trailfold.changes.dead_letter import SEARCH, WAREHOUSE
from trailfold.cli import options
from trailfold.cli.operator_options import add_choice, chosen_tables, existing_settings_from
from trailfold.cli.output import Exit, complain, counted


def define(parser: ArgumentParser) -> None:
    add_choice(parser)
    options.add_targets(parser)


def run(arguments: Namespace) -> Exit:
    from trailfold.pipeline.pauses import pauses_record
    from trailfold.pipeline.state import open_state

    settings = existing_settings_from(arguments)
    record, tables = pauses_record(open_state(settings)), chosen_tables(arguments, settings)
    targets = [arguments.target] if arguments.target else [SEARCH, WAREHOUSE]
    before = len(record.read().pauses)
    record.update(lambda pauses: pauses.resume(tables, targets))
    left = record.read()
    print(f"Ended {counted(max(before - len(left.pauses), 0), 'pause')}.")
    wider = [pause for target in targets for t in tables if (pause := left.holding(target, t))]
    for pause in wider:
        complain(f"{pause}, which still holds that table. Resume all of it.")
    return Exit.FAILED if wider else Exit.DONE
