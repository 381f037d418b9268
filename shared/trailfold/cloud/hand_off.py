"""From `functions.hand_off` to the way in which its platform starts another call."""

import os

from trailfold.config.settings import Settings
from trailfold.errors import SettingsError, needing_extra
from trailfold.pipeline.errands import HandOff


def open_hand_off(settings: Settings) -> HandOff | None:
    address = settings.functions.hand_off
    if address is None:
        return None
    if address.startswith(("https://", "http://")):
        with needing_extra("aws"):
            from trailfold.cloud.sqs import Queue
        return Queue(address)
    # Terraform cannot write a function's OCID into that function's own configuration.
    ocid = os.environ.get("FN_FN_ID", "") if address == "self" else address
    if ocid.startswith("ocid1.fnfunc."):
        with needing_extra("oci"):
            from trailfold.cloud.oci_invoke import Function
        return Function(ocid)
    raise SettingsError(
        "`functions.hand_off` names no queue and no function",
        "Give an SQS queue's URL, the apply function's OCID or, within that function, \"self\"",
    )
