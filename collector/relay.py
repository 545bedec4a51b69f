"""The Relay service: passes people's calls on to the nodes that the collector knows."""

from __future__ import annotations

import asyncio
import contextlib
import logging
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterator, Sequence
from typing import TypeVar, cast

from condorlet.classad import ClassAd
from condorlet.collector import sessions
from condorlet.collector.store import AdStore
from condorlet.errors import CondorletError
from condorlet.lang.config import Config
from condorlet.model.job_terms import as_submitted
from condorlet.model.query import jobs_in
from condorlet.proto import services
from condorlet.proto.common_pb2 import Empty, JobId, Query
from condorlet.proto.internal.knobs_pb2 import KnobList
from condorlet.proto.internal.relay_pb2 import (
    InputTaken,
    NodeName,
    RelayedDrain,
    RelayedKnobs,
    RelayedTail,
    RelayedVacate,
    SessionInput,
    SessionOutput,
    SessionRequest,
)
from condorlet.proto.schedd_pb2 import JobQuery, Selection
from condorlet.proto.startd_pb2 import TailReply
from condorlet.proto.text import to_field
from condorlet.runtime.daemon.background import closed_with_the_call
from condorlet.runtime.daemon.context import Context
from condorlet.runtime.ownership import owns
from condorlet.runtime.rpc.callers import Caller, current_caller
from condorlet.runtime.rpc.errors import Denied, Forbidden, Unavailable

log = logging.getLogger(__name__)

T = TypeVar("T")
S = TypeVar("S")

_DEADLINE = 15.0


class RelayService:
    def __init__(self, context: Context, store: AdStore, config: Callable[[], Config]) -> None:
        self._config = config
        self._context = context
        self._store = store

    async def vacate(self, call: RelayedVacate, /) -> Empty:
        return await self._command(
            "vacate", call.node, services.Startd, lambda node: node.vacate(call.request)
        )

    async def drain(self, call: RelayedDrain, /) -> Empty:
        return await self._command("drain", call.node, services.Startd, lambda node: node.drain(call.request))

    async def cancel_drain(self, call: NodeName, /) -> Empty:
        return await self._command("resume", call.node, services.Startd, lambda n: n.cancel_drain(Empty()))

    async def reconfig(self, call: NodeName, /) -> Empty:
        return await self._command(
            "reconfig", call.node, services.Daemon, lambda node: node.reconfig(Empty())
        )

    async def knobs(self, call: RelayedKnobs, /) -> KnobList:
        return await self._forward(call.node, services.Knobs, lambda node: node.look(call.request))

    async def tail(self, call: RelayedTail, /) -> TailReply:
        await self._check_owner(current_caller(), call.request.job)
        return await self._forward(call.node, services.Startd, lambda node: node.tail(call.request))

    def open_session(self, call: SessionRequest, /) -> AsyncIterator[SessionOutput]:
        return closed_with_the_call(self._relay_session(current_caller(), call))

    async def _relay_session(
        self, caller: Caller, call: SessionRequest
    ) -> AsyncGenerator[SessionOutput, None]:
        job, id = await self._job(call.job), f"{call.job.cluster}.{call.job.proc}"
        sessions.check_may_enter(caller, job)
        enabled = self._config().scoped("SCHEDD").expr("SCHEDD_ENABLE_SSH_TO_JOB")
        if not (node := sessions.node_of(job, enabled, self._context.clock.now())):
            yield SessionOutput(not_yet=f"Job {id} is not running.")
            return
        call.caller, call.owner = caller.name, to_field(as_submitted(job).string("Owner"))
        call.node_secret = self._store.secret_of(node)
        outputs = self._context.network.connect(services.Sessions, self._address_of_sessions(node)).open(call)
        async with contextlib.aclosing(cast(AsyncGenerator[SessionOutput, None], outputs)):
            with _blaming(node):
                async for output in outputs:
                    if output.session:
                        output.node = node
                        log.info("%s entered job %s on %s", caller.name or "the pool's own account", id, node)
                    yield output

    async def write_session(self, call: SessionInput, /) -> InputTaken:
        call.caller = current_caller().name
        proxy = self._context.network.connect(services.Sessions, self._address_of_sessions(call.node))
        with _blaming(call.node):
            return await proxy.write(call)

    def _address_of_sessions(self, node: str) -> str:
        return self._context.addresses["schedd"] if node == sessions.BESIDE_SCHEDD else self._address_of(node)

    async def _command(
        self, verb: str, node: str, interface: Callable[..., S], call: Callable[[S], Awaitable[T]]
    ) -> T:
        """Forward a call that changes a node, and log the caller, since the node sees only the head."""
        who = current_caller().name or "the pool's own account"
        reply = await self._forward(node, interface, call)
        log.info("%s told %s to %s", who, node, verb)
        return reply

    async def _forward(self, node: str, interface: Callable[..., S], call: Callable[[S], Awaitable[T]]) -> T:
        proxy = self._context.network.connect(interface, self._address_of(node))
        with _blaming(node):
            return await asyncio.wait_for(call(proxy), _DEADLINE)

    def _address_of(self, node: str) -> str:
        addresses = self._store.node_addresses()
        if node not in addresses:
            raise CondorletError(f"The pool has no node {node!r}.")
        address = addresses.pop(node)
        if others := sorted(other for other, its in addresses.items() if its == address):
            raise CondorletError(f"{node} and {others[0]} both give {address} as their address.")
        return address

    async def _job(self, id: JobId, projection: Sequence[str] = ()) -> ClassAd:
        query = JobQuery(selection=Selection(jobs=[id]), query=Query(projection=projection))
        pages = [page async for page in self._context.schedd.queue(query)]
        clusters: dict[int, ClassAd] = {}
        jobs = [job for page in pages for job in jobs_in(page, clusters)]
        if not jobs:
            raise CondorletError(f"No such job: {id.cluster}.{id.proc}")
        return jobs[0]

    async def _check_owner(self, caller: Caller, id: JobId) -> None:
        if not owns(caller, job := await self._job(id, ["Owner"])):
            raise Forbidden(
                f"Permission denied: job {id.cluster}.{id.proc} is {job.string('Owner')}'s, "
                "and only its owner or an administrator may read its output."
            )


@contextlib.contextmanager
def _blaming(node: str) -> Iterator[None]:
    try:
        yield
    except (Unavailable, TimeoutError):
        raise Unavailable(f"the head answers, but {node} does not answer the head") from None
    except Denied:
        # Passed on as it is, this would blame the caller's token.
        raise CondorletError(f"What answers at {node}'s address does not accept the head.") from None
