"""The state bucket, and what the sweep has noted in it."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from uuid import uuid4

from trailfold.config.settings import Settings
from trailfold.doctor.finding import Finding, attempt
from trailfold.errors import StorageError
from trailfold.pipeline.state import open_state
from trailfold.pipeline.suspects import suspects_record
from trailfold.storage.layout import TIMER

_SHOWN_FAILURES = 5
_TO_WRITE = {
    "s3": "s3:ListBucket, s3:GetObject, s3:PutObject and s3:DeleteObject",
    "oci": "`manage objects`",
}


def check_state(settings: Settings) -> Iterator[Finding]:
    scheme = (settings.state or "").partition("://")[0]
    yield (found := attempt("state", partial(_try_state, settings), _TO_WRITE.get(scheme, "")))
    if not found.is_fault:
        yield attempt("sweep", partial(_require_none_failing, settings))


def _try_state(settings: Settings) -> str:
    state, name = open_state(settings), f"{TIMER}doctor-{uuid4().hex}"
    # Without the right to list, S3 refuses to say that an object is absent.
    state.read(name)
    state.write_if(name, b"1", None)
    try:
        stored = state.read(name)
        is_sound = (
            stored is not None
            and not state.write_if(name, b"2", None)
            and state.write_if(name, b"3", stored.etag)
            and not state.write_if(name, b"4", stored.etag)
            and [entry.name for entry in state.entries(name)] == [name]
        )
    finally:
        state.delete(name)
    if not is_sound:
        raise StorageError(
            f"{settings.state} does not honour conditional writes, or does not list new objects",
            "Keep the state in S3, OCI Object Storage or a local folder",
        )
    return f"{settings.state} can be read, listed, written on condition and deleted from"


def _require_none_failing(settings: Settings) -> str:
    if failing := suspects_record(open_state(settings)).read().failing():
        shown = islice(failing.items(), _SHOWN_FAILURES)
        errors = " ".join(s.error if at in s.error else f"{at}: {s.error}." for at, s in shown)
        raise StorageError(
            f"chunks that keep failing: {len(failing):,}. {errors.removesuffix('.')}",
            "Each is tried again within an hour of a fix",
        )
    return "no chunk is known to keep failing"
