"""The steps that make a scratch folder, write the two ads into it and measure it; and reading its files."""

import asyncio
import contextlib
import functools
import itertools
import logging
import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, Protocol

from condorlet.classad import ClassAd, Expr, Value, unparse
from condorlet.errors import CondorletError
from condorlet.lang.codes import Reason
from condorlet.lang.text import as_bytes
from condorlet.proto.claims_pb2 import Exit
from condorlet.runtime.clock import liveness_time
from condorlet.runtime.daemon.background import BackgroundTask
from condorlet.startd.files import STARTD_RIGHTS, Rights, Sandbox
from condorlet.startd.launch.environment import JOB_AD, MACHINE_AD
from condorlet.startd.launch.launcher import CannotRun, Launch, Rest
from condorlet.startd.starter import temporary
from condorlet.trees import files_below, remove_tree

log = logging.getLogger(__name__)

_REMEMBERED_ADS = 64
_SMALL = (int, float, Expr)
_SHORT_TEXT = 100
_AD_MODE = 0o644
_SPARES_LAST = 1.0
_FEW_FILES, _FEW_BYTES = 16, 256 << 10
_LATEST_MTIME = 2**62
_DISK_EVERY = 2.0
_DISK_SHARE = 0.02
"""The part of the time that measuring may take. Large scratch folders are measured less often."""


class ScratchFolders(Protocol):
    """Where a node's jobs get their scratch folders, and whose those are."""

    path: Path
    """The folder that holds them, once `start` has returned."""
    chirp_folder: Path
    """A place for a folder that every job can reach, from then on too."""

    async def start(self) -> None: ...

    async def stop(self) -> None: ...

    async def provide(self, launch: Launch, rest: Rest) -> Exit | None:
        """The step that makes `launch.scratch`, and has it removed when the launch closes."""


class ReusedFolders:
    """Scratch folders of the startd's own account. One that its job has left clean goes to the next job."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.chirp_folder = path.parent / "chirp"
        self._spares = SpareFolders()
        self._remover = BackgroundTask("removing spare scratch folders", self._remove_spares)

    async def start(self) -> None:
        pass

    async def stop(self) -> None:
        await self._remover.stop()
        await self._remove_spares()

    async def provide(self, launch: Launch, rest: Rest) -> Exit | None:
        launch.cleanups.append(functools.partial(self._dispose, launch.scratch))
        try:
            self._spares.make(launch.scratch)
        except OSError as error:
            raise unusable(launch, error) from None
        launch.has_scratch = True
        return await rest()

    async def _dispose(self, folder: Path) -> None:
        if self._spares.keep(folder):
            self._remover.wake_within(_SPARES_LAST)
        else:
            await remove(folder)

    async def _remove_spares(self) -> None:
        for folder in self._spares.drain():
            await remove(folder)


async def remove(folder: Path) -> None:
    if not (remove_tree(folder) if _is_small(folder) else await asyncio.to_thread(remove_tree, folder)):
        log.warning("could not remove all of %s", folder)


def unusable(launch: Launch, error: OSError) -> CannotRun:
    """The hold for a job whose scratch folder cannot be set up."""
    reason = f"Failed to set up scratch directory {launch.scratch}: {error.strerror} (errno {error.errno})"
    return CannotRun(reason, Reason.ScratchDirError, error.errno or 0)


def make_sandbox(launch: Launch) -> Sandbox:
    # A spare folder has the last job's ads, which condor_tail must not give out while this job's input comes.
    try:
        launch.rights.call(_discard_ads, launch.scratch)
    except OSError as error:
        raise unusable(launch, error) from None
    return Sandbox(launch.files, launch.attempt, launch.job, launch.scratch, launch.rights)


class DiskMeter:
    """Measures the scratch folders of all running jobs now and then, and each once more as its job exits."""

    def __init__(self) -> None:
        self._running: set[Launch] = set()
        self._worker = BackgroundTask("measuring scratch folders", self._measure_all)
        self._pause = _DISK_EVERY

    async def stop(self) -> None:
        await self._worker.stop()

    @contextlib.contextmanager
    def watching(self, launch: Launch) -> Iterator[None]:
        """Measure a launch's folder now and then, until the block ends."""
        self._running.add(launch)
        self._worker.wake_within(self._pause)
        try:
            yield
        finally:
            self._running.remove(launch)

    async def measure(self, launch: Launch, rest: Rest) -> Exit | None:
        """The step that has the job's folder measured."""
        with self.watching(launch):
            ending = await rest()
        if launch.temporary_uid or not holds_only_ads(launch.scratch):
            survey = functools.partial(launch.rights.call, _survey, launch)
            is_quick = not launch.temporary_uid and _is_small(launch.scratch)
            _tell(launch, survey() if is_quick else await asyncio.to_thread(survey))
        elif launch.sandbox:
            launch.listener.used_sandbox(len((JOB_AD, MACHINE_AD)), 0, 0)
        return ending

    async def _measure_all(self) -> None:
        launches, began = list(self._running), liveness_time()
        surveys = await asyncio.to_thread(lambda: [each.rights.call(_survey, each) for each in launches])
        self._pause = min(max((liveness_time() - began) / _DISK_SHARE, _DISK_EVERY), 60)
        for launch, survey in zip(launches, surveys, strict=True):
            if launch in self._running:
                _tell(launch, survey)
        if self._running:
            self._worker.wake_within(self._pause)


class AdWriter:
    """Writes ads as `Name = value` lines. An ad's topmost parent, which never changes, is printed once."""

    def __init__(self) -> None:
        self._printed: dict[int, tuple[ClassAd, dict[str, str]]] = {}

    async def write_ads(self, launch: Launch, rest: Rest) -> Exit | None:
        """The step that puts the job's ad and the slot's in the scratch folder."""
        try:
            self.write(f"{launch.scratch}/{JOB_AD}", launch.job, launch.rights)
            self.write(f"{launch.scratch}/{MACHINE_AD}", launch.slot.ad, launch.rights)
        except OSError as error:
            raise unusable(launch, error) from None
        return await rest()

    def write(self, path: str, ad: ClassAd, rights: Rights = STARTD_RIGHTS) -> None:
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
            if id(ad) not in self._printed:
                if len(self._printed) >= _REMEMBERED_ADS:
                    self._printed.clear()
                self._printed[id(ad)] = ad, _lines_of(ad.own_items())
            return self._printed[id(ad)][1]
        own = ad.own_items()
        lines = self._lines(ad.parent) | _lines_of(own)
        if len(own) == len(ad.own_keys()):
            return lines
        return {key: line for key, line in lines.items() if key in ad}  # it hides some of its parent's


def _open_for_ad(path: str) -> tuple[int, int]:
    """Open an ad's file, and give its size too. Writing over an earlier ad costs far less than a new file.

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


def _discard_ads(folder: Path) -> None:
    for name in (JOB_AD, MACHINE_AD):
        (folder / name).unlink(missing_ok=True)


def _is_small(folder: Path) -> bool:
    """Whether it has only a few small files, so that handing it to a thread would cost more than the work."""
    try:
        with os.scandir(folder) as entries:
            few = list(itertools.islice(entries, _FEW_FILES + 1))
            statuses = (entry.stat(follow_symlinks=False) for entry in few)
            sizes = (max(status.st_size, 512 * status.st_blocks) for status in statuses)
            is_flat = len(few) <= _FEW_FILES and all(entry.is_file(follow_symlinks=False) for entry in few)
            return is_flat and sum(sizes) <= _FEW_BYTES
    except OSError:
        return False


def holds_only_ads(folder: Path) -> bool:
    try:
        with os.scandir(folder) as entries:
            return all(
                entry.name in (JOB_AD, MACHINE_AD) and entry.is_file(follow_symlinks=False)
                for entry in entries
            )
    except OSError:
        return False


class _Survey(NamedTuple):
    """What a scratch folder holds."""

    kib: int
    """By the files' lengths, as HTCondor counts them. Links are not followed."""
    files: int
    mtimes: list[int]
    """Those of the job's standard output and error, where they are to be transferred."""


def _survey(launch: Launch) -> _Survey:
    size = files = 0
    for name, status in files_below(launch.scratch):
        size += status.st_size if name not in (JOB_AD, MACHINE_AD) else 0
        files += 1
    if launch.temporary_uid:
        size += 1024 * temporary.kib_of(launch.temporary_uid, temporary.ON_DISK)
    streams = (launch.sandbox.stdout, launch.sandbox.stderr) if launch.sandbox else ()
    return _Survey(-(-size // 1024), files, [*map(_mtime, streams)])


def _mtime(path: Path | None) -> int:
    try:
        return min(max(int(os.lstat(path).st_mtime), 0), _LATEST_MTIME) if path else 0
    except OSError:
        return 0


def _tell(launch: Launch, survey: _Survey) -> None:
    if survey.mtimes:
        launch.listener.used_sandbox(survey.files, *survey.mtimes)
    launch.listener.used_disk(survey.kib)


class SpareFolders:
    """Scratch folders with only ads in them, for the next jobs.

    Renaming one saves about a seventh of a no-op job's CPU time, against removing it and making another.
    """

    def __init__(self) -> None:
        self._folders: list[str] = []

    def keep(self, folder: Path) -> bool:
        """Keep a folder as a spare. False, and the caller must remove it, if its job left a trace there."""
        try:
            if os.lstat(folder).st_mode & ~stat.S_ISGID != stat.S_IFDIR | 0o700 or not holds_only_ads(folder):
                return False
            # A default ACL would decide the modes of the next job's files. SELinux labels every folder.
            if not all(name.startswith("security.") for name in os.listxattr(folder)):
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
    """Read as `Runtime.read` says. Call this through `rights.call`."""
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
