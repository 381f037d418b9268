"""The queries and the options of a search that the fake OpenSearch knows."""

import operator

from msgspec import Raw

_BOUNDS = {"gte": operator.ge, "gt": operator.gt, "lte": operator.le, "lt": operator.lt}
_OPTIONS = {"query", "size", "sort", "track_total_hits"}
_FETCHES = {"_source", "stored_fields", "docvalue_fields"}


def require_known(given, known, what):
    if unknown := set(given) - set(known):
        raise NotImplementedError(f"{what}: {sorted(unknown)}")


def matching(indexes, body):
    """Pairs of an index and a document, in the order of the hits."""
    require_known(body, _OPTIONS | _FETCHES, "in a search")
    require_known([body.get("sort", "_doc")], ("_doc", "_seq_no"), "sorting by")
    found = []
    for index in indexes:
        matches = _matcher(index, body.get("query", {"match_all": {}}))
        found += [(index, document) for document in index.searchable if matches(document)]
    if body.get("sort") == "_seq_no":
        found.sort(key=lambda pair: pair[1].seq_no)
    return found


def as_hit(index, document, body):
    hit = {"_index": index.name}
    if body.get("sort") == "_seq_no":
        hit["sort"] = [document.seq_no]
    if columns := {f: v for f in body.get("docvalue_fields", ()) if (v := _values(document, f))}:
        hit["fields"] = columns
    if "stored_fields" in body:
        require_known([body["stored_fields"]], ["_none_"], "stored fields")
        return hit
    hit["_id"] = document.id
    match body.get("_source", True):
        case True:
            hit["_source"] = Raw(document.text)
        case False:
            pass
        case [*kept] if all(map(str.isidentifier, kept)):
            hit["_source"] = {k: v for k, v in document.source.items() if k in kept}
        case {"excludes": [*dropped], **rest} if not rest and all(map(str.isidentifier, dropped)):
            hit["_source"] = {k: v for k, v in document.source.items() if k not in dropped}
        case other:
            raise NotImplementedError(f"_source: {other}")
    return hit


def _matcher(index, query):
    [(kind, about)] = query.items()
    if kind == "match_all":
        return lambda _: True
    if kind == "ids":
        ids = set(about["values"])
        return lambda document: document.id in ids
    if kind == "bool":
        return _combined(index, about)
    if kind == "exists":
        path = about["field"]
        return lambda document: bool(index.field(path) and _values(document, path))
    if kind == "range" and about.keys() == {"_seq_no"}:
        bounds = [(_BOUNDS[name], bound) for name, bound in about["_seq_no"].items()]
        return lambda document: all(holds(document.seq_no, bound) for holds, bound in bounds)
    if kind == "terms":
        [(path, terms)] = about.items()
        if not (field := index.field(path)):
            return lambda _: False
        require_known([field["type"]], ("keyword", "long"), "terms in a field of type")
        spelt = set(map(str, terms))
        return lambda document: not spelt.isdisjoint(map(str, _values(document, path)))
    raise NotImplementedError(f"the query {query}")


def _combined(index, clauses):
    def matchers(name):
        given = clauses.get(name, [])
        return [_matcher(index, query) for query in (given if type(given) is list else [given])]

    require_known(clauses, ("filter", "should", "must_not"), "in a bool query")
    required, barred = matchers("filter"), matchers("must_not")
    # Beside a filter, these only raise the score.
    options = [] if required else matchers("should")
    return lambda document: (
        all(matches(document) for matches in required)
        and not any(matches(document) for matches in barred)
        and (not options or any(matches(document) for matches in options))
    )


def _values(document, path):
    value = document.source.get(path.partition(".")[0])
    return [each for each in (value if type(value) is list else [value]) if each is not None]
