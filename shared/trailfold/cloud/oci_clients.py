"""Clients of OCI's services, signed as the function or as the user."""

import os
from typing import Any

import oci
from oci.exceptions import ClientError, ServiceError
from urllib3.exceptions import HTTPError

OCI_ERRORS = (ServiceError, ClientError, HTTPError, OSError)

_ENDPOINTS = {
    "object_storage": "TRAILFOLD_OCI_ENDPOINT",
    "secrets": "TRAILFOLD_OCI_VAULT_ENDPOINT",
    "functions": "TRAILFOLD_OCI_FUNCTIONS_ENDPOINT",
    "monitoring": "TRAILFOLD_OCI_MONITORING_ENDPOINT",
}


def new_client(service: Any, **overrides: Any) -> Any:
    options: dict[str, Any] = {
        # The SDK's default would go on for ten minutes, twice the life of a function call.
        "retry_strategy": oci.retry.RetryStrategyBuilder(
            max_attempts=5, total_elapsed_time_seconds=60, retry_max_wait_between_calls_seconds=5
        )
        .add_service_error_check()
        .get_retry_strategy(),
        "circuit_breaker_strategy": oci.circuit_breaker.NoCircuitBreakerStrategy(),
    }
    if endpoint := os.environ.get(_ENDPOINTS[service.__module__.split(".")[1]]):
        options["service_endpoint"] = endpoint
    options |= overrides
    if "OCI_RESOURCE_PRINCIPAL_VERSION" in os.environ:
        return service({}, signer=oci.auth.signers.get_resource_principals_signer(), **options)
    config = oci.config.from_file(os.environ.get("OCI_CONFIG_FILE", oci.config.DEFAULT_LOCATION))
    return service(config, **options)


def describe_error(error: Any) -> str:
    return f"{error.status} {error.code}" if isinstance(error, ServiceError) else str(error)
