"""A fork of the resident. It checks one caller, takes on its state, runs its command and exits."""

from __future__ import annotations

import contextlib
import fcntl
import io
import marshal
import math
import os
import select
import signal
import socket
import sys
import time
from collections.abc import Iterator
from typing import NamedTuple, TextIO

import psutil

from condorlet.commands.main import main
from condorlet.commands.resident import keyring, launcher, preloading
from condorlet.lang.config import detected

ACCEPTED, FINISHED, OUTDATED = b"accepted", b"finished", b"outdated"
"""What a worker tells the resident. The first comes with the launcher's connection."""

_TIMEOUT = 10.0
"""Seconds that a launcher has to send its request."""
_LONGEST_REQUEST = 1 << 18
_MOST_DESCRIPTORS = 253
_FIRST_OWN = 128
"""A worker's own descriptors begin here, well above those that shells give out."""
_SAME_INTERRUPT = 0.1
"""Seconds. A signal for a process group comes twice: directly, and from the launcher."""


class Link(NamedTuple):
    """What a new worker has from the resident."""

    listener: socket.socket
    channel: socket.socket
    lock: int
    context: list[object]


class _Declined(Exception):
    """The command is left to its launcher, which runs it alone."""


class Command:
    """The one command that this process runs, if it is a worker."""

    def __init__(self) -> None:
        self._caller: socket.socket | None = None
        self._descriptors: list[int] = []
        self._status = 1  # Python's, after an exception that nothing has caught

    def run(self, link: Link, sources: preloading.Sources) -> int:
        """Wait for a caller, and run its command. The interpreter then exits as it would alone."""
        try:
            with _own_descriptors_out_of_the_way():
                link = _moved(link)
                self._channel = link.channel
                if not select.select([link.listener], [], [], 0)[0]:
                    preloading.warm_up()
                connection = _accept(link)
                if sources.have_changed():
                    link.channel.send(OUTDATED)
                    raise _Declined
                pid = _checked_caller(connection, link.context)
                status = launcher.status_of(pid)
                request, received = _receive(connection)
            words, environ, self._descriptors = marshal.loads(request)
            arguments = list(map(os.fsdecode, words))
            same_start = launcher.read_at_start(environ) == launcher.read_at_start(launcher.given_environ())
            if not (same_start and preloading.can_run(arguments)):
                raise _Declined
            keys = received.pop() if len(received) > 1 + len(self._descriptors) else None
            if not keyring.is_shared_with(keys):
                raise _Declined
            if keys is not None:
                os.close(keys)
            _take_files(received, self._descriptors, int(status[b"Umask"], 8))
            _take_environment(environ, pid, int(status[b"PPid"]))
            _take_signals(pid, status)
            connection.send(launcher.STARTED)
        except (_Declined, OSError, psutil.Error):
            os._exit(0)
        self._caller = connection
        sys.argv = ["-c", *arguments]
        try:
            if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:
                _interrupt_once_for_each_signal()
            self._status = main()
        except KeyboardInterrupt:
            self._status = 128 + signal.SIGINT
        except SystemExit as stop:
            self._status = int(stop.code is not None)
            raise
        return self._status

    def report(self) -> None:
        """As the last exit handler: give the launcher the status, without the wait for Python's own end."""
        if self._caller is None:
            return
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        for stream in (sys.stdout, sys.stderr):
            try:
                stream.flush()
            except OSError:
                self._status = 120  # as Python has it
        for descriptor in self._descriptors:
            with contextlib.suppress(OSError):
                os.close(descriptor)
        for listener, message in (
            (self._channel, FINISHED),
            (self._caller, b"%b %d" % (launcher.ENDED, self._status & 0xFF)),
        ):
            with contextlib.suppress(OSError):
                listener.send(message)
        os._exit(self._status & 0xFF)


@contextlib.contextmanager
def _own_descriptors_out_of_the_way() -> Iterator[None]:
    """What the block opens gets a number from _FIRST_OWN on. The lower ones are free after it."""
    while (filler := os.dup(0)) < _FIRST_OWN:
        pass
    os.close(filler)
    yield
    os.closerange(3, _FIRST_OWN)


def _moved(link: Link) -> Link:
    """The link with other descriptors. The earlier ones stay open, and lead nowhere."""
    moved = link._replace(listener=link.listener.dup(), channel=link.channel.dup(), lock=os.dup(link.lock))
    for descriptor in (link.listener.detach(), link.channel.detach(), link.lock):
        os.dup2(0, descriptor)
    return moved


def _accept(link: Link) -> socket.socket:
    poll = select.poll()
    for each in (link.listener, link.channel):
        poll.register(each, select.POLLIN)
    if link.channel.fileno() in dict(poll.poll()):  # the resident has ended
        raise _Declined
    connection, _ = link.listener.accept()
    link.listener.close()
    socket.send_fds(link.channel, [ACCEPTED], [connection.fileno()])
    os.close(link.lock)
    return connection


def _checked_caller(connection: socket.socket, context: list[object]) -> int:
    """The caller's process, if a command that runs here has just what it would have there."""
    pid, uid = launcher.peer_of(connection)
    if uid != os.geteuid() or launcher.context(pid) != context or launcher.is_traced_or_filtered(pid):
        raise _Declined
    if psutil.Process(pid).ionice() != psutil.Process().ionice():
        raise _Declined
    return pid


def _receive(connection: socket.socket) -> tuple[bytes, list[int]]:
    """The request and its descriptors, from a caller that has opened our pipe. We die when it closes that."""
    reading, writing = os.pipe()
    connection.send(b"%b %d %d" % (launcher.READY, os.getpid(), writing))
    poll = select.poll()
    poll.register(connection, select.POLLIN)
    if not poll.poll(_TIMEOUT * 1000):
        raise _Declined
    request, descriptors, flags, _ = socket.recv_fds(connection, _LONGEST_REQUEST, _MOST_DESCRIPTORS)
    os.set_blocking(reading, False)
    os.read(reading, 1)
    if not request or flags & (socket.MSG_TRUNC | socket.MSG_CTRUNC):
        raise _Declined
    fcntl.fcntl(reading, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(reading, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(reading, fcntl.F_SETFL, os.O_ASYNC)
    os.close(writing)
    return request, descriptors


def _take_files(received: list[int], numbers: list[int], umask: int) -> None:
    os.fchdir(received[0])
    os.umask(umask)
    files = [fcntl.fcntl(descriptor, fcntl.F_DUPFD, numbers[-1] + 1) for descriptor in received[1:]]
    for descriptor in received:
        os.close(descriptor)
    if any(map(launcher.is_open, numbers[3:])):
        raise _Declined
    for descriptor, number in zip(files, numbers, strict=True):
        os.dup2(descriptor, number)
        os.close(descriptor)
    for name in ("stdin", "stdout", "stderr"):
        stream = _reopened(getattr(sys, name))
        setattr(sys, name, stream)
        setattr(sys, f"__{name}__", stream)


def _reopened(earlier: io.TextIOWrapper) -> TextIO:
    """A standard stream as Python would have made it, for the file that now has its descriptor."""
    number = earlier.fileno()
    is_buffered = not earlier.write_through
    raw = io.FileIO(number, "w" if number else "r", closefd=False)
    raw.name = earlier.name
    buffer: io.BufferedReader | io.BufferedWriter | io.FileIO = raw
    if not number:
        buffer = io.BufferedReader(raw)
    elif is_buffered:
        buffer = io.BufferedWriter(raw)
    by_line = is_buffered and (number == 2 or raw.isatty())
    return io.TextIOWrapper(buffer, earlier.encoding, earlier.errors, "\n", by_line, not is_buffered)


def _take_environment(environ: dict[bytes, bytes], pid: int, parent: int) -> None:
    os.environb.clear()
    os.environb.update(environ)
    time.tzset()
    detected.describe_process(pid, parent)


def _take_signals(pid: int, status: dict[bytes, bytes]) -> None:
    def numbers(name: bytes) -> list[int]:
        bits = int(status[name], 16)
        return [number for number in range(1, bits.bit_length() + 1) if bits >> (number - 1) & 1]

    for number in numbers(b"SigIgn"):
        with contextlib.suppress(OSError):  # the C library keeps a few for itself
            signal.signal(number, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_SETMASK, numbers(b"SigBlk"))
    if os.getsid(pid) == os.getsid(0):  # at a terminal, whose job control then covers this process too
        os.setpgid(0, os.getpgid(pid))


def _interrupt_once_for_each_signal() -> None:
    last = -math.inf

    def interrupt(_number: int, _frame: object) -> None:
        nonlocal last
        if (now := time.monotonic()) - last > _SAME_INTERRUPT:
            last = now
            raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)
