"""BigQuery. Each step is a job with a fixed id, so any tick can take up where another left off."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from http import HTTPStatus
from threading import Event
from typing import Any
from urllib.parse import quote
from uuid import uuid4

from trailfold.cloud.google import GoogleApi, GoogleError
from trailfold.config.warehouse import BigQuerySettings
from trailfold.errors import OutageError, SettingsError, TableError
from trailfold.warehouse.engines.base import PAGE_ROWS, Engine, Setting, TextRow, selection
from trailfold.warehouse.engines.failures import StatementError, explain, reading, scrubbed
from trailfold.warehouse.ledger import Attempt
from trailfold.warehouse.plan import (
    SEAL_NAME,
    Described,
    Load,
    Outcome,
    Plan,
    Rewrite,
    Sql,
    Stamp,
    Step,
    TableName,
)
from trailfold.warehouse.sql.bigquery import BigQueryDialect

_OLD_NAMES = {"INTEGER": "INT64", "FLOAT": "FLOAT64", "BOOLEAN": "BOOL"}
_WITHDRAWN = Sql("SELECT ERROR('trailfold withdrew this plan')")
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.2, 3
_CANCEL_SECONDS = 60
_GUARDS = ("policyTags", "dataPolicies")
_LAYOUTS = ("timePartitioning", "rangePartitioning", "encryptionConfiguration")


class BigQueryEngine(Engine):
    outlives_tick = True

    def __init__(self, setting: Setting, bigquery: BigQuerySettings) -> None:
        super().__init__(setting)
        self._api = GoogleApi(bigquery.credentials, f"{bigquery.url.rstrip('/')}/bigquery/v2")
        if not (project := bigquery.project or self._api.project):
            raise SettingsError("there is no project", "Set warehouse.bigquery.project")
        self.dialect = BigQueryDialect(bigquery, project, self._has_dataset)
        self._project = project
        self._home = f"/projects/{quote(project, safe='')}"
        self._locations: dict[TableName, str] = {}
        self._usual_location = bigquery.location or "US"
        self._closed = Event()

    def close(self) -> None:
        self._closed.set()

    def check(self) -> str:
        with _calling():
            self._api.call(
                "POST",
                f"{self._home}/jobs",
                {"configuration": {"dryRun": True, **_configuration(Sql("SELECT 1"))}},
            )
        return f"BigQuery took a dry run in {self._project}"

    def describe(self, table: TableName, *, is_dry_run: bool = False) -> Described:  # noqa: ARG002
        with _calling():
            found = self._get(_path(table))
        if found is None:
            return Described()
        columns = {field["name"]: _spelling(field) for field in found["schema"].get("fields", ())}
        return Described(columns, found.get("labels", {}).get(SEAL_NAME))

    def run(self, plan: Plan) -> Outcome | None:
        with _calling():
            for job_id, step in _jobs(plan):
                if isinstance(step, Stamp):
                    self._api.call(
                        "PATCH", _path(step.table), {"labels": {SEAL_NAME: str(step.seal)}}
                    )
                    continue
                if isinstance(step, Rewrite):
                    self._require_plain(step.table)
                if (job := self._await(self._submit(plan, job_id, step), plan.expires)) is None:
                    return None
                if failure := job["status"].get("errorResult"):
                    raise explain(failure.get("message", ""), plan.checks)
            if not plan.question:
                return Outcome()
            results = self._api.call(
                "GET", f"{self._home}/queries/{job_id}", location=self._location(plan)
            )
            return Outcome(answer=results["rows"][0]["f"][0]["v"])

    def select(self, table: TableName, texts: Sequence[str], source: str) -> Iterator[TextRow]:
        expires = self.lease_end(self.setting.warehouse.lease_seconds)
        plan = Plan(id=uuid4().hex, table=table, expires=expires, question=selection(texts, source))
        [(job_id, step)] = _jobs(plan)
        with _calling(), reading():
            begun = self._submit(plan, job_id, step)
            if (job := self._await(begun, expires)) is None:
                self._job_call("POST", begun["jobReference"], "/cancel")
                raise StatementError("its job did not end in time")
            if failure := job["status"].get("errorResult"):
                raise StatementError(failure.get("message", ""))
            asked = {"location": self._location(plan), "maxResults": PAGE_ROWS}
            while True:
                page = self._api.call("GET", f"{self._home}/queries/{job_id}", **asked)
                yield from ([cell["v"] for cell in row["f"]] for row in page.get("rows", ()))
                if not (token := page.get("pageToken")):
                    return
                asked["pageToken"] = token

    def has_ended(self, attempt_id: str, attempt: Attempt) -> bool:
        """A job that fails takes the id of the plan's next step, so that step can never start."""
        if attempt.plan is None or attempt.lease_ends > time.time():
            return super().has_ended(attempt_id, attempt)
        with _calling():
            for job_id, step in _jobs(attempt.plan):
                if isinstance(step, Stamp):
                    continue
                job = self._submit(attempt.plan, job_id, _WITHDRAWN)
                is_fence = job["configuration"].get("query", {}).get("query") == _WITHDRAWN.text
                if is_fence or "errorResult" in job["status"]:
                    break
                if job["status"]["state"] != "DONE":
                    self._cancel(job)
        return True

    def _cancel(self, job: Any) -> None:
        """No merge may overlap it: two that only insert would both commit."""
        self._job_call("POST", job["jobReference"], "/cancel")
        if not self._await(job, time.time() + _CANCEL_SECONDS):
            raise OutageError(
                f"the job {job['jobReference']['jobId']} outlasted its lease, and has yet to stop",
                "The next merge goes on once it has",
            )

    def _submit(self, plan: Plan, job_id: str, step: Step) -> Any:
        reference = {"projectId": self._project, "jobId": job_id, "location": self._location(plan)}
        job = {"jobReference": reference, "configuration": _configuration(step)}
        try:
            return self._api.call("POST", f"{self._home}/jobs", job)
        except GoogleError as error:
            if error.status != HTTPStatus.CONFLICT:
                raise
        return self._job_call("GET", reference)

    def _await(self, job: Any, expires: float) -> Any:
        pause = _FIRST_PAUSE_SECONDS
        while job["status"]["state"] != "DONE":
            if time.time() + pause > min(self.setting.ends, expires) or self._closed.wait(pause):
                return None
            pause = min(1.5 * pause, _LONGEST_PAUSE_SECONDS)
            job = self._job_call("GET", job["jobReference"])
        return job

    def _job_call(self, method: str, reference: Any, action: str = "") -> Any:
        path = f"{self._home}/jobs/{reference['jobId']}{action}"
        return self._api.call(method, path, location=reference.get("location"))

    def _location(self, plan: Plan) -> str:
        """A job runs, and is found, only where its dataset is. A new one is made where it runs."""
        dataset = plan.table[:-1]
        return self._locations[dataset] if self._has_dataset(dataset) else self._usual_location

    def _has_dataset(self, dataset: TableName) -> bool:
        with _calling():
            if dataset not in self._locations and (found := self._get(_path(dataset))):
                self._locations[dataset] = found.get("location") or self._usual_location
        return dataset in self._locations

    def _require_plain(self, table: TableName) -> None:
        found = self._api.call("GET", _path(table))
        policies = self._api.call("GET", f"{_path(table)}/rowAccessPolicies").get(
            "rowAccessPolicies"
        )
        is_guarded = any(
            field.get(guard) for field in found["schema"]["fields"] for guard in _GUARDS
        )
        if policies or is_guarded or any(layout in found for layout in _LAYOUTS):
            raise TableError(
                "a column needs another type, and replacing the table would drop its policies, "
                "partitions or key",
                "Make the change that `trailfold merge --dry-run` shows, in a way that keeps them",
            )

    def _get(self, path: str) -> Any:
        try:
            return self._api.call("GET", path)
        except GoogleError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
        return None


def _jobs(plan: Plan) -> Iterator[tuple[str, Step]]:
    return ((f"trailfold_{plan.id}_{number}", step) for number, step in enumerate(plan.all_steps()))


def _configuration(step: Step) -> dict[str, Any]:
    if not isinstance(step, Load):
        return {"query": {"query": step.text, "useLegacySql": False}}
    return {
        "load": {
            "sourceUris": step.files,
            "sourceFormat": "AVRO",
            "destinationTable": dict(
                zip(("projectId", "datasetId", "tableId"), step.table, strict=True)
            ),
            "createDisposition": "CREATE_NEVER",
            "writeDisposition": "WRITE_APPEND",
        }
    }


def _path(name: TableName) -> str:
    kinds = ("projects", "datasets", "tables")
    return "".join(
        f"/{kind}/{quote(part, safe='')}" for kind, part in zip(kinds, name, strict=False)
    )


def _spelling(field: Any) -> str:
    base = (
        "ARRAY" if field.get("mode") == "REPEATED" else _OLD_NAMES.get(field["type"], field["type"])
    )
    limits = [str(field[limit]) for limit in ("maxLength", "precision", "scale") if limit in field]
    return f"{base}({','.join(limits)})" if limits else base


@contextmanager
def _calling() -> Iterator[None]:
    """A bad request started no job. After any other failure one may be running."""
    try:
        yield
    except GoogleError as error:
        remedy = "Check the project, the key and its roles. Nothing staged is lost"
        kind = TableError if error.status == HTTPStatus.BAD_REQUEST else OutageError
        raise kind(f"BigQuery answered {scrubbed(str(error))}", remedy) from None
