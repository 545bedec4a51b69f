"""Pool time in a simulated pool. A stop in a jump costs only what the daemons with work to do there cost."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Iterator
from typing import cast

from condorlet.pool.simulation.loop import Process, Scheduler
from condorlet.proto.common_pb2 import Conditions
from condorlet.runtime.clock import Clock, Timer
from condorlet.runtime.daemon.background import Activity, BackgroundTask
from condorlet.runtime.daemon.control import DaemonControl
from condorlet.runtime.rpc.errors import Unavailable

EPOCH = 1_767_571_200
"""Pool time at the start: midnight UTC on Monday, 5 January 2026."""

_STEPS_PER_ROUND = 8
"""How many steps in a row a round waits for, before it hurries the tasks that wait for company."""
_RESTART_POLL, _RESTART_PATIENCE = 0.1, 30.0
_STOP_WITH_NO_LATENCY = 0.0002
"""The liveness time that a stop in a jump takes where calls take none, so that back-offs still end."""


class _PoolClock(Clock):
    """Has one timer for each daemon's clock, so that the next of all is known without asking them."""

    def __init__(self, scheduler: Scheduler, supervisor: Process) -> None:
        super().__init__(lambda: EPOCH + scheduler.time)
        self._supervisor = supervisor

    def next_needed(self) -> float:
        """As `next_timer`, but passes over the alarms for timers that have since been cancelled."""
        while (when := self.next_timer()) < math.inf:
            clock = cast(_DaemonClock, self._timers[0][2].callback)
            if clock.next_timer() == when:
                break
            clock._arm()
        return when

    def _set_alarm(self, when: float) -> asyncio.TimerHandle:
        alarm: asyncio.TimerHandle = self._supervisor.call_later(max(when - self.now(), 1e-4), self.fire)
        return alarm


class _DaemonClock(Clock):
    def __init__(self, pool: Clock, process: Process) -> None:
        super().__init__(pool._source, pool.shift)
        self._pool = pool
        self._process = process

    def __call__(self) -> None:
        self._process.call_soon(self.fire)

    def stop(self) -> None:
        if self._alarm is not None:
            self._alarm.cancel()

    def _land(self) -> None:
        self.after_jump(False)

    def _set_alarm(self, when: float) -> Timer:
        return self._pool.call_at(when, self) if self._process.alive else Timer(when, self)


class SimulatedPacer:
    """A simulated pool's `Pacer`. It does what the Daemon service does, with no calls."""

    def __init__(self, scheduler: Scheduler, supervisor: Process, *, has_latency: bool) -> None:
        self.clock = _PoolClock(scheduler, supervisor)
        self._stop_lasts = 0 if has_latency else _STOP_WITH_NO_LATENCY
        self.activity = Activity()
        """That of all the daemons' background tasks."""
        self.down: set[str] = set()
        """The daemons that are meant to be running, and do not answer yet."""
        self._scheduler = scheduler
        self._controls: dict[str, tuple[Process, DaemonControl]] = {}
        self._has_cuts = self._is_unpublished = False
        self._put_off: dict[BackgroundTask, asyncio.AbstractEventLoop] = {}
        """The tasks whose news can wait until the jump's end."""

    def clock_for(self, process: Process) -> Clock:
        return _DaemonClock(self.clock, process)

    def add(self, name: str, process: Process, control: DaemonControl) -> None:
        self._controls[name] = process, control

    def remove(self, name: str) -> None:
        if name in self._controls:
            cast(_DaemonClock, self._controls.pop(name)[1].clock).stop()

    def apply(self, conditions: Conditions) -> None:
        self._await_daemons()
        if self._stop_lasts:
            self._scheduler.run(self._stop_lasts)
        self.clock.jump(conditions.offset, conditions.final_offset)
        if not self.clock.is_jumping():
            self.activity.woken |= self._put_off
            self._put_off = {}
        self._is_unpublished = not self.clock.is_jumping()
        if self._has_cuts or conditions.cut_off or not self.clock.is_jumping():
            for process, control in list(self._controls.values()):
                self._scheduler.call_in(process, control.apply, conditions)
        self._has_cuts = bool(conditions.cut_off)

    def publish(self) -> bool:
        """Have the daemons report what the last jump left for people to read. True if that takes work."""
        is_due, self._is_unpublished = self._is_unpublished, False
        for process, control in self._controls.values() if is_due else ():
            self._scheduler.call_in(process, control.clock.after_jump, True)
        return is_due and bool(self._scheduler.ready or self._behind())

    def rounds(self) -> Iterator[None]:
        """The pool is at rest when no task is behind, or two rounds see only routine and failures."""
        scheduler, quiet = self._scheduler, 0
        while quiet < 2:
            done = self.activity.done
            self._await_daemons()
            self.clock.fire()
            for process, clock in self._cut_clocks():
                scheduler.call_in(process, clock.fire)
            scheduler.run(0)
            for _ in range(_STEPS_PER_ROUND):
                if not self._await_steps(behind := self._behind()):
                    behind = [each for each in behind if not each[0].goes_last or quiet] or behind
                    break
            if not behind and not self.down:
                return
            for task, process in behind:
                scheduler.call_in(process, task.hurry)
            self._await_steps(behind)
            quiet = quiet + 1 if done == self.activity.done and not self.down else 0
            yield

    def next_offset(self) -> float:
        waits = [
            c.next_timer() - self._scheduler.call_in(process, c.now) for process, c in self._cut_clocks()
        ]
        return self.clock.offset + min([self.clock.next_needed() - self.clock.now(), *waits])

    def _cut_clocks(self) -> list[tuple[Process, Clock]]:
        controls = self._controls.values() if self._has_cuts else ()
        return [(process, clock) for process, control in controls for clock in control.clocks()[1:]]

    def _behind(self) -> list[tuple[BackgroundTask, Process]]:
        woken, jumping = cast("dict[BackgroundTask, Process]", self.activity.woken), self.clock.is_jumping()
        behind = []
        for task, process in list(woken.items()):
            if task.is_at_rest() or not process.alive:
                del woken[task]
            elif task.is_behind(jumping=jumping):
                behind.append((task, process))
            else:
                self._put_off[task] = woken.pop(task)
        return behind

    def _await_steps(self, tasks: list[tuple[BackgroundTask, Process]]) -> bool:
        """Wait for the steps that are under way. False if there are none."""
        awaited = [(task, process, task.steps) for task, process in tasks if task.is_stepping()]

        def have_ended() -> bool:
            while awaited:
                task, process, steps = awaited[-1]
                if task.steps == steps and task.is_stepping() and process.alive:
                    return False
                awaited.pop()
            return True

        if not awaited:
            return False
        self._scheduler.run(until=have_ended, eager=False)
        return True

    def _await_daemons(self) -> None:
        end = self._scheduler.time + _RESTART_PATIENCE
        while self.down:
            if self._scheduler.time > end:
                raise Unavailable(f"no answer from {min(self.down)}: it is not running")
            self._scheduler.run(_RESTART_POLL)
