"""OCI Functions: Object Storage events."""

import json
import logging
from typing import Any

import msgspec
from fdk.response import Response

from trailfold.cloud.function import EventError, apply_announced, require_finished, run_merge
from trailfold.pipeline.chunk import Chunk
from trailfold.storage.oci import OciStorage

logger = logging.getLogger("trailfold")

_WRITES = {f"com.oraclecloud.objectstorage.{verb}object" for verb in ("create", "update")}


class _Details(msgspec.Struct, rename="camel"):
    namespace: str
    bucket_name: str


class _Data(msgspec.Struct, rename="camel"):
    resource_name: str
    additional_details: _Details


class _Event(msgspec.Struct, rename="camel"):
    event_type: str
    data: _Data


def handle_apply(context: Any, body: bytes) -> Any:
    try:
        event = msgspec.json.decode(body, type=_Event)
    except msgspec.DecodeError:
        raise EventError("about an object in Object Storage") from None
    details = event.data.additional_details
    chunk = Chunk(OciStorage(details.namespace, details.bucket_name, ""), event.data.resource_name)
    report = apply_announced([chunk] if event.event_type in _WRITES else [])
    require_finished(report.errors())
    return _respond(context, report.counts())


def handle_merge(context: Any) -> Any:
    return _respond(context, run_merge())


def _respond(context: Any, counts: dict[str, int]) -> Any:
    body = json.dumps(counts)
    logger.info(body)
    return Response(context, body, headers={"Content-Type": "application/json"})
