"""Write chunks to OpenSearch, and stage them for the warehouse."""

from argparse import ArgumentParser, Namespace

from trailfold.cli import options
from trailfold.cli.options import chunks_from, settings_from
from trailfold.cli.output import Exit, complain, counted
from trailfold.cli.progress import progress
from trailfold.config.patterns import matches_table
from trailfold.config.settings import Settings
from trailfold.pipeline.report import ApplyReport
from trailfold.storage.layout import DEAD_LETTERS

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
    from trailfold.pipeline.apply import Applier, Terms

    settings = settings_from(arguments)
    applier = Applier(settings)
    chunks = chunks_from(arguments.paths, settings)
    total, read = sum(chunk.size for chunk in chunks), 0
    with progress("apply", "B") as show, progress("views", " pieces") as show_views:

        def on_read(size: int) -> None:
            nonlocal read
            read += size
            show(read, total)

        terms = Terms(resume=arguments.resume, on_read=on_read, on_views=show_views)
        report = applier.apply(chunks, terms)

    for error in report.errors():
        complain(error)
    for name, _ in arguments.key:
        if not any(matches_table(name, table) for table in report.tables):
            complain(f"--key names {name}, and no change that was read is of that table")
    _summarise(report, settings)
    if report.dead_letters:
        complain(
            f"{counted(len(report.dead_letters), 'dead letter')} in "
            f"{applier.state.location(DEAD_LETTERS)}: each names its row and its reason. "
            f"The first is {applier.state.location(min(report.dead_letters))}"
        )
    if report.errors():
        return Exit.FAILED
    return Exit.DEAD_LETTERS if report.dead_letters else Exit.DONE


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
        print("Run `trailfold merge` to bring the warehouse up to date.")
