"""What `condorlet run` makes of a job's story: its attempts, and its fate."""

import signal
from typing import NamedTuple

from condorlet.classad import ClassAd
from condorlet.codes import JobStatus
from condorlet.proto.claims_pb2 import Exit
from condorlet.proto.schedd_pb2 import JobEvent, JobStory

_ENDINGS = {
    JobEvent.TERMINATED: "ended",
    JobEvent.EVICTED: "evicted",
    JobEvent.HELD: "held",
    JobEvent.REMOVED: "removed",
    JobEvent.LOST: "lost",
}


class Attempt(NamedTuple):
    number: int
    node: str
    memory: int
    ending: str
    """In a few words, alike for attempts that ended alike."""
    detail: str
    succeeded: bool


def ended_attempts(story: JobStory, job: ClassAd) -> list[Attempt]:
    by_number: dict[int, list[JobEvent]] = {}
    for event in story.events:
        if event.attempt:
            by_number.setdefault(event.attempt, []).append(event)
    return [attempt for events in by_number.values() if (attempt := _attempt(events, job))]


def failure(job: ClassAd) -> str | None:
    """Why a job that is completed or removed did not succeed; None if it did."""
    if job.integer("JobStatus") != JobStatus.COMPLETED:
        return f"was removed: {job.string('RemoveReason', 'no reason given')}"
    if job.boolean("ExitBySignal"):
        return f"was killed by {_signal_name(job.integer('ExitSignal'))}"
    code, wanted = job.integer("ExitCode"), _success_code(job)
    if code == wanted:
        return None
    return f"exited with code {code}" + (f", and its success_exit_code is {wanted}" if wanted else "")


def _attempt(events: list[JobEvent], job: ClassAd) -> Attempt | None:
    endings = [event for event in events if event.kind in _ENDINGS]
    if not endings:
        return None
    last = endings[-1]
    status = next((event.exit for event in endings if event.HasField("exit")), None)
    if status is None:
        ending, detail = _ENDINGS[last.kind], last.reason
    elif last.kind == JobEvent.TERMINATED:
        ending, detail = _exit_words(status), ""
    elif last.kind == JobEvent.EVICTED:
        ending, detail = f"{_exit_words(status)}, to be retried", ""
    else:
        ending, detail = f"{_exit_words(status)}, {_ENDINGS[last.kind]}", last.reason
    return Attempt(
        number=last.attempt,
        node=next((event.slot.rpartition("@")[2] for event in events if event.slot), "?"),
        memory=int(next((event.provisioned["Memory"] for event in events if event.provisioned), 0)),
        ending=ending,
        detail=detail,
        succeeded=last.kind == JobEvent.TERMINATED
        and status is not None
        and not status.signal
        and status.code == _success_code(job),
    )


def _success_code(job: ClassAd) -> int:
    return job.integer("JobSuccessExitCode")


def _exit_words(status: Exit) -> str:
    return f"killed by {_signal_name(status.signal)}" if status.signal else f"exit {status.code}"


def _signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"
