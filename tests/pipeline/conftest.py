import pytest

from trailfold.formats import limits


@pytest.fixture
def short_runs(monkeypatch):
    """Makes a chunk of a few hundred changes a long one."""
    monkeypatch.setattr(limits, "RUN_BYTES", 4096)
