"""Google's token service, Cloud Storage and BigQuery, all on one loopback server."""

import json
import re
import secrets
import subprocess
from base64 import b64decode, urlsafe_b64decode
from contextlib import contextmanager
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from http.client import HTTPConnection
from itertools import count
from pathlib import Path
from threading import RLock
from urllib.parse import parse_qsl, quote, unquote, urlsplit

import fastavro
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from tests.support.loopback import serving
from tests.support.places import PROJECT

EMULATOR_PYTHON = PROJECT / ".venv" / "bigquery" / "bin" / "python"
OBJECTS_PER_PAGE = 3
JWT_GRANT = "urn:ietf:params:oauth:grant-type:jwt-bearer"
# google-auth names this audience whatever the key's token_uri is.
GOOGLE_AUDIENCE = "https://oauth2.googleapis.com/token"
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
STATUS_OF_REASON = {"authError": 401, "notFound": 404, "duplicate": 409}
PARSER_OF_TYPE = {
    "INTEGER": int,
    "FLOAT": float,
    "NUMERIC": Decimal,
    "BIGNUMERIC": Decimal,
    "BOOLEAN": lambda text: text == "true",
    "BYTES": b64decode,
    "DATE": date.fromisoformat,
    "DATETIME": datetime.fromisoformat,
    "TIMESTAMP": lambda micros: EPOCH + timedelta(microseconds=int(micros)),
}


class GoogleError(Exception):
    def __init__(self, reason, message, status=None):
        super().__init__(message)
        self.reason = reason
        self.status = status or STATUS_OF_REASON.get(reason, 400)

    def details(self):
        return {"reason": self.reason, "message": str(self)}

    def reply(self):
        error = {"code": self.status, "message": str(self), "errors": [self.details()]}
        return json_reply({"error": error}, self.status)


def json_reply(document, status=200):
    return status, {}, json.dumps(document).encode()


def _jwt_part(text):
    return urlsafe_b64decode(text + "=" * (-len(text) % 4))


def _python_value(field, text):
    return None if text is None else PARSER_OF_TYPE.get(field["type"], str)(text)


class Google:
    """`intercept(method, path, body, forward)` sees each request first, with its query string.

    `forward()` serves the request and gives (status, headers, body). What the hook returns is the
    reply. None hangs up, as in `serving`, whether or not the request was forwarded.
    """

    project = "test-project"

    def __init__(self, buckets, emulator_port):
        self.url = None
        self.intercept = None
        self.analysed = []
        self.jobs = {}
        self.tokens = set()
        self.row_policies = {}
        """{"project.dataset.table": [filter predicate, ...]}"""
        self._buckets = buckets
        self._emulator_port = emulator_port
        self._numbers = count(1)
        self._account = f"trailfold@{self.project}.iam.gserviceaccount.com"
        self._private_key = rsa.generate_private_key(65537, 2048)
        # The emulator has one DuckDB connection.
        self._lock = RLock()

    @property
    def key(self):
        pem = self._private_key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )
        return json.dumps(
            {
                "type": "service_account",
                "project_id": self.project,
                "private_key_id": "1",
                "private_key": pem.decode(),
                "client_email": self._account,
                "token_uri": f"{self.url}/token",
            }
        )

    def new_bucket(self):
        name = f"bucket-{next(self._numbers)}"
        (self._buckets / name).mkdir()
        return name

    def analyse(self, sql, tables=None):
        """`tables` is {dotted name: {column: type}}, and by default the emulator's own."""
        verdict = self._emulator("POST", "/analyse", {"sql": sql, "tables": tables})
        if rejection := verdict.get("rejection"):
            reason = "notFound" if "Table not found" in rejection else "invalidQuery"
            raise GoogleError(reason, rejection)

    def query(self, sql):
        """Leaves no trace in `analysed` or `jobs`, which are about the code under test."""
        self.analyse(sql)
        request = {"query": sql, "maxResults": 10**9}
        result = self._emulator("POST", f"/bigquery/v2/projects/{self.project}/queries", request)
        if errors := result.get("errors"):
            raise GoogleError(errors[0]["reason"], errors[0]["message"])
        fields = result["schema"]["fields"]
        return [
            {
                field["name"]: _python_value(field, cell["v"])
                for field, cell in zip(fields, row["f"], strict=True)
            }
            for row in result["rows"]
        ]

    def answer(self, method, path, headers, body):
        def forward():
            try:
                with self._lock:
                    return self._route(method, path, headers, body)
            except GoogleError as error:
                return error.reply()

        hook = self.intercept
        return hook(method, path, body, forward) if hook else forward()

    def _route(self, method, path, headers, body):
        address = urlsplit(path)
        if (method, address.path) == ("POST", "/token"):
            return self._grant_token(dict(parse_qsl(body.decode())))
        if headers.get("Authorization") not in {f"Bearer {token}" for token in self.tokens}:
            raise GoogleError("authError", "Request had invalid authentication credentials.")
        project = "/bigquery/v2/projects/([^/]+)"
        table = f"{project}/datasets/([^/]+)/tables/([^/]+)"
        routes = {
            "POST /upload/storage/v1/b/([^/]+)/o": self._upload,
            "GET /storage/v1/b/([^/]+)/o": self._list_objects,
            "DELETE /storage/v1/b/([^/]+)/o/([^/]+)": self._delete_object,
            f"POST {project}/jobs": self._insert_job,
            f"GET {project}/jobs/([^/]+)": self._get_job,
            f"POST {project}/jobs/([^/]+)/cancel": self._cancel_job,
            f"GET {project}/queries/([^/]+)": self._query_results,
            f"POST {project}/datasets/([^/]+)/tables": self._insert_table,
            f"PATCH {table}": self._patch_table,
            f"GET {table}/rowAccessPolicies": self._list_row_policies,
        }
        for pattern, handler in routes.items():
            if match := re.fullmatch(pattern, f"{method} {address.path}"):
                names, options = map(unquote, match.groups()), dict(parse_qsl(address.query))
                document = handler(*names, path=path, options=options, body=body)
                return (204, {}, b"") if document is None else json_reply(document)
        # jobs.query would get round the analyser.
        if not address.path.startswith("/bigquery/v2/") or address.path.endswith("/queries"):
            raise GoogleError("notFound", f"Not served: {method} {address.path}")
        return self._forward(method, path, body)

    def _forward(self, method, path, body):
        connection = HTTPConnection("127.0.0.1", self._emulator_port, timeout=300)
        try:
            with self._lock:
                connection.request(method, path, body, {"Content-Type": "application/json"})
                response = connection.getresponse()
                return response.status, {}, response.read()
        finally:
            connection.close()

    def _emulator(self, method, path, document=None):
        status, _, data = self._forward(method, path, document and json.dumps(document).encode())
        if status == 200:
            return json.loads(data)
        try:
            error = json.loads(data)["error"]
            reason, message = error["errors"][0]["reason"], error["message"]
        except (ValueError, LookupError):
            reason, message = "invalid", f"The emulator failed: {data.decode()}"
        raise GoogleError(reason, message, status)

    def _grant_token(self, form):
        if form.get("grant_type") != JWT_GRANT or not self._is_signed_in(form.get("assertion", "")):
            refusal = {"error": "invalid_grant", "error_description": "Invalid JWT."}
            return json_reply(refusal, 400)
        token = secrets.token_urlsafe()
        self.tokens.add(token)
        return json_reply({"access_token": token, "expires_in": 3599, "token_type": "Bearer"})

    def _is_signed_in(self, assertion):
        try:
            header, payload, signature = assertion.split(".")
            signed = f"{header}.{payload}".encode()
            self._private_key.public_key().verify(
                _jwt_part(signature), signed, padding.PKCS1v15(), hashes.SHA256()
            )
        except (ValueError, InvalidSignature):
            return False
        claims = json.loads(_jwt_part(payload))
        return (
            claims.get("iss") == self._account
            and claims.get("aud") in (GOOGLE_AUDIENCE, f"{self.url}/token")
            and claims.get("exp", 0) > claims.get("iat", 0)
            and bool(claims.get("scope"))
        )

    def _bucket_folder(self, bucket):
        if bucket not in {folder.name for folder in self._buckets.iterdir()}:
            raise GoogleError("notFound", "The specified bucket does not exist.")
        return self._buckets / bucket

    def _object_file(self, bucket, name):
        if {"", ".", ".."} & set(name.split("/")):
            raise GoogleError("invalid", f"A folder cannot hold an object named {name!r}.")
        return self._bucket_folder(bucket) / name

    def _described(self, bucket, name):
        facts = self._object_file(bucket, name).stat()
        written = datetime.fromtimestamp(facts.st_mtime, UTC).isoformat(timespec="milliseconds")
        times = dict.fromkeys(("timeCreated", "updated"), written.replace("+00:00", "Z"))
        return {
            "bucket": bucket,
            "name": name,
            "size": str(facts.st_size),
            "etag": str(facts.st_mtime_ns),
        } | times

    def _upload(self, bucket, options, body, **_):
        if options.get("uploadType") != "media":
            raise GoogleError("invalid", "Only uploadType=media is served.")
        file = self._object_file(bucket, options.get("name", ""))
        if options.get("ifGenerationMatch") == "0" and file.exists():
            raise GoogleError("conditionNotMet", "The object exists.", 412)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(body)
        return self._described(bucket, options["name"])

    def _delete_object(self, bucket, name, **_):
        if not (file := self._object_file(bucket, name)).is_file():
            raise GoogleError("notFound", f"No such object: {bucket}/{name}")
        file.unlink()

    def _list_objects(self, bucket, options, **_):
        folder = self._bucket_folder(bucket)
        everything = (str(file.relative_to(folder)) for file in folder.rglob("*") if file.is_file())
        first = max(
            options.get("startOffset", ""), bytes.fromhex(options.get("pageToken", "")).decode()
        )
        prefix = options.get("prefix", "")
        names = sorted(name for name in everything if name.startswith(prefix) and name >= first)
        size = min(int(options.get("maxResults", OBJECTS_PER_PAGE)), OBJECTS_PER_PAGE)
        page = {"kind": "storage#objects"}
        if names:
            page["items"] = [self._described(bucket, name) for name in names[:size]]
        if len(names) > size:
            page["nextPageToken"] = names[size].encode().hex()
        return page

    def _insert_job(self, project, path, body, **_):
        request = json.loads(body)
        reference = request.setdefault("jobReference", {})
        job_id = reference.setdefault("jobId", f"job_{next(self._numbers)}")
        if not re.fullmatch(r"[\w-]{1,1024}", job_id, re.ASCII):
            raise GoogleError("invalid", f'Invalid job ID "{job_id}".')
        if job_id in self.jobs:
            raise GoogleError("duplicate", f"Already Exists: Job {project}:US.{job_id}")
        configuration = request["configuration"]
        try:
            if "query" in configuration:
                self._check_query(configuration["query"])
            if "load" in configuration:
                self._check_load(configuration["load"])
            job = self._emulator("POST", path, request)
        except GoogleError as error:
            failure = {"errorResult": error.details(), "errors": [error.details()]}
            job = {"configuration": configuration, "status": {"state": "DONE"} | failure}
        job["jobReference"] = {"projectId": project, "location": "US"} | reference
        self.jobs[job_id] = job
        return job

    def _check_query(self, query):
        if query.get("useLegacySql", True):
            raise GoogleError("invalidQuery", "Legacy SQL is the default: set useLegacySql false.")
        self.analyse(query["query"])
        self.analysed.append(query["query"])

    def _check_load(self, load):
        table = load["destinationTable"]
        self._table(table["projectId"], table["datasetId"], table["tableId"])
        if load.get("sourceFormat") != "AVRO":
            raise GoogleError("invalid", "Only Avro is loaded, and the default is CSV.")
        schemas = [self._avro_schema(uri) for uri in load["sourceUris"]]
        if not schemas or any(schema != schemas[0] for schema in schemas):
            raise GoogleError("invalid", "A load needs files that share one Avro schema.")

    def _avro_schema(self, uri):
        bucket, _, name = uri.removeprefix("gs://").partition("/")
        file = self._object_file(bucket, name)
        if not uri.startswith("gs://") or not file.is_file():
            raise GoogleError("notFound", f"Not found: URI {uri}")
        with file.open("rb") as stream:
            try:
                return json.loads(fastavro.reader(stream).metadata["avro.schema"])
            except (ValueError, EOFError) as error:
                raise GoogleError("invalid", f"Error while reading {uri}: {error}") from None

    def _get_job(self, project, job_id, **_):
        if job_id not in self.jobs:
            raise GoogleError("notFound", f"Not found: Job {project}:US.{job_id}")
        return self.jobs[job_id]

    def _cancel_job(self, project, job_id, **_):
        return {"kind": "bigquery#jobCancelResponse", "job": self._get_job(project, job_id)}

    def _query_results(self, project, job_id, path, options, **_):
        if failure := self._get_job(project, job_id)["status"].get("errorResult"):
            raise GoogleError(failure["reason"], failure["message"])
        result = self._emulator("GET", path)
        if options.get("formatOptions.useInt64Timestamp", "").lower() != "true":
            # The emulator always gives microseconds, and BigQuery seconds unless it is asked.
            for row in result["rows"]:
                for field, cell in zip(result["schema"]["fields"], row["f"], strict=True):
                    if field["type"] == "TIMESTAMP" and cell["v"] is not None:
                        cell["v"] = f"{Decimal(cell['v']).scaleb(-6):E}".replace("+", "")
        if affected := self.jobs[job_id]["statistics"]["query"].get("numDmlAffectedRows"):
            result["numDmlAffectedRows"] = affected
        if not result["rows"]:
            del result["rows"]
        return result

    def _table(self, project, dataset, table):
        path = f"/bigquery/v2/projects/{project}/datasets/{dataset}/tables/{quote(table)}"
        return self._emulator("GET", path)

    def _insert_table(self, project, dataset, path, body, **_):
        # The emulator would fail inside DuckDB where BigQuery answers 404.
        self._emulator("GET", f"/bigquery/v2/projects/{project}/datasets/{dataset}")
        return self._emulator("POST", path, json.loads(body))

    def _patch_table(self, project, dataset, table, path, body, **_):
        changes = json.loads(body)
        labels = self._table(project, dataset, table).get("labels", {}) | changes.get("labels", {})
        kept = {name: value for name, value in labels.items() if value is not None}
        for name, value in kept.items():
            label = f"{name}={value}"
            if label != label.lower() or not re.fullmatch(r"[^\W\d_][\w-]{,62}=[\w-]{,63}", label):
                raise GoogleError("invalid", f"Invalid label {label}")
        return self._emulator("PATCH", path, changes | {"labels": kept})

    def _list_row_policies(self, project, dataset, table, **_):
        reference = self._table(project, dataset, table)["tableReference"]
        policies = [
            {
                "rowAccessPolicyReference": reference | {"policyId": f"policy_{number}"},
                "filterPredicate": predicate,
            }
            for number, predicate in enumerate(
                self.row_policies.get(f"{project}.{dataset}.{table}", [])
            )
        ]
        return {"rowAccessPolicies": policies} if policies else {}


@contextmanager
def running_google(folder):
    buckets, log = folder / "buckets", folder / "emulator.log"
    buckets.mkdir(parents=True)
    command = [EMULATOR_PYTHON, Path(__file__).with_name("bigquery_emulator.py"), buckets]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    # An empty environment keeps a developer's emulator and telemetry settings out.
    with (
        log.open("wb") as errors,
        subprocess.Popen(command, **pipes, stderr=errors, cwd=folder, env={}) as emulator,
    ):
        try:
            ports = (int(line[5:]) for line in emulator.stdout if line.startswith(b"port "))
            try:
                google = Google(buckets, next(ports))
                google.analyse("SELECT 1")
            except (StopIteration, OSError):
                emulator.wait(timeout=10)
                raise RuntimeError(f"The emulator did not start:\n{log.read_text()}") from None
            with serving(google.answer) as google.url:
                yield google
        finally:
            emulator.kill()
