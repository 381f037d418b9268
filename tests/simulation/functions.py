"""A functions platform: it starts a call for each event, and loses, repeats and delays events."""

import traceback
from functools import partial

import msgspec

from tests.simulation.faults import LONGEST_DELAY_SECONDS, LostError, RefusedError, spread
from tests.simulation.scheduler import Process
from trailfold.cloud import function
from trailfold.cloud.function import Call, UnfinishedError, require_finished
from trailfold.cloud.timer import run_tick
from trailfold.errors import OutageError, TrailfoldError
from trailfold.pipeline.deadline import Deadline
from trailfold.pipeline.errands import as_errand
from trailfold.pipeline.spans import WHOLE

LONG_CALL_SECONDS = 300
_RETRIES = 2
_COMMAND_PAUSE_SECONDS = 60


class Platform:
    def __init__(self, scheduler, faults, chance, scenario):
        self._scheduler = scheduler
        self._faults = faults
        self._chance = chance
        self._scenario = scenario
        self.started = self.handed_on = 0

    def announce(self, chunks):
        self._send("apply", lambda call: function.apply_announced(chunks, call))

    def hand_off(self, errand):
        event = msgspec.json.encode(errand)
        self.handed_on += sum(item.span != WHOLE for item in errand.errand)

        def run(call):
            return function.run_errand(as_errand(msgspec.json.decode(event)), call)

        try:
            self._faults.through("queue", ("send", event), partial(self._send, "errand", run))
        except (RefusedError, LostError):
            raise OutageError("the queue did not take the errand", "Try again") from None

    def tick(self, on_end=lambda _counts: None):
        """`on_end` gets the counts of a tick that ends well."""
        self._call("tick", self._scenario.tick_seconds, lambda call: on_end(run_tick(call)))

    def command(self, name, run):
        """An operator's, which has no deadline and is run again until it succeeds."""
        again = partial(self._scheduler.later, _COMMAND_PAUSE_SECONDS)
        self._start(name, run, lambda: again(lambda: self.command(name, run)))

    def _send(self, name, handle):
        faults, rate = self._faults, self._scenario.event_fault_rate
        if not faults.happens("event", "dropped", rate):
            self._deliver(name, handle, _RETRIES)
            while faults.happens("event", "repeated", self._scenario.repeat_rate):
                self._deliver(name, handle, _RETRIES)

    def _deliver(self, name, handle, retries):
        def run(call):
            require_finished(handle(call).errors())

        def retry():
            if retries:
                self._deliver(name, handle, retries - 1)

        is_held_up = self._faults.happens("event", "delayed", self._scenario.event_fault_rate)
        delay = spread(self._chance, *(1, 300) if is_held_up else (0.01, 1))
        self._scheduler.later(
            delay, lambda: self._call(name, self._scenario.call_seconds, run, retry)
        )

    def _call(self, name, seconds, handle, on_failure=None):
        scheduler, faults = self._scheduler, self._faults
        seconds = seconds if faults.are_on else LONG_CALL_SECONDS
        if self._chance.randrange(4) == 0:
            function.warm_applier.cache_clear()
        process = self._start(
            name, lambda: handle(Call(Deadline(seconds), lambda *_: None)), on_failure
        )

        def time_out():
            if not (process.is_dead or process.is_frozen):
                faults.count("call", "timed out")
                scheduler.kill(process)

        scheduler.later(seconds + spread(self._chance, 0.1, LONGEST_DELAY_SECONDS), time_out)

    def _start(self, name, work, on_failure):
        self.started += 1
        process = Process(f"{name}{self.started}", on_failure)

        def run():
            self._faults.note("starts")
            try:
                work()
                process.has_succeeded, process.on_death = True, None
            except (TrailfoldError, UnfinishedError) as error:
                self._faults.note("fails:", str(error))
            except Exception:
                self._faults.surprises.append(traceback.format_exc())
                process.on_death = None
            self._faults.note("ends")
            self._scheduler.kill(process)

        self._scheduler.spawn(process, run)
        return process
