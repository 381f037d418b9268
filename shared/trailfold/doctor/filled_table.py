"""A warehouse table that is to be taken over, checked by the merge's own conversions."""

from collections.abc import Iterator, Sequence
from itertools import islice

from trailfold.changes.batch import Batch
from trailfold.changes.position import LOAD_EPOCH, Position, epoch_of, floor_of
from trailfold.config.settings import Settings
from trailfold.doctor.filled_index import nothing_there
from trailfold.doctor.finding import Finding, fault
from trailfold.errors import OutageError, TableError, TrailfoldError
from trailfold.pipeline.state import open_state
from trailfold.warehouse.engines.base import Engine
from trailfold.warehouse.engines.opening import open_engine
from trailfold.warehouse.ledger import Ledger, ledger_record
from trailfold.warehouse.names import target_name
from trailfold.warehouse.plan import Described, Plan, Seal
from trailfold.warehouse.reshape import Reshape
from trailfold.warehouse.schema import Schema, schema_record
from trailfold.warehouse.sql import probes
from trailfold.warehouse.sql.conversions import CheckedCast
from trailfold.warehouse.sql.merge import OTHER_SPELLING, RESPELL, MergeColumn
from trailfold.warehouse.stage_file import listed_stage

_PROBED_KEYS = 100
_PROBED_VALUES = 10
_LONGEST_PROBE = 5000


def check_tables(
    settings: Settings, batches: Sequence[Batch], start: Position
) -> Iterator[Finding]:
    with open_engine(settings, open_state(settings)) as engine:
        for batch in batches:
            table = _FilledTable(settings, engine, batch)
            try:
                yield from table.check(start)
            except TrailfoldError as error:
                yield fault(table.subject, error)
                if isinstance(error, OutageError):
                    return


class _FilledTable:
    def __init__(self, settings: Settings, engine: Engine, batch: Batch) -> None:
        zones = settings.time_zones()
        self._zone = min(zones) if len(zones) == 1 else None
        self._engine = engine
        self._sql = engine.dialect
        self._state = engine.setting.state
        self._batch = batch
        self._target = target_name(batch.table)
        self.subject = f"the table {self._target}"

    def check(self, start: Position) -> Iterator[Finding]:
        self._name = self._sql.table_name(self._batch.table)
        described = self._engine.describe_now(self._name)
        if described.columns is None:
            yield nothing_there(self.subject, "table")
            return
        ledger = ledger_record(self._state, self._target).read()
        self._require_no_past(described, ledger, start)
        if not self._batch.key:
            return
        schema, texts = self._admit()
        plan = Plan(id="", table=self._name, expires=0, expects=described)
        is_own = ledger.created_here and bool(described.seal)
        seal = Seal(ledger="", merges=0)
        shaped = Reshape(self._sql, plan, zone=self._zone, seal=seal, may_retype=is_own).to(schema)
        held = {n: column for n, column in shaped.items() if column.name in described.columns}
        self._require_fit(held, texts, described.columns)
        if added := [column.name for n, column in shaped.items() if n not in held]:
            text = f"it lacks {', '.join(added)}, which will be added. Or `rename` or `drop` them."
            yield Finding("note", self.subject, text)
        if self._batch.is_log:
            yield Finding("ok", self.subject, "the sampled values fit")
            return
        keys = {n: column for n, column in held.items() if column.staged.is_key}
        rows = self._require_distinct(list(keys.values()))
        yield from self._look_for_updated(keys, texts)
        text = f"each of its {rows:,} rows has a key of its own, and the sampled values fit"
        yield Finding("ok", self.subject, text)

    def _require_no_past(self, described: Described, ledger: Ledger, start: Position) -> None:
        if described.seal and Seal.parse(described.seal).ledger != ledger.id:
            raise TableError(
                "it has the seal of another state bucket, so a merge would be refused",
                "Remove the seal if that pipeline has stopped (docs/cutover.md)",
            )
        files = (file for file, _ in listed_stage(self._state, self._target))
        oldest = next((file.first for file in files if epoch_of(file.first) != LOAD_EPOCH), None)
        if start and oldest and oldest < floor_of(start):
            raise TableError(
                "the state holds its stage files from before start_position, which a replay "
                "would put over what Replicat has written since",
                "Name a new `state`, and remove the table's seal (docs/cutover.md)",
            )

    def _admit(self) -> tuple[Schema, list[dict[str, str]]]:
        """The schema that staging would leave, and its text by column and key."""
        batch = self._batch
        schema = schema_record(self._state, self._target).read()
        batch.claim(schema, self.subject)
        schema.is_log = batch.is_log
        schema.add_columns(batch.columns)
        images = batch.key_images()
        texts = []
        for column in schema.columns:
            name = column.source
            values = {k: v for k, image in images.items() if (v := image.get(name)) is not None}
            admitted = column.admit(values, batch.declared_type(name), batch.types.get(name))
            texts.append(admitted.literals)
        return schema, texts

    def _require_fit(
        self, held: dict[int, MergeColumn], texts: list[dict[str, str]], types: dict[str, str]
    ) -> None:
        tried = [
            (column.name, column.convert, _telling(list(texts[n].values())))
            for n, column in held.items()
            if isinstance(column.convert, CheckedCast) and texts[n]
        ]
        if not tried:
            return
        counts = self._ask(probes.misfits(self._sql, [(cast, some) for _, cast, some in tried]))
        names = [name for (name, *_), count in zip(tried, counts, strict=True) if count]
        if names:
            raise TableError(
                f"sampled values do not fit {', '.join(f'{n} ({types[n]})' for n in names)}, so "
                "the merge would hold the table",
                "Change these columns to types that take them",
            )

    def _require_distinct(self, keys: list[MergeColumn]) -> int:
        rows, shared = self._ask(probes.shared_keys(self._sql, self._name, keys))
        if shared:
            raise TableError(
                f"{shared:,} of its {rows:,} rows share their key "
                f"({', '.join(column.name for column in keys)}) with another, and a change would "
                "reach them all",
                "Correct the table's `key`, or remove the duplicates",
            )
        return rows

    def _look_for_updated(
        self, keys: dict[int, MergeColumn], texts: list[dict[str, str]]
    ) -> Iterator[Finding]:
        """A row that was updated, and not inserted, should be there already."""
        old = (key for key, row in self._batch.rows.items() if not row.floor)
        wanted = list(islice((k for k in old if all(k in texts[n] for n in keys)), _PROBED_KEYS))
        if not wanted:
            text = "no sampled change updates an older row, so its keys' spelling is not checked."
            yield Finding("note", self.subject, text)
            return
        sought = [(column, [texts[n][key] for key in wanted]) for n, column in keys.items()]
        exactly, loosely = self._ask(probes.found_keys(self._sql, self._name, sought))
        of_wanted = f"of {len(wanted)} sampled keys of updated rows"
        if loosely > exactly:
            raise TableError(f"it holds {loosely - exactly} {of_wanted} {OTHER_SPELLING}", RESPELL)
        if exactly < len(wanted):
            yield Finding(
                "note",
                self.subject,
                f"it lacks {len(wanted) - exactly} {of_wanted}. Unless Replicat has yet to insert "
                "them or has deleted them, rows would double: check `time_zone` and `types`.",
            )

    def _ask(self, probe: probes.Probe) -> list[int]:
        [row] = self._engine.select(self._name, probe.counts, probe.source)
        return [int(text or 0) for text in row]


def _telling(texts: list[str]) -> list[str]:
    """The first few and the longest. A statement has room for only so much."""
    distinct = list(dict.fromkeys(text for text in texts if len(text) <= _LONGEST_PROBE))
    return [*distinct[:_PROBED_VALUES], *sorted(distinct, key=len)[-_PROBED_VALUES:]]
