"""run/residents, where the commands' resident processes listen. See `condorlet.commands.resident`.

NAME        a resident's socket
NAME.lock   locked for as long as that resident lives; without this file, it ends
"""

import contextlib
import fcntl
import os
import socket
import time

from condorlet.client.folder import LOGIN_FILE, NoPool, PoolFolder
from condorlet.runtime.files import is_locked
from condorlet.runtime.rpc.sockets import SocketFolder
from condorlet.trees import remove_tree

_SERVED = """
    submit submit_dag q history rm hold release vacate_job qedit prio suspend continue
    status userprio vacate drain reschedule config_val version
"""
SERVED = frozenset(_SERVED.split())
"""The commands that a resident runs. One that handles signals, or that lasts long, has to run alone."""
MOST = 8
"""How many residents a folder may have. Each serves one terminal, or one kind of caller that has none."""
_STOP_TIMEOUT = 10.0


def are_wanted(folder: PoolFolder) -> bool:
    """Whether the folder's pool runs, or its login lasts."""
    return os.path.exists(folder.path / LOGIN_FILE) or folder.is_running()


def allow(folder: PoolFolder, common: PoolFolder) -> None:
    """Let the folder's commands start residents, until `stop`.

    A resident serves any pool, but has to end with one. So the commands in `common`, which select no pool,
    share those of the first pool or login that comes.
    """
    folder.run.mkdir(exist_ok=True)
    folder.residents.mkdir(0o700, exist_ok=True)
    with contextlib.suppress(OSError, NoPool):  # there may be no such commands
        if not (common.residents.exists() and are_wanted(PoolFolder(common.residents.resolve().parents[1]))):
            common.run.mkdir(exist_ok=True)
            common.residents.unlink(missing_ok=True)
            common.residents.symlink_to(folder.residents)


def remove_dead(folder: PoolFolder) -> int:
    """Remove the files of residents that do not run. Returns how many do."""
    living = 0
    for lock in folder.residents.glob("*.lock"):
        if is_locked(lock):
            living += 1
        else:
            lock.with_suffix("").unlink(missing_ok=True)
            lock.unlink(missing_ok=True)
    return living


def stop(folder: PoolFolder) -> None:
    """End the folder's residents, wait for them, and let no other start. Commands under way go on."""
    deadline = time.monotonic() + _STOP_TIMEOUT
    for path in list(folder.residents.glob("*.lock")):
        with contextlib.suppress(OSError), open(path, "rb") as lock:
            path.unlink()
            sockets = SocketFolder(folder.residents)
            with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as call:
                call.setblocking(False)
                call.connect(sockets.path_of(path.stem))  # so that it looks for its file at once
            while time.monotonic() < deadline:
                with contextlib.suppress(BlockingIOError):
                    fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
                    break
                time.sleep(0.005)
    remove_tree(folder.residents)
