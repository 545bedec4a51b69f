"""Works out how much of a peak that no sample saw was memory that counts, and how much was mapped files.

The kernel keeps only the peak of the two together. Two things tell them apart: the files that the samples
saw mapped, and the page faults. Anonymous memory takes a fault for each page or huge page, while reading a
mapped file takes one for 16 pages or more. What could be either counts.
"""

import math
import os
import time

from condorlet.startd.starter import memory_maps

_PAGE_KIB = os.sysconf("SC_PAGE_SIZE") // 1024
_PAGES_PER_READ = max(64 // _PAGE_KIB, 1)
_FRESH_FOR = 0.25


class HugePages:
    """The machine's count of huge pages, in KiB. A process has no count of its own."""

    def __init__(self) -> None:
        self._kib = 0
        self._read_at = -math.inf

    def read(self) -> int:
        self._kib, self._read_at = memory_maps.huge_pages_given(), time.monotonic()
        return self._kib

    def lately(self) -> int:
        """The count, perhaps a little old, so that many jobs can share one reading."""
        return self._kib if time.monotonic() - self._read_at < _FRESH_FOR else self.read()


class PageFaults:
    """Follows a job's page faults, for the most memory that it can have had between two samples."""

    def __init__(self, huge_kib: int) -> None:
        self._count = 0
        self._huge_kib = huge_kib

    def allow(self, count: int, huge_kib: int) -> float:
        """The most KiB of anonymous memory that the faults since the last sample can have brought."""
        if not count:
            return math.inf  # gVisor does not count them
        return max(count - self._count, 0) * _PAGE_KIB + huge_kib - self._huge_kib

    def sampled(self, count: int, huge_kib: int) -> None:
        self._count, self._huge_kib = count, huge_kib


def counted_part(peak: int, files: int, at_most: float) -> int:
    """The KiB of a peak that count. Mapped files explain `files` of it, and the faults allow `at_most`."""
    unexplained = max(peak - files, 0)
    if at_most >= unexplained:
        return unexplained
    # The rest came from files, and took some of the faults.
    return max(int(at_most - (unexplained - at_most) / max(_PAGES_PER_READ - 1, 1)), 0)
