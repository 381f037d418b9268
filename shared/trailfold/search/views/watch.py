"""Notes the documents that a row's write will affect, before it is sent."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager

from trailfold.changes.batch import Batch
from trailfold.changes.values import Image, encode_json
from trailfold.search.index import Index
from trailfold.search.names import field_name
from trailfold.search.views.links import links_of
from trailfold.search.views.notes import Held, Kind, Note, Notes, split
from trailfold.search.views.shape import Node, View, find_fields

Write = tuple[str, Image, Image]


class TableWatch:
    def __init__(
        self,
        views: Sequence[View],
        batch: Batch,
        notes: Notes,
        stir: Callable[[], object],
        on_written: Callable[[str, int], object],
    ) -> None:
        """`stir` is called once there may be notes to see to. `on_written` gets the row index and
        the number of items that were noted for it."""
        self._places = [(view, node) for view in views for node in view.nodes_of(batch.table)]
        self._notes = notes
        self._stir = stir
        self._on_written = on_written
        self._noted: list[int] = []
        self._fields = set(map(field_name, batch.columns))
        self.views = {view.name: view.digest for view, _ in self._places}
        joined = [column for _, node in self._places for column in node.join_columns()]
        self.joined = set(find_fields(joined, self._fields))
        if batch.truncated and self._places:
            stir()

    @contextmanager
    def noting(self, index: Index) -> Iterator["_Noting"]:
        with self._notes.holding() as held:
            yield _Noting(self._places, self._fields | index.fields.keys(), held, self._stir)
        self._noted += [note.count for note in held.notes.values()]

    def finish(self, index: Index) -> None:
        self._notes.set_free()
        self._on_written(index.path, sum(self._noted))


class _Noting:
    def __init__(
        self,
        places: Sequence[tuple[View, Node]],
        fields: set[str],
        held: Held,
        stir: Callable[[], object],
    ) -> None:
        self._places = places
        self._fields = fields
        self._held = held
        self._writes: list[Write] = []
        self._stir = stir

    def see_repeat(self) -> None:
        """The first delivery may have died with its notes unfinished."""
        self._stir()

    def see(self, key: str, before: Image, after: Image) -> None:
        self._writes.append((key, before, after))

    def record(self) -> None:
        writes, self._writes = self._writes, []
        fields = self._fields.union(*(before for _, before, _ in writes))
        notes = [note for place in self._places for note in _notes(*place, writes, fields)]
        if notes:
            self._stir()
            self._held.add(notes)


def _notes(view: View, node: Node, writes: list[Write], fields: set[str]) -> Iterator[Note]:
    used = fields if node.takes_the_rest else find_fields(node.columns(), fields)
    telling = [write for write in writes if _differ(write[1], write[2], used)]
    if node.parent is None:
        yield from split(Note(view=view.name, kind=Kind.ROOTS), [k for k, _, a in telling if a])
        yield from split(Note(view=view.name, kind=Kind.GONE), [k for k, _, a in telling if not a])
        return
    # Where the row was, and where it will be.
    images = [image for _, *both in telling for image in both if image]
    links = {link for link in links_of(images, find_fields(node.on, fields)) if link is not None}
    note = Note(view=view.name, kind=Kind.LINKS, path=node.path, digest=view.digest)
    yield from split(note, links)


def _differ(before: Image, after: Image, fields: Collection[str]) -> bool:
    if not (before and after):
        return True
    # Bytes and doubles come back from the index as other types.
    return any(
        before.get(name) != after.get(name)
        and encode_json(before.get(name)) != encode_json(after.get(name))
        for name in fields
    )
