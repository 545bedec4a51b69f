"""Stops a local pool's daemons for condor_off and condor_restart, once their jobs have left."""

import asyncio
import contextlib

from condorlet.pool.supervisor.master import ManagedDaemon, Master
from condorlet.proto import services
from condorlet.proto.common_pb2 import Empty
from condorlet.proto.startd_pb2 import RetireRequest
from condorlet.runtime.roles import is_node
from condorlet.runtime.rpc.errors import RpcError
from condorlet.runtime.rpc.peers import GrpcNetwork

_ASK_EVERY = 0.1
_CALL_TIMEOUT = 10.0


class Shutdown:
    """The daemons that one order is to stop. While it waits for their jobs, they may die or get others."""

    def __init__(self, master: Master, action: str, daemons: list[ManagedDaemon]) -> None:
        self._master = master
        self._action = action
        self._starts = {daemon: daemon.starts for daemon in daemons}

    def due(self) -> list[ManagedDaemon]:
        """Those that have the process which got the order, and those that are to have none at all."""
        return [
            daemon
            for daemon, starts in self._starts.items()
            if self._master.daemons.get(daemon.name) is daemon
            and (
                daemon.starts == starts or self._action == "exit" or (self._action == "off" and daemon.is_off)
            )
        ]

    async def await_jobs(self, manner: str, network: GrpcNetwork, timeout: float | None) -> None:
        """Let the daemons' jobs leave in that manner."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while any(await asyncio.gather(*(_has_jobs(each, manner, network) for each in self.due()))):
                    await asyncio.sleep(_ASK_EVERY)

    async def turn_off(self) -> None:
        """The schedd outlasts the nodes, to record their evictions, and the collector hears of each end."""
        names = [daemon.name for daemon in self.due()]
        for group in ([*filter(is_node, names), "negotiator"], ["schedd"], ["collector"]):
            await self._master.turn_off(name for name in group if name in names)


async def _has_jobs(daemon: ManagedDaemon, manner: str, network: GrpcNetwork) -> bool:
    """As in HTCondor, jobs outlive a schedd and reconnect, unless it leaves peacefully."""
    if not daemon.serving or daemon.port is None:
        return False
    try:
        async with asyncio.timeout(_CALL_TIMEOUT):
            if is_node(daemon.name):
                startd = network.connect(services.Startd, daemon.port.nearest)
                left = await startd.retire(RetireRequest(manner=manner.upper()))
                # A job whose end the schedd has not heard of would run again.
                return bool(left.jobs or (left.has_reports and manner == "peaceful"))
            if daemon.name == "schedd" and manner == "peaceful":
                return bool(
                    (await network.connect(services.Schedd, daemon.port.nearest).retire(Empty())).jobs
                )
    except (RpcError, TimeoutError):
        return manner == "peaceful"
    return False
