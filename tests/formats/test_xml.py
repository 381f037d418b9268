import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.decoding import decode, images, in_table
from tests.support.records import delete, insert, move, truncate, update
from tests.support.writers import xml_chunk
from trailfold.errors import ChunkError
from trailfold.local.file_writer import json_chunk

KEYED = {"S.T": {"key": ["ID"]}}
LOG = in_table(
    insert(1, "1", A="<?xml version='1.0'?><!DOCTYPE x></operation>&amp;]]>", B=None),
    update(2, "1", A=""),
    move(3, "1", "2", A="a"),
    delete(4, "2"),
    truncate(5),
)
PLAIN = xml_chunk(LOG, ["ID", "A", "B"]).decode()
PROLOG = "<?xml version='1.0' encoding='UTF-8'?>\n"
FRAMINGS = {
    "plain": PLAIN,
    "windows": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "no prologs": PLAIN.replace(PROLOG, "").replace("\n", ""),
    "wrapped": f"{PROLOG}<!-- saved --><all>{PLAIN.replace(PROLOG, '')}</all>",
    "indented": PLAIN.replace("<after><!", "<after>\n  <!").replace("]]></after>", "]]>\n</after>"),
}


def operation(content):
    return f"<operation table='S.T' type='I' pos='1'><col name='ID'>{content}</col></operation>"


@pytest.mark.parametrize("size", [5, 1 << 20])
@pytest.mark.parametrize("framing", FRAMINGS)
def test_every_framing_gives_what_json_gives(framing, size, read_by):
    read_by(size)
    assert images(FRAMINGS[framing], tables=KEYED) == images(json_chunk(LOG))


@given(st.text("\x00\x1c\r\n\t ]><&\uffffé"))
def test_characters_that_xml_forbids_or_rewrites_come_back_as_they_were(text):
    [change] = decode(xml_chunk(in_table(insert(1, "1", A=text)), ["ID", "A"]), tables=KEYED)
    assert change.after["A"] == text


def test_text_may_be_escaped_in_place_of_cdata_and_tokens_are_no_columns():
    data = operation("<after>a&amp;&#233;</after>").replace(
        "</operation>", "<tokens><token><Name>R</Name></token></tokens></operation>"
    )
    assert images(data, tables=KEYED) == [("I", {}, {"ID": "a&é"})]


@pytest.mark.parametrize(
    ("data", "named"),
    [
        ("<!DOCTYPE o [<!ENTITY a 'secret'>]>" + operation("<after>&a;</after>"), "DTD"),
        (PROLOG + "<!DOCTYPE o SYSTEM 'secret.dtd'>" + operation("") * 500, "DTD"),
        (operation("<after>&secret;</after>"), "entity"),
        (operation("<after nil='true'/>"), "attribute other than"),
        (operation("<after><b>secret</b></after>"), "markup"),
        (operation("<after>1</after>").replace("col", "field"), "other than <col>"),
        ("<all>" + operation("<after>1</after>"), "never ends"),
        (operation("secret"), "outside <before> and <after>"),
        (operation("<after>secret</before>"), "mismatched tag"),
        (operation("<a>" * 100_000 + "</a>" * 100_000), "neither <before> nor <after>"),
        (operation("<after>1</after>").replace(" pos='1'", ""), "metaColumnsTemplate"),
    ],
    ids=lambda value: value if len(value) < 30 else "",
)
def test_what_is_not_understood_is_refused_by_name(data, named):
    with pytest.raises(ChunkError, match=rf"byte \d.*{named}") as refusal:
        decode(data, tables=KEYED)
    assert "secret" not in str(refusal.value)
