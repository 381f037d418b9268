"""Synthetic trails of format 12.2. They share the reader's beliefs, so they prove no layout."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from struct import pack
from typing import Any

from trailfold.changes.values import as_text

_OPS = {"I": 5, "D": 3, "T": 100}


def token(id_: int, value: bytes) -> bytes:
    return pack(">BBH", id_, 0, len(value)) + value


def framed(opening: bytes, body: bytes) -> bytes:
    length = pack(">H", len(body) + 8)
    return opening + length + body + b"Z" + opening[1:] + length


def file_header(
    number: int = 0, version: int = 5, charset: int = 0, named: int | None = None
) -> bytes:
    trail = (
        token(0x30, b"GG\r\nTL\n\r")
        + token(0x31, pack(">H", version))
        + token(0x36, b"..dirdat/tr%09d" % (number if named is None else named))
        + token(0x38, pack(">I", number))
    )
    return framed(b"F\x00", token(0x30, trail) + token(0x32, token(0x33, pack(">i", charset))))


def trail_record(
    op: int,
    data: bytes = b"",
    *,
    time: str = "2024-01-01 00:00:00",
    image: bytes = b"A",
    kind: int = 0xFF,
    name: bytes = b"",
    table: int = 1,
    continued: bool = False,
) -> bytes:
    micros = (datetime.fromisoformat(time) - datetime(1970, 1, 1)) // timedelta(microseconds=1)
    header = pack(
        ">cBxcHBBQ10xH4x?B",
        *(
            b"E",
            12,
            image,
            len(data),
            op,
            kind,
            micros + 210_866_760_000_000_000,
            table,
            continued,
            1,
        ),
    )
    header += name + b"\0" if name else pack(">H", table)
    return framed(b"G\x01", token(ord("H"), header) + (token(ord("D"), data) if data else b""))


def definition(
    name: str,
    columns: Mapping[str, tuple[int, ...]],
    key: Sequence[str],
    table: int = 1,
    version: int = 1,
) -> bytes:
    """Each column has its type, sub-type, scale and length."""
    listed = pack(">H", len(columns))
    for column, (kind, sub_type, scale, length) in columns.items():
        part = pack(">H", len(column.encode())) + column.encode()
        part += pack(">HI20xi2xH4xH2xH", kind, length, -1, sub_type, scale, 0x22 | (column in key))
        listed += pack(">HH", len(part) + 18, len(part)) + part + pack(">H14x", 14)
    data = token(0x30, token(1, pack(">H", version)) + token(3, listed))
    return trail_record(170, data, kind=2, name=name.encode(), table=table)


def cell(index: int, value: bytes | None) -> bytes:
    if value is None:
        return pack(">HHHH", index, 4, 0xFFFF, 0)
    return pack(">HHH", index, len(value) + 2, 0) + value


def counted(text: bytes) -> bytes:
    return pack(">H", len(text)) + text


def trail_chunk(
    records: Sequence[Mapping[str, Any]], types: Mapping[str, Any], number: int
) -> bytes:
    """One table's. The positions are the trail's own, in the same order as the records'."""
    columns = {column: _column(avro) for column, avro in types.items()}

    def row(image: Mapping[str, Any] | None) -> bytes:
        present = ((n, c) for n, c in enumerate(columns) if c in (image or {}))
        return b"".join(cell(n, _value(image[c], *columns[c])) for n, c in present if image)

    def written(record: Mapping[str, Any]) -> bytes:
        before, after = row(record.get("before")), row(record.get("after"))
        if op := _OPS.get(record["op_type"]):
            return trail_record(
                op, before + after, time=record["op_ts"], image=b"B" if before else b"A"
            )
        data = pack(">I", len(before)) + before + after if before else after
        return trail_record(134 if before else 15, data, time=record["op_ts"])

    key = next((record["primary_keys"] for record in records if record["primary_keys"]), ())
    start = file_header(number) + definition(records[0]["table"], columns, key)
    return start + b"".join(map(written, records))


def _column(avro: Any) -> tuple[int, ...]:
    if avro == "long":
        return 134, 3, 0, 8
    if isinstance(avro, dict):
        return (134, 3, avro["scale"], 8) if avro["precision"] <= 18 else (64, 2, 0, 50)
    return 64, 0, 0, 4000


def _value(value: Any, kind: int, _sub_type: int, scale: int, _length: int) -> bytes | None:
    if value is None:
        return None
    return pack(">q", int(value * 10**scale)) if kind == 134 else counted(as_text(value).encode())
