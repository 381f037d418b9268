"""The limit that the simulation watches for is real, and its remedy works, on a real OpenSearch."""

import pytest

from tests.support.records import delete, insert
from trailfold.pipeline.apply import Applier, Terms
from trailfold.search.nodes import Nodes


class Killed(BaseException):
    pass


def test_a_dying_twin_can_bring_a_row_back_until_its_chunk_is_applied_again(search, monkeypatch):
    inserted, deleted = search.upload([insert(1, 1, A=1)]), search.upload([delete(2, 1)])
    send = Nodes.send

    def call(chunk):
        return Applier(search.settings).apply([chunk], Terms(resume=True))

    def overtaken_and_killed(nodes, method, path, body):
        if not path.startswith(f"/{search.index}/_bulk"):
            return send(nodes, method, path, body)
        monkeypatch.setattr(Nodes, "send", send)
        call(inserted)
        call(deleted)
        send(nodes, method, path, body)
        raise Killed

    monkeypatch.setattr(Nodes, "send", overtaken_and_killed)
    with pytest.raises(Killed):
        call(inserted)
    assert call(inserted).repeats == 1
    search.assert_holds({"ID": 1, "A": 1})

    search.apply(inserted)
    search.assert_holds()
