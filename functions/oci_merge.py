"""OCI Functions: sweep and merge. Timers send all kinds of bodies, so none is read."""

from io import BytesIO
from typing import Any

from trailfold.cloud.oci import handle_merge


def handler(ctx: Any, data: BytesIO | None = None) -> Any:  # noqa: ARG001 - fdk passes it by name
    return handle_merge(ctx)
