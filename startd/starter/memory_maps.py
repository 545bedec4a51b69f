"""Reads from /proc how much memory a process has, as a cgroup counts it, and how much of files it maps.

What counts is anonymous and shared memory. The pages of mapped files do not: the kernel can drop them.
Old kernels and gVisor lack some of the summary lines, and then the mappings are read one by one.
"""

import os
from collections.abc import Iterator
from typing import NamedTuple

_HUGE_PAGE = "/sys/kernel/mm/transparent_hugepage/hpage_pmd_size"
_SHARED_MEMORY = (b"/dev/zero", b"/dev/shm/", b"/memfd:", b"/SYSV", b"[anon_shmem:")


class Footprint(NamedTuple):
    """One process's resident pages, in KiB."""

    counted: int
    files: int
    peak: int
    """The highest sum of `counted` and `files` so far; 0 where the kernel does not say."""


def footprint(pid: int | str) -> Footprint:
    status = _read(f"/proc/{pid}/status")
    resident = _number(status, b"\nVmRSS:")
    if b"\nRssAnon:" in status:
        counted = _number(status, b"\nRssAnon:") + _number(status, b"\nRssShmem:")
    else:
        counted = _sum_of_mappings(pid, b"\nRss:") or resident
    return Footprint(counted, max(resident - counted, 0), _number(status, b"\nVmHWM:"))


def share(pid: int) -> int:
    """A process's KiB that count, with each page divided among the processes that map it."""
    summary = _read(f"/proc/{pid}/smaps_rollup")
    if b"\nPss_Anon:" in summary:
        return _number(summary, b"\nPss_Anon:") + _number(summary, b"\nPss_Shmem:")
    # A process can close its maps to us, and then all of its pages count.
    return _sum_of_mappings(pid, b"\nPss:") or footprint(pid).counted


def anonymous_share(pid: int) -> int:
    """A process's `share`, less its shared memory; 0 where the kernel does not say."""
    return _number(_read(f"/proc/{pid}/smaps_rollup"), b"\nPss_Anon:")


def mapped_data(pid: int) -> tuple[int, int]:
    """The KiB of files other than libraries that a process maps for writing, and only for reading."""
    sizes = dict.fromkeys((b"rw-s", b"r--s", b"r--p"), 0)
    for line in _read(f"/proc/{pid}/maps").splitlines():
        span, access, *_, path = line.split(None, 5)
        is_data = path.startswith(b"/") and not path.startswith((b"/dev/", *_SHARED_MEMORY))
        if access in sizes and is_data and not (path.endswith(b".so") or b".so." in path):
            start, end = span.split(b"-")
            sizes[access] += (int(end, 16) - int(start, 16)) // 1024
    return sizes[b"rw-s"], sizes[b"r--s"] + sizes[b"r--p"]


def huge_pages_given() -> int:
    """The KiB of anonymous memory that the whole machine has been given in huge pages since it started."""
    return (
        _number(_read("/proc/vmstat"), b"\nthp_fault_alloc ")
        * _number(b" " + _read(_HUGE_PAGE), b" ")
        // 1024
    )


def _sum_of_mappings(pid: int | str, label: bytes) -> int:
    total = 0
    for path, figures in _mappings(pid):
        size = _number(figures, label)
        total += size if path.startswith(_SHARED_MEMORY) else min(size, _number(figures, b"\nAnonymous:"))
    return total


def _mappings(pid: int | str) -> Iterator[tuple[bytes, bytes]]:
    """Each mapping's path, and the lines of its figures."""
    before, *rest = _read(f"/proc/{pid}/smaps").split(b"\nSize:")
    for figures in rest:
        yield b"".join(before.rpartition(b"\n")[2].split(None, 5)[5:]), figures
        before = figures


def _read(path: str) -> bytes:
    """A whole file under /proc; empty if its process is gone."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            return b"".join(iter(lambda: os.read(descriptor, 1 << 16), b""))
        finally:
            os.close(descriptor)
    except OSError:
        return b""


def _number(text: bytes, label: bytes) -> int:
    words = text.partition(label)[2].split(None, 1)
    return int(words[0]) if words else 0
