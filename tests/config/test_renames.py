import pytest

from trailfold.config.settings import Settings
from trailfold.config.table import TableSettings
from trailfold.errors import SettingsError


def settings_of(targets):
    """An entry without a target drops a column."""
    return Settings(
        tables={
            pattern: TableSettings(target=target, drop=() if target else ("SSN",))
            for pattern, target in targets.items()
        }
    )


@pytest.mark.parametrize(
    ("targets", "name", "source"),
    [
        ({"S.A": "DW.B"}, "dw.b", "S.A"),
        ({"S.A": "DW.B"}, "DW.C", "DW.C"),
        ({'S."a"': "DW.B"}, "DW.B", "S.a"),
        ({"S.*": "DW.SRC_*", "S.A": None}, "DW.SRC_A", "S.A"),
        ({"S.*": "*_OLD.*_V2"}, "S_OLD.A_V2", "S.A"),
        ({"S.*": "DW.*", "S.A": "DW.B"}, "DW.A", "DW.A"),
        ({"S.*": "*"}, "A", "S.A"),
        ({"S.*": "*"}, "T.A", "T.A"),
        ({"PDB.S.A": "*.DW.B"}, "DW.B", "S.A"),
        ({"S.A": "*.DW.B"}, "PDB.DW.B", "PDB.S.A"),
        ({"S.A": "S.B", "S.B": "S.C"}, "S.B", "S.A"),
        ({"S.A_*": "DW.A", "S.*": None, "S.B": None}, "DW.A", "S.A_*"),
    ],
)
def test_a_name_in_the_targets_leads_back_to_the_source(targets, name, source):
    assert settings_of(targets).at_source(name) == source


@pytest.mark.parametrize(
    "targets",
    [
        {"S.A": "DW.A", "T.A": "DW.A", "T.*": None},
        {"S.A_*": "DW.A", "*.*_EU": None},
        {"*": "DW.*", "S.*": None},
        {"S.B": "DW.A", "DW.A": None},
    ],
)
def test_a_name_that_tables_of_unlike_settings_can_have_is_refused(targets):
    with pytest.raises(SettingsError, match=r"DW\.A can be .* whose settings differ"):
        settings_of(targets).at_source("DW.A")


def test_a_name_of_one_table_at_the_source_and_of_another_in_the_targets_needs_an_entry():
    with pytest.raises(SettingsError, match=r"S\.SRC_A can be S\.A or S\.SRC_A"):
        settings_of({"S.*": "S.SRC_*"}).source_meant("S.SRC_A", "S.SRC_SRC_A")
    assert settings_of({"S.A": "S.B", "S.B": "S.A"}).source_meant("S.B", "S.A") == "S.B"
