from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trailfold.changes.change import Table
from trailfold.changes.keys import key_reader


def key(*parts):
    columns = [f"C{number}" for number in range(len(parts))]
    return key_reader(Table("S.T", tuple(columns)))(dict(zip(columns, parts, strict=True)))


@pytest.mark.parametrize(
    ("parts", "text"),
    [
        ([101], "101"),
        (["a_b c/d"], "a_b c/d"),
        ([Decimal("17520.50")], "17520.5"),
        (["WILL", "1994-09-30:15:33:00", 144], "WILL_1994-09-30 15:33:00_144"),
        (["a_b", None, "~"], "a~_b_~null_~~"),
        ([""], "~"),
        ([b"\x00\x01"], "AAE="),
    ],
)
def test_ids_keep_their_stored_spelling(parts, text):
    assert key(*parts) == text


@pytest.mark.parametrize(
    "spellings",
    [
        [1200, Decimal("1.2E+3"), Decimal("1200.00"), 1200.0, "1200"],
        [0, Decimal("-0.0"), -0.0],
        ["1994-09-30:15:33:00", "1994-09-30 15:33:00", "1994-09-30 15:33:00.000000000"],
        ["2020-01-01 10:00:00.5 +02:00", "2020-01-01:10:00:00.500000000 +02:00"],
        ["2020-01-01 00:00:19.67", "2020-01-01:00:00:19.670000000"],
    ],
)
def test_one_key_has_one_text(spellings):
    assert len(set(map(key, spellings))) == 1


awkward = st.none() | st.lists(st.sampled_from(["~", "_", "null", "1", ""]), max_size=4).map(
    "".join
)


@pytest.mark.parametrize("width", [1, 2, 3])
@given(data=st.data())
def test_different_keys_have_different_texts(width, data):
    keys = data.draw(st.sets(st.tuples(*[awkward] * width), max_size=60))
    assert len({key(*parts) for parts in keys}) == len(keys)


def test_a_long_key_is_hashed_into_a_text_that_no_short_key_has():
    hashed = key("é" * 257)
    assert len(hashed) < 100
    assert key("é" * 256) == "é" * 256
    assert hashed not in (key("é" * 258), key(hashed))


def test_every_digit_of_a_key_counts_and_an_absurd_exponent_costs_nothing():
    assert key(Decimal("1" * 37 + ".1")) != key(Decimal("1" * 37 + ".2"))
    assert key(Decimal("1.50E+999999999")) == "1.5E+999999999"
