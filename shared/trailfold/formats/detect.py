"""Tells formats apart by content, since a chunk's extension is free text.

A reader is imported when its format is met, so that a function starts without the others.
"""

import re
from collections.abc import Callable, Iterator
from functools import partial
from io import BufferedIOBase
from typing import NamedTuple

from trailfold.errors import ChunkError
from trailfold.formats.origin import Origin
from trailfold.formats.records import Run
from trailfold.formats.text import Text

_BOUNDARY_WITHIN_BYTES = 1024 * 1024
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


class _Format(NamedTuple):
    read: Callable[[int], Iterator[Run]]
    boundary: Callable[[], re.Pattern[bytes] | None] = lambda: None
    """Gives a pattern that ends at a record's start, wherever in the file it is found."""


def read_runs(stream: BufferedIOBase, origin: Origin, start: int = 0) -> Iterator[Run]:
    """A chunk's records in order, without holding the file in memory.

    `start` is 0, a cut, or the start of a run of this same file.
    """
    head = _head(stream)
    if head.startswith(b"PAR1"):
        from trailfold.formats.parquet import read_parquet

        return read_parquet(stream, origin, start)
    if head.startswith(_GZIP):
        from trailfold.formats.gzipped import open_gzip

        stream = open_gzip(stream, is_verified=start > 0)
    return _detect(stream, origin).read(start)


def cuts(stream: BufferedIOBase, origin: Origin, near: list[int]) -> list[int]:
    """Places soon after these offsets at which reading can start with no work on what precedes."""
    if _head(stream).startswith((b"PAR1", _GZIP)):
        return []
    if not (boundary := _detect(stream, origin).boundary()):
        return []
    found = set()
    for offset in near:
        stream.seek(offset)
        if match := boundary.search(stream.read(_BOUNDARY_WITHIN_BYTES)):
            found.add(offset + match.end())
    return sorted(found)


def _detect(stream: BufferedIOBase, origin: Origin) -> _Format:
    head = _head(stream)
    if head.startswith(b"Obj\x01"):
        from trailfold.formats.avro_ocf import avro_boundary, read_avro_ocf

        return _Format(partial(read_avro_ocf, stream, origin), partial(avro_boundary, stream))
    if head.startswith(_TRAIL_MAGIC, _TRAIL_MAGIC_AT):
        from trailfold.formats.trail import read_trail

        return _Format(partial(read_trail, stream, origin))
    for magic, name in _UNREAD.items():
        if head.startswith(magic):
            raise ChunkError(
                f"byte 0: the file is {name}, which is not read",
                "Upload one of the formats in docs/chunks.md",
            )
    text = Text(stream, head, origin.format.encoding)
    found = _detect_text(text, origin)
    return _Format(found.read) if text.is_transcoded else found


def _head(stream: BufferedIOBase) -> bytes:
    stream.seek(0)
    head = stream.read(_TRAIL_MAGIC_AT + len(_TRAIL_MAGIC))
    stream.seek(0)
    return head


def _detect_text(text: Text, origin: Origin) -> _Format:
    if text.head[:1] in (b"{", b"[", b""):
        from trailfold.formats.json_text import json_boundary, read_json

        return _Format(partial(read_json, text, origin), partial(json_boundary, text))
    if text.head.startswith(b"<"):
        from trailfold.formats.xml_text import read_xml

        return _Format(partial(read_xml, text, origin))
    from trailfold.formats.delimited import delimited_boundary, read_delimited

    return _Format(partial(read_delimited, text, origin), partial(delimited_boundary, text, origin))
