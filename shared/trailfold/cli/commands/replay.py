"""Apply chunks again, as after a restore: for some tables, one target, or from some point on."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace

from trailfold.changes.dead_letter import WAREHOUSE
from trailfold.changes.times import commit_seconds, plain_time
from trailfold.cli import operator_options, options
from trailfold.cli.operator_options import POSITION, chosen_tables, chosen_targets, position_from
from trailfold.cli.options import chunks_from, settings_from
from trailfold.cli.output import Exit, advise_merge, complain, counted, outcome_of
from trailfold.cli.progress import reading_progress


def define(parser: ArgumentParser) -> None:
    options.add_paths(parser)
    operator_options.add_choice(parser)
    parser.add_argument(
        "--from",
        dest="start",
        type=_start,
        metavar="WHEN",
        help="[EPOCH:]POS, or a commit time such as 2024-05-01T12:00:00Z (default: the beginning)",
    )
    options.add_reading(parser)
    options.add_epoch(parser)
    options.add_targets(parser)


def run(arguments: Namespace) -> Exit:
    from trailfold.operating.replay import Scope, replay
    from trailfold.pipeline.apply import Applier

    settings = settings_from(arguments)
    applier = Applier(settings)
    targets = chosen_targets(arguments, applier.receipts.targets)
    scope = Scope(targets, chosen_tables(arguments, settings))
    if arguments.start and POSITION.fullmatch(arguments.start):
        scope.start = position_from(arguments.start, settings)
    elif arguments.start:
        scope.since = commit_seconds(plain_time(arguments.start, settings.time_zone))
    chunks = chunks_from(arguments.paths, settings)
    with reading_progress("replay", chunks) as on_read:
        report = replay(applier, chunks, scope, on_read)
    if not (report.changes or report.errors()):
        complain("no change in the chunks is of those tables and that late. Check the options.")
        return Exit.FAILED
    if not report.failures:
        print(f"Replayed {counted(report.changes, 'change')} to {' and '.join(sorted(targets))}.")
        if WAREHOUSE in targets:
            advise_merge()
    return outcome_of(report, applier.state)


def _start(text: str) -> str:
    if not POSITION.fullmatch(text) and commit_seconds(text) is None:
        raise ArgumentTypeError(f"{text!r} is neither [EPOCH:]POS nor YYYY-MM-DD[THH:MM:SS[Z]]")
    return text
