"""Each safeguard, with the way to switch it off. A simulation that then passes proves nothing."""

import re

from trailfold.pipeline.sweep import Sweep, SweepReport
from trailfold.search import swap
from trailfold.search.target import _BatchWriter
from trailfold.search.tombstones import Tombstones
from trailfold.warehouse.choice import choose_files
from trailfold.warehouse.ledger import Ledger

_GUARD = re.compile(rb',"if_seq_no":\d+,"if_primary_term":\d+')


def _tombstones(patches):
    patches.set(Tombstones, "record", lambda *_: None)


def _check_after_writing(patches):
    """The writer goes by the mark as it last saw it before writing."""
    update_mark, read_mark = Tombstones.update_mark, Tombstones.read_mark

    def remembering(self, revise):
        self.last_seen = update_mark(self, revise)
        return self.last_seen

    patches.set(Tombstones, "update_mark", remembering)
    patches.set(
        Tombstones, "read_mark", lambda self: vars(self).get("last_seen") or read_mark(self)
    )


def _compare_and_swap(patches):
    action = swap._action
    patches.set(swap, "_action", lambda *given: _GUARD.sub(b"", action(*given)))


def _suffix_replay(patches):
    def only_what_is_new(*given, **options):
        return choose_files(*given, **options | {"seen": ""})

    patches.replace(choose_files, only_what_is_new)


def _lease(patches):
    """Each attempt takes itself for the only one."""
    take_lease = Ledger.take_lease

    def as_holder(method):
        def run(ledger, attempt_id, *given, **options):
            ledger.holder = attempt_id
            return method(ledger, attempt_id, *given, **options)

        return run

    def take_it_anyway(ledger, attempt_id, until, _has_ended):
        others, ledger.holder = ledger.attempts, None
        take_lease(ledger, attempt_id, until, lambda *_: True)
        ledger.attempts = others | ledger.attempts
        return True

    patches.set(Ledger, "take_lease", take_it_anyway)
    patches.set(Ledger, "record_plan", as_holder(Ledger.record_plan))
    patches.set(Ledger, "release", as_holder(Ledger.release))


def _sweep(patches):
    patches.set(Sweep, "run", lambda _: SweepReport())


def _writing_the_successor(patches):
    patches.set(_BatchWriter, "_include", lambda *_: None)


SAFEGUARDS = {
    "tombstones": _tombstones,
    "check-after-writing": _check_after_writing,
    "compare-and-swap": _compare_and_swap,
    "suffix-replay": _suffix_replay,
    "lease": _lease,
    "sweep": _sweep,
    "writing-the-successor": _writing_the_successor,
}
