"""Finds the documents that a truncate reaches."""

from collections.abc import Generator
from contextlib import suppress

from trailfold.changes.position import Position
from trailfold.errors import TrailfoldError
from trailfold.search.client import Client
from trailfold.search.documents import decode_row
from trailfold.search.names import TRAIL_FIELD
from trailfold.search.pages import refresh, require_all_shards

_PAGE_SIZE = 5000
_KEEP_ALIVE = "5m"


def ids_reaching_below(
    client: Client, index: str, floor: Position, page_size: int = _PAGE_SIZE
) -> Generator[list[str]]:
    """Pages of the documents that may hold a column at or below `floor`. Misses none."""
    refresh(client, index)
    query = {"size": page_size, "sort": "_doc", "_source": [TRAIL_FIELD]}
    page = client.request(
        "POST", f"/{index}/_search", query, scroll=_KEEP_ALIVE, preference="_primary"
    )
    unseen = page["hits"]["total"]["value"]
    try:
        while hits := require_all_shards(page, index)["hits"]["hits"]:
            unseen -= len(hits)
            yield [hit["_id"] for hit in hits if decode_row(hit["_source"]).oldest() <= floor]
            cursor = {"scroll_id": page["_scroll_id"], "scroll": _KEEP_ALIVE}
            page = client.request("POST", "/_search/scroll", cursor)
    finally:
        # Only a courtesy: the scroll expires by itself.
        with suppress(TrailfoldError):
            client.request("DELETE", "/_search/scroll", {"scroll_id": page["_scroll_id"]})
    if unseen:
        # A retried request for a page whose reply was lost gets the page after it.
        yield from ids_reaching_below(client, index, floor)
