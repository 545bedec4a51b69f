"""Measures the memory and CPU time of one job's processes, from /proc and from what wait4 reports."""

import functools
import os
import resource
from collections.abc import Iterable
from typing import NamedTuple

from condorlet.startd.starter import memory_maps
from condorlet.startd.starter.procfs import blocks_of, stat_of
from condorlet.startd.starter.spikes import HugePages, PageFaults, counted_part

_TICKS = os.sysconf("SC_CLK_TCK")
# Places in `stat_of`.
_STATE, _PARENT, _FLAGS = 0, 1, 6
_ALL_FAULTS, _CHILD_FAULTS = range(7, 11), 8
_USER, _SYSTEM, _CHILD_USER, _CHILD_SYSTEM, _SIZE, _RESIDENT = 11, 12, 13, 14, 20, 21
_FORKED_WITHOUT_EXEC = 0x40
# The kernel's page counts are approximate.
_SLACK_KIB = 1024

Stats = dict[int, list[bytes]]


class SpawnFloor:
    """Tells a child's peak memory from the starter's own.

    A spawned process starts in its parent's memory, so its ru_maxrss is never below the parent's peak.
    """

    def __init__(self) -> None:
        self._kib = 0

    def own_peak(self, usage: resource.struct_rusage) -> int:
        """A reaped process's peak in KiB; 0 if it cannot be told from ours."""
        if usage.ru_maxrss > self._kib:
            ours = memory_maps.footprint("self")
            self._kib = max(self._kib, max(ours.peak, ours.counted + ours.files) + _SLACK_KIB)
        return usage.ru_maxrss if usage.ru_maxrss > self._kib else 0


class _Seen(NamedTuple):
    """A process at the last sample."""

    footprint: memory_maps.Footprint = memory_maps.Footprint(0, 0, 0)
    files_soon: int = 0
    """The KiB of mapped files that it may have resident before the next sample."""
    libraries: int = 0
    """The KiB of its resident files that are known to be no part of `mapped`."""
    size: bytes = b""
    mapped: tuple[int, int] = (0, 0)
    """Its `mapped_data`, which is read again when its size changes."""


class Meter:
    """Measures one job. `resident_kib` is its peak of anonymous and shared memory."""

    def __init__(self, huge_pages: HugePages) -> None:
        self.resident_kib = 0
        self._user = self._system = 0.0
        self._reaped_user = self._reaped_system = 0.0
        self.blocks = self._reaped_blocks = (0, 0)
        """How many it has read and written."""
        self._activity: object = None
        self._huge_pages = huge_pages
        self._faults = PageFaults(huge_pages.lately())
        self._reaped_faults = self._child_faults = 0
        self._seen: dict[int, _Seen] = {}
        self._judged_peak = 0
        """The highest peak of a process that is already accounted for."""
        self._files_of_ended = 0
        self._most_for_ended = 0.0

    def totals(self) -> tuple[int, float, float]:
        return self.resident_kib, self._user, self._system

    def add_reaped(self, usage: resource.struct_rusage, peak_kib: int) -> None:
        self._reaped_user += usage.ru_utime
        self._reaped_system += usage.ru_stime
        self._reaped_faults += usage.ru_minflt + usage.ru_majflt
        self._reaped_blocks = (
            self._reaped_blocks[0] + usage.ru_inblock,
            self._reaped_blocks[1] + usage.ru_oublock,
        )
        self._count_cpu({})
        self._count_blocks(())
        if peak_kib > self._judged_peak + _SLACK_KIB:
            self._judged_peak = peak_kib
            files = max([self._files_of_ended, *(seen.files_soon for seen in self._seen.values())])
            at_most = max(self._most_since_sample(self._seen), self._most_for_ended)
            self._raise_peak(counted_part(peak_kib, files, at_most))

    def sample(self, pids: Iterable[int]) -> None:
        stats, before = _stats(pids), self.totals()
        self._count_cpu(stats)
        if self.totals() != before:
            self._count_blocks(stats)
        faults, huge_kib = self._fault_count(stats), self._huge_pages.lately()
        activity = faults, [(pid, stat[_RESIDENT]) for pid, stat in stats.items()]
        # Memory grows only by page faults, so a job that had none costs no more than this.
        if activity != self._activity:
            self._activity = activity
            self._count_memory(stats)
        self._faults.sampled(faults, huge_kib)

    def add_files(self, kib: int, pids: Iterable[int]) -> None:
        """Count the job's files in /dev/shm. They may be mapped, so only anonymous memory is added."""
        if kib:
            self._raise_peak(kib + sum(map(memory_maps.anonymous_share, pids)))

    def _count_memory(self, stats: Stats) -> None:
        found = {pid: memory_maps.footprint(pid) for pid in stats if not _borrows_memory(stats[pid], stats)}
        living = {pid: footprint for pid, footprint in found.items() if footprint.counted}
        # Read after the footprints, so that it covers all that they show.
        at_most = functools.cache(lambda: self._most_since_sample(stats))
        # A process that ends hands its peak to its parent, and we learn of it only when we reap that one.
        gone = [seen.files_soon for pid, seen in self._seen.items() if pid not in living]
        child_faults = sum(int(stat[_CHILD_FAULTS]) for stat in stats.values())
        if gone or len(living) < len(found) or child_faults != self._child_faults:
            self._child_faults = child_faults
            self._files_of_ended = max([self._files_of_ended, *gone])
            self._most_for_ended = max(self._most_for_ended, at_most())
        for pid, now in living.items():
            before = self._seen.get(pid, _Seen())
            files = max(now.files, before.files_soon)
            self._raise_peak(now.counted)
            if now.peak > before.footprint.peak and now.peak - files > self.resident_kib:
                self._raise_peak(counted_part(now.peak, files, at_most()))
            self._judged_peak = max(self._judged_peak, now.peak, now.counted + now.files)
        self._seen = {pid: self._noted(pid, now, stats[pid][_SIZE]) for pid, now in living.items()}
        if sum(now.counted for now in living.values()) > self.resident_kib:
            self._raise_peak(_proportional(living, self.resident_kib))

    def _raise_peak(self, kib: int) -> None:
        self.resident_kib = max(self.resident_kib, kib)

    def _most_since_sample(self, pids: Iterable[int]) -> float:
        """The most KiB of memory that one process can have had since the last sample."""
        largest = max((seen.footprint.counted for seen in self._seen.values()), default=0)
        return largest + self._faults.allow(self._fault_count(_stats(pids)), self._huge_pages.read())

    def _fault_count(self, stats: Stats) -> int:
        return self._reaped_faults + sum(int(stat[place]) for stat in stats.values() for place in _ALL_FAULTS)

    def _count_cpu(self, stats: Stats) -> None:
        user = sum(int(stat[_USER]) + int(stat[_CHILD_USER]) for stat in stats.values())
        system = sum(int(stat[_SYSTEM]) + int(stat[_CHILD_SYSTEM]) for stat in stats.values())
        self._user = max(self._user, self._reaped_user + user / _TICKS)
        self._system = max(self._system, self._reaped_system + system / _TICKS)

    def _count_blocks(self, pids: Iterable[int]) -> None:
        read, written = map(sum, zip(self._reaped_blocks, *map(blocks_of, pids), strict=True))
        self.blocks = (max(self.blocks[0], read), max(self.blocks[1], written))

    def _noted(self, pid: int, now: memory_maps.Footprint, size: bytes) -> _Seen:
        before = self._seen.get(pid, _Seen())
        written, read = mapped = before.mapped if size == before.size else memory_maps.mapped_data(pid)
        libraries = min(now.files, max(before.libraries, now.files - written - read))
        files_soon = libraries + written + read
        if now.files <= before.footprint.files + _SLACK_KIB:  # it is not reading any of them
            files_soon = min(files_soon, now.files + written)
        return _Seen(now, files_soon, libraries, size, mapped)


def _stats(pids: Iterable[int]) -> Stats:
    return {pid: stat for pid in pids if (stat := stat_of(pid))}


def _proportional(pids: Iterable[int], peak_kib: int) -> int:
    """The processes' memory with each shared page counted once."""
    shares = {pid: memory_maps.share(pid) for pid in pids}
    if sum(shares.values()) > peak_kib:
        # A process that forks or exits while we read moves its share to others, which would count twice.
        shares = {pid: min(share, memory_maps.share(pid)) for pid, share in shares.items()}
    return sum(shares.values())


def _borrows_memory(stat: list[bytes], stats: Stats) -> bool:
    """Whether a process is between vfork and exec, when it shows its parent's memory as its own."""
    parent = stats.get(int(stat[_PARENT]))
    return (
        parent is not None
        and bool(int(stat[_FLAGS]) & _FORKED_WITHOUT_EXEC)
        and parent[_STATE] == b"D"
        and parent[_SIZE] == stat[_SIZE]
    )
