"""The Spool service: submits that bring their files, and the way back for their output and logs."""

import asyncio
import contextlib
import itertools
import zlib
from collections.abc import AsyncIterator, Callable, Iterator
from pathlib import Path

from condorlet.classad import ClassAd
from condorlet.lang.codes import JobStatus
from condorlet.model.job_terms import OUTPUT_WAITING, RESULTS_WAITING, SHADOW_SUBMIT, is_spooled, shadow_of
from condorlet.model.transfer.disk import in_thread
from condorlet.model.transfer.faults import Fault, fault_in
from condorlet.model.transfer.packing import pack
from condorlet.model.transfer.plan import Source
from condorlet.proto.common_pb2 import Empty, JobId
from condorlet.proto.internal.files_pb2 import FilePart
from condorlet.proto.internal.spool_pb2 import (
    LogPage,
    LogPlace,
    LogRequest,
    OutputPart,
    SpooledJobs,
    SpoolPart,
)
from condorlet.proto.schedd_pb2 import SubmitPart, SubmitReply
from condorlet.runtime.clock import wall_time
from condorlet.runtime.ownership import owns
from condorlet.runtime.rpc.callers import Caller, current_caller
from condorlet.runtime.rpc.errors import Forbidden, Refused
from condorlet.schedd.files import FileService
from condorlet.schedd.files.allowance import KNOB, Arrival
from condorlet.schedd.files.deliveries import InputDelivery
from condorlet.schedd.files.service import next_message
from condorlet.schedd.job import Job, job_key, split_key
from condorlet.schedd.queue import deliveries
from condorlet.schedd.requests.admission import Submission
from condorlet.schedd.requests.intake import Intake
from condorlet.schedd.state.journal import Journal
from condorlet.schedd.state.state import State
from condorlet.schedd.state.store import Store

_ROWS_PER_READ = 200
_PAGE_BYTES = 1 << 20
_FULL = f"Your output fills your share of the spool ({KNOB}). New jobs wait until some has been fetched."


class SpoolService:
    """The Spool service. `begin` makes the submission of a caller's spooled jobs."""

    def __init__(
        self,
        journal: Journal,
        store: Store,
        intake: Intake,
        files: FileService,
        begin: Callable[[Caller], Submission],
    ) -> None:
        self._journal = journal
        self._store = store
        self._intake = intake
        self._files = files
        self._begin = begin
        self._serial = itertools.count(1)
        # Held from when a submit's input is put in place until the submit is committed or undone.
        self._concluding = asyncio.Lock()

    async def submit(self, request: AsyncIterator[SpoolPart], /) -> SubmitReply:
        submission = self._begin(current_caller())
        delivery = InputDelivery(self._files.spool, f"submit.{next(self._serial)}")
        try:
            async with contextlib.AsyncExitStack() as afterwards:
                afterwards.push_async_callback(in_thread, delivery.discard)
                await self._intake.submit(submission, self._parts(request, submission, delivery, afterwards))
        except Fault as fault:
            raise Refused(f"Failed to spool job files: {fault}. Nothing was queued.") from None
        if self._files.spooled.allowance.is_full(submission.caller.name):
            submission.warnings[_FULL] = None
        return SubmitReply(warnings=submission.warnings)

    async def fetch(self, request: SpooledJobs, /) -> AsyncIterator[OutputPart]:
        jobs = self._own_jobs(current_caller(), request, self._journal.state)
        folders = {job: self._files.spool.output_folder(split_key(job.key)) for job in jobs}
        finished = set(filter(_has_finished, jobs))
        written: dict[Job, float] = {}
        if request.oldest_first:
            written = await in_thread(lambda: {job: _last_written(each) for job, each in folders.items()})
            jobs.sort(key=written.__getitem__)
        for job in jobs:
            head = OutputPart(job=job.id, finished=job in finished, submitted=job.ad.integer("QDate"))
            head.submit, head.written = job.ad.string(SHADOW_SUBMIT), written.get(job, 0.0)
            with contextlib.closing(pack(_contents(folders[job]), None, keep_going=True)) as parts:
                part = FilePart()
                while not part.last:
                    part = await in_thread(parts.__next__)
                    message = OutputPart(files=part, now=wall_time())
                    message.MergeFrom(head)
                    yield message

    async def fetched(self, request: SpooledJobs, /) -> Empty:
        caller = current_caller()

        def note(state: State, now: float) -> list[Job]:
            jobs = list(filter(_has_finished, self._own_jobs(caller, request, state)))
            for job in jobs:
                if shadow_of(job.ad):
                    deliveries.delivered(state.queue, job, now)
                else:
                    state.queue.set_attributes(job, {"StageOutStart": int(now), "StageOutFinish": int(now)})
            return jobs

        for job in await self._journal.change(note):
            self._files.spooled.allowance.release_output(split_key(job.key))
        return Empty()

    async def read_logs(self, request: LogRequest, /) -> AsyncIterator[LogPage]:
        caller = current_caller()
        for place in request.logs:
            queued = self._journal.state.queue.clusters.get(place.cluster)
            ad = queued.ad if queued else self._store.cluster_ad(place.cluster)
            if ad is not None:
                _check_owner(caller, ad, f"cluster {place.cluster}")
            if ad is None or not is_spooled(ad) or not self._has_log(place):
                yield LogPage(place=place, gone=True)
                continue
            if place.HasField("checksum") and place.checksum != self._checksum_at(place):
                yield LogPage(place=place, rewound=True)
                continue
            for page in self._log_pages(place):
                yield page
                await asyncio.sleep(0)

    # A submit

    async def _parts(
        self,
        request: AsyncIterator[SpoolPart],
        submission: Submission,
        delivery: InputDelivery,
        afterwards: contextlib.AsyncExitStack,
    ) -> AsyncIterator[SubmitPart]:
        """The jobs, for the intake. It is given the last part only once the files are on disk."""
        messages, arrival = aiter(request), None
        while not (message := await next_message(messages)).jobs.last:
            if message.HasField("shadow") and not submission.clusters:
                submission.shadow = message.shadow
            if message.HasField("jobs"):
                yield message.jobs
            elif not submission.clusters:
                raise Refused("A submit's jobs must come before their files. Nothing was queued.")
            elif not self._is_repeat(submission):
                if arrival is None:
                    owner = next(iter(submission.clusters.values())).ad.string("Owner")
                    arrival = Arrival(self._files.spooled.allowance, owner)
                    afterwards.callback(arrival.end)
                await _receive(message.files, arrival, delivery)
        message.jobs.last = False
        yield message.jobs
        await in_thread(delivery.sync)
        if delivery.fault:
            raise delivery.fault
        await afterwards.enter_async_context(self._concluding)
        if not self._is_repeat(submission):
            await self._adopt(submission, delivery, afterwards)
        yield SubmitPart(cluster=message.jobs.cluster, last=True)

    def _is_repeat(self, submission: Submission) -> bool:
        queued = self._journal.state.queue.clusters
        return any(id in queued or not self._store.is_reserved(id) for id in submission.clusters)

    async def _adopt(
        self, submission: Submission, delivery: InputDelivery, afterwards: contextlib.AsyncExitStack
    ) -> None:
        for cluster in submission.clusters.values():
            if cluster.jobs or cluster.waiting:
                afterwards.push_async_callback(self._disown_unless_queued, cluster.id)
                await self._files.spooled.adopt(cluster, delivery.folder_of(cluster.id))

    async def _disown_unless_queued(self, id: int) -> None:
        if id not in self._journal.state.queue.clusters and self._store.is_reserved(id):
            await self._files.spooled.disown(id)

    # The way back

    def _own_jobs(self, caller: Caller, request: SpooledJobs, state: State) -> list[Job]:
        found = (state.queue.jobs.get(_key(id)) for id in request.jobs)
        jobs = [job for job in found if job is not None]
        for job in jobs:
            _check_owner(caller, job.ad, f"job {job}")
            if not is_spooled(job.ad):
                raise Refused(f"Job {job} was not spooled, so its output goes straight to its places.")
        return jobs

    def _has_log(self, place: LogPlace) -> bool:
        """Whether the cluster has that log.

        In a new or restored pool, its number may be that of other jobs.
        """
        return bool(self._store.spooled_log(place.cluster, place.log, 0, 1))

    def _checksum_at(self, place: LogPlace) -> int | None:
        rows = self._store.spooled_log(place.cluster, place.log, place.position - 1, 1)
        return zlib.crc32(rows[0][1]) if rows and rows[0][0] == place.position else None

    def _log_pages(self, place: LogPlace) -> Iterator[LogPage]:
        position = place.position
        while rows := self._store.spooled_log(place.cluster, place.log, position, _ROWS_PER_READ):
            texts, size = [], 0
            for position, text in rows:  # noqa: B007  (the last one read is where to go on)
                texts.append(text)
                if (size := size + len(text)) > _PAGE_BYTES:
                    break
            reached = LogPlace(cluster=place.cluster, log=place.log, position=position)
            reached.checksum = zlib.crc32(texts[-1])
            yield LogPage(place=reached, text=b"".join(texts))


def _has_finished(job: Job) -> bool:
    """Whether the job will have no more output than it has."""
    is_removed = job.status == JobStatus.REMOVED and job.attempt is None and OUTPUT_WAITING in job.ad
    return job.status == JobStatus.COMPLETED or RESULTS_WAITING in job.ad or is_removed


def _last_written(folder: Path) -> float:
    with contextlib.suppress(OSError):
        return max(path.stat().st_mtime for path in (folder, *folder.iterdir()))
    return wall_time()


def _contents(folder: Path) -> Iterator[Source]:
    if folder.exists():
        yield Source(str(folder), "")


def _key(id: JobId) -> int:
    return job_key(id.cluster, id.proc)


def _check_owner(caller: Caller, ad: ClassAd, what: str) -> None:
    if not owns(caller, ad):
        raise Forbidden(f"Permission denied to read the files of {what}")


async def _receive(part: FilePart, arrival: Arrival, delivery: InputDelivery) -> None:
    if part.HasField("failure"):
        raise fault_in(part.failure)
    arrival.admit(part)
    await in_thread(delivery.write, part)
    if delivery.fault:
        raise delivery.fault
