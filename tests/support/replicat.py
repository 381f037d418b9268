"""A stand-in for Replicat, which does what its handlers' manuals say."""

import json
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import Request, urlopen

import pyarrow
from deltalake import DeltaTable, write_deltalake

_SCHEMA = pyarrow.schema(
    [("ID", pyarrow.int64()), ("A", pyarrow.string()), ("B", pyarrow.string())]
)


def fill(site, documents, index=None, **definition):
    """By id, or a list for the server to make ids. `_routing` in a document routes it."""
    index = index or site.index
    site.request("PUT", f"/{index}", definition)
    pairs = documents.items() if isinstance(documents, dict) else [(None, d) for d in documents]
    lines = []
    for id_, document in pairs:
        address = {"_id": id_, "routing": document.pop("_routing", None)}
        lines += [{"index": {name: v for name, v in address.items() if v}}, document]
    data = "".join(f"{json.dumps(line)}\n" for line in lines).encode()
    request = Request(f"{site.url}/{index}/_bulk", data, {"Content-Type": "application/json"})
    with urlopen(request) as reply:
        assert not json.load(reply)["errors"]


class Replicat:
    """For the table ITEMS of a site with both targets, whose columns are ID, A and B."""

    def __init__(self, site):
        self._site = site

    def apply(self, records):
        """Gives its checkpoint: the position of the next record to read."""
        site = self._site
        has_table = DeltaTable.is_deltatable(str(site.table_folder()))
        rows = {row["ID"]: row for row in site.table_rows()} if has_table else {}
        for record in records:
            before, after = record["before"] or {}, record["after"] or {}
            key = (after or before)["ID"]
            if record["op_type"] == "I":
                rows[key] = after
                self._send("PUT", "_doc", key, after)
            elif record["op_type"] == "U":
                rows[key] = rows.get(key, {}) | after
                self._send("POST", "_update", key, {"doc": after, "doc_as_upsert": True})
            else:
                rows.pop(key, None)
                self._delete(key)
        table = pyarrow.Table.from_pylist(list(rows.values()), _SCHEMA)
        write_deltalake(site.table_folder(), table, mode="overwrite")
        return int(records[-1]["pos"]) + 1

    def _delete(self, key):
        try:
            self._send("DELETE", "_doc", key)
        except HTTPError as error:
            error.close()
            if error.code != 404:
                raise

    def _send(self, method, action, key, body=None):
        self._site.request(method, f"/{self._site.index}/{action}/{quote(str(key))}", body)
