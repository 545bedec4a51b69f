"""Copies the streamed output of running jobs from the spool, as it grows.

Nothing here need survive a crash: a file is copied again from its start, and whole when its job ends.
"""

import contextlib
import os

from condorlet.client.spooling.late_delivery import HeadClock, plan_of, set_time
from condorlet.client.spooling.records import Records
from condorlet.model.transfer import disk
from condorlet.model.transfer.faults import FILE_ERRORS, Fault
from condorlet.proto import services
from condorlet.proto.internal.spool_pb2 import PollReply, Stream, StreamRequest

_Stamp = tuple[int, int, int, int]


class Streams:
    def __init__(self, records: Records, clock: HeadClock) -> None:
        self._records = records
        self._clock = clock
        self._copied: dict[tuple[int, str], int] = {}
        """By attempt and name, how many bytes are here."""
        self._left: dict[tuple[int, int], dict[str, _Stamp]] = {}
        """By job, each of its files as the latest copy left it."""

    def is_copy(self, job: tuple[int, int], path: str) -> bool:
        """Whether nothing has written to the file since a part of that job's stream was copied to it."""
        return _stamp(path) in self._left.get(job, {}).values()

    def copy(self, shadows: services.BlockingShadows, reply: PollReply) -> bool:
        """Copy a part of each stream that has grown. Returns whether more is to be had at once."""
        has_more = False
        for stream in reply.streams:
            if self._copied.get(key := (stream.attempt, stream.name), -1) >= stream.size:
                continue
            offset = self._copied.get(key, 0)
            asked = StreamRequest(shadow=self._records.shadow, job=stream.job, attempt=stream.attempt)
            asked.name, asked.offset = stream.name, offset
            if (data := shadows.read_stream(asked).data) or not stream.size:
                # A file that cannot be written holds the job when it ends.
                with contextlib.suppress(*FILE_ERRORS, Fault):
                    self._write(stream, offset, data, self._clock.ours(reply.now))
                    self._copied[key] = offset + len(data)
                    has_more |= self._copied[key] < stream.size
        if not reply.items:  # Only then are all the streams listed.
            live = {stream.attempt for stream in reply.streams}
            self._copied = {key: size for key, size in self._copied.items() if key[0] in live}
            jobs = {(stream.job.cluster, stream.job.proc) for stream in reply.streams}
            self._left = {job: stamps for job, stamps in self._left.items() if job in jobs}
        return has_more

    def _write(self, stream: Stream, offset: int, data: bytes, now: float) -> None:
        paths = self._records.job(stream.submit, stream.job.cluster, stream.job.proc)
        if (
            paths is None
            or stream.name not in (plan := plan_of(paths, stream.matched, is_shared=True)).streams
        ):
            return
        flags = os.O_WRONLY | os.O_CREAT | (0 if offset else os.O_TRUNC)
        descriptor = disk.open_plain(plan.destination(stream.name).path, flags)
        try:
            disk.write_all(descriptor, data, offset)
            set_time(descriptor, now)
            self._left.setdefault((stream.job.cluster, stream.job.proc), {})[stream.name] = _stamp(descriptor)
        finally:
            os.close(descriptor)


def _stamp(file: str | int) -> _Stamp:
    status = os.stat(file)
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns
