"""Tells which job a process belongs to, whatever it has done to leave its family.

Each job is started with a *mark*: a number made of its node's token and its own number, stored as the
soft RLIMIT_LOCKS. Linux has ignored that limit since 2.4, every descendant inherits it through fork,
exec, setsid and a cleared environment, and one system call reads it. Where the limit cannot be raised
that far, the mark goes in the environment. No pid is ever stored, so a reused one cannot mislead.
"""

import contextlib
import os
import resource
import signal
import time
from collections.abc import Iterable, Iterator

_RLIMIT_LOCKS = 10
_VARIABLE = "_CONDOR_ANCESTOR_MARK"
_TOKEN_BITS = 40
_NUMBER_BITS = 22
JOB_NUMBERS = range(1, 1 << _NUMBER_BITS)
STARTER = 0
"""The number that the starter itself bears."""

# Pids come in order and take far longer than this to wrap, so a young job's lie in a short range.
_YOUNG = 1.0
_SHORT_RANGE = 256


class Marks:
    """The marks of one node."""

    def __init__(self, token: int) -> None:
        self._base = (1 << _TOKEN_BITS | token % (1 << _TOKEN_BITS)) << _NUMBER_BITS
        self._in_limit = _limit_is_free()

    def wear(self, number: int) -> dict[str, str]:
        """Mark this process and the children that it starts now, if they also get these variables."""
        if not self._in_limit:
            return {_VARIABLE: str(self._base + number)}
        resource.setrlimit(_RLIMIT_LOCKS, (self._base + number, resource.RLIM_INFINITY))
        return {}

    def number_of(self, pid: int) -> int | None:
        """None for a process that is gone, or is not this node's."""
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


def read_proc(path: str) -> bytes:
    """A small file under /proc; empty if its process is gone."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            return os.read(descriptor, 8192)
        finally:
            os.close(descriptor)
    except OSError:
        return b""


def stat_of(pid: int) -> list[bytes]:
    """The fields of /proc/PID/stat that follow the name, so the state is first; empty if it is gone."""
    return read_proc(f"/proc/{pid}/stat").rpartition(b")")[2].split()


def uid_of(pid: int) -> int:
    """-1 if it is gone."""
    try:
        return os.stat(f"/proc/{pid}").st_uid
    except OSError:
        return -1


def is_descendant(pid: int) -> bool:
    """Of this process, which adopts its orphans."""
    us, ancestor = os.getpid(), pid
    while ancestor not in (us, 0):
        if stat := stat_of(ancestor):
            ancestor = int(stat[1])
        elif ancestor == pid:
            return False
        else:
            ancestor = pid  # one between has just ended, so the line now runs another way
    return ancestor == us


def _newest_pid() -> int:
    return int(read_proc("/proc/loadavg").rpartition(b" ")[2] or 0)


def all_pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def pids_since(first: int = 0, age: float = _YOUNG) -> Iterator[int]:
    """Every pid that could descend from `first`, born `age` seconds ago; by default, every pid.

    It ends with those born while the caller was looking, so no process can hide by forking and exiting.
    """
    newest = _newest_pid()
    if age < _YOUNG and 0 <= newest - first < _SHORT_RANGE:
        yield from range(first, newest + 1)
    else:
        yield from all_pids()
    for _ in range(8):
        seen, newest = newest, _newest_pid()
        if newest == seen:
            return
        yield from range(seen + 1, newest + 1) if 0 < newest - seen < _SHORT_RANGE else all_pids()


def send(pid: int, number: int) -> bool:
    try:
        os.kill(pid, number)
    except OSError:
        return False
    return True


def is_alive(pid: int) -> bool:
    """A zombie is not, unless it is only the first thread of its process that has ended."""
    stat = stat_of(pid)
    return bool(stat) and (stat[0] not in b"ZX" or int(stat[17]) > 1)


def session_of(pid: int) -> int:
    with contextlib.suppress(OSError):
        return os.getsid(pid)
    return 0


def sweep(marks: Marks, patience: float) -> list[int]:
    """Kill every process of a node, its starter included. Returns those that would not die in time."""
    deadline = time.monotonic() + patience
    while (left := _kill_marked(marks, pids_since())) and time.monotonic() < deadline:
        time.sleep(0.005)
    return left


def _kill_marked(marks: Marks, pids: Iterable[int]) -> list[int]:
    marked = (pid for pid in pids if marks.number_of(pid) is not None)
    return [pid for pid in marked if send(pid, signal.SIGKILL) and is_alive(pid)]
