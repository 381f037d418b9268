"""Finds a view's documents in any of its indexes, under any routing. It creates nothing."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from urllib.parse import quote

from trailfold.search.client import Client
from trailfold.search.names import TRAIL_FIELD
from trailfold.search.pages import Hit, Pager, Query, refresh

TRAIL_ONLY = {"_source": [TRAIL_FIELD]}

# The server takes 4 KiB in a request's first line.
_MAX_PATH_CHARACTERS = 3000


def path_groups(names: Collection[str]) -> list[str]:
    """Each names as many of the indexes as one request can."""
    groups = [""]
    for name in sorted(names):
        if len(groups[-1]) + len(path := quote(name, safe="")) > _MAX_PATH_CHARACTERS:
            groups.append("")
        groups[-1] += f",{path}" if groups[-1] else path
    return list(filter(None, groups))


def refreshed(client: Client, names: Collection[str]) -> list[str]:
    groups = path_groups(names)
    for paths in groups:
        refresh(client, paths, ignore_unavailable="true")
    return groups


def find_copies(
    pager: Pager, groups: Iterable[str], ids: Collection[str], fetch: Query
) -> Iterator[Hit]:
    for paths in groups:
        yield from pager.hits(paths, {"ids": {"values": [*ids]}}, fetch, ignore_unavailable="true")


def by_id(hits: Iterable[Hit]) -> dict[str, list[Hit]]:
    """Once each, though a search can give a document twice."""
    found = defaultdict(list)
    for hit in {(hit["_id"], hit["_index"], hit.get("_routing")): hit for hit in hits}.values():
        found[hit["_id"]].append(hit)
    return dict(found)


def in_rounds(hits: Iterable[Hit]) -> Iterator[tuple[str, dict[str, Hit], dict[str, str]]]:
    """An index's path, hits by id, and their routing. One request can name an id only once."""
    rounds: defaultdict[tuple[str, int, bool], dict[str, Hit]] = defaultdict(dict)
    for id_, copies in by_id(hits).items():
        for number, hit in enumerate(copies):
            rounds[quote(hit["_index"], safe=""), number, "_routing" in hit][id_] = hit
    for (path, _, is_routed), own in rounds.items():
        yield path, own, {id_: hit["_routing"] for id_, hit in own.items() if is_routed}
