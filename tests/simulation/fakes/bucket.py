"""A bucket in memory."""

from bisect import bisect_left, insort
from hashlib import md5
from itertools import islice, takewhile

from trailfold.errors import ReplacedError, StorageError
from trailfold.storage.base import PAGE_ENTRIES, PIECE_BYTES, Entry, Piece, Versioned

SCHEME = "memory://"


class Objects:
    """Of all buckets, by location. Each method is one request."""

    def __init__(self, clock):
        self._clock = clock
        self._stored = {}
        self._locations = []

    def get(self, location):
        return self._stored[location][0] if location in self._stored else None

    def put(self, location, data):
        if location not in self._stored:
            insort(self._locations, location)
        # As on S3, the same content has the same etag again.
        self._stored[location] = Versioned(data, md5(data).hexdigest()), self._clock()

    def put_if(self, location, data, etag):
        stored = self.get(location)
        if is_as_read := (stored and stored.etag) == etag:
            self.put(location, data)
        return is_as_read

    def delete(self, location):
        if self._stored.pop(location, None):
            self._locations.remove(location)

    def page(self, prefix, after="", size=None):
        onward = self._locations[bisect_left(self._locations, max(prefix, after + "\0")) :]
        found = islice(takewhile(lambda location: location.startswith(prefix), onward), size)
        return [(location, *self._stored[location]) for location in found]


def _directly(request, *arguments):
    return request(*arguments)


class MemoryStorage:
    def __init__(self, objects, root, send=_directly):
        """`send` carries each request: it gets a method of `objects`, and its arguments."""
        self._objects = objects
        self._root = root.rstrip("/") + "/"
        self._send = send

    def location(self, name):
        return self._root + name

    def stream(self, name, start=0, etag=None):
        if (stored := self.read(name)) is None:
            raise StorageError(f"{self.location(name)} does not exist", "Check the path")
        if etag and etag != stored.etag:
            raise ReplacedError(self.location(name))
        for at in range(start, len(stored.data), PIECE_BYTES):
            yield Piece(stored.data[at : at + PIECE_BYTES], len(stored.data), stored.etag)

    def read(self, name):
        return self._send(self._objects.get, self.location(name))

    def write(self, name, data):
        self._send(self._objects.put, self.location(name), data)

    def write_if(self, name, data, etag):
        return self._send(self._objects.put_if, self.location(name), data, etag)

    def entries(self, prefix, after="", page=PAGE_ENTRIES):
        after = self.location(after)
        while True:
            found = self._send(self._objects.page, self.location(prefix), after, page)
            for location, (data, etag), modified in found:
                yield Entry(location.removeprefix(self._root), len(data), etag, modified)
            if len(found) < page:
                return
            after = found[-1][0]

    def delete(self, name):
        self._send(self._objects.delete, self.location(name))
