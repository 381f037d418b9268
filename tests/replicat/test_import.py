"""Synthetic Replicat files as settings."""

import tomllib
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support.decoding import decode, images
from tests.support.places import PROJECT
from tests.support.records import insert
from trailfold.errors import SettingsError
from trailfold.local.file_writer import json_chunk
from trailfold.replicat.translate import translate

SEARCH = "gg.handlerlist=s\ngg.handler.s.type=opensearch\ngg.handler.s.ServerAddressList=a:1\n"
WRITER = "gg.handlerlist=w\ngg.handler.w.type=filewriter\n"
ONE_MAP = "MAP S.T, TARGET S.T;"


@pytest.fixture
def imported(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(parameters=ONE_MAP, properties=""):
        (tmp_path / "r.prm").write_bytes(parameters.encode())
        (tmp_path / "r.properties").write_bytes(properties.encode())
        translation = translate(["r.prm", "r.properties"])
        return tomllib.loads(translation.toml()), translation.messages(), translation.refusals

    return run


def mapped(document, *tables, **row):
    data = json_chunk({**insert(n, n, **row), "table": table} for n, table in enumerate(tables))
    return decode(data, **document)


PARAMETERS = """\ufeffreplicat rep -- a comment; MAP X.X, TARGET X.X;
USERID gg, PASSWORD hunter2
reperror (default, abend)
REPORTCOUNT EVERY 2 MINUTES, RATE
GROUPTRANSOPS 10000
MAXTRANSOPS &
  500
SOURCECATALOG PDB
MAPEXCLUDE SHOP.TMP_*
MAP SHOP.*, TARGET DW.*;
MAP "Crm"."a--b; c" TARGET "crm"."people",
    KEYCOLS (NR),
    COLMAP (USEDEFAULTS,
            NR = ID, "Full name" = name),
    HANDLECOLLISIONS,
    REPERROR (DEFAULT, DISCARD); MAP HR.PAY, TARGET HR.PAY, COLMAP (ID = ID);
INSERTALLRECORDS
MAP OTHER.LOG.EVENTS, TARGET LOG.EVENTS
""".replace("\n", "\r\n")


def test_a_parameter_file_selects_and_maps_as_replicat_would(imported):
    document, messages, refusals = imported(PARAMETERS)
    assert refusals == []
    assert [m.partition(" is not carried over")[0] for m in messages] == [
        "r.prm, line 2: USERID",
        "r.prm, line 15: HANDLECOLLISIONS",
    ]
    assert "hunter" not in str([document, messages])
    assert document["report"] == {"every_seconds": 120}
    assert (document["batch_changes"], document["opensearch"]) == (
        10_000,
        {"max_request_rows": 500},
    )

    tables = ["PDB.SHOP.A", "SHOP.B", "PDB.SHOP.TMP_1", "PDB2.SHOP.A", "PDB.Crm.a--b; c"]
    changes = mapped(document, *tables, "PDB.CRM.a--b; c", "HR.PAY", "OTHER.LOG.EVENTS", NAME="n")
    assert [(c.table.name, c.table.key, c.table.holds, list(c.after)[-2:]) for c in changes] == [
        ("DW.A", ("ID",), True, ["ID", "NAME"]),
        ("DW.B", ("ID",), True, ["ID", "NAME"]),
        ("crm.people", ("NR",), False, ["NR", "Full name"]),
        ("HR.PAY", ("ID",), True, ["ID"]),
        ("LOG.EVENTS", ("change_id",), True, ["ID", "NAME"]),
    ]


def test_a_map_that_names_a_table_outranks_a_wildcard_and_says_so(imported):
    document, [message], _ = imported("MAP S.A, TARGET S.A;\nMAP S.*, TARGET DW.*;")
    assert [change.table.name for change in mapped(document, "S.A", "S.B")] == ["S.A", "DW.B"]
    assert "line 1: MAP takes the place of the MAP on line 2" in message


def test_each_option_and_statement_holds_for_its_own_map(imported):
    script = """COMMENT orders, (and more,
        REPERROR (DEFAULT, ABEND)
        DISCARDFILE x, APPEND,
        MAPEXCLUDE R."SECRET*"
        MAP S.A, TARGET S.A
            INSERTALLRECORDS;
        MAP S.B, TARGET S.B
        REPERROR (DEFAULT, DISCARD)
        MAP R."*", TARGET R.*;"""
    changes = mapped(imported(script)[0], "S.A", "S.B", "R.SECRET_1", "R.C")
    assert [(c.table.name, c.table.key, c.table.holds) for c in changes] == [
        ("S.A", ("change_id",), True),
        ("S.B", ("ID",), True),
        ("R.C", ("ID",), False),
    ]


@pytest.mark.parametrize(
    ("script", "named"),
    [
        ("MAP S.T, TARGET S.T,\n FILTER (A > 1);", "line 2: FILTER"),
        ("MAP S.T, TARGET S.T\n where (A = ';');", "line 2: WHERE"),
        ("MAP S.T, TARGET S.T, SQLEXEC (ID x, QUERY 'select 1');", "SQLEXEC"),
        ("MAP S.T, TARGET S.T;\nFILTER (A > 1);", "FILTER"),
        (f"SQLEXEC 'call p'\n{ONE_MAP}", "SQLEXEC"),
        (f"IGNOREDELETES\n{ONE_MAP}", "IGNOREDELETES"),
        (f"OBEY more.oby\n{ONE_MAP}", "OBEY"),
        (f"{ONE_MAP}\nINSERTALLRECORDS", "before no MAP"),
        (f"{ONE_MAP}\nMAP s.t, TARGET S.COPY;", "line 2: MAP maps the table"),
        (f"MAPEXCLUDE S.*\n{ONE_MAP}", "which a MAP names"),
        (f"MAP S.*, TARGET S.*, KEYCOLS (A);\n{ONE_MAP}", "would take on"),
        ("MAP S.T, TARGET S.T, COLMAP (USEDEFAULTS, A = @UPPER(B));", "COLMAP"),
        ("MAP S.T, TARGET S.T, COLMAP (A = 'text');", "COLMAP"),
        ("MAP S.T, TARGET S.T, COLMAP (A = B, C = B);", "COLMAP"),
        ("MAP S.T, TARGET S.T, KEYCOLS (A;", "bracket"),
        ("MAP S.T, TARGET S.T\nTHREAD (1), FILTER (A > 5);", "FILTER"),
        ("MAP S.T, TARGET S.T, COLMAP (USEDEFAULTS, SSN = NULL);", "COLMAP"),
        (f"REPERROR (DEFAULT, ABEND\nMAPEXCLUDE S.X\n{ONE_MAP}", "line 1: REPERROR has a bracket"),
        ("MAP S.ORD*, TARGET A.*;\nMAP S.*ERS, TARGET B.*;", "maps the table"),
        ("MAP S.*, TARGET S.*;\nINSERTALLRECORDS\nMAP S.A, TARGET S.LOG;", "second copy"),
        ("MAP S.T;", "TARGET"),
        ("EXTRACT E\nTABLE S.T;", "Extract"),
    ],
)
def test_a_line_that_would_change_the_data_fails_the_import(imported, script, named):
    _, messages, refusals = imported(script)
    assert refusals
    assert named in messages[-1]


SECURED = """
GG.HandlerList = s
gg.handler.s.type = opensearch
gg.handler.s.serveraddresslist = a:1, \\
    b
gg.handler.s.AUTHTYPE={auth}\t
gg.handler.s.{user}=admin
gg.handler.s.{password}=hunter2
gg.handler.s.bulkWrite=true
gg.handler.s.trustStore=/s/ca.jks
gg.handler.s.trustStoreType=jks
gg.handler.s.trustStorePassword=hunter2
gg.handler.s.keyStore=/s/me.p12
gg.handler.s.keyStoreType=pkcs12
gg.handler.s.keyStorePassword=hunter2
gg.handler.s.keyPassword=hunter2
gg.handler.s.maxConnectTimeout=1500
gg.handler.s.maxSocketTimeout=30000
gg.handler.s.proxyServer=proxy
gg.handler.s.proxyPort=3128
gg.handler.s.proxyProtocol=https
gg.handler.s.proxyUsername=me
gg.handler.s.proxyPassword=hunter2
hunter2
"""


@pytest.mark.parametrize(
    ("user", "password"), [("username", "password"), ("basicAuthUsername", "basicAuthPassword")]
)
def test_every_property_of_the_search_handler_is_carried_and_no_password(imported, user, password):
    document, messages, _ = imported(
        properties=SECURED.format(auth="SSL", user=user, password=password)
    )
    assert document["opensearch"] == {
        "url": ["https://a:1", "https://b:9200"],
        "username": "admin",
        "password": "${env:OPENSEARCH_PASSWORD}",
        "connect_timeout_seconds": 1.5,
        "timeout_seconds": 30,
        "tls": {
            "trust_store": "/s/ca.jks",
            "trust_store_password": "${env:OPENSEARCH_TRUST_STORE_PASSWORD}",
            "key_store": "/s/me.p12",
            "key_store_password": "${env:OPENSEARCH_KEY_STORE_PASSWORD}",
            "key_password": "${env:OPENSEARCH_KEY_PASSWORD}",
        },
        "proxy": {
            "url": "https://proxy:3128",
            "username": "me",
            "password": "${env:OPENSEARCH_PROXY_PASSWORD}",
        },
    }
    assert "hunter" not in str(messages)
    assert "line 24: the text is not carried over" in messages[-1]


def test_no_password_is_copied_or_sent_in_the_clear_by_mistake(imported):
    properties = SEARCH.replace("a:1", "https://a/") + "gg.handler.s.proxyServer=me:hunter@p"
    document, messages, _ = imported(f"USERID gg, PASSWORD\n hunter\n{ONE_MAP}", properties)
    assert document["opensearch"]["url"] == ["https://a"]
    assert "hunter" not in str([document, messages]).lower()


def test_basic_means_http_and_ignores_the_stores(imported):
    document, messages, _ = imported(
        properties=SECURED.format(auth="basic", user="username", password="password")
    )
    assert (document["opensearch"]["url"][0], "tls" in document["opensearch"]) == (
        "http://a:1",
        False,
    )
    assert sum("authType is not ssl" in message for message in messages) == 7


def test_every_property_of_the_aidp_handler_is_carried(imported):
    properties = """gg.target=aidp
        gg.eventhandler.aidp.connectionURL=jdbc:spark://h;SparkServerType=AIDP;PWD=hunter2
        gg.eventhandler.aidp.maxConnections=4
        gg.eventhandler.aidp.connectionRetries=0
        gg.eventhandler.aidp.connectionRetryIntervalSeconds=7
        gg.eventhandler.aidp.createTable=False
        gg.eventhandler.aidp.detectMissingBaseRow=True
        gg.eventhandler.aidp.dropStagingTablesOnShutdown=true
        gg.handler.aidp.fileRollInterval=1.5h
        gg.handler.aidp.maxFileSize=2GB
        gg.eventhandler.oci.bucketMappingTemplate=stage_${tableName}
        gg.eventhandler.oci.compartmentID=c"""
    assert imported(properties=properties)[0]["warehouse"]["aidp"] == {
        "connection_url": "${env:AIDP_CONNECTION_URL}",
        "max_connections": 4,
        "connection_retries": 0,
        "connection_retry_seconds": 7,
        "create_table": False,
        "detect_missing_base_row": True,
        "drop_stage_tables": True,
        "merge_seconds": 5400,
        "max_batch_bytes": 2 << 30,
        "stage_bucket": "stage_${tableName}",
        "compartment": "c",
    }


def writer(**properties):
    return WRITER + "".join(
        f"gg.handler.w.{n.replace('_', '.')}={v}\n" for n, v in properties.items()
    )


def test_the_file_writers_properties_read_its_files(imported):
    properties = writer(
        format="delimitedtext_op",
        format_fieldDelimiter="CDATA[\\t]",
        format_fieldDelimiterEscaped="\\\\t",
        format_metaColumnsTemplate="${position},${optype}",
        format_includeColumnNames="true",
        format_wrapStringsInQuotes="true",
        format_nullValueRepresentation="nil",
        format_updateOpKey="UPD",
        format_encoding="ISO-8859-1",
        fileNameMappingTemplate="${groupName}_${fullyQualifiedTableName}_${currentTimestamp}.txt",
    )
    document, *_ = imported("REPLICAT r_1\nMAP S.T, TARGET MY_S.T, KEYCOLS (ID);", properties)
    data = '5\tUPD\tID\t1\t1\tA\tnil\t"é\\t"\n'.encode("latin-1")
    assert images(data, "R_1_MY_S.T_2024-01-01_00-00-00.000.txt", **document) == [
        ("U", {"ID": "1", "A": None}, {"ID": "1", "A": "é\t"})
    ]


def test_what_a_file_writer_has_mapped_is_not_mapped_again(imported):
    script = "MAP S.A, TARGET S.B;\nMAP S.B, TARGET S.C, COLMAP (USEDEFAULTS, X = Y, Y = X);"
    changes = mapped(imported(script, writer(format="json"))[0], "S.B", "S.C", X=1)
    assert [(c.table.name, c.after["X"]) for c in changes] == [("S.B", 1), ("S.C", 1)]


@pytest.mark.parametrize(("script", "tables"), [("fw.prm", ["S.T_A"]), ("search.prm", ["S.T_T_A"])])
def test_the_parameter_file_goes_with_the_properties_of_its_name(tmp_path, script, tables):
    files = {
        script: "MAP S.*, TARGET S.T_*;",
        "fw.props": writer(format="json"),
        "search.props": SEARCH,
    }
    for name, text in files.items():
        (tmp_path / name).write_bytes(
            f"{text}\n{'--' if name == script else '#'} Jürgen".encode("latin-1")
        )
    document = translate([str(tmp_path / name) for name in files]).document
    assert [change.table.name for change in mapped(document, "S.T_A")] == tables


@pytest.mark.parametrize(
    ("properties", "named"),
    [
        (writer(format="avro_row_ocf", format_pkUpdateHandling="update"), "delete-insert"),
        (writer(format="json", format_metaColumnsTemplate="${optype}"), "metaColumnsTemplate=${"),
        (writer(format="delimitedtext", format_includePosition="false"), "no position"),
        (writer(format="json", format_omitNullValues="true"), "update to NULL"),
        (writer(format="avro_op"), "no format that is read"),
        (SEARCH + "gg.contentreplaceregex=a", "would change the data"),
        (SEARCH + "gg.handler.s.maxSocketTimeout=soon", "line 4"),
    ],
    ids=lambda value: value if len(value) < 30 else "",
)
def test_properties_that_would_lose_data_fail_the_import(imported, properties, named):
    _, messages, refusals = imported(properties=properties)
    assert refusals
    assert named in messages[-1]


WORDS = 'MAP TARGET S.T *.* "q" " COLMAP KEYCOLS REPERROR SOURCECATALOG MAPEXCLUDE ( ) , ; = & -- A'


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from([*WORDS.split(), "\n", "MAP S.*, TARGET S.*"]), max_size=14))
def test_any_parameter_file_is_imported_or_refused_and_never_a_crash(imported, words):
    with suppress(SettingsError):
        document, _, refusals = imported(" ".join(words))
        assert refusals or document["include"]


def test_the_example_file_writer_imports_and_its_settings_apply(warehouse, trailfold):
    examples = PROJECT / "examples"
    done = trailfold("import", examples / "filewriter.properties", examples / "filewriter.prm")
    (warehouse.root / "imported.toml").write_text(done.stdout)
    options = "--config", "imported.toml", "--warehouse", "warehouse"
    assert trailfold("apply", examples / "orders.json", *options).returncode == 0
    assert trailfold("merge", *options).returncode == 0
    assert len(warehouse.table_rows("shop.orders")) == 2


def test_a_failed_import_prints_no_settings(trailfold, tmp_path):
    (tmp_path / "r.prm").write_text("MAP S.T, TARGET S.T, WHERE (A = 1);")
    done = trailfold("import", "r.prm")
    assert (done.returncode, done.stdout) == (1, "")
    assert "r.prm, line 1: WHERE would change the data" in done.stderr
