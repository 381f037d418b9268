"""Make a table what a CSV or Parquet export says it was at a position. Later changes stay."""

from argparse import ArgumentParser, Namespace

from trailfold.changes.dead_letter import WAREHOUSE
from trailfold.cli import operator_options, options
from trailfold.cli.operator_options import chosen_targets, position_from
from trailfold.cli.options import chunks_from, settings_from
from trailfold.cli.output import Exit, advise_merge, complain, counted, outcome_of
from trailfold.cli.progress import reading_progress


def define(parser: ArgumentParser) -> None:
    parser.add_argument("table", type=operator_options.one_table, metavar="SCHEMA.TABLE")
    parser.add_argument("paths", nargs="+", metavar="EXPORT", help=options.PATH_HELP)
    operator_options.add_export(parser, needs_position=True)
    operator_options.add_target(parser)
    options.add_key(parser)
    options.add_targets(parser)


def run(arguments: Namespace) -> Exit:
    from trailfold.operating.load import load
    from trailfold.pipeline.apply import Applier

    settings = settings_from(arguments)
    applier = Applier(settings)
    targets = chosen_targets(arguments, applier.receipts.targets)
    files = chunks_from(arguments.paths, settings)
    as_of = position_from(arguments.position, settings)
    with reading_progress("load", files) as on_read:
        export = operator_options.export_from(arguments, arguments.table, files, on_read)
        report = load(applier, export, as_of, targets)
    if report.written.failures:
        complain("the load is unfinished, and nothing else will finish it. Run it again.")
    else:
        print(f"Loaded {counted(report.rows, 'row')} into {report.table}.")
        if WAREHOUSE in targets:
            advise_merge()
    return outcome_of(report.written, applier.state)
