"""Bounds the ads and events that each person with a token has in the queue and in the history.

Submits and edits are added up as they come, which overstates. Only when that sum reaches the limit is the
store asked for the truth. What grows unasked is found by a review, whenever the store has grown by much.
"""

import logging

from condorlet.proto.schedd_pb2 import ActRequest
from condorlet.proto.text import to_field
from condorlet.runtime.ownership import TOKEN_SUBJECT
from condorlet.runtime.rpc.callers import THE_POOL
from condorlet.runtime.rpc.errors import Refused
from condorlet.schedd.effects import Changes
from condorlet.schedd.queue.job_queue import JobQueue
from condorlet.schedd.requests import actions
from condorlet.schedd.state.state import State
from condorlet.schedd.state.usage import Usage

log = logging.getLogger(__name__)

KNOB = "CONDORLET_MAX_QUEUE_MB_PER_OWNER"

_HOLD_AT, _HISTORY = 2, 4
"""As multiples of the limit."""
_EVENTS_PER_LOOK = 100


class Quota:
    def __init__(self, usage: Usage, megabytes: int) -> None:
        self.megabytes = megabytes
        """0 for no limit."""
        self._usage = usage
        self._used: dict[str, int] = {}
        """By owner, the bytes in the queue at the last count, and all that they have added since."""
        self._smallest = usage.of_file()
        """The store's least size since the last review."""
        self._events = 0

    def check(self, queue: JobQueue, owner: str, more: int, ending: str) -> None:
        """Raise Refused unless the owner has room for so many more bytes."""
        if not (owner and (limit := self.megabytes << 20) > 0):
            return
        if self._used.get(owner, limit) + more > limit:
            self._used[owner] = self._count(owner, _clusters_of(queue, owner))
        if self._used[owner] + more > limit:
            raise Refused(
                f"{owner}'s ads and events in the queue would take more than {self.megabytes} MB, which is "
                f"{KNOB}. {ending}\n  Let jobs finish and be delivered, or remove them. Put data in files. "
                "`condorlet outbox` shows what waits for a machine that is away."
            )

    def add(self, owner: str, size: int) -> None:
        if owner in self._used:
            self._used[owner] += size

    def wants_review(self, committed: Changes) -> bool:
        submits = [cluster for cluster in committed.clusters if TOKEN_SUBJECT in cluster.ad]
        self._events += len(committed.events) + len(submits) * _EVENTS_PER_LOOK
        if self._events < _EVENTS_PER_LOOK or self.megabytes <= 0:
            return False
        self._events, size = 0, self._usage.of_file()
        is_due = size - self._smallest > (self.megabytes << 20) // 4
        self._smallest = size if is_due else min(size, self._smallest)
        return is_due

    def review(self, state: State, now: float) -> None:
        """Trim each owner's history, and hold the jobs of anyone who has gone far past the limit."""
        queue, limit = state.queue, self.megabytes << 20
        queued = {cluster.ad.string(TOKEN_SUBJECT) for cluster in queue.clusters.values()}
        for owner in sorted({*self._used, *queued} - {""}):
            ids = _clusters_of(queue, owner)
            self._used[owner] = self._count(owner, ids)
            if dropped := self._usage.trim_history(owner, _HISTORY * limit):
                log.warning("dropped %s's %d oldest clusters from the history, by %s", owner, dropped, KNOB)
            if self._used[owner] > _HOLD_AT * limit:
                reason = f"{owner}'s ads and events take over twice {KNOB}. Remove jobs that keep restarting"
                hold = ActRequest(action=ActRequest.HOLD, reason=to_field(reason))
                for job in [job for id in ids for job in queue.clusters[id].jobs.values()]:
                    actions.act(queue, state.dispatcher, job, hold, THE_POOL, now)

    def _count(self, owner: str, clusters: list[int]) -> int:
        return self._usage.of_clusters(clusters) + self._usage.of_outbox(owner)


def _clusters_of(queue: JobQueue, owner: str) -> list[int]:
    return [id for id, cluster in queue.clusters.items() if cluster.ad.get(TOKEN_SUBJECT) == owner]
