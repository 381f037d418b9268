"""AWS Lambda: merge what is staged, on a schedule."""

from aws_lambda_powertools.utilities.typing import LambdaContext

from trailfold.cloud.aws import handle_merge, logger


@logger.inject_lambda_context
def handler(_event: object, _context: LambdaContext) -> dict[str, int]:
    return handle_merge()
