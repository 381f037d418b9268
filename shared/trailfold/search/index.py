"""Finds the index behind a name, and creates it on first use."""

from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

import msgspec

from trailfold.errors import TableError
from trailfold.search.client import Client, RefusedError

HIDDEN = {"index": {"hidden": True, "auto_expand_replicas": "0-1"}}
"""For a side index, which so stays out of the user's wildcard searches and catch-all templates."""


class Index(NamedTuple):
    path: str
    """The concrete index, ready for a URL. Through an alias, a sequence number read in one index
    could match in another after a swap."""
    mapping: dict[str, Any]

    @property
    def name(self) -> str:
        return unquote(self.path)

    @property
    def fields(self) -> dict[str, Any]:
        fields: dict[str, Any] = self.mapping.get("properties", {})
        return fields

    @property
    def lineage(self) -> str:
        """Set in a row index that trailfold created."""
        return self._label("lineage")

    @property
    def view(self) -> str:
        """Set in an index that a view created."""
        return self._label("view")

    def _label(self, name: str) -> str:
        return str(self.mapping.get("_meta", {}).get("trailfold", {}).get(name, ""))


class _Description(msgspec.Struct):
    mappings: dict[str, Any]


@contextmanager
def explained(cause: str, remedy: str) -> Iterator[None]:
    """Around requests that hold no row for the server's reason to quote."""
    try:
        yield
    except RefusedError as error:
        if error.failure.is_denial:
            raise
        raise TableError(f"{cause}: {error.failure.reason}", remedy) from None


def read_index(client: Client, path: str) -> Index:
    found = client.request("GET", f"/{path}/_mapping")
    try:
        described = msgspec.convert(found, dict[str, _Description])
    except msgspec.ValidationError:
        raise client.not_opensearch() from None
    if len(described) != 1:
        raise TableError(f"{path} is an alias of {len(found)} indexes", "Point it at exactly one")
    [(concrete, description)] = described.items()
    return Index(quote(concrete, safe=""), description.mappings)


def find_index(client: Client, path: str) -> Index | None:
    try:
        return read_index(client, path)
    except RefusedError as error:
        if error.failure.status != HTTPStatus.NOT_FOUND:
            raise
    return None


def find_named(client: Client, name: str) -> Index | None:
    return find_index(client, quote(name, safe=""))


def find_concrete(client: Client, name: str) -> Index | None:
    """None if the name is free, or an alias."""
    index = find_named(client, name)
    return index if index and index.name == name else None


def is_replaced(client: Client, index: Index) -> bool:
    """Whether its name has become an alias of another index."""
    return (find_index(client, index.path) or index).path != index.path


def open_index(client: Client, name: str, definition: dict[str, Any]) -> Index:
    """The index or alias called `name`. The user's templates apply if it has to be created."""
    path = quote(name, safe="")
    backoff = client.backoff()
    while True:
        if index := find_index(client, path):
            return index
        try:
            client.request("PUT", f"/{path}", definition)
            return read_index(client, path)
        except RefusedError as error:
            if error.failure.kind == "validation_exception":
                # As at the cluster's limit on shards. The request holds no row to be quoted.
                cause = f"the index {name} cannot be created: {error.failure.reason}"
                raise TableError(cause.rstrip(";"), "Correct that, or raise the limit") from None
            if error.failure.kind != "resource_already_exists_exception":
                raise
            # Another worker made it, and it may not be published yet.
            backoff.wait(error.failure)
