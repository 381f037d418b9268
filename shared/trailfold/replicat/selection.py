"""All MAP and MAPEXCLUDE statements together, as `include`, `exclude` and `tables`."""

import re
from collections.abc import Sequence
from itertools import permutations
from typing import Any

from trailfold.config.patterns import (
    closest_last,
    has_wildcard,
    matches,
    matches_table,
    name_parts,
    renamed_table,
    unquoted,
)
from trailfold.replicat.maps import Map
from trailfold.replicat.translation import Line, Translation

_INHERITED = ("key", "rename", "keep", "drop")


def select_tables(
    maps: Sequence[Map],
    excluded: Sequence[tuple[Line, str]],
    out: Translation,
    *,
    writes_files: bool,
) -> None:
    for entry in maps:
        for line, pattern in excluded:
            if not has_wildcard(entry.source) and matches_table(pattern, _plain(entry.source)):
                out.refuse(
                    line, f"excludes {entry.source}, which a MAP names. Remove one of the two"
                )
    for general, closer in permutations(maps, 2):
        _check_overlap(general, closer, out)

    entries = {entry.source: _settings(entry, maps) for entry in maps}
    if writes_files:
        entries = _as_written(maps, entries)
    if entries:
        out.document["include"] = list(entries)
    # What a File Writer excludes is in no chunk, and the name may be that of another's target.
    if excluded and not (writes_files and any(map(_renames, maps))):
        out.document["exclude"] = list(dict.fromkeys(pattern for _, pattern in excluded))
    for name, settings in entries.items():
        if settings:
            out.section(("tables", name)).update(settings)


def _settings(entry: Map, maps: Sequence[Map]) -> dict[str, Any]:
    """What it shares with the default is left out, unless a wildcard entry says otherwise."""
    over = [other for other in maps if other is not entry and _covers(other, entry)]
    settings = dict(entry.settings)
    if _renames(entry) or any(map(_renames, over)):
        settings = {"target": entry.target, **settings}
    if any(other.settings.get("mode") == "audit" for other in over):
        settings.setdefault("mode", "current")
    return settings


def _as_written(maps: Sequence[Map], entries: dict[str, Any]) -> dict[str, Any]:
    """A File Writer's chunks already bear the MAP's target names, and must not be mapped twice.

    The source's names stay where they cannot be mistaken, so that its trail gives the same tables.
    """
    written: dict[str, Any] = {}
    for entry in maps:
        settings = entries[entry.source]
        target = _target_pattern(entry)
        own = {k: v for k, v in settings.items() if k not in ("target", "rename")}
        renames = settings.get("rename", {})
        if renames and not {unquoted(old).upper() for old in renames} & {
            *map(str.upper, renames.values())
        }:
            own["rename"] = renames
        if any(matches_table(entry.source, _plain(_target_pattern(other))) for other in maps):
            written[target] = own
        else:
            written |= {entry.source: settings, target: own}
    return written


def _check_overlap(general: Map, closer: Map, out: Translation) -> None:
    """Replicat gives a table to every MAP that matches it, and here it has one target."""
    name, other = _plain(closer.source), f"the MAP on line {general.line.number}"
    same_target = (
        renamed_table(general.target, name).upper() == _plain(_target_pattern(closer)).upper()
    )
    same_mode = general.settings.get("mode", "current") == closer.settings.get("mode", "current")
    if _covers(general, closer) and not _covers(closer, general):
        if any(key in general.settings and key not in closer.settings for key in _INHERITED):
            out.refuse(closer.line, f"would take on the columns or key of {other}. Narrow that one")
        elif not (same_target or same_mode):
            out.refuse(closer.line, f"adds a second copy to {other}. Give each a pipeline")
        elif not same_target:
            out.note(closer.line, f"takes the place of {other} for its tables, and adds no copy")
    elif general.line < closer.line and _covers(general, closer) == _covers(closer, general):
        is_same = same_target and general.settings == closer.settings
        if _may_share_a_table(general.source, closer.source) and not is_same:
            out.refuse(closer.line, f"maps the table of {other} again. Give each a pipeline")


def _may_share_a_table(one: str, other: str) -> bool:
    def may_agree(a: str, b: str) -> bool:
        if not (has_wildcard(a) and has_wildcard(b)):
            return matches(a, unquoted(b)) or matches(b, unquoted(a))
        first, second = (re.split("[*?]", unquoted(part).upper()) for part in (a, b))
        starts, ends = (
            sorted((first[0], second[0]), key=len),
            sorted((first[-1], second[-1]), key=len),
        )
        return starts[1].startswith(starts[0]) and ends[1].endswith(ends[0])

    return all(map(may_agree, reversed(name_parts(one)), reversed(name_parts(other))))


def _covers(general: Map, closer: Map) -> bool:
    name = _plain(closer.source)
    if not matches_table(general.source, name):
        return False
    is_same = general.source.upper() == closer.source.upper() and '"' not in closer.source
    is_closer = closest_last([closer.source, general.source], name)[0] == general.source
    return (
        is_same or general.source == closer.source or (is_closer and has_wildcard(general.source))
    )


def _renames(entry: Map) -> bool:
    return _plain(_target_pattern(entry)).upper() != _plain(entry.source).upper()


def _target_pattern(entry: Map) -> str:
    return renamed_table(entry.target, _plain(entry.source))


def _plain(pattern: str) -> str:
    return ".".join(map(unquoted, name_parts(pattern)))
