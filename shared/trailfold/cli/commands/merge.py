"""Merge what is staged into the warehouse's tables."""

from argparse import ArgumentParser, Namespace

from trailfold.cli import options
from trailfold.cli.options import warehouse_settings_from
from trailfold.cli.output import Exit, complain, counted
from trailfold.cli.progress import progress
from trailfold.config.settings import Settings
from trailfold.errors import TrailfoldError


def define(parser: ArgumentParser) -> None:
    options.add_warehouse(parser)
    options.add_state(parser)
    parser.add_argument("--dry-run", action="store_true", help="print the SQL, and change nothing")


def run(arguments: Namespace) -> Exit:
    from trailfold.pipeline.deadline import Deadline
    from trailfold.pipeline.merge_commands import merge_all
    from trailfold.pipeline.state import open_state
    from trailfold.pipeline.upkeep import keep_up

    settings = warehouse_settings_from(arguments)
    if arguments.dry_run:
        return _print_plans(settings)
    with progress("merge", " tables") as show:
        report = merge_all(
            settings, show, lambda tables: complain(f"waiting for the merge of {', '.join(tables)}")
        )
    report.errors += keep_up(settings, open_state(settings), Deadline())
    for table, files in report.merged.items():
        print(f"Merged {counted(files, 'stage file')} into {table}.")
    for error in report.errors:
        complain(error)
    if not report.merged and not report.errors:
        print(f"Nothing awaits a merge in {settings.state}.")
    return Exit.FAILED if report.errors else Exit.DONE


def _print_plans(settings: Settings) -> Exit:
    from trailfold.pipeline.merge_commands import dry_run

    status, is_idle = Exit.DONE, True
    for target, plan in dry_run(settings):
        is_idle = False
        if isinstance(plan, TrailfoldError):
            complain(f"{target}: {plan}")
            status = Exit.FAILED
        else:
            print(f"-- {target}", *plan.script(), "", sep="\n")
    if is_idle:
        print(f"-- Nothing awaits a merge in {settings.state}.")
    return status
