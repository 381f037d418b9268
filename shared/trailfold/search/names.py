"""Index and field names: the source's own, wherever OpenSearch allows them."""

import re

from trailfold.errors import TableError

TRAIL_FIELD = "_trail"

_MAX_INDEX_BYTES = 255
_RESERVED_FIELD = re.compile(
    f"{TRAIL_FIELD}|_(data_stream_timestamp|doc|doc_count|field_names|id|ignored|index|nested_path"
    "|parent|primary_term|routing|seq_no|size|source|type|version)"
)
# A dot would make an object of what precedes it. A percent sign is escaped only where it would
# read as one of these escapes, which keeps distinct columns distinct.
_NEEDS_ESCAPE = re.compile(r"\.|%(?=2E|25|5F|20)|^ (?= *$)")


def index_name(table: str) -> str:
    """`schema_table`. Two tables can give one name: the index's mark says whose it is."""
    name = as_index_name(table.replace(".", "_"))
    if not is_index_name(name):
        raise TableError(
            f"the name of {table} gives no index name of 1 to {_MAX_INDEX_BYTES} bytes",
            "Give it another name with its `target` setting",
        )
    return name


def as_index_name(text: str) -> str:
    """A leading dot would make it a system's index."""
    return re.sub(r'[\\/*?"<>|,#:%\s\x00-\x1f]', "_", text.lower()).lstrip("._-+")


def is_index_name(name: str) -> bool:
    return 0 < len(name.encode()) <= _MAX_INDEX_BYTES and as_index_name(name) == name


def field_name(column: str) -> str:
    if _RESERVED_FIELD.fullmatch(column):
        return "%5F" + column[1:]
    return _NEEDS_ESCAPE.sub(lambda match: f"%{ord(match[0]):02X}", column)
