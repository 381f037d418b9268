import json
from typing import NamedTuple

import msgspec
import pytest

from trailfold.cli import options
from trailfold.cli.main import main
from trailfold.config.table import TableSettings


class Done(NamedTuple):
    status: int
    out: str
    err: str

    def lines(self, kind=None):
        lines = list(map(json.loads, self.out.splitlines()))
        return [line for line in lines if kind in (None, line.get("type"))]


@pytest.fixture
def command(monkeypatch, capsys):
    """The command line in this process, with a site's settings for its settings file."""

    def run(site, *arguments):
        def settings(_config, given):
            own = msgspec.json.decode(msgspec.json.encode(site.settings), type=type(site.settings))
            for name, table in given.get("tables", {}).items():
                own.tables.setdefault(name, TableSettings(**table))
            return own

        monkeypatch.setattr(options, "load_settings", settings)
        capsys.readouterr()
        with monkeypatch.context() as patch:
            patch.setattr("signal.signal", lambda *_: None)
            status = main(list(map(str, arguments)))
        return Done(status, *capsys.readouterr())

    return run
