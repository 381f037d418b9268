"""Settings of the warehouse target and its engines."""

from typing import Annotated, Literal, TypeAlias

from msgspec import Meta

from trailfold.config.bucket_template import stage_location
from trailfold.config.section import Count, Seconds, Secret, Section, Text

ENGINE_SECTIONS = ("aidp", "spark", "bigquery")

_Word: TypeAlias = Annotated[str, Meta(pattern=r"^[A-Za-z]\w*\Z")]


class MergeRules(Section):
    """An engine's section takes these from `[warehouse]`, unless it sets them itself."""

    create_table: bool = True
    detect_missing_base_row: bool = False
    base_row_grace_seconds: Annotated[float, Meta(ge=0, le=31_536_000)] = 3600
    merge_seconds: Seconds | None = None
    max_batch_bytes: Count = 1024**3


class _Remote(MergeRules):
    stage_bucket: str | None = None

    def __post_init__(self) -> None:
        stage_location(self.stage_bucket or "", "")


class SparkTables(_Remote):
    catalog: Text | None = None
    table_format: _Word = "delta"


class SparkSettings(SparkTables):
    url: Secret | None = None


class ApiKey(Section):
    user: Secret
    tenancy: Secret
    fingerprint: Secret
    private_key: Secret
    pass_phrase: Secret | None = None


class AidpSettings(SparkTables):
    instance: Text | None = None
    workspace: Text | None = None
    cluster: Text | None = None
    job: _Word = "trailfold"
    url: Text | None = None
    plans: Text | None = None

    connection_url: Secret | None = None
    classpath: str | None = None
    driver: Text = "com.simba.spark.jdbc.Driver"
    max_connections: Count = 10
    connection_retries: Annotated[int, Meta(ge=0)] = 3
    connection_retry_seconds: Annotated[float, Meta(ge=0)] = 30

    stage_schema: Text | None = None
    avro_reader: Literal["spark", "hive"] = "spark"
    drop_stage_tables: bool = False
    namespace: str | None = None
    region: str | None = None
    compartment: str | None = None
    config_file: str | None = None
    profile: str | None = None
    api_key: ApiKey | None = None

    def uses_jdbc(self) -> bool:
        return bool(self.connection_url and not self.workspace)


class BigQuerySettings(_Remote):
    project: str | None = None
    credentials: Secret | None = None
    dataset: Text | None = None
    location: Text | None = None
    url: Text = "https://bigquery.googleapis.com"
    storage_url: Text = "https://storage.googleapis.com"


class WarehouseSettings(MergeRules):
    path: str | None = None
    lease_seconds: Seconds = 900
    doubt_seconds: Seconds = 3600
    keep_days: Annotated[float, Meta(ge=0, le=1_000_000)] = 14
    parallel_tables: Annotated[int, Meta(ge=1, le=64)] = 4
    merged_by: Literal["timer", "command"] = "timer"
    aidp: AidpSettings | None = None
    spark: SparkSettings | None = None
    bigquery: BigQuerySettings | None = None

    def remote(self) -> AidpSettings | SparkSettings | BigQuerySettings | None:
        return self.aidp or self.spark or self.bigquery

    def rules(self) -> MergeRules:
        return self.remote() or self

    def wants_stage(self) -> bool:
        return bool(self.path or self.remote())
