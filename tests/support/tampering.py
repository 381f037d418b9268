"""Changes to a site's targets that go past trailfold, and the passing of time in its state."""

import os
import time

import pyarrow
from deltalake import DeltaTable, write_deltalake


def put_document(site, id_, **fields):
    """An edit keeps the document's `_trail`, as `_update` does."""
    body = {"doc": fields, "doc_as_upsert": True}
    site.request("POST", f"/{site.index}/_update/{id_}", body)


def tamper(site):
    """Row 1 is removed, row 2 gets a wrong A and B, and row 3 is copied to the key 9."""
    if site.url:
        site.request("DELETE", f"/{site.index}/_doc/1")
        put_document(site, 2, A="wrong", B="wrong")
        copy = site.request("GET", f"/{site.index}/_source/3") | {"ID": 9}
        site.request("PUT", f"/{site.index}/_doc/9", copy)
    if site.settings.warehouse.path:
        rows = {row["ID"]: row for row in site.table_rows()}
        rows[9] = rows[3] | {"ID": 9}
        rows[2] |= {"A": "wrong", "B": "wrong"}
        del rows[1]
        overwrite_table(site, list(rows.values()))


def overwrite_table(site, rows):
    schema = pyarrow.schema(DeltaTable(site.table_folder()).schema().to_arrow())
    write_deltalake(site.table_folder(), pyarrow.Table.from_pylist(rows, schema), mode="overwrite")


def age_state(site, days):
    then = time.time() - days * 86_400
    for path in (site.root / "state").rglob("*"):
        os.utime(path, (then, then))


def stage_files(site):
    return sorted(path.name for path in (site.root / "state" / "tables").rglob("*.avro"))
