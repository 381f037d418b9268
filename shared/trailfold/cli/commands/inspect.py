"""Print each change as one JSON object."""

import sys
from argparse import ArgumentParser, Namespace

from trailfold.changes.change import Change
from trailfold.changes.position import pos_of
from trailfold.changes.values import encode_json
from trailfold.cli import options
from trailfold.cli.options import chunks_from, settings_from
from trailfold.cli.output import Exit, complain
from trailfold.errors import TrailfoldError


def define(parser: ArgumentParser) -> None:
    options.add_paths(parser)
    options.add_reading(parser)
    options.add_config(parser)


def run(arguments: Namespace) -> Exit:
    settings = settings_from(arguments)
    status = Exit.DONE
    for chunk in chunks_from(arguments.paths, settings):
        try:
            for block in chunk.blocks(settings):
                sys.stdout.buffer.write(b"".join(map(_describe, block.changes)))
        except TrailfoldError as error:
            complain(str(error))
            status = Exit.FAILED
    return status


def _describe(change: Change) -> bytes:
    """In GoldenGate's own JSON layout, so that the output is a chunk again."""
    record = {
        "table": change.table.name,
        "op_type": change.op,
        "op_ts": change.commit_time,
        "pos": pos_of(change.position),
        "primary_keys": change.table.key or None,
        "before": change.before or None,
        "after": change.after or None,
    }
    return encode_json({name: value for name, value in record.items() if value}) + b"\n"
