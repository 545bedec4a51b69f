"""The spool's layout, which docs/files.md describes. Blocks.

version                             of this layout; without it, 1, which has no jobs/
checkpoints/<cluster>.<proc>/<n>/   a job's checkpoints, each complete; the highest n counts
jobs/<cluster>/input/<digest>       a file or folder that came with a spooled cluster
jobs/<cluster>/<proc>/              a spooled job's output
unfinished/<token>/                 a checkpoint, or a spooled job's files, arriving
unfinished/<token>.folders          where output that is arriving has temporary files
"""

import contextlib
import math
import os
import re
import shutil
import zlib
from collections.abc import Iterator
from pathlib import Path

from condorlet.errors import CondorletError
from condorlet.model.transfer import disk
from condorlet.model.transfer.faults import fault_of
from condorlet.runtime.daemon.snapshot import Snapshot
from condorlet.trees import remove_tree

JobKey = tuple[int, int]

VERSION = 2

_JOURNAL = ".folders"


class Spool:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._checkpoints = root / "checkpoints"
        self._jobs = root / "jobs"
        self._version = root / "version"
        self._unfinished = root / "unfinished"
        self._discard = Snapshot(root).discard
        """Deletes a folder of checkpoints/ or jobs/, which a backup may still need."""
        # Two pools may deliver to one folder at once.
        self._pool = f"{zlib.crc32(os.fsencode(root.absolute())):08x}"

    def check_version(self) -> None:
        try:
            version = self._version.read_text().strip()
        except OSError:
            return
        if version.isdecimal() and int(version) > VERSION:
            raise CondorletError(
                f"{self._root} has layout {version}, and this condorlet reads up to {VERSION}.\n"
                "  It was written by a newer condorlet: upgrade to open it."
            )

    def free_bytes(self) -> float:
        with contextlib.suppress(OSError):
            return shutil.disk_usage(self._root.parent).free
        return math.inf

    def work_folder(self, token: str) -> Path:
        return self._unfinished / token

    def make_folder(self, folder: Path) -> None:
        """Make a folder and its parents within the spool.

        A pool folder that was deleted is not made again.
        """
        if not folder.is_dir():
            if folder != self._root:
                self.make_folder(folder.parent)
            folder.mkdir(exist_ok=True)

    def temporary_prefix(self, token: str) -> str:
        return f".condorlet-{self._pool}-{token}-"

    def note_folder(self, token: str, folder: str) -> None:
        """Record a folder before the first temporary file is made there, so that `sweep` will find it."""
        journal = self._unfinished / (token + _JOURNAL)
        self.make_folder(self._unfinished)
        with journal.open("ab") as file:
            file.write(os.fsencode(folder) + b"\0")

    def forget_folders(self, token: str) -> None:
        disk.remove(str(self._unfinished / (token + _JOURNAL)))

    def sweep(self) -> None:
        """Remove what transfers left behind when the schedd died."""
        for name in _names(self._unfinished):
            if name.endswith(_JOURNAL):
                self._sweep_output(name.removesuffix(_JOURNAL))
            else:
                remove_tree(self._unfinished / name)
        for job in self.jobs():
            self._prune(job)

    def jobs(self) -> Iterator[JobKey]:
        for name in _names(self._checkpoints):
            if found := re.fullmatch(r"([0-9]+)\.([0-9]+)", name):
                yield int(found[1]), int(found[2])

    def checkpoint(self, job: JobKey) -> Path | None:
        numbers = self._numbers(job)
        return self.checkpoints_folder(job) / str(numbers[-1]) if numbers else None

    def adopt(self, job: JobKey, folder: Path) -> None:
        """Make a folder, already on disk, the job's checkpoint. One rename decides it."""
        home = self.checkpoints_folder(job)
        self.make_folder(home)
        folder.rename(home / str(max(self._numbers(job), default=0) + 1))
        for changed in (home, self._checkpoints, self._root):
            disk.sync(str(changed))
        self._prune(job)

    def drop(self, job: JobKey) -> None:
        self._discard(self.checkpoints_folder(job))

    def checkpoints_folder(self, job: JobKey) -> Path:
        return self._checkpoints / f"{job[0]}.{job[1]}"

    def input_folder(self, cluster: int) -> Path:
        return self._jobs / str(cluster) / "input"

    def output_folder(self, job: JobKey) -> Path:
        return self._jobs / str(job[0]) / str(job[1])

    def clusters(self) -> list[int]:
        return _numbered(self._jobs)

    def outputs(self) -> Iterator[JobKey]:
        return (
            (cluster, proc) for cluster in self.clusters() for proc in _numbered(self._jobs / str(cluster))
        )

    def adopt_input(self, cluster: int, folder: Path) -> None:
        """Make a folder, already on disk, the cluster's input. There is none if no file was sent."""
        target = self.input_folder(cluster)
        self.drop_cluster(cluster)
        try:
            self.make_folder(self._jobs)
            target.parent.mkdir()
            if not self._version.exists():
                self._version.write_text(f"{VERSION}\n")
                disk.sync(str(self._version))
                disk.sync(str(self._root.parent))
            if folder.is_dir():
                folder.rename(target)
            for changed in (target.parent, self._jobs, self._root):
                disk.sync(str(changed))
        except OSError as error:
            raise fault_of("writing to", str(target), error) from None

    def drop_output(self, job: JobKey) -> None:
        self._discard(self.output_folder(job))

    def drop_cluster(self, cluster: int) -> None:
        self._discard(self._jobs / str(cluster))

    def _numbers(self, job: JobKey) -> list[int]:
        try:
            return sorted(int(name) for name in os.listdir(self.checkpoints_folder(job)) if name.isdecimal())
        except FileNotFoundError:
            return []

    def _prune(self, job: JobKey) -> None:
        with contextlib.suppress(OSError):
            for number in self._numbers(job)[:-1]:
                self._discard(self.checkpoints_folder(job) / str(number))

    def _sweep_output(self, token: str) -> None:
        prefix = self.temporary_prefix(token)
        with contextlib.suppress(OSError):
            *folders, _torn = (self._unfinished / (token + _JOURNAL)).read_bytes().split(b"\0")
            for folder in map(os.fsdecode, folders):
                for name in _names(Path(folder)):
                    if name.startswith(prefix):
                        remove_tree(os.path.join(folder, name))
        self.forget_folders(token)


def _numbered(folder: Path) -> list[int]:
    return [int(name) for name in _names(folder) if name.isdecimal()]


def _names(folder: Path) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []
