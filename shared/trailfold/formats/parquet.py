"""Parquet, which GoldenGate makes from its Avro files, and which so has their layouts."""

import re
from collections.abc import Iterator
from functools import partial
from io import BufferedIOBase
from typing import Any

from arro3.core import DataType, Field
from arro3.io import read_parquet as read_batches

from trailfold.errors import ChunkError, StorageError, TrailfoldError
from trailfold.formats import limits
from trailfold.formats.avro_schema import Layout
from trailfold.formats.avro_types import AvroType
from trailfold.formats.origin import Origin
from trailfold.formats.parquet_survey import survey
from trailfold.formats.records import Run

_RUN_ROWS = 256
_UNITS = {"s": "seconds", "ms": "millis", "us": "micros", "ns": "nanos"}
_PLAIN_TYPES = {
    "boolean": "boolean",
    "int8|int16|int32|uint8|uint16": "int",
    "int64|uint32": "long",
    "floating": "double",
    "string|large_string|string_view|null": "string",
    "binary|large_binary|binary_view|fixed_size_binary": "bytes",
}


def read_parquet(
    stream: BufferedIOBase, origin: Origin, start: int, *, is_export: bool = False
) -> Iterator[Run]:
    file = _Watched(stream)
    delivered = 0
    try:
        found = survey(stream)
        if found.int96_columns:
            raise ChunkError(
                f"{found.int96_columns[0]} is an INT96 timestamp, of which the reader would "
                "garble years before 1677 and after 2262",
                "Write it as TIMESTAMP_MICROS",
            )
        rows = max(1, min(_RUN_ROWS, 16 * limits.RUN_BYTES // found.widest_row))
        batches = read_batches(file, batch_size=rows)  # type: ignore[arg-type]
        fields = [batches.schema.field(number) for number in range(len(batches.schema))]
        layout = Layout(
            _record_type(found.name, fields), origin.format.metadata, is_export=is_export
        )
        names, exact = [field.name for field in fields], [_exact(field.type) for field in fields]
        for batch in batches:
            if delivered + batch.num_rows <= start:
                delivered += batch.num_rows
                continue
            columns = (
                (column if column.type == kind else column.cast(kind)).to_pylist()
                for column, kind in zip(batch.columns, exact, strict=True)
            )
            values = zip(*columns, strict=True)
            records = [layout.record(dict(zip(names, row, strict=True))) for row in values]
            yield Run(layout.shape, records, batch.nbytes, partial(_place, delivered), delivered)
            delivered += len(records)
    except ChunkError as error:
        raise error.at(f"byte {stream.tell()}") from None
    except (TrailfoldError, KeyboardInterrupt, GeneratorExit):
        raise
    except BaseException as error:
        # A panic of the reader's Rust code is no Exception, and a message can quote the data.
        raise file.failure or ChunkError(
            f"byte {stream.tell()}, after {delivered} rows: the Parquet file is cut off or "
            f"corrupt ({type(error).__name__})",
            limits.UPLOAD_AGAIN,
        ) from None


class _Watched:
    """The reader turns every exception into its own. A bucket's outage is no damage to the file."""

    def __init__(self, stream: BufferedIOBase) -> None:
        self._stream = stream
        self.seek = stream.seek
        self.failure: StorageError | None = None

    def read(self, size: int = -1) -> bytes:
        try:
            return self._stream.read(size)
        except StorageError as error:
            self.failure = error
            raise


def _record_type(name: str, fields: list[Field]) -> AvroType:
    described = [{"name": field.name, "type": _avro_type(field.type)} for field in fields]
    return {"type": "record", "name": name, "fields": described}


def _avro_type(arrow: Any) -> AvroType:
    if DataType.is_dictionary(arrow):
        return _avro_type(arrow.value_type)
    if DataType.is_struct(arrow):
        return _record_type("image", arrow.fields)
    if DataType.is_map(arrow):
        return {"type": "map", "values": "string"}
    if DataType.is_list(arrow) or DataType.is_large_list(arrow):
        return {"type": "array", "items": _avro_type(arrow.value_type)}
    for kinds, avro in _PLAIN_TYPES.items():
        if any(getattr(DataType, f"is_{kind}")(arrow) for kind in kinds.split("|")):
            return {"type": avro}
    return _logical_type(arrow)


def _logical_type(arrow: Any) -> AvroType:
    if DataType.is_timestamp(arrow):
        return {
            "type": "long",
            "logicalType": f"{'' if arrow.tz else 'local-'}timestamp-{_UNITS[arrow.time_unit]}",
        }
    if DataType.is_date32(arrow):
        return {"type": "int", "logicalType": "date"}
    if DataType.is_time(arrow) and arrow.time_unit != "ns":
        return {"type": "long", "logicalType": "time-micros"}
    spelling = "Decimal(20, 0)" if DataType.is_uint64(arrow) else str(arrow)
    if decimal := re.search(r"Decimal\d*\((\d+), (-?\d+)\)", spelling):
        precision, scale = map(int, decimal.groups())
        return {"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale}
    return {"type": spelling.strip().removeprefix("arro3.core.DataType")}


def _exact(arrow: Any) -> Any:
    """Times as numbers, since `datetime` has no nanoseconds and no year 0."""
    if DataType.is_struct(arrow):
        return DataType.struct([f.with_type(_exact(f.type)) for f in arrow.fields])
    if DataType.is_date32(arrow):
        return DataType.int32()
    return DataType.int64() if DataType.is_timestamp(arrow) else arrow


def _place(preceding: int, number: int) -> str:
    return f"row {preceding + number + 1}"
