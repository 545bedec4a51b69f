"""A schedd on its own, on a still clock. The test plays the negotiator and the startd, message by message."""

import asyncio
import functools
import inspect
import itertools
import re

from condorlet.classad import ClassAd, encode, parse
from condorlet.proto import services
from condorlet.proto.claims_pb2 import Accepted, Ended, Exit, Report, Started, SyncRequest
from condorlet.proto.common_pb2 import Ad, Empty
from condorlet.proto.internal.spool_pb2 import SpoolPart
from condorlet.proto.schedd_pb2 import Claim, DemandRequest, MatchRequest, SlotMatch, SubmitPart
from condorlet.runtime.clock import Clock
from condorlet.runtime.rpc.callers import calling_as
from condorlet.runtime.rpc.streams import each_of
from support.local import LocalPool

START = 1_800_000_000.0
SLOT = {
    "Name": "slot1_1@node1",
    "Machine": "node1",
    "SlotID": 1,
    "DynamicSlot": True,
    "OpSys": "LINUX",
    "CondorVersion": "$CondorVersion: 25.14.1 $",
    "Cpus": 1,
    "Memory": 2048,
    "Disk": 1 << 20,
    "HasFileTransfer": True,
    "FileSystemDomain": "test",
    "Requirements": True,
}


class _Wakeable:
    def interfaces(self):
        return {services.Startd: self}

    async def wake(self, request):
        return request


class LoneSchedd(LocalPool):
    def __init__(self, root, config=""):
        super().__init__(root, config, nodes=0)
        self.clock = Clock(lambda: START)
        self.slot = ClassAd({**SLOT, "Arch": self.config.get("ARCH")})
        self.incarnation = 1
        self.claims, self.attempts = [], {}
        self._sequence = itertools.count(1)
        self._answered = 0

    async def __aenter__(self):
        await self.start("collector")
        await self.start("schedd")
        self.listen("node1", _Wakeable())
        return self

    async def restart(self):
        await self.stop("schedd")
        await self.start("schedd")

    async def advance(self, seconds):
        self.clock.advance(seconds)
        for _ in range(10):
            await asyncio.sleep(0)

    async def spool(self, caller, shared=None, shadow=None, **attributes):
        """Submit one job with no files, as someone with a token. Returns its cluster."""
        with calling_as(caller):
            cluster = (await self.schedd.new_cluster(Empty())).cluster
            basics = {"JobStatus": 1, "Iwd": "/", "Requirements": True, **(shared or {})}
            common, own = (Ad(json=encode(ClassAd(each))) for each in (basics, {"ProcId": 0, **attributes}))
            parts = (
                SubmitPart(cluster=cluster, shared=common, jobs=[own]),
                SubmitPart(cluster=cluster, last=True),
            )
            await self.connect(services.Spool, "schedd").submit(
                each_of([SpoolPart(jobs=p, shadow=shadow) for p in parts])
            )
        return cluster

    async def job(self, cluster=1, proc=0):
        which = f"ClusterId == {cluster} && ProcId == {proc}"
        (job,) = await self.queue(which) + await self.history(which)
        return job

    async def values(self, names, cluster=1, proc=0):
        job = await self.job(cluster, proc)
        return [parse(name).evaluate(job, None, self.clock.now()) for name in names.split()]

    def events(self, log="job.log"):
        return " ".join(re.findall(r"^(\d{3}) \(", "\n".join(self.read(log)), re.MULTILINE))

    async def demand(self, *significant):
        (page,) = [page async for page in self.schedd.demand(DemandRequest(significant=significant))]
        return page

    async def match(self):
        """Give the most urgent class a new claim."""
        page = await self.demand()
        wanted = min(
            page.autoclusters, key=lambda c: ([-p for p in c.priority], c.first.cluster, c.first.proc)
        )
        claim = Claim(
            id=f"c{next(self._sequence)}", node="node1", slot="slot1@node1", submitter=wanted.submitter
        )
        matches = [SlotMatch(autocluster=wanted.id, claim=claim, address="node1:1")]
        request = MatchRequest(epoch=page.epoch, round=page.round, matches=matches)
        await self.schedd.match(request)
        return request

    def request(self, *reports):
        return SyncRequest(
            node="node1",
            address="node1:1",
            incarnation=self.incarnation,
            sequence=next(self._sequence),
            answered=self._answered,
            claims=self.claims,
            attempts=self.attempts,
            reports=reports,
        )

    async def sync(self, *reports):
        request = self.request(*reports)
        reply = await self.schedd.sync(request)
        self._answered = request.sequence
        self.claims = [claim for claim in self.claims if claim not in reply.release]
        for start in reply.start:
            self.attempts[start.attempt] = 0
            self.claims += [start.claim] * start.HasField("new_claim")
        return reply

    def report(self, **what):
        """The next report of the only attempt."""
        (attempt,) = self.attempts
        self.attempts[attempt] += 1
        report = Report(attempt=attempt, index=self.attempts[attempt], time=self.clock.now(), **what)
        if what.keys() & {"ended", "refused"}:
            del self.attempts[attempt]
        return report

    def accepted(self):
        sizes = {name: self.slot.number(name) for name in ("Cpus", "Memory", "Disk")}
        slot = Ad(json=encode(self.slot))
        return self.report(accepted=Accepted(slot=self.slot["Name"], slot_ad=slot, provisioned=sizes))

    async def run(self):
        """Get the next job executing, on the claim that it was just given or else on a new one."""
        if not self.attempts:
            await self.match()
            await self.sync()
        return await self.sync(self.accepted(), self.report(started=Started()))

    async def end(self, **how):
        return await self.sync(self.report(ended=Ended(**how)))

    async def exit(self, code):
        return await self.end(exited=Exit(code=code))


def with_schedd(config=""):
    """Turn `async def test(schedd, ...)` into a test with a LoneSchedd."""

    def decorate(test):
        @functools.wraps(test)
        def run(tmp_path, **arguments):
            async def main():
                async with LoneSchedd(tmp_path, config) as schedd:
                    await test(schedd, **arguments)

            asyncio.run(main())

        _, *rest = inspect.signature(test).parameters.values()
        first = inspect.Parameter("tmp_path", inspect.Parameter.POSITIONAL_OR_KEYWORD)
        run.__signature__ = inspect.Signature([first, *rest])
        return run

    return decorate


def job(*lines, count=1):
    return "\n".join(["executable = /bin/true", "log = job.log", *lines, f"queue {count}"])
