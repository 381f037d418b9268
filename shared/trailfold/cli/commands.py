"""The commands. Each imports its job when it runs, so that none waits for another's libraries."""

import sys
from argparse import Namespace
from collections.abc import Callable
from enum import IntEnum

from trailfold.changes.change import Change
from trailfold.changes.position import pos_of
from trailfold.changes.values import encode_json
from trailfold.cli.arguments import settings_from
from trailfold.cli.progress import progress
from trailfold.config.patterns import matches_table
from trailfold.config.settings import Settings
from trailfold.errors import SettingsError, StorageError, TrailfoldError
from trailfold.pipeline.chunk import Chunk, find_chunks
from trailfold.pipeline.report import ApplyReport
from trailfold.storage.layout import DEAD_LETTERS

_WHY_SKIPPED = "heartbeats, of tables that are not selected, or before start_position"


class Exit(IntEnum):
    DONE = 0
    FAILED = 1
    DEAD_LETTERS = 3


def complain(message: str) -> None:
    print(f"trailfold: {message}", file=sys.stderr)


def demo(_: Namespace) -> Exit:
    from trailfold.local.demo import run_demo

    return Exit.DONE if run_demo() else Exit.FAILED


def inspect(arguments: Namespace) -> Exit:
    settings = settings_from(arguments)
    status = Exit.DONE
    for chunk in _chunks(arguments, settings):
        try:
            for block in chunk.blocks(settings):
                sys.stdout.buffer.write(b"".join(map(_describe, block.changes)))
        except TrailfoldError as error:
            complain(str(error))
            status = Exit.FAILED
    return status


def apply(arguments: Namespace) -> Exit:
    from trailfold.pipeline.apply import Applier, Terms

    settings = settings_from(arguments)
    applier = Applier(settings)
    chunks = _chunks(arguments, settings)
    total, read = sum(chunk.size for chunk in chunks), 0
    with progress("apply", "B") as show, progress("views", " pieces") as show_views:

        def on_read(size: int) -> None:
            nonlocal read
            read += size
            show(read, total)

        terms = Terms(resume=arguments.resume, on_read=on_read, on_views=show_views)
        report = applier.apply(chunks, terms)

    for error in report.errors():
        complain(error)
    for name, _ in arguments.key:
        if not any(matches_table(name, table) for table in report.tables):
            complain(f"--key names {name}, and no change that was read is of that table")
    _summarise(report, settings)
    if report.dead_letters:
        complain(
            f"{_count(len(report.dead_letters), 'dead letter')} in "
            f"{applier.state.location(DEAD_LETTERS)}: each names its row and its reason. "
            f"The first is {applier.state.location(min(report.dead_letters))}"
        )
    if report.errors():
        return Exit.FAILED
    return Exit.DEAD_LETTERS if report.dead_letters else Exit.DONE


def merge(arguments: Namespace) -> Exit:
    from trailfold.pipeline.merge_commands import merge_all

    settings = _warehouse_settings(arguments)
    if arguments.dry_run:
        return _print_plans(settings)
    with progress("merge", " tables") as show:
        report = merge_all(
            settings, show, lambda tables: complain(f"waiting for the merge of {', '.join(tables)}")
        )
    for table, files in report.merged.items():
        print(f"Merged {_count(files, 'stage file')} into {table}.")
    for error in report.errors:
        complain(error)
    if not report.merged and not report.errors:
        print(f"Nothing awaits a merge in {settings.state}.")
    return Exit.FAILED if report.errors else Exit.DONE


def install_runner(arguments: Namespace) -> Exit:
    from trailfold.pipeline import merge_commands

    print(f"Installed {merge_commands.install_runner(_warehouse_settings(arguments))}.")
    return Exit.DONE


def drop_stage_tables(arguments: Namespace) -> Exit:
    from trailfold.pipeline import merge_commands

    dropped = merge_commands.drop_stage_tables(_warehouse_settings(arguments))
    print(*(f"Dropped {table}." for table in dropped) if dropped else ["There are none."], sep="\n")
    return Exit.DONE


def doctor(arguments: Namespace) -> Exit:
    from trailfold.doctor.checks import examine

    status = Exit.DONE
    for finding in examine(lambda: settings_from(arguments), arguments.paths):
        print(finding, flush=True)
        status = Exit.FAILED if finding.is_fault else status
    return status


def import_(arguments: Namespace) -> Exit:
    from trailfold.replicat.translate import translate

    translation = translate(arguments.files)
    for message in translation.messages():
        complain(message)
    if translation.refusals:
        return Exit.FAILED
    sys.stdout.buffer.write(translation.toml().encode())
    return Exit.DONE


COMMANDS: dict[str, Callable[[Namespace], Exit]] = {
    command.__name__.rstrip("_").replace("_", "-"): command
    for command in (demo, inspect, apply, merge, install_runner, drop_stage_tables, doctor, import_)
}


def _summarise(report: ApplyReport, settings: Settings) -> None:
    finished = report.chunks - len(report.failures)
    changes, offered = _count(report.changes, "change"), _count(report.chunks, "chunk")
    print(f"Read {changes}. Applied {finished:,} of {offered}.")
    if report.documents:
        print(f"Brought {_count(report.documents, 'document')} of the views up to date.")
    if report.repeats:
        print(f"{_count(report.repeats, 'chunk')} had been applied before.")
    if report.skipped:
        print(f"Skipped {_count(report.skipped, 'change')}: {_WHY_SKIPPED}.")
    if settings.warehouse.wants_stage() and finished:
        print("Run `trailfold merge` to bring the warehouse up to date.")


def _warehouse_settings(arguments: Namespace) -> Settings:
    settings = settings_from(arguments)
    if not settings.warehouse.wants_stage():
        raise SettingsError("there is no warehouse", "Pass --warehouse, or set warehouse.path")
    return settings


def _print_plans(settings: Settings) -> Exit:
    from trailfold.pipeline.merge_commands import dry_run

    status, is_idle = Exit.DONE, True
    for target, plan in dry_run(settings):
        is_idle = False
        if isinstance(plan, TrailfoldError):
            complain(f"{target}: {plan}")
            status = Exit.FAILED
        else:
            print(f"-- {target}", *plan.script(), "", sep="\n")
    if is_idle:
        print(f"-- Nothing awaits a merge in {settings.state}.")
    return status


def _chunks(arguments: Namespace, settings: Settings) -> list[Chunk]:
    chunks = [chunk for path in arguments.paths for chunk in find_chunks(path, settings)]
    if not chunks:
        raise StorageError(
            f"{', '.join(arguments.paths)}: no chunks",
            "Check the path. Names that end in .tmp are skipped",
        )
    return chunks


def _describe(change: Change) -> bytes:
    """In GoldenGate's own JSON layout, so that the output is a chunk again."""
    record = {
        "table": change.table.name,
        "op_type": change.op,
        "op_ts": change.commit_time,
        "pos": pos_of(change.position),
        "primary_keys": change.table.key or None,
        "before": change.before or None,
        "after": change.after or None,
    }
    return encode_json({name: value for name, value in record.items() if value}) + b"\n"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
