"""Fill a new index for a table or a view while changes keep arriving, and swap it in."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from trailfold.cli import options
from trailfold.cli.options import settings_from
from trailfold.cli.output import Exit, complain, counted
from trailfold.cli.progress import progress
from trailfold.errors import OutageError, TableError
from trailfold.storage.layout import DEAD_LETTERS

if TYPE_CHECKING:
    from trailfold.search.rebuild.table import TableRebuild
    from trailfold.search.rebuild.view import ViewRebuild


def define(parser: ArgumentParser) -> None:
    parser.add_argument("names", nargs="+", metavar="NAME", help="SCHEMA.TABLE, or a view's name")
    options.add_opensearch(parser)
    options.add_state(parser)
    either = parser.add_mutually_exclusive_group()
    either.add_argument(
        "--definition",
        metavar="FILE",
        help="JSON with `settings` and `mappings` for a table's new index",
    )
    either.add_argument(
        "--abandon", action="store_true", help="remove what an unfinished rebuild has made"
    )


def run(arguments: Namespace) -> Exit:
    from trailfold.pipeline.rebuild import Rebuilds, read_definition

    rebuilds = Rebuilds(settings_from(arguments))
    definition = read_definition(arguments.definition) if arguments.definition else None
    jobs = rebuilds.find(arguments.names, definition, abandons=arguments.abandon)
    for subject, job in jobs.items():
        try:
            _see_to(subject, job, abandons=arguments.abandon)
        except OutageError as error:
            raise OutageError(
                f"{subject}: {error.cause}",
                "Once the cluster answers, run the command again, or with --abandon",
            ) from None
        except TableError as error:
            complain(f"{subject}: {error}")
            # What follows may count on this one's new types.
            return Exit.FAILED
    if not rebuilds.views.views or rebuilds.is_all_paused():
        return Exit.DONE

    with progress("views", " pieces") as show:
        report = rebuilds.views.see_to_all(show)
    for message in report.errors():
        complain(message)
    if letters := report.dead_letters:
        place = rebuilds.views.state.location(DEAD_LETTERS)
        complain(f"{counted(len(letters), 'dead letter')} of the views in {place}")
    return Exit.FAILED if report.errors() else Exit.DEAD_LETTERS if letters else Exit.DONE


def _see_to(subject: str, job: "TableRebuild | ViewRebuild", *, abandons: bool) -> None:
    earlier = job.clear_up()
    if not isinstance(earlier, int):
        print(f"{subject}: an earlier run had swapped in {earlier.name}. It is now finished.")
        return
    if earlier:
        indexes = "index" if earlier == 1 else f"{earlier} indexes"
        print(f"{subject}: removed the {indexes} of an unfinished rebuild.", flush=True)
    elif abandons:
        print(f"{subject}: no rebuild is under way.")
    if abandons:
        return
    with progress(subject, " documents") as show:
        outcome = job.run(show)
    print(
        f"{subject}: swapped in {outcome.name}, with {counted(outcome.documents, 'document')}. "
        "What it replaces is deleted."
    )
    for change in outcome.changes or ["its mapping and settings are as they were"]:
        print(f"  {change}", flush=True)
