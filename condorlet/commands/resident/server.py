"""The resident: it keeps a spare worker, reports how each worker has ended, and ends when it is not needed.

It has no threads and never starts gRPC, neither of which would survive a fork.
"""

import contextlib
import os
import select
import socket
import time
from dataclasses import dataclass

from condorlet.client.folder import PoolFolder, residents
from condorlet.commands.resident import launcher
from condorlet.commands.resident.worker import ACCEPTED, IDLE, OUTDATED, Link
from condorlet.runtime.rpc.sockets import SocketFolder

IDLE_TIMEOUT = 300.0
"""Seconds without a command after which a resident ends."""
_POLL_INTERVAL = 1.0


@dataclass
class _Worker:
    pid: int
    channel: socket.socket
    caller: socket.socket | None = None
    """The launcher's connection, unless the worker is the spare."""


class Server:
    """Listens on the socket of that name, for as long as `lock` is the file beside it."""

    def __init__(self, folder: PoolFolder, name: str, lock: int) -> None:
        self._folder, self._lock = folder, lock
        self._socket_file = folder.residents / name
        self._lock_file = self._socket_file.with_suffix(launcher.LOCK)
        self._misses = os.fstat(lock).st_size
        self._context = launcher.context("self")
        self._listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._workers: dict[int, _Worker] = {}
        self._has_spare, self._needs_spare, self._is_over = False, True, False
        self._last_used = self._last_look = time.monotonic()

    def serve(self) -> Link | None:
        """Returns in each new worker, with what that needs; and at last in the resident, with None."""
        self._socket_file.unlink(missing_ok=True)
        sockets = SocketFolder(self._folder.residents)
        self._listener.bind(sockets.path_of(self._socket_file.name))
        del sockets
        self._listener.listen(socket.SOMAXCONN)
        os.ftruncate(self._lock, 1)  # so the first command that finds us gone starts another
        while not self._is_over and self._is_needed():
            if self._needs_spare and not self._has_spare and (link := self._fork()):
                return link
            self._wait()
        if self._has_lock_file():
            self._socket_file.unlink(missing_ok=True)
        return None

    def _fork(self) -> Link | None:
        ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        if pid := os.fork():
            theirs.close()
            self._workers[ours.fileno()] = _Worker(pid, ours)
            self._has_spare = True
            return None
        ours.close()
        for worker in self._workers.values():
            worker.channel.close()
            if worker.caller:
                worker.caller.close()
        return Link(self._listener, theirs, self._lock, self._context)

    def _wait(self) -> None:
        """A new spare is made once a worker has ended or a command waits, so that it delays no other."""
        poll = select.poll()
        for descriptor in [*self._workers, *([] if self._has_spare else [self._listener.fileno()])]:
            poll.register(descriptor, select.POLLIN)
        for descriptor, _ in poll.poll(_POLL_INTERVAL * 1000):
            if descriptor in self._workers:
                self._hear(self._workers[descriptor])
            else:
                self._needs_spare = True

    def _hear(self, worker: _Worker) -> None:
        message, descriptors, _, _ = socket.recv_fds(worker.channel, 64, 1)
        self._last_used = time.monotonic()
        if message == ACCEPTED:
            worker.caller = socket.socket(fileno=descriptors[0])
            self._has_spare = self._needs_spare = False
        elif message == IDLE:
            self._keep_or_dismiss(worker)
        elif message == OUTDATED:
            self._is_over = True
        else:
            self._reap(worker)

    def _keep_or_dismiss(self, worker: _Worker) -> None:
        """A worker that has finished its command becomes the spare, if there is none."""
        given = [] if self._has_spare else [self._listener.fileno(), self._lock]
        with contextlib.suppress(OSError):
            socket.send_fds(worker.channel, [IDLE], given)
            if given and worker.caller:
                worker.caller.close()
                worker.caller, self._has_spare = None, True

    def _reap(self, worker: _Worker) -> None:
        del self._workers[worker.channel.fileno()]
        worker.channel.close()
        status = os.waitstatus_to_exitcode(os.waitpid(worker.pid, 0)[1])
        if worker.caller is None:  # what has ended one spare may end the next
            self._is_over = True
            os.ftruncate(self._lock, self._misses)  # this start has failed, so the next is due later
            return
        self._needs_spare = True
        with worker.caller, contextlib.suppress(OSError):
            worker.caller.send(b"%b %d" % (launcher.ENDED, status), socket.MSG_DONTWAIT)

    def _is_needed(self) -> bool:
        if not self._has_lock_file():
            return False
        if (now := time.monotonic()) - self._last_look < _POLL_INTERVAL:
            return True
        self._last_look = now
        is_idle = now - self._last_used > IDLE_TIMEOUT and not any(w.caller for w in self._workers.values())
        return (
            not is_idle
            and self._socket_file.exists()
            and residents.are_wanted(self._folder)
            and launcher.context("self") == self._context  # not so once its terminal has closed
        )

    def _has_lock_file(self) -> bool:
        try:
            return os.path.samestat(self._lock_file.stat(), os.fstat(self._lock))
        except OSError:
            return False
