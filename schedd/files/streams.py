"""The files that streamed output and error go to: written in place, to be read as they grow. Blocks."""

import contextlib
import os
from collections.abc import Iterator

from condorlet.lang.codes import Reason
from condorlet.model.transfer import disk
from condorlet.model.transfer.faults import FILE_ERRORS, fault_of
from condorlet.model.transfer.plan import STDOUT
from condorlet.proto.internal.files_pb2 import StreamChunk, StreamReply
from condorlet.schedd.files.directory_limit import DirectoryLimit
from condorlet.schedd.files.places import Places, SpooledPlaces


def start_streams(plan: Places, limit: DirectoryLimit, resuming: bool) -> dict[str, int]:
    """Empty each file, unless the job carries on from a checkpoint. Returns where the new text goes."""
    starts = {}
    for name in plan.streams:
        if isinstance(plan, SpooledPlaces) and not resuming:
            disk.remove(
                str(plan.output / name)
            )  # A backup may be reading it by a link, so it must not shrink.
        with _opened(
            plan, limit, name, 0 if resuming else os.O_TRUNC, Reason.UnableToOpenOutputStream
        ) as descriptor:
            starts[name] = os.fstat(descriptor).st_size
    return starts


def write_stream(plan: Places, limit: DirectoryLimit, chunk: StreamChunk) -> StreamReply:
    with _opened(plan, limit, chunk.name, 0, Reason.TransferOutputError) as descriptor:
        status = os.fstat(descriptor)
        if disk.is_null(status):
            return StreamReply(size=chunk.offset)
        if status.st_size >= chunk.offset:
            disk.write_all(descriptor, chunk.data, chunk.offset)
            if chunk.sync:
                os.fsync(descriptor)
                if isinstance(plan, SpooledPlaces):
                    disk.sync(str(plan.output))
                    disk.sync(plan.iwd)
        return StreamReply(size=status.st_size)


@contextlib.contextmanager
def _opened(plan: Places, limit: DirectoryLimit, name: str, flags: int, code: Reason) -> Iterator[int]:
    path = plan.destination(name).path
    try:
        limit.check(path)
        if isinstance(plan, SpooledPlaces):
            plan.output.mkdir(exist_ok=True)
        descriptor = disk.open_plain(path, os.O_WRONLY | os.O_CREAT | flags)
        try:
            yield descriptor
        finally:
            os.close(descriptor)
    except FILE_ERRORS as error:
        doing = "streaming to the access point's file"
        if code is Reason.UnableToOpenOutputStream:
            doing = f"unable to establish standard {'output' if name == STDOUT else 'error'} stream to"
        raise fault_of(doing, path, error, code) from None
