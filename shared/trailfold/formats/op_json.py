"""GoldenGate's operation JSON: objects one after another, however spaced, or in one array."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from decimal import Decimal
from io import BufferedReader
from itertools import pairwise

import msgspec

from trailfold.changes.change import Change
from trailfold.errors import ChunkError
from trailfold.formats.records import Block, Interpreter, Record

MAX_RECORD_BYTES = 64 * 1024 * 1024
_BLOCK_BYTES = 256 * 1024

# Each pattern ends where a record starts. No string can hold a match: a line break is illegal
# there, and a quote would close it. Inside a record, `}{` is illegal and `},{` has other names.
_NEXT_IN_STREAM = re.compile(rb'\}(?:[ \t\r]*\n\s*(?=\{)|\s*(?=\{\s*"\w))')
_NEXT_IN_ARRAY = re.compile(
    rb'\}\s*,\s*(?=\{\s*"(?:table|op_type|op_ts|current_ts|pos|primary_keys|tokens|before|after)")'
)
_DECODE_ERRORS = (msgspec.DecodeError, UnicodeDecodeError, RecursionError, ArithmeticError)
_decode_stream = msgspec.json.Decoder(Record, float_hook=Decimal).decode_lines
_decode_array = msgspec.json.Decoder(list[Record], float_hook=Decimal).decode


def read_op_json(stream: BufferedReader, interpreter: Interpreter) -> Iterator[Block]:
    in_array = stream.peek().removeprefix(BOM_UTF8).lstrip().startswith(b"[")
    return _Reader(interpreter, in_array).blocks(stream)


class _Reader:
    def __init__(self, interpreter: Interpreter, in_array: bool) -> None:
        self._interpreter = interpreter
        self._in_array = in_array
        self._next_record = _NEXT_IN_ARRAY if in_array else _NEXT_IN_STREAM
        self._line = 1
        self._offset = 0

    def blocks(self, stream: BufferedReader) -> Iterator[Block]:
        for text, is_last in self._cut(stream):
            try:
                block = Block(self._changes(text, is_last), len(text))
            except (ChunkError, *_DECODE_ERRORS):
                yield from self._record_by_record(text, is_last)
            else:
                self._advance(text)
                yield block

    def _cut(self, stream: BufferedReader) -> Iterator[tuple[bytes, bool]]:
        """Runs of whole records, so that each takes one call of the decoder."""
        pending = b""
        # Reading as much again as is pending keeps the work on one long record linear.
        while more := stream.read(max(_BLOCK_BYTES, len(pending))):
            searched = len(pending)
            pending += more
            cut = self._next_record.search(pending, max(searched, len(pending) - 4096))
            cut = cut or self._next_record.search(pending)
            if (cut.start() if cut else len(pending)) > MAX_RECORD_BYTES:
                self._refuse_oversize(pending)
            if cut:
                yield pending[: cut.end()], False
                pending = pending[cut.end() :]
        yield pending, True

    def _refuse_oversize(self, text: bytes) -> None:
        first = self._next_record.search(text)
        if first is None or first.start() > MAX_RECORD_BYTES:
            raise ChunkError(
                f"{self._place()}: no record ends within {MAX_RECORD_BYTES >> 20} MiB",
                "Leave the oversized column out with COLSEXCEPT, or repair the file",
            )

    def _changes(self, text: bytes, is_last: bool) -> list[Change]:
        is_first = self._offset == 0
        if is_first:
            text = text.removeprefix(BOM_UTF8)
        if self._in_array:
            text = text if is_first else b"[" + text
            records = _decode_array(text if is_last else text.rstrip()[:-1] + b"]")
        else:
            records = _decode_stream(text)
        return list(map(self._interpreter.change, records))

    def _record_by_record(self, text: bytes, is_last: bool) -> Iterator[Block]:
        """Go through a run that failed, to deliver what precedes the fault and name its place."""
        starts = [0, *(cut.end() for cut in self._next_record.finditer(text)), len(text)]
        for start, end in pairwise(starts):
            record = text[start:end]
            try:
                # The decoder would call a byte of another encoding a syntax error.
                record.decode()
                changes = self._changes(record, is_last and end == len(text))
            except ChunkError as error:
                raise error.at(self._place()) from None
            except _DECODE_ERRORS as error:
                raise _unreadable(error).at(self._place()) from None
            self._advance(record)
            yield Block(changes, len(record))

    def _advance(self, text: bytes) -> None:
        self._line += text.count(b"\n")
        self._offset += len(text)

    def _place(self) -> str:
        return f"record at line {self._line} (byte {self._offset})"


def _unreadable(error: Exception) -> ChunkError:
    if isinstance(error, UnicodeDecodeError):
        return ChunkError(
            "not UTF-8 text, or cut off within a character",
            "Set the File Writer's format.encoding to UTF-8",
        )
    if isinstance(error, RecursionError):
        cause = "nested too deeply"
    elif isinstance(error, ArithmeticError):
        cause = "a number's exponent is out of range"
    else:
        cause = str(error)
    return ChunkError(cause, "Repair the record or upload the whole file again")
