"""The views: whether each one's tables, columns and function are there to be used."""

from collections.abc import Iterator, Sequence
from functools import partial

from trailfold.changes.batch import Batch
from trailfold.doctor.finding import Finding, attempt, fault
from trailfold.errors import TableError, TrailfoldError
from trailfold.search.client import Client
from trailfold.search.names import field_name
from trailfold.search.views.enrich import load_function
from trailfold.search.views.misspelt import lacking_columns, unseen_names
from trailfold.search.views.shape import View
from trailfold.search.views.tables import find_tables, require_joinable


def check_view(client: Client, view: View, samples: Sequence[Batch]) -> Iterator[Finding]:
    subject = f"the view {view.name}"
    if view.settings.enrich:
        yield attempt(subject, partial(_try_function, view, view.settings.enrich))
    for cause in sorted(set(_lacking_in_samples(view, samples))):
        yield fault(subject, TableError(cause, "Correct the name, or the field stays null"))
    try:
        tables = find_tables(client, view)
        require_joinable(view, tables)
        sampled = {node.table for batch in samples for node in view.nodes_of(batch.table)}
        doubts = list(unseen_names(client, view, tables, sampled))
    except TrailfoldError as error:
        yield fault(subject, error)
        return
    yield from (Finding("note", subject, f"it {doubt}.") for doubt in doubts)
    if not doubts:
        yield Finding("ok", subject, f"can join {', '.join(view.tables)}")


def _lacking_in_samples(view: View, samples: Sequence[Batch]) -> Iterator[str]:
    """Only an insert shows every column."""
    for batch in samples:
        lacking = lacking_columns(view.nodes_of(batch.table), set(map(field_name, batch.columns)))
        if lacking and batch.first_insert:
            yield f"it names {', '.join(lacking)}, which an insert into {batch.table} lacks"


def _try_function(view: View, name: str) -> str:
    load_function(name, view.settings.python_path)
    return f"{name} is set up"
