"""Where the negotiator should not try for now, so that a match that keeps failing is no busy loop.

All times are liveness time.
"""

import math
from typing import NamedTuple

from condorlet.proto.schedd_pb2 import Avoid

_FIRST, _LONGEST = 0.1, 30.0
_EVERY_AUTOCLUSTER = 0


class _Period(NamedTuple):
    until: float
    length: float


class Avoidance:
    def __init__(self) -> None:
        self._current: dict[tuple[str, int], _Period] = {}
        self._past: dict[tuple[str, int], _Period] = {}
        """Remembered for a while, so that the next period is longer."""

    def listed(self) -> list[Avoid]:
        return [Avoid(node=node, autocluster=autocluster) for node, autocluster in self._current]

    def refused(self, node: str, autocluster: int, alive: float) -> None:
        """Usually the slot's ad was only stale, so the first period is short."""
        key = (node, autocluster)
        if key not in self._current:
            last = self._past.pop(key, None)
            length = min(2 * last.length, _LONGEST) if last else _FIRST
            self._current[key] = _Period(alive + length, length)

    def unreachable(self, node: str, alive: float) -> None:
        self._current.setdefault((node, _EVERY_AUTOCLUSTER), _Period(alive + _LONGEST, _LONGEST))

    def is_unreachable(self, node: str) -> bool:
        return (node, _EVERY_AUTOCLUSTER) in self._current

    def heard_from(self, node: str) -> bool:
        """True if that ends a period."""
        return self._current.pop((node, _EVERY_AUTOCLUSTER), None) is not None

    def expire(self, alive: float) -> bool:
        """True if any period has ended."""
        over = [key for key, period in self._current.items() if period.until <= alive]
        self._past = {key: period for key, period in self._past.items() if period.until + _LONGEST > alive}
        self._past.update((key, self._current.pop(key)) for key in over)
        return bool(over)

    def next_expiry(self) -> float:
        return min((period.until for period in self._current.values()), default=math.inf)
