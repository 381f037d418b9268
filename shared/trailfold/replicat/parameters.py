"""A Replicat's parameter file."""

import re
from collections.abc import Callable, Iterable

from trailfold.replicat.maps import Map, qualified, read_map, read_policy
from trailfold.replicat.statements import Statement
from trailfold.replicat.translation import Line, Translation

_CHANGES_DATA = re.compile(
    "SQLEXEC|FILTER|WHERE|COLMAP|KEYCOLS|TARGET|COLMATCH|CUSEREXIT|BEGIN|END|EXCLUDETAG"
    "|IGNORE(INSERTS|UPDATES|DELETES|TRUNCATES|UPDATEAFTERS)|INSERT(UPDATES|DELETES)|UPDATEDELETES"
    "|SPACESTONULL|TRIM(VAR)?SPACES|REPLACEBAD(CHAR|NUM)|CHARMAP|SOURCECHARSET|EMPTYLOBSTRING"
)
_HIDES_STATEMENTS = re.compile("OBEY|INCLUDE|MACRO|#.*")
_NOT_NEEDED = {
    **dict.fromkeys(
        ("HANDLECOLLISIONS", "INSERTMISSINGUPDATES", "OVERRIDEDUPS", "UPDATEINSERTS"),
        "changes may come in any order and any number of times",
    ),
    **dict.fromkeys(
        ("GETINSERTS", "GETUPDATES", "GETDELETES", "GETTRUNCATES"), "every change is applied"
    ),
    "DISCARDFILE": "dead letters are kept in the state bucket",
    "the text": "it is no parameter",
}
_SECONDS = {"SEC": 1, "MIN": 60, "HOU": 3600}
_EXCLUDED_SUFFIX = {
    "MAPEXCLUDE": "",
    "TABLEEXCLUDE": "",
    "SCHEMAEXCLUDE": ".*",
    "CATALOGEXCLUDE": ".*.*",
}
_COUNTS = {"GROUPTRANSOPS": ("batch_changes",), "MAXTRANSOPS": ("opensearch", "max_request_rows")}


class Parameters:
    """SOURCECATALOG and INSERTALLRECORDS hold for the statements that follow them."""

    def __init__(self, statements: Iterable[Statement], out: Translation) -> None:
        self.group: str | None = None
        self.properties_file = ""
        self.maps: list[Map] = []
        self.excluded: list[tuple[Line, str]] = []
        self._out = out
        self._catalog: str | None = None
        self._audit: Line | None = None
        self._policy: str | None = None
        self._befores: Line | None = None
        readers: dict[str, Callable[[Statement], None]] = {
            "REPLICAT": self._replicat,
            "MAP": self._map,
            "TARGETDB": self._target_db,
            "SOURCECATALOG": self._source_catalog,
            "REPERROR": self._reperror,
            "REPORTCOUNT": self._report_count,
            "GETUPDATEBEFORES": self._get_befores,
            **dict.fromkeys(("INSERTALLRECORDS", "NOINSERTALLRECORDS"), self._insert_all),
            **dict.fromkeys(_EXCLUDED_SUFFIX, self._exclude),
            **dict.fromkeys(_COUNTS, self._count),
        }
        for statement in statements:
            if statement.words.count("(") == statement.words.count(")"):
                readers.get(statement.line.name, self._other)(statement)
            else:
                out.refuse(statement.line, "has a bracket that is never closed, or never opened")
        if self._audit and not any(entry.line > self._audit for entry in self.maps):
            out.refuse(self._audit, "stands before no MAP. Move it above those that it is for")
        if self._befores and any(entry.settings.get("mode") == "audit" for entry in self.maps):
            out.refuse_change(self._befores)

    def _replicat(self, statement: Statement) -> None:
        self.group = "".join(statement.arguments()[:1])

    def _target_db(self, statement: Statement) -> None:
        self.properties_file = "".join(statement.words[-1:]).strip("'\"")
        self._out.skip(statement.line, "name the properties file on the command line")

    def _map(self, statement: Statement) -> None:
        if entry := read_map(statement, self._catalog, self._out):
            if self._audit:
                entry.settings.setdefault("mode", "audit")
            if self._policy:
                entry.settings.setdefault("on_bad_row", self._policy)
            self.maps.append(entry)

    def _source_catalog(self, statement: Statement) -> None:
        self._catalog = "".join(statement.words[:1])

    def _insert_all(self, statement: Statement) -> None:
        self._audit = statement.line if statement.line.name == "INSERTALLRECORDS" else None
        if statement.words:
            self._out.refuse(statement.line, "takes no options. Check the semicolon before it")

    def _get_befores(self, statement: Statement) -> None:
        self._befores = statement.line
        self._out.skip(statement.line, "before images are used wherever a chunk has them")

    def _exclude(self, statement: Statement) -> None:
        pattern = "".join(statement.words[:1]) + _EXCLUDED_SUFFIX[statement.line.name]
        self.excluded.append((statement.line, qualified(pattern, self._catalog)))
        if statement.arguments()[1:] not in ([], ["NORENAME"]):
            self._out.refuse(statement.line, "has more than one name. Give each a line")

    def _reperror(self, statement: Statement) -> None:
        """The first is for all tables, and a later one for the MAPs that follow it."""
        if policy := read_policy(statement, self._out):
            general = self._out.section(("tables", "*")).setdefault("on_bad_row", policy)
            self._policy = None if policy == general else policy

    def _count(self, statement: Statement) -> None:
        count = "".join(statement.words)
        if re.fullmatch("0*[1-9][0-9]{0,17}", count):
            self._out.put(statement.line, _COUNTS[statement.line.name], int(count))
        else:
            self._out.refuse(statement.line, "is not followed by a whole number above 0")

    def _report_count(self, statement: Statement) -> None:
        every = re.fullmatch(
            "(?:EVERY)?0*([1-9][0-9]{0,8})(SEC|MIN|HOU|REC)[A-Z]*", "".join(statement.arguments())
        )
        if not every:
            self._out.skip(statement.line, "it is not EVERY n SECONDS, MINUTES, HOURS or RECORDS")
        elif every[2] in _SECONDS:
            self._out.section(("report",))["every_seconds"] = int(every[1]) * _SECONDS[every[2]]
        else:
            self._out.section(("report",))["every_changes"] = int(every[1])

    def _other(self, statement: Statement) -> None:
        line = statement.line
        if line.name in ("EXTRACT", "TABLE"):
            self._out.refuse(line, "belongs to an Extract. Import the Replicat's parameter file")
        elif _HIDES_STATEMENTS.fullmatch(line.name):
            self._out.refuse(
                line, "can stand for any statement. Put what it stands for in its place"
            )
        elif _CHANGES_DATA.fullmatch(line.name):
            self._out.refuse_change(line)
        elif line.name in _NOT_NEEDED:
            self._out.skip(line, _NOT_NEEDED[line.name])
        else:
            self._out.skip(line)
