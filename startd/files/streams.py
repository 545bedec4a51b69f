"""Sends a job's standard output or error to the schedd as it grows."""

import asyncio
import os
from pathlib import Path

from condorlet.model.transfer.disk import open_plain
from condorlet.model.transfer.faults import fault_of
from condorlet.model.transfer.packing import PART_BYTES
from condorlet.proto import services
from condorlet.proto.internal.files_pb2 import Caller, StreamChunk
from condorlet.startd.files.calls import StallDetector, Transfer, retry
from condorlet.startd.files.rights import Rights


class Stream:
    """One streamed file. Every chunk carries its offset, so sending one again does no harm."""

    def __init__(self, files: services.Files, caller: Caller, path: Path, start: int, rights: Rights) -> None:
        self._rights = rights
        self.bytes_sent = 0
        self._files = files
        self._caller = caller
        self._path = path
        self._start = start
        self._position = 0
        self._lock = asyncio.Lock()

    async def catch_up(self, *, sync: bool) -> bool:
        """Send what is new, and say whether there was any. With `sync`, the schedd then has it on disk."""
        async with self._lock:
            before = self.bytes_sent
            while True:
                size, data = await self._rights.in_thread(self._read)
                if size < self._position:  # The job emptied the file; what it wrote before has gone out.
                    self._start, self._position = self._start + self._position, 0
                    continue
                at_end = len(data) < PART_BYTES
                if (not (data or sync) or await self._send(data, sync and at_end)) and at_end:
                    return self.bytes_sent > before

    def _read(self) -> tuple[int, bytes]:
        try:
            descriptor = open_plain(str(self._path), os.O_RDONLY)
            try:
                self._rights.vet(descriptor)
                return os.fstat(descriptor).st_size, os.pread(descriptor, PART_BYTES, self._position)
            finally:
                os.close(descriptor)
        except FileNotFoundError:
            return self._position, b""
        except OSError as error:
            fault = fault_of("reading from file", str(self._path), error)
            raise Transfer.OUTPUT.failed(fault.message(), here=True) from None

    async def _send(self, data: bytes, sync: bool) -> bool:
        """Send a chunk. False if the schedd's file has lost text, which must then be sent again."""
        offset = self._start + self._position
        chunk = StreamChunk(caller=self._caller, name=self._path.name, offset=offset, data=data, sync=sync)
        detector = StallDetector(self._files, self._caller)
        reply = await retry(Transfer.OUTPUT, detector, lambda _: self._files.write_stream(chunk))
        if reply.HasField("failure"):
            raise Transfer.OUTPUT.failed(reply.failure, here=False)
        if reply.size < offset:
            self._start = min(self._start, reply.size)
            self._position = reply.size - self._start
            return False
        self._position += len(data)
        self.bytes_sent += len(data)
        return True
