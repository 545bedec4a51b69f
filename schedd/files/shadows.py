"""The Shadows service, which proto/internal/spool.proto describes."""

import asyncio
import contextlib
import functools
import itertools
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator

from condorlet.classad import ClassAd
from condorlet.lang.codes import JobStatus, Reason
from condorlet.model.causes import printable
from condorlet.model.job_terms import (
    OUTPUT_WAITING,
    SHADOW_NODE,
    SHADOW_SUBMIT,
    runs_beside_schedd,
    shadow_name,
    shadow_of,
)
from condorlet.model.owner_accounts import uses_sandbox
from condorlet.model.transfer.disk import in_thread
from condorlet.model.transfer.faults import Fault
from condorlet.model.transfer.match_time import recorded_paths
from condorlet.model.transfer.plan import Plan
from condorlet.proto.claims_pb2 import SyncReply, SyncRequest
from condorlet.proto.common_pb2 import Cause, Empty
from condorlet.proto.internal.spool_pb2 import (
    OutboxItem,
    OutboxName,
    OutboxSummary,
    PollReply,
    PollRequest,
    ShadowSubmit,
    ShadowSync,
    Stream,
    StreamRequest,
    StreamText,
)
from condorlet.proto.schedd_pb2 import JobEvent
from condorlet.proto.text import from_field
from condorlet.runtime.clock import wall_time
from condorlet.runtime.daemon.context import Context
from condorlet.runtime.rpc.callers import Caller, current_caller
from condorlet.runtime.rpc.errors import Forbidden, Refused
from condorlet.schedd.claims import node_reports
from condorlet.schedd.effects import Effects
from condorlet.schedd.files.service import FileService
from condorlet.schedd.job import Cluster, Job, job_key, split_key
from condorlet.schedd.queue import deliveries
from condorlet.schedd.requests.permissions import check_shadow_id, is_administrator
from condorlet.schedd.state.journal import Journal
from condorlet.schedd.state.state import State
from condorlet.schedd.state.store import Store

_LONGEST_CALL, _LONGEST_IDLE_CALL = 15.0, 3.0
_ITEMS_PER_REPLY = 200
_REPLY_BYTES = 1 << 20
_DISCARDS_PER_COMMIT = 2000
_MAILBOX_SECONDS = 3600
"""How long a mailbox is kept with no use, unless one of its jobs streams."""

Sync = Callable[[SyncRequest, Caller, ClassAd], Awaitable[SyncReply]]


class _Mailbox:
    """What the schedd holds in memory for one shadow. All mailboxes share `numbers`, so none repeats."""

    def __init__(self, numbers: Iterator[int]) -> None:
        self._numbers = numbers
        self.news = self.orders = next(numbers)
        self.used = 0.0
        self.streams: dict[int, list[Stream]] = {}
        """By attempt, the streamed files that hold its text."""
        self.stirred = asyncio.Event()

    def stir(self) -> None:
        self.news = next(self._numbers)
        self.stirred.set()
        self.stirred = asyncio.Event()


class ShadowService:
    """The Shadows service. `sync` serves a vetted Schedd.Sync, given the ad of the calling machine."""

    def __init__(
        self, context: Context, journal: Journal, store: Store, files: FileService, sync: Sync
    ) -> None:
        self._context = context
        self._journal = journal
        self._outbox = store.outbox
        self._files = files
        self._sync = sync
        self._boxes: dict[str, _Mailbox] = {}
        self._numbers = itertools.count(context.nonce)
        self._is_open = True
        files.on_stream = self._note_stream
        for node in journal.state.dispatcher.nodes.values():
            for claim, job, attempt in node.attempts():
                # A job that runs in place writes those files itself, and a copy would empty them.
                if attempt.executing and shadow_of(job.ad) and uses_sandbox(job.ad, claim.slot or ClassAd()):
                    self._note_stream(attempt.id)

    def close(self) -> None:
        """Answer the calls that are waiting."""
        self._is_open = False
        for box in self._boxes.values():
            box.stir()

    async def poll(self, request: PollRequest, /) -> PollReply:
        shadow = _name(current_caller(), request.shadow)
        if request.receipts or request.unlogged:
            for item in await self._journal.change(functools.partial(self._take, shadow, request)):
                await self._files.spooled.delivered(item, lambda key: self._journal.state.queue.jobs.get(key))
        reply = self._reply(shadow, request)
        if not reply.items and reply.news == request.news and self._is_open:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_LONGEST_CALL if reply.has_jobs else _LONGEST_IDLE_CALL):
                    await self._box(shadow).stirred.wait()
            reply = self._reply(shadow, request)
        return reply

    async def submit_events(self, request: ShadowSubmit, /) -> AsyncIterator[OutboxItem]:
        items = self._outbox.items(_name(current_caller(), request.shadow))
        for item in [each for each in items if each.submit == request.submit and not each.attempt]:
            yield item

    async def read_stream(self, request: StreamRequest, /) -> StreamText:
        box = self._boxes.get(_name(current_caller(), request.shadow))
        streams = box.streams.get(request.attempt, []) if box else []
        if not (found := [each for each in streams if each.name == request.name]):
            return StreamText()
        key = job_key(found[0].job.cluster, found[0].job.proc)
        data = await in_thread(_read, self._stream_file(key, request.name), max(request.offset, 0))
        is_live = request.attempt in self._journal.state.dispatcher.running
        return StreamText(data=data if is_live else b"")

    async def sync(self, request: ShadowSync, /) -> SyncReply:
        caller, inner = current_caller(), request.request
        inner.node, inner.address = _name(caller, request.shadow), self._context.address
        node_reports.vet_contents(inner)
        return await self._sync(inner, caller, ClassAd({"Arch": request.arch, "OpSys": request.opsys}))

    async def outboxes(self, request: Empty, /) -> AsyncIterator[OutboxSummary]:
        caller = current_caller()
        for shadow in self._outbox.shadows():
            id, _, owner = shadow.removeprefix(SHADOW_NODE).partition(":")
            if owner == caller.name or is_administrator(caller):
                yield self._survey(OutboxName(owner=owner, shadow=id))[0]

    async def discard(self, request: OutboxName, /) -> OutboxSummary:
        if not (request.owner and request.shadow):
            raise Refused("An outbox is named by its owner and its shadow's id.")
        if request.owner != (caller := current_caller()).name and not is_administrator(caller):
            raise Forbidden("Permission denied: only its owner or an administrator may empty an outbox.")
        summary, positions = self._survey(request)

        def delete(start: int, state: State, now: float) -> None:
            state.transaction.effects.changes.delivered += positions[start : start + _DISCARDS_PER_COMMIT]

        for start in range(0, len(positions), _DISCARDS_PER_COMMIT):
            await self._journal.change(functools.partial(delete, start))
        return summary

    def after_commit(self, effects: Effects) -> None:
        if not self._boxes:
            return
        changes = effects.changes
        concerned = {row.shadow for row in (*changes.outputs.values(), *changes.shadow_logs)}
        concerned.update(shadow_of(job.ad) for job in changes.left)
        concerned.update(shadow_of(changes.jobs[k].ad) for k in changes.offered_again if k in changes.jobs)
        for shadow in concerned.intersection(self._boxes):
            self._boxes[shadow].stir()
        self.wake(effects.wake_nodes)
        if effects.wake_own_startd:
            self.wake(self._journal.state.queue.idle.local.nodes())

    def wake(self, nodes: Iterable[str]) -> None:
        """Have the startds of those nodes that are shadows call Sync."""
        for box in filter(None, map(self._boxes.get, nodes)):
            box.stir()
            box.orders = box.news

    def _box(self, shadow: str) -> _Mailbox:
        now = self._context.clock.now()
        if shadow not in self._boxes:
            running = self._journal.state.dispatcher.running
            self._boxes = {
                name: box
                for name, box in self._boxes.items()
                if now - box.used < _MAILBOX_SECONDS or any(attempt in running for attempt in box.streams)
            }
            self._boxes[shadow] = _Mailbox(self._numbers)
        self._boxes[shadow].used = now
        return self._boxes[shadow]

    def _survey(self, name: OutboxName) -> tuple[OutboxSummary, list[int]]:
        """What an outbox holds, and the positions of the items on which no job's output depends."""
        jobs, items = (
            self._journal.state.queue.jobs,
            self._outbox.listing(shadow_name(name.owner, name.shadow)),
        )
        keys = {item.job for item in items}
        waiting = {key for key in keys if key is not None and key in jobs and OUTPUT_WAITING in jobs[key].ad}
        entries = [item.position for item in items if item.job not in waiting]
        summary = OutboxSummary(name=name, entries=len(entries), jobs=len(waiting))
        summary.bytes = sum(item.size for item in items)
        summary.oldest = min((item.written for item in items), default=0)
        return summary, entries

    def _reply(self, shadow: str, request: PollRequest) -> PollReply:
        box, state, size = self._box(shadow), self._journal.state, 0
        reply = PollReply(news=box.news, orders=box.orders)
        reply.has_local_jobs = shadow in state.queue.idle.local.nodes() or bool(
            (node := state.dispatcher.nodes.get(shadow)) and node.claims
        )
        for item in self._outbox.items(shadow):
            reply.items.append(item)
            if (size := size + item.ByteSize()) > _REPLY_BYTES or len(reply.items) == _ITEMS_PER_REPLY:
                break
        else:
            box.streams = {id: each for id, each in box.streams.items() if id in state.dispatcher.running}
            reply.streams.extend(itertools.chain.from_iterable(box.streams.values()))
        clusters = reversed(state.queue.clusters.values())
        reply.has_jobs = bool(reply.items) or any(
            _is_active(c) for c in clusters if shadow_of(c.ad) == shadow
        )
        if request.wants_queued and not reply.items:
            own = (cluster.ad for cluster in state.queue.clusters.values() if shadow_of(cluster.ad) == shadow)
            reply.queued.SetInParent()
            reply.queued.ids.extend({ad.string(SHADOW_SUBMIT) for ad in own})
        reply.now = wall_time()
        return reply

    def _stream_file(self, key: int, name: str) -> str:
        return str(self._files.spool.output_folder(split_key(key)) / name)

    def _note_stream(self, attempt: int) -> None:
        if not (
            (job := self._journal.state.dispatcher.running.get(attempt)) and (shadow := shadow_of(job.ad))
        ):
            return
        box, submit = self._box(shadow), job.cluster.ad.string(SHADOW_SUBMIT)
        if attempt not in box.streams:
            box.streams[attempt] = [
                Stream(submit=submit, job=job.id, attempt=attempt, name=name, matched=recorded_paths(job.ad))
                for name in _streams(job)
            ]
        for stream in box.streams[attempt]:
            with contextlib.suppress(OSError):
                stream.size = os.stat(self._stream_file(job.key, stream.name)).st_size
        box.stir()

    def _take(self, shadow: str, request: PollRequest, state: State, now: float) -> list[OutboxItem]:
        """Take in the receipts. Returns the items whose output has arrived."""
        queue, changes, arrived = state.queue, state.transaction.effects.changes, []
        for receipt in request.receipts:
            if (item := self._outbox.item(shadow, receipt)) is None:
                continue
            job = queue.jobs.get(job_key(item.job.cluster, item.job.proc))
            # If a later attempt has ended since, its item stands for this one's output too.
            if job is None or not item.attempt or job.ad.get(OUTPUT_WAITING) != item.attempt:
                changes.delivered.append(item.position)
            elif receipt.HasField("failure"):
                changes.undelivered.append(item.position)
                detail = printable(from_field(receipt.failure.detail), 2000)
                deliveries.failed(queue, job, detail, receipt.failure.subcode, now)
            else:
                changes.delivered.append(item.position)
                deliveries.delivered(queue, job, now)
                arrived.append(item)
        for id, cause in request.unlogged.items():
            if (cluster := queue.clusters.get(id)) and shadow_of(cluster.ad) == shadow:
                for job in [job for job in cluster.jobs.values() if job.status == JobStatus.IDLE]:
                    event = JobEvent(kind=JobEvent.HELD, time=now, reason=printable(from_field(cause), 2000))
                    event.MergeFrom(JobEvent(code=Reason.UnableToInitUserLog, cause=Cause(daemon="shadow")))
                    queue.record(job, event)
        return arrived


def _name(caller: Caller, id: str) -> str:
    check_shadow_id(caller, id)
    return shadow_name(caller.name, id)


def _is_active(cluster: Cluster) -> bool:
    """Whether anything more can come of the cluster. Jobs that only leave_in_queue keeps do not count."""
    over = cluster.statuses[JobStatus.COMPLETED] + cluster.statuses[JobStatus.REMOVED]
    return over < len(cluster.jobs) + len(cluster.waiting) or any(
        job.attempt for job in cluster.jobs.values()
    )


def _streams(job: Job) -> list[str]:
    with contextlib.suppress(Fault):
        return [] if runs_beside_schedd(job.ad) else Plan(job.ad).streams
    return []


def _read(path: str, offset: int) -> bytes:
    with contextlib.suppress(OSError, OverflowError), open(path, "rb") as file:
        return os.pread(file.fileno(), _REPLY_BYTES, offset)
    return b""
