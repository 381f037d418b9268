import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.decoding import blocks, decode, images, in_table
from tests.support.records import delete, insert, truncate, update
from tests.support.writers import delimited_chunk
from trailfold.errors import ChunkError

COLUMNS = ["ID", "A", "B"]
KEYED = {"S.T": {"key": ["ID"]}}
LISTED = {"S.T": {"key": ["ID"], "columns": COLUMNS}}
LOG = in_table(insert(1, "1", A="a b", B=None), update(2, "1", A=None), delete(3, "1"), truncate(4))
MEANT = [
    ("I", {}, {"ID": "1", "A": "a b", "B": None}),
    ("U", {}, {"ID": "1", "A": None}),
    ("D", {"ID": "1"}, {}),
    ("T", {}, {}),
]
START = "I|S.T|2024-01-01 00:00:00|2024-01-01T00:00:00|7|"


def options(**delimited):
    return {"format": {"delimited": delimited}}


@pytest.mark.parametrize("delimiter", ["\x01", "|", ",", ";", "\t"])
@pytest.mark.parametrize("tokens", [True, False])
@pytest.mark.parametrize("names", [True, False])
@pytest.mark.parametrize("operation", [True, False])
def test_the_layout_is_worked_out_from_the_key_or_the_columns(operation, names, tokens, delimiter):
    data = delimited_chunk(
        LOG, COLUMNS, operation=operation, names=names, tokens=tokens, delimiter=delimiter
    )
    assert images(data, tables=LISTED) == MEANT
    if names:
        assert images(data, tables=KEYED) == MEANT
    else:
        with pytest.raises(ChunkError, match=r'tables."S.T".columns'):
            decode(data, tables=KEYED)


def test_marks_line_ends_blank_lines_and_a_header_change_nothing():
    lines = delimited_chunk(LOG, COLUMNS, tokens=False, delimiter="|").decode().splitlines()
    header = "op_type|table|op_ts|current_ts|pos|ID|A|B"
    assert images("\ufeff" + "\r\n\r\n".join([header, *lines, ""]), tables=KEYED) == MEANT


def test_tables_may_be_mixed_and_one_that_is_not_selected_needs_no_columns():
    data = f"{START}1|a|b\n{START.replace('S.T', 'S.U')}2\n{START.replace('S.T', 'S.V')}3|4\n"
    tables = {**LISTED, "S.U": {"key": ["N"], "columns": ["N"]}}
    assert [c.after for c in decode(data, tables=tables, exclude=["S.V"])] == [
        {"ID": "1", "A": "a", "B": "b"},
        {"N": "2"},
    ]


@given(st.lists(st.text(' ,"\n\rNUL\\é', max_size=6), min_size=2, max_size=2), st.booleans())
def test_any_quoted_text_comes_back_as_it_was(values, operation):
    row = dict(zip("AB", values, strict=True))
    log = in_table(insert(1, "1", **row), insert(2, "2", A="NULL", B=""))
    data = delimited_chunk(log, COLUMNS, operation=operation, delimiter=",", quote='"')
    assert [c.after for c in decode(data, tables=LISTED, **options(quote='"'))] == [
        record["after"] for record in log
    ]


@pytest.mark.parametrize("size", [3, 64])
def test_a_quoted_line_break_does_not_end_a_piece(read_by, size):
    read_by(size)
    log = in_table(*(insert(n, str(n), A='"\n' * n, B="\n") for n in range(1, 40)))
    data = delimited_chunk(log, COLUMNS, quote='"')
    assert [c.after for c in decode(data, tables=LISTED, **options(quote='"'))] == [
        record["after"] for record in log
    ]


def test_every_option_is_honoured():
    data = "pos¦¦5¦¦what¦¦ADD¦¦1¦¦a\\¦¦b\\nc\\\\¦¦\\N<>pos¦¦6¦¦what¦¦U¦¦1¦¦?¦¦<>"
    delimited = {
        "field_delimiter": "¦¦",
        "line_delimiter": "<>",
        "escapes": {"\\¦¦": "¦¦", "\\n": "\n", "\\\\": "\\"},
        "null": "\\N",
        "missing": "?",
        "metadata_names": True,
    }
    format_ = {
        "metadata": "${position[pos]},${optype[what]}",
        "op_types": {"insert": "ADD"},
        "delimited": delimited,
    }
    assert images(data, "S.T_2024-01-01_00-00-00.000.txt", tables=LISTED, format=format_) == [
        ("I", {}, {"ID": "1", "A": "a¦¦b\nc\\", "B": None}),
        ("U", {}, {"ID": "1", "B": ""}),
    ]


def test_one_text_for_null_and_missing_makes_a_null_in_an_update_ambiguous():
    data = f"U{START[1:]}1||b\n"
    with pytest.raises(ChunkError, match=r"null in A.*null_in_update"):
        decode(data, tables=LISTED, **options(null=""))
    [change] = decode(data, tables=LISTED, null_in_update="null", **options(null=""))
    assert change.after == {"ID": "1", "A": None, "B": "b"}


@pytest.mark.parametrize(
    ("lines", "tables", "named"),
    [
        (f"{START}1|a|b\n{START}2|a|secret|b\n", LISTED, "line 2 .*not the columns of S.T"),
        (f"{START}1|a|b\n{START}2|a|first\nsecret\n", LISTED, "line 3 .*line break"),
        (f"{START}1|a|b\n{START}2|a|secret", LISTED, "line 2 .*may be cut short"),
        (f'{START}1|"secret"|b\n', LISTED, "format.delimited.quote"),
        (f"{START}ID|1|A|a\n{START}ID|2|A|a|secret|b\n", KEYED, "line 2 .*not the columns"),
        (f"{START}R=AAB|7|secret\n", LISTED, "not the columns of S.T"),
        ("S.T|I|ts|ts|7|ID|1|secret|b\n", LISTED, r"`op_type` is 'S.T'.*format\.metadata"),
        ("I|S.T|secret|b|c|d|e|f\n", LISTED, "metaColumnsTemplate="),
        (f"U{START[1:]}ID|a|b|c|d|e\n", KEYED, "row layout .* and as the operation layout"),
    ],
)
def test_what_is_ambiguous_is_refused_before_any_line_near_it_is_delivered(lines, tables, named):
    with pytest.raises(ChunkError, match=named) as refusal:
        next(c for block in blocks(lines, tables=tables) for c in block.changes)
    assert "secret" not in str(refusal.value)


def test_values_are_never_shown_as_if_they_were_names():
    with pytest.raises(ChunkError, match="not the columns") as refusal:
        decode(f"{START}1|a|secret|b\n", tables=KEYED, **options(column_names=True))
    assert "secret" not in str(refusal.value)


def test_a_line_that_a_break_shortened_is_held_back_across_pieces(read_by):
    read_by(1)
    data = f"{START}1|a|b\n" * 5 + f"{START}2|a|short\nened\n"
    seen = []
    with pytest.raises(ChunkError, match="line 7"):
        seen.extend(c.after["ID"] for block in blocks(data, tables=LISTED) for c in block.changes)
    assert set(seen) == {"1"}
