"""The Relay service: passes people's calls on to the nodes that the collector knows."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import TypeVar

from condorlet.classad import ClassAd
from condorlet.collector.store import AdStore
from condorlet.errors import CondorletError
from condorlet.model.query import jobs_in
from condorlet.proto import services
from condorlet.proto.common_pb2 import Empty, JobId, Query
from condorlet.proto.internal.knobs_pb2 import KnobList
from condorlet.proto.internal.relay_pb2 import (
    NodeName,
    RelayedDrain,
    RelayedKnobs,
    RelayedTail,
    RelayedVacate,
)
from condorlet.proto.schedd_pb2 import JobQuery, Selection
from condorlet.proto.startd_pb2 import TailReply
from condorlet.runtime.daemon.context import Context
from condorlet.runtime.ownership import owns
from condorlet.runtime.rpc.callers import Caller, current_caller
from condorlet.runtime.rpc.errors import Denied, Forbidden, Unavailable

log = logging.getLogger(__name__)

T = TypeVar("T")
S = TypeVar("S")

_DEADLINE = 15.0


class RelayService:
    def __init__(self, context: Context, store: AdStore) -> None:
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
        try:
            return await asyncio.wait_for(call(proxy), _DEADLINE)
        except (Unavailable, TimeoutError):
            raise Unavailable(f"the head answers, but {node} does not answer the head") from None
        except Denied:
            # Passed on as it is, this would blame the caller's token.
            raise CondorletError(f"What answers at {node}'s address does not accept the head.") from None

    def _address_of(self, node: str) -> str:
        addresses = self._store.node_addresses()
        if node not in addresses:
            raise CondorletError(f"The pool has no node {node!r}.")
        address = addresses.pop(node)
        if others := sorted(other for other, its in addresses.items() if its == address):
            raise CondorletError(f"{node} and {others[0]} both give {address} as their address.")
        return address

    async def _check_owner(self, caller: Caller, id: JobId) -> None:
        query = JobQuery(selection=Selection(jobs=[id]), query=Query(projection=["Owner"]))
        pages = [page async for page in self._context.schedd.queue(query)]
        clusters: dict[int, ClassAd] = {}
        jobs = [job for page in pages for job in jobs_in(page, clusters)]
        if not jobs:
            raise CondorletError(f"No such job: {id.cluster}.{id.proc}")
        if not owns(caller, jobs[0]):
            raise Forbidden(
                f"Permission denied: job {id.cluster}.{id.proc} is {jobs[0].string('Owner')}'s, "
                "and only its owner or an administrator may read its output."
            )
