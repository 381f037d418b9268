"""Clients of OCI's services, signed as the function or as the user."""

import os
from typing import Any

import oci
from oci.exceptions import ClientError, ServiceError
from urllib3.exceptions import HTTPError

OCI_ERRORS = (ServiceError, ClientError, HTTPError, OSError)


def new_client(service: Any) -> Any:
    options: dict[str, Any] = {
        # The SDK's default would go on for ten minutes, twice the life of a function call.
        "retry_strategy": oci.retry.RetryStrategyBuilder(
            max_attempts=5, total_elapsed_time_seconds=60, retry_max_wait_between_calls_seconds=5
        )
        .add_service_error_check()
        .get_retry_strategy(),
        "circuit_breaker_strategy": oci.circuit_breaker.NoCircuitBreakerStrategy(),
    }
    is_storage = service is oci.object_storage.ObjectStorageClient
    if endpoint := os.environ.get(f"TRAILFOLD_OCI_{'' if is_storage else 'VAULT_'}ENDPOINT"):
        options["service_endpoint"] = endpoint
    if "OCI_RESOURCE_PRINCIPAL_VERSION" in os.environ:
        return service({}, signer=oci.auth.signers.get_resource_principals_signer(), **options)
    config = oci.config.from_file(os.environ.get("OCI_CONFIG_FILE", oci.config.DEFAULT_LOCATION))
    return service(config, **options)


def describe_error(error: Any) -> str:
    return f"{error.status} {error.code}" if isinstance(error, ServiceError) else str(error)
