"""AWS Lambda: apply the chunks that an S3, SQS or EventBridge event announces."""

from typing import Any

from aws_lambda_powertools.utilities.typing import LambdaContext

from trailfold.cloud.aws import handle_apply, logger


@logger.inject_lambda_context
def handler(event: dict[str, Any], _context: LambdaContext) -> dict[str, Any]:
    return handle_apply(event)
