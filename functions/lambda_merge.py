"""AWS Lambda: sweep for lost events and merge what is staged, on a schedule."""

from trailfold.cloud.aws import Context, handle_merge


def handler(_event: object, context: Context) -> dict[str, int]:
    return handle_merge(context)
