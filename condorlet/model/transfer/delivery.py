"""Writes output where the submit file says, hidden until `commit` or `discard`. Its calls block."""

import contextlib
import errno
import os
from collections.abc import Callable, Iterator
from typing import NamedTuple

from condorlet.lang.submit.writable import is_writable
from condorlet.model.transfer import disk
from condorlet.model.transfer.faults import os_error
from condorlet.model.transfer.plan import NULL, Destination, Plan
from condorlet.model.transfer.replacing import put_in_place
from condorlet.model.transfer.unpacking import Unpacker
from condorlet.trees import remove_tree


class Trust(NamedTuple):
    """What a delivery may assume of its sender."""

    follows_links: bool
    """Whether the sender is trusted with symbolic links that the submit file does not name."""
    may_be_repeat: bool
    """Whether the same files may have been delivered before, so that a read-only one can be our own."""


class Delivery(Unpacker):
    """Writes each file under a temporary name, in the nearest folder to its destination that exists.

    If that folder is read-only, `spare_folder` is asked for another, which its giver removes.
    """

    def __init__(
        self, plan: Plan, trust: Trust, temporary_prefix: str, spare_folder: Callable[[], str]
    ) -> None:
        super().__init__(durable=True)
        self.kept: dict[str, None] = {}
        """The dot files and folders that were left as they are."""
        self._prefix = temporary_prefix
        self._plan = plan
        self._trust = trust
        self._spare_folder = spare_folder
        self._resolved: dict[str, str] = {}
        self._unlinked: set[str] = set()
        """Folders to which no link leads that the submit file does not name."""
        self._nearest: dict[str, str] = {}
        """For a folder that may be missing, the nearest one at or above it that exists."""
        self._noted: set[str] = set()
        self._new_folders: list[tuple[str, str, int]] = []
        self._finals: dict[str, str] = {}
        """Each file's final path, by its temporary path."""
        self._whole: list[tuple[str, str]] = []
        self._changed: dict[str, str] = {}
        """Folders to sync, each with a name that went into it."""
        self._drafts: dict[str, tuple[str, str]] = {}
        """By name, the temporary and the final path of each new dot folder that only the sandbox chose.

        One arrives whole or not at all, since a later delivery would not enter it to add the rest.
        """
        self._failed: set[str] = set()
        """The first components of the names that could not be written."""

    def commit(self) -> None:
        if self._plan.output_directory:  # It is made even if nothing goes into it.
            with self._noting_faults(""):
                if (folder := self._resolve(Destination(self._shown("")))) is not None:
                    self._make_folder("", folder)
        for name, path, mode in self._new_folders:
            with self._noting_faults(name):
                if self._make_folder(name, draft := self._in_draft(name, path)):
                    os.chmod(draft, mode)
        for name, temporary in self._whole:
            with self._noting_faults(name):
                path = self._in_draft(name, self._finals[temporary])
                self._make_folder(name, folder := os.path.dirname(path))
                if put_in_place(temporary, path, may_be_repeat=self._trust.may_be_repeat):
                    del self._finals[temporary]
                    self._changed.setdefault(folder, name)
        self._sync_changed()
        for name, (draft, path) in self._drafts.items():
            with self._noting_faults(name):
                if os.path.lexists(path):  # Another job's delivery has just made it.
                    self.kept[path] = None
                elif name not in self._failed and os.path.isdir(draft):
                    self._make_folder(name, os.path.dirname(path))
                    os.rename(draft, path)
                    self._changed.setdefault(os.path.dirname(path), name)
        self._sync_changed()
        self.discard()

    def discard(self) -> None:
        self.close()
        for temporary in self._finals:
            disk.remove(temporary)
        for draft, _ in self._drafts.values():
            remove_tree(draft)

    @contextlib.contextmanager
    def _noting_faults(self, name: str) -> Iterator[None]:
        with super()._noting_faults(name):
            try:
                yield
            except Exception:
                self._failed.add(name.partition("/")[0])
                raise

    def _sync_changed(self) -> None:
        changed, self._changed = self._changed, {}
        for folder, name in changed.items():
            # A drop box may be written to but not opened.
            with self._noting_faults(name), contextlib.suppress(PermissionError):
                disk.sync(folder)

    def _plan_draft(self, name: str, destination: Destination) -> None:
        """Choose a temporary path for the name's top folder, if that is a new dot folder."""
        top = name.partition("/")[0]
        if top in self._drafts or not _is_unasked_dot_name(name, destination):
            return
        if (path := self._resolve(destination._replace(below=destination.below[:1]))) is not None:
            if (folder := self._nearest_to(os.path.dirname(path))) not in self._noted:
                if not is_writable(folder):
                    raise disk.why_not_writable(folder)
                self._noted.add(folder)
                self._note(folder)
            self._drafts[top] = os.path.join(folder, f"{self._prefix}d{len(self._drafts)}"), path

    def _in_draft(self, name: str, path: str) -> str:
        draft, final = self._drafts.get(name.partition("/")[0], ("", ""))
        return draft + path.removeprefix(final) if draft and f"{path}/".startswith(f"{final}/") else path

    def _place_file(self, name: str) -> str | None:
        destination = self._plan.destination(name)
        if destination.named.endswith("/") and not destination.below:
            raise os_error(errno.EISDIR)
        if self._is_kept(name, destination) or (path := self._resolve(destination)) is None:
            return None
        if "/" in name:
            self._plan_draft(name, destination)
        if os.path.islink(destination.path):
            # As for HTCondor, the kernel fails one that leads nowhere, or that a stranger has put in /tmp.
            os.stat(destination.path)
            path = os.path.realpath(destination.path)
        exists = False
        with contextlib.suppress(FileNotFoundError):
            status, exists = os.stat(path), True
            if disk.is_null(status):
                return None
            disk.require_plain(status)
        folder = self._nearest_to(os.path.dirname(path))
        if folder not in self._noted:
            if is_writable(folder):
                self._noted.add(folder)
                self._note(folder)
            elif exists:
                folder = self._spare_folder()
            else:
                raise disk.why_not_writable(folder)
        temporary = os.path.join(folder, f"{self._prefix}{len(self._finals)}")
        self._finals[temporary] = path
        return temporary

    def _place_folder(self, name: str, mode: int) -> None:
        destination = self._plan.destination(name, folder=True)
        if not self._is_kept(name, destination) and (path := self._resolve(destination)) is not None:
            self._plan_draft(name, destination)
            self._new_folders.append((name, path, mode))

    def _is_kept(self, name: str, destination: Destination) -> bool:
        """Whether the name would replace a dot file, or enter a dot folder, that only the sandbox chose."""
        named, below = destination
        if not _is_unasked_dot_name(name, destination):
            return False
        if is_there := os.path.lexists(top := os.path.join(named, below[0])):
            self.kept[top] = None
        return is_there

    def _shown(self, name: str) -> str:
        plan = self._plan
        return plan.destination(name).path if name else os.path.join(plan.iwd, plan.output_directory)

    def _arrived(self, name: str, path: str) -> None:
        self._whole.append((name, path))

    def _note(self, folder: str) -> None:
        """Called before the first temporary file is made in a folder."""

    def _resolve(self, destination: Destination) -> str | None:
        """A destination's path, with the links that the submit file names followed. None for /dev/null."""
        if destination.named not in self._resolved:
            self._resolved[destination.named] = os.path.realpath(destination.named)
        if (named := self._resolved[destination.named]) == NULL:
            return None
        path = step = "/".join([named.rstrip("/"), *destination.below]) or "/"
        if not self._trust.follows_links:
            checked = []
            while len(step) > len(named) and step not in self._unlinked:
                if os.path.islink(step):
                    raise os_error(
                        errno.ELOOP, f"{step} is a symbolic link that the submit file does not name"
                    )
                checked.append(step)
                step = os.path.dirname(step)
            self._unlinked.update(checked)
        return path

    def _nearest_to(self, folder: str) -> str:
        missing = []
        while folder not in self._nearest and not os.path.isdir(folder):
            missing.append(folder)
            folder = os.path.dirname(folder)
        if missing and folder not in self._nearest:
            self._refuse_initial_directory(missing[-1])
        found = self._nearest.get(folder, folder)
        self._nearest.update(dict.fromkeys(missing or [folder], found))
        return found

    def _make_folder(self, name: str, path: str) -> bool:
        """Make a folder, and those above it. False if it was there already."""
        missing = []
        while not os.path.isdir(path):
            missing.append(path)
            path = os.path.dirname(path)
        if missing:
            self._refuse_initial_directory(missing[-1])
            if not is_writable(path):
                raise disk.why_not_writable(path)
        for folder in reversed(missing):
            try:
                os.mkdir(folder)
            except FileExistsError:
                if not os.path.isdir(folder):  # Else another job's delivery has just made it.
                    raise os_error(errno.ENOTDIR) from None
            self._changed.setdefault(os.path.dirname(folder), name)
        return bool(missing)

    def _refuse_initial_directory(self, missing: str) -> None:
        """Raise if the missing folder holds the job's Iwd: whoever deleted it does not want it back."""
        if f"{os.path.realpath(self._plan.iwd)}/".startswith(f"{missing}/"):
            raise os_error(errno.ENOENT, f"the job's initial directory {self._plan.iwd} is gone")


def _is_unasked_dot_name(name: str, destination: Destination) -> bool:
    return name.startswith(".") and len(destination.below) > name.count("/")
