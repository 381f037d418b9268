"""List, show, replay or discard dead letters."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import msgspec

from trailfold.changes.dead_letter import ALL_TARGETS, SEARCH, VIEW, WAREHOUSE, DeadLetter
from trailfold.changes.values import encode_json
from trailfold.cli import options
from trailfold.cli.operator_options import add_choice, chosen_tables, existing_settings_from
from trailfold.cli.output import Exit, advise_merge, complain, counted, print_table
from trailfold.config.patterns import matches_table
from trailfold.config.settings import Settings
from trailfold.errors import SettingsError
from trailfold.pipeline.dead_letters import Filed, discard_letter, filed_letters
from trailfold.pipeline.state import open_state
from trailfold.storage.base import Storage

_LETTERS_AT_ONCE = 500
_PARALLEL_REQUESTS = 8


def define(parser: ArgumentParser) -> None:
    actions = ("list", "show", "replay", "discard")
    parser.add_argument("action", nargs="?", choices=actions, default="list")
    parser.add_argument("ids", nargs="*", metavar="ID", help="as `list` gives it (default: all)")
    add_choice(parser, (SEARCH, WAREHOUSE, VIEW, ALL_TARGETS))
    parser.add_argument("--all", action="store_true", help="let `discard` take every letter")
    parser.add_argument("--json", action="store_true", help="list one JSON object a line")
    options.add_targets(parser)


def run(arguments: Namespace) -> Exit:
    state = open_state(settings := existing_settings_from(arguments))
    chosen = _chosen(arguments, settings, state)
    if arguments.action == "replay":
        return _replay(settings, chosen)
    if arguments.action == "discard":
        if not (arguments.ids or arguments.table or arguments.all):
            raise SettingsError("no letter is named", "Give IDs, --table or --all")
        with ThreadPoolExecutor(_PARALLEL_REQUESTS) as pool:
            list(pool.map(lambda filed: discard_letter(state, filed), chosen))
        print(f"Discarded {counted(len(chosen), 'dead letter')}.")
    elif arguments.action == "show" or arguments.json:
        for some in _read(state, chosen):
            for filed, letter in some:
                _print_json(filed, letter, state, with_values=arguments.action == "show")
    else:
        _list(state, chosen)
    return Exit.DONE


def _chosen(arguments: Namespace, settings: Settings, state: Storage) -> list[Filed]:
    tables, ids = chosen_tables(arguments, settings), set(arguments.ids)
    chosen = [
        filed
        for filed in filed_letters(state)
        if arguments.target in (None, filed.target)
        and any(matches_table(table, filed.table) for table in tables)
        and (not ids or filed.id in ids)
    ]
    if unknown := ids - {filed.id for filed in chosen}:
        raise SettingsError(
            f"there is no dead letter {min(unknown)}", "Take its ID from `trailfold dead-letters`"
        )
    return chosen


def _read(state: Storage, chosen: list[Filed]) -> Iterator[list[tuple[Filed, DeadLetter]]]:
    with ThreadPoolExecutor(_PARALLEL_REQUESTS) as pool:
        for start in range(0, len(chosen), _LETTERS_AT_ONCE):
            some = chosen[start : start + _LETTERS_AT_ONCE]
            letters = pool.map(lambda filed: filed.read(state), some)
            yield [(f, letter) for f, letter in zip(some, letters, strict=True) if letter]


def _list(state: Storage, chosen: list[Filed]) -> None:
    if not chosen:
        print("There are no dead letters.")
    for some in _read(state, chosen):
        rows = [
            (f.id, f.table, f.target, own.position or "-", own.key or "-", own.reason)
            for f, own in some
        ]
        print_table(("ID", "TABLE", "TARGET", "POSITION", "KEY", "REASON"), rows)


def _print_json(filed: Filed, letter: DeadLetter, state: Storage, *, with_values: bool) -> None:
    fields = {"id": filed.id, "location": state.location(filed.name)}
    fields |= msgspec.structs.asdict(letter)
    if with_values:
        sys.stdout.buffer.write(msgspec.json.format(encode_json(fields)) + b"\n")
    else:
        del fields["row"]
        sys.stdout.buffer.write(encode_json(fields) + b"\n")


def _replay(settings: Settings, chosen: list[Filed]) -> Exit:
    from trailfold.operating.letters import replay_letters
    from trailfold.pipeline.apply import Applier

    report = replay_letters(Applier(settings), chosen)
    print(f"Settled {report.settled:,} of {counted(len(chosen), 'dead letter')}.")
    if report.settled and any(filed.target == WAREHOUSE for filed in chosen):
        advise_merge()
    if report.unfit:
        complain(
            f"{counted(report.unfit, 'letter')} for the target `all` cannot be replayed: the "
            "chunk lacks what the row needs. Do as the reason says, then discard the letter."
        )
    for error in report.errors:
        complain(error)
    if report.errors:
        return Exit.FAILED
    return Exit.DEAD_LETTERS if report.settled < len(chosen) else Exit.DONE
