"""AWS Lambda: apply the chunks that an S3, SQS or EventBridge event announces."""

from typing import Any

from trailfold.cloud.aws import Context, handle_apply


def handler(event: dict[str, Any], context: Context) -> dict[str, Any]:
    return handle_apply(event, context)
