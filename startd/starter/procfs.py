"""Reads from /proc which processes exist, and how they are related."""

import contextlib
import os
from collections.abc import Iterator

# Pids come in order and take far longer than this to wrap, so a young job's lie in a short range.
_YOUNG = 1.0
_SHORT_RANGE = 256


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


def stat_of(pid: int, proc: str = "/proc") -> list[bytes]:
    """The fields of /proc/PID/stat that follow the name, so the state is first; empty if it is gone."""
    return read_proc(f"{proc}/{pid}/stat").rpartition(b")")[2].split()


def blocks_of(pid: int) -> tuple[int, int]:
    """The 512-byte blocks that a process and its reaped children have read from storage, and written."""
    words = read_proc(f"/proc/{pid}/io").split()
    counts = dict(zip(words[::2], words[1::2], strict=False))
    return int(counts.get(b"read_bytes:", 0)) // 512, int(counts.get(b"write_bytes:", 0)) // 512


def uid_of(pid: int) -> int:
    """The uid of a process; -1 if it is gone."""
    try:
        return os.stat(f"/proc/{pid}").st_uid
    except OSError:
        return -1


def is_descendant(pid: int) -> bool:
    """Whether a process descends from this one, which adopts its orphans."""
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


def send_signal(pid: int, number: int) -> bool:
    try:
        os.kill(pid, number)
    except OSError:
        return False
    return True


def is_alive(pid: int) -> bool:
    """Whether a process lives. A zombie does not, unless only its first thread has ended."""
    stat = stat_of(pid)
    return bool(stat) and (stat[0] not in b"ZX" or int(stat[17]) > 1)


def session_of(pid: int) -> int:
    with contextlib.suppress(OSError):
        return os.getsid(pid)
    return 0
