"""Makes a backup of a head or a local pool, whether or not it runs."""

import contextlib
import fcntl
import os
import sqlite3
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from condorlet.client.folder import PoolFolder
from condorlet.client.folder.manifest import WORKER, read_manifest
from condorlet.errors import CondorletError, InputError
from condorlet.model.transfer import disk
from condorlet.pool.backup import archive
from condorlet.runtime.clock import wall_time
from condorlet.runtime.daemon.snapshot import Snapshot
from condorlet.trees import remove_tree


def back_up(folder: PoolFolder, file: Path) -> None:
    """The file is whole and on disk when this returns. Until then, an earlier backup there is untouched."""
    _refuse_unless_it_has_a_queue(folder)
    _refuse_to_replace_another_file(file)
    spool, snapshot = folder.path / archive.SPOOL, Snapshot(folder.path / archive.SPOOL)
    with _work_folder(folder) as copies, _replacing(file) as draft, contextlib.ExitStack() as stack:
        stack.callback(snapshot.remove)
        trees = [(name, folder.path / name) for name in archive.SETTINGS if (folder.path / name).exists()]
        with snapshot.collecting():
            label = archive.Label(wall_time())
            for name in archive.DATABASES:
                if (source := folder.path / name).exists():
                    _copy_database(source, copies / source.name)
                    trees.append((name, copies / source.name))
            snapshot.add(spool)
        archive.write(draft, label, [*trees, (archive.SPOOL, snapshot.folder)])


def _refuse_unless_it_has_a_queue(folder: PoolFolder) -> None:
    if folder.manifest.exists() and read_manifest(folder).role == WORKER:
        raise CondorletError(
            f"{folder.path} is a worker's folder, which holds no work.\n"
            "  Back up the head. A worker that has lost its folder joins again."
        )
    if not (folder.path / archive.QUEUE).exists():
        raise CondorletError(f"There is no pool in {folder.path}.\n  Name its folder with --dir.")
    folder.refuse_if_running_elsewhere()


def _refuse_to_replace_another_file(file: Path) -> None:
    with contextlib.suppress(FileNotFoundError):
        if not file.is_file():
            file.stat()
            raise CondorletError(f"{file} is not a file.\n  Name the file to write, such as pool.tar.gz.")
        try:
            if file.stat().st_size:
                archive.read_label(file)
        except InputError:
            raise CondorletError(
                f"{file} exists, and is not an earlier backup.\n  Choose another name, or delete it."
            ) from None


@contextlib.contextmanager
def _work_folder(folder: PoolFolder) -> Iterator[Path]:
    """An empty folder on the pool's disk, for one backup at a time."""
    copies = folder.path / archive.SCHEDD / "backup"
    lock = os.open(copies.parent, os.O_RDONLY)
    try:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise CondorletError(f"Another backup of {folder.path} is being made.") from None
        remove_tree(copies)
        copies.mkdir()
        try:
            yield copies
        finally:
            remove_tree(copies)
    finally:
        os.close(lock)


@contextlib.contextmanager
def _replacing(file: Path) -> Iterator[IO[bytes]]:
    """A private draft, which takes the file's place if the block ends well."""
    file = file.resolve()
    try:
        descriptor, name = tempfile.mkstemp(prefix=f".{file.name}.", dir=file.parent)
    except OSError as error:
        raise CondorletError(f"Cannot write {file}: {error.strerror}.") from None
    try:
        with open(descriptor, "wb") as draft:
            yield draft
        disk.sync(name)
        os.replace(name, file)
        disk.sync(str(file.parent))
    finally:
        Path(name).unlink(missing_ok=True)


def _copy_database(source: Path, target: Path) -> None:
    """Copy it as it stands at one moment. Its daemon goes on writing."""
    try:
        with (
            contextlib.closing(sqlite3.connect(source)) as live,
            contextlib.closing(sqlite3.connect(target)) as copy,
        ):
            live.backup(copy)
    except sqlite3.Error as error:
        raise CondorletError(f"Cannot copy {source}: {error}.") from None
