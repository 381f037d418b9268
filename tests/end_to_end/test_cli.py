"""The command, as a process of its own."""

import json
import os
import pty
import subprocess
import sys
from decimal import Decimal

import pytest

from tests.support.places import PROJECT, SHARED
from tests.support.records import insert, update
from trailfold.local.file_writer import avro_op_chunk

SAMPLE = SHARED / "samples" / "seatunnel-ogg.json"


@pytest.mark.skipif(not SAMPLE.exists(), reason="the public sample is not beside the project")
def test_seatunnels_sample_gives_its_published_rows_in_both_targets(both, trailfold):
    applied = trailfold("apply", SAMPLE, "--opensearch", both.url, "--warehouse", "warehouse")
    merged = trailfold("merge", "--warehouse", "warehouse")
    assert (applied.returncode, applied.stderr, merged.returncode, merged.stderr) == (0, "", 0, "")

    documents = both.documents(table="OGG.OGG_TEST")
    assert sorted(documents) == [str(id_) for id_ in range(101, 111)]
    for id_, description, weight in [
        ("106", "18oz carpenter hammer", "1"),
        ("107", "box of assorted rocks", "5.099999904632568"),
        ("110", "new water resistent white wind breaker", "0.5"),
    ]:
        row = documents[id_]
        assert (row["description"], row["weight"]) == (description, Decimal(weight))
    both.assert_holds(*documents.values(), table="OGG.OGG_TEST")


def test_inspect_prints_each_change_with_every_digit(warehouse, trailfold):
    money = {"type": "bytes", "logicalType": "decimal", "precision": 30, "scale": 2}
    records = warehouse.named([insert(1, 1, A=Decimal("1" * 28 + ".50")), update(2, 1, A=None)])
    chunk = warehouse.upload(avro_op_chunk(records, {"ID": "long", "A": money, "B": "string"}))
    lines = trailfold("inspect", chunk.location).stdout.splitlines()
    assert [json.loads(line, parse_float=Decimal) for line in lines] == [
        {name: value for name, value in record.items() if value} for record in records
    ]


def test_a_chunk_without_keys_can_be_inspected_and_needs_key_to_be_applied(warehouse, trailfold):
    warehouse.upload([insert(1, 1, A=2) | {"primary_keys": None}])
    apply = "apply", "bucket", "--warehouse", "warehouse"
    assert trailfold("inspect", "bucket").returncode == 0
    refused = trailfold(*apply)
    assert refused.returncode == 1
    assert "bucket/chunk-0: record at line 1" in refused.stderr
    assert trailfold(*apply, "--key", f"{warehouse.table}=ID,A").returncode == 0


def test_dead_letters_have_an_exit_status_of_their_own(warehouse, trailfold):
    warehouse.upload([insert(1, 1, A=1), insert(2, 2, A="private")])
    done = trailfold("apply", "bucket", "--warehouse", "warehouse", "--state", "state")
    assert (done.returncode, len(warehouse.letters())) == (3, 1)
    assert "state/dead-letters" in done.stderr
    assert "private" not in done.stderr + done.stdout


def test_the_example_settings_apply_the_example_chunk(warehouse, trailfold):
    config = "--config", PROJECT / "examples" / "trailfold.toml"
    places = "--warehouse", "warehouse", "--state", "state"
    assert (
        trailfold("apply", PROJECT / "examples" / "orders.json", *config, *places).returncode == 0
    )
    assert trailfold("merge", *config, *places).returncode == 0
    rows = warehouse.table_rows("shop.orders")
    assert sorted(
        (row["ID"], row["STATUS"], str(row["TOTAL"]), row["AT"].year) for row in rows
    ) == [
        (1, "SHIPPED", "49.90", 2024),
        (3, "NEW", "1200.00", 2024),
    ]


@pytest.mark.parametrize(
    ("arguments", "config", "named"),
    [
        ("apply nowhere --warehouse w", "", "nowhere: no such file"),
        ("apply bucket", "", "--opensearch or --warehouse"),
        ("apply bucket --opensearch localhost:9200", "", "not a URL"),
        ("apply bucket --opensearch http://admin:hunter/2@127.0.0.1:9", "", "percent-encoded"),
        ("apply gs://bucket --warehouse w", "", "s3://BUCKET"),
        ("merge", "", "--warehouse"),
        ("merge", "[warehouse]\npth = 'w'", "`warehouse.pth` is no setting. Write `path`"),
        ("merge", "[warehouse", "line 1"),
        ("merge", '[tables."S.T"]\ntypes = {A = "money"}', "decimal(P,S)"),
    ],
)
def test_a_mistake_gets_one_line_that_names_it(warehouse, trailfold, arguments, config, named):
    warehouse.upload([insert(1, 1)])
    (warehouse.root / "trailfold.toml").write_text(config + "\n")
    done = trailfold(*arguments.split(), "--config", "trailfold.toml")
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert named in done.stderr
    assert "hunter" not in done.stderr


def test_a_terminal_gets_a_progress_bar(warehouse):
    chunk = warehouse.upload([insert(1, 1)])
    program = (
        "import sys; from trailfold.cli import main, progress\n"
        "progress._DELAY_SECONDS = 0\n"
        "main.main(sys.argv[1:])"
    )
    command = [sys.executable, "-c", program, "apply", chunk.location, "--warehouse", "w"]
    screen, terminal = pty.openpty()
    size = {"TQDM_NCOLS": "80", "TQDM_NROWS": "24", "TQDM_MININTERVAL": "0"}
    subprocess.run(command, cwd=warehouse.root, stderr=terminal, env=os.environ | size, check=True)
    assert b"apply: 100%|" in os.read(screen, 10_000)
    os.close(screen)
    os.close(terminal)


def test_the_demo_finds_both_targets_equal_and_cleans_up(trailfold, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    done = trailfold("demo")
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.count("equals the source") == 3
    assert list(tmp_path.iterdir()) == []
