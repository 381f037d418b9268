"""Avro object container files, in GoldenGate's operation and row layouts."""

from collections.abc import Iterator
from datetime import datetime
from io import SEEK_END, BufferedReader
from itertools import islice
from typing import Any

import fastavro

from trailfold.changes.change import Change, Op
from trailfold.changes.values import Image
from trailfold.config.settings import NullInUpdate
from trailfold.errors import ChunkError, TrailfoldError
from trailfold.formats.avro_schema import METADATA, Layout, read_layout, time_text
from trailfold.formats.records import Block, Interpreter, Record

_BLOCK_RECORDS = 1000


def read_avro_ocf(stream: BufferedReader, interpreter: Interpreter) -> Iterator[Block]:
    offset = delivered = 0
    deleted_at = None
    try:
        container = fastavro.block_reader(stream)
        layout = read_layout(container.writer_schema)  # type: ignore[arg-type]
        interpreter.types = layout.types
        offset = stream.tell()
        for block in container:
            size = block.bytes_.seek(0, SEEK_END)  # type: ignore[attr-defined]
            block.bytes_.seek(0)  # type: ignore[attr-defined]
            records: Iterator[Any] = iter(block)
            while True:
                changes = []
                for fields in islice(records, _BLOCK_RECORDS):
                    change = interpreter.change(_record(fields, layout))
                    # An insert at the position of a delete is an update that changed the key.
                    is_update = change.op is Op.UPDATE or change.position == deleted_at
                    if is_update and not layout.missing_flags:
                        _settle_nulls(change, interpreter.settings.null_in_update)
                    deleted_at = change.position if change.op is Op.DELETE else None
                    changes.append(change)
                    delivered += 1
                if not changes:
                    break
                yield Block(changes, size * len(changes) // block.num_records)
            offset = stream.tell()
    except ChunkError as error:
        raise error.at(f"record {delivered + 1}, in the block at byte {offset}") from None
    except TrailfoldError:
        raise
    except Exception as error:
        # Damaged bytes reach fastavro's readers and codecs as almost any exception, and its
        # text can quote the data.
        raise ChunkError(
            f"byte {offset}, after {delivered} records: the Avro file is cut off, is corrupt or "
            f"has an unreadable codec ({type(error).__name__})",
            "Upload the whole file again, with the codec null, deflate, bzip2 or xz",
        ) from None


def _record(fields: dict[str, Any], layout: Layout) -> Record:
    table, op_type, op_ts, _, pos, key, _ = [fields.pop(name, None) for name in METADATA]
    if layout.has_images:
        before, after = _image(fields.get("before"), layout), _image(fields.get("after"), layout)
    elif op_type == Op.DELETE:
        before, after = _image(fields, layout), None
    else:
        before, after = None, None if op_type == Op.TRUNCATE else _image(fields, layout)
    if isinstance(op_ts, datetime):
        op_ts = time_text(op_ts)
    return Record(table, op_type, op_ts, pos, tuple(key) if key else None, before, after)


def _image(fields: dict[str, Any] | None, layout: Layout) -> Image | None:
    if fields is None:
        return None
    for column, flag in layout.missing_flags:
        if fields.pop(flag):
            del fields[column]
    for column, convert in layout.converters:
        if (value := fields.get(column)) is not None:
            fields[column] = convert(value)
    return fields


def _settle_nulls(update: Change, meaning: NullInUpdate) -> None:
    """Read the nulls of an update whose layout writes NULL and missing alike."""
    if meaning == "null":
        return
    key = update.table.key
    nulls = [column for column, v in update.after.items() if v is None and column not in key]
    if nulls and meaning == "refuse":
        raise ChunkError(
            f"an update has null in {nulls[0]}, which in this layout can mean NULL or unchanged",
            "Set null_in_update (or --null-in-update) to `null` if updates carry every column, "
            "or to `missing` if they never set NULL, or write avro_op_ocf",
        )
    for column in nulls:
        del update.after[column]
    update.before = {column: v for column, v in update.before.items() if v is not None}
