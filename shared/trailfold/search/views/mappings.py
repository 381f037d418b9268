"""The mapping of a view's index: the user's word first, and otherwise that of the row indexes."""

from collections.abc import Iterator, Mapping
from typing import Any

from trailfold.changes.values import MisfitError
from trailfold.config.load import merged
from trailfold.config.view import SEARCH_FIELD
from trailfold.search.fields import TEXT, Field
from trailfold.search.fit import choose_fitter
from trailfold.search.mappings import TRAIL_MAPPING, takes_new_fields, users_template
from trailfold.search.names import TRAIL_FIELD
from trailfold.search.views.enrich import Document, values_at
from trailfold.search.views.shape import Node, View

Fields = dict[str, Field]
Path = tuple[str, ...]

# An analyser or a `copy_to` of the row index would name what the view's index lacks.
_PORTABLE = ("type", "format", "ignore_malformed", "ignore_above", "scaling_factor", "meta")
# Of the fields that only the user's function makes, a first 0 must not rule out a later 0.5.
_ANY_NUMBER = {"trailfold": {"match_mapping_type": "long", "mapping": {"type": "double"}}}
_DEFAULT_DEPTH_LIMIT = 20
# The server names the type of an object only while it has no fields.
_CONTAINERS = (None, "object", "nested")


def declared_mapping(view: View) -> dict[str, Any]:
    """All that is known before any row is."""
    fields = _containers(view.root) | {TRAIL_FIELD: TRAIL_MAPPING}
    return merged({"properties": fields}, _expanded(view.settings.mappings))


def index_definition(view: View) -> dict[str, Any]:
    mapping = {"date_detection": False, **declared_mapping(view)}
    mapping["_meta"] = {**mapping.get("_meta", {}), "trailfold": {"view": view.name}}
    if view.settings.enrich:
        mapping["dynamic_templates"] = [*mapping.get("dynamic_templates", ()), _ANY_NUMBER]
    depth = max(path.count(".") for path in view.nodes) + 3
    deep = {"index.mapping.depth.limit": depth} if depth > _DEFAULT_DEPTH_LIMIT else {}
    return {"mappings": mapping, "settings": deep | flat_settings(view.settings.settings)}


def flat_settings(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        if isinstance(value, dict):
            flat |= flat_settings(value, f"{prefix}{key}.")
        else:
            flat[f"index.{f'{prefix}{key}'.removeprefix('index.')}"] = value
    return flat


def spelt(value: object) -> object:
    """As the server gives a setting back."""
    if isinstance(value, list):
        return list(map(spelt, value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def wanted_fields(view: View, by_table: Mapping[str, Fields]) -> Fields:
    def of(node: Node) -> Fields:
        own = by_table.get(node.table, {})
        copied = {name: own[source] for name, source in node.copied(own).items() if source in own}
        return {
            **{name: _portable(field) for name, field in copied.items() if "type" in field},
            **dict.fromkeys(node.keywords, TEXT),
            **{name: {**_container(j), "properties": of(j)} for name, j in node.joins.items()},
        }

    return of(view.root) | ({SEARCH_FIELD: {"type": "text"}} if view.settings.search else {})


def lacking_fields(wanted: Fields, mapping: dict[str, Any]) -> Fields:
    templates = [t for t in mapping.get("dynamic_templates", ()) if t != _ANY_NUMBER]

    def within(wanted: Fields, holder: dict[str, Any], prefix: str) -> Fields:
        mapped, lacking = holder.get("properties", {}), {}
        for name, field in wanted.items():
            own = mapped.get(name)
            if "properties" in field:
                inner = {"dynamic": holder.get("dynamic"), **(own or {})}
                is_open = inner.get("enabled", True) and inner.get("type") in _CONTAINERS
                if is_open and (more := within(field["properties"], inner, f"{prefix}{name}.")):
                    lacking[name] = {"type": inner.get("type", "object"), "properties": more}
            elif own is None and takes_new_fields(holder):
                users = {"dynamic_templates": templates}
                lacking[name] = users_template(users, prefix + name, field, ())
            elif own and own.get("meta") and _lacks_subfields(own, field):
                lacking[name] = {**own, "fields": field["fields"] | own.get("fields", {})}
        return lacking

    return within(wanted, mapping, "")


def own_choices(mapped: Fields, wanted: Fields, path: Path = ()) -> Iterator[tuple[Path, Field]]:
    """The fields of another type than the row index has checked their values against."""
    for name, field in mapped.items():
        ours = wanted.get(name, {})
        if "properties" in field:
            yield from own_choices(field["properties"], ours.get("properties", {}), (*path, name))
        elif field.get("type") not in (*_CONTAINERS, "text", "keyword") and any(
            field.get(key) != ours.get(key) for key in ("type", "format")
        ):
            yield (*path, name), field


def fit(document: Document, path: Path, field: Field) -> None:
    """In place. Raises MisfitError where the server would coerce a value in silence."""
    for holder in values_at(document, path[:-1]):
        value = holder.get(path[-1]) if isinstance(holder, dict) else None
        items = value if isinstance(value, list) else [value]
        values = [item for item in items if item is not None and not isinstance(item, dict)]
        if values and len(values) == len(items) and (fitter := choose_fitter(field, values)):
            try:
                holder[path[-1]] = list(map(fitter, values)) if value is items else fitter(value)
            except MisfitError as misfit:
                raise MisfitError(
                    f"the value of {'.'.join(path)} {misfit}, and its field is {field['type']}. "
                    "Correct the value or the view's mapping"
                ) from None


def _lacks_subfields(own: Field, wanted: Field) -> bool:
    is_alike = all(own.get(key) == wanted.get(key) for key in ("type", "meta"))
    return is_alike and bool(wanted.get("fields", {}).keys() - own.get("fields", {}).keys())


def _container(node: Node) -> Field:
    return {"type": "nested" if node.is_nested else "object"}


def _containers(node: Node) -> Fields:
    return {n: {**_container(j), "properties": _containers(j)} for n, j in node.joins.items()}


def _portable(field: Field) -> Field:
    portable = {key: field[key] for key in _PORTABLE if key in field}
    subfields = {name: _portable(subfield) for name, subfield in field.get("fields", {}).items()}
    return portable | ({"fields": subfields} if subfields else {})


def _expanded(mapping: Mapping[str, Any]) -> dict[str, Any]:
    """With `pets.name` as `name` within `pets`, where the view has it."""
    if not isinstance(mapping.get("properties"), dict):
        return dict(mapping)
    fields: Fields = {}
    for path, field in mapping["properties"].items():
        name, _, rest = path.partition(".")
        inner = {"properties": {rest: field}} if rest else field
        fields = merged(fields, {name: _expanded(inner) if isinstance(inner, dict) else inner})
    return {**mapping, "properties": fields}
