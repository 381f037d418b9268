"""Index and field names: the source's own, wherever OpenSearch allows them."""

import re
import time
from uuid import uuid4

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
_ESCAPE = re.compile("%(2E|25|5F|20)")
_GENERATION = re.compile(r"\.\d{8}-\d{6}-[0-9a-f]{6}$")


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


def new_generation() -> str:
    """What a rebuild appends to an index's name. No table gives a name with a dot."""
    return f".{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{uuid4().hex[:6]}"


def stem(name: str) -> str:
    """What an index was called before any rebuild. That stays an alias of the one in use."""
    return _GENERATION.sub("", name)


def generation_of(name: str) -> str:
    return name.removeprefix(stem(name))


def column_name(field: str) -> str:
    return _ESCAPE.sub(lambda match: chr(int(match[1], 16)), field)


def field_name(column: str) -> str:
    if _RESERVED_FIELD.fullmatch(column):
        return "%5F" + column[1:]
    return _NEEDS_ESCAPE.sub(lambda match: f"%{ord(match[0]):02X}", column)
