"""The bounds that keep a damaged or hostile file from taking all memory or time."""

from trailfold.errors import ChunkError

MAX_RECORD_BYTES = 64 * 1024 * 1024
"""Also that of an Avro block, which must be held whole."""
MAX_PAGE_BYTES = 4 * MAX_RECORD_BYTES
"""A Parquet writer puts at least a hundred values in a page, however long they are."""
MAX_NESTING = 100
# Deflate cannot pass 1,032, and the most repetitive XML stays far below this.
MAX_EXPANSION = 500
RUN_BYTES = 256 * 1024

UPLOAD_AGAIN = "Upload the whole file again"


def too_large(what: str) -> ChunkError:
    return ChunkError(
        f"{what} {MAX_RECORD_BYTES >> 20} MiB",
        "Leave the oversized column out with COLSEXCEPT, or repair the file",
    )


def require_sane_expansion(packed: int, unpacked: int) -> None:
    if unpacked > max(MAX_RECORD_BYTES, MAX_EXPANSION * packed):
        raise ChunkError(
            f"the data unpacks to over {MAX_EXPANSION} times its size, and to over "
            f"{MAX_RECORD_BYTES >> 20} MiB",
            "If the file is sound, upload it uncompressed",
        )
