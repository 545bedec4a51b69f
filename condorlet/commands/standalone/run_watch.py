"""Follows the jobs of `condorlet run` until all have finished, or none can get any further."""

import itertools
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

from condorlet.classad import ClassAd
from condorlet.client.client import Client
from condorlet.client.diagnosis import dead_end, match_analysis, unfired_releases
from condorlet.client.requests import job_query
from condorlet.commands.output.job_tables import ACTIVE
from condorlet.commands.standalone.run_report import Report
from condorlet.lang.codes import JobStatus
from condorlet.model.query import id_of
from condorlet.model.story import Story, tell
from condorlet.proto.common_pb2 import JobId
from condorlet.proto.text import from_field

_SHORTEST_PAUSE = 0.05
_PAUSE_FACTOR = 4
"""Polling a long queue takes the schedd's time, so the pause is this many times as long as a poll."""
_LONG_WAIT = 10.0
_LARGEST_BATCH = 32
T = TypeVar("T")
Id = tuple[int, int]


class _State(NamedTuple):
    """As much of a queued job's ad as shows that something has happened to it."""

    status: int
    runs: int
    holds: int
    since: int
    may_stay: bool
    """Whether the job has a leave_in_queue."""

    @property
    def has_past(self) -> bool:
        """Whether an attempt may have ended."""
        return self.runs > (self.status in ACTIVE) or self.holds > 0


_ATTRIBUTES = ("JobStatus", "JobRunCount", "NumHolds", "EnteredCurrentStatus")


class Watch:
    """Polls the queue, and reports each attempt as it ends."""

    def __init__(self, client: Client, report: Report) -> None:
        self._client = client
        self._report = report
        self._queue: dict[Id, _State] = {}
        self._reported: dict[Id, int] = {}
        """For jobs in the queue, the number of the last attempt that was reported."""
        self._gone: set[Id] = set()
        self._finished: set[Id] = set()
        """The jobs that are gone, and those that have completed but are kept in the queue."""

    def until_finished(self) -> bool:
        """Report until every job has finished or can get no further. Returns whether all succeeded."""
        quiet_since = time.monotonic()
        explained = False
        while True:
            began = time.monotonic()
            queue = self._poll()
            pause = max(_SHORTEST_PAUSE, _PAUSE_FACTOR * (time.monotonic() - began))
            changed = self._report_changes(queue)
            if not queue:
                return self._report.conclude()
            if changed or any(state.status in ACTIVE for state in queue.values()):
                quiet_since, explained = time.monotonic(), False
            # The verdicts take a while, and count only if nothing has moved meanwhile.
            elif (reasons := self._dead_ends()) and self._poll() == queue:
                for job, reason in reasons.items():
                    self._report.stuck(_name(job), reason)
                return self._report.conclude()
            elif not explained and time.monotonic() - quiet_since > _LONG_WAIT:
                self._explain_wait()
                explained = True
            time.sleep(max(pause, min((time.monotonic() - quiet_since) / 10, 1.0)))

    def _poll(self) -> dict[Id, _State]:
        query = job_query(["ClusterId", "LeaveJobInQueue", *_ATTRIBUTES])
        queue = {id_of(job): _state(job) for job in self._client.query_all(query)}
        return {job: state for job, state in queue.items() if job not in self._finished}

    def _report_changes(self, queue: dict[Id, _State]) -> bool:
        """Report what has happened since the last poll. Returns whether anything has."""
        moved = [job for job, state in queue.items() if state != self._queue.get(job) and state.has_past]
        for job, story in _concurrently(self._story, moved):
            self._report_attempts(job, story)
            if queue[job].status == JobStatus.COMPLETED and queue[job].may_stay:
                self._finish(job, story)
        left = self._client.retry(self._newly_gone)
        self._gone.update(left)
        for job, story in _concurrently(
            self._story, [job for job in left[::-1] if job not in self._finished]
        ):
            self._report_attempts(job, story)
            self._finish(job, story)
        changed = bool(left) or queue != self._queue
        self._queue = {job: state for job, state in queue.items() if job not in self._finished}
        statuses = Counter(state.status for state in self._queue.values())
        self._report.progress(
            running=sum(statuses[status] for status in ACTIVE),
            idle=statuses[JobStatus.IDLE],
            held=statuses[JobStatus.HELD],
        )
        return changed

    def _finish(self, job: Id, story: Story) -> None:
        self._finished.add(job)
        self._reported.pop(job)
        self._report.finished(_name(job), story.failure)

    def _newly_gone(self) -> list[Id]:
        """The jobs that have left the queue since the last poll, the latest first."""
        jobs = map(id_of, self._client.history(job_query(["ClusterId"])))
        return list(itertools.takewhile(lambda job: job not in self._gone, jobs))

    def _report_attempts(self, job: Id, story: Story) -> None:
        last = self._reported.setdefault(job, 0)
        for attempt in story.attempts:
            if attempt.ending and attempt.number > last:
                self._report.attempt(_name(job), attempt)
                self._reported[job] = attempt.number

    def _dead_ends(self) -> dict[Id, str]:
        """Why each job can get no further; empty if any of them can."""
        reasons = {}
        for job, reason in _concurrently(self._dead_end, list(self._queue)):
            if reason is None:
                return {}
            reasons[job] = reason
        return reasons

    def _dead_end(self, job: Id) -> str | None:
        record = self._client.story(_message(job))
        reason = dead_end(self._client, _message(job), record)
        return reason and "\n".join([reason, *unfired_releases(record)])

    def _explain_wait(self) -> None:
        job, state = min(self._queue.items(), key=lambda entry: entry[1].status)
        if state.status == JobStatus.IDLE:
            why = from_field(match_analysis(self._client, _message(job)).summary)
            self._report.note(f"Job {_name(job)} is waiting: {why}")
        else:
            rules = (
                f"Job {_name(job)}: {line}" for line in unfired_releases(self._client.story(_message(job)))
            )
            self._report.note(
                "\n".join(["No job is running, but a periodic policy may still act on one.", *rules])
            )

    def _story(self, job: Id) -> Story:
        return tell(self._client.story(_message(job)))


def _concurrently(ask: Callable[[Id], T], jobs: list[Id]) -> Iterator[tuple[Id, T]]:
    """Call `ask` for many jobs at once, and yield the answers in order. It takes little longer than one call.

    Batches begin small, for a caller who may stop at the first answer.
    """
    with ThreadPoolExecutor(_LARGEST_BATCH) as threads:
        done = 0
        while batch := jobs[done : done + min(done + 1, _LARGEST_BATCH)]:
            yield from zip(batch, threads.map(ask, batch), strict=True)
            done += len(batch)


def _state(job: ClassAd) -> _State:
    status, runs, holds, since = map(job.integer, _ATTRIBUTES)
    return _State(status, runs, holds, since, job.get("LeaveJobInQueue", False) is not False)


def _message(job: Id) -> JobId:
    return JobId(cluster=job[0], proc=job[1])


def _name(job: Id) -> str:
    return f"{job[0]}.{job[1]}"
