"""Changes to the aliases of the fake OpenSearch."""

from tests.simulation.fakes.search_index import RefusalError
from tests.simulation.fakes.search_query import require_known

OPTIONS = ("is_hidden", "is_write_index")
_KNOWN = {
    "add": ("index", "alias", *OPTIONS),
    "remove": ("index", "alias", "aliases", "must_exist"),
    "remove_index": ("index",),
}


def changed(indexes, actions):
    """The indexes that remain after all of the actions. If one is refused, none has an effect."""
    aliases = {name: dict(index.aliases) for name, index in indexes.items()}
    removed, has_effect = set(), False
    for [(kind, about)] in (action.items() for action in actions):
        require_known([kind], _KNOWN, "an action on aliases")
        require_known(about, _KNOWN[kind], kind)
        _require_concrete(indexes, name := about["index"])
        if kind == "remove_index":
            removed.add(name)
        elif kind == "add":
            aliases[name][about["alias"]] = {key: about[key] for key in OPTIONS if key in about}
        else:
            require_known([about.get("must_exist", False)], [False], "must_exist")
            for alias in about.get("aliases") or [about["alias"]]:
                aliases[name].pop(alias, None)
        has_effect |= kind != "remove" or aliases[name] != indexes[name].aliases
    if not has_effect:
        raise RefusalError(404, "aliases_not_found_exception")
    kept = {name: index for name, index in indexes.items() if name not in removed}
    if any(kept.keys() & aliases[name].keys() for name in kept):
        raise RefusalError(400, "invalid_alias_name_exception")
    for name, index in kept.items():
        index.aliases = aliases[name]
    return kept


def _require_concrete(indexes, name):
    if "*" in name:
        raise NotImplementedError("an alias of a pattern")
    if any(name in index.aliases for index in indexes.values()):
        raise RefusalError(400, "illegal_argument_exception", "matches an alias")
    if name not in indexes:
        raise RefusalError(404, "index_not_found_exception", f"no such index [{name}]")
