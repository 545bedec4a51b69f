"""Bounds the connections to a port that other machines can reach.

gRPC can only turn away every newcomer once it is full, so idle strangers could lock everyone else out. Here
a connection is a *stranger's* until a call with a good token has come over it, and strangers have a small
allowance of their own. gRPC does not show its connections, so they are found among this process's files.
"""

import asyncio
import contextlib
import heapq
import logging
import os
import resource
import socket
import weakref
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from urllib.parse import unquote

from condorlet.runtime.rpc.callers import Caller, Level
from condorlet.runtime.rpc.errors import Refused

log = logging.getLogger(__name__)

_SWEEP_EVERY = 0.5

Peer = tuple[str, int]


class Limits(NamedTuple):
    total: int
    per_name: int
    """For one person or node."""
    strangers: int

    @classmethod
    def here(cls) -> "Limits":
        """The limits that leave this process a quarter of its open files for its own work."""
        files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        return cls(min(files * 3 // 4, 20_000), min(files // 8, 1000), min(files // 8, 1000))


def to_close(strangers: Iterable[Peer], room: int) -> list[Peer]:
    """Which of the connections, given oldest first, must go: always the oldest of the host that has most."""
    by_host: dict[str, list[tuple[int, Peer]]] = defaultdict(list)
    for age, peer in enumerate(strangers):
        by_host[peer[0]].append((age, peer))
    ranked = [
        (place - len(held), age, peer) for held in by_host.values() for place, (age, peer) in enumerate(held)
    ]
    return [peer for _, _, peer in heapq.nsmallest(len(ranked) - room, ranked)]


class Connections:
    """The connections to one gRPC port."""

    def __init__(self, port: int, limits: Limits) -> None:
        self.limits = limits
        self._port = port
        self._names: dict[Peer, Caller] = {}
        """Who first called over each connection. It may have closed since the last sweep."""
        self._counts: Counter[Caller] = Counter()
        self._strangers: dict[Peer, None] = {}
        """Oldest first."""
        self._sockets: dict[int, Peer | None] = {}
        """By inode, the far end of each socket; None if it is not connected to our port."""
        self._was_crowded = False

    def admit(self, grpc_peer: str, caller: Caller) -> None:
        """Note whose connection a call came over, or raise Refused if they have too many."""
        host, _, port = grpc_peer.partition(":")[2].rpartition(":")
        if (peer := (_plain(unquote(host).strip("[]")), int(port))) in self._names:
            return
        who = Caller(caller.name, caller.levels & Level.NODE)
        if caller.name and self._counts[who] >= self.limits.per_name:
            self.sweep()
            if self._counts[who] >= self.limits.per_name:
                raise Refused(
                    f"{caller.name} has {self._counts[who]} connections open to this daemon, which is the "
                    "most for one person or node.\n  Run fewer commands at once: one condor_wait or "
                    "condor_watch_q can follow any number of jobs."
                )
        self._names[peer] = who
        self._counts[who] += 1

    def watch(self) -> None:
        """Sweep from now on, whenever there could be cause, for as long as anything else holds this."""
        again = weakref.WeakMethod(self.watch)
        asyncio.get_running_loop().call_later(_SWEEP_EVERY, lambda: (watch := again()) and watch())
        with contextlib.suppress(OSError):  # out of files for the moment
            if max(len(os.listdir("/proc/self/fd")), len(self._names)) > self.limits.strangers:
                self.sweep()

    def sweep(self) -> None:
        """Forget the connections that have closed, and close those of strangers that are too many."""
        found = dict(self._connected())
        self._names = {peer: who for peer, who in self._names.items() if peer in found}
        self._counts = Counter(self._names.values())
        unknown = (peer for peer in (*self._strangers, *found) if peer in found and peer not in self._names)
        self._strangers = dict.fromkeys(unknown)
        excess = to_close(self._strangers, self.limits.strangers)
        if excess and not self._was_crowded:
            self._was_crowded = True
            log.warning("closing connections that have shown no token, most of them from %s", excess[0][0])
        for peer in excess:
            with contextlib.suppress(OSError), _copy(found[peer]) as connection:
                if self._far_end(connection) == peer:  # gRPC's threads may have reused the descriptor
                    connection.shutdown(socket.SHUT_RDWR)

    def _connected(self) -> Iterator[tuple[Peer, int]]:
        """Each connection with its descriptor, the older sockets first."""
        known, self._sockets, found = self._sockets, {}, []
        for name in os.listdir("/proc/self/fd"):
            with contextlib.suppress(OSError):
                if (target := os.readlink(f"/proc/self/fd/{name}")).startswith("socket:["):
                    if (inode := int(target[len("socket:[") : -1])) not in known:
                        with _copy(int(name)) as connection:
                            known[inode] = self._far_end(connection)
                    self._sockets[inode] = known[inode]
                    if peer := known[inode]:
                        found.append((inode, peer, int(name)))
        return ((peer, descriptor) for _, peer, descriptor in sorted(found))

    def _far_end(self, connection: socket.socket) -> Peer | None:
        if connection.family == socket.AF_UNIX or connection.getsockname()[1] != self._port:
            return None
        host, port = connection.getpeername()[:2]
        return _plain(host), port


class BoundedListener(socket.socket):
    """A listening socket for asyncio, whose connections are all short: a new one displaces an old one."""

    def __init__(self, listener: socket.socket, room: int) -> None:
        super().__init__(fileno=listener.detach())
        self._room = room
        self._open: dict[Peer, socket.socket] = {}

    def accept(self) -> tuple[socket.socket, Peer]:
        connection, address = super().accept()
        self._open = {peer: each for peer, each in self._open.items() if each.fileno() >= 0}
        self._open[address[:2]] = connection
        for peer in to_close(self._open, self._room):
            with contextlib.suppress(OSError):
                self._open.pop(peer).shutdown(socket.SHUT_RDWR)
        return connection, address


def _copy(descriptor: int) -> socket.socket:
    copy = os.dup(descriptor)
    try:
        return socket.socket(fileno=copy)
    except OSError:
        os.close(copy)
        raise


def _plain(host: str) -> str:
    return host.removeprefix("::ffff:").partition("%")[0]
