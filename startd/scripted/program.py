"""The process that a scripted job would have: its time, its CPU time and its signals."""

import asyncio
import signal

from condorlet.model.outcomes import Trap
from condorlet.runtime.clock import Clock, Timer
from condorlet.startd.starter.messages import Measurement

_HARMLESS = {signal.SIGCHLD, signal.SIGURG, signal.SIGWINCH}
_STOPPING = {signal.SIGSTOP, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU}
_UNTRAPPED = {signal.SIGKILL, signal.SIGSTOP, signal.SIGCONT}


class Signalled(Exception):
    """The simulated process has died of a signal that it was sent."""


class Trapped(Exception):
    """The simulated process has caught a signal, and is to play this."""

    def __init__(self, trap: Trap) -> None:
        self.trap = trap


class Program:
    """A simulated process. Its time passes only while it is not stopped."""

    def __init__(self, clock: Clock) -> None:
        self.cpus = 1.0
        """How many cores it keeps busy. Change it only between calls of `run_for`."""
        self.trap: Trap | None = None
        self.seconds = 0.0
        """How long it has run, up to the last return from `run_for`."""
        self.fatal_signal = 0
        self._caught: Trap | None = None
        self._is_handling = False
        self._clock = clock
        self._started_at = clock.now()
        self._cpu_time = 0.0
        self._stretch: tuple[float, float] | None = None
        """While the process runs: since when, and for how long at most."""
        self._stopped = False
        self._woken = asyncio.Event()

    def signal(self, number: int) -> None:
        trap = self.trap if number not in _UNTRAPPED else None
        if trap and trap.signal in (None, number):
            self._caught = None if self._is_handling else trap
        elif number in _STOPPING or number == signal.SIGCONT:
            self._stopped = number != signal.SIGCONT
        elif number == signal.SIGKILL:
            self.fatal_signal, self._stopped = self.fatal_signal or number, False
        elif number not in _HARMLESS:
            self.fatal_signal = self.fatal_signal or number
        self._woken.set()

    def usage(self) -> Measurement:
        cpu_time = self._cpu_time + self.cpus * self._in_stretch()
        return Measurement(user_cpu=round(cpu_time, 3), seconds=self._clock.now() - self._started_at)

    def _in_stretch(self) -> float:
        return min(self._clock.now() - self._stretch[0], self._stretch[1]) if self._stretch else 0.0

    async def run_for(self, seconds: float) -> None:
        """Raises Signalled, or Trapped for the first signal that it catches."""
        while self._stopped or not (self.fatal_signal or self._caught):
            timer: Timer | None = None
            if not self._stopped:
                if seconds <= 0:
                    return
                self._stretch = (self._clock.now(), seconds)
                timer = self._clock.call_at(sum(self._stretch), self._woken.set)
            self._woken.clear()
            try:
                await self._woken.wait()
            finally:
                if timer is not None:
                    ran = seconds if timer.callback is None else self._in_stretch()
                    self._cpu_time += self.cpus * ran
                    self.seconds += ran
                    seconds, self._stretch = seconds - ran, None
                    timer.cancel()
        if self._caught and not self.fatal_signal:
            trap, self._caught, self._is_handling = self._caught, None, True
            raise Trapped(trap)
        raise Signalled
