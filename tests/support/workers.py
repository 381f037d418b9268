"""The functions' work in one process, with a list for a queue and a clock that can be moved."""

import time
from collections import deque

from trailfold.config.functions import SweepSettings
from trailfold.pipeline.apply import Applier
from trailfold.pipeline.deadline import Deadline
from trailfold.pipeline.sweep import Sweep
from trailfold.pipeline.worker import work_for_sweep, work_on, work_on_views


class Workers:
    def __init__(self, site, monkeypatch):
        self.site = site
        self.queue = deque()
        self._ahead, now = 0, time.time
        monkeypatch.setattr(time, "time", lambda: now() + self._ahead)
        site.settings.sweep = SweepSettings(paths=(str(site.root / "bucket"),), grace_seconds=0)

    def wait(self, seconds):
        self._ahead += seconds

    def announce(self, *chunks, seconds=300):
        applier = Applier(self.site.settings)
        return work_on(list(chunks), applier, Deadline(seconds), self.queue.append)

    def run(self, errand, seconds=300):
        if errand.views:
            return work_on_views(Applier(self.site.settings), Deadline(seconds), self.queue.append)
        if not errand.id:
            return self.announce(*errand.chunks(), seconds=seconds)
        applier = Applier(self.site.settings)
        return work_for_sweep(errand, applier, Deadline(seconds), self.queue.append)

    def drain(self, seconds=300):
        reports = []
        while self.queue:
            reports.append(self.run(self.queue.popleft(), seconds))
        return reports

    def tick(self):
        report = Sweep(Applier(self.site.settings), Deadline(300), self.queue.append).run()
        assert not report.errors
        return report

    def settle(self):
        """Ticks until one finds nothing to do. Gives how many chunks were sent."""
        sent = 0
        for _ in range(50):
            report = self.tick()
            self.drain()
            sent += report.sent
            if not report.waiting:
                return sent
        raise AssertionError("the sweep does not come to rest")

    def receipts(self):
        return sorted(p.name for p in (self.site.root / "state/receipts").rglob("*") if p.is_file())
