"""Puts a backup into a pool's folder, and keeps what a pool that was there knew of numbers and tokens."""

import contextlib
import os
import sqlite3
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from condorlet.client.folder import PoolFolder
from condorlet.client.folder.conditions import read_conditions
from condorlet.client.folder.manifest import read_manifest
from condorlet.client.folder.restores import Restore, add_restore
from condorlet.errors import CondorletError, InputError, Place
from condorlet.pool.backup import archive
from condorlet.pool.folder.layout import AlreadyRunning, locked
from condorlet.pool.supervisor.shutdown import sweep
from condorlet.runtime.clock import wall_time
from condorlet.runtime.security.token_records import IssuedToken, TokenRecords
from condorlet.trees import remove_tree

_SKIPPED_AT_LEAST, _SKIPPED_PER_SECOND = 1_000_000, 10
"""Cluster numbers that the pool may have given out since the backup, as workers and user logs remember."""
_HIGHEST_SKIPPED = 2**30
"""Half of all the numbers."""
_REPLACED = (*archive.SETTINGS[1:], "daemons", archive.SETTINGS[0])
"""The manifest comes last, since it makes the folder a pool's."""
_UNPACKED, _SET_ASIDE = ".restoring", "replaced-"


class Restored(NamedTuple):
    label: archive.Label
    jobs: int
    next_cluster: int
    tokens: list[IssuedToken]
    """Those that the head will accept."""
    tokens_are_current: bool
    """Whether the folder still had the pool's later records of its tokens."""
    set_aside: Path | None
    """Where the pool that was in the folder is now."""


def restore(file: Path, folder: PoolFolder) -> Restored:
    """Nothing in the folder changes unless the whole backup is sound, and nothing there is deleted."""
    archive.read_label(file)
    with _stopped(folder), _unpacking_in(folder) as new:
        label = archive.unpack(file, new.path)
        if not (new.manifest.exists() and (new.path / archive.QUEUE).exists()):
            raise InputError(Place(str(file)), "this backup has no queue.")
        read_manifest(new)
        jobs, last_cluster = _skip_numbers(new, folder, label.made)
        tokens_are_current = _adopt_tokens(new, folder)
        tokens = TokenRecords(new.secrets / "tokens.json").records().values()
        good = [each for each in tokens if not each.revoked and (each.expires or 2**63) > wall_time()]
        os.sync()
        set_aside = _exchange(new, folder)
        os.sync()
    return Restored(label, jobs, last_cluster + 1, good, tokens_are_current, set_aside)


@contextlib.contextmanager
def _stopped(folder: PoolFolder) -> Iterator[None]:
    """Hold the lock of a folder that is new, or has a pool or the remains of one."""
    folder.refuse_unless_fit_for_path("pool")
    folder.path.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.trusted().refuse_if_running_elsewhere()
    if folder.belongs_to_a_worker():
        raise CondorletError(f"{folder.path} is a worker's folder.\n  Choose another with --dir.")
    names = {name for name in os.listdir(folder.path) if not name.startswith((_UNPACKED, _SET_ASIDE))}
    if names and not (folder.manifest.exists() or folder.lock.exists()):
        raise CondorletError(
            f"{folder.path} is not empty, and holds no condorlet pool.\n"
            "  Choose a new or empty folder with --dir."
        )
    try:
        with locked(folder):
            folder.path.chmod(0o700)
            sweep(folder)
            yield
    except AlreadyRunning as error:
        raise CondorletError(f"{error}\n  Stop it with `condorlet down` first.") from None


@contextlib.contextmanager
def _unpacking_in(folder: PoolFolder) -> Iterator[PoolFolder]:
    remove_tree(path := folder.path / _UNPACKED)
    path.mkdir()
    try:
        yield PoolFolder(path)
    finally:
        remove_tree(path)


def _skip_numbers(new: PoolFolder, old: PoolFolder, backed_up: float) -> tuple[int, int]:
    """Move the backup's counter of clusters ahead, and record the numbers that it skips.

    Returns how many jobs the backup has queued, and that counter.
    """
    since = _SKIPPED_AT_LEAST + int(max(wall_time() - backed_up, 0) * _SKIPPED_PER_SECOND)
    known = 0
    if (old.path / archive.QUEUE).exists():
        with contextlib.suppress(sqlite3.Error), _queue_of(old) as queue:
            known = _last_cluster(queue)
    try:
        with _queue_of(new) as queue, queue:
            before = _last_cluster(queue)
            last = max(before, known, min(before + since, _HIGHEST_SKIPPED))
            queue.execute("REPLACE INTO counters VALUES ('cluster', ?)", (last,))
            reserved = [id for (id,) in queue.execute("SELECT cluster FROM reserved")]
            now = wall_time() + max(map(_clock_offset, (new, old)))
            add_restore(new, Restore(backed_up, now, before + 1, last, reserved))
            return queue.execute("SELECT count(*) FROM jobs").fetchone()[0], last
    except sqlite3.Error as error:
        raise CondorletError(f"Cannot restore the backup's queue: {error}.") from None


def _clock_offset(folder: PoolFolder) -> float:
    try:
        return read_conditions(folder).offset
    except (OSError, CondorletError):  # the pool that is being replaced may be damaged
        return 0


def _queue_of(folder: PoolFolder) -> contextlib.closing[sqlite3.Connection]:
    return contextlib.closing(sqlite3.connect(folder.path / archive.QUEUE))


def _last_cluster(queue: sqlite3.Connection) -> int:
    return int(queue.execute("SELECT max(value) FROM counters WHERE name = 'cluster'").fetchone()[0] or 0)


def _adopt_tokens(new: PoolFolder, old: PoolFolder) -> bool:
    """Add what the folder's own records say, if they are of the backup's authority. A revocation stands."""
    try:
        if (old.secrets / "ca.crt").read_bytes() != (new.secrets / "ca.crt").read_bytes():
            return False
        later = TokenRecords(old.secrets / "tokens.json").records()
    except (OSError, CondorletError):
        return False
    with TokenRecords(new.secrets / "tokens.json").changing() as records:
        are_later = records.keys() <= later.keys()
        records |= {id: each for id, each in later.items() if each.revoked or id not in records}
    return are_later


def _exchange(new: PoolFolder, folder: PoolFolder) -> Path | None:
    """Set the folder's pool aside, as a pool's folder of its own, and move the backup's in."""
    set_aside = None
    if present := [name for name in reversed(_REPLACED) if os.path.lexists(folder.path / name)]:
        set_aside = Path(tempfile.mkdtemp(prefix=_SET_ASIDE, dir=folder.path))
        for name in present:
            (folder.path / name).rename(set_aside / name)
    for name in _REPLACED:
        if (new.path / name).exists():
            (new.path / name).rename(folder.path / name)
    folder.failure_file.unlink(missing_ok=True)
    return set_aside
