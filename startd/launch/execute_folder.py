"""Where a root startd keeps its jobs' scratch folders: outside the pool folder, which no job may enter."""

import contextlib
import fcntl
import os
import stat
import tempfile
from pathlib import Path

from condorlet.client.folder.path_knobs import ROOTS_EXECUTE
from condorlet.errors import InputError
from condorlet.lang.config import Config
from condorlet.startd.starter.identity import Account, acting_as
from condorlet.trees import remove_tree

_KNOB = "EXECUTE"
_PREFIX = "condorlet-execute-"


class ExecuteFolder:
    """The folder that holds the scratch folders. A link in `state` leads to it.

    It is made anew at each start, with a name that nobody can take first.
    """

    def __init__(self, state: Path, config: Config) -> None:
        self._place = config.place(_KNOB)
        chosen = config.get(_KNOB) if self._place else None
        self.parent = Path(os.path.realpath(chosen or ROOTS_EXECUTE))
        self.path: Path
        self._link = state / "scratch"
        self._lock: int | None = None

    def open(self, account: Account) -> None:
        self.close()
        try:
            self._make_parents()
            self._check_parents(account)
            self.path = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=self.parent))
            self._link.symlink_to(self.path)
            self.path.chmod(0o711)
            # The lock also keeps systemd-tmpfiles from removing it as old.
            self._lock = _locked(self.path)
        except OSError as error:
            raise self._unusable(error.strerror or str(error)) from None

    def close(self) -> None:
        """Remove what we or an earlier startd left, unless `state` is a copy of a node's that still runs."""
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None
        with contextlib.suppress(OSError):
            lock = _locked(earlier := self._link.readlink())
            try:
                if os.fstat(lock).st_uid == 0 and earlier.name.startswith(_PREFIX):
                    for folder in earlier.iterdir():
                        remove_scratch(folder)
                    earlier.rmdir()
            finally:
                os.close(lock)
        self._link.unlink(missing_ok=True)

    def _make_parents(self) -> None:
        for folder in (*reversed(self.parent.parents), self.parent):
            with contextlib.suppress(FileExistsError):
                folder.mkdir()
                folder.chmod(0o755)

    def _check_parents(self, account: Account) -> None:
        for folder in (self.parent, *self.parent.parents):
            status = folder.stat()
            if status.st_uid or (status.st_mode & 0o022 and not status.st_mode & stat.S_ISVTX):
                raise self._unusable(f"others than root can replace what is in {folder}")
        if os.statvfs(self.parent).f_flag & os.ST_NOEXEC:
            raise self._unusable("it is mounted noexec")
        try:
            with acting_as(account):
                os.stat(f"{self.parent}/.")
        except PermissionError:
            raise self._unusable("their accounts cannot enter it") from None

    def _unusable(self, why: str) -> InputError:
        cause = f"Jobs cannot have their scratch folders in {self.parent}: {why}."
        return InputError(self._place, cause, f"Set {_KNOB} to a folder of root's that everyone can enter.")


def _locked(folder: Path) -> int:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def make_scratch(folder: Path, account: Account) -> None:
    folder.mkdir(0o700)
    os.chown(folder, account.uid, account.gid)


def remove_scratch(folder: Path) -> bool:
    """Remove a scratch folder. False if something is left, which is then closed to the uid's next user.

    It is emptied with its owner's rights: a job may have moved in a folder whose files it could not remove.
    """
    try:
        status = folder.lstat()
        with contextlib.suppress(OSError), acting_as(Account(status.st_uid, status.st_gid)):
            remove_tree(folder)
        folder.rmdir()
    except FileNotFoundError:
        pass
    except OSError:
        with contextlib.suppress(OSError):
            os.chown(folder, 0, 0)
            folder.chmod(0o700)
        return False
    return True
