"""Run the whole pipeline on a generated shop, and check the result."""

from argparse import ArgumentParser, Namespace

from trailfold.cli.output import Exit


def define(_: ArgumentParser) -> None:
    pass


def run(_: Namespace) -> Exit:
    from trailfold.local.demo import run_demo

    return Exit.DONE if run_demo() else Exit.FAILED
