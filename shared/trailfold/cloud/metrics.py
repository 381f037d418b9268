"""What the functions tell their platform's monitoring. Both clouds get the same names."""

import time
from typing import TYPE_CHECKING, TypeAlias

from trailfold.pipeline.report import ApplyReport

if TYPE_CHECKING:
    from trailfold.pipeline.merge import MergeReport
    from trailfold.pipeline.sweep import SweepReport

NAMESPACE = "trailfold"
DIMENSION = "pipeline"

Metrics: TypeAlias = dict[str, float]


def apply_metrics(report: ApplyReport) -> Metrics:
    metrics: Metrics = {
        "ChangesRead": report.changes,
        "ChangesWritten": report.written,
        "ChangesFolded": report.folded,
        "DeadLetters": len(report.dead_letters),
        "Heartbeats": report.heartbeats,
        "ChunksFailed": len(report.failures),
    }
    if report.documents:
        metrics["ViewDocuments"] = report.documents
    if report.lag_seconds is not None:
        metrics["LagSeconds"] = round(report.lag_seconds, 3)
    if report.newest_commit is not None:
        # An age, and not a count: catching up on old chunks is no sign that the source lives.
        metrics["SourceAgeSeconds"] = round(max(time.time() - report.newest_commit, 0), 3)
    return metrics


def sweep_metrics(report: "SweepReport") -> Metrics:
    return {
        "ChunksSwept": report.sent,
        "ChunksWaiting": report.waiting,
        "LongestWaitSeconds": round(report.longest_wait, 3),
        "ChunksFailing": len(report.failing),
    }


def merge_metrics(report: "MergeReport") -> Metrics:
    return {
        "WarehouseLagSeconds": round(report.lag_seconds, 3),
        "SecondsSinceMerge": round(report.seconds_since_merge, 3),
    }
