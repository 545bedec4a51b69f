"""One attempt's files, from the first input to the last output."""

import asyncio
import contextlib
import errno
import itertools
import os
import stat
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from condorlet.classad import ClassAd
from condorlet.model.transfer.faults import FILE_ERRORS, Fault, fault_of
from condorlet.model.transfer.match_time import filled_in
from condorlet.model.transfer.packing import pack, size_of
from condorlet.model.transfer.plan import POOL_FILES, Plan, Source, components
from condorlet.model.transfer.unpacking import FolderUnpacker
from condorlet.model.transfer.urls import UrlTransfer, without_secrets
from condorlet.proto import claims_pb2, services
from condorlet.proto.internal.files_pb2 import Caller, Failure, FilePart, StorePart
from condorlet.runtime.rpc.errors import Unavailable
from condorlet.startd.files.calls import StallDetector, Transfer, TransferFailed, retry
from condorlet.startd.files.rights import STARTD_RIGHTS, Rights
from condorlet.startd.files.streams import Stream

# A file gives no sign that it has grown, so streamed ones are looked at: often while they grow, then less.
_FASTEST_POLL = 0.05
_SLOWEST_POLL = 1.0

_BACKDATE_NS = 1_000_000_000


class _Stamp(NamedTuple):
    """What changes when a file does."""

    inode: int
    size: int
    modified: int

    @classmethod
    def of(cls, status: os.stat_result) -> "_Stamp":
        return cls(status.st_ino, status.st_size, status.st_mtime_ns)


class Sandbox:
    """Moves one attempt's files between the schedd and its scratch folder.

    Its methods wait for a schedd that is away, and raise only TransferFailed or what `move_urls` does.
    Open `stdout` and `stderr` for appending: they may hold a checkpoint's text, or be the same file.
    """

    def __init__(
        self, files: services.Files, attempt: int, job: ClassAd, scratch: Path, rights: Rights = STARTD_RIGHTS
    ) -> None:
        self._rights = rights
        self._files = files
        self._caller = Caller(attempt=attempt, filled_in=filled_in(job))
        self._job = job
        self._scratch = str(scratch)
        self._plan = plan = Plan(job)
        self.executable = scratch / plan.executable
        self.stdin = scratch / plan.stdin if plan.stdin else None
        self.stdout = scratch / plan.stdout.name if plan.stdout else None
        self.stderr = scratch / plan.stderr.name if plan.stderr else None
        self.bytes_in = 0
        self.moved = (0, 0)
        self.before_sending: Callable[[], object] = lambda: None
        self.move_urls: Callable[[Sequence[UrlTransfer], bool], Awaitable[None]] = _without_plugins
        """What downloads files, or with True uploads them."""
        self._uploads: dict[str, UrlTransfer] = {}
        self._restored: set[str] = set()
        self._bytes_stored = 0
        self._fetched = False
        self._checkpoints = itertools.count(1)
        self._streams: list[Stream] = []
        self._inputs: dict[str, _Stamp] = {}

    @property
    def bytes_out(self) -> int:
        return self._bytes_stored + sum(stream.bytes_sent for stream in self._streams)

    async def fetch_input(self) -> None:
        """Fill the scratch folder, which exists, with the job's input and then its checkpoint."""
        if self._plan.has_input or self._plan.streams or self._plan.may_resume:
            try:
                await retry(Transfer.INPUT, StallDetector(self._files, self._caller), self._fetch)
                await self._download()
            except TransferFailed:
                with contextlib.suppress(TransferFailed):
                    await self._store(Transfer.OUTPUT, self._failure_files, checkpoint=0)
                raise
        self._fetched = True

    async def stream_output(self) -> None:
        """Send streamed output until cancelled. A failure that lasts is reported by the next store."""
        delay = _FASTEST_POLL
        while self._streams:
            await asyncio.sleep(delay)
            delay = min(2 * delay, _SLOWEST_POLL)
            for stream in self._streams:
                with contextlib.suppress(TransferFailed):
                    if await stream.catch_up(sync=False):
                        delay = _FASTEST_POLL

    async def store_checkpoint(self) -> None:
        await self._store(Transfer.CHECKPOINT, self._checkpoint, checkpoint=next(self._checkpoints))

    async def store_output(self, exit: claims_pb2.Exit | None) -> None:
        """Send what WhenToTransferOutput asks for after this exit, or after an eviction if there is none."""
        if not self._fetched:  # Half a sandbox must not take the place of a good checkpoint.
            return
        if exit is None and self._plan.returns_on_eviction:
            await self._store(Transfer.OUTPUT, self._output, checkpoint=0)
        elif exit is None and self._plan.saves_on_eviction:
            await self._store(Transfer.OUTPUT, self._checkpoint, checkpoint=next(self._checkpoints))
        elif exit is None:
            # The job is to run again, and will stream afresh: no reason to hold it.
            with contextlib.suppress(TransferFailed):
                await self._finish_streams()
        elif self._plan.wants_output(None if exit.HasField("signal") else exit.code):
            await self._store(Transfer.OUTPUT, self._output, checkpoint=0)
        else:
            await self._store(Transfer.OUTPUT, self._failure_files, checkpoint=0)

    # Input

    async def _fetch(self, detector: StallDetector) -> None:
        unpacker = FolderUnpacker(self._scratch, durable=False)
        restored = self._restored = set()
        self.bytes_in = files = 0
        parts = self._files.fetch_input(self._caller)
        try:
            async for part in parts:
                if part.HasField("failure"):
                    await self._rights.in_thread(unpacker.write, part)  # It may hold failure files.
                    raise Transfer.INPUT.failed(part.failure, here=False)
                restored.update(os.fsdecode(piece.name) for piece in part.pieces if piece.restored)
                with detector.at_work():
                    await self._rights.in_thread(self._unpack, unpacker, part, restored)
                if unpacker.fault:
                    raise Transfer.INPUT.failed(unpacker.fault.message(), here=True)
                self.bytes_in += size_of(part)
                files += sum(bool(piece.name) and not piece.folder for piece in part.pieces)
                self.moved = (files, self.bytes_in)
                if part.last:
                    self._streams = [
                        Stream(
                            self._files,
                            self._caller,
                            Path(self._scratch, name),
                            part.stream_starts[name],
                            self._rights,
                        )
                        for name in self._plan.streams
                    ]
                    return
            raise Unavailable("the transfer was cut off before its last part")
        finally:
            self._rights.call(unpacker.close)
            if isinstance(parts, AsyncGenerator):
                await parts.aclose()

    def _unpack(self, unpacker: FolderUnpacker, part: FilePart, restored: set[str]) -> None:
        unpacker.write(part)
        if not part.last or unpacker.fault:
            return
        path = self._scratch
        modes = dict.fromkeys(self._plan.plugin_names.values(), 0o755)
        if self._plan.sends_executable:
            modes[self._plan.executable] = 0o755
        if self._plan.replaced_executable:
            modes[self._plan.replaced_executable] = 0o755
        if self._plan.proxy:  # Its clients refuse one that others can read.
            modes[self._plan.proxy] = 0o600
        try:
            for name, mode in modes.items():
                # The job chose the name, and the schedd may have sent another.
                os.chmod(path := os.path.join(self._scratch, *components(name)), mode)
            for name in unpacker.top_files - restored:
                path = os.path.join(self._scratch, name)
                # File times are coarse. Made older, a file differs even if the job rewrites it at once.
                status = os.stat(path)
                os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns - _BACKDATE_NS))
                self._inputs[name] = _Stamp.of(os.stat(path))
        except FILE_ERRORS as error:
            unpacker.fault = fault_of("writing to file", path, error)
        except Fault as fault:
            unpacker.fault = fault

    async def _download(self) -> None:
        try:
            downloads = self._plan.downloads(self._scratch)
        except Fault as fault:
            raise Transfer.INPUT.failed(fault.message(), here=True) from None
        # What a checkpoint has brought back is newer than what the URL has.
        if downloads := [each for each in downloads if os.path.basename(each.path) not in self._restored]:
            await self.move_urls(downloads, False)
            await self._rights.in_thread(self._note_downloads)

    def _note_downloads(self) -> None:
        """Count all that plug-ins have made as input. No link of theirs is followed."""
        with contextlib.suppress(OSError):
            for name in set(os.listdir(self._scratch)) - self._restored:
                status = os.lstat(path := os.path.join(self._scratch, name))
                if stat.S_ISREG(status.st_mode) and self._inputs.get(name) != _Stamp.of(status):
                    times = (status.st_atime_ns, status.st_mtime_ns - _BACKDATE_NS)
                    os.utime(path, ns=times, follow_symlinks=False)
                    self._inputs[name] = _Stamp.of(os.lstat(path))

    # Output

    async def _store(
        self, transfer: Transfer, sources: Callable[[], Iterator[Source]], checkpoint: int
    ) -> None:
        self._plan = Plan(self._job)  # The schedd goes by the ad as it is now, edits included.
        send = partial(self._send, transfer, sources, checkpoint)
        detector = StallDetector(self._files, self._caller)
        failures = []
        for step in (self._finish_streams, partial(retry, transfer, detector, send), self._upload):
            try:
                await step()
            except TransferFailed as failure:  # What can be saved still is.
                failures.append(failure)
        if failures:
            raise failures[0]

    def _divert(self, source: Source, folder: bool) -> bool:
        if (url := self._plan.upload_url(source.name)) and not folder:
            self._uploads[source.name] = UrlTransfer(url, source.path)
        return bool(url)

    async def _upload(self) -> None:
        uploads, self._uploads = list(self._uploads.values()), {}
        if uploads:
            self.before_sending()
            await self.move_urls(uploads, True)

    async def _finish_streams(self) -> None:
        for stream in self._streams:
            await stream.catch_up(sync=True)

    async def _send(
        self,
        transfer: Transfer,
        sources: Callable[[], Iterator[Source]],
        checkpoint: int,
        detector: StallDetector,
    ) -> None:
        limit = None if checkpoint else self._plan.output_limit
        divert = (lambda source, folder: False) if checkpoint else self._divert
        parts = pack(sources(), limit, keep_going=not checkpoint, vet=self._rights.vet, divert=divert)

        async def next_part() -> FilePart:
            with detector.at_work():
                return await self._rights.in_thread(parts.__next__)

        with contextlib.closing(parts):
            part = await next_part()
            size = files = 0
            if part.pieces or part.HasField("failure"):
                self.before_sending()

            async def messages() -> AsyncIterator[StorePart]:
                nonlocal part, size, files
                while True:
                    size += size_of(part)
                    files += sum(bool(piece.name) for piece in part.pieces)
                    yield StorePart(
                        caller=self._caller, checkpoint=checkpoint, part=part, repeat=detector.tries > 1
                    )
                    if part.last:
                        return
                    part = await next_part()

            theirs: Failure | None = None
            if part.pieces or checkpoint or self._plan.output_directory:
                reply = await self._files.store_output(messages())
                theirs = reply.failure if reply.HasField("failure") else None
        self._bytes_stored += size
        if self._fetched:
            self.moved = (files, size)
        if part.HasField("failure"):
            raise transfer.failed(part.failure, here=True)
        if theirs:
            raise transfer.failed(theirs, here=False)

    def _standard_output(self) -> Iterator[Source]:
        """The job's standard output and error, unless it has deleted them, as it may."""
        return _existing(self._plan.standard_outputs(self._scratch))

    def _failure_files(self) -> Iterator[Source]:
        yield from self._standard_output()
        yield from self._chosen(list(_existing(self._plan.failure_files(self._scratch))))

    def _output(self) -> Iterator[Source]:
        yield from self._standard_output()
        yield from self._chosen(self._plan.outputs(self._scratch))
        yield from self._chosen(list(_existing(self._plan.manifest_files(self._scratch))))

    def _checkpoint(self) -> Iterator[Source]:
        if self._plan.resumes_standard_output:
            yield from self._standard_output()
        yield from self._chosen(self._plan.checkpoint(self._scratch))

    def _chosen(self, listed: list[Source] | None) -> Iterator[Source]:
        if listed is None:
            skipped = self._plan.never_output
            yield from (
                each for each in self._top_level() if each.name not in skipped and self._changed(each)
            )
        for source in listed or ():
            if not source.name and os.path.normpath(source.path) == os.path.normpath(self._scratch):
                yield from (each for each in self._top_level() if each.name not in POOL_FILES)
            else:
                yield source

    def _top_level(self) -> list[Source]:
        try:
            return [
                Source(os.path.join(self._scratch, name), name) for name in sorted(os.listdir(self._scratch))
            ]
        except OSError as error:
            raise fault_of("reading from file", self._scratch, error) from None

    def _changed(self, source: Source) -> bool:
        try:
            status = os.stat(source.path)
        except OSError:  # A link that leads nowhere.
            return False
        return stat.S_ISREG(status.st_mode) and self._inputs.get(source.name) != _Stamp.of(status)


async def _without_plugins(transfers: Sequence[UrlTransfer], upload: bool) -> None:
    fault = Fault(f"no plug-in can be run for {without_secrets(transfers[0].url)}", errno.EPROTONOSUPPORT)
    raise (Transfer.OUTPUT if upload else Transfer.INPUT).failed(fault.message(), here=True)


def _existing(sources: list[Source]) -> Iterator[Source]:
    return (source for source in sources if os.path.lexists(source.path))
