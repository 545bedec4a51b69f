"""A peaceful shutdown: no new job starts, and the pool stops once the running ones have finished."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from condorlet.pool.supervisor.master import cancel_all
from condorlet.proto.common_pb2 import Retirement
from condorlet.runtime.rpc.errors import RpcError
from condorlet.runtime.rpc.peers import GrpcNetwork

_ASK_EVERY = 0.25
_CALL_TIMEOUT = 10.0


class PeacefulStop:
    """Repeats `retire`, which a daemon forgets if it restarts, until nothing runs. Then it calls `stop`."""

    def __init__(
        self,
        retire: Callable[[GrpcNetwork], Awaitable[Retirement]],
        network: Callable[[], GrpcNetwork],
        stop: Callable[[], None],
        log: logging.Logger,
    ) -> None:
        self._retire = retire
        self._network = network
        self._stop = stop
        self._log = log
        self._tasks: list[asyncio.Task[None]] = []
        self._awaited = ""

    def begin(self) -> str:
        """Safe to repeat. Returns what the stop waits for; empty if that is not known yet."""
        if not self._tasks:
            self._log.info("stopping once the running jobs have finished")
            self._tasks.append(asyncio.create_task(self._wait()))
        return self._awaited

    @property
    def awaited(self) -> str:
        """What the stop waits for; empty unless it has begun."""
        return (self._awaited or "its running jobs") if self._tasks else ""

    async def cancel(self) -> None:
        await cancel_all(self._tasks)

    async def _wait(self) -> None:
        async with self._network() as network:
            while awaited := await self._ask(network):
                self._awaited = awaited
                await asyncio.sleep(_ASK_EVERY)
        self._stop()

    async def _ask(self, network: GrpcNetwork) -> str:
        try:
            left = await asyncio.wait_for(self._retire(network), _CALL_TIMEOUT)
        except (RpcError, TimeoutError):
            return "a daemon that does not answer"
        if left.jobs:
            return f"{left.jobs:,} running job{'s' * (left.jobs != 1)}"
        return "the head to take the last results" if left.has_reports else ""
