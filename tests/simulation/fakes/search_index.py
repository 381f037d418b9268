"""One index of the fake OpenSearch: one shard, with no memory of deletes."""

import re
from copy import deepcopy
from decimal import Decimal, InvalidOperation
from fnmatch import fnmatchcase
from typing import NamedTuple

_NUMBERS = ("long", "integer", "double", "float")
_UNCHECKED = ("text", "keyword", "date", "binary")
_TEXT = {"type": "text", "fields": {"keyword": {"type": "keyword", "ignore_above": 256}}}
_DETECTED = {bool: {"type": "boolean"}, int: {"type": "long"}, Decimal: {"type": "float"}}


class RefusalError(Exception):
    def __init__(self, status, kind, reason=""):
        self.status = status
        self.details = {"type": kind, "reason": reason}


class Document(NamedTuple):
    id: str
    seq_no: int
    text: bytes
    source: dict


class Index:
    def __init__(self, name, uuid):
        self.name = name
        self.settings = {"index.uuid": uuid}
        self.mapping = {}
        self.aliases = {}
        """The options of each."""
        self.primary_term = 1
        self.is_closed = False
        self.documents = {}
        self.searchable = []
        """As of the last refresh, by sequence number."""
        self._writes = 0

    def matches(self, pattern, everything):
        """A wildcard finds a hidden index by an alias that is not hidden."""
        names = [n for n, own in self.aliases.items() if everything or not own.get("is_hidden")]
        if everything or not (self.is_closed or "index.hidden" in self.settings):
            names.append(self.name)
        return any(fnmatchcase(name, pattern) for name in names)

    def set_closed(self, is_closed):
        self.primary_term += is_closed != self.is_closed
        self.is_closed = is_closed

    def require_open(self):
        if self.is_closed:
            raise RefusalError(400, "index_closed_exception", "closed")

    def refresh(self):
        self.searchable = list(self.documents.values())

    def configure(self, settings, prefix=""):
        for key, value in settings.items():
            name = f"index.{(prefix + key).removeprefix('index.')}"
            if isinstance(value, dict):
                self.configure(value, f"{prefix}{key}.")
            elif value is None:
                self.settings.pop(name, None)
            else:
                self.settings[name] = str(value).lower() if type(value) is bool else str(value)

    def map(self, mapping):
        self.mapping = _merged(self.mapping, deepcopy(mapping), "")

    def write(self, action, address, text, source):
        """Gives the status."""
        if self.settings.get("index.blocks.write") == "true":
            reason = f"index [{self.name}] blocked by: [FORBIDDEN/8/index write (api)];"
            raise RefusalError(403, "cluster_block_exception", reason)
        if action != "delete" and self.mapping.get("enabled", True):
            self._parse(source)
        id_ = address["_id"]
        stored = self.documents.get(id_)
        guard = address.get("if_seq_no"), address.get("if_primary_term")
        is_stale = "if_seq_no" in address and guard != (stored and stored.seq_no, self.primary_term)
        if is_stale or (action == "create" and stored):
            raise RefusalError(409, "version_conflict_engine_exception")
        self.documents.pop(id_, None)
        self._writes += 1
        if action == "delete":
            return 200 if stored else 404
        self.documents[id_] = Document(id_, self._writes - 1, text, source)
        return 200 if stored else 201

    def field(self, path):
        """A top-level field or one of its subfields. Empty if it is not mapped."""
        name, _, subfield = path.partition(".")
        field = self.mapping.get("properties", {}).get(name, {})
        if "properties" in field:
            raise NotImplementedError(f"a search within the object {name}")
        return field.get("fields", {}).get(subfield, {}) if subfield else field

    def _parse(self, source):
        if additions := _unmapped(self.mapping, source, "true"):
            self.map({"properties": additions})


def _merged(old, new, path):
    types = old.get("type", "object"), new.get("type", "object")
    if old and path and types[0] != types[1]:
        reason = "mapper [{}] cannot be changed from type [{}] to [{}]".format(path, *types)
        raise RefusalError(400, "illegal_argument_exception", reason)
    merged = old | new
    for group in ("properties", "fields"):
        fields = dict(old.get(group, {}))
        for name, field in new.get(group, {}).items():
            fields[name] = _merged(fields.get(name, {}), field, f"{path}.{name}".lstrip("."))
        merged.pop(group, None)
        if fields:
            merged[group] = dict(sorted(fields.items()))
    if "dynamic" in merged:
        merged["dynamic"] = str(merged["dynamic"]).lower()
    # The server names the type of an object only while it has no fields.
    if path and types[1] == "object":
        merged["type"] = "object"
        if "properties" in merged:
            del merged["type"]
    return merged


def _unmapped(holder, source, dynamic):
    """The fields that the server would add for this source, whose values it checks on the way."""
    dynamic, mapped, additions = holder.get("dynamic", dynamic), holder.get("properties", {}), {}
    for name, values in source.items():
        field = mapped.get(name)
        if field is None and dynamic == "strict":
            raise RefusalError(400, "strict_dynamic_mapping_exception", f"[{name}]")
        if not field.get("enabled", True) if field else dynamic == "false":
            continue
        for value in values if type(values) is list else (values,):
            if type(value) is dict and (field or {}).get("type") in (None, "object", "nested"):
                if inner := _unmapped(field or {}, value, dynamic):
                    known = additions.setdefault(name, {**(field or {}), "properties": {}})
                    known["properties"] |= inner
            elif value is not None and field:
                _check(name, field, value)
            elif value is not None:
                additions[name] = _detected(holder, value)
    return additions


def _detected(holder, value):
    if "dynamic_templates" in holder or re.match(r"\d{4}[-/]\d\d", str(value)):
        raise NotImplementedError("dynamic templates and the detection of dates")
    return _DETECTED.get(type(value), _TEXT)


def _check(name, field, value):
    kind = field.get("type")
    if kind in _NUMBERS:
        try:
            fits = type(value) is int or (type(value) is not bool and Decimal(value).is_finite())
        except (InvalidOperation, TypeError):
            fits = False
    elif kind == "boolean":
        fits = type(value) is bool or value in ("true", "false", "")
    elif kind in (*_UNCHECKED, None, "object", "nested"):
        fits = kind in _UNCHECKED and type(value) is not dict
    else:
        raise NotImplementedError(f"a field of type {kind}")
    if not fits:
        raise RefusalError(400, "mapper_parsing_exception", f"failed to parse field [{name}]")
