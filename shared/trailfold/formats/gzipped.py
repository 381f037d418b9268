"""A gzipped chunk."""

import zlib
from gzip import BadGzipFile, GzipFile
from io import BufferedIOBase

from trailfold.errors import ChunkError
from trailfold.formats import limits


def open_gzip(stream: BufferedIOBase, *, is_verified: bool) -> BufferedIOBase:
    """The content, which has been read through once, now or by an earlier call.

    The checksum comes last. A damaged value that was applied before it would stay for good,
    because the sound file's value has the same position.
    """
    content = GzipFile(fileobj=stream, mode="rb")
    try:
        while not is_verified and content.read(limits.RUN_BYTES):
            limits.require_sane_expansion(stream.tell(), content.tell())
    except ChunkError as error:
        raise error.at(f"byte {stream.tell()}") from None
    except (BadGzipFile, EOFError, zlib.error):
        raise ChunkError(
            f"byte {stream.tell()}: the gzip data is cut off or corrupt by here",
            limits.UPLOAD_AGAIN,
        ) from None
    content.seek(0)
    return content
