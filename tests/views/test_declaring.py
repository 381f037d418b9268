"""A view that cannot work is refused by name, before any row is written."""

import pytest

from tests.support.records import insert
from trailfold.config.load import load_settings
from trailfold.doctor.checks import examine
from trailfold.errors import SettingsError
from trailfold.search.views.shape import declared_views

KIDS = 'table = "S.A"\n[views.v.children.kids]\ntable = "S.B"\n'


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('colums = ["A"]', "Write `columns`"),
        (KIDS + "on.A = 'ID'\nnestd = true", "Write `nested`"),
        (KIDS, 'missing required field `on` - at `views."v".children."kids"`'),
        ('table = "S.*"', "names each table and column in full"),
        ('table = "S.A"\ncolumns = ["A"]\nrename.B = "A"', "two fields would be called 'A'"),
        ('table = "S.A"\nrename.B = "_id"', "cannot be called '_id'"),
        ('table = "S.A"\ncolumns = ["A"]\nsearch = ["B"]', "the fields there are A"),
        ('table = "S.A"\nsearch = ["kid.B"]', "no child or look-up kid"),
        ('table = "S.A"\nindex_prefix = "x"', "`index_column`"),
        ('table = "S.A"\nenrich = "mine"', "as MODULE:NAME"),
        ('table = "S.A"\nwrite = "upsert"', "upsert"),
        ('table = "S.A"\ncolumns = ["SSN"]\n[tables."S.A"]\ndrop = ["SSN"]', "it uses SSN"),
        ('table = "S.A"\n[views.s_a]\ntable = "S.A"', "that index holds the rows of S.A"),
        ('table = "S.A"\n[views.Big]\ntable = "S.A"', "must be fit for an index"),
        (f"{'children.c.' * 40}table = 'S.A'", "more than 32 levels deep"),
    ],
)
def test_a_faulty_view_is_refused(tmp_path, text, cause):
    (path := tmp_path / "trailfold.toml").write_text(f"[views.v]\n{text}")
    with pytest.raises(SettingsError) as refusal:
        declared_views(load_settings(str(path)))
    assert cause in str(refusal.value)


MISSPELT = """
table = "S.ITEMS"
rename = { NMAE = "name", NOTE = "note" }
search = ["NAEM"]
children.parts = { table = "S.PRATS", on.ITEM = "ID" }
"""


def test_a_column_or_a_table_that_may_be_misspelt_is_logged(search, view, caplog):
    view.apply(ITEMS=[insert(1, 1, NAME="a", NOTE=None)])
    view.declare(MISSPELT)
    search.apply()
    assert f"the view {view.name} names NAEM, NMAE, which" in caplog.text
    assert f"names {search.schema}.PRATS, which has had no change yet" in caplog.text
    assert "ITEMS, which" not in caplog.text


def findings(site):
    return "\n".join(map(str, examine(lambda: site.settings, [str(site.root / "bucket")])))


def test_the_doctor_names_what_a_view_lacks(search, view):
    view.declare(f'enrich = "no_such_module:enrich"\n{MISSPELT}')
    view.chunk(ITEMS=[insert(1, 1, NAME="a", NOTE=None)])
    found = findings(search)
    assert f"FAIL  the view {view.name}: `enrich`, no_such_module:enrich, cannot be" in found
    assert f"FAIL  the view {view.name}: it names NMAE" in found
    assert f"note  the view {view.name}: it names {search.schema}.PRATS, which" in found


def test_the_doctor_tries_the_rights_of_a_view(search, view, proxy):
    view.declare('table = "S.ITEMS"')
    view.apply(ITEMS=[insert(1, 1)])
    assert "FAIL" not in findings(search)
    for path in (".trailfold-views/_refresh", f"{view.name}/_settings"):
        proxy.on(path, lambda call: (403, {}, b"{}"))
    found = findings(search)
    assert "It needs indices:admin/refresh*" in found
    assert "It needs indices:monitor/settings/get" in found
