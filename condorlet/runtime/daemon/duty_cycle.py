"""How busy a daemon is. `htcondor ap status` and `htcondor cm status` judge its health from that."""

from collections import deque
from collections.abc import Callable

_WINDOW = 1200.0
"""The seconds that count as recent, as in HTCondor."""
_STEP = 8.0


class DutyCycle:
    """The share of its time that a daemon's event loop spends computing, to the nearest hundredth."""

    def __init__(self, busy_time: Callable[[], float]) -> None:
        self._busy_time = busy_time
        self._samples: deque[tuple[float, float]] = deque()
        self._first = (0.0, 0.0)
        self.attributes = {"DaemonCoreDutyCycle": 0.0, "RecentDaemonCoreDutyCycle": 0.0}

    def measure(self, now: float) -> bool:
        """Bring `attributes` up to date, at most every few seconds. Returns whether they have changed."""
        if self._samples and now < self._samples[-1][0] + _STEP:
            return False
        self._samples.append((now, busy := self._busy_time()))
        if len(self._samples) == 1:
            self._first = (now, busy)
            return False
        while self._samples[1][0] <= now - _WINDOW:
            self._samples.popleft()
        shares = (round((busy - was) / (now - then), 2) for then, was in (self._first, self._samples[0]))
        before, self.attributes = self.attributes, dict(zip(self.attributes, shares, strict=True))
        return self.attributes != before
