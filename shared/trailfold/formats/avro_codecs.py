"""Unpacks an Avro block. Unlike fastavro's own, these stop at a limit and check checksums."""

import sys
import zlib
from collections.abc import Callable
from typing import Any

from trailfold.errors import ChunkError
from trailfold.formats import limits

# Twice what the highest preset needs.
_XZ_MEMORY_BYTES = 130 * 1024 * 1024


def block_unpacker(codec: str) -> Callable[[bytes], bytes]:
    if codec not in _CODECS:
        raise ChunkError(
            f"the Avro codec {codec[:20]!r} is not read", f"Use one of {', '.join(_CODECS)}"
        )
    return _CODECS[codec]


def oversized_block() -> ChunkError:
    return limits.too_large("an Avro block is larger than")


def _streamed(decompressor: Any, packed: bytes) -> bytes:
    data: bytes = decompressor.decompress(packed, limits.MAX_RECORD_BYTES + 1)
    if len(data) > limits.MAX_RECORD_BYTES:
        raise oversized_block()
    if not decompressor.eof:
        raise EOFError
    return data


def _bzip2(packed: bytes) -> bytes:
    from bz2 import BZ2Decompressor

    return _streamed(BZ2Decompressor(), packed)


def _xz(packed: bytes) -> bytes:
    from lzma import LZMADecompressor

    return _streamed(LZMADecompressor(memlimit=_XZ_MEMORY_BYTES), packed)


def _zstandard(packed: bytes) -> bytes:
    if sys.version_info >= (3, 14):
        from compression.zstd import ZstdDecompressor
    else:
        from backports.zstd import ZstdDecompressor

    return _streamed(ZstdDecompressor(), packed)


def _snappy(packed: bytes) -> bytes:
    from cramjam import snappy

    body, checksum = packed[:-4], int.from_bytes(packed[-4:])
    if snappy.decompress_raw_len(body) > limits.MAX_RECORD_BYTES:
        raise oversized_block()
    data = bytes(snappy.decompress_raw(body))
    if zlib.crc32(data) != checksum:
        raise ValueError
    return data


_CODECS: dict[str, Callable[[bytes], bytes]] = {
    "null": bytes,
    "deflate": lambda packed: _streamed(zlib.decompressobj(-zlib.MAX_WBITS), packed),
    "snappy": _snappy,
    "zstandard": _zstandard,
    "bzip2": _bzip2,
    "xz": _xz,
}
