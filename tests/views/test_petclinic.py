"""The example, through the command line."""

import json
import random

import pytest

from tests.support.places import PROJECT, SHARED
from tests.support.records import record
from trailfold.local.file_writer import json_chunk

SAMPLE = SHARED / "samples" / "petclinic.json"


@pytest.mark.skipif(not SAMPLE.exists(), reason="the sample is absent")
def test_springs_rows_give_the_published_answers(search, trailfold):
    sample = json.loads(SAMPLE.read_text())
    rows = [(table, row) for table, own in sample["tables"].items() for row in own]
    log = [
        record("I", pos, after=row, table=f"petclinic.{table}", primary_keys=None)
        for pos, (table, row) in enumerate(rows, 1)
    ]
    random.Random(1).shuffle(log)
    settings = PROJECT / "examples" / "petclinic" / "trailfold.toml"
    for half in (log[::2], log[1::2]):
        chunk = search.upload(json_chunk(half))
        done = trailfold("apply", chunk.location, "--config", settings, "--opensearch", search.url)
        assert (done.returncode, done.stderr) == (0, "")

    def owners(query):
        return sorted(map(int, search.documents(query, "petclinic-index")))

    for text, ids in sample["expected"]["owner_ids_by_query"].items():
        assert owners({"match": {"search": text}}) == ids
    assert owners({"query_string": {"query": "geo*", "default_field": "search"}}) == [1, 5]
    assert owners({"match": {"pets.visits.keywords": "rabies"}}) == [6]
    jean = search.documents(table="petclinic-index")["6"]
    assert (jean["id"], jean["first_name"], jean["last_name"]) == (6, "Jean", "Coleman")
    assert [pet["name"] for pet in jean["pets"]] == ["Samantha", "Max"]
    assert jean["pets"][0]["visits"][0]["keywords"] == ["rabies shot"]
