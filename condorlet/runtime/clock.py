"""The pool's two clocks. No other module reads the system's.

*Pool time* is wall time plus an offset that tests can advance. ClassAd `time()`, timestamps and policy
timers use it. *Liveness time* only ever moves at its own pace; heartbeats, leases and deadlines use it,
so that jumping a day ahead kills nothing. It is the event loop's time: wait on it with asyncio itself.
Only for a node that a test has cut off does a jump count as liveness time too: see `NodeClocks`.
Liveness time stands still while the machine is suspended: see `keep_up_after_sleep`.
"""

from __future__ import annotations

import asyncio
import heapq
import itertools
import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass

log = logging.getLogger(__name__)

_SLEEP_POLL = 1.0
"""Seconds between a real daemon's looks at whether the system's clocks have come apart."""
_APART = 0.25


def wall_time() -> float:
    """The system's time, for code with no pool to ask. A daemon uses the Clock that it was handed."""
    return time.time()


def liveness_time() -> float:
    return asyncio.get_running_loop().time()


def busy_time() -> float:
    """For how long this thread has computed."""
    return time.thread_time()


def time_asleep() -> float:
    """For how long this machine has been suspended since it booted. Linux only."""
    return time.clock_gettime(time.CLOCK_BOOTTIME) - time.monotonic()


class Timer:
    """A callback due at a pool time."""

    __slots__ = ("callback", "when")

    def __init__(self, when: float, callback: Callable[[], object]) -> None:
        self.when = when
        self.callback: Callable[[], object] | None = callback

    def cancel(self) -> None:
        self.callback = None


@dataclass(slots=True)
class Shift:
    """How far a clock is ahead of its source. The clocks of a simulated pool share one."""

    offset: float = 0.0
    final_offset: float = 0.0
    """During a jump, the offset at which it will end."""


class Clock:
    """Pool time, and timers on it. A simulated pool passes a `source` of virtual time."""

    def __init__(self, source: Callable[[], float] = wall_time, shift: Shift | None = None) -> None:
        self._source = source
        self.shift = shift or Shift()
        self.stride = 60.0
        """PERIODIC_EXPR_INTERVAL: how far apart ticks are during a jump."""
        self.after_jump: Callable[[bool], object] = lambda _for_people: None
        """Called at a jump's end, for what should then be current but is not worth a stop within it.

        If it is given False, what only people read may wait: it is called again before they do.
        """
        self._landed_at = 0.0
        self._timers: list[tuple[float, int, Timer]] = []
        self._order = itertools.count()
        self._sweep_at = 64
        self._alarm: asyncio.TimerHandle | Timer | None = None

    @property
    def offset(self) -> float:
        return self.shift.offset

    def now(self) -> float:
        return self._source() + self.shift.offset

    def is_jumping(self) -> bool:
        """Whether the present is only a stop on the way to a later time."""
        return self.shift.final_offset > self.shift.offset

    def is_jumping_onward(self) -> bool:
        """Whether the jump has no end, as in a replay. Then nobody will look at what only people read."""
        return self.shift.final_offset == math.inf

    def next_tick(self) -> float:
        """When to look again at an expression whose next change cannot be worked out."""
        now, left = self.now(), self.shift.final_offset - self.shift.offset
        return now + max(min(left, self.stride), 1.0) if left > 0 else math.floor(now) + 1.0

    def jump(self, offset: float, final_offset: float) -> None:
        """Move on to that offset, firing nothing. Until the final one, ticks are `stride` seconds apart."""
        self.shift.offset, self.shift.final_offset = max(offset, self.offset), final_offset
        if not self.is_jumping() and self._landed_at != self.offset:
            self._landed_at = self.offset
            self._land()

    def _land(self) -> None:
        self.after_jump(True)

    def call_at(self, when: float, callback: Callable[[], object]) -> Timer:
        timer = Timer(when, callback)
        if len(self._timers) >= self._sweep_at:
            self._drop_cancelled()
        heapq.heappush(self._timers, (when, next(self._order), timer))
        if self._timers[0][2] is timer:
            self._arm()
        return timer

    def next_timer(self) -> float:
        """When the next timer is due; infinity if there is none."""
        while self._timers and self._timers[0][2].callback is None:
            heapq.heappop(self._timers)
        return self._timers[0][0] if self._timers else math.inf

    def advance(self, seconds: float) -> None:
        """Jump ahead and fire what falls due. To give each timer its own moment, step by `next_timer`."""
        self.shift.offset += seconds
        self.fire()

    def _drop_cancelled(self) -> None:
        self._timers = [entry for entry in self._timers if entry[2].callback is not None]
        heapq.heapify(self._timers)
        self._sweep_at = 2 * len(self._timers) + 64

    def _arm(self) -> None:
        if self._alarm is not None:
            self._alarm.cancel()
        when = self.next_timer()
        self._alarm = self._set_alarm(when) if when < math.inf else None

    def _set_alarm(self, when: float) -> asyncio.TimerHandle | Timer:
        # The floor keeps rounding from re-arming for ever at the same instant of virtual time.
        return asyncio.get_running_loop().call_later(max(when - self.now(), 1e-4), self.fire)

    def fire(self) -> None:
        """Fire the timers that are due. Call it after changing `offset`."""
        now = self.now()
        due = []
        while self.next_timer() <= now:
            due.append(heapq.heappop(self._timers)[2])
        for timer in due:
            callback, timer.callback = timer.callback, None
            try:
                if callback is not None:
                    callback()
            except Exception:
                log.exception("a timer failed")
        self._arm()


class NodeClocks(dict[str, Clock]):
    """Liveness time as it concerns each node, by name. Leases and the expiry of a node's ads run on these."""

    def __missing__(self, node: str) -> Clock:
        self[node] = Clock(liveness_time)
        return self[node]


async def keep_up_after_sleep(clock: Clock, leases: Clock | None) -> None:
    """Runs beside a real daemon, until it is cancelled.

    The event loop's timers stand still while the machine is suspended, and do not follow a wall clock that
    is set, so those of `clock` would be late. `leases` is for a node whose schedd stays awake and gives its
    jobs to others: there the sleep counts. A pool that sleeps as a whole loses no lease.
    """
    ahead, asleep = clock.now() - liveness_time(), time_asleep()
    while True:
        await asyncio.sleep(_SLEEP_POLL)
        if (slept := time_asleep() - asleep) > _APART:
            asleep += slept
            if leases is not None:
                leases.advance(slept)
        if abs((moved := clock.now() - liveness_time()) - ahead) > _APART:
            ahead = moved
            clock.fire()
