"""Posts metrics to OCI Monitoring."""

from datetime import UTC, datetime
from functools import cache
from typing import Any

import oci

from trailfold.cloud.metrics import DIMENSION, NAMESPACE, Metrics
from trailfold.cloud.oci_clients import OCI_ERRORS, describe_error, new_client
from trailfold.config.functions import FunctionSettings
from trailfold.errors import OutageError

_TIMEOUT_SECONDS = 3


@cache
def _client() -> Any:
    client = new_client(
        oci.monitoring.MonitoringClient,
        retry_strategy=oci.retry.NoneRetryStrategy(),
        timeout=_TIMEOUT_SECONDS,
    )
    # The SDK gives the address for queries.
    base = client.base_client
    base.endpoint = base.endpoint.replace("//telemetry.", "//telemetry-ingestion.")
    return client


def post_metrics(settings: FunctionSettings, metrics: Metrics) -> None:
    models, now = oci.monitoring.models, datetime.now(UTC)
    data = [
        models.MetricDataDetails(
            namespace=NAMESPACE,
            compartment_id=settings.metrics_compartment,
            name=name,
            dimensions={DIMENSION: settings.name},
            datapoints=[models.Datapoint(timestamp=now, value=float(value))],
        )
        for name, value in metrics.items()
    ]
    try:
        _client().post_metric_data(
            models.PostMetricDataDetails(metric_data=data, batch_atomicity="ATOMIC")
        )
    except OCI_ERRORS as error:
        raise OutageError(
            f"cannot post metrics: {describe_error(error)}",
            "Check `functions.metrics_compartment`, and that the policy allows `use metrics`",
        ) from None
