"""The options by which an operator chooses tables, targets and positions."""

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from trailfold.changes.dead_letter import SEARCH, WAREHOUSE
from trailfold.changes.position import LOAD_EPOCH, Position, epoch_of, parse_position
from trailfold.cli.options import settings_from
from trailfold.config.patterns import has_wildcard
from trailfold.config.settings import Settings
from trailfold.config.table import require_table_pattern
from trailfold.errors import SettingsError
from trailfold.pipeline.chunk import Chunk

if TYPE_CHECKING:
    from trailfold.operating.export import Export

POSITION = re.compile(r"(?:(\d\d?):)?(-?\d{1,60})", re.ASCII)


def add_choice(parser: ArgumentParser, targets: tuple[str, ...] = (SEARCH, WAREHOUSE)) -> None:
    parser.add_argument(
        "--table",
        action="append",
        default=[],
        type=table_pattern,
        metavar="SCHEMA.TABLE",
        help="only this table, which may have wildcards; may be repeated",
    )
    add_target(parser, targets)


def add_target(parser: ArgumentParser, targets: tuple[str, ...] = (SEARCH, WAREHOUSE)) -> None:
    parser.add_argument("--target", choices=targets, help="only this target")


def add_export(parser: ArgumentParser, *, needs_position: bool) -> None:
    parser.add_argument(
        "--position",
        required=needs_position,
        type=_position,
        metavar="[EPOCH:]POS",
        help="the last change that the export includes; 0 if it precedes them all",
    )
    parser.add_argument(
        "--null", default="", metavar="TEXT", help="how a CSV file writes NULL (default: nothing)"
    )
    parser.add_argument("--empty", action="store_true", help="let an export with no rows be used")
    parser.add_argument(
        "--whole-target",
        action="store_true",
        help="the export has the rows of every table that shares its `target`",
    )


def export_from(
    arguments: Namespace, table: str, files: Sequence[Chunk], on_read: Callable[[int], object]
) -> "Export":
    from trailfold.operating.export import Export, export_files

    options = arguments.null, on_read, arguments.empty, arguments.whole_target
    return Export(table, export_files(files), *options)


def existing_settings_from(arguments: Namespace) -> Settings:
    """For a command that would find all well in the wrong state bucket."""
    settings = settings_from(arguments)
    if "://" not in (state := settings.state or "") and not Path(state).is_dir():
        raise SettingsError(
            f"there is no state in {state}", "Give the --state, --warehouse or --config of `apply`"
        )
    return settings


def chosen_tables(arguments: Namespace, settings: Settings) -> list[str]:
    """Patterns, for the names that the tables have in the targets."""
    return [settings.in_targets(table) for table in arguments.table] or ["*"]


def chosen_targets(arguments: Namespace, targets: frozenset[str]) -> frozenset[str]:
    if arguments.target and arguments.target not in targets:
        raise SettingsError(
            f"the settings name no {arguments.target}", "Give the options of `apply`"
        )
    return frozenset({arguments.target}) if arguments.target else targets


def position_from(text: str, settings: Settings) -> Position:
    """In the wrong epoch, it would be above every change or below them all."""
    from trailfold.pipeline.state import open_state
    from trailfold.pipeline.stats import read_stats

    epoch, _, pos = text.rpartition(":")
    if epoch:
        return parse_position(pos, int(epoch))
    applied = read_stats(open_state(settings)).values()
    epochs = {source.epoch for source in (settings, *settings.sources)}
    epochs |= {epoch_of(totals.landmarks[-1]) for totals in applied}
    if len(live := sorted(epochs - {LOAD_EPOCH})) > 1:
        raise SettingsError(
            f"{pos} can be in epoch {' or '.join(map(str, live))}", f"Write it as {live[-1]}:{pos}"
        )
    return parse_position(pos, max(epochs))


def table_pattern(text: str) -> str:
    try:
        require_table_pattern(text)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None
    return text


def one_table(text: str) -> str:
    if has_wildcard(table_pattern(text)) or text.lower().endswith((".csv", ".parquet", ".gz")):
        raise ArgumentTypeError(f"{text!r} is not the name of one table, such as SHOP.ORDERS")
    return text.replace('"', "")


def _position(text: str) -> str:
    if not POSITION.fullmatch(text):
        raise ArgumentTypeError(f"{text!r} is not a `pos`, which is all digits, or EPOCH:POS")
    return text
