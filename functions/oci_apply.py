"""OCI Functions: apply the chunk that an Object Storage event announces."""

from io import BytesIO
from typing import Any

from trailfold.cloud.oci import handle_apply


def handler(ctx: Any, data: BytesIO | None = None) -> Any:
    return handle_apply(ctx, data.getvalue() if data else b"")
