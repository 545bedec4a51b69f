"""Files on their way in from a sandbox: kept out of sight until `commit`, gone after `discard`. Blocks."""

import contextlib
import os
from pathlib import Path

from condorlet.model.transfer import disk
from condorlet.model.transfer.delivery import Delivery, Trust
from condorlet.model.transfer.plan import Destination, Plan
from condorlet.model.transfer.unpacking import FolderUnpacker
from condorlet.proto.internal.files_pb2 import FilePart
from condorlet.schedd.files.directory_limit import DirectoryLimit
from condorlet.schedd.files.places import SpooledPlaces
from condorlet.schedd.files.spool import JobKey, Spool
from condorlet.trees import remove_tree


class _Unfinished(FolderUnpacker):
    """A delivery that unpacks into a folder of its own in `unfinished/`."""

    def __init__(self, spool: Spool, token: str) -> None:
        self._spool = spool
        self._folder = spool.work_folder(token)
        super().__init__(str(self._folder), durable=True)

    def discard(self) -> None:
        self.close()
        remove_tree(self._folder)


class CheckpointDelivery(_Unfinished):
    """A delivery that replaces the job's checkpoint, unless anything at all has failed."""

    def __init__(self, spool: Spool, token: str, job: JobKey) -> None:
        super().__init__(spool, token)
        self._job = job
        self._sender_failed = False

    def write(self, part: FilePart) -> None:
        self._sender_failed |= part.HasField("failure")
        with self._noting_faults(""):
            self._spool.make_folder(self._folder)
        if not self.fault:
            super().write(part)

    def commit(self) -> None:
        if not self.fault and not self._sender_failed:
            with self._noting_faults(""):
                for folder in self.folders:
                    disk.sync(folder)
                self._spool.adopt(self._job, self._folder)
        self.discard()


class OutputDelivery(Delivery):
    """A delivery of output.

    It notes where its temporary files are, so that they are removed after a crash.
    """

    def __init__(self, spool: Spool, token: str, plan: Plan, terms: Trust, limit: DirectoryLimit) -> None:
        super().__init__(plan, terms, spool.temporary_prefix(token), self._work_folder)
        self._has_work_folder = False
        self._limit = limit
        self._spool = spool
        self._token = token

    def discard(self) -> None:
        super().discard()
        if self._noted:
            self._spool.forget_folders(self._token)
        if self._has_work_folder:
            remove_tree(self._spool.work_folder(self._token))

    def _resolve(self, destination: Destination) -> str | None:
        self._limit.check(destination.path)
        return super()._resolve(destination)

    def _work_folder(self) -> str:
        self._has_work_folder = True
        self._spool.make_folder(folder := self._spool.work_folder(self._token))
        return str(folder)

    def _note(self, folder: str) -> None:
        # A full spool should not cost the job its output. At worst a crash now leaves a temporary file.
        with contextlib.suppress(OSError):
            self._spool.note_folder(self._token, folder)


class _SpoolDelivery(_Unfinished):
    """Gathers a spooled job's files. The folder is made when the first ones come."""

    def write(self, part: FilePart) -> None:
        with self._noting_faults(""):
            self._spool.make_folder(self._folder)
            super().write(part)

    def sync(self) -> None:
        self.close()
        with self._noting_faults(""):
            for folder in filter(os.path.isdir, self.folders):
                disk.sync(folder)

    def _shown(self, name: str) -> str:
        return f"{name} in the spool"


class InputDelivery(_SpoolDelivery):
    """The input of one submit, in a folder for each cluster."""

    def folder_of(self, cluster: int) -> Path:
        return self._folder / str(cluster)


class SpooledOutputDelivery(_SpoolDelivery):
    """Adds to the output that the spool keeps for a job. As elsewhere, what arrives whole is kept."""

    def __init__(self, spool: Spool, token: str, places: SpooledPlaces) -> None:
        super().__init__(spool, token)
        self._places = places

    def commit(self) -> None:
        self.sync()
        with self._noting_faults(""):
            _merge(str(self._folder), str(self._places.output))
            disk.sync(str(self._places.output.parent))
        self.discard()

    def _place_file(self, name: str) -> str | None:  # type: ignore[override]
        return super()._place_file(name) if self._places.keeps(name, folder=False) else None

    def _place_folder(self, name: str, mode: int) -> None:
        if self._places.keeps(name, folder=True):
            super()._place_folder(name, mode)


def _merge(new: str, old: str) -> None:
    """Move `new` to `old`. Of a folder that is there already, only what has the same name is replaced."""
    pending, merged = [(new, old)], []
    while pending:
        source, target = pending.pop()
        if os.path.isdir(source) and os.path.isdir(target):
            pending += [(f"{source}/{name}", f"{target}/{name}") for name in os.listdir(source)]
            merged.append(target)
            continue
        if os.path.isdir(source) or os.path.isdir(target):
            remove_tree(target)
        os.rename(source, target)
    for folder in merged:
        disk.sync(folder)
