"""How a test controls one daemon's time and network. `pool.control.operations` is the other end."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Callable
from typing import Any, TypeVar, cast

from condorlet.proto.common_pb2 import Conditions, Empty, Settled
from condorlet.runtime.clock import Clock
from condorlet.runtime.daemon.context import Context, Network
from condorlet.runtime.rpc.errors import Unavailable

T = TypeVar("T")

_TURNS = 12
"""Turns of the event loop that are enough for a timer's callback to wake a background task."""


class PartitionableNetwork:
    """A daemon's network, in which calls from and to cut-off nodes fail."""

    def __init__(self, network: Network, name: str) -> None:
        self.cut_off: dict[str, str] = {}
        self._network = network
        self._name = name

    def connect(self, interface: Callable[..., T], address: str) -> T:
        if self._name in self.cut_off or address in self.cut_off.values():
            return cast(T, _CutOffProxy(interface, address))
        return self._network.connect(interface, address)


class _CutOffProxy:
    def __init__(self, interface: object, address: str) -> None:
        self._interface = interface
        self._error = f"no answer from {address}: the link is cut"

    def __getattr__(self, name: str) -> Callable[[object], Any]:
        return self._ask if inspect.iscoroutinefunction(getattr(self._interface, name)) else self._stream

    async def _ask(self, _request: object) -> object:
        raise Unavailable(self._error)

    async def _stream(self, request: object) -> AsyncIterator[object]:
        yield await self._ask(request)


class DaemonControl:
    """The SetConditions and Settle calls of the Daemon service. Make it before the daemon's own service."""

    def __init__(self, context: Context, network: PartitionableNetwork, conditions: Conditions) -> None:
        self.clock = context.clock
        self._context = context
        self._network = network
        self._offset = context.clock.offset
        self.apply(conditions)

    async def set_conditions(self, request: Conditions) -> Empty:
        self.apply(request)
        return Empty()

    async def settle(self, request: Empty) -> Settled:
        context, clocks = self._context, self.clocks()
        for clock in clocks:
            clock.fire()
        for _ in range(_TURNS):
            await asyncio.sleep(0)
        for task in list(context.background_tasks):
            if task.is_behind(jumping=context.clock.is_jumping()):
                await task.catch_up()
        return Settled(
            now=context.clock.now(),
            # A restart counts as activity too. In a sum, the steps that it forgets could cancel it out.
            activity=abs(hash((context.incarnation, context.activity.done))),
            next_offset=context.clock.offset + min(clock.next_timer() - clock.now() for clock in clocks),
        )

    def clocks(self) -> list[Clock]:
        """The clocks that a jump moves."""
        context = self._context
        return [context.clock, *(context.node_clocks[node] for node in sorted(self._network.cut_off))]

    def apply(self, conditions: Conditions) -> None:
        clock = self._context.clock
        clock.jump(conditions.offset, conditions.final_offset)
        jump, self._offset = clock.offset - self._offset, clock.offset
        for node in self._network.cut_off:
            self._context.node_clocks[node].shift.offset += jump
        if self._network.cut_off.keys() - conditions.cut_off.keys():
            # A cut may have lasted no real time, so no heartbeat has failed and none is about to retry.
            for task in self._context.background_tasks:
                task.wake()
        self._network.cut_off = dict(conditions.cut_off)
