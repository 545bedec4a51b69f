"""A command's way to call a daemon over gRPC: plain calls, with no event loop."""

from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any, TypeVar, cast

import grpc

from condorlet.runtime.rpc import wire
from condorlet.runtime.rpc.security import Credentials

T = TypeVar("T")


def connect(interface: Callable[..., T], address: str, credentials: Credentials) -> T:
    """A proxy for one of the Blocking* interfaces. Its calls raise `RpcError` and never retry."""
    channel, metadata = wire.channel(grpc, address, credentials), wire.metadata(credentials.token)
    calls = {m.python_name: _call(channel, m, address, metadata) for m in wire.methods(cast(type, interface))}
    return cast(T, SimpleNamespace(**calls))


def _call(channel: grpc.Channel, method: wire.Method, address: str, metadata: object) -> Callable[[Any], Any]:
    def send(request: Any) -> Any:
        call = getattr(channel, method.shape)
        return call(method.path, method.request.SerializeToString, method.reply.FromString)(
            request, metadata=metadata
        )

    def ask(request: Any) -> Any:
        try:
            return send(request)
        except grpc.RpcError as error:
            raise wire.translated(error, address) from None

    def download(request: Any) -> Iterator[Any]:
        call = send(request)
        try:
            yield from call
        except grpc.RpcError as error:
            raise wire.translated(error, address) from None
        finally:
            call.cancel()

    def upload(requests: Iterator[Any]) -> Any:
        # gRPC reads the iterator on a thread of its own, and would only log an exception from it.
        raised: list[Exception] = []

        def guarded() -> Iterator[Any]:
            try:
                yield from requests
            except Exception as error:
                raised.append(error)

        try:
            return ask(guarded())
        finally:
            if raised:
                raise raised[0] from None

    return {"unary_unary": ask, "unary_stream": download, "stream_unary": upload}[method.shape]
