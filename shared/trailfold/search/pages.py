"""Searches that miss no document, in pages of a bounded size."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple, TypeAlias

from trailfold.changes.values import encode_json
from trailfold.errors import OutageError
from trailfold.search.client import Client

Hit: TypeAlias = dict[str, Any]
Query: TypeAlias = dict[str, Any]

EVERYTHING: Query = {"match_all": {}}
WHOLE_SOURCE: Query = {"_source": True}
FIRST_READ = 32

_READ_GROWTH = 16
_READ_BYTES = 16 * 1024 * 1024
_MAX_HITS = 10_000


class ShardFailedError(OutageError):
    """A search or a refresh was answered, but not for the whole index."""


def next_read(count: int, documents: Iterable[Hit]) -> int:
    """A small change can belong to a large document, so reads grow only as sizes become known."""
    sample = list(islice(documents, FIRST_READ))
    typical_bytes = len(encode_json(sample)) // max(len(sample), 1)
    return max(1, min(count * _READ_GROWTH, _READ_BYTES // typical_bytes))


def refresh(client: Client, indexes: str, **params: str) -> None:
    """A search sees only what was refreshed. It must ask the primary, since a replica may lag."""
    require_all_shards(client.request("POST", f"/{indexes}/_refresh", **params), indexes)


def require_all_shards(reply: Any, index: str) -> Any:
    shards = reply["_shards"]
    searched_too_few = "hits" in reply and shards["successful"] < shards["total"]
    reached_none = shards["total"] and not shards["successful"]
    if shards["failed"] or reached_none or searched_too_few or reply.get("timed_out"):
        raise ShardFailedError(
            f"a shard of {index} failed", "Apply the chunk again once the index is healthy"
        )
    return reply


class Page(NamedTuple):
    hits: list[Hit]
    cursor: int | None
    """Where to go on, in this call or in another. None after the last page."""


class Pager:
    """Goes by sequence number, which a write only raises. So no document slips behind the cursor,
    though one may come twice. Unlike a scroll, a request can be repeated."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._sizes: dict[tuple[str, bool], int] = {}

    def pages(
        self,
        indexes: str,
        query: Query,
        cursor: int = 0,
        fetch: Query = WHOLE_SOURCE,
        **params: str,
    ) -> Iterator[Page]:
        """`fetch` says what a hit holds. Choosing from the source rounds its wide numbers."""
        kind, ties = (indexes, fetch is WHOLE_SOURCE), 0
        while True:
            # Each shard counts for itself, so several can have the number at which a page ends.
            size = min(ties + self._sizes.get(kind, FIRST_READ), _MAX_HITS)
            onward = [query, {"range": {"_seq_no": {"gte": cursor}}}]
            body = {
                "query": {"bool": {"filter": onward}} if cursor else query,
                "size": size,
                "sort": "_seq_no",
                "track_total_hits": False,
                **fetch,
            }
            reply = self._client.request(
                "POST", f"/{indexes}/_search", body, preference="_primary", **params
            )
            hits = require_all_shards(reply, indexes)["hits"]["hits"]
            if len(hits) < size:
                yield Page(hits, None)
                return
            sample = hits[:: max(1, size // FIRST_READ)]
            self._sizes[kind] = next_read(size, sample)
            [cursor] = hits[-1]["sort"]
            ties = sum(hit["sort"][0] == cursor for hit in hits)
            yield Page(hits, cursor)

    def count(self, index: str) -> int:
        return int(self._client.request("POST", f"/{index}/_count")["count"])

    def hits(self, indexes: str, query: Query, fetch: Query, **params: str) -> Iterator[Hit]:
        for page in self.pages(indexes, query, 0, fetch, **params):
            yield from page.hits
