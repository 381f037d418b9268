"""Where a chunk lies, and what follows from that: its source and, at need, its table."""

import re

from trailfold.config.patterns import has_wildcard, may_match_table, name_parts, unquoted
from trailfold.config.settings import Settings
from trailfold.config.source import Source
from trailfold.config.templates import file_name_pattern
from trailfold.errors import ChunkError
from trailfold.formats.metadata import RESTORE_METADATA

_TIMESTAMP = re.compile(r"_(?:\d{4}-\d\d-\d\d[_ T]\d|\d{13}).*")
_EXTENSIONS = re.compile(r"(?:\.(?:jsonl?|txt|[cdt]sv|xml|avro|parquet|gz))+\Z", re.IGNORECASE)
_LONGEST_GROUP_NAME = 8


class Origin:
    def __init__(self, location: str, settings: Settings, source: Source) -> None:
        self.settings = settings
        self.source = source
        self.format = source.format
        self._location = location
        self._tables: dict[str | None, str] = {}

    def table_name(self, schema_name: str | None = None) -> str:
        """For records that do not name their table."""
        if schema_name not in self._tables:
            template = self.format.file_name
            name = self._by_template(template) if template else self._evident(schema_name)
            self._tables[schema_name] = name
        return self._tables[schema_name]

    def _by_template(self, template: str) -> str:
        if not (match := file_name_pattern(template).search(self._location)):
            raise ChunkError(
                "the record has no `table`, and the file's name does not fit `format.file_name`",
                "Copy the File Writer's fileNameMappingTemplate to it",
            )
        found = match.groupdict()
        parts = (found.get(part) for part in ("catalog", "schema", "name"))
        return found.get("table") or ".".join(part for part in parts if part)

    def _evident(self, schema_name: str | None) -> str:
        """The one reading that the file's name, its schema and the settings leave."""
        stem, is_dated = _TIMESTAMP.subn("", self._location.rpartition("/")[2], count=1)
        if not is_dated:
            stem = _EXTENSIONS.sub("", stem)
        whole = {stem} if is_dated else {stem, re.sub(r"[_-]\d+\Z", "", stem)}
        # REP_SHOP may be a Replicat's name and a schema's, or a schema beside SHOP. That the
        # settings name SHOP does not say which.
        readings = {reading for name in whole for reading in _readings(name)}
        dotted = {reading for reading in readings if "." in reading and is_dated}
        named = schema_name or ""
        for candidates in (
            {r for r in readings if "." in r and _avro_spelling(r) == _avro_spelling(named)},
            self._known(whole),
            dotted if any(map(self.settings.selects, dotted)) else whole & dotted,
            {named} if "." in named else self._known({named}),
        ):
            if len(candidates) == 1:
                return candidates.pop()
            if candidates:
                raise ChunkError(
                    "the record has no `table`, and the file's name can mean "
                    f"{' or '.join(sorted(candidates))}",
                    "Copy the File Writer's fileNameMappingTemplate to `format.file_name`",
                )
        raise ChunkError(
            "the record has no `table`, and the file's name shows none",
            f"{RESTORE_METADATA}. Or say with `format.file_name` where the name holds the table",
        )

    def _known(self, readings: set[str]) -> set[str]:
        """The readings that the settings spell out, with any leading parts that they lack."""
        return {
            ".".join([*map(unquoted, name_parts(entry)[: -reading.count(".") - 1]), reading])
            for entry in (*self.settings.tables, *self.settings.include)
            for reading in readings
            if reading and not has_wildcard(entry) and may_match_table(entry, reading)
        }


def _readings(stem: str) -> set[str]:
    """The stem itself, and what remains after anything that could be a Replicat's name."""
    start = stem.partition(".")[0][: _LONGEST_GROUP_NAME + 1]
    return {stem, *(stem[at + 1 :] for at, letter in enumerate(start) if letter == "_" and at)}


def _avro_spelling(name: str) -> str:
    return re.sub(r"[^\w.]", "_", name.lower())
