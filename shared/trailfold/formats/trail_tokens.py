"""The tokens that a trail is made of, and its file header. docs/trail.md has the evidence."""

import re
from io import BufferedIOBase
from typing import NamedTuple

from trailfold.errors import ChunkError
from trailfold.formats.limits import UPLOAD_AGAIN

_LONG_LENGTH = b"\x40"
_NO_VALUE = 0xFF
_FORMAT_12_2 = 5
_RELEASES = {6: "12.3"}
_TRAIL_INFO, _DATABASE_INFO = 0x30, 0x32
_MAGIC_LENGTH = slice(10, 12)
_FORMAT, _FILE_NAME, _FILE_NUMBER, _CHARSET = 0x31, 0x36, 0x38, 0x33


class FileHeader(NamedTuple):
    size: int
    file_number: int
    charset: int


def unverified(what: str) -> ChunkError:
    return ChunkError(
        f"{what} is not read, because no known trail shows its layout",
        "Let a File Writer Replicat turn the trail into json",
    )


def damaged(what: str) -> ChunkError:
    return ChunkError(f"{what} is cut off, corrupt or encrypted", UPLOAD_AGAIN)


def tokens(data: bytes) -> dict[int, bytes]:
    """Each is an id, a byte of flags, a length and a value."""
    found, at = {}, 0
    while at < len(data):
        flags = data[at + 1 : at + 2]
        start = at + (6 if flags == _LONG_LENGTH else 4)
        end = start + int.from_bytes(data[at + 2 : start])
        if end > len(data) or data[at] in found:
            raise damaged("a token")
        if flags[0] != _NO_VALUE:
            found[data[at]] = data[start:end]
        at = end
    return found


def read_framed(stream: BufferedIOBase, opening: bytes, what: str) -> bytes:
    """What lies between `opening`, which holds the whole length, and the `Z` that repeats it."""
    size = int.from_bytes(opening[2:])
    data = stream.read(max(size - len(opening), 0))
    if len(opening) + len(data) != size or data[-4:] != b"Z" + opening[1:]:
        raise damaged(what)
    return data[:-4]


def read_file_header(stream: BufferedIOBase) -> FileHeader:
    start = stream.read(_MAGIC_LENGTH.stop)
    if start[_MAGIC_LENGTH] == b"\x08\x00":
        raise unverified("a trail in little-endian byte order")
    stream.seek(4)
    if not start.startswith(b"F\x00"):
        raise damaged("the trail's header")
    body = read_framed(stream, start[:4], "the trail's header")
    try:
        groups = tokens(body)
        trail = tokens(groups[_TRAIL_INFO])
        if (version := int.from_bytes(trail[_FORMAT])) != _FORMAT_12_2:
            release = f" (release {_RELEASES[version]})" if version in _RELEASES else ""
            raise unverified(f"trail format version {version}{release}, unlike 12.2,")
        number = int.from_bytes(trail[_FILE_NUMBER])
        charset = int.from_bytes(tokens(groups[_DATABASE_INFO])[_CHARSET], signed=True)
        # Trail names end in two letters and the number, of six or nine digits.
        named = re.search(rb"(\d{9}|\d{6})\Z", trail[_FILE_NAME])
    except KeyError:
        raise damaged("the trail's header") from None
    if not named or int(named[1]) != number:
        raise ChunkError(
            f"the header's file number, {number}, is not the one in its file name, so the changes "
            "cannot be ordered",
            "Let a File Writer Replicat turn the trail into json",
        )
    return FileHeader(len(body) + 8, number, charset)
