"""How much of the spool each person uses.

Their share bounds their input and checkpoints, which are refused beyond it. It also bounds their output that
has not been fetched. That is never refused: while it fills the share, their new jobs wait.
"""

import errno
import math
import os
from collections import Counter
from collections.abc import Callable, Hashable
from pathlib import Path

from condorlet.model.transfer.faults import Fault
from condorlet.model.transfer.plan import LONGEST_PATH
from condorlet.proto.internal.files_pb2 import FilePart

KNOB = "CONDORLET_MAX_SPOOL_MB_PER_OWNER"
DEFAULT_MEGABYTES = 10240

_ENTRY_BYTES = 4096
"""What a file or a folder counts for besides its contents, so that empty ones are not free."""


class Allowance:
    def __init__(self) -> None:
        self.megabytes = -1
        """How much of the spool each owner may use. Below zero there is no bound."""
        self.on_change: Callable[[], object] = lambda: None
        """Called when a share has become full, or has room again."""
        self._used: Counter[str] = Counter()
        self._output: Counter[str] = Counter()
        self._held: dict[Hashable, tuple[str, int, int]] = {}

    def holds(self, what: Hashable) -> bool:
        return what in self._held

    def note(self, what: Hashable, owner: str, size: int, output: int = 0) -> None:
        """Record how many bytes a job or a cluster now takes, and how many more its waiting output does."""
        self.release(what)
        self._held[what] = (owner, size, output)
        self._add(owner, size, output)

    def release(self, what: Hashable) -> None:
        owner, size, output = self._held.pop(what, ("", 0, 0))
        self._add(owner, -size, -output)

    def release_output(self, what: Hashable) -> None:
        if held := self._held.get(what):
            self.note(what, *held[:2])

    def is_full(self, owner: str, more: int = 0) -> bool:
        return 0 <= self.megabytes << 20 < self._output[owner] + more

    def full_shares(self) -> frozenset[str]:
        return frozenset(filter(self.is_full, self._output))

    def _add(self, owner: str, size: int, output: int) -> None:
        was_full = self.is_full(owner)
        self._used[owner] += size
        self._output[owner] += output
        if self.is_full(owner) != was_full:
            self.on_change()

    def check(self, owner: str, more: int) -> None:
        if more and 0 <= self.megabytes << 20 < self._used[owner] + more:
            raise Fault(
                f"the files of {owner} would take more of the spool than {KNOB} = {self.megabytes} allows. "
                "Wait until some of their jobs have left the queue",
                errno.EDQUOT,
            )


class Arrival:
    """Files on their way in. They count from the start, so that transfers side by side cannot overdraw."""

    def __init__(self, allowance: Allowance, owner: str) -> None:
        self._allowance = allowance
        self._owner = owner
        self._size = 0
        self._folders: set[int] = set()
        """The hashes of the names of the folders that have been counted."""

    def admit(self, part: FilePart) -> None:
        """Count what has arrived. Raises Fault unless its owner has room for it."""
        known, size = len(self._folders), 0
        for piece in part.pieces:
            name = piece.name
            if len(name) > LONGEST_PATH:
                raise Fault(f"the spool takes no path of over {LONGEST_PATH} bytes", errno.ENAMETOOLONG)
            size += len(piece.data) + (_ENTRY_BYTES if name and not piece.folder else 0)
            folder = name if piece.folder else name.rpartition(b"/")[0]
            while folder and hash(folder) not in self._folders:
                self._folders.add(hash(folder))
                folder = folder.rpartition(b"/")[0]
        size += (len(self._folders) - known) * _ENTRY_BYTES
        self._allowance.check(self._owner, size)
        self._size += size
        self._allowance.note(self, self._owner, self._size)

    def end(self) -> None:
        self._allowance.release(self)


def size_of(*folders: Path, since: float = -math.inf) -> int:
    """What the folders' contents count for, without what was last written before that time. Blocks."""
    total, pending = 0, [str(folder) for folder in folders]
    while pending:
        try:
            with os.scandir(pending.pop()) as entries:
                for entry in entries:
                    status = entry.stat(follow_symlinks=False)
                    if is_folder := entry.is_dir(follow_symlinks=False):
                        pending.append(entry.path)
                    if status.st_mtime >= since:
                        total += _ENTRY_BYTES + (0 if is_folder else status.st_size)
        except OSError:
            continue
    return total
