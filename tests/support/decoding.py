from io import BufferedReader, BytesIO

from trailfold.config.settings import Settings
from trailfold.formats.detect import read_blocks
from trailfold.formats.records import Interpreter


def blocks(data, **settings):
    return read_blocks(BufferedReader(BytesIO(data)), Interpreter(Settings(**settings), epoch=1))


def decode(data, **settings):
    return [change for block in blocks(data, **settings) for change in block.changes]


def in_table(*records):
    return [{"table": "S.T", **record} for record in records]
