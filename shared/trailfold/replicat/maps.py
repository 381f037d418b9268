"""One MAP statement as a table's settings."""

import re
from dataclasses import dataclass, field
from typing import Any

from trailfold.config.patterns import TABLE_PATTERN, name_parts, unquoted
from trailfold.replicat.statements import Statement, clauses, items
from trailfold.replicat.translation import Line, Translation

_COLUMN = re.compile(r'"[^"]+"|(?!NULL\Z)[^\W\d][\w$#]*', re.IGNORECASE)
_COLUMN_LISTS = {"KEYCOLS": "key", "COLS": "keep", "COLSEXCEPT": "drop"}
_MODES = {"INSERTALLRECORDS": "audit", "NOINSERTALLRECORDS": "current"}
_HARMLESS = re.compile(
    "(NO)?(HANDLECOLLISIONS|INSERTAPPEND|MAPINVISIBLECOLUMNS|MAPALLCOLUMNS)|NOTRIM(VAR)?SPACES"
    "|THREAD(RANGE)?|COORDINATED|(TARGET)?DEF"
)
_POLICIES = {
    **dict.fromkeys(("ABEND", "TRANSABORT", "RETRYOP"), "hold"),
    **dict.fromkeys(
        ("DISCARD", "IGNORE", "EXCEPTION", "TRANSDISCARD", "TRANSEXCEPTION"), "continue"
    ),
}


@dataclass
class Map:
    line: Line
    source: str
    target: str = ""
    settings: dict[str, Any] = field(default_factory=dict)


def qualified(name: str, catalog: str | None) -> str:
    return f"{catalog}.{name}" if catalog and len(name_parts(name)) == 2 else name


def read_map(statement: Statement, catalog: str | None, out: Translation) -> Map | None:
    entry = Map(statement.line, qualified("".join(statement.words[:1]), catalog))
    for clause in clauses(statement):
        _read_clause(entry, clause, out)
    if not (TABLE_PATTERN.fullmatch(entry.source) and TABLE_PATTERN.fullmatch(entry.target)):
        out.refuse(statement.line, "is not MAP [CATALOG.]SCHEMA.TABLE, TARGET SCHEMA.TABLE;")
        return None
    return entry


def read_policy(reperror: Statement, out: Translation) -> str | None:
    error, response, *_ = (*reperror.arguments(), "", "")
    if error == "DEFAULT" and response in _POLICIES:
        return _POLICIES[response]
    out.skip(reperror.line, "only the response to DEFAULT is, since targets have no Oracle errors")
    return None


def _read_clause(entry: Map, clause: Statement, out: Translation) -> None:
    name = clause.line.name
    if name == "TARGET":
        entry.target = "".join(clause.words)
    elif name == "COLMAP":
        _read_column_map(entry, clause, out)
    elif name in _COLUMN_LISTS:
        columns = [" ".join(item) for item in items(clause)]
        entry.settings[_COLUMN_LISTS[name]] = columns
        if not all(map(_COLUMN.fullmatch, columns)):
            out.refuse(clause.line, "is not a list of columns in brackets")
    elif name in _MODES:
        entry.settings["mode"] = _MODES[name]
    elif name == "REPERROR":
        if policy := read_policy(clause, out):
            entry.settings["on_bad_row"] = policy
    elif _HARMLESS.fullmatch(name):
        out.skip(clause.line, "it does not change what the target ends up holding")
    else:
        out.refuse_change(clause.line)


def _read_column_map(entry: Map, clause: Statement, out: Translation) -> None:
    pairs = [item for item in items(clause) if "".join(item).upper() != "USEDEFAULTS"]
    is_plain = all(
        len(pair) == 3
        and pair[1] == "="
        and _COLUMN.fullmatch(pair[0])
        and _COLUMN.fullmatch(pair[2])
        for pair in pairs
    )
    # One source column cannot fill two.
    if not is_plain or len({unquoted(pair[2]).upper() for pair in pairs}) < len(pairs):
        out.refuse_change(clause.line._replace(name="a COLMAP that does more than rename"))
        return
    if renames := {old: unquoted(new) for new, _, old in pairs if unquoted(old) != unquoted(new)}:
        entry.settings["rename"] = renames
    if len(pairs) == len(items(clause)):
        entry.settings["keep"] = [new for new, _, _ in pairs]
