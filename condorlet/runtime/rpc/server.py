"""Serves services over gRPC, with health and reflection, to callers whose tokens allow it."""

import functools
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from typing import Any, NoReturn

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from condorlet.errors import CondorletError
from condorlet.proto.text import to_field
from condorlet.runtime.rpc import wire
from condorlet.runtime.rpc.access import ANYONE_KNOWN, NEEDED
from condorlet.runtime.rpc.callers import THE_POOL, Caller, calling_as
from condorlet.runtime.rpc.connections import Connections, Limits
from condorlet.runtime.rpc.errors import Denied, Forbidden, Unavailable
from condorlet.runtime.rpc.security import Security
from condorlet.runtime.rpc.sockets import SocketFolder

log = logging.getLogger(__name__)

# The cause of a failure travels in a header, and gRPC drops those over 8 KiB once escaped.
_MAX_DETAILS_BYTES = 2400

_UNTRUSTED_OPTIONS = (
    # A call may send only this much before its method asks for a message, after the token's check.
    # Left to itself, gRPC would widen that to megabytes.
    ("grpc.http2.lookahead_bytes", 64 << 10),
    ("grpc.http2.bdp_probe", 0),
    ("grpc.max_concurrent_streams", 512),
    ("grpc.server_handshake_timeout_ms", 15_000),
)

_CODES = (
    (Unavailable, grpc.StatusCode.UNAVAILABLE),
    (Denied, grpc.StatusCode.UNAUTHENTICATED),
    (Forbidden, grpc.StatusCode.PERMISSION_DENIED),
    (CondorletError, grpc.StatusCode.FAILED_PRECONDITION),
)


class _Authorizer(grpc.aio.ServerInterceptor):
    """Checks the token before every method, so that no new RPC can be left open. It reads only headers."""

    def __init__(
        self, security: Security, methods: Mapping[str, tuple[object, wire.Method]], port: Connections | None
    ) -> None:
        self._port = port
        self._security = security
        self._needed = {path: NEEDED[path] for path in methods}
        self._methods = methods
        self._handler = functools.lru_cache(1024)(self._new_handler)

    def _new_handler(self, path: str, caller: Caller, token: str) -> Any:
        # The pool's own secret cannot be revoked.
        recheck = (lambda: None) if caller is THE_POOL else functools.partial(self._security.caller, token)
        return _handler(*self._methods[path], caller, recheck, self._port)

    async def intercept_service(self, continuation: Callable[[Any], Awaitable[Any]], details: Any) -> Any:
        path = details.method
        needed = self._needed.get(path, ANYONE_KNOWN)
        shown = dict(details.invocation_metadata or ()).get(wire.AUTHORIZATION, "")
        token = wire.bearer_token(shown)
        try:
            caller = self._security.caller(token)
            if not caller.has(needed):
                levels = " or ".join(str(level.name) for level in needed)
                raise Forbidden(f"Permission denied: this needs {levels}, which {caller.name}'s token lacks.")
        except CondorletError as error:
            return grpc.stream_stream_rpc_method_handler(functools.partial(_refuse, path, error))
        return self._handler(path, caller, token) if path in self._needed else await continuation(details)


async def _refuse(path: str, error: Exception, _requests: Any, context: Any) -> None:
    await _fail(context, path, error)


async def _fail(context: Any, path: str, error: Exception) -> NoReturn:
    code, details = next((code for kind, code in _CODES if isinstance(error, kind)), None), str(error)
    if code is None:
        log.error("%s failed", path, exc_info=error)
        name = path.rpartition("/")[2]
        code, details = grpc.StatusCode.INTERNAL, f"{name} failed with {error!r}; see `condorlet logs`"
    await context.abort(code, _cut_to_fit(to_field(details)))
    raise error


def _cut_to_fit(text: str) -> str:
    return text.encode()[:_MAX_DETAILS_BYTES].decode(errors="ignore")


def _handler(
    service: object,
    method: wire.Method,
    caller: Caller,
    recheck: Callable[[], object],
    port: Connections | None,
) -> Any:
    """`recheck` raises once the caller's token has ended. No message of a stream passes after that."""
    call = getattr(service, method.python_name)
    takes_a_stream = method.shape.startswith("stream")

    async def answer(request: Any, context: Any) -> Any:
        try:
            with calling_as(caller):
                recheck()  # the request may have come long after its headers
                if port:
                    port.admit(context.peer(), caller)
                return await call(_rechecked(request, recheck) if takes_a_stream else request)
        except Exception as error:
            await _fail(context, method.path, error)

    async def stream(request: Any, context: Any) -> AsyncIterator[Any]:
        try:
            with calling_as(caller):
                recheck()
                if port:
                    port.admit(context.peer(), caller)
                async for reply in call(request):
                    recheck()
                    yield reply
        except Exception as error:
            await _fail(context, method.path, error)

    return getattr(grpc, f"{method.shape}_rpc_method_handler")(
        stream if method.shape.endswith("stream") else answer,
        request_deserializer=method.request.FromString,
        response_serializer=method.reply.SerializeToString,
    )


async def _rechecked(requests: AsyncIterator[Any], recheck: Callable[[], object]) -> AsyncIterator[Any]:
    async for request in requests:
        recheck()
        yield request


class _Health(health.aio.HealthServicer):
    """gRPC's health service. The daemon as a whole, whose name is "", is not serving while it has trouble."""

    def __init__(self, trouble: Callable[[], str]) -> None:
        super().__init__()
        self._trouble = trouble

    async def Check(self, request: health_pb2.HealthCheckRequest, context: Any) -> Any:
        if not request.service:
            cause, status = self._trouble(), health_pb2.HealthCheckResponse
            await self.set("", status.NOT_SERVING if cause else status.SERVING)
            context.set_trailing_metadata([(wire.HEALTH_CAUSE, _cut_to_fit(cause).encode())])
        return await super().Check(request, context)


async def serve(
    address: str, security: Security, services: Mapping[type, object], trouble: Callable[[], str] = str
) -> grpc.aio.Server:
    """Start serving each service by its interface.

    `trouble` says why the daemon cannot work, if it cannot, in text that is fit for a message's field.
    The port is one that the pool holds for this daemon, bound but not listening, so that no other user
    can take it while the daemon restarts. Sharing it with that holder takes SO_REUSEPORT.
    A local pool's daemon also listens on a Unix socket, which is all that condorlet itself calls.
    """
    methods = {
        method.path: (service, method)
        for interface, service in services.items()
        for method in wire.methods(interface)
    }
    certified = security.certified()
    options = [
        ("grpc.so_reuseport", 1),
        ("grpc.max_receive_message_length", wire.MAX_MESSAGE_BYTES),
        *((*wire.KEEPALIVE_OPTIONS, *_UNTRUSTED_OPTIONS) if certified else ()),
    ]
    port = Connections(int(address.rpartition(":")[2]), Limits.here()) if certified else None
    if port:
        options.append(("grpc.max_allowed_incoming_connections", port.limits.total))
        port.watch()
    with wire.grpc_settings():
        server = grpc.aio.server(interceptors=[_Authorizer(security, methods, port)], options=options)
    checks = _Health(trouble)
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)
    names = [wire.descriptor(interface).full_name for interface in services]
    for name in names:
        await checks.set(name, health_pb2.HealthCheckResponse.SERVING)
    reflection.enable_server_reflection([*names, health.SERVICE_NAME, reflection.SERVICE_NAME], server)
    if certified:
        server.add_secure_port(address, grpc.ssl_server_credentials([certified]))
    else:
        server.add_insecure_port(wire.on_loopback(address))
        if sockets := security.credentials_for(address).sockets:
            wire.keep_open(folder := SocketFolder(sockets), server)
            server.add_insecure_port(folder.target_of(address))
    await server.start()
    return server
