"""Keywords, and the user's own function."""

import sys
from textwrap import dedent

import pytest

from tests.support.records import insert, update
from trailfold.pipeline.errands import VIEWS_ERRAND
from trailfold.search.views.rake import Rake


@pytest.mark.parametrize(
    ("text", "keywords"),
    [
        ("rabies shot", ["rabies shot"]),
        ("Limping on the left hind leg; X-ray done", ["left hind leg", "limping", "x-ray"]),
        ("It\N{RIGHT SINGLE QUOTATION MARK}s 2.5 mg\nDaily", ["2.5 mg", "daily"]),
        # dog scores (1 + 3) / 2, and each word of "sore paw" 2.
        ("dog, sore paw, big black dog", ["big black dog", "sore paw", "dog"]),
        # Not by length: ear scores (1 + 4) / 2, and x and y each (2 + 4) / 5.
        (
            "x y, x, x, x, x, y, y, y, y, ear, left inner ear mite",
            ["left inner ear mite", "ear", "x y", "x", "y"],
        ),
        ("बिल्ली बीमार, São Paulo", ["बिल्ली बीमार", "são paulo"]),
        ("and the ...", []),
    ],
)
def test_keywords_are_the_phrases_between_stop_words_with_the_best_first(text, keywords):
    assert Rake().keywords(text) == keywords


def test_keywords_take_the_users_stop_words(view):
    view.declare('table = "S.ITEMS"\ncolumns = []\nkeywords.words = "NOTE"\nstop_words = ["Und"]')
    view.apply(ITEMS=[insert(1, 1, NOTE="Hund und the Katze"), insert(2, 2, NOTE=None)])
    assert view.documents() == {"1": {"words": ["the katze", "hund"]}, "2": {"words": []}}


@pytest.fixture
def enrich_with(search, view, monkeypatch):
    """Gives the module, once it has been imported."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    module = search.schema.lower()

    def declare(code):
        (search.root / f"{module}.py").write_text(dedent(code))
        view.declare(f"""
            table = "S.ITEMS"
            enrich = "{module}:enrich"
            python_path = "{search.root}"
            search = ["LOUD"]
        """)
        return lambda: sys.modules[module]

    return declare


def test_the_function_is_set_up_once_and_called_only_for_what_changed(view, enrich_with):
    module = enrich_with("""
        events = []

        class enrich:
            def __init__(self):
                events.append("set up")

            def __call__(self, document):
                events.append(document["NAME"])
                return {"LOUD": document["NAME"].upper(), "SCORE": (document["ID"] - 1) / 2 or 0}
    """)
    view.apply(ITEMS=[insert(1, 1, NAME="a")])
    view.apply(ITEMS=[insert(2, 2, NAME="b"), update(3, 1, NAME="a")])
    assert module().events == ["set up", "a", "b"]
    assert view.documents()["2"] == {"LOUD": "B", "SCORE": 0.5, "search": ["B"]}
    assert view.found({"range": {"SCORE": {"gt": 0.25}}}) == ["2"]


def test_a_function_that_keeps_raising_costs_only_its_document(search, view, enrich_with, caplog):
    module = enrich_with("""
        failures = {"flaky": 2, "private": 3}

        def enrich(document):
            if failures.get(name := document["NAME"]):
                failures[name] -= 1
                raise ValueError(name)
            document["LOUD"] = name.upper()
    """)
    report = view.apply(ITEMS=[insert(1, 1, NAME="flaky"), insert(2, 2, NAME="private")])
    [letter] = search.letters()
    assert (letter["key"], len(report.dead_letters)) == ("2", 1)
    assert "enrich raised ValueError: private" in letter["reason"]
    assert "private" not in caplog.text
    assert view.found({"match_all": {}}) == ["1"]

    assert module().failures == {"flaky": 0, "private": 0}
    search.apply()
    assert (view.found({"match": {"search": "private"}}), search.letters()) == (["2"], [])


def test_a_function_that_cannot_be_set_up_makes_no_dead_letters_and_loses_nothing(
    search, view, enrich_with
):
    enrich_with("import no_such_library")
    [error] = search.try_apply(view.chunk(ITEMS=[insert(1, 1)])).errors()
    assert "No module named 'no_such_library'" in error
    assert search.letters() == []
    enrich_with("enrich = dict.copy")
    search.apply()
    assert list(view.documents()) == ["1"]


def test_a_slow_function_gets_through_its_documents_across_calls(view, workers, enrich_with):
    enrich_with("def enrich(document): pass")
    workers.announce(view.chunk(ITEMS=[insert(n, n) for n in range(1, 4)]), seconds=0)
    assert VIEWS_ERRAND in workers.queue
    assert max(report.documents for report in workers.drain(seconds=0)) == 1
    assert (len(view.documents()), view.notes()) == (3, 0)


def test_the_module_is_found_beside_the_settings(search, trailfold):
    folder = search.root / "project"
    folder.mkdir()
    (folder / "mine.py").write_text("def double(document):\n    document['ID'] *= 2\n")
    name = f"{search.index}-doubled"
    (folder / "my.toml").write_text(
        f'views.{name} = {{ table = "{search.table}", enrich = "mine.double" }}'
    )
    chunk = search.upload([insert(1, 4)]).location
    done = trailfold("apply", chunk, "--config", "project/my.toml", "--opensearch", search.url)
    assert done.returncode == 0
    assert search.documents(table=name) == {"4": {"ID": 8}}
