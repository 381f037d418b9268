"""Brings an index's mapping up to a batch's columns, and leaves what the user mapped alone."""

import re
from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from trailfold.changes.types import ColumnType
from trailfold.changes.values import Value, decode_json, encode_json
from trailfold.errors import TableError
from trailfold.search.client import Client, RefusedError
from trailfold.search.fields import Field, choose_field, extend_field, searchable
from trailfold.search.index import Index, read_index
from trailfold.search.names import TRAIL_FIELD
from trailfold.search.trail_mapping import closing

TRAIL_MAPPING: Field = {"type": "object", "enabled": False}

_FIELD_LIMIT_SETTING = "index.mapping.total_fields.limit"
# Oracle allows 4,096 columns, and each can take three fields.
_FIELD_LIMIT = 12_500
_DETECTED_AS = {"text": "string", "keyword": "string"}


class Column(NamedTuple):
    values: Sequence[Value]
    """The batch's, without NULLs."""
    declared: ColumnType | None
    is_key: bool
    is_joined: bool
    """Whether a view finds rows by it."""
    by_user: bool
    """Whether the settings declare the type, and not the chunk."""


def map_columns(client: Client, index: Index, columns: Mapping[str, Column]) -> Index:
    """The index with every column mapped that can be. Keyed by field name."""
    require_whole_source(index)
    return extend_mapping(client, index, lambda mapping: _additions(mapping, columns))


def extend_mapping(
    client: Client, index: Index, lacking: Callable[[dict[str, Any]], dict[str, Field]]
) -> Index:
    """The index, once `lacking` finds no field to add to its mapping."""
    backoff = client.backoff()
    while additions := lacking(index.mapping):
        refusal = None
        try:
            client.request("PUT", f"/{index.path}/_mapping", {"properties": additions})
        except RefusedError as error:
            refusal = error.failure
        # Another worker may have mapped the same column, from other values. Its choice stands.
        latest = read_index(client, index.path)
        if latest.mapping != index.mapping:
            # A rebuild may have made the name an alias, and only by that name is a write refused.
            index = index._replace(mapping=latest.mapping)
        elif refusal and refusal.reason.lower().startswith(("mapper [", "mapper for [")):
            # The loser of that race can be told before the winner's choice is published.
            backoff.wait(refusal.reason)
        elif refusal and "total fields" in refusal.reason and _lift_field_limit(client, index):
            continue
        else:
            raise TableError(
                f"{index.path} does not take a mapping for {', '.join(list(additions)[:5])}: "
                f"{refusal and (refusal.reason or refusal)}",
                "Correct the index's settings or map the columns yourself",
            )
    return index


def _lift_field_limit(client: Client, index: Index) -> bool:
    """The default is too low for a wide table. False if someone has set a limit already."""
    path = f"/{index.path}/_settings"
    if client.request("GET", f"{path}/{_FIELD_LIMIT_SETTING}"):
        return False
    client.request("PUT", path, {_FIELD_LIMIT_SETTING: _FIELD_LIMIT})
    return True


def require_whole_source(index: Index) -> None:
    source = index.mapping.get("_source", {})
    if source.get("enabled") is False or source.get("includes") or source.get("excludes"):
        raise TableError(
            f"{index.path} does not keep the whole _source, so an update would lose columns",
            "Use an index that does",
        )


def takes_new_fields(mapping: Mapping[str, Any]) -> bool:
    return str(mapping.get("dynamic")).lower() not in ("false", "strict")


def _additions(mapping: dict[str, Any], columns: Mapping[str, Column]) -> dict[str, Field]:
    mapped = mapping.get("properties", {})
    trail = closing(mapped[TRAIL_FIELD]) if TRAIL_FIELD in mapped else TRAIL_MAPPING
    additions = {TRAIL_FIELD: trail} if trail else {}
    for name, (values, declared, is_key, is_joined, by_user) in columns.items():
        if name in mapped:
            field = extend_field(mapped[name], values)
        elif takes_new_fields(mapping):
            field = choose_field(declared, values, is_key=is_key or is_joined, by_user=by_user)
            if field and is_joined:
                field = searchable(field)
            field = field and users_template(mapping, name, field, values)
        else:
            field = None
        if field:
            additions[name] = field
    return additions


def users_template(
    mapping: dict[str, Any], name: str, ours: Field, values: Sequence[Value]
) -> Field:
    """What the user's first matching dynamic template asks for, or else our choice.

    Left to the server, the field would appear in the middle of a request, too late to check the
    values against its type.
    """
    detected = _DETECTED_AS.get(ours["type"], ours["type"])
    # To the server, GoldenGate's times are strings, and a number with no point is a long.
    also = {str: "string", int: "long"}.get(type(values[0])) if values else None
    for named in mapping.get("dynamic_templates", ()):
        [template] = named.values()
        wanted = template.get("match_mapping_type", "*")
        if wanted in ("*", detected, also) and _matches_name(template, name):
            text = encode_json(template["mapping"]).replace(b"{name}", encode_json(name)[1:-1])
            field: Field = decode_json(text.replace(b"{dynamic_type}", ours["type"].encode()))
            return field if field.get("type", ours["type"]) != ours["type"] else ours | field
    return ours


def _matches_name(template: dict[str, Any], path: str) -> bool:
    def matches(rule: str) -> bool:
        if rule.startswith("path_"):
            return fnmatchcase(path, template[rule])
        name = path.rpartition(".")[2]
        if template.get("match_pattern") == "regex":
            return re.fullmatch(template[rule], name) is not None
        return fnmatchcase(name, template[rule])

    return all(matches(rule) for rule in ("match", "path_match") if rule in template) and not any(
        matches(rule) for rule in ("unmatch", "path_unmatch") if rule in template
    )
