"""Stops a local pool's daemons for condor_off and condor_restart, once their jobs have left."""

import asyncio
import contextlib
from collections.abc import Callable

from condorlet.pool.supervisor.master import ManagedDaemon, Master
from condorlet.proto import services
from condorlet.proto.common_pb2 import Empty
from condorlet.proto.startd_pb2 import RetireRequest
from condorlet.runtime.roles import is_node
from condorlet.runtime.rpc.errors import RpcError
from condorlet.runtime.rpc.peers import GrpcNetwork

_ASK_EVERY = 0.1
_CALL_TIMEOUT = 10.0


async def await_jobs(
    daemons: list[ManagedDaemon], manner: str, network: Callable[[], GrpcNetwork], timeout: float | None
) -> list[ManagedDaemon]:
    """Let the daemons' jobs leave in that manner. Returns those that have not been started anew since."""
    starts = {daemon: daemon.starts for daemon in daemons}

    def left() -> list[ManagedDaemon]:
        return [daemon for daemon in daemons if daemon.starts == starts[daemon]]

    with contextlib.suppress(TimeoutError):
        async with network() as calls, asyncio.timeout(timeout):
            while any(await asyncio.gather(*(_has_jobs(each, manner, calls) for each in left()))):
                await asyncio.sleep(_ASK_EVERY)
    return left()


async def _has_jobs(daemon: ManagedDaemon, manner: str, network: GrpcNetwork) -> bool:
    """As in HTCondor, jobs outlive a schedd and reconnect, unless it leaves peacefully."""
    if not daemon.serving or daemon.port is None:
        return False
    try:
        async with asyncio.timeout(_CALL_TIMEOUT):
            if is_node(daemon.name):
                request = RetireRequest(manner=manner.upper())
                return bool(
                    (await network.connect(services.Startd, daemon.port.nearest).retire(request)).jobs
                )
            if daemon.name == "schedd" and manner == "peaceful":
                return bool(
                    (await network.connect(services.Schedd, daemon.port.nearest).retire(Empty())).jobs
                )
    except (RpcError, TimeoutError):
        return manner == "peaceful"
    return False


async def turn_off(master: Master, names: list[str]) -> None:
    """The schedd outlasts the nodes, to record their evictions, and the collector hears of each end."""
    for group in ([*filter(is_node, names), "negotiator"], ["schedd"], ["collector"]):
        await master.turn_off(name for name in group if name in names)
