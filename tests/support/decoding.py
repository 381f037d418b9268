from trailfold.config.load import validated
from trailfold.pipeline.chunk import Chunk
from trailfold.pipeline.spans import WHOLE
from trailfold.storage.base import PIECE_BYTES, Piece


class _OneObject:
    def __init__(self, data):
        self._data = data

    def location(self, name):
        return f"s3://bucket/{name}"

    def stream(self, name, start=0, etag=None):
        for at in range(start, len(self._data), PIECE_BYTES):
            yield Piece(self._data[at : at + PIECE_BYTES], len(self._data), "1")


def opened(data, name="chunk", **settings):
    """The settings are as in the TOML."""
    data = data.encode() if isinstance(data, str) else data
    return Chunk(_OneObject(data), name).open(validated(settings, "the test"))


def blocks(data, name="chunk", **settings):
    with opened(data, name, **settings) as chunk:
        yield from chunk.blocks(WHOLE)


def decode(data, name="chunk", **settings):
    return [change for block in blocks(data, name, **settings) for change in block.changes]


def images(data, name="chunk", **settings):
    return [(c.op, c.before, c.after) for c in decode(data, name, **settings)]


def in_table(*records):
    return [{"table": "S.T", **record} for record in records]
