"""A worker's dealings with one launcher: checking it, taking on its state, and giving that up again."""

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
from collections.abc import Sequence
from typing import TextIO

import psutil

from condorlet.commands.resident import keyring, launcher, preloading
from condorlet.lang.config import detected

_TIMEOUT = 10.0
"""Seconds that a launcher has to send its request."""
_LONGEST_REQUEST = 1 << 18
_MOST_DESCRIPTORS = 253
_SAME_INTERRUPT = 0.1
"""Seconds. A signal for a process group comes twice: directly, and from the launcher."""
_UNFLUSHED = 120
"""Python's exit status when it cannot flush a standard stream."""
_STREAMS = ("stdin", "stdout", "stderr")


class Declined(Exception):
    """The command is left to its launcher, which runs it alone."""


class Caller:
    """A launcher that has passed the checks and sent its request. Until `end`, we die when it does."""

    def __init__(self, connection: socket.socket, context: list[object]) -> None:
        self.connection = connection
        self._pid = _checked(connection, context)
        self._status = launcher.status_of(self._pid)
        request, self._received, self._pipe = _receive(connection)
        words, self._environ, self._descriptors = marshal.loads(request)
        self.arguments = list(map(os.fsdecode, words))
        self._own_streams: list[io.TextIOWrapper] = [getattr(sys, name) for name in _STREAMS]
        self._own_handlers = {signal.SIGINT.value: signal.getsignal(signal.SIGINT)}
        self._own_group = os.getpgrp()

    def begin(self) -> None:
        """Take on the caller's state, and tell it that its command has started."""
        is_alike = launcher.read_at_start(self._environ) == launcher.read_at_start(launcher.given_environ())
        if not (is_alike and preloading.can_run(self.arguments)):
            raise Declined
        keys = self._received.pop() if len(self._received) > 1 + len(self._descriptors) else None
        if not keyring.is_shared_with(keys):
            raise Declined
        if keys is not None:
            os.close(keys)
        _take_files(self._received, self._descriptors, int(self._status[b"Umask"], 8))
        _set_streams([_reopened(stream) for stream in self._own_streams])
        _take_environment(self._environ, self._pid, int(self._status[b"PPid"]))
        self._take_signals()
        self.connection.send(launcher.STARTED)

    def end(self, status: int) -> int:
        """Let go of the caller's files, and have it exit. Returns the status that it was given."""
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        for stream in (sys.stdout, sys.stderr):
            try:
                stream.flush()
            except OSError:
                status = _UNFLUSHED
        os.chdir("/")
        nothing = os.open(os.devnull, os.O_RDWR)
        for descriptor in self._descriptors[:3]:
            os.dup2(nothing, descriptor)
        for descriptor in (*self._descriptors[3:], nothing, self._pipe):
            with contextlib.suppress(OSError):
                os.close(descriptor)
        with contextlib.suppress(OSError):  # the group has gone with the resident
            os.setpgid(0, self._own_group)
        with contextlib.suppress(OSError):
            self.connection.send(b"%b %d" % (launcher.ENDED, status & 0xFF))
        return status & 0xFF

    def forget(self) -> None:
        """After `end`: wait until the launcher can pass on no more signals, and give up the rest."""
        with self.connection:
            self.connection.recv(1)
        _set_streams(self._own_streams)
        os.environb.clear()
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
        for number, handler in self._own_handlers.items():
            signal.signal(number, handler)

    def _take_signals(self) -> None:
        def numbers(name: bytes) -> list[int]:
            bits = int(self._status[name], 16)
            return [number for number in range(1, bits.bit_length() + 1) if bits >> (number - 1) & 1]

        for number in numbers(b"SigIgn"):
            with contextlib.suppress(OSError):  # the C library keeps a few for itself
                self._own_handlers[number] = signal.signal(number, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_SETMASK, numbers(b"SigBlk"))
        if os.getsid(self._pid) == os.getsid(0):  # at a terminal, whose job control then covers us too
            os.setpgid(0, os.getpgid(self._pid))


def _checked(connection: socket.socket, context: list[object]) -> int:
    """The caller's process, if a command that runs here has just what it would have there."""
    pid, uid = launcher.peer_of(connection)
    if uid != os.geteuid() or launcher.context(pid) != context or launcher.is_traced_or_filtered(pid):
        raise Declined
    if psutil.Process(pid).ionice() != psutil.Process().ionice():
        raise Declined
    return pid


def _receive(connection: socket.socket) -> tuple[bytes, list[int], int]:
    """The request, its descriptors, and the pipe that the caller has opened. We die when it closes that."""
    reading, writing = os.pipe()
    connection.send(b"%b %d %d" % (launcher.READY, os.getpid(), writing))
    poll = select.poll()
    poll.register(connection, select.POLLIN)
    if not poll.poll(_TIMEOUT * 1000):
        raise Declined
    request, descriptors, flags, _ = socket.recv_fds(connection, _LONGEST_REQUEST, _MOST_DESCRIPTORS)
    os.set_blocking(reading, False)
    os.read(reading, 1)
    if not request or flags & (socket.MSG_TRUNC | socket.MSG_CTRUNC):
        raise Declined
    fcntl.fcntl(reading, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(reading, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(reading, fcntl.F_SETFL, os.O_ASYNC)
    os.close(writing)
    return request, descriptors, reading


def _take_files(received: list[int], numbers: list[int], umask: int) -> None:
    os.fchdir(received[0])
    os.umask(umask)
    files = [fcntl.fcntl(descriptor, fcntl.F_DUPFD, numbers[-1] + 1) for descriptor in received[1:]]
    for descriptor in received:
        os.close(descriptor)
    if any(map(launcher.is_open, numbers[3:])):
        raise Declined
    for descriptor, number in zip(files, numbers, strict=True):
        os.dup2(descriptor, number)
        os.close(descriptor)


def _set_streams(streams: Sequence[TextIO]) -> None:
    for name, stream in zip(_STREAMS, streams, strict=True):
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


def interrupt_once_for_each_signal() -> None:
    last = -math.inf

    def interrupt(_number: int, _frame: object) -> None:
        nonlocal last
        if (now := time.monotonic()) - last > _SAME_INTERRUPT:
            last = now
            raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)
