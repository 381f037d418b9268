"""One contract for every back end."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from io import SEEK_END, BufferedReader

import pytest

from tests.simulation.fakes.bucket import MemoryStorage, Objects
from tests.support.fn import NAMESPACE
from trailfold.config.settings import Settings
from trailfold.errors import ReplacedError, StorageError, TableError
from trailfold.pipeline import chunk
from trailfold.pipeline.chunk import find_chunks
from trailfold.storage import locations
from trailfold.storage.locations import open_storage
from trailfold.storage.object_file import ObjectFile
from trailfold.storage.shared_record import SharedRecord, Stored


@pytest.fixture(params=["folder", "s3", "oci", "memory"])
def root(request, tmp_path, monkeypatch):
    if request.param == "memory":
        open_memory = partial(MemoryStorage, Objects(time.time))
        for module in (locations, chunk):
            monkeypatch.setattr(module, "open_storage", open_memory)
        return "memory://bucket/root"
    if request.param == "s3":
        return f"s3://{request.getfixturevalue('s3_bucket')}/root"
    if request.param == "oci":
        return f"oci://{request.getfixturevalue('object_storage').new_bucket()}@{NAMESPACE}/root"
    return str(tmp_path / "root")


@pytest.fixture
def storage(root):
    return locations.open_storage(root)


@pytest.mark.parametrize("name", ["a b+c=1.json", "deep/é%20#?/x"])
@pytest.mark.parametrize("data", [b"", bytes(range(256)) * 10_000], ids=["empty", "large"])
def test_what_was_written_is_read_streamed_and_listed(storage, name, data):
    storage.write(name, data)
    assert storage.read(name).data == data
    assert b"".join(piece.data for piece in storage.stream(name)) == data
    [entry] = storage.entries("")
    assert entry[:2] == (name, len(data))
    assert abs(entry.modified - time.time()) < 600
    assert {piece.etag for piece in storage.stream(name, etag=entry.etag)} <= {entry.etag}


def test_an_object_is_a_file_that_seeks_and_never_mixes_two_versions(storage):
    data = random.Random(1).randbytes(3_500_000)
    storage.write("x", data)
    with BufferedReader(ObjectFile(storage, "x", None)) as file:
        assert file.seek(-10, SEEK_END) == len(data) - 10
        assert file.read() == data[-10:]
        for start in (5, 900_000, len(data) + 5):
            file.seek(start)
            assert file.read(100_000) == data[start : start + 100_000]
        storage.write("x", data[::-1])
        file.seek(2_500_000)
        with pytest.raises(ReplacedError):
            file.read(1)


def test_a_download_that_breaks_goes_on_from_where_it_was(storage, monkeypatch):
    data, stream = random.Random(1).randbytes(3_500_000), storage.stream

    def one_piece_only(*arguments):
        yield next(stream(*arguments))
        raise StorageError("the bucket hung up", "Ask again")

    storage.write("x", data)
    monkeypatch.setattr(storage, "stream", one_piece_only)
    with BufferedReader(ObjectFile(storage, "x", None)) as file:
        assert file.read() == data


def test_a_file_that_is_rewritten_in_place_is_not_mixed(tmp_path):
    (tmp_path / "x").write_bytes(b"a" * 3_000_000)
    with BufferedReader(ObjectFile(open_storage(str(tmp_path)), "x", None)) as file:
        (tmp_path / "x").write_bytes(b"b" * 3_000_001)
        with pytest.raises(ReplacedError):
            file.read()


def test_an_absent_object_reads_as_none_but_fails_a_stream(storage):
    storage.write("gone", b"x")
    storage.delete("gone")
    storage.delete("gone")
    assert storage.read("gone") is None
    with pytest.raises(StorageError, match="root/gone"):
        list(storage.stream("gone"))


def test_a_listing_is_sorted_whole_and_keeps_to_its_prefix(storage):
    names = [f"a/{number}" for number in range(8)]
    for name in [*reversed(names), "ab/1"]:
        storage.write(name, b"x")
    assert [entry.name for entry in storage.entries("a/")] == names
    assert list(storage.entries("none/")) == []
    assert [entry.name for entry in storage.entries("a", "a/5", page=2)] == ["a/6", "a/7", "ab/1"]


def test_a_conditional_write_loses_to_any_write_in_between(storage):
    assert storage.write_if("x", b"1", None)
    assert not storage.write_if("x", b"2", None)
    etag = storage.read("x").etag
    assert storage.write_if("x", b"3", etag)
    assert not storage.write_if("x", b"4", etag)
    assert storage.read("x").data == b"3"


def test_a_path_finds_one_chunk_or_all_under_it_but_nothing_of_ours(storage, root):
    for name in ("in/1", "in/2", "in/3.tmp", "in/pending/x", "inner"):
        storage.write(name, b"{}")
    settings = Settings(state=f"{root}/in/")

    def found(path):
        return [each.location for each in find_chunks(f"{root}/{path}", settings)]

    assert found("in") == found("in/") == [f"{root}/in/1", f"{root}/in/2"]
    assert found("in/3.tmp") == []
    assert found("in/2") == [f"{root}/in/2"]


def test_a_missing_bucket_is_an_error_and_not_an_absent_object(s3, object_storage):
    for root in ("s3://no-such-bucket", f"oci://no-such-bucket@{NAMESPACE}"):
        with pytest.raises(StorageError, match="no-such-bucket"):
            open_storage(root).read("x")


class Tally(Stored):
    seen: list[int] = []


def test_workers_that_share_a_record_lose_no_update(tmp_path):
    record = SharedRecord(open_storage(str(tmp_path)), "tally", Tally)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: record.update(lambda tally: tally.seen.append(n)), range(40)))
    assert sorted(record.read().seen) == list(range(40))


def test_a_record_of_a_later_format_is_refused(tmp_path):
    (tmp_path / "tally").write_text('{"format": 2, "seen": "anything"}')
    with pytest.raises(TableError, match="format 2"):
        SharedRecord(open_storage(str(tmp_path)), "tally", Tally).read()
