"""Which ready node is submitted next, within the limits on jobs."""

import heapq
import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Mapping

from condorlet.lang.dag.graph import Node
from condorlet.lang.dag.settings import Settings

_Entry = tuple[float, int, str]


class Throttle:
    """Orders ready nodes by priority, then by when they became ready. SERVICE nodes go first, uncounted."""

    def __init__(self, nodes: Mapping[str, Node], limits: Mapping[str, int], settings: Settings) -> None:
        self._nodes = nodes
        self._limits = limits
        self.settings = settings
        self._order = itertools.count(1)
        self._ready: list[_Entry] = []
        self._blocked: defaultdict[str, list[_Entry]] = defaultdict(list)
        """The ready nodes whose category was full. Each is tried again only when the category has room."""
        self._by_category: Counter[str] = Counter()
        self._queued = 0
        self.wake_at = math.inf
        """When the DAGMAN_SUBMIT_DELAY before the next node is over."""

    def add(self, node: Node, *, first: bool = False) -> None:
        turn = next(self._order) * (-1 if first or self.settings.depth_first else 1)
        heapq.heappush(
            self._ready, (-math.inf if node.kind == "SERVICE" else -node.priority, turn, node.name)
        )

    def next(self, idle_jobs: int, now: float) -> Node | None:
        due, self.wake_at = min(self.wake_at, now + self.settings.submit_delay), math.inf
        while self._ready and self._queued < self.settings.max_jobs and idle_jobs < self.settings.max_idle:
            entry = heapq.heappop(self._ready)
            node = self._nodes[entry[2]]
            if self._by_category[node.category] < self._limits.get(node.category, math.inf):
                if due <= now:
                    return node
                heapq.heappush(self._ready, entry)
                self.wake_at = due
                break
            heapq.heappush(self._blocked[node.category], entry)
        return None

    def enter(self, node: Node) -> None:
        if node.kind != "SERVICE":
            self._queued += 1
            self._by_category[node.category] += 1

    def leave(self, node: Node) -> None:
        if node.kind != "SERVICE":
            self._queued -= 1
            self._by_category[node.category] -= 1
        if blocked := self._blocked.get(node.category):
            heapq.heappush(self._ready, heapq.heappop(blocked))

    def clear(self) -> None:
        self._ready, self._blocked = [], defaultdict(list)
