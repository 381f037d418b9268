"""The new indexes of a view that is being rebuilt. Only the run that made them writes them."""

from trailfold.search.client import Client
from trailfold.search.index import Index, find_named
from trailfold.search.mappings import require_whole_source
from trailfold.search.names import stem
from trailfold.search.pages import Pager
from trailfold.search.rebuild import generations
from trailfold.search.rebuild.definitions import Definition, definition_of, from_templates
from trailfold.search.rebuild.generations import Succession
from trailfold.search.views.indexes import UnfitIndexError, ViewIndexes
from trailfold.search.views.mappings import Fields, declared_mapping, index_definition
from trailfold.search.views.notes import Notes
from trailfold.search.views.record import Record, ViewRecord
from trailfold.search.views.refills import Refills
from trailfold.search.views.shape import View


class Successors(ViewIndexes):
    def __init__(
        self, client: Client, view: View, notes: Notes, generation: str, wanted: Fields
    ) -> None:
        record = ViewRecord(client, view.name, notes)
        super().__init__(client, view, record, Refills(client, view, notes, record), Pager(client))
        self._generation = generation
        self._wanted = wanted
        self.by_name: dict[str, Succession] = {}

    def lasting(self, path: str) -> str:
        return path

    def as_record(self, *, is_scattered: bool) -> Record:
        """What a publisher needs, to look for copies among these alone."""
        with self._lock:
            names = [succession.new.name for succession in self.by_name.values()]
        return Record(indexes=dict.fromkeys(names, ""), was_scattered=is_scattered)

    def _entered(self, name: str, record: Record) -> Index:
        self._admit(name, len(self.by_name))
        if old := find_named(self._client, name):
            self._require_own(name, old)
            # A swap deletes the old index, so the view must have taken it as its own before.
            if not (name == self._view.name or name in record.indexes or old.view):
                raise UnfitIndexError(f"the index {name} is another's. Correct the value")
        own = stem(old.name) if old else name
        definition = self._definition(old, from_templates(self._client, own))
        new = generations.create(self._client, own + self._generation, definition, old)
        if self._view.settings.write == "merge":
            require_whole_source(new)
        self.by_name[name] = Succession(name, old, new)
        return new

    def _definition(self, old: Index | None, templates: Definition) -> Definition:
        declared = Definition.of(index_definition(self._view))
        if old is None:
            return templates.under(declared)
        before = definition_of(self._client, old)
        if not old.view:
            # The user made it, so all of its mapping is theirs.
            return before.under(templates).under(
                declared._replace(mapping=declared_mapping(self._view))
            )
        kept = {"_meta": before.mapping["_meta"]}
        if self._view.settings.write == "merge":
            ours = {*self._wanted, *declared.fields}
            kept["properties"] = {n: f for n, f in before.fields.items() if n not in ours}
            kept["dynamic_templates"] = before.mapping.get("dynamic_templates", [])
        return before._replace(mapping=kept).under(templates).under(declared)
