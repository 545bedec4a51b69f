"""The Membership service: the head's side of workers that come, stay and are gone for good."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable

from condorlet import __version__
from condorlet.collector.store import Sender
from condorlet.errors import CondorletError
from condorlet.pool.membership.enrolment import STARTS_PER_GENERATION, generation_at, revoke_node
from condorlet.proto.common_pb2 import Empty, Query
from condorlet.proto.internal.membership_pb2 import CheckInReply, CheckInRequest, ForgetRequest
from condorlet.proto.schedd_pb2 import NodesGoneRequest
from condorlet.runtime.clock import wall_time
from condorlet.runtime.daemon.advertiser import find_ads, withdrawal
from condorlet.runtime.daemon.context import Context
from condorlet.runtime.rpc.callers import Level, current_caller
from condorlet.runtime.rpc.errors import RpcError, Unavailable
from condorlet.runtime.security.authority import Authority

log = logging.getLogger(__name__)

_CALL_BACK_TIMEOUT = 5.0
"""Seconds. A channel that failed a moment ago refuses calls until it has connected again."""
_AD_TIMEOUT = 5.0
_LIFE_TIMEOUT = 2.0
_POLL_INTERVAL = 0.05


class MembershipService:
    def __init__(
        self,
        context: Context,
        authority: Authority,
        sender: Callable[[str], Sender],
        check_health: Callable[[str], Awaitable[str]],
    ) -> None:
        self._context = context
        self._authority = authority
        self._sender = sender
        self._check_health = check_health

    async def check_in(self, request: CheckInRequest) -> CheckInReply:
        caller, reply = current_caller(), CheckInReply(version=__version__, now=wall_time())
        if request.version != __version__:
            log.warning("%s is turned away: it runs condorlet %r", caller.name, request.version[:40])
        elif request.address and caller.has(Level.NODE):
            reply.unreachable = await self._why_unreachable(request.address, _CALL_BACK_TIMEOUT)
            if request.starting and not reply.unreachable:
                await self._await_ad(caller.name, request.address)
            reply.incarnation, address = self._sender(caller.name)
            if address not in ("", request.address):
                reply.namesake = await self._answering_as(caller.name, but=request.address)
        elif caller.has(Level.NODE):
            reply.namesake = await self._answering_as(caller.name)
        return reply

    async def forget(self, request: ForgetRequest) -> Empty:
        who, name = current_caller().name, self._known(request.node)
        if await self._answering_as(name):
            raise CondorletError(
                f"{name} still answers, so its jobs would run twice.\n"
                "  Run `condorlet down` there, or revoke its token and wait for it to stop."
            )
        # In this order, so that it cannot come back in between and be told to go on.
        await asyncio.to_thread(revoke_node, self._authority, name)
        later = generation_at(wall_time()) * STARTS_PER_GENERATION
        await self._context.collector.update(withdrawal(name, later))
        await self._context.schedd.nodes_gone(NodesGoneRequest(nodes=[name]))
        log.info("%s is gone for good, says %s", name, who or "the pool's own account")
        return Empty()

    def _known(self, name: str) -> str:
        nodes = [record for record in self._authority.issued() if record.key]
        for record in reversed(nodes):
            if record.name.lower() == name.lower():
                return record.name
        present = sorted(record.name for record in nodes if not record.revoked)
        raise CondorletError(f'No node has joined as "{name}".\n  The nodes: {", ".join(present) or "none"}.')

    async def _answering_as(self, name: str, but: str = "") -> str:
        """The address of that node's startd; empty if it has none that answers, other than at `but`."""
        addresses = await self._advertised()
        address = addresses.pop(name, "")
        # Its ad may be stale, and its address another node's by now.
        if address in ("", but, *addresses.values()) or await self._why_unreachable(address, _LIFE_TIMEOUT):
            return ""
        return address

    async def _why_unreachable(self, address: str, timeout: float) -> str:
        """Why the startd there does not answer; empty if it does."""
        cause = "no answer came"
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while True:
                    try:
                        await self._check_health(address)
                    except Unavailable as error:
                        cause = _last_clause(error)
                    except RpcError as error:
                        return str(error)
                    else:
                        return ""
                    await asyncio.sleep(_POLL_INTERVAL)
        return cause

    async def _await_ad(self, name: str, address: str) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_AD_TIMEOUT):
                while self._sender(name).address != address:
                    await asyncio.sleep(_POLL_INTERVAL)

    async def _advertised(self) -> dict[str, str]:
        """The nodes' addresses, by name."""
        ads = await find_ads(self._context.collector, "StartD", Query(projection=["Machine", "MyAddress"]))
        return {ad.string("Machine"): ad.string("MyAddress").strip("<>") for ad in ads}


def _last_clause(error: Unavailable) -> str:
    """gRPC's message is a chain of causes, with the one that matters at its end."""
    return str(error).rpartition(": ")[2]
