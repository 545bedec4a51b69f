"""Writes output that has waited on the head, with the result that it would have had at once.

Each file gets the time at which its job sent it. A file that has been written since then stays as it is.
"""

import contextlib
import filecmp
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping

from condorlet.classad import ClassAd
from condorlet.model.transfer import disk
from condorlet.model.transfer.delivery import Delivery, Trust
from condorlet.model.transfer.faults import Fault, fault_in
from condorlet.model.transfer.match_time import with_filled_in
from condorlet.model.transfer.plan import Plan
from condorlet.proto.internal.files_pb2 import FilePart
from condorlet.proto.internal.spool_pb2 import OutputPart
from condorlet.runtime.clock import wall_time
from condorlet.runtime.rpc.errors import Unavailable

_CHUNK = 1 << 20
_DRIFT = 1.0
"""Seconds by which a file server's clock must differ from this machine's to be told from it."""


class HeadClock:
    """Turns the head's times into this machine's. The two are taken to agree until a call shows otherwise."""

    def __init__(self) -> None:
        self._ahead = 0.0

    def note(self, asked: float, head_time: float, answered: float) -> None:
        """The head's clock read `head_time` between these two times of ours."""
        self._ahead = min(max(self._ahead, asked - head_time), answered - head_time)

    def ours(self, head_time: float) -> float:
        return head_time + self._ahead


def plan_of(paths: ClassAd, matched: Mapping[str, bytes], *, is_shared: bool) -> Plan:
    """The plan for a job's own paths, with what their `$$()` became."""
    return Plan(with_filled_in(paths, matched, words_only=is_shared))


class LateDelivery(Delivery):
    """The delivery of one job's output, which it sent at the time `written`.

    `on_folder` is called before the first temporary file is made in a folder. `earlier` is given the time
    at which a file reached the head. If an earlier attempt sent that file, it returns that time as ours.
    `is_copy` says whether a path is known to hold just what was copied of this job's stream.
    """

    def __init__(
        self,
        plan: Plan,
        written: float,
        temporary_prefix: str,
        *,
        is_shared: bool,
        on_folder: Callable[[str], object] = lambda folder: None,
        earlier: Callable[[float], float | None] = lambda modified: None,
        is_copy: Callable[[str], bool] = lambda path: False,
    ) -> None:
        trust = Trust(follows_links=not is_shared, may_be_repeat=True)
        super().__init__(plan, trust, temporary_prefix, self._make_spare)
        self._set_aside: dict[str, str] = {}
        """For each file that is newer than the job's, where the job's went."""
        self._written = written
        self._on_folder = on_folder
        self._earlier = earlier
        self._is_copy = is_copy
        self._sent_earlier: dict[str, float] = {}
        self._spare: tempfile.TemporaryDirectory[str] | None = None

    def write(self, part: FilePart) -> None:
        for piece in part.pieces:
            if piece.name and (when := self._earlier(piece.modified)) is not None:
                self._sent_earlier[os.fsdecode(piece.name)] = when
        super().write(part)

    def receive(self, part: OutputPart, rest: Iterator[OutputPart]) -> Fault | None:
        """Write the job's files, from its first part to its last. Returns the first thing that went wrong."""
        job = f"{part.job.cluster}.{part.job.proc}"
        try:
            self.write(part.files)
            while not part.files.last:
                if (following := next(rest, None)) is None:
                    raise Unavailable("the transfer was cut off before its last part")
                self.write((part := following).files)
            if part.files.HasField("failure"):  # The head could not read a file, perhaps of a dot folder.
                self._failed.update(self._drafts)
            arrived, self._whole = self._whole, []
            for name, temporary in arrived:
                with self._noting_faults(name):
                    self._choose_place(name, temporary, job)
            dates = {self._finals[each]: os.stat(each).st_mtime for _, each in self._whole}
            self.commit()
            for path, when in dates.items() if not self.fault else ():
                set_time(path, when)  # It may have been copied into place.
        finally:
            self.discard()
            if self._spare:
                self._spare.cleanup()
        return self.fault or (fault_in(part.files.failure) if part.files.HasField("failure") else None)

    def remarks(self) -> list[str]:
        """What was not put where the submit file says, for a good reason."""
        aside = [f"{path} is newer, so the job's file is {other}." for path, other in self._set_aside.items()]
        return aside + [f"{path} is kept, since the submit file does not name it." for path in self.kept]

    def _choose_place(self, name: str, temporary: str, job: str) -> None:
        path = self._finals[temporary]
        written = self._sent_earlier.get(name, self._written) + _drift(temporary)
        if os.path.isfile(path):
            is_newer, is_stream = _last_written(path) > written, name in self._plan.streams
            if is_stream and (not is_newer or self._is_copy(path)) and _continue_stream(path, temporary):
                set_time(path, written)
                return
            if is_newer:
                if filecmp.cmp(path, temporary, shallow=False):
                    return
                self._finals[temporary] = self._set_aside[path] = _free_name(f"{path}.{job}", temporary)
        set_time(temporary, written)
        self._whole.append((name, temporary))

    def _note(self, folder: str) -> None:
        self._on_folder(folder)

    def _make_spare(self) -> str:
        self._spare = self._spare or tempfile.TemporaryDirectory()
        return self._spare.name


def set_time(file: str | int, when: float) -> None:
    with contextlib.suppress(OSError, OverflowError, ValueError):  # It may be someone else's.
        os.utime(file, (when, when))


def _last_written(path: str) -> float:
    """A file that was copied with its date, as from an archive, may have one that is yet to come."""
    status = os.stat(path)
    return min(status.st_mtime, status.st_ctime)


def _drift(temporary: str) -> float:
    """How far the clock of the file's server is ahead of this machine's."""
    with contextlib.suppress(OSError):
        before = wall_time()
        os.utime(temporary)
        now = os.stat(temporary).st_mtime
        if not before - _DRIFT < now < wall_time() + _DRIFT:
            return now - before
    return 0.0


def _free_name(wanted: str, temporary: str) -> str:
    """That name, or one like it, which no other file has."""
    while os.path.lexists(wanted) and not (os.path.isfile(wanted) and filecmp.cmp(wanted, temporary, False)):
        wanted += "~"
    return wanted


def _continue_stream(path: str, whole: str) -> bool:
    """Add the rest to a file that holds the start of the whole, so that whoever follows it sees the end."""
    with open(whole, "rb") as source, open(disk.open_plain(path, os.O_RDWR | os.O_NOFOLLOW), "rb+") as target:
        while streamed := target.read(_CHUNK):
            if streamed != source.read(len(streamed)):
                return False
        while rest := source.read(_CHUNK):
            target.write(rest)
        target.flush()
        os.fsync(target.fileno())
    return True
