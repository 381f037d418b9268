"""Settings of the two targets."""

from typing import Annotated, Literal

from msgspec import Meta, field

from trailfold.config.section import Count, Seconds, Secret, Section, Text


class TlsSettings(Section):
    trust_store: Secret | None = None
    trust_store_password: Secret | None = None
    key_store: Secret | None = None
    key_store_password: Secret | None = None
    key_password: Secret | None = None
    accept_invalid_certificate: bool = False


class ProxySettings(Section):
    url: Secret | None = None
    username: Secret | None = None
    password: Secret | None = None


class SigV4Settings(Section):
    region: Text | None = None
    """Signing is on once this is set."""


class SearchSettings(Section):
    url: Secret | list[Secret] | None = None
    username: Secret | None = None
    password: Secret | None = None
    max_request_bytes: Annotated[int, Meta(ge=1024)] = 5 * 1024 * 1024
    max_request_rows: Count | None = None
    connections: Annotated[int, Meta(ge=1, le=64)] = 2
    connect_timeout_seconds: Seconds = 5
    timeout_seconds: Seconds = 60
    retry_seconds: Annotated[float, Meta(ge=0)] = 20
    retry_pause_seconds: Seconds = 5
    tls: TlsSettings = field(default_factory=TlsSettings)
    proxy: ProxySettings = field(default_factory=ProxySettings)
    sigv4: SigV4Settings = field(default_factory=SigV4Settings)


class AidpSettings(Section):
    connection_url: Secret | None = None
    classpath: str | None = None
    max_connections: Count = 10
    connection_retries: Annotated[int, Meta(ge=0)] = 3
    connection_retry_seconds: Annotated[float, Meta(ge=0)] = 30
    create_table: bool = True
    detect_missing_base_row: bool = False
    drop_stage_tables: bool = False
    merge_seconds: Seconds = 180
    max_batch_bytes: Count = 1024**3
    stage_bucket: str | None = None
    namespace: str | None = None
    region: str | None = None
    compartment: str | None = None
    config_file: str | None = None
    profile: str | None = None


class BigQuerySettings(Section):
    project: str | None = None
    credentials: Secret | None = None


class WarehouseSettings(Section):
    path: str | None = None
    lease_seconds: Seconds = 900
    merged_by: Literal["timer", "command"] = "timer"
    aidp: AidpSettings | None = None
    bigquery: BigQuerySettings | None = None

    def remote(self) -> Literal["AIDP", "BigQuery"] | None:
        return "AIDP" if self.aidp else "BigQuery" if self.bigquery else None

    def wants_stage(self) -> bool:
        return bool(self.path or self.remote())
