"""Calls between simulated processes. They fail in the ways that gRPC's do, and share no objects."""

from __future__ import annotations

import asyncio
import functools
import inspect
import logging
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from random import Random
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeVar, cast

from condorlet.client.folder import NoPool
from condorlet.errors import CondorletError
from condorlet.pool.simulation.loop import Process, Scheduler
from condorlet.proto import services
from condorlet.runtime.rpc.errors import Refused, RpcError, Unavailable
from condorlet.runtime.rpc.streams import each_of

log = logging.getLogger(__name__)

T = TypeVar("T")

_LATENCY = (0.0004, 0.0006)
_IN_A_JUMP = 0.1
"""The part of its latency that a message has in a jump, where only latency makes heartbeats fall due."""
_DEADLINE = 30.0

_Parts = list[tuple[Any, bytes]]
"""Each part of a stream, or the one message of a plain call: its class and its bytes."""


class Message(NamedTuple):
    """A whole request or a whole reply. The ends are daemons' names."""

    source: str
    target: str
    method: str
    is_reply: bool
    parts: _Parts


_Delays = Callable[[Message], Sequence[float]]


@dataclass(eq=False)
class Listener:
    """One incarnation of a daemon, as the network knows it."""

    process: Process
    interfaces: Mapping[type, object]
    callers: dict[PendingCall, None] = field(default_factory=dict)
    """The calls that wait for it to answer."""


class SimulatedNetwork:
    def __init__(self, scheduler: Scheduler, chance: Random, is_jumping: Callable[[], bool] = bool) -> None:
        self.scheduler, spread = scheduler, _LATENCY[1] - _LATENCY[0]
        self.listeners: dict[str, Listener] = {}
        """The daemons that are listening, by name."""
        self.delays: _Delays = lambda _: (
            (_LATENCY[0] + spread * chance.random()) * (_IN_A_JUMP if is_jumping() else 1),
        )
        """After how many seconds each copy of a message arrives. Replace it to lose, delay or repeat them.

        If it raises ConnectionResetError, the message is lost and the caller finds out at once.
        """

    def disconnect(self, daemon: str) -> None:
        """Take a daemon whose process has ended off the network. The calls that wait for it soon fail."""
        if listener := self.listeners.pop(daemon, None):
            for call in list(listener.callers):
                call.fail_in(_LATENCY[1], "the connection was reset")


class PendingCall:
    """One request on its way, and then its reply. `outcome` gets the reply's parts, or an RpcError."""

    def __init__(
        self,
        network: SimulatedNetwork,
        caller: Process,
        address: str,
        interface: type,
        method: str,
        request: Any,
    ) -> None:
        """A stream of requests is given as a list."""
        self.outcome: asyncio.Future[_Parts | RpcError] = caller.create_future()
        self._network = network
        self._caller = caller
        self._address = address
        self._interface = interface
        self._is_upload = isinstance(request, list)
        parts = _packed(request if self._is_upload else [request])
        self._request = Message(caller.name, address.partition(":")[0], method, False, parts)
        self._listener = network.listeners.get(self._request.target)
        self._handlers: list[asyncio.Task[None]] = []

    def send(self) -> None:
        delays = self._network.delays
        if (listener := self._listener) is None:
            self.fail_in(_LATENCY[1], "the connection was refused")
        elif self._caller.alive:
            listener.callers[self] = None
            for delay in self._copies(self._request, delays):
                listener.process.call_later(delay, self._arrive, listener, delays)

    def fail_in(self, seconds: float, why: str) -> asyncio.TimerHandle:
        timer: asyncio.TimerHandle = self._caller.call_later(seconds, self.fail, why)
        return timer

    def close(self) -> None:
        """If the caller has given up or died, the daemon's work on the call is cancelled, as gRPC's is."""
        if (listener := self._listener) is not None:
            listener.callers.pop(self, None)
            for handler in self._handlers:
                if not handler.done():
                    listener.process.call_later(_LATENCY[0], handler.cancel)

    def replies(self) -> list[Any]:
        if isinstance(outcome := self.outcome.result(), RpcError):
            raise outcome
        return _unpacked(outcome)

    def _copies(self, message: Message, delays: _Delays) -> Sequence[float]:
        try:
            return delays(message)
        except ConnectionResetError:
            self.fail_in(_LATENCY[1], "the connection was reset")
            return ()

    def fail(self, why: str) -> None:
        self._finish(Unavailable(f"no answer from {self._address}: {why}"))

    def _finish(self, outcome: _Parts | RpcError) -> None:
        if not self.outcome.done():
            self.outcome.set_result(outcome)

    def _arrive(self, listener: Listener, delays: _Delays) -> None:
        self._handlers.append(listener.process.create_task(self._serve(listener, delays)))

    async def _serve(self, listener: Listener, delays: _Delays) -> None:
        source, target, method, _, _ = self._request
        parts: _Parts = []
        failure: RpcError | None = None
        try:
            parts = await self._answer(listener)
        except CondorletError as error:
            failure = (Unavailable if isinstance(error, Unavailable) else Refused)(str(error))
        except Exception as error:
            log.exception("%s failed", method)
            failure = RpcError(f"{self._address}: {method} failed with {error!r}")
        if listener.process.alive:
            for delay in self._copies(Message(target, source, method, True, parts), delays):
                self._caller.call_later(delay, self._finish, failure or parts)

    async def _answer(self, listener: Listener) -> _Parts:
        if (service := listener.interfaces.get(self._interface)) is None:
            raise Refused(f"{self._request.target} is no {self._interface.__name__}.")
        requests = _unpacked(self._request.parts)
        answer = getattr(service, self._request.method)(each_of(requests) if self._is_upload else requests[0])
        if _has_one_reply(self._interface, self._request.method):
            reply = await answer
            return [(type(reply), reply.SerializeToString())]
        return [(type(page), page.SerializeToString()) async for page in answer]


def _packed(messages: list[Any]) -> _Parts:
    return [(type(message), message.SerializeToString()) for message in messages]


def _unpacked(parts: _Parts) -> list[Any]:
    return [kind.FromString(data) for kind, data in parts]


@functools.cache
def _has_one_reply(interface: type, method: str) -> bool:
    return inspect.iscoroutinefunction(getattr(interface, method))


class _End(ABC):
    """A process's end of the network. It keeps one proxy for each service that it calls."""

    def __init__(self, network: SimulatedNetwork, process: Process) -> None:
        self._network = network
        self._process = process
        self._proxies: dict[tuple[object, str], SimpleNamespace] = {}
        self._calls: dict[PendingCall, float] = {}
        """The calls under way, with their deadlines. One timer watches them all."""
        self._is_watching = False

    def connect(self, interface: Callable[..., T], address: str) -> T:
        if (key := (interface, address)) not in self._proxies:
            served = getattr(services, interface.__name__.removeprefix("Blocking"))
            self._proxies[key] = proxy = SimpleNamespace()
            for method in (name for name in vars(served) if not name.startswith("_")):
                call = self.ask if _has_one_reply(served, method) else self.download
                setattr(proxy, method, functools.partial(call, address, served, method))
        return cast(T, self._proxies[key])

    def _begin(self, address: str, interface: type, method: str, request: Any) -> PendingCall:
        call = PendingCall(self._network, self._process, address, interface, method, request)
        self._calls[call] = self._process.time() + _DEADLINE
        if not self._is_watching:
            self._watch()
        return call

    def _end(self, call: PendingCall) -> None:
        self._calls.pop(call, None)
        call.close()

    def _watch(self) -> None:
        now = self._process.time()
        for call in [call for call, deadline in self._calls.items() if deadline <= now + 1e-6]:
            del self._calls[call]
            call.fail("the deadline has passed")
        self._is_watching = bool(self._calls)
        if self._calls:
            self._process.call_later(min(self._calls.values()) - now, self._watch)

    @abstractmethod
    def ask(self, address: str, interface: type, method: str, request: Any) -> Any: ...

    @abstractmethod
    def download(self, address: str, interface: type, method: str, request: Any) -> Any: ...


class Peers(_End):
    """A daemon's end of the network."""

    async def ask(self, address: str, interface: type, method: str, request: Any) -> Any:
        return (await self._replies(address, interface, method, request))[0]

    async def download(self, address: str, interface: type, method: str, request: Any) -> AsyncIterator[Any]:
        for page in await self._replies(address, interface, method, request):
            yield page

    async def _replies(self, address: str, interface: type, method: str, request: Any) -> list[Any]:
        if hasattr(type(request), "__anext__"):
            request = [part async for part in request]
        call = self._begin(address, interface, method, request)
        try:
            call.send()
            await call.outcome
        finally:
            self._end(call)
        return call.replies()


class DirectPeers(Peers):
    """The end of a network that never fails, for daemons that share a process: a call is a method's call."""

    def connect(self, interface: Callable[..., T], address: str) -> T:
        if (listener := self._network.listeners.get(address.partition(":")[0])) is None:
            return super().connect(interface, address)
        return cast(T, listener.interfaces[cast(type, interface)])


class BlockingPeers(_End):
    """A command's end of the network. The pool runs while a call waits."""

    def check_open(self) -> None:
        if not self._process.alive:
            raise NoPool("The simulated pool has been closed.")

    def ask(self, address: str, interface: type, method: str, request: Any) -> Any:
        return next(self.download(address, interface, method, request))

    def download(self, address: str, interface: type, method: str, request: Any) -> Iterator[Any]:
        self.check_open()
        if isinstance(request, Iterator):
            request = list(request)
        call = self._begin(address, interface, method, request)
        try:
            call.send()
            self._network.scheduler.run(until=call.outcome.done)
        finally:
            self._end(call)
        yield from call.replies()
