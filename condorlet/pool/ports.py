"""Keeps a loopback port for a daemon, whether or not the daemon is up."""

import socket


class HeldPort:
    """Bound and never listening. Only a socket of this same user, with SO_REUSEPORT, can share it."""

    def __init__(self) -> None:
        self._socket = socket.socket()
        self._socket.bind(("127.0.0.1", 0))
        # Set before binding, it would let the kernel choose a port that another of our sockets holds.
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        self.number: int = self._socket.getsockname()[1]
        self.address = f"127.0.0.1:{self.number}"

    def close(self) -> None:
        self._socket.close()
