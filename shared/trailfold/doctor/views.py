"""The views: whether each one's tables, columns and function are there to be used."""

from collections.abc import Iterator, Sequence
from functools import partial

from trailfold.changes.batch import Batch
from trailfold.doctor.finding import Finding, attempt, fault
from trailfold.errors import TableError, TrailfoldError
from trailfold.search.client import Client
from trailfold.search.views.enrich import load_function
from trailfold.search.views.shape import View
from trailfold.search.views.tables import find_tables
from trailfold.search.views.watch import lacking_columns


def check_view(client: Client, view: View, samples: Sequence[Batch]) -> Iterator[Finding]:
    subject = f"the view {view.name}"
    if view.settings.enrich:
        yield attempt(subject, partial(_try_function, view, view.settings.enrich))
    for table, columns in {b.table: c for b in samples if (c := lacking_columns(view, b))}.items():
        cause = f"it names {', '.join(columns)}, which an insert into {table} lacks"
        yield fault(subject, TableError(cause, "Correct the name, or the field stays null"))
    try:
        tables = find_tables(client, view)
        for node in view.nodes.values():
            if rows := tables.get(node.table):
                rows.searched(node.join_columns())
    except TrailfoldError as error:
        yield fault(subject, error)
        return
    sampled = {node.table for batch in samples for node in view.nodes_of(batch.table)}
    if unseen := sorted({*view.tables} - tables.keys() - sampled):
        text = f"no row index or sample holds {', '.join(unseen)}. Check the name, or again later."
        yield Finding("note", subject, text)
    else:
        yield Finding("ok", subject, f"can join {', '.join(view.tables)}")


def _try_function(view: View, name: str) -> str:
    load_function(name, view.settings.python_path)
    return f"{name} is set up"
