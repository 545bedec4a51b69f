"""What a daemon or a command needs in order to make calls and to answer them."""

from __future__ import annotations

from typing import NamedTuple, Protocol

from condorlet.runtime.rpc.callers import THE_POOL, Caller
from condorlet.runtime.rpc.errors import Denied

HEAD_NAME = "head.condorlet.invalid"
NODE_NAME = "node.condorlet.invalid"
"""The names that certificates are checked for. They hold whatever the address, and no node has the head's."""


class Credentials(NamedTuple):
    """How to call one address."""

    token: str
    authority: bytes = b""
    """The pool's own CA certificate, in PEM. Without it the connection is plain, and stays on the machine."""
    peer: str = ""
    """The name that the other end's certificate must have."""
    sockets: str = ""
    """A local pool's folder of Unix sockets, which is called in place of the address's port.

    Anyone may come to listen on a port. Only the pool can make a socket in its private folder.
    """

    def __repr__(self) -> str:
        return f"Credentials(peer={self.peer!r})"


class Certified(NamedTuple):
    """A server's key and certificate, in PEM."""

    key: bytes
    certificate: bytes

    def __repr__(self) -> str:
        return "Certified()"


class Security(Protocol):
    """How one daemon knows its callers and proves itself. It is pickled on the way to its actor."""

    def certified(self) -> Certified | None:
        """The daemon's key and certificate; None if it serves loopback only."""

    def caller(self, token: str) -> Caller:
        """Whose token this is. Raises Denied."""

    def credentials_for(self, address: str) -> Credentials: ...


class Private:
    """A pool of one user on one machine: whoever has its secret may do anything."""

    def __init__(self, secret: str, sockets: str = "") -> None:
        self._secret = secret
        self._sockets = sockets

    def certified(self) -> None:
        return None

    def caller(self, token: str) -> Caller:
        if is_secret(token, self._secret):
            return THE_POOL
        raise Denied("this call needs the pool's secret")

    def credentials_for(self, address: str) -> Credentials:
        return Credentials(self._secret, sockets=self._sockets)


def is_secret(shown: str, secret: str) -> bool:
    import hmac  # no command needs it, and it loads OpenSSL

    return bool(secret) and hmac.compare_digest(shown.encode(errors="replace"), secret.encode())
