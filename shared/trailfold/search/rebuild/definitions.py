"""What a new index is created with: what the old one has, under what has been asked for since."""

from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from functools import reduce
from typing import Any, NamedTuple
from urllib.parse import quote

from trailfold.config.load import merged
from trailfold.search.client import Client
from trailfold.search.fields import Field
from trailfold.search.index import Index
from trailfold.search.views.mappings import flat_settings

# They describe one index's life. The server refuses most of them in a request.
_NOT_INHERITED = tuple(
    f"index.{name}"
    for name in (
        *("uuid", "creation_date", "provided_name", "version.", "history.", "resize.", "blocks."),
        *("routing.allocation.initial_recovery.", "verified_before_close", "remote_store."),
        "number_of_routing_shards",
    )
)


class Definition(NamedTuple):
    settings: Mapping[str, Any] = {}
    """Flat, as `index.number_of_shards`."""
    mapping: Mapping[str, Any] = {}
    aliases: Mapping[str, Any] = {}

    @classmethod
    def of(cls, body: Mapping[str, Any]) -> "Definition":
        """From the form in which OpenSearch takes and gives one."""
        settings = flat_settings(body.get("settings", {}))
        return cls(settings, body.get("mappings", {}), body.get("aliases", {}))

    @property
    def fields(self) -> dict[str, Field]:
        return dict(self.mapping.get("properties", {}))

    def with_fields(self, fields: Mapping[str, Field]) -> "Definition":
        return self._replace(mapping={**self.mapping, "properties": fields})

    def under(self, newer: "Definition") -> "Definition":
        return Definition(
            {**self.settings, **newer.settings},
            _overlaid(self.mapping, newer.mapping),
            {**self.aliases, **newer.aliases},
        )


def definition_of(client: Client, index: Index) -> Definition:
    [about] = client.request("GET", f"/{index.path}", flat_settings="true").values()
    whole = Definition.of(about)
    kept = {k: v for k, v in whole.settings.items() if not k.startswith(_NOT_INHERITED)}
    return whole._replace(settings=kept)


def from_templates(client: Client, name: str) -> Definition:
    """What the user's templates would give an index of this name today."""
    simulated = client.request("POST", f"/_index_template/_simulate_index/{quote(name, safe='')}")
    if "template" in simulated:
        return Definition.of(simulated["template"])
    # Those of the older kind count only where none of the newer does, and cannot be simulated.
    older = sorted(client.request("GET", "/_template").values(), key=lambda own: own["order"])
    matching = (own for own in older if any(fnmatchcase(name, p) for p in own["index_patterns"]))
    return reduce(Definition.under, map(Definition.of, matching), Definition())


def changes(old: Definition, new: Definition) -> Iterator[str]:
    """For people. Both are as the server describes them."""
    yield from _field_changes(old.fields, new.fields, "")
    for name in sorted({*old.mapping, *new.mapping} - {"properties", "_meta"}):
        if old.mapping.get(name) != new.mapping.get(name):
            yield f"the mapping's `{name}` changes"
    for name in sorted(new.settings.keys() - {"index.hidden"}):
        if (before := old.settings.get(name, "unset")) != new.settings[name]:
            yield f"{name}: {before} becomes {new.settings[name]}"


def _field_changes(old: Mapping[str, Field], new: Mapping[str, Field], above: str) -> Iterator[str]:
    for name, before in old.items():
        if (after := new.get(name)) is None:
            yield f"{above}{name} is no longer mapped"
            continue
        was, now = (field.get("type", "object") for field in (before, after))
        options = sorted(
            key for key in {*before, *after} - {"properties"} if before.get(key) != after.get(key)
        )
        if was != now:
            yield f"{above}{name}: {was} becomes {now}"
        elif options:
            yield f"{above}{name}: another {', '.join(f'`{option}`' for option in options)}"
        inner = (field.get("properties", {}) for field in (before, after))
        yield from _field_changes(next(inner), next(inner), f"{above}{name}.")


def _overlaid(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, Any]:
    """A field is replaced as a whole, since the options of one type are wrong for another."""
    result = {**old, **new}
    if "_meta" in result:
        result["_meta"] = merged(old.get("_meta", {}), new.get("_meta", {}))
    if newer := new.get("dynamic_templates"):
        names = {name for named in newer for name in named}
        older = (named for named in old.get("dynamic_templates", ()) if names.isdisjoint(named))
        result["dynamic_templates"] = [*newer, *older]
    if "properties" in new:
        result["properties"] = fields = dict(old.get("properties", {}))
        for name, field in new["properties"].items():
            are_objects = "properties" in field and "properties" in fields.get(name, ())
            fields[name] = _overlaid(fields[name], field) if are_objects else field
    return result
