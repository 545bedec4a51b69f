"""Ends processes for certain, and only those that were meant."""

import contextlib
import time
from collections.abc import Callable

import psutil

_TIMEOUT = 10.0


def is_alive(process: psutil.Process) -> bool:
    """Whether a process runs. False for a zombie, and for another process that has been given the same id."""
    try:
        # A killed process is a zombie as soon as its first thread is; the rest may still hold its files.
        return process.is_running() and (
            process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
        )
    except psutil.Error:
        return False


def await_end(processes: list[psutil.Process]) -> None:
    """Wait for processes that are ending by themselves. Any that takes too long is killed."""
    deadline = time.monotonic() + _TIMEOUT
    while any(map(is_alive, processes)) and time.monotonic() < deadline:
        time.sleep(0.005)
    kill_all(lambda: processes)


def kill_all(find: Callable[[], list[psutil.Process]]) -> None:
    """Kill what `find` gives until it gives nothing alive: those found may have been starting others."""
    deadline = time.monotonic() + _TIMEOUT
    found: set[psutil.Process] = set()
    while (found := set(filter(is_alive, {*found, *find()}))) and time.monotonic() < deadline:
        for process in found:
            with contextlib.suppress(psutil.Error):
                process.kill()
        time.sleep(0.005)
