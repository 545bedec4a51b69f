"""Serves services over gRPC, with health and reflection, to callers who show the pool's secret."""

import hmac
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from typing import Any, NoReturn

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from condorlet.errors import CondorletError
from condorlet.rpc import wire
from condorlet.rpc.errors import Unavailable

log = logging.getLogger(__name__)

# The cause of a failure travels in a header, and gRPC drops those over 8 KiB once escaped.
_MAX_DETAILS_BYTES = 2400


class _RequireSecret(grpc.aio.ServerInterceptor):
    """Stands before every method, so that no new RPC can be left open."""

    def __init__(self, secret: str) -> None:
        self._expected = wire.bearer(secret).encode()

    async def intercept_service(self, continuation: Callable[[Any], Awaitable[Any]], details: Any) -> Any:
        shown = dict(details.invocation_metadata or ()).get(wire.AUTHORIZATION, "")
        if hmac.compare_digest(shown.encode(errors="replace"), self._expected):
            return await continuation(details)
        return grpc.stream_stream_rpc_method_handler(self._deny)

    @staticmethod
    async def _deny(_requests: Any, context: Any) -> None:
        await context.abort(grpc.StatusCode.UNAUTHENTICATED, "this call needs the pool's secret")


async def _fail(context: Any, method: wire.Method, error: Exception) -> NoReturn:
    if isinstance(error, Unavailable):
        code, details = grpc.StatusCode.UNAVAILABLE, str(error)
    elif isinstance(error, CondorletError):
        code, details = grpc.StatusCode.FAILED_PRECONDITION, str(error)
    else:
        log.error("%s failed", method.path, exc_info=error)
        code, details = grpc.StatusCode.INTERNAL, f"{method.name} failed with {error!r}; see `condorlet logs`"
    await context.abort(code, details.encode(errors="replace")[:_MAX_DETAILS_BYTES].decode(errors="ignore"))
    raise error


def _handler(service: object, method: wire.Method) -> Any:
    call = getattr(service, method.python_name)

    async def answer(request: Any, context: Any) -> Any:
        try:
            return await call(request)
        except Exception as error:
            await _fail(context, method, error)

    async def stream(request: Any, context: Any) -> AsyncIterator[Any]:
        try:
            async for reply in call(request):
                yield reply
        except Exception as error:
            await _fail(context, method, error)

    return getattr(grpc, f"{method.shape}_rpc_method_handler")(
        stream if method.shape.endswith("stream") else answer,
        request_deserializer=method.request.FromString,
        response_serializer=method.reply.SerializeToString,
    )


async def serve(address: str, secret: str, services: Mapping[type, object]) -> grpc.aio.Server:
    """Start serving each service by its interface.

    The port is one that the pool holds for this daemon, bound but not listening, so that no other user
    can take it while the daemon restarts. Sharing it with that holder takes SO_REUSEPORT.
    """
    server = grpc.aio.server(
        interceptors=[_RequireSecret(secret)],
        options=[("grpc.so_reuseport", 1), ("grpc.max_receive_message_length", wire.MAX_MESSAGE_BYTES)],
    )
    checks = health.aio.HealthServicer()
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)
    names = []
    for interface, service in services.items():
        name = wire.descriptor(interface).full_name
        handlers = {method.name: _handler(service, method) for method in wire.methods(interface)}
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(name, handlers)])
        await checks.set(name, health_pb2.HealthCheckResponse.SERVING)
        names.append(name)
    reflection.enable_server_reflection([*names, health.SERVICE_NAME, reflection.SERVICE_NAME], server)
    server.add_insecure_port(address)
    await server.start()
    return server
