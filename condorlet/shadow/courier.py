"""Delivers the items of the schedd's outbox, so that no crash on either side loses or repeats one.

Files are put in place first, which can be repeated. One commit then marks the items as done and stores their
log text, which is appended next. Only after that does the schedd get the receipts.
"""

import contextlib
import errno
import functools
import glob
import logging
import math
import os
import time
from collections import defaultdict
from collections.abc import Collection, Sequence

from condorlet.client.shadow_folder import ShadowFolder
from condorlet.client.spooling import shadowed
from condorlet.client.spooling.late_delivery import HeadClock, LateDelivery, plan_of
from condorlet.client.spooling.records import Log, Records
from condorlet.lang.text import as_bytes
from condorlet.model.causes import printable
from condorlet.model.job_terms import is_of_local_universe
from condorlet.model.transfer.faults import Fault
from condorlet.model.transfer.plan import Plan
from condorlet.proto import services
from condorlet.proto.internal.spool_pb2 import OutboxItem, PollRequest, Receipt, SpooledJobs
from condorlet.runtime.clock import wall_time
from condorlet.runtime.rpc.errors import Unavailable
from condorlet.schedd.userlog import log_text
from condorlet.schedd.userlog.writer import Pending, UserLogs
from condorlet.shadow.lost_jobs import missing_ends
from condorlet.shadow.streams import Streams
from condorlet.trees import remove_tree

log = logging.getLogger(__name__)

_Key = tuple[int, int]
_Remarks = dict[tuple[int, int], list[str]]
"""By an item's nonce and position, what was not put where the submit file says."""
_MOST_REMARKS, _LONGEST_REMARK = 10, 1000


class Courier:
    def __init__(
        self,
        folder: ShadowFolder,
        records: Records,
        spool: services.BlockingSpool,
        clock: HeadClock,
        streams: Streams,
    ) -> None:
        self._folder = folder
        self._records = records
        self._spool = spool
        self._clock = clock
        self._streams = streams
        self._logs = UserLogs({path: Pending(*entry) for path, entry in records.unlogged().items()})
        self._prefix = f".condorlet-{records.shadow}-"
        self._folders = folder.path / "unfinished.folders"
        """Lists the folders in which arriving output has temporary files."""
        self._sweep()

    def has_unlogged(self) -> bool:
        return self._logs.next_attention(0) < math.inf

    def deliver(self, items: Sequence[OutboxItem]) -> PollRequest:
        """Deal with the items. Returns what to tell the schedd."""
        known = [self._records.receipt(item) for item in items]
        new = [item for item, receipt in zip(items, known, strict=True) if receipt is None]
        for item in new:
            if item.edit:
                self._records.edit(item.edit, [item.edited])
        faults, remarks = self._put_output_in_place([item for item in new if item.attempt])
        done = []
        for item in new:
            failure = fault.message() if item.attempt and (fault := faults.get(_key(item))) else None
            done.append((item, Receipt(nonce=item.nonce, position=item.position, failure=failure)))
        request = PollRequest(receipts=[*filter(None, known), *(receipt for _, receipt in done)])
        if done or self.has_unlogged():
            request.unlogged.update(self._append(done, remarks))
        return request

    def end_logs(self, gone: Collection[str], queued: Collection[str]) -> None:
        """End the jobs that the logs of the `gone` submits leave open. The outbox must be empty."""
        if not gone:
            return
        # A head that was started from a copy gives a lost cluster's number to another.
        in_use = {cluster for id in queued for cluster in self._records.logged(id).clusters}
        logged = {id: self._records.logged(id) for id in gone}
        lost = {id: each for id, each in logged.items() if each.clusters.isdisjoint(in_use)}
        ends = missing_ends(lost, wall_time())
        with self._folder.turn():
            self._records.note_left(gone, self._logs.prepare(ends))
            self._logs.append(time.monotonic())
        self._records.commit((), self._logs.prepare({}))

    def _put_output_in_place(self, items: list[OutboxItem]) -> tuple[dict[_Key, Fault], _Remarks]:
        """Returns the faults and the remarks. A job's files come once, in the place of its latest item."""
        faults: dict[_Key, Fault] = {}
        remarks: _Remarks = {}
        wanted: dict[_Key, tuple[OutboxItem, Plan]] = {}
        previous_ends: dict[_Key, float] = {}
        for item in items:
            previous = wanted.pop(key := _key(item), None)
            previous_ends[key] = (
                previous[0].written if previous else self._records.attempt_ended(item.submit, *key)
            )
            if (paths := self._records.job(item.submit, *key)) is None:
                faults[key] = Fault("this machine has no record of the job's submit", errno.EPERM)
            elif not is_of_local_universe(paths):
                wanted[key] = item, plan_of(paths, item.matched, is_shared=True)
        jobs = SpooledJobs(jobs=[item.job for item, _ in wanted.values()])
        for first in (parts := self._spool.fetch(jobs) if wanted else iter(())):
            key = first.job.cluster, first.job.proc
            if key not in wanted or first.submit != wanted[key][0].submit:
                raise Unavailable("The schedd sent the files of another job, as it may after a restore.")
            item, plan = wanted.pop(key)
            delivery = self._delivery(key, plan, item.written, previous_ends[key])
            if fault := delivery.receive(first, parts):
                faults[key] = fault
            remarks[item.nonce, item.position] = delivery.remarks()
            for remark in (*([str(fault)] if fault else ()), *delivery.remarks()):
                log.warning("Job %d.%d: %s", *key, remark)
        self._folders.unlink(missing_ok=True)
        return faults, remarks

    def _delivery(self, job: _Key, plan: Plan, end: float, previous_end: float) -> LateDelivery:
        """The spool may still have files of the job's earlier attempts. They must not pass for new ones."""
        return LateDelivery(
            plan,
            self._clock.ours(end),
            self._prefix,
            is_shared=True,
            on_folder=self._note_folder,
            earlier=lambda modified: self._clock.ours(modified) if 0 < modified <= previous_end else None,
            is_copy=functools.partial(self._streams.is_copy, job),
        )

    def _append(self, done: list[tuple[OutboxItem, Receipt]], remarks: _Remarks) -> dict[int, str]:
        """Commit the receipts, and append the items' events. Returns the clusters whose logs have failed."""
        events: defaultdict[str, list[tuple[Log, bytes]]] = defaultdict(list)
        clusters: defaultdict[str, set[int]] = defaultdict(set)
        for item, receipt in done:
            notes = _as_events(item, remarks.get((item.nonce, item.position), []))
            for text in () if receipt.HasField("failure") else item.logs:
                if named := self._records.log(item.submit, text.log):
                    events[named.path] += [(named, event) for event in shadowed.events_in(notes + text.text)]
                    clusters[named.path].add(item.job.cluster)
        with self._folder.turn():
            entries = {path: _not_yet_logged(path, each) for path, each in events.items()}
            self._records.commit(done, self._logs.prepare(entries))
            failures = self._logs.append(time.monotonic())
        # At once: if its owner deleted the log and the shadow then crashed, the text would be written again.
        self._records.commit((), self._logs.prepare({}))
        return {
            cluster: printable(f"Failed to write the user log {path}: {cause}")
            for path, cause in failures.items()
            for cluster in clusters[path]
        }

    def _note_folder(self, folder: str) -> None:
        with contextlib.suppress(OSError), self._folders.open("ab") as file:
            file.write(os.fsencode(folder) + b"\0")

    def _sweep(self) -> None:
        """Remove the temporary files that a crash has left."""
        with contextlib.suppress(FileNotFoundError):
            for folder in set(self._folders.read_bytes().split(b"\0")[:-1]):
                for path in glob.glob(f"{glob.escape(os.fsdecode(folder))}/{self._prefix}*"):
                    remove_tree(path)


def _key(item: OutboxItem) -> _Key:
    return item.job.cluster, item.job.proc


def _as_events(item: OutboxItem, remarks: list[str]) -> bytes:
    """The remarks as generic events, since a person looks in the user log and not in the shadow's."""
    lines = remarks[:_MOST_REMARKS]
    if more := len(remarks) - len(lines):
        lines.append(f"{more:,} more files were set aside or dropped. shadow.log names them.")
    texts = (log_text.one_line(line[:_LONGEST_REMARK]) for line in lines)
    return as_bytes("".join(log_text.entry(8, _key(item), item.written, f"{text}\n") for text in texts))


def _not_yet_logged(path: str, events: list[tuple[Log, bytes]]) -> list[str]:
    """The events, without the submit events that condor_submit has written itself."""
    starts = [named.start for named, event in events if shadowed.is_announcement(named, event)]
    present = shadowed.announced(path, min(starts)) if starts else set()
    return [event.decode(errors="surrogateescape") for _, event in events if event not in present]
