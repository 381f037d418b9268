"""template.yaml: valid, and with just the rights that the code uses."""

import json
import re
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch
from urllib.parse import parse_qs, unquote, urlsplit

import boto3
import pytest

from functions import lambda_apply, lambda_merge
from tests.support.aws_events import Context, bridged, queued, take_messages
from tests.support.cloudformation import Stack
from tests.support.places import PROJECT
from tests.support.records import delete, insert, move, truncate
from trailfold.cloud.aws_clients import client
from trailfold.cloud.function import UnfinishedError, warm_applier
from trailfold.config.load import load_settings
from trailfold.local.file_writer import json_chunk
from trailfold.local.sail import SailEngine
from trailfold.pipeline import stats, upkeep
from trailfold.warehouse.engines.failures import fell_silent

DOMAIN = "arn:aws:es:eu-west-1:123456789012:domain/search"
# Lambda itself uses these, to log and to poll the queues.
PLATFORMS = re.compile("logs:|sqs:(ReceiveMessage|DeleteMessage|GetQueueAttributes)")


def test_cfn_lint_has_no_complaint():
    command = [Path(sys.executable).with_name("cfn-lint"), "template.yaml"]
    done = subprocess.run(command, cwd=PROJECT, capture_output=True)
    assert (done.returncode, done.stdout) == (0, b"")


def test_a_password_is_referred_to_and_an_unset_parameter_leaves_the_setting(monkeypatch):
    secret = "arn:aws:secretsmanager:us-east-1:123456789012:secret:search-AbCdEf"
    for name, value in Stack({"OpenSearchSecretArn": secret}, {}).environment().items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("TRAILFOLD_CONFIG_TEXT", 'opensearch.url = "https://from-the-file"')
    search = load_settings().opensearch
    assert (search.url, search.sigv4.region) == ("https://from-the-file", None)
    assert search.password == f"${{aws:{secret}#password}}"


@pytest.mark.parametrize(
    ("parameters", "schedule", "timeout"),
    [
        ({}, "rate(3 minutes)", "170"),
        ({"TimerMinutes": 1, "MergeTimeoutSeconds": 900}, "rate(1 minute)", "900"),
    ],
)
def test_the_timer_follows_its_parameters(parameters, schedule, timeout):
    merge = Stack(parameters, {}).properties("MergeFunction")
    assert merge["Events"]["Timer"]["Properties"]["Schedule"] == schedule
    assert merge["Timeout"] == timeout


def test_the_slowest_timer_ticks_in_each_period_of_an_alarm():
    template = Stack({}, {}).template
    slowest = 60 * max(template["Parameters"]["TimerMinutes"]["AllowedValues"])
    alarms = [each for name, each in template["Resources"].items() if name.endswith("Alarm")]
    assert slowest <= min(alarm["Properties"]["Period"] for alarm in alarms)


class Account:
    """The stack's functions on moto, with each request that they make."""

    def __init__(self, site, s3, monkeypatch, parameters):
        self.site, self.s3, self.sqs = site, s3, boto3.client("sqs")
        self.chunks, state = (f"{kind}-{site.schema.lower()}" for kind in ("chunks", "state"))
        for bucket in (self.chunks, state):
            s3.create_bucket(Bucket=bucket)
        self.queue = self.sqs.create_queue(QueueName=site.schema)["QueueUrl"]
        secrets = boto3.client("secretsmanager")
        login = '{"username": "u", "password": "p"}'
        arns = [
            secrets.create_secret(Name=f"{site.schema}{n}", SecretString=s)["ARN"]
            for n, s in enumerate((login, site.url))
        ]
        self.settings = f"""
            opensearch.url = "${{aws:{arns[1]}}}"
            warehouse.path = "{site.root / "warehouse"}"
            functions.part_bytes = 2000
            sweep.grace_seconds = 0
            sweep.retry_seconds = 0
        """
        s3.put_object(Bucket=self.chunks, Key="trailfold.toml", Body=self.settings)
        given = {"SettingsObject": f"{self.chunks}/trailfold.toml", "OtherSecretArns": arns[1]}
        given |= parameters or {"OpenSearchSecretArn": arns[0]}
        names = {"NewChunkBucket": self.chunks, "StateBucket": state, "ErrandQueue": self.queue}
        self.stack = Stack(given, names)
        for name, value in self.stack.environment().items():
            monkeypatch.setenv(name, value)
        warm_applier.cache_clear()
        self.role, self.requests = None, set()

    def note(self, request, event_name, **_):
        _, service, operation = event_name.split(".")
        if service == "s3":
            url = urlsplit(request.url)
            action = {"ListObjectsV2": "ListBucket"}.get(operation, operation)
            prefix = parse_qs(url.query).get("prefix", [""])[0]
            asked = f"s3:{action}", f"arn:aws:s3:::{unquote(url.path[1:])}", prefix
        else:
            body = json.loads(request.body)
            asked = (
                f"{service.replace('-', '')}:{operation}",
                body.get("QueueUrl") or body["SecretId"],
            )
        self.requests.add((self.role, *asked))

    def upload(self, name, records):
        data = records if isinstance(records, bytes) else json_chunk(self.site.named(records))
        self.s3.put_object(Bucket=self.chunks, Key=f"chunks/{name}", Body=data)
        return bridged(self.chunks, f"chunks/{name}")

    def apply(self, event):
        self.role = "ApplyRole"
        reply = lambda_apply.handler(event, Context())
        for errand in take_messages(self.sqs, self.queue):
            self.apply(queued(errand))
        return reply

    def tick(self):
        self.role = "MergeRole"
        lambda_merge.handler({}, Context())
        for errand in take_messages(self.sqs, self.queue):
            self.apply(queued(errand))

    def merge_after_a_lost_outcome(self):
        self.apply(self.upload("doubted", [insert(80, 80, A=80)]))
        with patch.object(SailEngine, "has_ended", return_value=False):
            silence = patch.object(SailEngine, "run", side_effect=fell_silent("no reply"))
            with silence, pytest.raises(UnfinishedError, match="no reply"):
                self.tick()
            self.tick()

    def stage_for_spark(self):
        self.configure("[warehouse.spark]")
        self.apply(self.upload("for-spark", [insert(1, 90, A=90)]))
        self.s3.put_object(Bucket=self.chunks, Key="trailfold.toml", Body=self.settings)
        warm_applier.cache_clear()

    def keep_up(self):
        self.configure("warehouse.keep_days = 0\n[warehouse.spark]")
        always_due = patch.object(upkeep, "_PRUNE_EVERY_SECONDS", -1)
        with always_due, patch.object(stats, "_SETTLED_SECONDS", -1):
            self.tick()
            self.tick()

    def mend_a_views_dead_letter(self):
        view = f'table = "{self.site.table}"\nmappings.properties.A.type = "byte"'
        self.configure(f"[views.{self.site.index}-view]\n{view}")
        self.tick()
        for pos, value in ((100, 1000), (101, 1)):
            self.apply(self.upload(f"for-view-{pos}", [insert(pos, 100, A=value)]))

    def configure(self, text):
        settings = f'opensearch.url = "{self.site.url}"\n{text}'
        self.s3.put_object(Bucket=self.chunks, Key="trailfold.toml", Body=settings)
        warm_applier.cache_clear()


@pytest.fixture(params=[{}, {"OpenSearchDomainArn": DOMAIN}], ids=["password", "role"])
def account(request, search, proxy, s3, monkeypatch):
    search.url = proxy.url
    account = Account(search, s3, monkeypatch, request.param)
    clients = [client("s3"), client("sqs"), client("secretsmanager", "us-east-1")]
    for each in clients:
        each.meta.events.register("before-send", account.note)
    yield account
    for each in clients:
        each.meta.events.unregister("before-send", account.note)


def test_the_roles_allow_every_call_and_nothing_else(account, proxy, capsys):
    stack = account.stack
    account.stage_for_spark()
    account.apply(queued(account.upload("large", [insert(n + 2, n, A=n) for n in range(60)])))
    account.upload("lost", [truncate(70), insert(71, 1, A="text"), move(72, 2, 3), delete(73, 4)])
    account.tick()
    [fault] = [line for line in account.apply({"doctor": True})["findings"] if "FAIL" in line]
    assert "A is not a number" in fault
    account.upload("bad", b'{"table":')
    for _ in range(3):
        account.tick()
    account.merge_after_a_lost_outcome()
    account.keep_up()
    account.mend_a_views_dead_letter()
    if stack.environment()["TRAILFOLD_OPENSEARCH_SIGV4_REGION"]:
        assert all("/eu-west-1/es/" in call.headers["Authorization"] for call in proxy.calls)
        methods = {(f"es:ESHttp{c.method.title()}", DOMAIN + c.path) for c in proxy.calls}
        account.requests |= {("ApplyRole", *method) for method in methods}

    used = {request: stack.allowing(*request) for request in account.requests}
    assert [request for request, grants in used.items() if not grants] == []
    granted = stack.grants("ApplyRole") | stack.grants("MergeRole")
    assert {g for g in granted - set().union(*used.values()) if not PLATFORMS.match(g[0])} == set()

    lines = map(json.loads, capsys.readouterr().out.splitlines())
    published = {name for line in lines if "_aws" in line for name in line}
    assert watched(stack) <= published


def watched(stack):
    resources = stack.template["Resources"]
    alarms = [stack.properties(name) for name in resources if name.endswith("Alarm")]
    widgets = json.loads(stack.properties("Dashboard")["DashboardBody"])["widgets"]
    series = [
        *([a["Namespace"], a["MetricName"], *a["Dimensions"][0].values()] for a in alarms),
        *(metric for widget in widgets for metric in widget["properties"]["metrics"]),
    ]
    ours = [each for each in series if each[0] == "trailfold"]
    assert {tuple(each[2:]) for each in ours} == {("pipeline", "shop")}
    return {each[1] for each in ours}
