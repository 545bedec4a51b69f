"""A DAG manager's calls to the schedd. Each is safe to repeat, and is repeated until it is answered."""

import asyncio
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

from condorlet.classad import ClassAd, decode, encode, unparse
from condorlet.client.requests import act_request
from condorlet.client.retry import retry_forever
from condorlet.dagman.publishing import Publisher
from condorlet.model.job_terms import SPOOLED
from condorlet.model.query import jobs_in
from condorlet.proto import services
from condorlet.proto.common_pb2 import JobId, Query
from condorlet.proto.internal.nodejobs_pb2 import FollowReply, FollowRequest
from condorlet.proto.schedd_pb2 import (
    ActRequest,
    JobQuery,
    NewClustersRequest,
    Selection,
    SubmitEachRequest,
    SubmitPart,
    SubmitReply,
)
from condorlet.proto.text import from_field, to_field
from condorlet.runtime.rpc.errors import Refused, Unavailable
from condorlet.runtime.rpc.streams import each_of

if TYPE_CHECKING:
    from condorlet.dagman.spooler import NodeSpooler

_PASSING = (Unavailable, Refused)
"""A schedd that cannot write its queue refuses, so most calls wait a refusal out too."""
_SMALL_SUBMIT = 64 << 10
_SUBMITS_PER_CALL = 50
_FROM_JOB_AD = re.compile(rb"(?m)^(ClusterId|ProcId|JobRunCount|JobStartDate) = (\d+)$")


class ScheddCalls:
    """The calls that one DAG manager makes, with its place in the schedd's stream of job changes."""

    def __init__(
        self,
        schedd: services.Schedd,
        node_jobs: services.NodeJobs,
        manager: JobId,
        owner: str,
        spooler: "NodeSpooler | None" = None,
    ) -> None:
        self.spooler = spooler
        self._schedd = schedd
        self._node_jobs = node_jobs
        self._manager = manager
        self._owner = owner
        self._signature = f" (by user {owner})"
        self._epoch, self._sequence = "", 0
        self._counts_sent: Mapping[str, int | str] = {}
        self.publisher = Publisher()
        self.missed: set[int] = set()
        """The clusters whose jobs may have ended while the manager was not following them."""

    def forget(self) -> None:
        """Have the next `follow` bring the whole state of its clusters."""
        self._epoch = ""

    async def follow(
        self, clusters: Iterable[int], counts: Mapping[str, int | str], alarm: float
    ) -> FollowReply:
        """Report the DAG's counts, and wait for its jobs to change or for the time `alarm`.

        The call may be cancelled: the changes then come with the next.
        """
        while True:
            request = FollowRequest(
                manager=self._manager, epoch=self._epoch, sequence=self._sequence, alarm=alarm
            )
            request.clusters.extend(() if self._epoch else clusters)
            self.missed.update(request.clusters)
            if changed := {
                name: count for name, count in counts.items() if self._counts_sent.get(name) != count
            }:
                request.progress.json = encode(ClassAd(changed))
            self._counts_sent = {
                name: count for name, count in self._counts_sent.items() if name not in changed
            }
            if self._epoch:
                self.publisher.fill(request.report)
                request.alarm = 0 if self.publisher.has_more else alarm
            reply = await retry_forever(partial(self._node_jobs.follow, request), _PASSING)
            if reply.epoch == self._epoch:
                self.publisher.delivered()
            else:
                self.publisher.repeat()
            self._epoch, self._sequence, self._counts_sent = reply.epoch, reply.sequence, counts
            if reply.epoch:
                return reply

    async def report_end(self, counts: Mapping[str, int | str]) -> None:
        """Report the DAG's last counts, and all that is left to tell of its nodes."""
        await self.follow((), counts, 0)
        while self.publisher.has_more:
            await self.follow((), counts, 0)

    async def reserve(self, count: int) -> list[int]:
        if not count:
            return []
        call = partial(self._schedd.new_clusters, NewClustersRequest(count=count))
        replies = (await retry_forever(call, _PASSING)).clusters
        if self.spooler:
            self.spooler.terms = replies[-1]
        return sorted(reply.cluster for reply in replies)

    async def submit(self, submits: Sequence[Sequence[SubmitPart]]) -> list[SubmitReply | Refused]:
        """Make these submits, each all or nothing. Small ones share a call."""
        is_small = all(len(parts) == 1 and parts[0].ByteSize() <= _SMALL_SUBMIT for parts in submits)
        if self.spooler or not is_small:
            return await asyncio.gather(*map(self._submit_one, submits))
        answers: list[SubmitReply | Refused] = []
        for first in range(0, len(submits), _SUBMITS_PER_CALL):
            request = SubmitEachRequest(submits=[part for (part,) in submits[first:][:_SUBMITS_PER_CALL]])
            reply = await retry_forever(partial(self._schedd.submit_each, request), Unavailable)
            answers += (
                each.queued if each.HasField("queued") else Refused(from_field(each.refusal))
                for each in reply.outcomes
            )
        return answers

    async def _submit_one(self, parts: Sequence[SubmitPart]) -> SubmitReply | Refused:
        try:
            if self.spooler:
                return await retry_forever(partial(self.spooler.submit, parts), Unavailable)
            return await retry_forever(lambda: self._schedd.submit(each_of(parts)), Unavailable)
        except Refused as refusal:
            return refusal

    async def remove(self, clusters: Sequence[int], reason: str) -> None:
        """Remove the clusters' jobs, except those that have completed and only stay in the queue."""
        await self._act(
            ActRequest.REMOVE, Selection(clusters=clusters), "JobStatus != 4", reason + self._signature
        )

    async def remove_all(self, constraint: str, reason: str) -> None:
        constraint = f"({constraint}) && JobStatus != 4"
        await self._act(ActRequest.REMOVE, Selection(), constraint, reason + self._signature)

    async def hold_manager(self, reason: str) -> None:
        await self._act(ActRequest.HOLD, Selection(jobs=[self._manager]), "", reason)

    async def _act(self, action: ActRequest.Action, jobs: Selection, constraint: str, reason: str) -> None:
        request = act_request(action, jobs, to_field(constraint), reason=reason)

        async def call() -> None:
            async for _ in self._schedd.act(request):
                pass

        await retry_forever(call, _PASSING)

    async def live_nodes(self) -> set[tuple[str, int]]:
        """The node and the cluster of each of the manager's jobs that has not ended."""
        live = f"DAGManJobId =?= {self._manager.cluster} && JobStatus != 3 && JobStatus != 4"
        # Anyone's spooled job can name a manager.
        own = f"Owner =?= {unparse(self._owner)}" if self.spooler else f"{SPOOLED} =!= true"
        query = Query(constraint=to_field(f"{live} && {own}"), projection=["ClusterId", "DAGNodeName"])

        async def call() -> set[tuple[str, int]]:
            clusters: dict[int, ClassAd] = {}
            return {
                (job.string("DAGNodeName"), job.integer("ClusterId"))
                async for page in self._schedd.queue(JobQuery(query=query))
                for job in jobs_in(page, clusters)
            }

        return await retry_forever(call, _PASSING)

    async def finds(self, query: JobQuery) -> bool:
        async def call() -> bool:
            return bool([job async for page in self._schedd.queue(query) for job in page.jobs])

        return await retry_forever(call, _PASSING)


async def own_job(schedd: services.Schedd, job_ad: bytes) -> ClassAd:
    """The ad of a manager that runs as a process, given the text of its `.job.ad`.

    That text cannot be read back whole, since a line break in a path or a variable ends its line. So it
    gives only the job's id and what this start has counted, which the schedd may not have heard yet.
    """
    told = {name.decode(): int(value) for name, value in _FROM_JOB_AD.findall(job_ad)}
    id = JobId(cluster=told["ClusterId"], proc=told["ProcId"])
    job = decode((await retry_forever(lambda: schedd.story(id), Unavailable)).ad.json)
    job.update(told)
    return job


def next_look(since: float, now: float) -> float:
    """When to poll for something that the schedd does not report.

    The polls grow further apart, since a jump in time stops at each.
    """
    return now + max(1.0, (now - since) / 10)
