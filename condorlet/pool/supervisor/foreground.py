"""Stays with a pool until it stops, for a container or systemd: logs on stderr, and a true exit status."""

import contextlib
import sys
import threading
import time
from collections.abc import Iterator

from condorlet.client.folder import PoolFolder
from condorlet.errors import CondorletError
from condorlet.pool.daemons.logfiles import LogReader, merged
from condorlet.pool.supervisor.shutdown import SupervisorRecord, read_record, stop_pool

_POLL_INTERVAL = 0.2


@contextlib.contextmanager
def echoing_logs(folder: PoolFolder) -> Iterator[None]:
    """Copies to stderr what is logged from now on, also by daemons that are yet to come."""
    readers: dict[str, LogReader] = {}
    done = threading.Event()

    def new_lines() -> Iterator[str]:
        for path in folder.logs.glob("*.log"):
            if path.stem not in readers:
                readers[path.stem] = LogReader(path, f"{path.stem} | ")
        return merged(readers.values())

    def echo() -> None:
        last = False
        while not last:
            last = done.wait(_POLL_INTERVAL)
            with contextlib.suppress(OSError):  # whoever read them has gone, and the pool goes on
                sys.stderr.writelines(new_lines())
                sys.stderr.flush()

    for _ in new_lines():
        pass
    thread = threading.Thread(target=echo, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        for reader in readers.values():
            reader.close()


def wait_until_stopped(folder: PoolFolder, supervisor: SupervisorRecord) -> None:
    """Returns once the pool has stopped as it was told to, and raises if it has died or failed.

    Between two looks it may be stopped and started again. The new run is another command's.
    """
    while folder.is_running() and read_record(folder) == supervisor:
        time.sleep(_POLL_INTERVAL)
    has_died = read_record(folder) == supervisor
    failure = folder.last_failure()
    if has_died:
        stop_pool(folder)
    if has_died or failure:
        raise CondorletError(failure or f"The supervisor of the pool in {folder.path} has died.")
