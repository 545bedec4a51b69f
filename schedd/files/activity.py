"""Whether the schedd is at work on an attempt's transfer, for a startd that has heard nothing for a while."""

import contextlib
import math
from collections.abc import Iterator

from condorlet.runtime.clock import liveness_time


class Call:
    """A call of the Files service. It counts as at work unless it is waiting for its startd."""

    def __init__(self) -> None:
        self.waiting_since: float | None = None

    @contextlib.contextmanager
    def waiting(self) -> Iterator[None]:
        self.waiting_since = liveness_time()
        try:
            yield
        finally:
            self.waiting_since = None


class Activity:
    def __init__(self) -> None:
        self._calls: dict[int, list[Call]] = {}
        """The calls that are under way, by attempt."""

    @contextlib.contextmanager
    def call(self, attempt: int) -> Iterator[Call]:
        calls = self._calls.setdefault(attempt, [])
        calls.append(call := Call())
        try:
            yield call
        finally:
            calls.remove(call)
            if not calls:
                del self._calls[attempt]

    def idle_seconds(self, attempt: int) -> float:
        """How long the attempt's busiest call has been idle; infinity if it has no call."""
        now, since = liveness_time(), (call.waiting_since for call in self._calls.get(attempt, ()))
        return min((0.0 if each is None else now - each for each in since), default=math.inf)
