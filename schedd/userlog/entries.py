"""Adds each event to the transaction, for the job's story and for its user logs, in the right order."""

from collections.abc import Iterable

from condorlet.proto.schedd_pb2 import JobEvent
from condorlet.schedd.effects import Transaction
from condorlet.schedd.job import Cluster, Job, submitted_event
from condorlet.schedd.userlog import log_text
from condorlet.schedd.userlog.submit_events import OwedSubmitEvents

_SUBMIT_EVENTS_PER_COMMIT = 2000


class LogEntries:
    def __init__(self, transaction: Transaction, address: str) -> None:
        self.owed = OwedSubmitEvents()
        self._transaction = transaction
        self._address = address

    def event(self, job: Job, event: JobEvent, *, logged: bool = True) -> None:
        """Add an event that has taken effect. Unless it is `logged`, it is only in the job's story."""
        if self.owed.take_out_of_turn(job):
            self._add_submit_events([job])
        changes = self._transaction.effects.changes
        changes.events.append((job.key, event))
        if logged:
            log_text.add_entries(changes.log_entries, job.key, job.ad, event)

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
        self._add_for_cluster(cluster, log_text.cluster_submitted_text(cluster.id, now, self._address))

    def factory_removed(self, cluster: Cluster, now: float) -> None:
        made = cluster.ad.integer("TotalSubmitProcs") - cluster.dropped
        self._add_for_cluster(cluster, log_text.cluster_removed_text(cluster.id, now, made))

    def _has_room(self) -> bool:
        return len(self._transaction.effects.changes.announced) < _SUBMIT_EVENTS_PER_COMMIT

    def _take_turn(self, cluster: int) -> None:
        jobs, self._transaction.effects.changes.unannounced[cluster] = self.owed.take_turn(cluster)
        self._add_submit_events(jobs)

    def _add_submit_events(self, jobs: list[Job]) -> None:
        """The jobs must all be of one cluster, since they share its submit time."""
        if jobs:
            changes = self._transaction.effects.changes
            event = submitted_event(jobs[0].cluster.ad.number("QDate"), self._address)
            for job in jobs:
                log_text.add_entries(changes.log_entries, job.key, job.ad, event)
            changes.announced += jobs

    def _add_for_cluster(self, cluster: Cluster, text: str) -> None:
        for path in log_text.log_paths(cluster.ad):
            self._transaction.effects.changes.log_entries[path].append(text)
