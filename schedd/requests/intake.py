"""Takes in a submit as all or nothing, and lets other calls in while it does.

Its jobs are stored as they arrive, but stay invisible while their cluster's id is still only reserved.
One last commit stores the clusters, and with that the jobs count. Further commits log their submit
events, if they are many, and the answer waits for those.
"""

import asyncio
import functools
from collections.abc import AsyncIterator

from condorlet.classad import decode
from condorlet.proto.schedd_pb2 import SubmitPart
from condorlet.runtime.daemon.background import SLICE_PAUSE, time_slice
from condorlet.runtime.ownership import TOKEN_SUBJECT
from condorlet.runtime.rpc.errors import Forbidden, Refused, Unavailable
from condorlet.schedd.requests.admission import Submission
from condorlet.schedd.requests.quota import Quota
from condorlet.schedd.state.journal import Journal
from condorlet.schedd.state.state import State
from condorlet.schedd.state.store import Store
from condorlet.schedd.state.usage import PER_ROW

_JOBS_PER_COMMIT = 2000
_LOOK_EVERY = 0.01


class Intake:
    def __init__(self, journal: Journal, store: Store, quota: Quota) -> None:
        self._quota = quota
        self._sizes: dict[Submission, int] = {}
        """The bytes of each submit with a token that is under way."""
        self._journal = journal
        self._store = store
        self._staging: dict[int, Submission] = {}
        """By cluster, the submit whose jobs are in the store. A repeat takes over from the one before."""
        self._abandoned = set(store.half_submitted())
        self._restaged: set[int] = set()
        """Clusters of which an earlier submit may have stored jobs, and more of them than this one has."""

    async def new_cluster(self, owner: str) -> int:
        def reserve(state: State, _: float) -> int:
            # Any commit would do for the tidying; this one comes with every submit.
            state.queue.discard_staged(sorted(self._abandoned))
            self._abandoned.clear()
            return state.queue.reserve_cluster(owner)

        return await self._journal.change(reserve)

    async def submit(self, submission: Submission, parts: AsyncIterator[SubmitPart]) -> None:
        try:
            async for part in parts:
                if part.cluster not in submission.clusters:
                    self._check_reserved_for(submission.caller.name, part.cluster)
                    if part.cluster in self._staging or part.cluster in self._abandoned:
                        self._restaged.add(part.cluster)
                    self._staging[part.cluster] = submission
                    self._abandoned.discard(part.cluster)
                if submission.caller.name:
                    self._check_room(submission, part)
                time_is_up = time_slice()
                for _ in submission.add(part):
                    if time_is_up():
                        await asyncio.sleep(SLICE_PAUSE)
                        time_is_up = time_slice()
                if part.last:
                    await self._journal.change(functools.partial(self._accept, submission))
                    await self._announced(submission)
                    return
                if len(submission.unstored) >= _JOBS_PER_COMMIT:
                    await self._journal.change(functools.partial(self._stage, submission))
            raise Refused("The submit ended before its last part. Nothing was queued.")
        finally:
            self._sizes.pop(submission, None)
            for id, cluster in submission.clusters.items():
                if self._journal.state.queue.clusters.get(id) is not cluster:
                    cluster.dissolve()
            for id in [id for id, owner in self._staging.items() if owner is submission]:
                del self._staging[id]
                self._restaged.discard(id)
                if self._store.is_reserved(id):
                    self._abandoned.add(id)

    async def _announced(self, submission: Submission) -> None:
        """Wait until the submit events are logged. The jobs are queued whatever happens here."""
        for id in submission.clusters:
            while id in self._journal.state.queue.log.owed and not self._journal.trouble:
                await asyncio.sleep(_LOOK_EVERY)

    def _check_room(self, submission: Submission, part: SubmitPart) -> None:
        owner = submission.caller.name
        self._sizes[submission] = self._sizes.get(submission, 0) + part.ByteSize() + PER_ROW * len(part.jobs)
        if self._store.is_reserved(part.cluster):  # A repeat of a submit that was queued takes no room.
            arriving = sum(size for each, size in self._sizes.items() if each.caller.name == owner)
            self._quota.check(self._journal.state.queue, owner, arriving, "Nothing was queued.")

    def _check_reserved_for(self, name: str, id: int) -> None:
        if not 0 < id <= self._journal.state.queue.last_cluster:
            raise Refused("A cluster's id must come from NewCluster. Nothing was queued.")
        if (owner := self._store.reserved_for(id)) is None:
            used = self._store.cluster_ad(id)
            owner = used.string(TOKEN_SUBJECT) if used else name
        if owner != name:
            raise Forbidden(f"Permission denied: cluster {id} is someone else's. Nothing was queued.")

    def _is_new(self, submission: Submission, state: State) -> bool:
        """Whether the submit is new, and not a repeat of one whose answer was lost."""
        queue, ids = state.queue, submission.clusters
        if any(id in queue.clusters or not self._store.is_reserved(id) for id in ids):
            return False
        if any(self._staging.get(id) is not submission for id in ids):
            raise Unavailable("The same submit has been sent again meanwhile.")
        return True

    def _check_repeat(self, submission: Submission, state: State) -> None:
        """Refuse other jobs under a used id.

        A restored queue gives out ids that a submit may already hold.
        """
        for id in submission.clusters:
            queued = state.queue.clusters.get(id)
            stored = decode(queued.text) if queued else self._store.cluster_ad(id)
            if stored is not None and not submission.is_repeat_of(stored):
                raise Refused(f"Cluster {id} already holds other jobs. Nothing was queued: submit again.")

    def _stage(self, submission: Submission, state: State, now: float) -> None:
        if self._is_new(submission, state):
            self._store_jobs(submission, state)
        submission.unstored = []

    def _store_jobs(self, submission: Submission, state: State) -> None:
        stale = sorted(self._restaged.intersection(submission.clusters))
        self._restaged.difference_update(stale)
        state.queue.discard_staged(stale)
        state.queue.stage(submission.unstored)

    def _accept(self, submission: Submission, state: State, now: float) -> None:
        if not self._is_new(submission, state):
            self._check_repeat(submission, state)
            return
        queue, arriving = state.queue, submission.jobs_by_owner()
        submission.admission.check_limit("MAX_JOBS_SUBMITTED", len(queue.jobs) + arriving.total())
        for owner, count in arriving.items():
            submission.admission.check_limit("MAX_JOBS_PER_OWNER", count + queue.counts.by_owner[owner])
        self._store_jobs(submission, state)
        self._quota.add(submission.caller.name, self._sizes.pop(submission, 0))
        for cluster in submission.close():
            queue.submit(cluster, now, logged=cluster.id in submission.logged)
