"""Takes a folder for a pool: checks that it may be used, locks it and lays it out."""

from __future__ import annotations

import contextlib
import fcntl
import os
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

from condorlet.client.folder import PoolFolder
from condorlet.client.folder.launchers import write_launchers
from condorlet.client.folder.manifest import Manifest, read_manifest, write_manifest
from condorlet.errors import CondorletError
from condorlet.pool.folder.configuration import write_config


class AlreadyRunning(CondorletError):
    """Another process holds the folder's lock."""


@contextlib.contextmanager
def claimed(folder: PoolFolder) -> Iterator[int]:
    """Make the folder a pool's, if it is new or empty, and hold its lock. Yields the lock's descriptor."""
    try:
        _adopt(folder)
    except OSError as error:
        raise CondorletError(f"Cannot keep a pool in {folder.path}: {error.strerror}.") from None
    folder.refuse_if_running_elsewhere()
    with locked(folder) as lock:
        if not folder.manifest.exists():
            write_manifest(folder, Manifest())
        folder.record_host()
        folder.bin.mkdir(exist_ok=True)
        if not folder.logs.exists():
            folder.logs.unlink(missing_ok=True)  # a link to a LOG that is gone
            folder.logs.mkdir()
        yield lock


def lay_out_empty(folder: PoolFolder) -> None:
    """Give a new folder its configuration and its commands, and start nothing."""
    with contextlib.suppress(AlreadyRunning), claimed(folder):
        write_config(folder, read_manifest(folder))
        write_launchers(folder)


def link_logs(folder: PoolFolder, chosen: Path) -> None:
    """Have the daemons of a pool of `condor_master` log in the folder that its LOG names."""
    try:
        chosen.mkdir(parents=True, exist_ok=True)
        if chosen.samefile(folder.logs):
            return
        if folder.logs.is_symlink():
            folder.logs.unlink()
        else:
            for log in folder.logs.iterdir():
                shutil.move(log, chosen / log.name)
            folder.logs.rmdir()
        folder.logs.symlink_to(chosen.absolute())
    except OSError as error:
        raise CondorletError(
            f"Cannot keep the logs in {chosen}, which LOG names: {error.strerror}."
        ) from None


@contextlib.contextmanager
def locked(folder: PoolFolder) -> Iterator[int]:
    """Lock the folder, until the descriptor is closed in every process that was handed it."""
    folder.run.mkdir(exist_ok=True)
    lock = os.open(folder.lock, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        while not _try_lock(folder, lock):
            if folder.is_running():
                raise AlreadyRunning(f"A pool is already running in {folder.path}.")
            time.sleep(0.002)  # only someone's `is_running` was in the way
        yield lock
    finally:
        os.close(lock)


def _try_lock(folder: PoolFolder, lock: int) -> bool:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError as error:
        raise folder.cannot_lock(error) from None
    return True


def _adopt(folder: PoolFolder) -> None:
    folder.refuse_unless_fit_for_path("pool")
    folder.path.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.trusted()
    # The first `up` makes the lock before the manifest, and may be doing so now, or have died between them.
    in_use = {name for name in os.listdir(folder.path) if not name.startswith(f".{folder.manifest.name}.")}
    if folder.run.is_dir() and set(os.listdir(folder.run)) <= {folder.lock.name}:
        in_use.discard(folder.run.name)
    if folder.manifest.exists():
        read_manifest(folder)
    elif in_use:
        raise CondorletError(
            f"{folder.path} is not empty, and holds no condorlet pool.\n"
            "  Choose a new or empty folder with --dir."
        )
    folder.path.chmod(0o700)
