"""The startd's side of Schedd.Sync: reports out, orders in, and the leases. claims.proto has the rules."""

import asyncio
import itertools
import math
from collections import deque
from collections.abc import Callable
from typing import NamedTuple, Protocol

from condorlet.classad import ClassAd, decode
from condorlet.lang.submit.match_time import has_own_references
from condorlet.proto.claims_pb2 import Report, Start, SyncReply, SyncRequest
from condorlet.runtime.clock import Timer, liveness_time
from condorlet.runtime.daemon.context import Context

HEARTBEAT = 3.0
_HUNG_AFTER = 2.0
"""Seconds past the end of a lease at which a startd that has not acted on it counts as hung."""
_REPLY_TIMEOUT = (1.0, 20.0)
"""The least and the most seconds to wait for a reply."""
_MAX_REPORT_BYTES = 2 << 20
_KEPT_CLUSTERS = 64
_SHORT_ATTEMPT = 0.03
"""An attempt that ends within this many seconds waits for others as young, to share a request."""
_SHORT_WITH_FILES = 0.2
"""The most that this grows to, while programs are that short and it is their files that take the time."""


def lease_of(start: Start) -> float:
    """The seconds of silence after which to kill the job: a little early, so it is gone by the time."""
    return start.lease - min(start.lease / 10, 1)


class SyncedNode(Protocol):
    """The node whose claims and attempts are synced."""

    def leases(self) -> dict[str, float]:
        """Every claim, with its lease."""

    def attempts(self) -> list[int]: ...

    def carry_out(self, reply: SyncReply) -> None: ...

    def expire(self, silence: float) -> None:
        """End the claims whose leases are no longer than this."""


class _Cluster(NamedTuple):
    """A cluster's shared ad, and whether it holds a `$$()`."""

    ad: ClassAd
    has_references: bool


class ScheddSync:
    """Calls Schedd.Sync, one call at a time, and keeps each report until a call with it is answered.

    The call is no stream: about three short jobs share one, so that would save only some 3% of their cost.
    """

    def __init__(self, context: Context, node: SyncedNode, set_deadline: Callable[[float], None]) -> None:
        self._set_deadline = set_deadline
        self._context = context
        self._node = node
        self._task = context.background_task("syncing with the schedd", self._sync)
        self._lease_clock = context.node_clocks[context.name]
        self._outbox: deque[Report] = deque()
        self._newest: dict[int, int] = {}
        """For each attempt with reports in the outbox, the last one's index."""
        self._on_delivery: dict[int, Callable[[], object]] = {}
        self._clusters: dict[int, _Cluster] = {}
        """The clusters' ads that the schedd has sent, the least recently used first."""
        self._schedd_nonce = 0
        """The nonce of the schedd that sent those ads."""
        self._begun: dict[int, float] = {}
        """When each unfinished attempt began, the youngest last."""
        self._young = _SHORT_ATTEMPT
        self._ends_wait = False
        """Whether the outbox has a young attempt's end that no request has carried yet."""
        self._is_syncing = False
        self._sequence = 0
        self._answered = 0
        self._renewed_at = 0.0
        self._expiry: Timer | None = None

    def wake(self) -> None:
        self._task.wake()

    def post(self, report: Report, within: float = 0, ran_for: float = 0) -> None:
        """Send a report: at once, or `within` so many seconds so that others can share its request.

        `ran_for` is the seconds for which the job's program has run.
        """
        report.time = self._context.clock.now()
        self._outbox.append(report)
        self._newest[report.attempt] = report.index
        if (what := report.WhichOneof("what")) == "accepted":
            self._begun[report.attempt] = liveness_time()
        if what == "ended" and self._ended_young(liveness_time() - self._begun.pop(report.attempt), ran_for):
            self._ends_wait = True
            self._send_ends()
        elif within:
            self._task.wake_soon(max(within, self._young))
        else:
            self._task.wake()

    def _ended_young(self, age: float, ran_for: float) -> bool:
        is_short = ran_for < _SHORT_ATTEMPT and age < _SHORT_WITH_FILES
        self._young = min(max(2 * age * is_short, _SHORT_ATTEMPT), _SHORT_WITH_FILES)
        return age < self._young

    def _send_ends(self) -> None:
        """Send the ends of short jobs together: a request and its commit cost more than such a job does."""
        if self._is_syncing:
            return  # its reply may begin more
        wait = next(reversed(self._begun.values()), -math.inf) + self._young - liveness_time()
        if wait > 0:
            self._task.wake_soon(wait)
        else:
            self._task.wake()

    def has_reports(self) -> bool:
        return bool(self._outbox)

    def has_undelivered(self, attempt: int) -> bool:
        return attempt in self._newest

    def once_delivered(self, attempt: int, callback: Callable[[], object]) -> None:
        self._on_delivery[attempt] = callback
        self._task.wake()

    def cluster(self, number: int) -> ClassAd | None:
        if (cluster := self._clusters.pop(number, None)) is None:
            return None
        self._clusters[number] = cluster
        return cluster.ad

    def may_have_references(self, number: int) -> bool:
        """Whether the cluster's ad could hold a `$$()`."""
        return number not in self._clusters or self._clusters[number].has_references

    def silence(self) -> float:
        """Seconds since we sent the last request that was answered."""
        return self._lease_clock.now() - self._renewed_at

    async def stop(self, timeout: float) -> None:
        if self._ends_wait:
            self._task.wake()
        await self._task.wait_idle(timeout)
        await self._task.stop()
        if self._expiry:
            self._expiry.cancel()

    async def _sync(self) -> None:
        self._is_syncing, self._ends_wait = True, False
        try:
            await self._exchange()
        finally:
            self._is_syncing = False
        if self._ends_wait:
            self._send_ends()

    async def _exchange(self) -> None:
        leases = self._node.leases()
        request = self._request(list(leases))
        sent_at = self._lease_clock.now()
        # A lost message must leave time to try again within the lease.
        least, most = _REPLY_TIMEOUT
        async with asyncio.timeout(max(min(min(leases.values(), default=math.inf) / 3, most), least)):
            reply = await self._context.schedd.sync(request)
        self._renewed_at = sent_at
        self._drop_delivered(len(request.reports))
        more = reply.more or bool(self._outbox and request.ByteSize() >= _MAX_REPORT_BYTES)
        if reply.schedd_nonce != self._schedd_nonce:
            self._schedd_nonce, self._clusters = reply.schedd_nonce, {}
        for number in sorted(reply.clusters) if reply.start else ():
            ad = decode(text := reply.clusters[number].json)
            self._clusters[number] = _Cluster(ad, "$$(" in text and has_own_references(ad))
        self._node.carry_out(reply)
        self._answered = request.sequence
        for attempt in [each for each in self._on_delivery if not (reply.more or self.has_undelivered(each))]:
            self._on_delivery.pop(attempt)()
        if more:
            self._task.wake()
        if (shortest := self._watch_leases(0)) < math.inf:
            self._task.wake_within(max(min(HEARTBEAT, shortest / 4), 0.05))

    def _request(self, claims: list[str]) -> SyncRequest:
        while len(self._clusters) > _KEPT_CLUSTERS:
            del self._clusters[next(iter(self._clusters))]
        reports, size = [], 0
        for report in self._outbox:
            if size >= _MAX_REPORT_BYTES:
                break
            reports.append(report)
            size += report.ByteSize()
        attempts = self._node.attempts()
        if len(reports) < len(self._outbox):
            left_over = (report.attempt for report in itertools.islice(self._outbox, len(reports), None))
            attempts = list(dict.fromkeys([*attempts, *left_over]))
        self._sequence += 1
        return SyncRequest(
            node=self._context.name,
            address=self._context.address,
            incarnation=self._context.incarnation,
            sequence=self._sequence,
            claims=claims,
            attempts=attempts,
            reports=reports,
            known_clusters=list(self._clusters),
            schedd_nonce=self._schedd_nonce,
            answered=self._answered,
        )

    def _drop_delivered(self, count: int) -> None:
        for _ in range(count):
            report = self._outbox.popleft()
            if self._newest.get(report.attempt) == report.index:
                del self._newest[report.attempt]

    def _watch_leases(self, expired: float) -> float:
        """Set the timer for the shortest lease that is longer than `expired`, and return that lease."""
        if self._expiry:
            self._expiry.cancel()
        shortest = min([each for each in self._node.leases().values() if each > expired], default=math.inf)
        end = self._renewed_at + shortest
        if end < math.inf:
            self._expiry = self._lease_clock.call_at(end, lambda: self._expire(shortest))
        self._set_deadline(end - self._lease_clock.offset + _HUNG_AFTER)
        return shortest

    def _expire(self, lease: float) -> None:
        self._node.expire(lease)
        self._watch_leases(lease)
