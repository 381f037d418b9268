import pytest

from trailfold.formats import limits, text


@pytest.fixture
def read_by(monkeypatch):
    """Makes the readers take a file in pieces of a given size."""

    def set_size(size):
        monkeypatch.setattr(limits, "RUN_BYTES", size)
        monkeypatch.setattr(text, "_HEAD_BYTES", 200)

    return set_size
