"""Hands errands to the queue that triggers the apply function."""

import msgspec

from trailfold.cloud.aws_clients import AWS_ERRORS, client
from trailfold.errors import OutageError
from trailfold.pipeline.errands import Errand


class Queue:
    def __init__(self, url: str) -> None:
        self._url = url

    def __call__(self, errand: Errand) -> None:
        body = msgspec.json.encode(errand).decode()
        try:
            client("sqs").send_message(QueueUrl=self._url, MessageBody=body)
        except AWS_ERRORS as error:
            raise OutageError(
                f"cannot send to {self._url}: {error}",
                "Check the address, the right sqs:SendMessage and, in a VPC, the route to SQS",
            ) from None
