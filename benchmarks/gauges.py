"""Measures time and processes. It runs in HTCondor's chroot too, so it needs only the standard library."""

import contextlib
import ctypes
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

Figures = Iterator[tuple[str, float]]
"""Each label ends with its unit."""

PATIENCE = 600


def scaled(count: int, scale: float, least: int = 1) -> int:
    return max(round(count * scale), least)


def timed(action: Callable[..., object], *arguments: object) -> float:
    began = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - began


def until(holds: Callable[[], object], what: str, every: float = 0.05, patience: float = PATIENCE) -> None:
    deadline = time.monotonic() + patience
    while not holds():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {patience} s for {what}")
        time.sleep(every)


def expect(what: str, found: object, wanted: object) -> None:
    """A figure counts only if the work was done."""
    if found != wanted:
        raise RuntimeError(f"{what}: expected {wanted}, found {found}")


def family(pid: int) -> list[int]:
    """A process and all its descendants."""
    children = defaultdict(list)
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            children[int(stat.read_bytes().rpartition(b")")[2].split()[1])].append(int(stat.parent.name))
    found = [pid]
    for member in found:
        found.extend(children[member])
    return found


def megabytes(pids: Iterable[int], kind: str = "Pss") -> float:
    """Pss divides each shared page among its users, so it adds up. Rss suits one process over time."""
    total = 0
    for pid in pids:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
            total += sum(int(line.split()[1]) for line in lines if line.startswith(f"{kind}:"))
    return total / 1024


def open_files(pid: int) -> int:
    return len(list(Path(f"/proc/{pid}/fd").iterdir()))


def cpu_seconds(pid: int) -> float:
    """To the nanosecond: /proc counts in hundredths, and an idle daemon uses few."""
    clock = ctypes.c_int()
    if ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise ProcessLookupError(pid)
    return time.clock_gettime(clock.value)
