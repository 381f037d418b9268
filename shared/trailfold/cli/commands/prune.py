"""Delete old stage files now, and the dead letters that later changes have overwritten."""

from argparse import ArgumentParser, Namespace

from trailfold.cli import options
from trailfold.cli.operator_options import existing_settings_from
from trailfold.cli.output import Exit, complain, counted


def define(parser: ArgumentParser) -> None:
    options.add_targets(parser)


def run(arguments: Namespace) -> Exit:
    from trailfold.operating.letters import prune_letters
    from trailfold.pipeline.apply import Applier
    from trailfold.pipeline.dead_letters import filed_letters
    from trailfold.pipeline.upkeep import prune_now

    applier = Applier(settings := existing_settings_from(arguments))
    letters = prune_letters(applier, list(filed_letters(applier.state)))
    report = prune_now(settings, applier.state)
    print(f"Deleted {counted(report.files, 'stage file')} and {counted(letters, 'dead letter')}.")
    for reason in report.reasons:
        print(f"Note: {reason}.")
    for error in report.errors:
        complain(error)
    return Exit.FAILED if report.errors else Exit.DONE
