"""All checks, in the order in which a change meets what they check."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from trailfold.changes.batch import Batch
from trailfold.cloud.hand_off import open_hand_off
from trailfold.config.patterns import has_wildcard, renamed_table
from trailfold.config.settings import Settings
from trailfold.doctor.cluster import check_cluster
from trailfold.doctor.finding import Finding, attempt, fault
from trailfold.doctor.samples import check_chunks
from trailfold.doctor.state import check_state
from trailfold.doctor.warehouse import check_warehouse
from trailfold.errors import TrailfoldError, needing_extra
from trailfold.pipeline.apply import require_a_target
from trailfold.pipeline.errands import Errand
from trailfold.search.views.shape import View, declared_views


def examine(
    load: Callable[[], Settings], paths: Sequence[str] = (), *, only_warehouse: bool = False
) -> Iterator[Finding]:
    try:
        require_a_target(settings := load())
        views = declared_views(settings)
    except TrailfoldError as error:
        yield fault("settings", error)
        return
    yield Finding("ok", "settings", "they are valid")
    if not only_warehouse:
        yield from _check_all(settings, views, paths)
    elif settings.warehouse.wants_stage():
        yield from check_warehouse(settings, _named_tables(settings))


def _check_all(
    settings: Settings, views: Sequence[View], paths: Sequence[str]
) -> Iterator[Finding]:
    batches: list[Batch] = []
    for path in dict.fromkeys([*paths, *(f"{at.rstrip('/')}/" for at in settings.sweep.paths)]):
        yield from check_chunks(path, settings, batches)
    tables = _named_tables(settings) | {batch.table for batch in batches}
    if not tables:
        text = "no sample holds a selected table, and the settings name none, so none was checked."
        yield Finding("note", "tables", text)
    if not settings.sweep.paths:
        text = "`sweep.paths` is not set, so a timer cannot find chunks whose event was lost."
        yield Finding("FAIL" if settings.functions.hand_off else "note", "chunks", text)
    yield from check_state(settings)
    if settings.opensearch.url:
        yield from check_cluster(settings.opensearch, tables, views, batches)
    if settings.warehouse.wants_stage():
        yield from check_warehouse(settings, tables)
    if settings.functions.hand_off:
        yield attempt("hand-off", partial(_try_hand_off, settings))
    if settings.functions.metrics_compartment:
        yield attempt("metrics", partial(_try_metrics, settings))


def _named_tables(settings: Settings) -> set[str]:
    viewed = (part.table for view in settings.views.values() for part in view.parts())
    named = (name.replace('"', "") for name in (*settings.tables, *settings.include, *viewed))
    spelt = {name for name in named if "." in name and not has_wildcard(name)}
    targets = ((name, settings.table(name).target) for name in spelt if settings.selects(name))
    return {renamed_table(target, name) if target else name for name, target in targets}


def _try_hand_off(settings: Settings) -> str:
    if hand_off := open_hand_off(settings):
        hand_off(Errand.of([]))
    return f"{settings.functions.hand_off} took an empty errand"


def _try_metrics(settings: Settings) -> str:
    with needing_extra("oci"):
        from trailfold.cloud.oci_monitoring import post_metrics
    post_metrics(settings.functions, {"DoctorRuns": 1})
    return "OCI Monitoring took one"
