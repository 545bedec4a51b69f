"""What both ends of a gRPC connection agree on: method names, the token's header, status codes."""

import contextlib
import importlib
import os
import re
import threading
import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple

import grpc
from google.protobuf.descriptor import ServiceDescriptor
from google.protobuf.message_factory import GetMessageClass

from condorlet.proto.services import MODULES
from condorlet.proto.text import from_field
from condorlet.runtime.rpc.errors import Denied, Forbidden, Refused, RpcError, Unavailable
from condorlet.runtime.rpc.security import Credentials
from condorlet.runtime.rpc.sockets import SocketFolder

AUTHORIZATION = "authorization"
BEARER = "Bearer "
HEALTH_CAUSE = "condorlet-cause-bin"
"""The trailer in which a health check that is answered NOT_SERVING says why."""
MAX_MESSAGE_BYTES = 64 << 20

CHANNEL_OPTIONS = (
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    # A proxy named in the environment would carry the pool's traffic, and its secret, off the machine.
    ("grpc.enable_http_proxy", 0),
    # A restarted daemon should be found again at once.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.min_reconnect_backoff_ms", 2000),
    ("grpc.max_reconnect_backoff_ms", 500),
    ("grpc.use_local_subchannel_pool", 1),
)

KEEPALIVE_OPTIONS = (
    ("grpc.keepalive_time_ms", 15_000),
    ("grpc.keepalive_timeout_ms", 15_000),
    ("grpc.http2.ping_timeout_ms", 15_000),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.http2.min_ping_interval_without_data_ms", 5_000),
)
"""Options for both ends of a connection between machines. Where packets vanish, TCP takes minutes to give
up on it, and its retries grow so far apart that it would stay stuck long after the network had healed."""

_NO_ANSWER = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED, grpc.StatusCode.CANCELLED)
# If a stream ends while a write is under way, grpc.aio may put this in place of the reason why it ended.
_WRITE_CUT_OFF = (grpc.StatusCode.INTERNAL, "Internal error from Core")


_unread = {
    # Its fork handlers can hang a process that spawns another.
    "GRPC_ENABLE_FORK_SUPPORT": "0",
    # Its log lines would land on a command's stderr.
    "GRPC_VERBOSITY": "NONE",
    # Its own resolver knows only DNS and /etc/hosts, and would miss a head that other programs can find.
    "GRPC_DNS_RESOLVER": "native",
}
"""The settings that gRPC takes only from the environment, until it has read them. It does so once, as a
process makes its first channel or server. If they stayed, `getenv` and every child process would take them
for the user's."""
_lock = threading.Lock()


class Method(NamedTuple):
    python_name: str
    path: str
    request: Any
    reply: Any
    shape: str
    """gRPC's word for the method's kind: unary_unary, unary_stream or stream_unary."""


def descriptor(interface: type) -> ServiceDescriptor:
    """The service that an interface in `condorlet.proto.services` was generated from."""
    name = interface.__name__.removeprefix("Blocking")
    module = importlib.import_module(MODULES[name])
    service: ServiceDescriptor = module.DESCRIPTOR.services_by_name[name]
    return service


def methods(interface: type) -> Iterator[Method]:
    service = descriptor(interface)
    for method in service.methods:
        sides = (method.client_streaming, method.server_streaming)
        yield Method(
            re.sub(r"(?<!^)(?=[A-Z])", "_", method.name).lower(),
            f"/{service.full_name}/{method.name}",
            GetMessageClass(method.input_type),
            GetMessageClass(method.output_type),
            "_".join("stream" if streams else "unary" for streams in sides),
        )


def metadata(token: str) -> tuple[tuple[str, str], ...]:
    return ((AUTHORIZATION, BEARER + token),)


def bearer_token(authorization: str) -> str:
    """The token in an authorization header. As in all of HTTP, the scheme's case does not matter."""
    has_scheme = authorization[: len(BEARER)].lower() == BEARER.lower()
    return authorization[len(BEARER) * has_scheme :].strip()


@contextlib.contextmanager
def grpc_settings() -> Iterator[None]:
    """Make each channel and server inside this block. A value that the user has set stands."""
    with _lock:
        ours = [name for name in _unread if name not in os.environ]
        for name in ours:
            os.putenv(name, _unread[name])  # unlike os.environ, unseen by a submit on another thread
        try:
            yield
            _unread.clear()
        finally:
            for name in ours:
                os.unsetenv(name)


def channel(grpc_api: Any, address: str, credentials: Credentials) -> Any:
    """A new channel to a daemon. `grpc_api` is `grpc` or `grpc.aio`."""
    with grpc_settings():
        if credentials.authority:
            options = (
                *CHANNEL_OPTIONS,
                *KEEPALIVE_OPTIONS,
                ("grpc.ssl_target_name_override", credentials.peer),
            )
            tls = grpc.ssl_channel_credentials(credentials.authority)
            return grpc_api.secure_channel(_target(address), tls, options)
        if not credentials.sockets:
            return grpc_api.insecure_channel(_target(on_loopback(address)), CHANNEL_OPTIONS)
        try:
            folder = SocketFolder(credentials.sockets)
        except OSError as error:
            raise Unavailable(f"no answer from {address}: {credentials.sockets}: {error.strerror}") from None
        made = grpc_api.insecure_channel(folder.target_of(on_loopback(address)), CHANNEL_OPTIONS)
    keep_open(folder, made)
    return made


def keep_open(folder: SocketFolder, user: object) -> None:
    """Keep the folder open for as long as a channel or a server is there to use its paths."""
    weakref.finalize(user, lambda _: None, folder)


def on_loopback(address: str) -> str:
    """For a plain connection: the address, unless it is beyond this machine."""
    if not is_on_loopback(address):
        raise RpcError(f"{address} is not on loopback, and only a shared pool has the TLS to go there.")
    return address


def is_on_loopback(address: str) -> bool:
    return bool(re.fullmatch(r"(127(\.\d+){3}|\[::1\]):\d+", address))


def is_named(address: str) -> bool:
    """Whether the address has a host name, which has to be looked up."""
    return _target(address).startswith("dns:")


def _target(address: str) -> str:
    """The address, spelt so that gRPC starts no resolver for a number and takes no name for a scheme."""
    if re.fullmatch(r"[\d.]+:\d+", address):
        return f"ipv4:{address}"
    return f"ipv6:{address}" if address.startswith("[") else f"dns:///{address}"


def translated(error: grpc.RpcError, address: str) -> RpcError:
    code, details = error.code(), from_field(error.details() or "")
    if code in _NO_ANSWER or (code, details) == _WRITE_CUT_OFF:
        return Unavailable(f"no answer from {address}: {_cause(details)}")
    if code == grpc.StatusCode.FAILED_PRECONDITION:
        return Refused(details)
    if code == grpc.StatusCode.PERMISSION_DENIED:
        return Forbidden(details)
    if code == grpc.StatusCode.UNAUTHENTICATED:
        return Denied(f"{address}: {details}")
    return RpcError(f"{address}: {details}")


def _cause(details: str) -> str:
    """Why gRPC could not connect, without the words that it puts before the reason."""
    preamble = (
        r"failed to connect to all addresses; last error: \w+: \S+: "
        r"(Failed to connect to remote host: |connect failed: (addr: \S+ error: )?)?"
    )
    return re.sub(f"^{preamble}", "", details)
