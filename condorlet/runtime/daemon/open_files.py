"""The limit on open files. A daemon takes the hard limit, and its jobs keep the one that the user had.

A program that uses select(), or that closes every possible descriptor, goes wrong under a high limit.
"""

import resource

_for_jobs: int | None = None


def soft_limit() -> int:
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]


def raise_limit(for_jobs: int | None) -> None:
    """`for_jobs` is the soft limit of the command that started the pool. None means this process's own."""
    global _for_jobs
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    _for_jobs = min(for_jobs or limits_for_jobs()[0], hard)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def limits_for_jobs() -> tuple[int, int]:
    """The soft and the hard RLIMIT_NOFILE that a job is to have."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    return _for_jobs or soft, hard
