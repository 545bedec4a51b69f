"""A shadow's folder, and the starting of its process. Each person has one for each pool and machine.

shadow.sqlite   what was submitted from here, and what has been delivered
shadow.log      what the shadow could not do
login.json      the head and the token's file, as in any login
busy            exists while jobs may need the shadow; each submit rewrites it, and it is dated when the
                head last answered
resting         takes the place of busy when the head has not answered for long
*.lock          see the methods that take them
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO

_KEEPER = 'n=0; until "$@"; do n=$((n + 1)); [ $n -le 20 ] || exit; sleep $n; done &'
"""Runs the shadow in the background, and again after a crash."""
_LONGEST_LOG = 1 << 20


class ShadowFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.database, self.log, self._busy = path / "shadow.sqlite", path / "shadow.log", path / "busy"

    @classmethod
    def of(cls, pool: str, person: str) -> ShadowFolder:
        import hashlib

        name = hashlib.blake2b(f"{pool}\0{person}".encode(), digest_size=8).hexdigest()
        return cls(_root() / name)

    @classmethod
    def around(cls, file: Path) -> ShadowFolder | None:
        """The shadow's folder that holds this file, if any does."""
        return next((each for each in map(cls, file.parents) if os.path.exists(each.database)), None)

    @contextlib.contextmanager
    def submitting(self) -> Iterator[None]:
        """Have a shadow run, and keep it from ending, while jobs are submitted."""
        with self._locked("submit", fcntl.LOCK_SH):
            self._busy.write_text(os.urandom(8).hex())
            self.start()
            yield

    def turn(self) -> IO[bytes]:
        """A lock for whoever sets the folder up, or adds to a user log. Closing it gives it up."""
        return self._locked("turn", fcntl.LOCK_EX)

    def last_submit(self) -> str | None:
        """A mark that changes with each submit. None while one is under way."""
        with contextlib.suppress(OSError), self._locked("submit", fcntl.LOCK_EX | fcntl.LOCK_NB):
            return self._busy.read_text() if self._busy.exists() else ""
        return None

    def last_answer(self) -> float:
        """About when the head last answered, by the system's clock."""
        with contextlib.suppress(OSError):
            return self._busy.stat().st_mtime
        return 0.0

    def note_answer(self) -> None:
        with contextlib.suppress(OSError):
            os.utime(self._busy)

    def stop_resting(self) -> bool:
        """The head answers again. Returns whether the shadow had given it up."""
        try:
            os.rename(self.path / "resting", self._busy)
        except FileNotFoundError:
            return False
        self.note_answer()
        return True

    def retire(self, last_submit: str, lock: int, *, has_jobs: bool = False) -> bool:
        """Give up the shadow's `lock`, unless there has been a later submit. That one would start another."""
        with contextlib.suppress(BlockingIOError), self._locked("submit", fcntl.LOCK_EX | fcntl.LOCK_NB):
            if not self._busy.exists() or self._busy.read_text() == last_submit:
                if has_jobs:
                    (self.path / "resting").touch()
                self._busy.unlink(missing_ok=True)
                fcntl.flock(lock, fcntl.LOCK_UN)
                return True
        return False

    def start(self) -> None:
        """Start the shadow, unless it runs. It inherits the lock, so that there is never a second."""
        with (
            contextlib.suppress(BlockingIOError),
            self._locked("shadow", fcntl.LOCK_EX | fcntl.LOCK_NB) as lock,
        ):
            self.spawn(lock.fileno())

    def spawn(self, lock: int) -> None:
        import subprocess

        program = [sys.executable, "-P", "-X", "utf8", "-m", "condorlet.shadow", str(self.path), str(lock)]
        with open(self.log, "ab") as log:
            if log.tell() > _LONGEST_LOG:
                log.truncate(0)
            subprocess.run(
                ["/bin/sh", "-c", _KEEPER, "sh", *program],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd="/",
                pass_fds=[lock],
                start_new_session=True,
            )

    def is_busy(self) -> bool:
        return os.path.exists(self._busy)

    def _locked(self, name: str, how: int) -> IO[bytes]:
        file = open(self.path / f"{name}.lock", "a+b")  # noqa: SIM115  (the caller closes it)
        try:
            fcntl.flock(file, how)
        except BaseException:
            file.close()
            raise
        return file


def revive_shadows() -> None:
    """Start each of this account's shadows that has jobs and does not run, as after a reboot."""
    with contextlib.suppress(OSError):
        for path in _root().iterdir():
            if (folder := ShadowFolder(path)).is_busy():
                folder.start()


def _root() -> Path:
    """Machines may share a home. A path means something only on the machine where it was named."""
    import platformdirs

    machine = ""
    with contextlib.suppress(OSError, ValueError):
        machine = "".join(filter(str.isalnum, Path("/etc/machine-id").read_text()))[:12]
    return platformdirs.user_state_path("condorlet") / "shadows" / (machine or "machine")
