"""Adds each event to the transaction, for the job's story and for its user logs, in the right order."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterable

from condorlet.classad import ClassAd
from condorlet.model.job_terms import freeze_requests
from condorlet.proto.schedd_pb2 import JobEvent
from condorlet.schedd.effects import Transaction
from condorlet.schedd.job import Cluster, Job, split_key, submitted_event
from condorlet.schedd.userlog import event_log, information, log_text, outbox
from condorlet.schedd.userlog.event_log import EventLog
from condorlet.schedd.userlog.submit_events import OwedSubmitEvents

_SUBMIT_EVENTS_PER_COMMIT = 2000
_CHOOSES_EVENTS = frozenset({"dagmannodesmask", "jobadinformationattrs"})


class LogEntries:
    def __init__(self, transaction: Transaction, address: str, site: EventLog) -> None:
        self.event_log = site
        self.owed = OwedSubmitEvents()
        self._transaction = transaction
        self._address = address

    def event(self, job: Job, event: JobEvent, *, logged: bool = True) -> None:
        """Add an event that has taken effect. Unless it is `logged`, it is only in the job's story."""
        if self.owed.take_out_of_turn(job):
            self._add_submit_events([job])
        self._transaction.effects.changes.events.append((job.key, event))
        if logged:
            self.write(job, event)

    def last_event(self, job: Job, event: JobEvent) -> dict[str, list[str]]:
        """As `event`, but returns the entries for the shadow's logs, which must wait for the job's output."""
        if self.owed.take_out_of_turn(job):
            self._add_submit_events([job])
        changes = self._transaction.effects.changes
        earlier, changes.log_entries = changes.log_entries, defaultdict(list)
        self.event(job, event)
        new, changes.log_entries = changes.log_entries, earlier
        for key in [key for key in new if not outbox.is_key(key)]:
            earlier[key] += new.pop(key)
        return new

    def has_log(self, job: ClassAd) -> bool:
        return bool(self.event_log.path) or log_text.names_a_log(job)

    def write(self, job: Job, event: JobEvent) -> None:
        """Add an event to the logs alone."""
        if self.has_log(job.ad):
            ad = job.ad
            if self.event_log.attributes or "JobAdInformationAttrs" in ad:
                freeze_requests(ad := ad.copy(), job.attempt.requested if job.attempt else event.requested)
            for code, body in log_text.entries(ad, event):
                self._add(ad, code, split_key(job.key), event.time, body)

    def note(self, job: Job, code: int, text: str, now: float) -> None:
        """Add a line of a running job's own to the logs alone, as the event of that number."""
        if self.has_log(job.ad):
            self._add(job.ad, code, split_key(job.key), now, f"{log_text.one_line(text)}\n")

    def submitted(self, cluster: Cluster) -> None:
        """Add the submit events of a new cluster's jobs, or as many as one commit takes."""
        self.owed.add(cluster)
        if self._has_room():
            self._take_turn(cluster.id)
        else:
            self._transaction.effects.changes.unannounced[cluster.id] = 0

    def restore(self, id: int, cluster: Cluster | None, proc: int, early: Iterable[int]) -> None:
        """Take in the store's note of owed submit events. `cluster` is None if its jobs have all left."""
        if cluster is None:
            self._transaction.effects.changes.unannounced[id] = None
        else:
            self.owed.add(cluster, proc, early)

    def add_owed(self) -> None:
        """Add as many more of the owed submit events as one commit takes."""
        while self._has_room() and (id := self.owed.longest_waiting()):
            self._take_turn(id)

    def factory_submitted(self, cluster: Cluster, now: float) -> None:
        self._add(
            cluster.ad,
            35,
            (cluster.id, -1),
            now,
            log_text.submitted("Cluster", cluster.ad, self._address, now),
        )

    def factory_removed(self, cluster: Cluster, now: float) -> None:
        made = cluster.ad.integer("TotalSubmitProcs") - cluster.dropped
        self._add(cluster.ad, 36, (cluster.id, -1), now, log_text.cluster_removed(made))

    def _has_room(self) -> bool:
        return len(self._transaction.effects.changes.announced) < _SUBMIT_EVENTS_PER_COMMIT

    def _take_turn(self, cluster: int) -> None:
        jobs, self._transaction.effects.changes.unannounced[cluster] = self.owed.take_turn(cluster)
        self._add_submit_events(jobs)

    def _add_submit_events(self, jobs: list[Job]) -> None:
        """The jobs must all be of one cluster, since they share its submit time."""
        if jobs:
            event = submitted_event(jobs[0].cluster.ad.number("QDate"), self._address)
            for job in jobs:
                self.write(job, event)
            self._transaction.effects.changes.announced += jobs

    def _add(self, job: ClassAd, code: int, id: tuple[int, int], now: float, body: str) -> None:
        """Add one event's text to each log that takes it."""
        logs, text = self._transaction.effects.changes.log_entries, log_text.entry(code, id, now, body)
        paths = log_text.log_paths(job)
        if not job.may_have(_CHOOSES_EVENTS):
            for path in paths:
                logs[path].append(text)
        else:
            nodes_log, mask = log_text.nodes_log(job), job.string("DAGManNodesMask")
            for path in paths:
                if path != nodes_log:
                    logs[path].append(text)
                    if (names := job.string("JobAdInformationAttrs")) and information.follows(job, code):
                        logs[path].append(
                            log_text.entry(28, id, now, information.body(text, code, id, names, job, now))
                        )
                elif not mask or code in _codes_in(mask):
                    logs[path].append(text)
        if self.event_log.path:
            logs[event_log.KEY].append(log_text.entry(code, id, now, body, event_log.stamp))
            if (names := self.event_log.attributes) and information.follows(job, code):
                more = information.body(text, code, id, names, job, now)
                logs[event_log.KEY].append(log_text.entry(28, id, now, more, event_log.stamp))


@functools.lru_cache(16)
def _codes_in(mask: str) -> frozenset[int]:
    return frozenset(map(int, re.findall(r"\d{1,9}", mask)))
