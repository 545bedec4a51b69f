"""The files of a scratch folder: writing the two ads, measuring and reading."""

import contextlib
import functools
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from condorlet.classad import ClassAd, Expr, Value, unparse
from condorlet.errors import CondorletError
from condorlet.lang.text import as_bytes
from condorlet.startd.files import OUR_OWN, Rights
from condorlet.startd.launch.environment import JOB_AD, MACHINE_AD
from condorlet.trees import files_below

_REMEMBERED_ADS = 64
_SMALL = (int, float, Expr)
_SHORT_TEXT = 100
_AD_MODE = 0o644


class AdWriter:
    """Writes ads as `Name = value` lines. An ad's eldest parent, which never changes, is printed once."""

    def __init__(self) -> None:
        self._shared: dict[int, tuple[ClassAd, dict[str, str]]] = {}

    def write(self, path: str, ad: ClassAd, rights: Rights = OUR_OWN) -> None:
        data = as_bytes("".join(self._lines(ad).values()))
        descriptor, before = rights.call(_open_for_ad, path)
        try:
            rest = data
            while rest:
                rest = rest[os.write(descriptor, rest) :]
            if before > len(data):
                os.ftruncate(descriptor, len(data))
        finally:
            os.close(descriptor)

    def _lines(self, ad: ClassAd) -> dict[str, str]:
        if ad.parent is None:
            if id(ad) not in self._shared:
                if len(self._shared) >= _REMEMBERED_ADS:
                    self._shared.clear()
                self._shared[id(ad)] = ad, _lines_of(ad.own_items())
            return self._shared[id(ad)][1]
        own = ad.own_items()
        lines = self._lines(ad.parent) | _lines_of(own)
        if len(own) == len(ad.own_keys()):
            return lines
        return {key: line for key, line in lines.items() if key in ad}  # it hides some of its parent's


def _open_for_ad(path: str) -> tuple[int, int]:
    """A descriptor, and the file's size. Writing over an earlier job's ad costs far less than a new file.

    Anything else that an input file or an earlier run put there is replaced, never written through.
    """
    with contextlib.suppress(FileNotFoundError):
        status = os.lstat(path)
        if (status.st_mode, status.st_nlink, status.st_uid) == (stat.S_IFREG | _AD_MODE, 1, os.geteuid()):
            with contextlib.suppress(OSError):
                return os.open(path, os.O_WRONLY | os.O_NOFOLLOW | os.O_NONBLOCK), status.st_size
        os.unlink(path)
    return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, _AD_MODE), 0


def _lines_of(items: list[tuple[str, Value | Expr]]) -> dict[str, str]:
    lines = {}
    for name, item in items:
        if isinstance(item, _SMALL) or (type(item) is str and len(item) < _SHORT_TEXT):
            key, line = _remembered_line(name, item)
        else:
            key, line = _line(name, item)
        lines[key] = line
    return lines


def _line(name: str, item: Value | Expr) -> tuple[str, str]:
    return name.lower(), f"{name} = {unparse(item)}\n"


_remembered_line = functools.lru_cache(maxsize=4096, typed=True)(_line)


def discard_ads(folder: Path) -> None:
    for name in (JOB_AD, MACHINE_AD):
        (folder / name).unlink(missing_ok=True)


def holds_only_ads(folder: Path) -> bool:
    try:
        with os.scandir(folder) as entries:
            return all(
                entry.name in (JOB_AD, MACHINE_AD) and entry.is_file(follow_symlinks=False)
                for entry in entries
            )
    except OSError:
        return False


def disk_used(folder: Path) -> int:
    """KiB in the files below, by their lengths as HTCondor counts them. Links are not followed."""
    sizes = (status.st_size for name, status in files_below(folder) if name not in (JOB_AD, MACHINE_AD))
    return -(-sum(sizes) // 1024)


class Spares:
    """Scratch folders with only ads in them, for the next jobs. Renaming costs far less than removing."""

    def __init__(self) -> None:
        self._folders: list[str] = []

    def keep(self, folder: Path) -> bool:
        """False, and the folder is the caller's to remove, if its job left a trace in it."""
        try:
            if os.lstat(folder).st_mode & ~stat.S_ISGID != stat.S_IFDIR | 0o700 or not holds_only_ads(folder):
                return False
            os.rename(folder, spare := f"{folder}.spare")
        except OSError:
            return False
        self._folders.append(spare)
        return True

    def make(self, folder: Path) -> None:
        if self._folders:
            with contextlib.suppress(FileNotFoundError):
                return os.rename(self._folders.pop(), folder)
        return os.mkdir(folder, 0o700)

    def drain(self) -> Iterator[Path]:
        while self._folders:
            yield Path(self._folders.pop())


def read_part(path: Path, offset: int, limit: int, rights: Rights) -> tuple[bytes, int]:
    """See `Workspace.read`. Call it with the rights assumed."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
        try:
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode):
                raise CondorletError(f"Cannot read {path}: it is not a regular file.")
            rights.vet(descriptor)
            start = max(status.st_size - limit, 0) if offset < 0 else min(offset, status.st_size)
            data = os.pread(descriptor, limit, start)
        finally:
            os.close(descriptor)
    except OSError as error:
        raise CondorletError(f"Cannot read {path}: {error.strerror}.") from None
    return data, start + len(data)
