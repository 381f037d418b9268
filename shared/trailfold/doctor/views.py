"""The views: whether each one's tables, columns and function are there to be used."""

from collections.abc import Iterator, Sequence
from functools import partial

from trailfold.changes.batch import Batch
from trailfold.doctor.finding import Finding, attempt, fault
from trailfold.errors import TableError, TrailfoldError
from trailfold.search.client import Client
from trailfold.search.index import find_named
from trailfold.search.names import field_name, index_name
from trailfold.search.rebuild.definitions import definition_of
from trailfold.search.rebuild.generations import find_successors
from trailfold.search.views.enrich import load_function
from trailfold.search.views.mappings import Fields, declared_mapping, flat_settings, spelt
from trailfold.search.views.misspelt import lacking_columns, unseen_names
from trailfold.search.views.record import peek_record
from trailfold.search.views.shape import View
from trailfold.search.views.tables import find_tables, require_joinable

_FIXED_SETTINGS = ("index.number_of_shards", "index.analysis.", "index.sort.", "index.codec")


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
        record = peek_record(client, view.name)
        changed = _fixed_in_place(client, view)
        doubts = list(unseen_names(client, view, tables, sampled))
    except TrailfoldError as error:
        yield fault(subject, error)
        return
    if record.successor:
        yield unfinished_rebuild(subject, view.name, f"*{record.successor}")
    elif changed:
        cause = f"its index has another {', '.join(changed)}, which cannot be changed in place"
        yield fault(subject, TableError(cause, f"Run `trailfold rebuild {view.name}`"))
    yield from (Finding("note", subject, f"it {doubt}.") for doubt in doubts)
    if not (doubts or changed):
        yield Finding("ok", subject, f"can join {', '.join(view.tables)}")


def check_rebuilds(client: Client, table: str) -> Iterator[Finding]:
    """Of a table's index."""
    name = index_name(table)
    for successor in find_successors(client, name, find_named(client, name)):
        yield unfinished_rebuild(table, table, successor)


def unfinished_rebuild(subject: str, name: str, index: str) -> Finding:
    return Finding(
        "note",
        subject,
        f"a rebuild has not ended, and the hidden {index} holds a copy of its values. Unless it "
        f"is still running, run `trailfold rebuild {name}` again, or with --abandon.",
    )


def _fixed_in_place(client: Client, view: View) -> list[str]:
    if (index := find_named(client, view.name)) is None:
        return []
    present = definition_of(client, index)
    declared = flat_settings(view.settings.settings)
    settings = [
        name
        for name, value in declared.items()
        if name.startswith(_FIXED_SETTINGS) and spelt(value) != present.settings.get(name)
    ]
    return [*settings, *_retyped(present.fields, declared_mapping(view)["properties"], "")]


def _retyped(present: Fields, declared: Fields, above: str) -> Iterator[str]:
    for name in sorted(present.keys() & declared.keys()):
        both = present[name], declared[name]
        for option, default in (("type", "object"), ("analyzer", "default")):
            if both[0].get(option, default) != both[1].get(option, default):
                yield f"{option} for {above}{name}"
        inner = (field.get("properties", {}) for field in both)
        yield from _retyped(next(inner), next(inner), f"{above}{name}.")


def _lacking_in_samples(view: View, samples: Sequence[Batch]) -> Iterator[str]:
    """Only an insert shows every column."""
    for batch in samples:
        lacking = lacking_columns(view.nodes_of(batch.table), set(map(field_name, batch.columns)))
        if lacking and batch.first_insert:
            yield f"it names {', '.join(lacking)}, which an insert into {batch.table} lacks"


def _try_function(view: View, name: str) -> str:
    load_function(name, view.settings.python_path)
    return f"{name} is set up"
