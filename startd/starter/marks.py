"""Tells which job a process belongs to, even if it has left the job's session and process tree.

Each job is started with a *mark*: a number made of its node's token and its own number, stored as the
soft RLIMIT_LOCKS. Linux has ignored that limit since 2.4, every descendant inherits it through fork,
exec, setsid and a cleared environment, and one system call reads it. Where the limit cannot be raised
that far, the mark goes in the environment. No pid is ever stored, so a reused one cannot mislead.
"""

import os
import resource
import signal
import time
from collections.abc import Iterable

from condorlet.startd.starter.procfs import is_alive, pids_since, read_proc, send_signal

_RLIMIT_LOCKS = 10
_VARIABLE = "_CONDOR_ANCESTOR_MARK"
_TOKEN_BITS = 40
_NUMBER_BITS = 22
JOB_NUMBERS = range(1, 1 << _NUMBER_BITS)
STARTER = 0
"""The number in the starter's own mark."""


class Marks:
    """Sets and reads the marks of one node, which `token` stands for."""

    def __init__(self, token: int) -> None:
        self._base = (1 << _TOKEN_BITS | token % (1 << _TOKEN_BITS)) << _NUMBER_BITS
        self._in_limit = _limit_is_free()

    def apply(self, number: int) -> dict[str, str]:
        """Mark this process and the children that it starts now, if they also get these variables."""
        if not self._in_limit:
            return {_VARIABLE: str(self._base + number)}
        resource.setrlimit(_RLIMIT_LOCKS, (self._base + number, resource.RLIM_INFINITY))
        return {}

    def number_of(self, pid: int) -> int | None:
        """The job number in a process's mark; None if the process is gone, or is not this node's."""
        try:
            mark = _mark_in_limit(pid) if self._in_limit else _mark_in_environment(pid)
        except (OSError, ValueError):
            return None
        return mark - self._base if 0 <= mark - self._base < JOB_NUMBERS.stop else None


def _limit_is_free() -> bool:
    try:
        limits = resource.getrlimit(_RLIMIT_LOCKS)
        resource.setrlimit(_RLIMIT_LOCKS, limits)
    except (OSError, ValueError):
        return False
    return limits[1] == resource.RLIM_INFINITY


def _mark_in_limit(pid: int) -> int:
    try:
        return resource.prlimit(pid, _RLIMIT_LOCKS)[0]
    except PermissionError:
        if os.geteuid():
            raise
    # A container's root lacks the capability to ask that of another user's process.
    return int(read_proc(f"/proc/{pid}/limits").partition(b"Max file locks")[2].lstrip().partition(b" ")[0])


def _mark_in_environment(pid: int) -> int:
    with open(f"/proc/{pid}/environ", "rb") as file:
        return int((b"\0" + file.read()).partition(f"\0{_VARIABLE}=".encode())[2].partition(b"\0")[0])


def kill_all(marks: Marks, timeout: float) -> list[int]:
    """Kill every process of a node, its starter included. Returns those that would not die in time."""
    deadline = time.monotonic() + timeout
    while (left := _kill_marked(marks, pids_since())) and time.monotonic() < deadline:
        time.sleep(0.005)
    return left


def _kill_marked(marks: Marks, pids: Iterable[int]) -> list[int]:
    marked = (pid for pid in pids if marks.number_of(pid) is not None)
    return [pid for pid in marked if send_signal(pid, signal.SIGKILL) and is_alive(pid)]
