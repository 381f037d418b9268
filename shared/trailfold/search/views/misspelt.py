"""The names in a view that may be misspelt. None is an error, since the source may add it later."""

from collections.abc import Collection, Iterator

from trailfold.search.client import Client
from trailfold.search.pages import refresh
from trailfold.search.views.shape import Node, View, find_field
from trailfold.search.views.tables import Tables


def unseen_names(
    client: Client, view: View, tables: Tables, coming: Collection[str] = ()
) -> Iterator[str]:
    """Each as the rest of a sentence about the view. `coming` tables are known to exist."""
    for table in sorted({*view.tables} - {*tables, *coming}):
        yield f"names {table}, which has had no change yet"
    for table, rows in tables.items():
        nodes = [node for node in view.nodes.values() if node.table == table]
        if not lacking_columns(nodes, rows.index.fields):
            continue
        # A column that has only been NULL is in the rows, and not in the mapping.
        refresh(client, rows.index.path)
        hits = client.request("POST", f"/{rows.index.path}/_search", {"size": 1})["hits"]["hits"]
        for hit in hits:
            if lacking := lacking_columns(nodes, {*rows.index.fields, *hit["_source"]}):
                yield f"names {', '.join(lacking)}, which the rows of {table} lack"


def lacking_columns(nodes: list[Node], fields: Collection[str]) -> list[str]:
    named = (column for node in nodes for column in (*node.columns(), *node.searched))
    return sorted({column for column in named if find_field(column, fields) not in fields})
