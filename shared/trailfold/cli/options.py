"""The options that commands share, and the settings that they amount to."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

from trailfold.changes.position import MAX_EPOCH
from trailfold.config.load import load_settings
from trailfold.config.settings import Settings
from trailfold.config.source import NullInUpdate
from trailfold.errors import SettingsError, StorageError
from trailfold.pipeline.chunk import Chunk, find_chunks

PATH_HELP = "a file, a folder, s3://BUCKET/PREFIX or oci://BUCKET@NAMESPACE/PREFIX"

_STATE_IN_WAREHOUSE = "_trailfold"
_STATE_HERE = ".trailfold"


def set_defaults(parser: ArgumentParser) -> None:
    """For the options that a command does not take."""
    parser.set_defaults(
        state=None, opensearch=None, warehouse=None, key=[], null_in_update=None, epoch=None
    )


def add_paths(parser: ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="PATH", help=PATH_HELP)


def add_reading(parser: ArgumentParser) -> None:
    add_key(parser)
    parser.add_argument(
        "--null-in-update",
        choices=get_args(NullInUpdate),
        help="what a null means in a flat format's update (default: refuse)",
    )


def add_key(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--key",
        action="append",
        default=[],
        type=_parse_key,
        metavar="SCHEMA.TABLE=COL,COL",
        help="a table's key, in place of the chunks' primary_keys; may be repeated",
    )


def add_epoch(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--epoch",
        type=_parse_epoch,
        metavar="N",
        help="0 for an initial load, 1 for the live trail (default), 2 and up for a re-created one",
    )


def add_targets(parser: ArgumentParser) -> None:
    """Both of them, the state and the settings file."""
    add_opensearch(parser)
    add_warehouse(parser)
    add_state(parser)


def add_opensearch(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--opensearch",
        metavar="URL",
        help="http[s]://[USER:PASSWORD@]HOST:PORT, or several with commas",
    )


def add_warehouse(parser: ArgumentParser) -> None:
    parser.add_argument("--warehouse", metavar="DIR", help="the folder of the Delta tables")


def add_state(parser: ArgumentParser) -> None:
    """And the settings file."""
    parser.add_argument(
        "--state",
        metavar="DIR",
        help="a folder or bucket for stage files and dead letters (default: "
        f"{_STATE_IN_WAREHOUSE} in the warehouse, or else ./{_STATE_HERE})",
    )
    add_config(parser)


def add_config(parser: ArgumentParser) -> None:
    parser.add_argument("--config", metavar="FILE", help="TOML, in a file or a bucket")


def settings_from(arguments: Namespace) -> Settings:
    options = {
        "state": arguments.state,
        "opensearch": arguments.opensearch and {"url": arguments.opensearch},
        "warehouse": arguments.warehouse and {"path": arguments.warehouse},
        "tables": {name: {"key": key} for name, key in arguments.key},
    }
    settings = load_settings(arguments.config, {k: v for k, v in options.items() if v})
    for source in (settings, *settings.sources):
        source.null_in_update = arguments.null_in_update or source.null_in_update
        source.epoch = source.epoch if arguments.epoch is None else arguments.epoch
    for name, key in arguments.key:
        # The option also outranks an entry that has the name in another letter case.
        for entry, table in settings.tables.items():
            table.key = key if entry.lower() == name.lower() else table.key
    if not settings.state:
        warehouse = settings.warehouse.path
        settings.state = str(Path(warehouse, _STATE_IN_WAREHOUSE)) if warehouse else _STATE_HERE
    return settings


def warehouse_settings_from(arguments: Namespace) -> Settings:
    settings = settings_from(arguments)
    if not settings.warehouse.wants_stage():
        raise SettingsError("there is no warehouse", "Pass --warehouse, or set warehouse.path")
    return settings


def chunks_from(paths: Sequence[str], settings: Settings) -> list[Chunk]:
    chunks = [chunk for path in paths for chunk in find_chunks(path, settings)]
    if not chunks:
        raise StorageError(
            f"{', '.join(paths)}: no chunks", "Check the path. Names that end in .tmp are skipped"
        )
    return chunks


def _parse_epoch(text: str) -> int:
    if not text.isdecimal() or int(text) > MAX_EPOCH:
        raise ArgumentTypeError(f"{text!r} is not a number from 0 to {MAX_EPOCH}")
    return int(text)


def _parse_key(text: str) -> tuple[str, tuple[str, ...]]:
    table, _, listed = text.partition("=")
    columns = tuple(column.strip() for column in listed.split(","))
    if not table.strip() or not all(columns):
        raise ArgumentTypeError(f"{text!r} is not SCHEMA.TABLE=COL,COL")
    return table.strip(), columns
