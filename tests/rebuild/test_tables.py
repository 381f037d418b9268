"""A row index is rebuilt: what the new one is like, and what stops it."""

import json
from decimal import Decimal
from itertools import product

import pytest

from tests.support.rebuilding import SWAP, Run, indexes
from tests.support.records import insert, record, update
from tests.support.replicat import fill
from trailfold.cli.main import main
from trailfold.config.source import PrefixedSource
from trailfold.config.table import TableSettings
from trailfold.doctor.views import check_rebuilds
from trailfold.errors import TableError
from trailfold.pipeline.pauses import pauses_record
from trailfold.pipeline.state import open_state
from trailfold.search.client import Client
from trailfold.search.rebuild.columns import Columns
from trailfold.search.rebuild.definitions import Definition
from trailfold.search.tombstones import Mark


def command(search, capsys, *arguments, settings=""):
    (config := search.root / "trailfold.toml").write_text(settings)
    places = ["--opensearch", search.url, "--state", search.settings.state, "--config", str(config)]
    status = main(["rebuild", *arguments, *places])
    return status, "".join(capsys.readouterr())


def test_declared_types_and_drops_apply_and_the_users_own_choices_stay(search, capsys):
    own = {"CODE": {"type": "keyword", "normalizer": "lowercase"}}
    aliases = {f"{search.index}-small": {"filter": {"range": {"N": {"lt": 5}}}}}
    index = {"mappings": {"properties": own}, "aliases": aliases}
    search.request("PUT", f"/{search.index}", index | {"settings": {"max_result_window": 12345}})
    wide, key = Decimal("1.00000000000000000001"), 2**62 + 1
    search.apply([insert(1, key, N="3", CODE="Ab", WIDE=wide, SECRET="x"), insert(2, 2, N="10")])
    (definition := search.root / "index.json").write_text(
        json.dumps({"settings": {"number_of_shards": 2}})
    )
    settings = (
        f'[tables."{search.table}"]\ntypes = {{N = "int", CODE = "string"}}\ndrop = ["secret"]'
    )

    status, said = command(
        search, capsys, search.table.lower(), "--definition", str(definition), settings=settings
    )
    assert status == 0
    assert said.splitlines()[1:] == [
        "  N: text becomes long",
        "  SECRET is no longer mapped",
        "  index.number_of_shards: 1 becomes 2",
    ]
    search.assert_holds({"ID": key, "N": 3, "CODE": "Ab", "WIDE": wide}, {"ID": 2, "N": 10})
    assert search.found({"term": {"CODE": "AB"}}) == [str(key)]
    assert search.found({"term": {"ID": key - 1}}) == []
    assert search.request("GET", f"/{search.index}-small/_count")["count"] == 1
    [(name, about)] = search.request("GET", f"/{search.index}?flat_settings=true").items()
    assert indexes(search, search.index) == [name]
    assert about["settings"]["index.max_result_window"] == "12345"
    assert "index.hidden" not in about["settings"]


@pytest.mark.parametrize(
    ("chosen", "left"),
    [
        ({}, ["ID", "NAME", "NM", "X"]),
        ({"drop": ("NM",)}, ["ID", "X"]),
        ({"drop": ("name",)}, ["ID", "X"]),
        ({"keep": ("NM",)}, ["ID", "NAME", "NM"]),
        ({"keep": ("NAME", "X"), "drop": ("X",)}, ["ID", "NAME", "NM"]),
        ({"keep": ("X",)}, ["ID", "X"]),
    ],
)
def test_only_drop_and_keep_remove_a_renamed_column_by_either_name(chosen, left):
    row = dict.fromkeys(["ID", "NAME", "NM", "X"], 1)
    Columns(TableSettings(rename={"NAME": "NM"}, **chosen), Mark(key=("ID",)), ()).convert([row])
    assert list(row) == left


def test_values_from_before_a_rename_was_set_outlive_a_rebuild(search):
    search.apply([insert(1, 1, NM="a"), insert(2, 2, NAME="b")])
    search.configure(rename={"NAME": "NM"})
    assert Run(search).finish().changes == []
    search.assert_holds({"ID": 1, "NM": "a"}, {"ID": 2, "NAME": "b"})


def test_what_another_writer_stored_is_copied_as_it_is(search):
    kept = {"TAGS": ["a", "b"], "NS": [1, 2], "NONE": [], "O": {"P": [1]}, "D.E": 1, "CUT": 1.5}
    rows = {
        "1": {"ID": 1, "AT": "2020-01-01T12:00:00", "SECRET.PIN": 1, "X.Y": 1, **kept},
        "2": {"ID": 2, "TAGS": "c", "NS": "3"},
    }
    fields = {"CUT": {"type": "long"}, "NS": {"type": "keyword"}, "AT": {"type": "date"}}
    fill(search, rows, mappings={"properties": fields})
    search.apply([update(1, 1, N=1)])
    search.configure(types={"NS": "int", "AT": "timestamp"}, drop=("SECRET", "X.Y"))
    Run(search).finish()
    assert search.documents() == {
        "1": {"ID": 1, "AT": "2020-01-01T12:00:00", "N": 1, **kept},
        "2": {"ID": 2, "TAGS": "c", "NS": 3},
    }
    assert search.found({"range": {"NS": {"lt": 10}}}) == ["1", "2"]
    assert search.found({"term": {"D.E": 1}}) == ["1"]


def test_times_are_respelt_for_a_date_field_of_another_format(search):
    search.apply([insert(1, 1, AT="2020-01-01:12:00:00")])
    Run(search, definition=Definition(mapping={"properties": {"AT": {"type": "date"}}})).finish()
    search.assert_holds({"ID": 1, "AT": "2020-01-01T12:00:00"})


@pytest.mark.parametrize("kind", ["_index_template", "_template"])
def test_todays_template_for_the_tables_own_name_applies(search, kind):
    search.apply([insert(1, 1, A="x")])
    body = {"mappings": {"properties": {"A": {"type": "keyword"}}}}
    body = {"template": body} if kind == "_index_template" else body
    search.request("PUT", f"/{kind}/{search.index}", {"index_patterns": [search.index], **body})
    try:
        assert Run(search).finish().changes == ["A: text becomes keyword"]
    finally:
        search.request("DELETE", f"/{kind}/{search.index}")


def test_no_wildcard_or_alias_of_a_template_shows_a_row_twice(search):
    alias, counts = f"{search.schema.lower()}-all", []
    template = {
        "index_patterns": [f"{search.index}*"],
        "aliases": {alias: {"is_write_index": True}},
    }
    search.request("PUT", f"/_template/{search.index}", template)

    def count():
        search.request("POST", f"/{search.index}*/_refresh?expand_wildcards=all")
        for path in (alias, f"{search.schema.lower()}_*"):
            counts.append(search.request("GET", f"/{path}/_count")["count"])

    try:
        search.apply([insert(1, 1)])
        run = Run(search)
        run.before("/_bulk", lambda: run.before(SWAP, count))
        run.before("/_bulk", lambda: run.before("/_settings", count)).finish()
    finally:
        search.request("DELETE", f"/_template/{search.index}")
    assert counts == [1, 1, 1, 1]


@pytest.mark.parametrize(
    ("column", "value", "declared"), [("A.B", Decimal("1.5"), "int"), ("A", "soon", "date")]
)
def test_a_stored_row_that_does_not_fit_is_named_by_its_column(search, column, value, declared):
    search.apply([insert(1, 1, **{column: value})])
    search.declare(**{column: declared})
    with pytest.raises(TableError, match=f"value of {column} does not fit") as raised:
        Run(search).finish()
    assert str(value) not in str(raised.value)
    assert indexes(search, search.index) == [search.index]
    search.apply([insert(2, 2)])
    search.assert_holds({"ID": 1, column.replace(".", "%2E"): value}, {"ID": 2})


def test_a_change_that_only_the_new_index_refuses_stops_the_rebuild_and_not_the_row(search):
    search.apply([insert(1, 1, A=1)])
    run = Run(search, definition=Definition(mapping={"properties": {"A": {"type": "byte"}}}))
    run.before("/_search", lambda: search.apply([update(2, 1, A=500)]))
    with pytest.raises(TableError, match="value of A does not fit"):
        run.finish()
    search.assert_holds({"ID": 1, "A": 500})
    assert search.letters() == []


def test_at_the_swap_such_a_change_is_a_dead_letter(search):
    search.apply([insert(1, 1, A=1)])
    run = Run(search, definition=Definition(mapping={"properties": {"A": {"type": "byte"}}}))
    run.before(SWAP, lambda: search.apply([update(2, 1, A=500)])).finish()
    search.assert_holds({"ID": 1, "A": 1})
    assert [letter["key"] for letter in search.letters()] == ["1"]


@pytest.mark.parametrize(
    ("key", "was", "now", "zone"),
    [
        ("007", "string", "int", "UTC"),
        ("2020-01-01 00:00:00", "date", "timestamp", "UTC"),
        ("2020-01-01 12:00:00", "timestamp", "timestamp", "Asia/Tokyo"),
    ],
)
def test_settings_that_would_give_rows_other_ids_are_refused(search, key, was, now, zone):
    search.declare(ID=was)
    search.apply([insert(1, key)])
    search.declare(ID=now)
    search.settings.time_zone = zone
    with pytest.raises(TableError, match="rows would double") as raised:
        Run(search).finish()
    assert key not in str(raised.value)


def test_ids_that_one_of_the_sources_or_a_chunks_own_type_gives_pass(search):
    search.settings.time_zone = "Asia/Tokyo"
    row = {"AT": "2020-01-01 12:00:00", "DAY": "2020-01-01 00:00:00"}
    fill(search, {"2020-01-01 03:00:00_2020-01-01": row})
    search.configure(key=("AT", "DAY"), types={"AT": "timestamp", "DAY": "date"})
    search.apply([record("U", 1, after=row | {"DAY": "2020-01-02 00:00:00"})])
    # As if the chunks' schema had made DAY a date.
    search.declare(AT="timestamp")
    search.settings.time_zone = "UTC"
    search.settings.sources = [PrefixedSource(prefix="tokyo", time_zone="Asia/Tokyo")]
    assert Run(search).finish().documents == 2


def pause(search, table, target):
    record = pauses_record(open_state(search.settings))
    record.update(lambda pauses: pauses.resume(["*"], ["opensearch", "warehouse"]))
    record.update(lambda pauses: pauses.pause([table], [target], "a restore"))


def test_nothing_that_is_paused_is_rebuilt_and_a_rebuild_can_still_be_abandoned(search, capsys):
    view, other = f"{search.schema.lower()}-view", f"{search.schema}.OTHER"
    settings = (
        f'[views.{view}]\ntable = "{other}"\n'
        f'lookups.ITEM = {{ table = "{search.table}", on.ID = "ID" }}'
    )
    search.apply([insert(1, 1)])
    Run(search).dies("/_search")
    before = indexes(search, search.schema.lower())
    for paused, name in product((search.table.lower(), "*"), (search.table, view)):
        pause(search, paused, "opensearch")
        status, said = command(search, capsys, name, settings=settings)
        assert (status, said.count("\n")) == (1, 1)
        assert "is paused (a restore). Run `trailfold resume`" in said
    assert indexes(search, search.schema.lower()) == before

    assert command(search, capsys, search.table, "--abandon", settings=settings)[0] == 0
    assert indexes(search, search.schema.lower()) == [search.index]
    for paused, target in ((other, "opensearch"), ("*", "warehouse")):
        pause(search, paused, target)
        Run(search)


def test_what_a_dead_run_left_is_told_of_and_can_be_abandoned(search, capsys):
    search.apply([insert(1, 1)])
    Run(search).dies("/_search")
    [finding] = check_rebuilds(Client(search.settings.opensearch), search.table)
    assert indexes(search, search.index)[1] in finding.text
    assert "removed the index" in command(search, capsys, search.table, "--abandon")[1]
    assert "no rebuild is under way" in command(search, capsys, search.table, "--abandon")[1]
    search.apply([insert(2, 2)])
    assert indexes(search, search.index) == [search.index]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["{schema}.NONE"], "is no table that has an index"),
        (["{schema}.*"], "without wildcards"),
        (["{schema}.ITEMS", "--definition", "{root}/bad.json"], "unknown field `mapping`"),
        (["{schema}.ITEMS", "--definition", "{root}/odd.json"], "No handler for type [odd]"),
    ],
)
def test_bad_input_gets_one_line(search, capsys, arguments, said):
    search.apply([insert(1, 1)])
    (search.root / "bad.json").write_text('{"mapping": {}}')
    (search.root / "odd.json").write_text('{"mappings": {"properties": {"A": {"type": "odd"}}}}')
    status, line = command(search, capsys, *(a.format(**vars(search)) for a in arguments))
    assert (status, line.count("\n")) == (1, 1)
    assert said in line


def test_an_index_that_the_cluster_has_no_room_for_gives_the_servers_reason(search, proxy):
    reason = "Validation Failed: 1: this action would add [2] total shards;"
    refusal = json.dumps({"error": {"type": "validation_exception", "reason": reason}}).encode()
    proxy.on(search.index, lambda call: call.forward())
    proxy.on(search.index, lambda _: (400, {}, refusal))
    [error] = search.try_apply([insert(1, 1)]).errors()
    assert "would add [2] total shards. Correct that" in error
