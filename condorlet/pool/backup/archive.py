"""A backup's file: a gzipped tar of `backup.json` and then of files, named as in the pool's folder."""

import contextlib
import gzip
import io
import json
import os
import shutil
import tarfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from condorlet import __version__
from condorlet.errors import InputError, Place

FORMAT = 1

SCHEDD, NEGOTIATOR = "daemons/schedd", "daemons/negotiator"
QUEUE, SPOOL = f"{SCHEDD}/queue.sqlite", f"{SCHEDD}/spool"
DATABASES = (QUEUE, f"{NEGOTIATOR}/accountant.sqlite")
SETTINGS = ("pool.json", "condor_config", "user_config.copy", "conditions.json", "restores.json", "secrets")

_LABEL = "backup.json"
_LONGEST_LABEL = 1 << 16


class Label(NamedTuple):
    made: float
    """When the queue was read, in seconds since 1970."""
    version: str = __version__


def write(file: IO[bytes], label: Label, trees: Iterable[tuple[str, Path]]) -> None:
    """Each of `trees` is a name in the pool's folder, and the file or folder that has its content."""
    text = json.dumps({"format": FORMAT, **label._asdict()}).encode()
    with tarfile.open(fileobj=file, mode="w:gz", compresslevel=1, dereference=True) as tar:
        first = tarfile.TarInfo(_LABEL)
        first.size, first.mtime = len(text), label.made
        tar.addfile(first, io.BytesIO(text))
        pending = list(trees)
        while pending:
            name, path = pending.pop()
            if path.is_dir():
                tar.add(path, name, recursive=False)
                # A dot begins the name of a draft, except among a job's files.
                listed = (each for each in os.listdir(path) if name.startswith(SPOOL) or each[0] != ".")
                pending += [(f"{name}/{each}", path / each) for each in listed]
            else:
                with path.open("rb") as content:
                    tar.addfile(tar.gettarinfo(arcname=name, fileobj=content), content)


def read_label(path: Path) -> Label:
    """Raises InputError unless the file begins as a backup that this release reads."""
    with _opened(path) as tar:
        return _label_of(path, tar)


def unpack(path: Path, folder: Path) -> Label:
    """Write a backup's files into an empty folder. Raises InputError unless all of the backup is sound."""
    with _opened(path) as tar, contextlib.ExitStack() as stack:
        label = _label_of(path, tar)
        top = os.open(folder, os.O_RDONLY)
        stack.callback(os.close, top)
        for name in (SCHEDD, NEGOTIATOR):
            (folder / name).mkdir(parents=True)
        while (member := tar.next()) is not None:
            if not (_is_of_a_pool(member.name) and (member.isdir() or member.isfile())):
                raise InputError(Place(str(path)), f"no backup holds {member.name!r}, as this file does.")
            if content := tar.extractfile(member):
                flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
                with open(os.open(member.name, flags, 0o600, dir_fd=top), "wb") as file:
                    shutil.copyfileobj(content, file)
                os.chmod(member.name, member.mode & 0o777, dir_fd=top)
                os.utime(member.name, (member.mtime, member.mtime), dir_fd=top)
            else:
                os.mkdir(member.name, member.mode & 0o777 | 0o700, dir_fd=top)
        while tar.fileobj.read(1 << 20):  # gzip's checksum is at the very end
            pass
    return label


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[tarfile.TarFile]:
    try:
        with gzip.open(path) as stream, tarfile.open(fileobj=stream, mode="r:") as tar:
            yield tar
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise InputError(
            Place(str(path)), f"this is not a backup of a pool, or it is damaged or cut short: {error}."
        ) from None


def _label_of(path: Path, tar: tarfile.TarFile) -> Label:
    first = tar.next()
    content = tar.extractfile(first) if first and first.name == _LABEL else None
    try:
        found = json.loads(content.read(_LONGEST_LABEL) if content else b"")
        if found["format"] > FORMAT:
            raise InputError(
                Place(str(path)),
                f"a newer condorlet made this backup, in format {found['format']}; this one knows {FORMAT}.",
                "Upgrade condorlet.",
            )
        return Label(float(found["made"]), str(found["version"]))
    except (ValueError, KeyError, TypeError):
        raise InputError(Place(str(path)), "this is not a backup of a pool.") from None


def _is_of_a_pool(name: str) -> bool:
    path = PurePosixPath(name)
    return ".." not in path.parts and any(map(path.is_relative_to, (*SETTINGS, *DATABASES, SPOOL)))
