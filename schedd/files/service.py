"""The Files service: serves live attempts only, and keeps disk work off the event loop."""

import asyncio
import contextlib
import errno
import itertools
import os
import stat
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar
from weakref import WeakValueDictionary

from condorlet.classad import ClassAd
from condorlet.lang.codes import Reason
from condorlet.model.job_terms import is_spooled
from condorlet.model.query import id_of
from condorlet.model.transfer.delivery import Trust
from condorlet.model.transfer.disk import in_thread
from condorlet.model.transfer.faults import FILE_ERRORS, Fault, fault_of, os_error
from condorlet.model.transfer.packing import pack
from condorlet.model.transfer.plan import Source
from condorlet.proto.internal.files_pb2 import (
    Caller,
    FilePart,
    ProgressReply,
    StorePart,
    StoreReply,
    StreamChunk,
    StreamReply,
)
from condorlet.runtime.rpc.callers import Level, current_caller
from condorlet.runtime.rpc.errors import Refused, Unavailable
from condorlet.schedd.claims.node_reports import check_speaks_for
from condorlet.schedd.files.activity import Activity, Call
from condorlet.schedd.files.allowance import Arrival
from condorlet.schedd.files.deliveries import CheckpointDelivery, OutputDelivery, SpooledOutputDelivery
from condorlet.schedd.files.directory_limit import DirectoryLimit
from condorlet.schedd.files.places import Places, SpooledPlaces, places_of
from condorlet.schedd.files.spool import JobKey, Spool
from condorlet.schedd.files.spooled import SpooledClusters
from condorlet.schedd.files.streams import start_streams, write_stream

T = TypeVar("T")

SILENCE = 300.0
"""Seconds after which a sender that has gone quiet is given up, and its temporary files removed."""
_RESERVED_BYTES = 256 << 20
"""What output beyond its owner's share must leave free on the spool's disk."""


class FileService:
    """The Files service. For a live attempt, `job_of` gives the job's whole ad and `node_of` its node."""

    def __init__(
        self,
        spool: Path,
        job_of: Callable[[int], ClassAd | None],
        node_of: Callable[[int], str] = lambda attempt: "",
    ) -> None:
        self.spool = Spool(spool)
        self.spooled = SpooledClusters(self.spool, self._lock)
        self.allowed_folders: list[str] = []
        """LIMIT_DIRECTORY_ACCESS."""
        self.on_stream: Callable[[int], object] = lambda attempt: None
        """Called when an attempt's streamed files have changed."""
        self._job_of = job_of
        self._node_of = node_of
        self._activity = Activity()
        self._serial = itertools.count(1)
        self._checkpointed: dict[JobKey, tuple[int, int]] = {}
        """The jobs that may have a checkpoint, with the attempt and number of the latest."""
        self._stream_starts: dict[JobKey, tuple[int, dict[str, int]]] = {}
        # Held while a job's files change, so that one attempt's last write cannot pass the next one's first.
        self._locks: WeakValueDictionary[JobKey, asyncio.Lock] = WeakValueDictionary()
        self._dropping: set[asyncio.Task[None]] = set()

    def recover(self, in_queue: Callable[[int, int], bool]) -> None:
        """At start: drop unfinished transfers, and the checkpoints of jobs that are gone."""
        self.spool.check_version()
        self.spool.sweep()
        for key in self.spool.jobs():
            if in_queue(*key):
                self._checkpointed[key] = (0, 0)
            else:
                self.spool.drop(key)

    def forget(self, cluster: int, proc: int) -> None:
        """The job has left the queue. Its checkpoint is deleted in the background."""
        key = (cluster, proc)
        self._stream_starts.pop(key, None)
        if self._checkpointed.pop(key, None) is not None:
            task = asyncio.create_task(self._drop(key))
            self._dropping.add(task)
            task.add_done_callback(self._dropping.discard)

    async def fetch_input(self, request: Caller, /) -> AsyncIterator[FilePart]:
        job, plan = self._admit(request)
        with self._activity.call(request.attempt) as call:
            async with contextlib.aclosing(self._input(request, job, plan)) as parts:
                async for part in parts:
                    with call.waiting():
                        yield part

    async def store_output(self, request: AsyncIterator[StorePart], /) -> StoreReply:
        messages = aiter(request)
        message = await next_message(messages)
        job, plan = self._admit(message.caller)
        with self._activity.call(message.caller.attempt) as call:
            return await self._store(message, messages, job, plan, call)

    async def write_stream(self, request: StreamChunk, /) -> StreamReply:
        job, plan = self._admit(request.caller)
        with self._activity.call(request.caller.attempt):
            return await self._write_stream(request, job, plan)

    async def progress(self, request: Caller, /) -> ProgressReply:
        self._live(request.attempt)
        check_speaks_for(current_caller(), self._node_of(request.attempt))
        return ProgressReply(idle_seconds=self._activity.idle_seconds(request.attempt))

    async def _input(self, request: Caller, job: ClassAd, plan: Places) -> AsyncGenerator[FilePart, None]:
        try:
            listed, limit = plan.inputs(), plan.input_limit
            checkpoint, starts = await self._begin(request.attempt, job, plan)
        except Fault as fault:
            yield FilePart(last=True, failure=fault.message())
            return
        allowed = self._limit(plan).allowing(str(checkpoint)) if checkpoint else self._limit(plan)
        # Once one file has failed, the others are of use only if they may come back.
        sources, keep_going = _inputs(plan.iwd, listed, checkpoint), "FailureFiles" in job
        with contextlib.closing(pack(sources, limit, keep_going=keep_going, vet=allowed.check_open)) as parts:
            while not (part := await in_thread(parts.__next__)).last:
                yield part
                self._live(request.attempt)
        part.stream_starts.update(starts)
        yield part

    async def _store(
        self, message: StorePart, messages: AsyncIterator[StorePart], job: ClassAd, plan: Places, call: Call
    ) -> StoreReply:
        attempt, checkpoint = message.caller.attempt, message.checkpoint
        terms = Trust(follows_links=current_caller().has(Level.DAEMON), may_be_repeat=message.repeat)
        key, token = id_of(job), f"{attempt}.{next(self._serial)}"
        delivery = (
            CheckpointDelivery(self.spool, token, key) if checkpoint else self._output(token, plan, terms)
        )
        arrival = Arrival(self.spooled.allowance, job.string("Owner")) if is_spooled(job) else None
        size = 0
        try:
            while True:
                if arrival and checkpoint:
                    arrival.admit(message.part)
                elif arrival:
                    self._require_room(job, size := size + message.part.ByteSize())
                await in_thread(delivery.write, message.part)
                if message.part.last:
                    break
                with call.waiting():
                    message = await next_message(messages)
                self._live(attempt)
            async with self._lock(key):
                self._live(attempt)
                overtaken = checkpoint and not self._note_checkpoint(key, attempt, checkpoint)
                await in_thread(delivery.discard if overtaken else delivery.commit)
                await self._recount(job, attempt)
        except (Exception, asyncio.CancelledError) as error:
            await in_thread(delivery.discard)
            if isinstance(error, Fault):
                return StoreReply(failure=error.message())
            raise
        finally:
            if arrival:
                arrival.end()
        return StoreReply(failure=delivery.fault.message() if delivery.fault else None)

    async def _write_stream(self, request: StreamChunk, job: ClassAd, plan: Places) -> StreamReply:
        async with self._lock(id_of(job)):
            self._live(request.caller.attempt)
            if request.name not in plan.streams:
                raise Refused(f"the job does not stream {request.name!r}")
            try:
                if is_spooled(job):
                    self._require_room(job, len(request.data))
                reply = await in_thread(write_stream, plan, self._limit(plan), request)
            except Fault as fault:
                reply = StreamReply(failure=fault.message())
            await self._recount(job, request.caller.attempt)
            self.on_stream(request.caller.attempt)
            return reply

    def _require_room(self, job: ClassAd, size: int) -> None:
        """Have the node keep output, and offer it again, while it would fill the queue's disk."""
        if (
            self.spooled.allowance.is_full(job.string("Owner"), size)
            and self.spool.free_bytes() < _RESERVED_BYTES
        ):
            raise Unavailable("the spool's disk is nearly full, and so is the owner's share of it")

    def _admit(self, request: Caller) -> tuple[ClassAd, Places]:
        """The job of a live attempt of the calling node, and where its files are."""
        caller, job = current_caller(), self._live(request.attempt)
        check_speaks_for(caller, self._node_of(request.attempt))
        return job, places_of(job, request.filled_in, self.spool, trusted=caller.has(Level.DAEMON))

    def _output(self, token: str, plan: Places, terms: Trust) -> OutputDelivery | SpooledOutputDelivery:
        if isinstance(plan, SpooledPlaces):
            return SpooledOutputDelivery(self.spool, token, plan)
        return OutputDelivery(self.spool, token, plan, terms, self._limit(plan))

    def _limit(self, plan: Places) -> DirectoryLimit:
        """The site's limit, or else the job's own. A spooled job's files never leave the spool."""
        if isinstance(plan, SpooledPlaces):
            return DirectoryLimit()
        own = [folder for each in plan.directory_limit.split(",") if (folder := each.strip())]
        return DirectoryLimit(self.allowed_folders or own)

    async def _recount(self, job: ClassAd, attempt: int) -> None:
        if is_spooled(job):
            await self.spooled.recount(id_of(job), job.string("Owner"), attempt)

    async def _begin(self, attempt: int, job: ClassAd, plan: Places) -> tuple[Path | None, dict[str, int]]:
        """Find the job's checkpoint, and get its streamed files ready."""
        key = id_of(job)
        if key not in self._checkpointed and not plan.streams:
            return None, {}
        async with self._lock(key):
            self._live(attempt)
            try:
                checkpoint = await in_thread(self.spool.checkpoint, key)
            except OSError as error:
                raise fault_of("reading the checkpoint in", str(error.filename), error) from None
            # Once for each attempt: a late repeat of the call must not erase what has been streamed since.
            begun, starts = self._stream_starts.get(key, (None, {}))
            if begun != attempt:
                resuming = checkpoint is not None and plan.resumes_standard_output
                starts = await in_thread(start_streams, plan, self._limit(plan), resuming)
                await self._recount(job, attempt)
                self._live(attempt)
                self._stream_starts[key] = (attempt, starts)
                self.on_stream(attempt)
            return checkpoint, starts

    def _note_checkpoint(self, key: JobKey, attempt: int, number: int) -> bool:
        """Record a checkpoint. Returns False for a late repeat of one that has since been replaced."""
        latest_attempt, latest_number = self._checkpointed.get(key, (0, 0))
        if attempt == latest_attempt and number < latest_number:
            return False
        self._checkpointed[key] = (attempt, number)
        return True

    async def _drop(self, key: JobKey) -> None:
        async with self._lock(key):
            await in_thread(self.spool.drop, key)

    def _live(self, attempt: int) -> ClassAd:
        if (job := self._job_of(attempt)) is None:
            raise Refused(f"attempt {attempt} is over")
        return job

    def _lock(self, key: JobKey) -> asyncio.Lock:
        return self._locks.setdefault(key, asyncio.Lock())


async def next_message(messages: AsyncIterator[T]) -> T:
    try:
        async with asyncio.timeout(SILENCE):
            return await anext(messages)
    except (StopAsyncIteration, TimeoutError):
        raise Unavailable("the transfer was cut off before its last part") from None


def _inputs(iwd: str, listed: Iterable[Source], checkpoint: Path | None) -> Iterator[Source]:
    try:
        if not stat.S_ISDIR(os.stat(iwd).st_mode):
            raise os_error(errno.ENOTDIR)
    except FILE_ERRORS as error:
        raise fault_of("Cannot access initial working directory", iwd, error, Reason.IwdError) from None
    yield from listed
    if checkpoint:
        yield Source(f"{checkpoint}/", "", counted=False, restored=True)
