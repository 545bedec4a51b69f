"""Runs a person's jobs of the scheduler and local universes, such as DAG managers, on their own machine.

It is a startd like the one beside the schedd, on a thread of the shadow. So these jobs have attempts,
leases, policy and signals as any do. It runs each job as the shadow's record has it, whatever the head sends.
"""

import asyncio
import contextlib
import logging
import os
import threading
from collections.abc import Callable
from typing import TypeVar, cast

from condorlet.classad import ClassAd, decode, encode
from condorlet.client.client import Session
from condorlet.client.shadow_folder import ShadowFolder
from condorlet.client.spooling.records import Records
from condorlet.lang.codes import Reason
from condorlet.lang.config import from_text
from condorlet.proto import services
from condorlet.proto.claims_pb2 import Accepted, Ended, Interruption, Report, Start, SyncReply, SyncRequest
from condorlet.proto.collector_pb2 import UpdateReply, UpdateRequest
from condorlet.proto.common_pb2 import Empty
from condorlet.proto.internal.spool_pb2 import ShadowSync
from condorlet.runtime.clock import Clock, keep_up_after_sleep, wall_time
from condorlet.runtime.daemon.context import Context
from condorlet.runtime.roles import CENTRAL_DAEMONS
from condorlet.runtime.rpc.peers import GrpcNetwork
from condorlet.startd.launch.processes import ProcessLauncher
from condorlet.startd.local_config import local_config
from condorlet.startd.service import StartdService

log = logging.getLogger(__name__)

T = TypeVar("T")

_NAME = "schedd"
"""The name of the startd beside the schedd, whose slot the orders name."""


class LocalJobs:
    """The startd's thread. If it fails, the whole shadow ends, and is started again."""

    def __init__(self, folder: ShadowFolder, session: Session, incarnation: int) -> None:
        self._loop = asyncio.new_event_loop()
        self._woken = asyncio.Event()
        self._is_wanted = True
        self._thread = threading.Thread(target=self._run, args=(folder, session, incarnation), daemon=True)
        self._thread.start()

    def wake(self) -> None:
        self._loop.call_soon_threadsafe(self._woken.set)

    def stop(self) -> None:
        self._is_wanted = False
        self.wake()
        self._thread.join()
        self._loop.close()

    def _run(self, folder: ShadowFolder, session: Session, incarnation: int) -> None:
        try:
            self._loop.run_until_complete(self._serve(folder, session, incarnation))
        except Exception:
            log.exception("The shadow cannot run jobs on this machine.")
            os._exit(1)

    async def _serve(self, folder: ShadowFolder, session: Session, incarnation: int) -> None:
        async with contextlib.AsyncExitStack() as stack:
            network = await stack.enter_async_context(GrpcNetwork(lambda _: session.credentials))
            shadows = network.connect(services.Shadows, session.head.daemons()["schedd"])
            head = _Head(shadows, stack.enter_context(Records(folder)))
            addresses = dict.fromkeys(CENTRAL_DAEMONS, "")
            context = Context(_NAME, "", incarnation, folder.path, Clock(), head, addresses)
            startd = StartdService(context, local_config(), ProcessLauncher(folder.path))
            await startd.start()
            stack.push_async_callback(startd.stop)
            sleeps = keep_up_after_sleep(context.clock, context.node_clocks[_NAME])
            stack.callback(asyncio.create_task(sleeps).cancel)
            while self._is_wanted:
                await self._woken.wait()
                self._woken.clear()
                await startd.wake(Empty())


class _Head:
    """The startd's whole network: a schedd whose orders are checked against the record, and no collector."""

    def __init__(self, shadows: services.Shadows, records: Records) -> None:
        self._shadows = shadows
        self._records = records
        config = from_text("")
        self._host = {"arch": config.get("ARCH") or "", "opsys": config.get("OPSYS") or ""}
        self._clusters: dict[int, ClassAd] = {}
        """By attempt, the head's ad of its cluster."""
        self._refusals: list[Report] = []

    def connect(self, interface: Callable[..., T], address: str) -> T:
        return cast(T, self)

    async def update(self, request: UpdateRequest) -> UpdateReply:
        return UpdateReply()

    async def wake(self, request: Empty) -> Empty:
        return Empty()

    async def sync(self, request: SyncRequest) -> SyncReply:
        call = ShadowSync(shadow=self._records.shadow, request=request, **self._host)
        call.request.ClearField("known_clusters")
        call.request.reports.extend(self._refusals)
        theirs = await self._shadows.sync(call)
        self._refusals = []
        self._clusters = {id: ad for id, ad in self._clusters.items() if id in request.attempts}
        reply = SyncReply(release=theirs.release, stop=theirs.stop, more=theirs.more)
        reply.schedd_nonce = theirs.schedd_nonce
        for start in theirs.start:
            shared = self._clusters[start.attempt] = decode(theirs.clusters[start.job.cluster].json)
            if (job := self._records.local_job(decode(start.ad.json, shared))) is None:
                self._refusals += _refusal(start)
                reply.more = True
                continue
            job["Requirements"] = True  # The schedd has checked the ones that it has.
            reply.start.append(start)
            reply.start[-1].ad.json = encode(job)
            reply.clusters[start.job.cluster].json = encode(ClassAd())
        for refresh in theirs.refresh:
            # This chooses only the job's soft signal, and what condor_chirp reads.
            queued = decode(refresh.ad.json, self._clusters.get(refresh.attempt))
            reply.refresh.add(attempt=refresh.attempt).ad.json = encode(queued.flattened())
        return reply


def _refusal(start: Start) -> list[Report]:
    """The reports that have a job held which was not submitted to run here."""
    reason = "The job was not submitted from this machine for the scheduler or the local universe"
    ended = Ended(failed=Interruption(reason=reason, code=Reason.FailedToCreateProcess), claim_closed=True)
    return [
        Report(attempt=start.attempt, index=1, time=wall_time(), accepted=Accepted(unfit=True)),
        Report(attempt=start.attempt, index=2, time=wall_time(), ended=ended),
    ]
