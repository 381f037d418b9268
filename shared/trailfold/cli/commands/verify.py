"""Compare each target with the folded chunks, or with an export, and list the rows that differ."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from trailfold.changes.dead_letter import SEARCH, VIEW, WAREHOUSE
from trailfold.changes.values import encode_json
from trailfold.cli import operator_options, options
from trailfold.cli.operator_options import chosen_tables, chosen_targets, position_from
from trailfold.cli.options import chunks_from, settings_from
from trailfold.cli.output import Exit, complain, counted, printable
from trailfold.cli.progress import progress, reading_progress
from trailfold.errors import SettingsError

if TYPE_CHECKING:
    from trailfold.operating.folded import Folded
    from trailfold.operating.spill import Spill
    from trailfold.operating.verify.differences import Difference
    from trailfold.operating.verify.run import Outcome
    from trailfold.pipeline.apply import Applier


def define(parser: ArgumentParser) -> None:
    options.add_paths(parser)
    parser.add_argument("--repair", action="store_true", help="mend what differs")
    parser.add_argument(
        "--export",
        type=operator_options.one_table,
        metavar="SCHEMA.TABLE",
        help="the paths are a CSV or Parquet export of this table, and not chunks",
    )
    operator_options.add_export(parser, needs_position=False)
    operator_options.add_choice(parser, (SEARCH, WAREHOUSE, VIEW))
    parser.add_argument(
        "--limit",
        type=int,
        default=100,
        metavar="N",
        help="list at most this many rows of each kind, table and target (default: 100; 0: all)",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object a line")
    options.add_reading(parser)
    options.add_epoch(parser)
    options.add_targets(parser)


def run(arguments: Namespace) -> Exit:
    from trailfold.operating.spill import spilling
    from trailfold.operating.verify.differences import Verdict
    from trailfold.operating.verify.run import Observer, Verification
    from trailfold.pipeline.apply import Applier

    applier = Applier(settings_from(arguments))
    offered = applier.receipts.targets | ({VIEW} if applier.views else set())
    targets = chosen_targets(arguments, offered)
    printer, outcomes, rows = _Printer(arguments), [], 0
    with spilling() as spill, progress("verify", " rows") as show:

        def on_rows(more: int) -> None:
            nonlocal rows
            show(rows := rows + more, 0)

        tables = _fold(arguments, applier, spill)
        for folded in tables:
            printer.doubts(folded)
        observer = Observer(printer.difference, on_rows)
        verification = Verification(applier, spill, observer, repairs=arguments.repair)
        for outcome in verification.run(tables, targets):
            printer.outcome(outcome)
            outcomes.append(outcome)
    if any(outcome.errors for outcome in outcomes):
        return Exit.FAILED
    if any(outcome.faults for outcome in outcomes):
        return Exit.UNHEALTHY
    found = {verdict for outcome in outcomes for verdict in outcome.found}
    if Verdict.DEAD_LETTER in found:
        return Exit.DEAD_LETTERS
    return Exit.UNDECIDED if found else Exit.DONE


def _fold(arguments: Namespace, applier: "Applier", spill: "Spill") -> "list[Folded]":
    from trailfold.operating.verify.sources import from_chunks, from_export
    from trailfold.pipeline.stats import read_stats

    settings = applier.settings
    # Before the listing, which then has every chunk that these tell of.
    stats = read_stats(applier.state)
    files = chunks_from(arguments.paths, settings)
    with reading_progress("fold", files) as on_read:
        if not arguments.export:
            if arguments.position:
                raise SettingsError("--position is that of an export", "Name it with --export")
            tables = chosen_tables(arguments, settings)
            return from_chunks(applier, files, tables, stats, spill, on_read)
        if arguments.repair and not arguments.position:
            raise SettingsError(
                "a repair from an export could undo changes that followed it",
                "Say with --position when it was taken",
            )
        export = operator_options.export_from(arguments, arguments.export, files, on_read)
        as_of = arguments.position and position_from(arguments.position, settings)
        return [from_export(applier, export, as_of, stats, spill, is_for_repair=arguments.repair)]


class _Printer:
    def __init__(self, arguments: Namespace) -> None:
        self._is_json = arguments.json
        self._limit = arguments.limit

    def doubts(self, folded: "Folded") -> None:
        if doubts := folded.doubts():
            what = "the export is" if folded.is_export else "the chunks are"
            text = f"{folded.table.name}: {what} not the whole history: {'; '.join(doubts)}."
            self._print(text, type="history", table=folded.table.name, doubts=doubts)

    def difference(self, outcome: "Outcome", found: "Difference") -> None:
        is_listed = self._is_json or found.verdict != "undecided"
        if is_listed and not 0 < self._limit < outcome.found[found.verdict]:
            columns = f" ({', '.join(found.columns)})" if found.columns else ""
            self._print(
                f"{outcome.target} {outcome.name}: {_spelt(found.verdict)} {found.key}{columns}",
                type="row",
                target=outcome.target,
                table=outcome.name,
                verdict=found.verdict,
                key=found.key,
                columns=found.columns,
            )

    def outcome(self, outcome: "Outcome") -> None:
        subject, found = f"{outcome.target} {outcome.name}", dict(outcome.found)
        for error in outcome.errors:
            complain(f"{subject}: {error}")
        parts = [f"{counted(outcome.compared, 'row')} compared"]
        parts += [f"{outcome.repaired:,} repaired"] if outcome.repaired else []
        parts += [f"{n:,} {_spelt(verdict)}" for verdict, n in sorted(found.items())]
        parts += [] if found or outcome.errors else ["all equal"]
        notes = "".join(f" Note: {note}." for note in outcome.notes)
        self._print(
            f"{subject}: {', '.join(parts)}.{notes}",
            type="summary",
            target=outcome.target,
            table=outcome.name,
            compared=outcome.compared,
            repaired=outcome.repaired,
            found=found,
            notes=outcome.notes,
            errors=outcome.errors,
        )

    def _print(self, text: str, **fields: object) -> None:
        print(encode_json(fields).decode() if self._is_json else printable(text))


def _spelt(verdict: str) -> str:
    return "with a dead letter" if verdict == "dead_letter" else verdict
