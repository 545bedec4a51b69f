"""Lets a command start its pool in the Ray that the tests share."""

import contextlib

from condorlet.pool.supervisor.shutdown import stop_pool


class BorrowedHost(contextlib.AbstractContextManager):
    """The tests' supervisor, as a command that would start its own sees it.

    `on_start` is told each pool's folder. A pool that has not been detached is stopped on exit.
    """

    def __init__(self, host, on_start=lambda _folder: None):
        self._host = host
        self._on_start = on_start
        self._attached = None

    def start(self, pool, **options):
        self._on_start(pool.folder)
        remarks = self._host.start(pool, **options)
        self._attached = pool.folder
        return remarks

    def detach(self):
        self._attached = None

    def __exit__(self, *_):
        if self._attached:
            stop_pool(self._attached)
