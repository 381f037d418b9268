"""Show how each table stands in each target, and exit with whether all is well."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

import msgspec

from trailfold.changes.dead_letter import SEARCH, VIEW, WAREHOUSE
from trailfold.cli import options
from trailfold.cli.operator_options import add_choice, chosen_tables, existing_settings_from
from trailfold.cli.output import Exit, print_table, printable
from trailfold.config.patterns import matches_table
from trailfold.errors import SettingsError

if TYPE_CHECKING:
    from trailfold.operating.status import Line, Status

_HEADING = (
    *("TABLE", "TARGET", "POSITION", "LAG", "PENDING"),
    *("INSERTS", "UPDATES", "DELETES", "TRUNCATES", "DEAD LETTERS", "STATE"),
)


def define(parser: ArgumentParser) -> None:
    parser.add_argument(
        "paths", nargs="*", metavar="PATH", help="where to look for chunks, besides `sweep.paths`"
    )
    add_choice(parser, (SEARCH, WAREHOUSE, VIEW))
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument(
        "--max-lag",
        type=float,
        default=900,
        metavar="SECONDS",
        help="a longer lag gives exit status 4 (default: 900)",
    )
    options.add_reading(parser)
    options.add_targets(parser)


def run(arguments: Namespace) -> Exit:
    from trailfold.operating.backlog import UNKNOWN_TABLE
    from trailfold.operating.status import read_status
    from trailfold.pipeline.apply import Applier

    settings = existing_settings_from(arguments)
    tables = chosen_tables(arguments, settings)
    status = read_status(Applier(settings), arguments.paths, tables)
    for table in tables if arguments.table else ():
        if not any(matches_table(table, line.table) for line in status.lines):
            raise SettingsError(f"no table {table} has had a change", "Check its name")
    status.lines = [
        line
        for line in status.lines
        if arguments.target in (None, line.target)
        and (line.table == UNKNOWN_TABLE or any(matches_table(t, line.table) for t in tables))
    ]
    for line in status.lines:
        line.judge(arguments.max_lag)
    if arguments.json:
        print(msgspec.json.encode(status).decode())
    else:
        _print(status)
    states = {line.state for line in status.lines}
    if states & {"held", "late"}:
        return Exit.UNHEALTHY
    return Exit.DEAD_LETTERS if "dead letters" in states else Exit.DONE


def _print(status: "Status") -> None:
    print_table(_HEADING, list(map(_cells, status.lines)))
    for line in status.lines:
        for reason in line.held:
            print(printable(f"{line.table}, {line.target}: {reason}"))
    if not status.lines:
        print(
            *(f"{pause}." for pause in status.pauses), "No change has been counted yet.", sep="\n"
        )
    if not status.has_looked_for_chunks:
        print("No chunks were looked for. Give their PATH, or set `sweep.paths`.")


def _cells(line: "Line") -> list[str]:
    pending = {"chunks": line.pending_chunks, "staged": line.pending_merges}
    pending["notes"] = line.pending_notes
    counts = (line.inserts, line.updates, line.deletes, line.truncates)
    return [
        line.table,
        line.target,
        f"{line.epoch}:{line.position}" if line.position else "-",
        _duration(line.lag_seconds),
        ", ".join(f"{count:,} {what}" for what, count in pending.items() if count) or "-",
        *("-" if line.target == VIEW else f"{count:,}" for count in counts),
        f"{line.dead_letters:,}",
        line.state,
    ]


def _duration(seconds: float) -> str:
    units = (("d", 86_400), ("h", 3600), ("min", 60))
    unit, size = next((each for each in units if seconds >= 2 * each[1]), ("s", 1))
    return f"{seconds / size:,.0f} {unit}"
