"""The File Writer's properties, as far as they say how to read its files."""

import re

from trailfold.config.templates import file_name_pattern, template_fields
from trailfold.formats.metadata import CLASSIC_TEMPLATE, DELIMITED_TEMPLATE
from trailfold.replicat.properties import Properties, Property, boolean
from trailfold.replicat.translation import Line

_FORMAT = ("format",)
_DELIMITED = ("format", "delimited")
_LAYOUTS = {"delimitedtext": "row", "delimitedtext_op": "operation"}
_FLAT = ("delimitedtext", "json_row", "avro_row_ocf")
_READ = {*_FLAT, *_LAYOUTS, "json", "xml", "avro_op_ocf"}
_SWITCHES = ("OpType", "TableName", "OpTimestamp", "CurrentTimestamp", "Position")
_SWITCHED_METADATA = dict(zip(_SWITCHES, DELIMITED_TEMPLATE.split(","), strict=True))
_SHOWN_BY_FILES = (
    "prettyPrint|treatAllColumnsAsStrings|includePrimaryKeys|iso8601Format"
    "|enableDecimalLogicalType|enableTimestampLogicalType|mapLargeNumbersAsStrings|includeProlog"
)


def read_file_writer(gg: Properties, name: str, line: Line, group: str | None) -> None:
    handler, out = gg.under(f"handler.{name}"), gg.out
    given = handler.take("format") or Property(line, "delimitedtext")
    kind, options = given.value.lower(), handler.under("format")
    if kind not in _READ:
        out.refuse(given.line, f"is no format that is read. Use one of {', '.join(sorted(_READ))}")

    template = options.take("metaColumnsTemplate")
    if kind in _LAYOUTS:
        out.put(given.line, (*_DELIMITED, "layout"), _LAYOUTS[kind])
        _read_delimited(options)
    elif kind in _READ:
        out.skip(given.line, "a file's content shows its format")
    template = template or _switched_template(handler)
    keywords = _read_template(template, gg) if template else {"objectname": ""}
    if not {"objectname", "tablename"} & set(keywords):
        _read_file_name(gg, handler, group, template.line if template else line)

    for op in ("insert", "update", "delete", "truncate"):
        options.carry(f"{op}OpKey", (*_FORMAT, "op_types", op))
    options.carry("encoding", (*_FORMAT, "encoding"))
    _refuse_lossy(options, is_flat=kind in _FLAT)
    if (suffix := handler.take("fileWriteActiveSuffix")) and suffix.value != ".tmp":
        out.skip(suffix.line, "only files that end in .tmp are taken for unfinished")
    options.skip(_SHOWN_BY_FILES, "the files show it")
    for other in handler.rest():
        out.skip(other.line, "it stays with the File Writer")


def _read_template(template: Property, gg: Properties) -> dict[str, str]:
    try:
        keywords = template_fields(template.value)
    except ValueError:
        keywords = {}
    if "optype" in keywords and ("position" in keywords or {"seqno", "rba"} <= set(keywords)):
        gg.carry_taken(template, (*_FORMAT, "metadata"))
        return keywords
    gg.out.refuse(
        template.line,
        "leaves the changes with no op type or no position. Set the File Writer's "
        f"format.metaColumnsTemplate={CLASSIC_TEMPLATE}",
    )
    return {"objectname": ""}


def _switched_template(handler: Properties) -> Property | None:
    """Older releases have a switch for each field in place of a template."""
    switches = {
        field: handler.take(f"format.include{name}") for name, field in _SWITCHED_METADATA.items()
    }
    off = {field: s for field, s in switches.items() if s and s.value.lower() == "false"}
    if not off:
        return None
    fields = [field for field in switches if field not in off]
    if handler.text("includeTokens").lower() == "true":
        fields.append("${alltokens[tokens]}")
    return Property(max(switch.line for switch in off.values()), ",".join(fields))


def _read_delimited(options: Properties) -> None:
    out = options.out
    delimiters = {
        "field": options.carry("fieldDelimiter", (*_DELIMITED, "field_delimiter")),
        "line": options.carry("lineDelimiter", (*_DELIMITED, "line_delimiter")),
    }
    for (which, given), default in zip(delimiters.items(), "\x01\n", strict=True):
        escaped = options.take(f"{which}DelimiterEscaped")
        if escaped and re.fullmatch(r"[\w\s]*|[ -/:-@]", escaped.value):
            out.skip(escaped.line, "ordinary text in its place cannot be told from other text")
        elif escaped:
            meaning = given.value if given else default
            out.put(escaped.line, (*_DELIMITED, "escapes", escaped.value), meaning)
    options.carry("nullValueRepresentation", (*_DELIMITED, "null"))
    options.carry("missingValueRepresentation", (*_DELIMITED, "missing"))
    options.carry("includeMetaColumnNames", (*_DELIMITED, "metadata_names"), boolean)
    if not options.carry("wrapStringsInQuotes", (*_DELIMITED, "quote"), lambda t: '"' * boolean(t)):
        out.section(_DELIMITED)["quote"] = ""
    options.carry("includeColumnNames", (*_DELIMITED, "column_names"), boolean)


def _read_file_name(gg: Properties, handler: Properties, group: str | None, line: Line) -> None:
    """Each event handler that a file passes through may rename it, and the last name counts."""
    named = handler.take("fileRenameMappingTemplate") or handler.take("fileNameMappingTemplate")
    while following := handler.text("eventHandler"):
        handler = gg.under(f"eventhandler.{following}")
        named = handler.take("fileNameMappingTemplate") or named
    template = named.value.replace("${groupName}", group or "${groupName}") if named else ""
    try:
        file_name_pattern(template)
    except ValueError:
        gg.out.note(
            line, "has no table's name, and nor have the files. Only Avro's schema can tell"
        )
    else:
        gg.out.put(line, (*_FORMAT, "file_name"), template)


def _refuse_lossy(options: Properties, *, is_flat: bool) -> None:
    out = options.out
    handling = options.take("pkUpdateHandling")
    if handling and is_flat and handling.value.lower() == "update":
        out.refuse(handling.line, "omits the old key, whose row would stay. Use delete-insert")
    if (omit := options.take("omitNullValues")) and omit.value.lower() == "true":
        out.refuse(omit.line, "makes an update to NULL look like no update. Set it to false")
    if (between := options.take("jsonDelimiter")) and between.value.strip():
        out.refuse(between.line, "is not white space, so the files are not JSON. Remove it")
    if (joint := options.take("flattenDelimiter")) and joint.value != ".":
        out.refuse(joint.line, "is not a dot, so the images cannot be told apart. Remove it")
    options.skip("flatten", "the files show it")
