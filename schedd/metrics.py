"""The schedd's figures."""

from collections import Counter

from condorlet.lang.codes import JobStatus
from condorlet.proto.internal.metrics_pb2 import Metric
from condorlet.proto.schedd_pb2 import JobEvent
from condorlet.runtime.daemon.metrics import labelled
from condorlet.schedd.effects import Changes
from condorlet.schedd.queue.job_queue import JobQueue


class EventCounts:
    """Counts what has been committed since the schedd started."""

    def __init__(self) -> None:
        self._events: Counter[int] = Counter()

    def count(self, changes: Changes) -> None:
        for _, event in changes.events:
            self._events[event.kind] += 1

    def metrics(self, queue: JobQueue) -> list[Metric]:
        jobs: dict[tuple[str, ...], float] = {
            (submitter, JobStatus(status).name.lower()): count
            for (submitter, status), count in queue.counts.by_submitter.items()
        }
        events: dict[tuple[str, ...], float] = {
            (name.lower(),): self._events[kind]
            for name, kind in JobEvent.Kind.items()
            if kind > JobEvent.SUBMITTED  # a submit stores no event: QDate says it all
        }
        return [
            labelled("jobs", "Jobs in the queue.", "submitter status", jobs),
            labelled("job_events_total", "What has happened to jobs.", "kind", events),
        ]
