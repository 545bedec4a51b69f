"""A fork of the resident. It runs one caller's command at a time, for as long as none leaves a trace."""

from __future__ import annotations

import contextlib
import gc
import itertools
import os
import resource
import select
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from typing import NamedTuple

import psutil

from condorlet.commands.main import main
from condorlet.commands.resident import preloading
from condorlet.commands.resident.caller import Caller, Declined, interrupt_once_for_each_signal

ACCEPTED, IDLE, OUTDATED = b"accepted", b"idle", b"outdated"
"""What a worker tells the resident. The first comes with the launcher's connection.

The answer to IDLE has the listener and the lock if the worker is to be the spare, and nothing otherwise.
"""

_FIRST_OWN = 128
"""A worker's own descriptors begin here, well above those that shells give out."""
_MOST_COMMANDS = 1000
_MOST_GROWTH_KIB = 32 << 10
_SETTLING = (0.001, 0.002, 0.005, 0.01)
"""Seconds between looks at whether gRPC's threads have let go of a command's connections."""


class Link(NamedTuple):
    """What a spare worker has from the resident."""

    listener: socket.socket
    channel: socket.socket
    lock: int
    context: list[object]


class Worker:
    """The commands that this process runs, if it is a worker."""

    def __init__(self) -> None:
        self._caller: Caller | None = None
        self._status = 1  # Python's, after an exception that nothing has caught

    def run(self, link: Link, sources: preloading.Sources) -> int:
        """Run commands until one is to be the last. The interpreter then exits as it would alone."""
        with _own_descriptors_out_of_the_way():
            link = _moved(link)
            preloading.warm_up()
        most_kib = _peak_kib() + _MOST_GROWTH_KIB
        for count in itertools.count(1):
            caller = self._caller = _next_caller(link, sources)
            began = time.time_ns()
            if not self._run_command(caller.arguments) or count == _MOST_COMMANDS:
                break
            self._caller = None
            try:
                is_flushed = caller.end(self._status) == self._status
                caller.forget()
                if not (
                    is_flushed and _peak_kib() < most_kib and _is_clean() and sources.add_imported(began)
                ):
                    break
                link = _as_spare(link)
            except (Declined, OSError):
                break
        return self._status

    def report(self) -> None:
        """As the last exit handler: give the launcher the status, without the wait for Python's own end."""
        if self._caller is not None:
            os._exit(self._caller.end(self._status))

    def _run_command(self, arguments: list[str]) -> bool:
        """False if it was interrupted, and so may have left anything half done."""
        sys.argv, self._status = ["-c", *arguments], 1
        try:
            if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:
                interrupt_once_for_each_signal()
            self._status = main()
            signal.signal(signal.SIGINT, signal.SIG_IGN)
        except KeyboardInterrupt:
            self._status = 128 + signal.SIGINT
        except SystemExit as stop:
            self._status = int(stop.code is not None)
            raise
        return 0 <= self._status < 128


def _next_caller(link: Link, sources: preloading.Sources) -> Caller:
    """Wait for a command that can run here. At any other, exit."""
    try:
        with _own_descriptors_out_of_the_way():
            connection = _accept(link)
            if sources.have_changed():
                link.channel.send(OUTDATED)
                raise Declined
            caller = Caller(connection, link.context)
        caller.begin()
    except (Declined, OSError, psutil.Error):
        os._exit(0)
    return caller


def _as_spare(link: Link) -> Link:
    link.channel.send(IDLE)
    with _own_descriptors_out_of_the_way():
        _, descriptors, _, _ = socket.recv_fds(link.channel, 64, 2)
    if not descriptors:
        raise Declined
    return link._replace(listener=socket.socket(fileno=descriptors[0]), lock=descriptors[1])


def _is_clean() -> bool:
    """Whether the last command has left no thread or open file, and has used up no limit of the next's."""
    gc.collect()  # It closes the connections.
    for pause in _SETTLING:
        # One of the four is the listing's own.
        if (
            threading.active_count() == 1
            and sum(int(n) < _FIRST_OWN for n in os.listdir("/proc/self/fd")) == 4
        ):
            return resource.getrlimit(resource.RLIMIT_CPU)[0] == resource.RLIM_INFINITY
        time.sleep(pause)
    return False


def _peak_kib() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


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
        raise Declined
    connection, _ = link.listener.accept()
    link.listener.close()
    socket.send_fds(link.channel, [ACCEPTED], [connection.fileno()])
    os.close(link.lock)
    return connection
