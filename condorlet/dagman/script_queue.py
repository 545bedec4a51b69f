"""Which of the nodes' scripts starts next, within the limits on scripts."""

import heapq
import math
from collections import Counter, deque

from condorlet.lang.dag.graph import When
from condorlet.lang.dag.settings import Settings


class ScriptQueue:
    """Scripts by their nodes' names, first come first served within each kind."""

    def __init__(self, settings: Settings) -> None:
        self.set_limits(settings)
        self._running: Counter[When] = Counter()
        self._due: dict[When, deque[str]] = {when: deque() for when in self._limits}
        self._deferred: list[tuple[float, When, str]] = []

    def set_limits(self, settings: Settings) -> None:
        self._limits: dict[When, float] = {
            "PRE": settings.max_pre,
            "POST": settings.max_post,
            "HOLD": settings.max_hold,
        }

    @property
    def wake_at(self) -> float:
        return self._deferred[0][0] if self._deferred else math.inf

    def add(self, name: str, when: When) -> None:
        self._due[when].append(name)

    def defer(self, name: str, when: When, until: float) -> None:
        heapq.heappush(self._deferred, (until, when, name))

    def take(self, now: float, *, no_pre: bool) -> tuple[str, When] | None:
        """The next script. It counts against its limit until `ended`."""
        while self.wake_at <= now:
            _, when, name = heapq.heappop(self._deferred)
            self.add(name, when)
        for when, names in self._due.items():
            if names and self._running[when] < self._limits[when] and not (when == "PRE" and no_pre):
                self._running[when] += 1
                return names.popleft(), when
        return None

    def ended(self, when: When) -> None:
        self._running[when] -= 1
