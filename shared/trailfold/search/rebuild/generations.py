"""The life of a rebuild's index: created hidden, then swapped in or discarded.

The name of an index that is removed becomes an alias in the same step. So a stalled worker cannot
create it again, and of a swap and a discard that race, the later one is refused as a whole.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple
from urllib.parse import quote

from trailfold.config.load import merged
from trailfold.errors import TableError
from trailfold.search.client import Client, RefusedError
from trailfold.search.index import HIDDEN, Index, explained, find_concrete, open_index
from trailfold.search.names import generation_of, stem
from trailfold.search.pages import refresh
from trailfold.search.rebuild.definitions import Definition, definition_of

DISCARDED_INDEX = ".trailfold-discarded"

_HIDDEN = "index.hidden"
_STAYS_HIDDEN = "stays_hidden"
_RETIRED = {"is_hidden": True, "is_write_index": False}


class Outcome(NamedTuple):
    name: str
    """Of the index that is now in use."""
    documents: int = 0
    changes: Sequence[str] = ()


class Succession(NamedTuple):
    name: str
    """By which readers know the index."""
    old: Index | None
    new: Index


class OvertakenError(TableError):
    def __init__(self) -> None:
        super().__init__("another run has replaced or abandoned this rebuild", "Let that one end")


def create(client: Client, name: str, definition: Definition, old: Index | None) -> Index:
    """No reader finds it, by a wildcard or by an alias that a template gives it."""
    stays_hidden = str(definition.settings.get(_HIDDEN)).lower() == "true"
    label = {"_meta": {"trailfold": {_STAYS_HIDDEN: stays_hidden}}}
    body = {
        "settings": {**definition.settings, _HIDDEN: True},
        "mappings": merged(definition.mapping, label),
        "aliases": {
            alias: {**options, "is_write_index": False}
            for alias, options in definition.aliases.items()
            if options.get("is_write_index")
        }
        | {_closing_alias(name): _RETIRED},
    }
    # Now, since the new index may take the last shard that the cluster allows.
    _open_nowhere(client)
    with explained("the new index cannot be created", "Correct its definition or its template"):
        index = open_index(client, name, body)
    if index.name != name:
        raise OvertakenError
    closing = _closing_alias(name)
    _remove_aliases(client, index, definition_of(client, index).aliases.keys() - {closing})
    if old:
        _outrank(client, index, old)
    _remove_aliases(client, index, {closing})
    # A close that was given up on may have run since.
    client.request("POST", f"/{index.path}/_open")
    return index


def swap_in(client: Client, successions: Sequence[Succession]) -> None:
    """All in one step, with the aliases that the old indexes had."""
    actions: list[dict[str, Any]] = []
    for name, old, new in successions:
        refresh(client, new.path)
        aliases = dict(definition_of(client, old).aliases) if old else {}
        aliases.setdefault(name, {})
        if old:
            actions.append({"remove_index": {"index": old.name}})
            aliases.setdefault(old.name, _RETIRED if generation_of(old.name) else {})
        actions += [
            {"add": {**options, "index": new.name, "alias": alias}}
            for alias, options in aliases.items()
        ]
    with explained("the indexes cannot be swapped", "Run the command again"):
        try:
            client.request("POST", "/_aliases", {"actions": actions})
        except RefusedError:
            # So is the repeat of a request whose reply was lost.
            name, _, new = successions[0]
            if name not in definition_of(client, new).aliases or not find_concrete(
                client, new.name
            ):
                raise


def reveal(client: Client, index: Index) -> None:
    if not index.mapping.get("_meta", {}).get("trailfold", {}).get(_STAYS_HIDDEN):
        client.request("PUT", f"/{index.path}/_settings", {_HIDDEN: None})


def find_generations(client: Client, start: str = "", end: str = "") -> list[str]:
    """The indexes that rebuilds have made, in use or not, whose names start and end so."""
    pattern = f"{quote(start, safe='')}*{end}"
    found = client.request("GET", f"/{pattern}/_settings/index.uuid", expand_wildcards="all")
    return sorted(n for n in found if generation_of(n) and n.startswith(start) and n.endswith(end))


def find_successors(client: Client, name: str, live: Index | None) -> list[str]:
    """What unfinished rebuilds of a row index have made."""
    own = stem(live.name) if live else name
    found = find_generations(client, f"{own}.")
    return [other for other in found if stem(other) == own and not (live and other == live.name)]


def is_unused(client: Client, index: Index) -> bool:
    """Whether it was never swapped in."""
    about = definition_of(client, index)
    return stem(index.name) not in about.aliases and about.settings.get(_HIDDEN) == "true"


def discard(client: Client, names: Sequence[str], live: Index | None) -> None:
    """Refused if `live` has been swapped out meanwhile, perhaps for one of them."""
    if not names:
        return
    nowhere = _open_nowhere(client).name
    actions: list[dict[str, Any]] = [{"remove_index": {"index": name}} for name in names]
    actions += [{"add": {**_RETIRED, "index": nowhere, "alias": name}} for name in names]
    if live:
        # It removes nothing, but needs an index of that name, and not an alias.
        actions.append({"remove": {"index": live.name, "alias": names[0], "must_exist": False}})
    try:
        client.request("POST", "/_aliases", {"actions": actions})
    except RefusedError as error:
        if error.failure.is_denial:
            raise
        if any(find_concrete(client, name) for name in names):
            raise TableError("another rebuild is at work on it", "Let that one end") from None


def _open_nowhere(client: Client) -> Index:
    """Where the name of a discarded index leads, so that a stalled run cannot harm one in use."""
    return open_index(client, DISCARDED_INDEX, {"settings": HIDDEN, "mappings": {"dynamic": False}})


def _closing_alias(name: str) -> str:
    """It is gone before the index is filled, so a close that runs late finds nothing to close."""
    return f"{stem(name)}.closing-{name.rpartition('-')[2]}"


def _remove_aliases(client: Client, index: Index, aliases: set[str]) -> None:
    if not aliases:
        return
    try:
        removal = {"remove": {"index": index.name, "aliases": sorted(aliases)}}
        client.request("POST", "/_aliases", {"actions": [removal]})
    except RefusedError:
        if not aliases.isdisjoint(definition_of(client, index).aliases):
            raise


def _outrank(client: Client, new: Index, old: Index) -> None:
    """The first index's name becomes an alias of this one. A write that was guarded by a sequence
    number from there must not match here, and cannot under a higher primary term."""
    highest = max(_primary_terms(client, old))
    while min(_primary_terms(client, new)) <= highest:
        client.request("POST", f"/{quote(_closing_alias(new.name), safe='')}/_close")
        client.request("POST", f"/{new.path}/_open")


def _primary_terms(client: Client, index: Index) -> list[int]:
    path = f"/_cluster/state/metadata/{index.path}"
    found = client.request("GET", path, filter_path="metadata.indices.*.primary_terms")
    if (about := found.get("metadata", {}).get("indices", {}).get(index.name)) is None:
        raise OvertakenError
    return list(about["primary_terms"].values())
