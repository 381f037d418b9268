"""What an index that others have filled must be like, before trailfold first writes it."""

from trailfold.changes.batch import Batch
from trailfold.search.client import Client
from trailfold.search.index import Index
from trailfold.search.pages import Pager, refresh


def take_over(client: Client, index: Index, batch: Batch) -> bool:  # noqa: ARG001
    """Whether it has documents."""
    refresh(client, index.path)
    return Pager(client).count(index.path) > 0
