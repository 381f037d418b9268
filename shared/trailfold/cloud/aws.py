"""Lambda: S3 events, as S3, SQS or EventBridge delivers them, errands and ticks."""

import json
import logging
import time
from contextlib import AbstractContextManager
from typing import Any, Protocol
from urllib.parse import unquote_plus

from trailfold.cloud.function import (
    DOCTOR_EVENT,
    Call,
    EventError,
    apply_announced,
    calling,
    require_finished,
    run_doctor,
    run_errand,
)
from trailfold.cloud.logs import log
from trailfold.cloud.metrics import DIMENSION, NAMESPACE, Metrics
from trailfold.config.settings import Settings
from trailfold.errors import TrailfoldError
from trailfold.pipeline.chunk import Chunk
from trailfold.pipeline.errands import Errand, as_errand
from trailfold.storage.s3 import S3Storage


class Context(Protocol):
    aws_request_id: str

    def get_remaining_time_in_millis(self) -> int: ...


def handle_apply(event: dict[str, Any], context: Context) -> dict[str, Any]:
    with _calling(context) as call:
        if event == DOCTOR_EVENT:
            return run_doctor(call)
        match event:
            case {"Records": [{"eventSource": "aws:sqs"}, *_] as records}:
                return _apply_messages({r["messageId"]: r["body"] for r in records}, call)
        report = apply_announced(_created(event), call)
        require_finished(report.errors())
        return report.counts()


def handle_merge(event: object, context: Context) -> dict[str, Any]:
    # The apply function has no use for the timer's modules, and starts sooner without them.
    from trailfold.cloud.timer import run_tick

    with _calling(context) as call:
        return run_doctor(call, only_warehouse=True) if event == DOCTOR_EVENT else run_tick(call)


def _calling(context: Context) -> AbstractContextManager[Call]:
    return calling(context.aws_request_id, context.get_remaining_time_in_millis() / 1000, _publish)


def _apply_messages(bodies: dict[str, str], call: Call) -> dict[str, Any]:
    """The batch's events are folded together, and only the unfinished messages come back."""
    announced: dict[str, list[Chunk]] = {}
    errands: dict[str, Errand] = {}
    errors: dict[str, list[str]] = {}
    for id_, body in bodies.items():
        try:
            if errand := as_errand(event := json.loads(body)):
                errands[id_] = errand
            else:
                announced[id_] = _created(event)
        except (TrailfoldError, json.JSONDecodeError) as error:
            errors[id_] = [f"The message cannot be read: {error}"]
            log(errors[id_][0], {"id": id_}, logging.ERROR)

    if announced:
        report = apply_announced((c for own in announced.values() for c in own), call)
        for id_, chunks in announced.items():
            errors[id_] = [error for c in chunks for error in report.failures.get(c.location, ())]
            errors[id_] += report.view_errors
    errors |= {id_: run_errand(errand, call).errors() for id_, errand in errands.items()}

    failed = [id_ for id_ in bodies if errors[id_]]
    # A trigger without ReportBatchItemFailures ignores the list, but no trigger ignores this.
    if len(failed) == len(bodies):
        require_finished([error for id_ in failed for error in errors[id_]])
    return {"batchItemFailures": [{"itemIdentifier": id_} for id_ in failed]}


def _created(event: Any) -> list[Chunk]:
    try:
        if event.get("Event") == "s3:TestEvent":
            return []
        if event.get("source") == "aws.s3":
            if event["detail-type"] != "Object Created":
                return []
            bucket, about = event["detail"]["bucket"], event["detail"]["object"]
            return [_chunk(bucket, about["key"], about.get("etag", ""))]
        created = [r["s3"] for r in event["Records"] if r["eventName"].startswith("ObjectCreated")]
        return [
            _chunk(s3["bucket"], unquote_plus(s3["object"]["key"]), s3["object"].get("eTag", ""))
            for s3 in created
        ]
    except (KeyError, TypeError, AttributeError):
        raise EventError("from S3, directly or by way of SQS or EventBridge") from None


def _chunk(bucket: dict[str, str], key: str, etag: str) -> Chunk:
    return Chunk(S3Storage(bucket["name"], ""), key, etag=etag)


def _publish(settings: Settings, metrics: Metrics) -> None:
    """CloudWatch takes them from the log, in its embedded metric format."""
    units = [{"Name": n, "Unit": "Seconds" if "Seconds" in n else "Count"} for n in metrics]
    directive = {"Namespace": NAMESPACE, "Dimensions": [[DIMENSION]], "Metrics": units}
    envelope = {"Timestamp": int(time.time() * 1000), "CloudWatchMetrics": [directive]}
    log("metrics", {"_aws": envelope, DIMENSION: settings.functions.name, **metrics})
