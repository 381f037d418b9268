"""The apply job: decode chunks, fold them, and write each batch to every target."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from trailfold.config.settings import Settings
from trailfold.errors import SettingsError
from trailfold.pipeline.chunk import Chunk
from trailfold.pipeline.job import Job, Terms
from trailfold.pipeline.receipts import Receipts
from trailfold.pipeline.report import ApplyReport
from trailfold.pipeline.rounds import Round, Target
from trailfold.pipeline.selection import Selection
from trailfold.pipeline.state import open_state

if TYPE_CHECKING:
    from trailfold.pipeline.views import Views


class Applier:
    """Holds connections, and nothing else between calls: a function keeps one while it is warm."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.state = open_state(settings)
        require_a_target(settings)
        self.targets: list[Target] = []
        self.views: Views | None = None
        if settings.opensearch.url:
            self._open_search()
        if settings.warehouse.wants_stage():
            self._open_stage()
        selection = Selection(settings, {target.name: target.address for target in self.targets})
        self.receipts = Receipts(self.state, settings, selection)

    def apply(self, chunks: Iterable[Chunk], terms: Terms | None = None) -> ApplyReport:
        return Job(self, list(chunks), terms or Terms()).run()

    def write(self, rounds: Iterable[Round], terms: Terms | None = None) -> ApplyReport:
        """Rows that come from no chunk. It stops at the first failure."""
        return Job(self, [], terms or Terms()).write(rounds)

    def _open_search(self) -> None:
        from trailfold.search.client import Client
        from trailfold.search.target import SearchTarget

        client = Client(self.settings.opensearch)
        self.targets.append(SearchTarget(client))
        if self.settings.views:
            from trailfold.pipeline.views import Views

            self.views = Views(self.settings, client, self.state)

    def _open_stage(self) -> None:
        from trailfold.warehouse.buckets import open_external_stage
        from trailfold.warehouse.target import StageTarget

        self.targets.append(StageTarget(self.state, open_external_stage(self.settings)))


def require_a_target(settings: Settings) -> None:
    if not (settings.opensearch.url or settings.warehouse.wants_stage()):
        raise SettingsError(
            "there is no target",
            "Pass --opensearch or --warehouse, or set opensearch.url or warehouse.path",
        )
