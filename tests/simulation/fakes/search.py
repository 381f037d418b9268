"""An OpenSearch in memory, spoken to as over HTTP. What it lacks is a NotImplementedError."""

from decimal import Decimal
from itertools import count
from urllib.parse import parse_qsl, unquote

import msgspec

from tests.simulation.fakes import search_aliases
from tests.simulation.fakes.search_index import Index, RefusalError
from tests.simulation.fakes.search_query import as_hit, matching, require_known
from trailfold.search.nodes import Reply

decode = msgspec.json.Decoder(float_hook=Decimal).decode
encode = msgspec.json.Encoder(decimal_format="number").encode

_PARAMETERS = {
    "filter_path",
    "preference",
    "ignore_unavailable",
    "flat_settings",
    "scroll",
    "expand_wildcards",
}
_TERMS_FILTER = "metadata.indices.*.primary_terms"
_BULK_FILTER = "errors,items.*.status,items.*.error"
_DONE = {"acknowledged": True}
KINDS_OF_ERROR = {
    409: "version_conflict_engine_exception",
    429: "rejected_execution_exception",
    503: "unavailable_shards_exception",
}


class FakeSearch:
    def __init__(self, item_status=lambda _statuses: None):
        """`item_status` may choose a status with which one item of a request fails."""
        self.indexes = {}
        self._item_status = item_status
        self._scrolls = {}
        self._numbers = count()

    def send(self, method, target, body):
        path, _, query = target.partition("?")
        parameters = dict(parse_qsl(query)) if query else {}
        require_known(parameters, _PARAMETERS, "parameters")
        try:
            parts = list(map(unquote, path[1:].split("/")))
            return Reply(200, encode(self._answer(method, parts, parameters, body)))
        except RefusalError as refusal:
            return Reply(refusal.status, encode({"error": refusal.details}))

    def _answer(self, method, parts, parameters, data):
        if (method, parts[1:]) == ("POST", ["_bulk"]):
            require_known([parameters.pop("filter_path", _BULK_FILTER)], [_BULK_FILTER], "filter")
            return self._bulk(parts[0], data)
        if (method, *parts[:-1]) == ("GET", "_cluster", "state", "metadata"):
            require_known([parameters.get("filter_path")], [_TERMS_FILTER], "filter")
            found = self.named(parts[-1])
            terms = {index.name: {"primary_terms": {"0": index.primary_term}} for index in found}
            return {"metadata": {"indices": terms}} if terms else {}
        require_known(parameters, _PARAMETERS - {"filter_path"}, "parameters")
        return self._answer_unfiltered(method, parts, parameters, decode(data) if data else {})

    def _answer_unfiltered(self, method, parts, parameters, body):
        match method, *parts:
            case "POST", name, "_mget":
                return self._get(name, body)
            case "POST", "_search", "scroll":
                return self._scroll(body["scroll_id"])
            case "DELETE", "_search", "scroll":
                return {"succeeded": bool(self._scrolls.pop(body["scroll_id"], None))}
            case "POST", "_aliases":
                self.indexes = search_aliases.changed(self.indexes, body["actions"])
                return _DONE
            case ("POST", "_index_template", "_simulate_index", _) | ("GET", "_template"):
                # No template can be made here.
                return {}
            case "PUT", name if not name.startswith("_"):
                return self._create(name, body)
            case _, names, *rest if not names.startswith("_"):
                indexes = self._find(names, parameters)
                if method == "GET":
                    return _describe(indexes, rest, parameters)
                if method == "POST" and rest not in (["_close"], ["_open"]):
                    return self._read(indexes, rest, parameters, body)
                return self._change(method, names, indexes, rest, body)
        raise NotImplementedError(f"{method} /{'/'.join(parts)}")

    def _read(self, indexes, rest, parameters, body):
        shards = {"_shards": {"total": len(indexes), "successful": len(indexes), "failed": 0}}
        for index in indexes:
            index.require_open()
        match rest:
            case ["_refresh"]:
                for index in indexes:
                    index.refresh()
                return shards
            case ["_count"]:
                return {"count": len(matching(indexes, body)), **shards}
            case ["_search"]:
                found, size = matching(indexes, body), body.get("size", 10)
                hits = (as_hit(*pair, body) for pair in found)
                id_ = str(next(self._numbers))
                self._scrolls[id_] = hits, size, len(found), shards, indexes
                page = self._scroll(id_)
                if "scroll" not in parameters:
                    del self._scrolls[id_], page["_scroll_id"]
                return page
        raise NotImplementedError(f"POST {rest}")

    def _scroll(self, id_):
        if id_ not in self._scrolls:
            raise RefusalError(404, "search_phase_execution_exception")
        hits, size, total, shards, indexes = self._scrolls[id_]
        if any(self.indexes.get(index.name) is not index for index in indexes):
            raise RefusalError(404, "search_phase_execution_exception")
        page = [hit for _, hit in zip(range(size), hits, strict=False)]
        return {"_scroll_id": id_, "hits": {"total": {"value": total}, "hits": page}, **shards}

    def _change(self, method, names, indexes, rest, body):
        for index in indexes:
            match method, *rest:
                case "PUT", "_mapping":
                    index.map(body)
                case "PUT", "_settings":
                    index.configure(body)
                case "PUT", "_block", "write":
                    index.configure({"blocks.write": True})
                case "POST", "_close" | "_open" as wanted:
                    index.set_closed(wanted == "_close")
                case ["DELETE"] if index.aliases.keys() & set(names.split(",")):
                    raise RefusalError(400, "illegal_argument_exception", "matches an alias")
                case ["DELETE"]:
                    del self.indexes[index.name]
                case _:
                    raise NotImplementedError(f"{method} {rest}")
        return _DONE

    def _find(self, names, parameters):
        require_known([parameters.get("expand_wildcards", "all")], ["all"], "expand_wildcards")
        found = {}
        for name in names.split(","):
            if "*" in name:
                everything = "expand_wildcards" in parameters
                own = [i for i in self.indexes.values() if i.matches(name, everything)]
            elif not (own := self.named(name)) and parameters.get("ignore_unavailable") != "true":
                raise RefusalError(404, "index_not_found_exception", f"no such index [{name}]")
            found |= {index.name: index for index in own}
        return list(found.values())

    def named(self, name):
        if name in self.indexes:
            return [self.indexes[name]]
        return [index for index in self.indexes.values() if name in index.aliases]

    def _only(self, name):
        first, *others = self._find(name, {})
        if others:
            raise NotImplementedError("documents by way of an alias of several indexes")
        first.require_open()
        return first

    def _written(self, name):
        index = self._only(name)
        if index.aliases.get(name, {}).get("is_write_index") is False:
            reason = f"no write index is defined for alias [{name}]"
            raise RefusalError(400, "illegal_argument_exception", reason)
        return index

    def _create(self, name, body):
        require_known(body, ("settings", "mappings", "aliases"), "in an index's definition")
        if name in self.indexes:
            raise RefusalError(400, "resource_already_exists_exception")
        if self.named(name):
            raise RefusalError(400, "invalid_index_name_exception", "already exists as alias")
        index = Index(name, f"uuid{next(self._numbers)}")
        index.configure(body.get("settings", {}))
        index.map(body.get("mappings", {}))
        for alias, options in body.get("aliases", {}).items():
            require_known(options, search_aliases.OPTIONS, "in an alias")
            index.aliases[alias] = options
        self.indexes[name] = index
        return _DONE

    def _get(self, name, body):
        require_known(body, ["ids"], "in a read")

        def one(id_):
            try:
                index = self._only(name)
                self._maybe_refuse((429, 503))
            except RefusalError as refusal:
                return {"_id": id_, "error": refusal.details}
            if (stored := index.documents.get(id_)) is None:
                return {"_index": index.name, "_id": id_, "found": False}
            version = {"_seq_no": stored.seq_no, "_primary_term": index.primary_term}
            source = msgspec.Raw(stored.text)
            return {"_index": index.name, "_id": id_, "found": True, "_source": source, **version}

        return {"docs": list(map(one, body["ids"]))}

    def _bulk(self, name, data):
        lines, items = iter(data.splitlines()), []
        for line in lines:
            [(action, address)] = decode(line).items()
            known = ("index", "create", "delete", "_id", "if_seq_no", "if_primary_term")
            require_known([action, *address], known, "in a bulk action")
            text = b"{}" if action == "delete" else next(lines)
            try:
                self._maybe_refuse(tuple(KINDS_OF_ERROR))
                if action != "delete" and not self.named(name):
                    self._create(name, {})
                result = {"status": self._written(name).write(action, address, text, decode(text))}
            except RefusalError as refusal:
                result = {"status": refusal.status, "error": refusal.details}
            items.append((action, result))
        has_errors = any("error" in result for _, result in items)
        return {"errors": has_errors, "items": [{action: result} for action, result in items]}

    def _maybe_refuse(self, statuses):
        if status := self._item_status(statuses):
            raise RefusalError(status, KINDS_OF_ERROR[status])


def _describe(indexes, rest, parameters):
    match rest:
        case ["_mapping"]:
            return {index.name: {"mappings": index.mapping} for index in indexes}
        case ["_alias"]:
            return {index.name: {"aliases": index.aliases} for index in indexes}
        case [] if parameters.get("flat_settings") == "true":
            return {
                i.name: {"aliases": i.aliases, "mappings": i.mapping, "settings": i.settings}
                for i in indexes
            }
        case ["_settings"] if parameters.get("flat_settings") == "true":
            return {index.name: {"settings": index.settings} for index in indexes}
        case ["_settings", name] if "flat_settings" not in parameters and "*" not in name:
            having = (index for index in indexes if name in index.settings)
            return {i.name: {"settings": _nested(name, i.settings[name])} for i in having}
    raise NotImplementedError(f"GET {rest}")


def _nested(name, value):
    first, _, rest = name.partition(".")
    return {first: _nested(rest, value) if rest else value}
