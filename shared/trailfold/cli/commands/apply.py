"""Write chunks to OpenSearch, and stage them for the warehouse."""

from argparse import ArgumentParser, Namespace
from contextlib import suppress

from trailfold.cli import options
from trailfold.cli.options import chunks_from, settings_from
from trailfold.cli.output import Exit, advise_merge, complain, counted, outcome_of
from trailfold.cli.progress import progress, reading_progress
from trailfold.config.patterns import matches_table
from trailfold.config.settings import Settings
from trailfold.errors import TrailfoldError
from trailfold.pipeline.report import ApplyReport

_WHY_SKIPPED = "heartbeats, of tables that are not selected, or before start_position"


def define(parser: ArgumentParser) -> None:
    options.add_paths(parser)
    options.add_reading(parser)
    options.add_epoch(parser)
    options.add_targets(parser)
    parser.add_argument(
        "--resume", action="store_true", help="pass over what has a receipt from an earlier run"
    )


def run(arguments: Namespace) -> Exit:
    from trailfold.pipeline.apply import Applier
    from trailfold.pipeline.job import Terms
    from trailfold.pipeline.stats import add_up_slips

    settings = settings_from(arguments)
    applier = Applier(settings)
    chunks = chunks_from(arguments.paths, settings)
    with reading_progress("apply", chunks) as on_read, progress("views", " pieces") as show_views:
        terms = Terms(resume=arguments.resume, on_read=on_read, on_views=show_views)
        report = applier.apply(chunks, terms)

    for name, _ in arguments.key:
        if not any(matches_table(name, table) for table in report.tables):
            complain(f"--key names {name}, and no change that was read is of that table")
    _summarise(report, settings)
    with suppress(TrailfoldError):
        add_up_slips(applier.state)
    return outcome_of(report, applier.state)


def _summarise(report: ApplyReport, settings: Settings) -> None:
    finished = report.chunks - len(report.failures)
    changes, offered = counted(report.changes, "change"), counted(report.chunks, "chunk")
    print(f"Read {changes}. Applied {finished:,} of {offered}.")
    if report.documents:
        print(f"Brought {counted(report.documents, 'document')} of the views up to date.")
    if report.repeats:
        print(f"{counted(report.repeats, 'chunk')} had been applied before.")
    if report.skipped:
        print(f"Skipped {counted(report.skipped, 'change')}: {_WHY_SKIPPED}.")
    if settings.warehouse.wants_stage() and finished:
        advise_merge()
