"""A daemon's way to call other daemons over gRPC."""

from asyncio import InvalidStateError, get_running_loop
from collections.abc import AsyncIterator, Callable
from types import SimpleNamespace
from typing import Any, Self, TypeVar, cast

import grpc
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse

from condorlet.proto.text import from_field
from condorlet.runtime.rpc import wire
from condorlet.runtime.rpc.errors import RpcError
from condorlet.runtime.rpc.security import Credentials

T = TypeVar("T")

DEADLINE = 30.0
"""Seconds allowed for a call with one request and one reply. A stream's caller sets its own."""
_LOOK_UP_AGAIN = 3.0
"""Seconds between fresh looks at a name that leads nowhere."""
_HEALTH_CHECK = wire.Method(
    "check", "/grpc.health.v1.Health/Check", HealthCheckRequest, HealthCheckResponse, "unary_unary"
)


class _Connection:
    """The channel to one address, which is opened anew after a failure to connect."""

    def __init__(self, address: str, credentials: Credentials) -> None:
        self._address = address
        self._credentials = credentials
        self.metadata = wire.metadata(credentials.token)
        self._renew_at = 0.0
        self._open()

    def sender(self, method: wire.Method) -> Any:
        if method.path not in self._senders:
            self._senders[method.path] = getattr(self._channel, method.shape)(
                method.path, method.request.SerializeToString, method.reply.FromString
            )
        return self._senders[method.path]

    async def failure(self, error: grpc.RpcError) -> RpcError:
        """The error to raise. A channel that failed to connect is replaced, since a new one tries at once.

        A host may come back under its name at another IP address, and gRPC's next try may be minutes off. On
        loopback it is soon, but a daemon that listens must be found, or a pool with work to do seems at rest.
        """
        failed, now = self._channel, get_running_loop().time()
        is_due = now >= self._renew_at if wire.is_named(self._address) else wire.is_on_loopback(self._address)
        if is_due and failed.get_state() is grpc.ChannelConnectivity.TRANSIENT_FAILURE:
            self._renew_at = now + _LOOK_UP_AGAIN
            self._open()
            await failed.close(DEADLINE)
        return wire.translated(error, self._address)

    async def close(self) -> None:
        await self._channel.close()

    def _open(self) -> None:
        self._channel: grpc.aio.Channel = wire.channel(grpc.aio, self._address, self._credentials)
        self._senders: dict[str, Any] = {}


class GrpcNetwork:
    """Hands out proxies. Their calls raise `condorlet.runtime.rpc.errors.RpcError` and never retry."""

    def __init__(self, credentials_for: Callable[[str], Credentials]) -> None:
        self._credentials_for = credentials_for
        self._connections: dict[str, _Connection] = {}
        self._proxies: dict[tuple[object, str], object] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def connect(self, interface: Callable[..., T], address: str) -> T:
        if (interface, address) not in self._proxies:
            methods = wire.methods(cast(type, interface))
            calls = {method.python_name: self._call(method, self._connection(address)) for method in methods}
            self._proxies[interface, address] = SimpleNamespace(**calls)
        return cast(T, self._proxies[interface, address])

    async def check_health(self, address: str) -> str:
        """Why the daemon there cannot work, by gRPC's health check; empty if it can. Raises RpcError."""
        connection = self._connection(address)
        call = connection.sender(_HEALTH_CHECK)(
            HealthCheckRequest(), metadata=connection.metadata, timeout=DEADLINE
        )
        try:
            if (await call).status == HealthCheckResponse.SERVING:
                return ""
        except grpc.RpcError as error:
            raise await connection.failure(error) from None
        return from_field((await call.trailing_metadata())[wire.HEALTH_CAUSE].decode())

    async def close(self) -> None:
        for connection in self._connections.values():
            await connection.close()

    def _connection(self, address: str) -> _Connection:
        if address not in self._connections:
            self._connections[address] = _Connection(address, self._credentials_for(address))
        return self._connections[address]

    def _call(self, method: wire.Method, connection: _Connection) -> Callable[[Any], Any]:
        metadata = connection.metadata

        async def ask(request: Any) -> Any:
            try:
                return await connection.sender(method)(request, metadata=metadata, timeout=DEADLINE)
            except grpc.RpcError as error:
                raise await connection.failure(error) from None

        async def download(request: Any) -> AsyncIterator[Any]:
            call = connection.sender(method)(request, metadata=metadata)
            try:
                async for reply in call:
                    yield reply
            except grpc.RpcError as error:
                raise await connection.failure(error) from None
            finally:
                call.cancel()

        async def upload(requests: AsyncIterator[Any]) -> Any:
            # Handed the iterator, gRPC would turn an exception from it into a bare cancellation.
            call = connection.sender(method)(metadata=metadata)
            try:
                async for request in requests:
                    if not await _written(call, request):
                        break
                else:
                    await call.done_writing()
                return await call
            except grpc.RpcError as error:
                raise await connection.failure(error) from None
            finally:
                call.cancel()

        return {"unary_unary": ask, "unary_stream": download, "stream_unary": upload}[method.shape]


async def _written(call: Any, request: Any) -> bool:
    """Write a request to a stream. False if the other end has answered; awaiting the call says how."""
    try:
        await call.write(request)
    except (grpc.RpcError, InvalidStateError):
        return False
    return True
