"""Uploads to moto's S3, through the Lambda handlers, into both targets."""

import json
from types import SimpleNamespace
from urllib.parse import quote_plus

import boto3
import pytest

from functions import lambda_apply, lambda_merge
from tests.support.records import delete, insert, update
from trailfold.cloud.function import EventError, UnfinishedError, warm_applier
from trailfold.errors import SettingsError
from trailfold.local.file_writer import json_chunk

CONTEXT = SimpleNamespace(
    function_name="trailfold",
    memory_limit_in_mb=512,
    invoked_function_arn="arn",
    aws_request_id="1",
)
KEY = "trail/a b+c=1 é%41.json"


def direct(bucket, key, name="ObjectCreated:Put"):
    entity = {"bucket": {"name": bucket}, "object": {"key": quote_plus(key, safe="/")}}
    return {"Records": [{"eventSource": "aws:s3", "eventName": name, "s3": entity}]}


def bridged(bucket, key, name="Object Created"):
    detail = {"bucket": {"name": bucket}, "object": {"key": key}}
    return {"source": "aws.s3", "detail-type": name, "detail": detail}


def queued(*events):
    return {
        "Records": [
            {"eventSource": "aws:sqs", "messageId": str(number), "body": json.dumps(event)}
            for number, event in enumerate(events)
        ]
    }


def apply(event):
    return lambda_apply.handler(event, CONTEXT)


def merge():
    return lambda_merge.handler({"source": "aws.events"}, CONTEXT)


@pytest.fixture
def upload(both, s3, s3_bucket, monkeypatch):
    monkeypatch.setenv("TRAILFOLD_STATE", f"s3://{s3_bucket}/state")
    monkeypatch.setenv("TRAILFOLD_OPENSEARCH_URL", both.url)
    monkeypatch.setenv("TRAILFOLD_WAREHOUSE_PATH", both.settings.warehouse.path)
    warm_applier.cache_clear()

    def put(key, *records):
        s3.put_object(Bucket=s3_bucket, Key=key, Body=json_chunk(both.named(records)))

    return put


@pytest.mark.parametrize(
    "announce",
    [direct, bridged, lambda *at: queued(direct(*at)), lambda *at: queued(bridged(*at))],
    ids=["S3", "EventBridge", "S3 by SQS", "EventBridge by SQS"],
)
def test_an_upload_and_its_overwrite_reach_both_targets(both, s3_bucket, upload, announce):
    for records in ([update(3, 1, A=3), delete(4, 2)], [insert(1, 1, A=1, B=1), insert(2, 2)]):
        upload(KEY, *records)
        assert not apply(announce(s3_bucket, KEY)).get("batchItemFailures")
        assert merge()["tables"] == 1
    both.assert_holds({"ID": 1, "A": 3, "B": 1})


def test_the_events_that_s3_itself_queues_are_understood(both, s3, s3_bucket, upload):
    sqs = boto3.client("sqs")
    queue = sqs.create_queue(QueueName=s3_bucket)["QueueUrl"]
    arn = sqs.get_queue_attributes(QueueUrl=queue, AttributeNames=["All"])["Attributes"]["QueueArn"]
    rules = {"QueueConfigurations": [{"QueueArn": arn, "Events": ["s3:ObjectCreated:*"]}]}
    s3.put_bucket_notification_configuration(Bucket=s3_bucket, NotificationConfiguration=rules)
    upload("trail/1.json", insert(1, 1))

    # The state shares the bucket, so this ends only if our own writes cause no more.
    calls = 0
    while messages := sqs.receive_message(QueueUrl=queue, MaxNumberOfMessages=10).get("Messages"):
        assert apply(queued(*(json.loads(m["Body"]) for m in messages))) == {
            "batchItemFailures": []
        }
        calls += 1
        assert calls < 5
    merge()
    both.assert_holds({"ID": 1})


def test_chunks_are_applied_when_the_whole_bucket_is_the_state(s3_bucket, upload, monkeypatch):
    monkeypatch.setenv("TRAILFOLD_STATE", f"s3://{s3_bucket}")
    upload(KEY, insert(1, 1))
    assert apply(direct(s3_bucket, KEY))["changes"] == 1


def test_only_unfinished_messages_return_to_the_queue(both, s3, s3_bucket, upload):
    upload("good", insert(1, 1))
    s3.put_object(Bucket=s3_bucket, Key="cut", Body=b'{"table":')
    event = queued(*(direct(s3_bucket, key) for key in ("cut", "good", "absent")), "nonsense")
    failed = {item["itemIdentifier"] for item in apply(event)["batchItemFailures"]}
    assert failed == {"0", "2", "3"}
    assert list(both.documents()) == ["1"]


def test_a_call_fails_when_its_work_is_not_durable(s3_bucket, upload, monkeypatch):
    monkeypatch.setenv("TRAILFOLD_STATE", "s3://no-such-bucket/state")
    upload(KEY, insert(1, 1))
    for event in (direct(s3_bucket, KEY), queued(direct(s3_bucket, KEY))):
        with pytest.raises(UnfinishedError, match="no-such-bucket"):
            apply(event)


def test_a_function_refuses_to_run_without_a_state_bucket(s3_bucket, upload, monkeypatch):
    monkeypatch.delenv("TRAILFOLD_STATE")
    with pytest.raises(SettingsError, match="TRAILFOLD_STATE"):
        apply(direct(s3_bucket, KEY))


def test_a_dead_letter_is_kept_in_the_bucket_and_out_of_the_log(s3, s3_bucket, upload, caplog):
    caplog.set_level("INFO")
    upload(KEY, insert(1, 1, A=1), insert(2, 2, A="private"))
    assert apply(direct(s3_bucket, KEY))["dead_letters"] == 2
    letters = s3.list_objects_v2(Bucket=s3_bucket, Prefix="state/dead-letters/")["Contents"]
    assert b"private" in s3.get_object(Bucket=s3_bucket, Key=letters[0]["Key"])["Body"].read()
    assert "applied" in caplog.text
    assert "private" not in caplog.text


def test_events_that_announce_no_chunk_are_ignored_and_strange_ones_fail(s3_bucket, upload):
    for event in (
        {"Event": "s3:TestEvent"},
        direct(s3_bucket, "gone", "ObjectRemoved:Delete"),
        bridged(s3_bucket, "gone", "Object Deleted"),
        direct(s3_bucket, "open.tmp"),
        direct(s3_bucket, "folder/"),
    ):
        assert apply(event)["chunks"] == 0
    with pytest.raises(EventError):
        apply({"hello": "world"})
