"""Stops a pool from outside, and sweeps up what a crashed one left behind."""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import psutil

from condorlet.client.folder import NoPool, PoolFolder, lost, residents
from condorlet.client.folder.control_socket import call_supervisor
from condorlet.client.folder.manifest import read_manifest
from condorlet.errors import CondorletError
from condorlet.pool.daemons.processes import kill_all
from condorlet.pool.folder.layout import AlreadyRunning, locked
from condorlet.pool.ray.settings import is_temporary_folder
from condorlet.runtime.files import is_locked, replace_file
from condorlet.runtime.rpc.control_channel import RETIRE, RETIRING, STOP
from condorlet.trees import remove_tree

STOP_TIMEOUT = 60.0
"""Seconds that a supervisor gets to stop in good order before it is killed."""
_KILL_TIMEOUT = 30.0
_ANSWER_TIMEOUT = 1.0
_RETIRING_TIMEOUT = 10.0
_PROGRESS_EVERY = 0.25


class SupervisorRecord(NamedTuple):
    """How to know a supervisor's processes: they are in its session, and work in its temporary folder.

    A process id may come round again. The folder's random name does not.
    """

    pid: int
    temporary: str

    def processes(self) -> list[psutil.Process]:
        found = []
        for pid in psutil.pids():
            with contextlib.suppress(OSError, psutil.Error):
                if os.getsid(pid) == self.pid and (process := psutil.Process(pid)).cwd() == self.temporary:
                    found.append(process)
        return found

    def is_alive(self) -> bool:
        """Whether the supervisor runs. Its lock on the folder shows that from another PID namespace too."""
        with contextlib.suppress(OSError):
            if is_locked(self.temporary):
                return True
        return any(process.pid == self.pid for process in self.processes())

    def clean_up(self) -> None:
        """Kill the supervisor's processes, and remove its folder, unless a damaged record names another."""
        kill_all(self.processes)
        if is_temporary_folder(Path(self.temporary)):
            remove_tree(Path(self.temporary))


def write_record(folder: PoolFolder, record: SupervisorRecord) -> None:
    entry = {**record._asdict(), "lock": folder.lock.stat().st_ino}
    replace_file(folder.supervisor_file, json.dumps(entry).encode())


def sweep(folder: PoolFolder) -> None:
    """Remove what the last run left, with the lock held. A supervisor that still lives is left alone."""
    # These first: with the lock held, they would pass for those of a pool that is up.
    folder.clear_signs_of_life()
    residents.stop(folder)
    record = read_record(folder)
    if record and not record.is_alive():
        record.clean_up()
        _end_abandoned_jobs(folder)
    remove_tree(folder.sockets)
    for leftover in (folder.stop_timeout_file, folder.supervisor_file):
        leftover.unlink(missing_ok=True)


def stop_pool(folder: PoolFolder) -> bool:
    """Stop a pool. Returns, once nothing of it is left, whether it had been running."""
    folder.refuse_if_running_elsewhere()
    was_running = folder.is_running() or lost.await_end(folder.path)
    if not folder.manifest.exists():
        return lost.await_end(folder.path) or was_running
    read_manifest(folder)
    deadline = time.monotonic() + STOP_TIMEOUT
    asked = False
    while folder.is_running():
        # A pool that is still starting does not listen yet.
        asked = asked or _ask_to_stop(folder)
        overdue = time.monotonic() - deadline - _extra_time(folder)
        if overdue > 0 and (record := read_record(folder)):
            record.clean_up()
        if overdue > _KILL_TIMEOUT:
            raise CondorletError(
                f"Something other than a supervisor holds {folder.lock}, such as a `condorlet join` that "
                "waits for its input.\n  End that command."
            )
        time.sleep(0.01)
    lost.await_end(folder.path)
    with contextlib.suppress(AlreadyRunning, FileNotFoundError), locked(folder):
        sweep(folder)
    return was_running


def awaited_before_stop(folder: PoolFolder) -> str:
    """What a pool that is stopping peacefully waits for. Empty for any other, and if it does not say."""
    with contextlib.suppress(CondorletError, TimeoutError):
        return call_supervisor(folder, RETIRING, timeout=_RETIRING_TIMEOUT)
    return ""


def let_jobs_finish(folder: PoolFolder) -> Iterator[str]:
    """Have a pool stop once its running jobs have finished. Yields what it waits for, until it has."""
    folder.refuse_if_running_elsewhere()
    if folder.is_running() and folder.stop_pipe.exists():
        raise CondorletError(
            f"An earlier condorlet runs in {folder.path}, and cannot stop peacefully.\n"
            "  CHANGELOG.md says how to let its jobs finish. Plain `condorlet down` evicts them."
        )
    while folder.is_running():
        with contextlib.suppress(NoPool):  # it is still starting, or stopping already
            yield call_supervisor(folder, RETIRE)
        time.sleep(_PROGRESS_EVERY)


def _extra_time(folder: PoolFolder) -> float:
    """The seconds for which a supervisor has said that its nodes' jobs may take to leave."""
    try:
        return float(folder.stop_timeout_file.read_bytes())
    except (OSError, ValueError):
        return 0.0


def _end_abandoned_jobs(folder: PoolFolder) -> None:
    """End a crashed pool's jobs, which have their own sessions and live on if their starter was killed."""
    if folder.daemons.exists():
        command = [sys.executable, "-P", "-m", "condorlet.pool.supervisor.abandoned", str(folder.path)]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if done.returncode:
            cause = done.stderr.strip().rpartition("\n")[2]
            raise CondorletError(f"Cannot end the jobs that the pool in {folder.path} left behind: {cause}")


def _ask_to_stop(folder: PoolFolder) -> bool:
    """Whether the request was taken. The first release's supervisor takes it on a named pipe."""
    try:
        if folder.stop_pipe.exists():
            with open(os.open(folder.stop_pipe, os.O_WRONLY | os.O_NONBLOCK), "wb") as pipe:
                pipe.write(b"\n")
        else:
            call_supervisor(folder, STOP, timeout=_ANSWER_TIMEOUT)
    except (OSError, NoPool):
        return False
    return True


def read_record(folder: PoolFolder) -> SupervisorRecord | None:
    try:
        entry = json.loads(folder.supervisor_file.read_bytes())
        # A copy of a pool's folder has the record too, but the processes are the original's.
        if entry["lock"] == folder.lock.stat().st_ino:
            return SupervisorRecord(entry["pid"], entry["temporary"])
    except (FileNotFoundError, ValueError):
        pass
    return None
