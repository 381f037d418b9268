"""The steps of docs/cutover.md, beside a stand-in for Replicat."""

import pytest

from tests.support.records import delete, insert, update
from tests.support.replicat import Replicat, fill
from trailfold.cli.main import main
from trailfold.config.table import TableSettings
from trailfold.doctor.takeover import examine_takeover
from trailfold.pipeline.chunk import find_chunks
from trailfold.search import takeover

BEFORE = [insert(n, n, A="old", B="old") for n in range(1, 6)]
OVERLAP = [update(11, 1, A="11"), delete(12, 2), update(13, 1, A="13"), insert(14, 2, A="14")]
AFTER = [update(21, 1, B="21"), delete(22, 3), update(23, 4, A="23"), insert(24, 6, A="24")]
BACK = [insert(31, 3, A="31"), update(32, 4, A="32"), delete(33, 6), update(34, 1, B="34")]
AGAIN = [update(41, 3, B="41"), update(42, 4, B="42"), insert(43, 6, B="43")]


def source(*stretches):
    rows = {}
    for record in (record for stretch in stretches for record in stretch):
        key = (record["after"] or record["before"])["ID"]
        old = rows.pop(key, {})
        if record["after"]:
            rows[key] = old | record["after"]
    return rows.values()


def check(site):
    chunks = find_chunks(str(site.root / "bucket"), site.settings)
    return [str(f) for f in examine_takeover(site.settings, chunks) if f.verdict != "ok"]


def faults(site):
    return [line for line in check(site) if line.startswith("FAIL")]


def remove_seal(site):
    (site.table_folder() / "_trailfold.json").unlink()


@pytest.fixture
def replicat(both):
    return Replicat(both)


@pytest.fixture
def switched(both, replicat):
    both.settings.start_position = replicat.apply(BEFORE + OVERLAP)
    both.deliver(OVERLAP + AFTER)
    return both


def test_a_shadow_run_leaves_replicats_targets_alone_and_ends_equal_to_them(both, replicat):
    shadow = f"{both.schema}_SHADOW.ITEMS"
    both.settings.tables[f"{both.schema}.*"] = TableSettings(target=f"{both.schema}_SHADOW.*")
    replicat.apply(BEFORE)
    both.deliver(AFTER + BACK, BEFORE + OVERLAP)
    both.assert_holds(*source(BEFORE))
    assert "_trail" not in both.fields()

    replicat.apply(OVERLAP + AFTER + BACK)
    both.assert_holds(*both.documents().values(), table=shadow)
    both.assert_holds(*both.table_rows(), table=shadow)


@pytest.mark.parametrize("overlaps", [False, True])
def test_the_switch_keeps_replicats_rows_and_an_overlap_is_harmless(both, replicat, overlaps):
    checkpoint = replicat.apply(BEFORE + OVERLAP)
    chunks = [both.upload(part) for part in (AFTER, OVERLAP[2:], OVERLAP[:2])]
    assert "old values back for a while" in check(both)[0]
    both.settings.start_position = 11 if overlaps else checkpoint
    assert check(both) == []
    both.deliver(*chunks)
    both.assert_holds(*source(BEFORE, OVERLAP, AFTER))


def test_the_command_changes_nothing_and_fails_on_a_gap(both, replicat, capsys):
    checkpoint = replicat.apply(BEFORE + OVERLAP)
    both.upload(AFTER)
    (config := both.root / "trailfold.toml").write_text(f"start_position = {checkpoint}")
    command = ["takeover", str(both.root / "bucket"), "--config", str(config)]
    command += ["--opensearch", both.url, "--warehouse", both.settings.warehouse.path]

    def everything():
        files = {path: path.read_bytes() for path in both.root.rglob("*") if path.is_file()}
        return files, both.documents(), both.fields()

    before = everything()
    assert main(command) == 1
    assert f"the chunks begin at {21:020}" in capsys.readouterr().out
    assert everything() == before

    both.upload([update(15, 1) | {"table": "GG.GG_HEARTBEAT"}])
    assert main(command) == 0
    said = capsys.readouterr().out
    assert "each of its 5 documents" in said
    assert "each of its 5 rows" in said


def test_the_full_check_reads_what_the_sample_does_not(search, monkeypatch):
    monkeypatch.setattr(takeover, "_SAMPLE_DOCUMENTS", 10)
    documents = {str(n): {"ID": n} for n in range(1, 1200)} | {"stray": {"ID": 5}}
    fill(search, documents, settings={"number_of_shards": 3})
    search.apply([update(1, 1, A=1)])
    [fault] = faults(search)
    assert "1 of 1,200 documents" in fault


def test_an_audit_log_needs_a_start_position_and_keeps_the_entries_that_it_has(search):
    fill(search, [{"ID": 1, "optype": "I"}])
    search.configure(mode="audit", audit_columns="${optype}")
    chunk = search.upload([insert(1, 1), update(2, 1)])
    assert "an audit log would get again" in faults(search)[0]
    search.settings.start_position = 2
    assert faults(search) == []
    search.apply(chunk)
    assert sorted(entry["optype"] for entry in search.documents().values()) == ["I", "U"]


def test_the_way_back_and_forward_again(switched, replicat):
    site = switched
    checkpoint = replicat.apply(AFTER[1:] + BACK)
    site.assert_holds(*source(BEFORE, OVERLAP, AFTER, BACK))
    has_trail = [
        "_trail" in site.request("GET", f"/{site.index}/_doc/{n}")["_source"] for n in "34"
    ]
    assert has_trail == [False, True]

    site.settings.start_position = checkpoint
    assert "stage files from before start_position" in faults(site)[0]
    site.settings.state += "-again"
    assert "seal of another state bucket" in faults(site)[0]
    remove_seal(site)
    assert faults(site) == []
    site.deliver(BACK + AGAIN, OVERLAP + AFTER)
    site.assert_holds(*source(BEFORE, OVERLAP, AFTER, BACK, AGAIN))


def test_why_going_forward_again_needs_a_new_start_position(switched, replicat):
    replicat.apply(BACK)
    switched.apply(AFTER)
    assert "3" not in switched.documents()


def test_why_going_forward_again_needs_a_new_state(switched, replicat):
    switched.settings.start_position = replicat.apply(BACK)
    remove_seal(switched)
    switched.deliver(AGAIN)
    assert {row["ID"]: row["A"] for row in switched.table_rows()}[4] == "23"


def test_why_replicat_must_first_pass_what_trailfold_wrote(switched, replicat):
    switched.apply([update(25, 4, A="25")])
    switched.settings.start_position = replicat.apply(AFTER)
    assert any(f"written it up to {25:020}" in line for line in check(switched))
    switched.apply([update(25, 4, A="25")])
    assert switched.documents()["4"]["A"] == "23"
