"""Makes a story from the schedd's record of a job."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from condorlet.classad import ClassAd, decode
from condorlet.lang.codes import JobStatus, Reason
from condorlet.model.story.parts import Attempt, Cause, Ending, Event, Status, Usage, signal_name
from condorlet.model.story.story import Story
from condorlet.proto.schedd_pb2 import JobEvent, JobStory
from condorlet.proto.text import from_field

STATUSES: dict[int, Status] = {
    JobStatus.IDLE: "idle",
    JobStatus.RUNNING: "running",
    JobStatus.TRANSFERRING_OUTPUT: "running",
    JobStatus.SUSPENDED: "suspended",
    JobStatus.HELD: "held",
    JobStatus.COMPLETED: "completed",
    JobStatus.REMOVED: "removed",
}
_LEADS_TO: dict[int, Status] = {
    JobEvent.PLACED: "running",
    JobEvent.RESUMED: "running",
    JobEvent.SUSPENDED: "suspended",
    JobEvent.EVICTED: "idle",
    JobEvent.LOST: "idle",
    JobEvent.RELEASED: "idle",
    JobEvent.HELD: "held",
    JobEvent.TERMINATED: "completed",
    JobEvent.DELIVERED: "completed",
    JobEvent.REMOVED: "removed",
}
_LEAVES_SLOT = (JobEvent.TERMINATED, JobEvent.EVICTED, JobEvent.LOST)
_SEQUELS: dict[int, Ending] = {JobEvent.HELD: "held", JobEvent.REMOVED: "removed"}
_UNITS = {"Memory": " MB", "Disk": " KB"}


def tell(story: JobStory) -> Story:
    ad = decode(story.ad.json)
    sources = {origin.attribute.lower(): origin.source for origin in story.origins if not origin.clause}
    by_attempt: dict[int, list[JobEvent]] = {}
    for event in story.events:
        if event.attempt:
            by_attempt.setdefault(event.attempt, []).append(event)
    attempts = []
    since = story.events[0].time if story.events else story.now
    for events in by_attempt.values():
        attempts.append(attempt := _attempt(events, since, ad.integer("JobSuccessExitCode"), sources))
        since = attempt.ended or since
    return Story(
        job=f"{ad.integer('ClusterId')}.{ad.integer('ProcId')}",
        status=STATUSES[ad.integer("JobStatus")],
        in_queue=story.in_queue,
        failure=_failure(ad),
        attempts=attempts,
        events=list(
            _events(
                story.events,
                _first_status(story.events, ad),
                {attempt.number: attempt for attempt in attempts},
                sources,
            )
        ),
    )


def _failure(job: ClassAd) -> str | None:
    status = job.integer("JobStatus")
    if status == JobStatus.REMOVED:
        return f"was removed: {job.string('RemoveReason', 'no reason given')}"
    if status != JobStatus.COMPLETED:
        return None
    if job.boolean("ExitBySignal"):
        return f"was killed by {signal_name(job.integer('ExitSignal'))}"
    code, wanted = job.integer("ExitCode"), job.integer("JobSuccessExitCode")
    if code == wanted:
        return None
    return f"exited with code {code}" + (f", and its success_exit_code is {wanted}" if wanted else "")


def _attempt(events: list[JobEvent], since: float, success: int, sources: Mapping[str, str]) -> Attempt:
    placed = events[0]
    left = next((event for event in events if event.kind in _LEAVES_SLOT), JobEvent())
    last = next((event for event in events if event.kind in _SEQUELS), left)
    used = next((event.usage for event in reversed(events) if event.HasField("usage")), left.usage)
    how = left.exit.WhichOneof("status")
    return Attempt(
        number=placed.attempt,
        node=placed.slot.rpartition("@")[2],
        slot=placed.slot,
        memory=int(placed.provisioned.get("Memory", 0)),
        cpus=int(placed.provisioned.get("Cpus", 0)),
        disk=int(placed.provisioned.get("Disk", 0)),
        requested={name: _plain(placed.requested[name]) for name in sorted(placed.requested)},
        usage=Usage(
            memory=-(-(used.uncapped_resident_kib or used.resident_kib) // 1024),
            disk=used.uncapped_disk_kib or used.disk_kib,
            cpu_seconds=round(used.user_cpu + used.system_cpu, 6),
        ),
        waited=max(placed.time - since, 0.0),
        started=placed.time,
        ended=left.time if left.kind else None,
        ending=_ending(last),
        exit_code=left.exit.code if how == "code" else None,
        signal=left.exit.signal if how == "signal" else None,
        succeeded=left.kind == JobEvent.TERMINATED and how == "code" and left.exit.code == success,
        reason=from_field(last.reason),
        code=last.code,
        subcode=last.subcode,
        cause=_cause(last, sources),
    )


def _ending(last: JobEvent) -> Ending | None:
    match last.kind:
        case JobEvent.TERMINATED:
            return "completed"
        case JobEvent.EVICTED:
            return "retried" if last.HasField("exit") else "evicted"
        case JobEvent.LOST:
            return "lost"
    return _SEQUELS.get(last.kind)


def _first_status(record: Sequence[JobEvent], job: ClassAd) -> Status:
    """The status that the job was submitted in. No event says that it was submitted on hold."""
    if first := next((event for event in record if event.kind in _LEADS_TO), None):
        return "held" if first.kind == JobEvent.RELEASED else "idle"
    return "held" if job.integer("HoldReasonCode") == Reason.SubmittedOnHold else "idle"


def _events(
    record: Sequence[JobEvent], status: Status, attempts: Mapping[int, Attempt], sources: Mapping[str, str]
) -> Iterator[Event]:
    for event in record:
        attempt, cause = attempts.get(event.attempt), _cause(event, sources)
        if event.kind == JobEvent.EVICTED and attempt and attempt.ending in _SEQUELS.values():
            continue  # the hold or removal that follows says it all, and the job is not idle in between
        status = _LEADS_TO.get(event.kind, status)
        yield Event(
            kind=JobEvent.Kind.Name(event.kind).lower(),
            time=event.time,
            attempt=event.attempt or None,
            status=status,
            reason=from_field(event.reason) or (_remark(event, attempt) if attempt else ""),
            code=event.code,
            subcode=event.subcode,
            cause=cause,
        )


def _remark(event: JobEvent, attempt: Attempt) -> str:
    match event.kind:
        case JobEvent.PLACED:
            wishes = (f"{name} {size}{_UNITS.get(name, '')}" for name, size in attempt.requested.items())
            return f"attempt {attempt.number} in {attempt.slot}, asking for {', '.join(wishes)}"
        case JobEvent.MEASURED:
            kib = event.usage.uncapped_resident_kib or event.usage.resident_kib
            return f"{-(-kib // 1024)} MB in use"
        case JobEvent.TERMINATED:
            return attempt.summary
    return ""


def _cause(event: JobEvent, sources: Mapping[str, str]) -> Cause | None:
    cause = event.cause
    if not cause.rule:
        return None
    return Cause(
        daemon=cause.daemon,
        rule=cause.rule,
        expression=from_field(cause.expression),
        values={name: from_field(value) for name, value in sorted(cause.values.items())},
        source=from_field(sources.get(cause.rule.lower(), "")) if cause.daemon == "schedd" else "",
    )


def _plain(number: float) -> float:
    return int(number) if number.is_integer() else number
