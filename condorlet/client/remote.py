"""Reaches a shared pool with a token: finds which token is that pool's, and who it says that we are."""

from __future__ import annotations

import concurrent.futures
import socket
import ssl
import sys
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from condorlet.client.folder import NoPool
from condorlet.client.retry import retry, within
from condorlet.errors import CondorletError
from condorlet.proto import services
from condorlet.proto.common_pb2 import Empty
from condorlet.runtime.rpc import blocking
from condorlet.runtime.rpc.callers import Caller, Level
from condorlet.runtime.rpc.errors import Denied, RpcError, Unavailable
from condorlet.runtime.rpc.security import HEAD_NAME
from condorlet.runtime.security.addresses import DEFAULT_PORT, HeadAddress
from condorlet.runtime.security.tokens import Token, levels_named

T = TypeVar("T")

_ANSWER_TIMEOUT = 5.0
"""Seconds for each of looking up a name, connecting and shaking hands."""
_RESTART = 4.0
"""Seconds for which a known head may refuse connections, as it does while its collector restarts."""
_PAUSE = 0.2


class Unreachable(NoPool):
    """Nothing that could be a head answers at the address."""


class _WrongPort(Exception):
    """The head answers, but at the port of its schedd, its negotiator or its status page."""


class UnknownHead(CondorletError):
    """What answers at the address has a certificate from none of our tokens' pools."""


class Remote:
    """A `condorlet.client.client.Transport` to a head that has accepted a token."""

    folder = None
    runs_programs = True

    def __init__(self, head: HeadAddress, found_at: HeadAddress, token: Token) -> None:
        """Ask the head who the token makes us. Raises Denied if it does not accept the token."""
        self.head = head
        self.token = token
        self.addresses = found_at.daemons()
        self._waited = 0.0
        identity = self.connect(services.BlockingAccess, self.addresses["collector"]).who_am_i(Empty())
        # A newer head may know more levels.
        levels = levels_named(name for name in identity.levels if name in Level.__members__)
        self.caller = Caller(identity.name, levels)

    def connect(self, interface: Callable[..., T], address: str) -> T:
        return blocking.connect(interface, address, self.token.to_head())

    def time(self) -> float:
        return time.monotonic()

    def wait(self, seconds: float) -> None:
        # Only for a person: programs take any line on stderr for a failure.
        if self._waited < _RESTART <= self._waited + seconds and sys.stderr.isatty():
            print(f"Waiting for a daemon of the pool at {self.head} to answer...", file=sys.stderr)
        self._waited += seconds
        time.sleep(seconds)


def reach(head: HeadAddress, tokens: Sequence[Token], *, expected: bool) -> Remote:
    """Connect with the first of the tokens that the head accepts. It is shown only those of its own pool.

    A head is `expected` at an address that is known to be right, so a refusal may be only a restart.
    Raises Unreachable, UnknownHead or Denied.
    """
    passing = (ConnectionError, ssl.SSLEOFError, Unavailable)
    try:
        return retry(
            lambda: _reach(head, tokens),
            passing,
            may_retry=within(_RESTART * expected),
            pause=lambda: time.sleep(_PAUSE),
        )
    except (OSError, UnicodeError, Unavailable, _WrongPort) as error:
        raise _unreachable(head, error) from None


def _reach(head: HeadAddress, tokens: Sequence[Token]) -> Remote:
    addresses = _look_up(head)
    doubt = ""
    for authority in dict.fromkeys(token.authority for token in tokens):
        try:
            found_at = _handshake(addresses, authority)
        except ssl.SSLCertVerificationError as error:
            if "not yet valid" in error.verify_message:
                doubt = " Its certificate is not yet valid, so this machine's clock may be wrong."
            continue
        return _first_accepted(head, found_at, [token for token in tokens if token.authority == authority])
    raise UnknownHead(f"What answers at {head} is not the head of a pool that you have a token for.{doubt}")


def _first_accepted(head: HeadAddress, found_at: HeadAddress, tokens: Sequence[Token]) -> Remote:
    refusals = []
    for token in tokens:
        try:
            return Remote(head, found_at, token)
        except Denied as error:
            refusals.append(str(error).removeprefix(f"{found_at}: "))
        except RpcError as error:
            if "Method not found" in str(error):
                raise _WrongPort from None
            raise
    raise Denied(
        f"The pool at {head} does not let you in: {'; '.join(dict.fromkeys(refusals))}.\n"
        "  Ask its administrator for a new token, and give that to `condorlet login`."
    )


def _look_up(head: HeadAddress) -> list[Any]:
    """Resolve the head's name, on a thread that can be abandoned, since the resolver has no time limit."""
    answer: concurrent.futures.Future[list[Any]] = concurrent.futures.Future()

    def ask() -> None:
        try:
            answer.set_result(socket.getaddrinfo(head.host, head.port or DEFAULT_PORT, 0, socket.SOCK_STREAM))
        except (OSError, UnicodeError) as error:
            answer.set_exception(error)

    threading.Thread(target=ask, daemon=True).start()
    try:
        return [place[4] for place in answer.result(_ANSWER_TIMEOUT)]
    except TimeoutError:
        raise socket.gaierror(socket.EAI_AGAIN, "the name server does not answer") from None


def _handshake(addresses: list[Any], authority: bytes) -> HeadAddress:
    """Where a head with that authority answers. Unlike gRPC's, this handshake says why it fails.

    It protects nothing: gRPC checks the certificate again, on the connection that carries the token.
    """
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(cadata=authority.decode())
    context.set_alpn_protocols(["h2"])
    with _connected(addresses) as connection:
        connection.settimeout(_ANSWER_TIMEOUT)
        with context.wrap_socket(connection, server_hostname=HEAD_NAME) as secured:
            if secured.selected_alpn_protocol() != "h2":
                raise _WrongPort
            return HeadAddress(*secured.getpeername()[:2])


def _connected(addresses: list[Any]) -> socket.socket:
    """Connect to the first address that answers. Those that do not are dropped from the list."""
    limit = max(_ANSWER_TIMEOUT / len(addresses), 1.5)
    while True:
        try:
            return socket.create_connection(addresses[0][:2], limit)
        except OSError:
            if len(addresses) == 1:
                raise
            del addresses[0]


def _unreachable(head: HeadAddress, error: Exception) -> Unreachable:
    match error:
        case socket.gaierror() | UnicodeError():
            cause = f'cannot look up "{head.host}" ({getattr(error, "strerror", "it is not a host name")})'
            fix = "Check the name's spelling, and this machine's network."
        case _WrongPort():
            cause = "that is one of the head's later ports"
            fix = f"Give the first of its four, which is {DEFAULT_PORT} unless it was changed."
        case ConnectionRefusedError():
            cause = "nothing listens there"
            fix = "Check the host and the port, and that the head is up (`condorlet ps` on its machine)."
        case ssl.SSLError() | ConnectionError():
            cause = "what answers there is not a condorlet head"
            fix = "Check the host and the port. condorlet's commands cannot talk to HTCondor's own daemons."
        case _:
            cause = str(getattr(error, "strerror", None) or "no answer came")
            fix = head.advice()
    return Unreachable(f"Cannot reach the pool at {head}: {cause}.\n  {fix}")
