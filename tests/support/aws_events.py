"""Synthetic events and a context, as Lambda gives them."""

import json
import time
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote_plus


class Context:
    aws_request_id = "call"

    def __init__(self, seconds: float = 300) -> None:
        self._ends = time.monotonic() + seconds

    def get_remaining_time_in_millis(self) -> int:
        return int(1000 * (self._ends - time.monotonic()))


def direct(bucket: str, key: str, name: str = "ObjectCreated:Put", etag: str = "") -> Any:
    about = {"key": quote_plus(key, safe="/"), "eTag": etag}
    entity = {"bucket": {"name": bucket}, "object": about}
    return {"Records": [{"eventSource": "aws:s3", "eventName": name, "s3": entity}]}


def bridged(bucket: str, key: str, name: str = "Object Created", etag: str = "") -> Any:
    detail = {"bucket": {"name": bucket}, "object": {"key": key, "etag": etag}}
    return {"source": "aws.s3", "detail-type": name, "detail": detail}


def queued(*events: Mapping[str, Any] | str) -> Any:
    return {
        "Records": [
            {"eventSource": "aws:sqs", "messageId": str(number), "body": json.dumps(event)}
            for number, event in enumerate(events)
        ]
    }


def take_messages(sqs: Any, queue: str) -> list[Any]:
    messages = sqs.receive_message(QueueUrl=queue, MaxNumberOfMessages=10).get("Messages", [])
    for message in messages:
        sqs.delete_message(QueueUrl=queue, ReceiptHandle=message["ReceiptHandle"])
    return [json.loads(message["Body"]) for message in messages]
