"""Refuses an export whose keys the changes would miss, since they spell them otherwise."""

import re
from base64 import b64decode
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice

from trailfold.changes.keys import key_reader
from trailfold.changes.position import BEFORE_TRAILFOLD, NOWHERE, Position, is_made_up
from trailfold.changes.values import MisfitError
from trailfold.config.settings import Settings
from trailfold.errors import TableError
from trailfold.operating.folded import Folded
from trailfold.operating.known import find_rows
from trailfold.search.client import Client
from trailfold.search.documents import decode_row
from trailfold.search.names import TRAIL_FIELD
from trailfold.search.pages import EVERYTHING, Pager, refresh
from trailfold.storage.base import Storage

_SAMPLE = 1000
_INCIDENTAL = re.compile(r" 00:00:00|\s|(?<![^_])0+(?=\d)|(?<=:\d\d)(?:Z|[+-][\d:]+)")


def require_known_spelling(settings: Settings, state: Storage, folded: Folded) -> None:
    sample = set(deque(_indexed_keys(settings, folded), maxlen=_SAMPLE))
    sample = sample or set(islice(_staged_keys(settings, state, folded), _SAMPLE))
    by_rough_form = {form: key for key in sample for form in _rough_forms(key)}
    exact, rough = set[str](), set[str]()
    for key in folded.lot.each_key() if sample else ():
        if key in sample:
            exact.add(key)
        elif alike := by_rough_form.get(_rough(key)):
            rough.add(alike)
    if len(rough - exact) > len(exact):
        raise TableError(
            f"the export spells the key of {folded.table.name} ({', '.join(folded.table.key)}) "
            "otherwise than the chunks do: in its time of day, zone, padding, letter case or hex",
            "Export it as `trailfold inspect` shows it, or later changes would add second rows",
        )


def _indexed_keys(settings: Settings, folded: Folded) -> Iterator[str]:
    """The one that was last written comes last."""
    if not settings.opensearch.url:
        return
    client = Client(settings.opensearch)
    if not ((rows := find_rows(client, folded.table.name)) and rows.mark.key):
        return
    refresh(client, path := rows.index.path)
    # The positions are not indexed, so no query can leave out the rows of a load.
    for hit in Pager(client).hits(path, EVERYTHING, {"_source": [TRAIL_FIELD]}):
        row = decode_row(hit["_source"])
        if _has_a_change([row.base, *row.positions.values()]):
            yield hit["_id"]


def _staged_keys(settings: Settings, state: Storage, folded: Folded) -> Iterator[str]:
    """The newest come first."""
    if not settings.warehouse.wants_stage():
        return
    from trailfold.warehouse.staged_rows import StagedRows

    key_of = key_reader(folded.table)
    for image, row in StagedRows(state, folded.table.name, NOWHERE):
        if _has_a_change(row.positions.values()):
            with suppress(KeyError, MisfitError):
                yield key_of(image)


def _has_a_change(positions: Iterable[Position]) -> bool:
    """A row that only an export wrote says nothing of how the chunks spell its key."""
    return any(at == BEFORE_TRAILFOLD or not is_made_up(at) for at in positions)


def _rough(key: str) -> str:
    return _INCIDENTAL.sub("", key).lower()


def _rough_forms(key: str) -> Iterator[str]:
    yield _rough(key)
    # GoldenGate writes RAW in base64, and most tools export it in hex.
    with suppress(ValueError):
        yield _rough(b64decode(key, validate=True).hex())
