"""Tells formats apart by content, since a chunk's extension is free text."""

from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator
from io import BufferedReader

from trailfold.errors import ChunkError
from trailfold.formats.op_json import read_op_json
from trailfold.formats.records import Block, Interpreter

_UNREAD_FORMATS = {
    b"\x1f\x8b": "gzip",
    b"PAR1": "Parquet",
    b"<": "XML",
    BOM_UTF16_LE: "UTF-16 text",
    BOM_UTF16_BE: "UTF-16 text",
}


def read_blocks(stream: BufferedReader, interpreter: Interpreter) -> Iterator[Block]:
    """A chunk's changes, in the file's order, without holding the file in memory."""
    head = stream.peek()
    if head.startswith(b"Obj\x01"):
        from trailfold.formats.avro_ocf import read_avro_ocf

        return read_avro_ocf(stream, interpreter)
    if head.removeprefix(BOM_UTF8).lstrip()[:1] in (b"{", b"[", b""):
        return read_op_json(stream, interpreter)
    name = next((n for magic, n in _UNREAD_FORMATS.items() if head.startswith(magic)), None)
    raise ChunkError(
        f"byte 0: the file is {f'{name}, and ' if name else ''}neither JSON in UTF-8 nor Avro OCF",
        "Have the File Writer write json in UTF-8, avro_op_ocf or avro_row_ocf, "
        "and not compress the file",
    )
