"""What the text formats share: UTF-8 whatever the file's encoding, cut between records."""

import codecs
from collections.abc import Callable, Iterator
from functools import partial
from io import BufferedIOBase
from itertools import chain

from msgspec import Struct

from trailfold.errors import ChunkError
from trailfold.formats import limits

BOM = codecs.BOM_UTF8

_HEAD_BYTES = 64 * 1024
_MARKS = {
    BOM: "utf-8",
    # Before UTF-16, whose mark starts alike.
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}


class Stretch(Struct):
    """Whole records, unless it is the last stretch of a file that was cut off."""

    text: bytes
    line: int | None
    """Unknown where reading did not begin at the top."""
    offset: int
    is_last: bool

    def place(self, at: int) -> str:
        if self.line is None:
            return f"record at byte {self.offset + at}"
        line = self.line + self.text.count(b"\n", 0, at)
        return f"record at line {line} (byte {self.offset + at})"


class Text:
    """A byte-order mark counts above the setting. It stays in the text, so that offsets hold."""

    def __init__(self, stream: BufferedIOBase, magic: bytes, encoding: str | None) -> None:
        marked = (name for mark, name in _MARKS.items() if magic.startswith(mark))
        self._encoding = codecs.lookup(next(marked, encoding or "utf-8")).name
        self._stream = stream
        self.is_transcoded = self._encoding != "utf-8"
        pieces, head = self._pieces(0), b""
        while len(head) < _HEAD_BYTES and (piece := next(pieces, None)) is not None:
            head += piece
        self.head = head.removeprefix(BOM).lstrip()

    def stretches(self, whole: Callable[[bytes], int], start: int) -> Iterator[Stretch]:
        """`whole` gives the length of as many whole records as it cares to find, or 0."""
        line, offset = None if start else 1, start
        pending: list[bytes] = []
        size = tried = 0
        for piece in self._pieces(start):
            pending.append(piece)
            size += len(piece)
            # Waiting for as much again keeps the work on one long record linear.
            if size < 2 * tried and size <= limits.MAX_RECORD_BYTES:
                continue
            text = b"".join(pending)
            if end := whole(text):
                yield Stretch(text[:end], line, offset, is_last=False)
                line, offset = line and line + text.count(b"\n", 0, end), offset + end
            elif size > limits.MAX_RECORD_BYTES:
                place = Stretch(b"", line, offset, is_last=False).place(0)
                raise limits.too_large("no record ends within").at(place)
            pending = [text[end:]]
            size = tried = len(pending[0])
        yield Stretch(b"".join(pending), line, offset, is_last=True)

    def _pieces(self, start: int) -> Iterator[bytes]:
        self._stream.seek(0 if self.is_transcoded else start)
        pieces = iter(partial(self._stream.read, limits.RUN_BYTES), b"")
        if not self.is_transcoded:
            yield from pieces
            return
        for piece in _transcoded(pieces, self._encoding):
            yield piece[start:]
            start = max(start - len(piece), 0)


def wrong_encoding(encoding: str = "UTF-8") -> ChunkError:
    return ChunkError(
        f"not {encoding} text, or cut off within a character",
        "Set `format.encoding` to the File Writer's format.encoding",
    )


def _transcoded(pieces: Iterator[bytes], encoding: str) -> Iterator[bytes]:
    decoder = codecs.getincrementaldecoder(encoding)()
    offset = 0
    for piece in chain(pieces, [b""]):
        try:
            yield decoder.decode(piece, final=not piece).encode()
        except UnicodeError as error:
            raise wrong_encoding(encoding).at(
                f"byte {offset + getattr(error, 'start', 0)}"
            ) from None
        offset += len(piece)
