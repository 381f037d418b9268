import json
import re
from base64 import b64encode

import boto3
import pytest

from tests.support.oci_server import NAMESPACE
from tests.support.places import PROJECT
from trailfold.config.load import load_settings
from trailfold.config.schema import leaves
from trailfold.config.secrets import reveal, reveal_file
from trailfold.config.table import TableSettings
from trailfold.config.view import Child, ViewSettings
from trailfold.errors import SettingsError
from trailfold.storage.locations import open_storage


@pytest.fixture
def load(tmp_path):
    def from_file(text, **options):
        (tmp_path / "trailfold.toml").write_text(text)
        return load_settings(str(tmp_path / "trailfold.toml"), options)

    return from_file


def test_options_outrank_the_environment_which_outranks_the_file(load, monkeypatch, tmp_path):
    monkeypatch.setenv("TRAILFOLD_OPENSEARCH_URL", "http://variable")
    monkeypatch.setenv("TRAILFOLD_OPENSEARCH_CONNECTIONS", "7")
    text = '\ufeffstate = "s"\r\n[opensearch]\r\nurl = "http://file"\r\nconnections = 3\r\n'
    text += "retry_seconds = 1"
    settings = load(text, opensearch={"url": "http://option"})
    search = settings.opensearch
    assert (search.url, search.connections, search.retry_seconds) == ("http://option", 7, 1)
    assert settings.state == str(tmp_path / "s")


def test_every_kind_of_setting_can_come_from_the_environment(load, monkeypatch):
    variables = {
        "OPENSEARCH_TLS_ACCEPT_INVALID_CERTIFICATE": "True",
        "OPENSEARCH_PASSWORD": "[123]",
        "OPENSEARCH_URL": '["http://a", "http://b"]',
        "EXCLUDE": "S.A, S.B*",
        "START_POSITION": "00012",
        "FORMAT_DELIMITED_FIELD_DELIMITER": "|",
        "WAREHOUSE_AIDP_MAX_CONNECTIONS": "4",
        "TABLES": '{ "S.T" = { drop = ["SSN"] } }',
        "SOURCES": '[{ prefix = "s3://b/new", epoch = 2 }]',
        "SERVICE_HOST": "set by Kubernetes",
    }
    for name, value in variables.items():
        monkeypatch.setenv(f"TRAILFOLD_{name}", value)
    settings = load('[tables."S.T"]\nkey = ["ID"]\ndrop = ["PIN"]')
    assert settings.opensearch.tls.accept_invalid_certificate
    assert (settings.opensearch.password, settings.opensearch.url) == (
        "[123]",
        ["http://a", "http://b"],
    )
    assert (settings.exclude, settings.warehouse.aidp.max_connections) == (("S.A", "S.B*"), 4)
    assert settings.table("S.T") == TableSettings(key=("ID",), drop=("PIN", "SSN"))
    [source] = settings.sources
    assert (source.epoch, source.start_position, source.format.delimited.field_delimiter) == (
        2,
        None,
        "|",
    )
    assert "123" not in repr(settings.opensearch)


def test_no_two_settings_share_a_variable_and_the_manual_lists_them_all():
    paths = [path for path, _ in leaves()]
    assert len({"_".join(path) for path in paths}) == len(paths)
    manual = "".join(page.read_text() for page in (PROJECT / "docs").glob("*.md"))
    names = [*(path[-1] for path in paths), *TableSettings.__struct_fields__]
    names += (*ViewSettings.__struct_fields__, *Child.__struct_fields__)
    assert [n for n in names if not re.search(rf"[`.\[]{n}(\.NAME)?[`\]]", manual)] == []


def test_an_engine_takes_the_rules_that_it_does_not_set_from_the_warehouse(load):
    text = "[warehouse]\ncreate_table = false\nmerge_seconds = 60\n"
    rules = load(f"{text}[warehouse.bigquery]\nmerge_seconds = 600").warehouse.rules()
    assert (rules.create_table, rules.merge_seconds) == (False, 600)


@pytest.mark.parametrize("page", ["aidp.md", "bigquery.md", "spark.md"])
def test_the_examples_on_an_engines_page_name_it(load, page):
    examples = re.findall(r"```toml\n(.*?)```", (PROJECT / "docs" / page).read_text(), re.DOTALL)
    assert examples
    assert all(load(example).warehouse.remote() for example in examples)


def test_settings_may_be_a_bucket_object_or_the_text_of_a_variable(
    s3_bucket, object_storage, monkeypatch
):
    for root in (f"s3://{s3_bucket}", f"oci://{object_storage.new_bucket()}@{NAMESPACE}"):
        open_storage(root).write("conf/trailfold.toml", b'epoch = 5\nstate = "here"')
        settings = load_settings(f"{root}/conf/trailfold.toml")
        assert (settings.epoch, settings.state) == (5, "here")
    monkeypatch.setenv("TRAILFOLD_CONFIG_TEXT", "epoch = 6")
    assert load_settings().epoch == 6


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("[opensaerch]", "Write `opensearch`"),
        (
            '[opensearch.tls]\ntrustStore = "x"',
            "`opensearch.tls.trustStore` is no setting. Write `trust_store`",
        ),
        ('[[sources]]\nprefix = "p"\ntimezone = "UTC"', "Write `time_zone`"),
        ('[tables."S.T"]\nkeys = ["ID"]', "Write `key`"),
        ('[warehouse]\nstate = "s"', "Put it at the top"),
        ('[tables.SHOP.ORDERS]\nkey = ["ID"]', '[tables."SHOP.ORDERS"]'),
        ('[tables."S.T"]\nmode = "Audit"', '`tables."S.T".mode`'),
        ('[tables."S.T"]\naudit_columns = "${optype[change_id]}"', "any name but change_id"),
        ('exclude = ["S.A,S.B"]', "[CATALOG.][SCHEMA.]TABLE"),
        ('time_zone = "Mars/Olympus"', "time_zone"),
        ('start_position = "12a"', "start_position"),
        ('include = ["A.B.C.D"]', "[CATALOG.][SCHEMA.]TABLE"),
        ('[tables."S.T"]\nid = "{A}{B}"', "(1, 23) would be (12, 3)"),
        ('[format]\nencoding = "klingon"', "not an encoding"),
        ('[format]\nfile_name = "${groupName}.txt"', "${tableName}"),
        ('[format.op_types]\ninsert = "U"', "share one op type"),
        ("[opensearch]\npassword = 123456", "`opensearch.password`"),
        ('[warehouse.aidp]\nstage_bucket = "a-${currentTimestamp}"', "must stay in one place"),
    ],
)
def test_a_mistake_is_named_with_what_was_meant(load, text, named):
    with pytest.raises(SettingsError, match=rf"trailfold\.toml: .*{re.escape(named)}") as refusal:
        load(text)
    assert "123456" not in str(refusal.value)


@pytest.mark.parametrize(
    ("variable", "value", "named"),
    [
        ("TRAILFOLD_OPENSERCH_URL", "http://a", "Write TRAILFOLD_OPENSEARCH_URL"),
        ("TRAILFOLD_OPENSEARCH_USER", "me", "Write TRAILFOLD_OPENSEARCH_USERNAME"),
        ("TRAILFOLD_CONFIG", "~nobody-here/x.toml", "No such file"),
        ("TRAILFOLD_EPOCH", "two", "TRAILFOLD_EPOCH is not a TOML value"),
        ("TRAILFOLD_EPOCH", "100", "TRAILFOLD_ variables: .*`epoch`"),
    ],
)
def test_a_mistake_in_the_environment_is_named(monkeypatch, variable, value, named):
    monkeypatch.setenv(variable, value)
    with pytest.raises(SettingsError, match=named):
        load_settings()


def test_a_secret_comes_from_the_environment_a_file_or_either_vault(
    s3, object_storage, monkeypatch, tmp_path
):
    pair = json.dumps({"password": "hunter2"})
    monkeypatch.setenv("SECRET", "hunter2")
    (tmp_path / "secret").write_text("hunter2\n")
    manager = boto3.client("secretsmanager")
    arn = manager.create_secret(Name=tmp_path.name, SecretString=pair)["ARN"]
    manager.create_secret(Name=f"{tmp_path.name}/store", SecretBinary=b"\xfe\xed")
    object_storage.secrets |= {"ocid1.pair": pair.encode(), "ocid1.store": b64encode(b"\xfe\xed")}
    references = [
        "env:SECRET",
        f"file:{tmp_path}/secret",
        f"aws:{arn}#password",
        "oci:ocid1.pair#password",
    ]
    assert [reveal(f"${{{reference}}}") for reference in references] == ["hunter2"] * 4
    assert (
        reveal_file(f"${{aws:{tmp_path.name}/store}}")
        == reveal_file("${oci:ocid1.store}")
        == b"\xfe\xed"
    )

    for broken in (
        "env:UNSET",
        "aws:absent",
        "oci:absent",
        "oci:ocid1.pair#user",
        "vault:x",
        "NAME",
    ):
        with pytest.raises(SettingsError) as refusal:
            reveal(f"${{{broken}}}")
        assert "hunter" not in str(refusal.value)
