"""Lambda: S3 events, as S3, SQS or EventBridge delivers them."""

import json
from typing import Any
from urllib.parse import unquote_plus

from aws_lambda_powertools import Logger
from aws_lambda_powertools.utilities.data_classes import (
    S3Event,
    S3EventBridgeNotificationEvent,
    SQSEvent,
)

from trailfold.cloud.function import EventError, apply_announced, require_finished, run_merge
from trailfold.pipeline.chunk import Chunk
from trailfold.storage.s3 import S3Storage

logger = Logger(service="trailfold")


def handle_apply(event: dict[str, Any]) -> dict[str, Any]:
    if any(record.get("eventSource") == "aws:sqs" for record in event.get("Records", ())):
        return _apply_messages(SQSEvent(event))
    report = apply_announced(_created(event))
    logger.info("applied", extra=report.counts())
    require_finished(report.errors())
    return report.counts()


def handle_merge() -> dict[str, int]:
    counts = run_merge()
    logger.info("merged", extra=counts)
    return counts


def _apply_messages(event: SQSEvent) -> dict[str, Any]:
    """The whole queue batch is folded together, and only the unfinished messages come back."""
    announced, failed = {}, []
    for message in event.records:
        try:
            announced[message.message_id] = _created(json.loads(message.body))
        except (EventError, json.JSONDecodeError):
            logger.error("the message is not an S3 event", extra={"id": message.message_id})
            failed.append(message.message_id)

    report = apply_announced(chunk for chunks in announced.values() for chunk in chunks)
    logger.info("applied", extra=report.counts())
    for error in report.errors():
        logger.error(error)
    failed += [
        message_id
        for message_id, chunks in announced.items()
        if any(chunk.location in report.failures for chunk in chunks)
    ]
    # A trigger without ReportBatchItemFailures ignores the list, but no trigger ignores this.
    if len(failed) == len(event["Records"]):
        require_finished(report.errors() or ["No message is an S3 event."])
    return {"batchItemFailures": [{"itemIdentifier": message_id} for message_id in failed]}


def _created(event: Any) -> list[Chunk]:
    try:
        if event.get("Event") == "s3:TestEvent":
            return []
        if event.get("source") == "aws.s3":
            notice = S3EventBridgeNotificationEvent(event)
            if notice.detail_type != "Object Created":
                return []
            return [Chunk(S3Storage(notice.detail.bucket.name, ""), notice.detail.object.key)]
        return [
            Chunk(S3Storage(record.s3.bucket.name, ""), unquote_plus(record.s3.get_object.key))
            for record in S3Event(event).records
            if record.event_name.startswith("ObjectCreated")
        ]
    except (KeyError, TypeError, AttributeError):
        raise EventError("from S3, directly or by way of SQS or EventBridge") from None
