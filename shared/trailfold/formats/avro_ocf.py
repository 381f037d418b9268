"""Avro object container files, in GoldenGate's operation and row layouts."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from io import BufferedIOBase, BytesIO
from typing import Any

import fastavro

from trailfold.errors import ChunkError, TrailfoldError
from trailfold.formats import limits
from trailfold.formats.avro_codecs import block_unpacker, oversized_block
from trailfold.formats.avro_schema import Layout
from trailfold.formats.avro_types import without_conversions
from trailfold.formats.origin import Origin
from trailfold.formats.records import Run

_MAGIC_BYTES = 4
_SYNC_BYTES = 16
_RUN_RECORDS = 1000

_decode: Callable[..., Any] = fastavro.schemaless_reader


def avro_boundary(stream: BufferedIOBase) -> re.Pattern[bytes]:
    """The sync marker, which ends each block."""
    with _reporting(lambda: 0):
        _read_header(stream)
        return re.compile(re.escape(stream.read(_SYNC_BYTES)))


def read_avro_ocf(stream: BufferedIOBase, origin: Origin, start: int) -> Iterator[Run]:
    offset = 0
    with _reporting(lambda: offset):
        header = _read_header(stream)
        sync = stream.read(_SYNC_BYTES)
        unpack = block_unpacker(header.get(b"avro.codec", b"null").decode())
        schema = json.loads(header[b"avro.schema"])
        layout = Layout(schema, origin.format.metadata)
        parsed = fastavro.parse_schema(without_conversions(schema))
        if len(sync) < _SYNC_BYTES:
            raise EOFError
        unpacked = 0
        stream.seek(max(start, stream.tell()))
        while (offset := stream.tell()) and stream.peek(1):  # type: ignore[attr-defined]
            count, data = _decode(stream, "long"), unpack(_read_sized(stream))
            if stream.read(_SYNC_BYTES) != sync or not 0 <= count <= len(data):
                raise EOFError
            unpacked += len(data)
            limits.require_sane_expansion(stream.tell(), unpacked)
            block = BytesIO(data)
            for first in range(0, count or 1, _RUN_RECORDS):
                before, wanted = block.tell(), min(_RUN_RECORDS, count - first)
                records = [layout.record(_decode(block, parsed)) for _ in range(wanted)]
                if first + wanted == count and block.tell() != len(data):
                    raise EOFError
                place = partial(_place, offset, first)
                yield Run(layout.shape, records, block.tell() - before, place, offset)


@contextmanager
def _reporting(offset: Callable[[], int]) -> Iterator[None]:
    try:
        yield
    except ChunkError as error:
        raise error.at(f"byte {offset()}") from None
    except TrailfoldError:
        raise
    except Exception as error:
        # Damaged bytes reach fastavro and the codecs as almost any exception, and its text can
        # quote the data.
        raise ChunkError(
            f"byte {offset()}: the Avro file is cut off or corrupt ({type(error).__name__})",
            limits.UPLOAD_AGAIN,
        ) from None


def _read_header(stream: BufferedIOBase) -> dict[bytes, bytes]:
    stream.seek(_MAGIC_BYTES)
    header = {}
    while count := _decode(stream, "long"):
        if count < 0:
            # A negative count is followed by the entries' size.
            _decode(stream, "long")
        for _ in range(abs(count)):
            name = _read_sized(stream)
            header[name] = _read_sized(stream)
            if stream.tell() > limits.MAX_RECORD_BYTES:
                raise limits.too_large("the Avro header is larger than")
    return header


def _read_sized(stream: BufferedIOBase) -> bytes:
    size = _decode(stream, "long")
    if size > limits.MAX_RECORD_BYTES:
        raise oversized_block()
    if size < 0 or len(data := stream.read(size)) < size:
        raise EOFError
    return data


def _place(offset: int, preceding: int, number: int) -> str:
    return f"record {preceding + number + 1} of the block at byte {offset}"
