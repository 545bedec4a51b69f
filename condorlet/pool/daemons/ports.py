"""Keeps a port for a daemon, whether or not the daemon is up."""

import errno
import socket

from condorlet.errors import CondorletError
from condorlet.pool.membership.own_addresses import LOOPBACK, listening_host, nearest_host
from condorlet.runtime.security.addresses import address_of


class HeldPort:
    """A port that is bound and never listened on. Only this user's sockets can share it, by SO_REUSEPORT."""

    def __init__(self, host: str = LOOPBACK, number: int = 0, purpose: str = "a daemon") -> None:
        """`host` is the host to advertise. With no `number`, any free port is taken."""
        self.interface = listening_host(host)
        try:
            self._socket = _bound(self.interface, number)
        except OSError as error:
            raise CondorletError(_refusal(address_of(host, number), purpose, error)) from None
        self.number: int = self._socket.getsockname()[1]
        self.address = address_of(host, self.number)
        self.listen = address_of(self.interface, self.number)
        self.nearest = address_of(nearest_host(host), self.number)

    def close(self) -> None:
        self._socket.close()


def _bound(interface: str, number: int) -> socket.socket:
    held = socket.socket(socket.AF_INET6 if ":" in interface else socket.AF_INET)
    try:
        if interface == "::":
            held.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        # The connections of the last run linger on a fixed port for a minute.
        held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, bool(number))
        held.bind((interface, number))
        held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 0)
        # Set before binding, it would let the kernel choose a port that another of our sockets holds.
        held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
    except OSError:
        held.close()
        raise
    return held


def _refusal(address: str, purpose: str, error: OSError) -> str:
    way_out = {
        errno.EADDRINUSE: "Stop the program that has that port, or choose another with --port.",
        errno.EACCES: "Only root may use a port below 1024. Choose another with --port.",
    }.get(error.errno or 0, "Choose another address with --address.")
    return f"Cannot listen on {address}, for {purpose}: {error.strerror}.\n  {way_out}"
