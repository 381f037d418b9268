"""What an index that others have filled must be like, before trailfold first writes it."""

import json
from collections.abc import Iterator
from itertools import islice
from typing import Any
from urllib.parse import quote

from trailfold.changes.batch import Batch
from trailfold.changes.position import NOWHERE
from trailfold.errors import TableError
from trailfold.search.client import Client, RefusedError
from trailfold.search.documents import decode_row
from trailfold.search.fit import DATES
from trailfold.search.id_survey import NEW_INDEX, IdSurvey
from trailfold.search.index import Index
from trailfold.search.mappings import TRAIL_MAPPING, require_whole_source
from trailfold.search.names import TRAIL_FIELD, field_name, index_name
from trailfold.search.pages import EVERYTHING, Hit, Pager, refresh
from trailfold.search.trail_mapping import has_only_own_parts, takes_any_position

_SAMPLE_DOCUMENTS = 1000


def take_over(client: Client, index: Index, batch: Batch) -> bool:
    """Whether it has documents. It writes nothing, and refuses what would double or lose rows."""
    return Survey(client, index, batch).run(_SAMPLE_DOCUMENTS).documents > 0


def require_mapped(index: Index, batch: Batch) -> None:
    """`_trail` is no obstacle: a strict mapping takes a field that is added by request."""
    unmapped = set(map(field_name, batch.columns)) - index.fields.keys()
    if unmapped and index.mapping.get("dynamic") == "strict":
        raise TableError(
            f"the mapping of {index.path} is strict and lacks {', '.join(sorted(unmapped))}",
            "Map these fields or `drop` the columns, or rows that have them become dead letters",
        )


class Survey:
    """Of one index, for the table of a batch, which tells its key, types and columns."""

    def __init__(self, client: Client, index: Index, batch: Batch) -> None:
        self._client = client
        self._index = index
        self._batch = batch
        self.documents = 0
        self.newest = NOWHERE
        """The highest position that trailfold has written to any of them."""

    def run(self, most: int | None = None) -> "Survey":
        index, batch = self._index, self._batch
        self._require_plain_index()
        # A log is only added to, under ids of trailfold's own. A truncate names no key.
        ids = IdSurvey(batch) if batch.key and not batch.is_log else None
        # In a date field, trailfold itself stores a key in another spelling than its id has.
        respells = any(index.fields.get(field_name(c), {}).get("type") in DATES for c in batch.key)
        lowered = {field_name(column).lower() for column in batch.columns}
        fields = set(index.fields)

        for hit in islice(self._hits(), most):
            self.documents += 1
            source = hit["_source"]
            is_ours = TRAIL_FIELD in source
            if hit.get("_routing", hit["_id"]) != hit["_id"]:
                raise self._routed()
            if is_ours:
                self._note_trail(source)
            fields.update(name for name in source if name.lower() in lowered)
            if ids and not (is_ours and respells):
                ids.add(hit["_id"], source)

        if self.documents:
            self._require_whole_index()
            self._require_no_namesakes(fields)
            require_mapped(index, batch)
        if ids:
            ids.require_match(index.path)
        return self

    def _hits(self) -> Iterator[Hit]:
        """Each once, unless it is written meanwhile."""
        refresh(self._client, self._index.path)
        pager, at_cursor = Pager(self._client), set[str]()
        # An index that has never had a mapping cannot be sorted.
        if not pager.count(self._index.path):
            return
        for hits, cursor in pager.pages(self._index.path, EVERYTHING):
            yield from (hit for hit in hits if hit["_id"] not in at_cursor)
            at_cursor = {hit["_id"] for hit in hits if hit["sort"] == [cursor]}

    def _require_plain_index(self) -> None:
        index = self._index
        if index.mapping.get("_data_stream_timestamp", {}).get("enabled"):
            raise TableError(
                f"{index_name(self._batch.table)} is a data stream, which takes no updates",
                NEW_INDEX,
            )
        require_whole_source(index)
        if index.mapping.get("_routing", {}).get("required"):
            raise self._routed()
        if (trail := index.fields.get(TRAIL_FIELD, TRAIL_MAPPING)).get("enabled") is False:
            return
        if not has_only_own_parts(trail):
            raise self._trail_is_taken()
        if not takes_any_position(trail):
            mappings = json.dumps({"properties": {TRAIL_FIELD: TRAIL_MAPPING}})
            raise TableError(
                f"{index.path} maps a part of {TRAIL_FIELD} so that it could reject a position",
                f"Reindex it into an index whose mappings have `{mappings}`. Then delete it, "
                "and give the new one its name as an alias",
            )

    def _note_trail(self, source: dict[str, Any]) -> None:
        trail = source[TRAIL_FIELD]
        if not (isinstance(trail, dict) and "v" in trail and "at" in trail):
            raise self._trail_is_taken()
        self.newest = max(self.newest, decode_row(source).newest())

    def _require_whole_index(self) -> None:
        """trailfold writes past an alias, so a truncate would reach what its filter hides."""
        name = index_name(self._batch.table)
        if (path := quote(name, safe="")) == self._index.path:
            return
        try:
            found = self._client.request("GET", f"/{self._index.path}/_alias/{path}")
        except RefusedError as error:
            # Nothing else takes this right, and another table's documents show in their ids.
            if error.failure.is_denial:
                return
            raise
        if any("filter" in each["aliases"].get(name, {}) for each in found.values()):
            raise TableError(
                f"{name} is an alias with a filter, so {self._index.path} may hold others' rows",
                NEW_INDEX,
            )

    def _require_no_namesakes(self, fields: set[str]) -> None:
        columns = set(map(field_name, self._batch.columns))
        others = {field.lower(): field for field in sorted(fields - columns)}
        pairs = ((column, others.get(column.lower())) for column in sorted(columns - fields))
        if renames := ", ".join(f'"{column}" = "{field}"' for column, field in pairs if field):
            raise TableError(
                f"{self._index.path} has fields that differ from the columns only in letter case, "
                "and would keep their old values beside the new",
                f"Set the table's `rename = {{ {renames} }}`",
            )

    def _routed(self) -> TableError:
        return TableError(
            f"{self._index.path} has custom routing, so a change would miss its document",
            f"{NEW_INDEX}. A view can be routed",
        )

    def _trail_is_taken(self) -> TableError:
        return TableError(
            f"{self._index.path} uses the field {TRAIL_FIELD}, where trailfold keeps its positions",
            NEW_INDEX,
        )
