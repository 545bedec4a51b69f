"""The CPUs and memory that this process may use: the host's, less what its container or service withholds."""

import os
from collections.abc import Iterator

_UNLIMITED = 1 << 62


def cpus(root: str = "") -> int:
    """The CPUs that this process may use. A quota is rounded down, but half a CPU still runs one job."""
    found = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for folder in _groups(root, "cpu"):
        quota = _numbers(f"{folder}/cpu.max") or [
            *_numbers(f"{folder}/cpu.cfs_quota_us"),
            *_numbers(f"{folder}/cpu.cfs_period_us"),
        ]
        if len(quota) == 2 and quota[1]:
            found = min(found, max(quota[0] // quota[1], 1))
    return found


def memory_mib(root: str = "") -> int:
    return min(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *_memory_limits(root)) >> 20


def _memory_limits(root: str) -> Iterator[int]:
    yield _UNLIMITED
    for folder in _groups(root, "memory"):
        yield from _numbers(f"{folder}/memory.max")
        yield from _numbers(f"{folder}/memory.limit_in_bytes")
        # Version 1 also tells of the groups above those that a container can see.
        for line in _text(f"{folder}/memory.stat").splitlines():
            if line.startswith("hierarchical_memory_limit "):
                yield int(line.split()[1])


def _groups(root: str, controller: str) -> Iterator[str]:
    """The folders of our control group and of those above it, in both versions: the least limit holds."""
    for line in _text(f"{root}/proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        top = f"{root}/sys/fs/cgroup/{controller if controllers else ''}"
        parts = [part for part in path.split("/") if part not in ("", "..")]
        # A container may be told its path on the host, while its own group is mounted as the top.
        while parts and not os.path.isdir(os.path.join(top, *parts)):
            del parts[0]
        yield from (os.path.join(top, *parts[:depth]) for depth in range(len(parts) + 1))


def _numbers(path: str) -> list[int]:
    """The numbers in a file, leaving out `max` and -1, which stand for no limit."""
    return [int(word) for word in _text(path).split() if word.isdigit()]


def _text(path: str) -> str:
    try:
        with open(path, encoding="utf-8", errors="surrogateescape") as file:
            return file.read()
    except OSError:
        return ""
