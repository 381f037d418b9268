"""What the text formats share: UTF-8 whatever the file's encoding, cut between records."""

import codecs
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

from msgspec import Struct

from trailfold.errors import ChunkError
from trailfold.formats import limits

BOM = codecs.BOM_UTF8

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
    line: int
    offset: int
    is_last: bool

    def place(self, at: int) -> str:
        line = self.line + self.text.count(b"\n", 0, at)
        return f"record at line {line} (byte {self.offset + at})"


def as_utf8(head: bytes, pieces: Iterator[bytes], encoding: str | None) -> Iterator[bytes]:
    """A byte-order mark counts above the setting. It stays in the text, so that offsets hold."""
    marked = (name for mark, name in _MARKS.items() if head.startswith(mark))
    encoding = codecs.lookup(next(marked, encoding or "utf-8")).name
    return pieces if encoding == "utf-8" else _transcoded(pieces, encoding)


def wrong_encoding(encoding: str = "UTF-8") -> ChunkError:
    return ChunkError(
        f"not {encoding} text, or cut off within a character",
        "Set `format.encoding` to the File Writer's format.encoding",
    )


def stretches(pieces: Iterable[bytes], whole: Callable[[bytes], int]) -> Iterator[Stretch]:
    """`whole` gives the length of as many whole records as it cares to find, or 0."""
    line, offset = 1, 0
    pending: list[bytes] = []
    size = tried = 0
    for piece in pieces:
        pending.append(piece)
        size += len(piece)
        # Waiting for as much again keeps the work on one long record linear.
        if size < 2 * tried and size <= limits.MAX_RECORD_BYTES:
            continue
        text = b"".join(pending)
        if end := whole(text):
            yield Stretch(text[:end], line, offset, is_last=False)
            line, offset = line + text.count(b"\n", 0, end), offset + end
        elif size > limits.MAX_RECORD_BYTES:
            place = Stretch(b"", line, offset, is_last=False).place(0)
            raise limits.too_large("no record ends within").at(place)
        pending = [text[end:]]
        size = tried = len(pending[0])
    yield Stretch(b"".join(pending), line, offset, is_last=True)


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
