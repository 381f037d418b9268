"""Watches for the one limit of the guarantee that faults are allowed to reach.

A worker creates a row that was deleted since it last looked, and fails before its check. Its chunk
would be applied again, and the row removed, had not another worker given the chunk its receipt.
"""

from collections import defaultdict
from itertools import count

from trailfold.search.tombstones import SIDE_INDEX


class LateCreations:
    def __init__(self):
        self._moments = count()
        self._readers = defaultdict(list)
        """By chunk."""
        self._looked = {}
        """By process and index, when it last read the mark."""
        self._marked = {}
        """By index, when its mark was last written."""
        self._creators = []

    def see_read(self, process, chunk):
        if process not in self._readers[chunk]:
            self._readers[chunk].append(process)

    def see_search(self, process, index, action, body):
        if index == SIDE_INDEX and b"/" in body:
            marked = body.partition(b"/")[0].rpartition(b'"')[2].decode()
            self._looked[process, marked] = moment = next(self._moments)
            if action == "_bulk":
                self._marked[marked] = moment
        elif b'{"create":' in body and self._marked.get(index, 0) > self._last_look(process, index):
            self._creators.append(process)

    def chunks(self):
        """Those to apply again."""
        failed = [process for process in self._creators if not process.has_succeeded]
        return [
            chunk
            for chunk, readers in self._readers.items()
            if readers[1:] and any(process in failed for process in readers)
        ]

    def _last_look(self, process, index):
        return self._looked.get((process, index), 0)
