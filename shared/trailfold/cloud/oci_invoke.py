"""Hands errands to a detached call of the apply function."""

from functools import cache
from typing import Any

import msgspec
import oci

from trailfold.cloud.oci_clients import OCI_ERRORS, describe_error, new_client
from trailfold.errors import OutageError
from trailfold.pipeline.errands import Errand


@cache
def _invoker(ocid: str) -> Any:
    """Each application has an address of its own."""
    described = new_client(oci.functions.FunctionsManagementClient).get_function(ocid).data
    return new_client(
        oci.functions.FunctionsInvokeClient, service_endpoint=described.invoke_endpoint
    )


class Function:
    def __init__(self, ocid: str) -> None:
        self._ocid = ocid

    def __call__(self, errand: Errand) -> None:
        body = msgspec.json.encode(errand)
        try:
            _invoker(self._ocid).invoke_function(
                self._ocid, invoke_function_body=body, fn_invoke_type="detached"
            )
        except OCI_ERRORS as error:
            raise OutageError(
                f"cannot call {self._ocid}: {describe_error(error)}",
                "Check the OCID, and that the policy allows `read fn-function` and "
                "`use fn-invocation`",
            ) from None
