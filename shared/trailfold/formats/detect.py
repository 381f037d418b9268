"""Tells formats apart by content, since a chunk's extension is free text.

A reader is imported when its format is met, so that a function starts without the others.
"""

from collections.abc import Iterator
from functools import partial
from io import BufferedIOBase
from itertools import chain

from trailfold.errors import ChunkError
from trailfold.formats import limits
from trailfold.formats.origin import Origin
from trailfold.formats.records import Run
from trailfold.formats.text import BOM, as_utf8

_HEAD_BYTES = 64 * 1024
_GZIP = b"\x1f\x8b"
_TRAIL_MAGIC = b"GG\r\nTL\n\r"
_TRAIL_MAGIC_AT = 12
_UNREAD = {
    _GZIP: "gzip within gzip",
    b"PAR1": "Parquet within gzip",
    b"PARE": "encrypted Parquet",
    b"PK\x03\x04": "a ZIP archive",
    b"BZh9": "bzip2",
    b"\xfd7zXZ": "xz",
    b"\x28\xb5\x2f\xfd": "Zstandard",
    b"ORC\n": "ORC",
    b"SEQ\x06": "a Hadoop sequence file",
}


def read_runs(stream: BufferedIOBase, origin: Origin) -> Iterator[Run]:
    """A chunk's records, in the file's order, without holding the file in memory."""
    head = _head(stream)
    if head.startswith(b"PAR1"):
        from trailfold.formats.parquet import read_parquet

        return read_parquet(stream, origin)
    if head.startswith(_GZIP):
        from trailfold.formats.gzipped import open_gzip

        stream = open_gzip(stream)
        head = _head(stream)
    if head.startswith(b"Obj\x01"):
        from trailfold.formats.avro_ocf import read_avro_ocf

        return read_avro_ocf(stream, origin)
    if head.startswith(_TRAIL_MAGIC, _TRAIL_MAGIC_AT):
        from trailfold.formats.trail import read_trail

        return read_trail(stream, origin)
    for magic, name in _UNREAD.items():
        if head.startswith(magic):
            raise ChunkError(
                f"byte 0: the file is {name}, which is not read",
                "Upload one of the formats in docs/chunks.md",
            )
    pieces = iter(partial(stream.read, limits.RUN_BYTES), b"")
    return _read_text(as_utf8(head, pieces, origin.format.encoding), origin)


def _head(stream: BufferedIOBase) -> bytes:
    head = stream.read(_TRAIL_MAGIC_AT + len(_TRAIL_MAGIC))
    stream.seek(0)
    return head


def _read_text(pieces: Iterator[bytes], origin: Origin) -> Iterator[Run]:
    head = b""
    while len(head) < _HEAD_BYTES and (piece := next(pieces, None)) is not None:
        head += piece
    pieces = chain([head], pieces)
    start = head.removeprefix(BOM).lstrip()
    if start[:1] in (b"{", b"[", b""):
        from trailfold.formats.json_text import read_json

        return read_json(start, pieces, origin)
    if start.startswith(b"<"):
        from trailfold.formats.xml_text import read_xml

        return read_xml(pieces, origin)
    from trailfold.formats.delimited import read_delimited

    return read_delimited(start, pieces, origin)
