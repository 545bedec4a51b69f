"""The spool's layout, which docs/files.md describes. Blocks.

checkpoints/<cluster>.<proc>/<n>/   a job's checkpoints, each complete; the highest n counts
unfinished/<token>/                 a checkpoint that is arriving
unfinished/<token>.folders          where output that is arriving has temporary files
"""

import contextlib
import os
import re
import shutil
import zlib
from collections.abc import Iterator
from pathlib import Path

from condorlet.transfer import disk

JobKey = tuple[int, int]

_JOURNAL = ".folders"


class Spool:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._checkpoints = root / "checkpoints"
        self._unfinished = root / "unfinished"
        # Two pools may deliver to one folder at once, with the same attempt numbers.
        self._pool = f"{zlib.crc32(os.fsencode(root.absolute())):08x}"

    def work_folder(self, token: str) -> Path:
        return self._unfinished / token

    def temporary_prefix(self, token: str) -> str:
        return f".condorlet-{self._pool}-{token}-"

    def note_folder(self, token: str, folder: str) -> None:
        """To be called before the first temporary file is made there, so that `sweep` will find it."""
        journal = self._unfinished / (token + _JOURNAL)
        if not self._unfinished.is_dir():
            self._unfinished.mkdir(parents=True, exist_ok=True)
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
                shutil.rmtree(self._unfinished / name, ignore_errors=True)
        for job in self.jobs():
            self._prune(job)

    def jobs(self) -> Iterator[JobKey]:
        for name in _names(self._checkpoints):
            if found := re.fullmatch(r"([0-9]+)\.([0-9]+)", name):
                yield int(found[1]), int(found[2])

    def checkpoint(self, job: JobKey) -> Path | None:
        numbers = self._numbers(job)
        return self._home(job) / str(numbers[-1]) if numbers else None

    def adopt(self, job: JobKey, folder: Path) -> None:
        """Make a folder, already on disk, the job's checkpoint. One rename decides it."""
        home = self._home(job)
        home.mkdir(parents=True, exist_ok=True)
        folder.rename(home / str(max(self._numbers(job), default=0) + 1))
        for changed in (home, self._checkpoints, self._root):
            disk.sync(str(changed))
        self._prune(job)

    def drop(self, job: JobKey) -> None:
        shutil.rmtree(self._home(job), ignore_errors=True)

    def _home(self, job: JobKey) -> Path:
        return self._checkpoints / f"{job[0]}.{job[1]}"

    def _numbers(self, job: JobKey) -> list[int]:
        try:
            return sorted(int(name) for name in os.listdir(self._home(job)) if name.isdecimal())
        except FileNotFoundError:
            return []

    def _prune(self, job: JobKey) -> None:
        with contextlib.suppress(OSError):
            for number in self._numbers(job)[:-1]:
                shutil.rmtree(self._home(job) / str(number), ignore_errors=True)

    def _sweep_output(self, token: str) -> None:
        prefix = self.temporary_prefix(token)
        with contextlib.suppress(OSError):
            *folders, _torn = (self._unfinished / (token + _JOURNAL)).read_bytes().split(b"\0")
            for folder in map(os.fsdecode, folders):
                for name in _names(Path(folder)):
                    if name.startswith(prefix):
                        disk.remove(os.path.join(folder, name))
        self.forget_folders(token)


def _names(folder: Path) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []
