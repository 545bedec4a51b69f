"""One job, as a test sees it."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, get_args

from condorlet.classad import ClassAd, Expr, ParseError, decode, encode, literal, parse
from condorlet.client.diagnosis import loop
from condorlet.errors import CondorletError, InputError
from condorlet.model.outcomes import is_scripted
from condorlet.model.story import Attempt, Status, Story, tell
from condorlet.proto.common_pb2 import Ad, JobId
from condorlet.proto.schedd_pb2 import JobStory
from condorlet.runtime.rpc.errors import Refused
from condorlet.testing.access import LONGEST_STORY, Access
from condorlet.testing.ads import PlainAd
from condorlet.testing.descriptions import refuse_command
from condorlet.testing.errors import DeadEnd, WaitTimeout

_FINAL = ("completed", "removed")
_GRACE = 5.0


@dataclass(frozen=True)
class _StatusPeriod:
    """A job's nth period in a status. Unlike a position in its story, it survives late reports."""

    status: Status
    nth: int
    has_begun: bool = field(compare=False)


class Job:
    """A submitted job, made by `Pool.submit` and `Pool.jobs`. Each property asks the pool afresh."""

    def __init__(self, access: Access, cluster: int, proc: int, submitted: ClassAd | None) -> None:
        self._access = access
        self._id = JobId(cluster=cluster, proc=proc)
        self._submitted = submitted
        self._final: JobStory | None = None
        self._last_seen: _StatusPeriod | None = None
        """The latest period that a wait or an action has used up. A wait looks only at later ones."""

    def __repr__(self) -> str:
        return f"<Job {self.id}>"

    @property
    def id(self) -> str:
        """The job's id as the commands take it: "1.0"."""
        return f"{self._id.cluster}.{self._id.proc}"

    @property
    def ad(self) -> Mapping[str, Any]:
        """The attributes as they stand, evaluated at pool time. Names ignore case; undefined is None."""
        record = self._settled_record()
        return PlainAd(decode(record.ad.json), record.now)

    @property
    def status(self) -> Status:
        return self.story.status

    @property
    def attempts(self) -> list[Attempt]:
        """An attempt for each time that the job was given a slot, the present one included."""
        return self.story.attempts

    @property
    def story(self) -> Story:
        return tell(self._settled_record())

    def explain(self) -> str:
        """For people: the job's story and, if it is idle or held, why."""
        record = self._record()
        if not record.events:
            return f"Job {self.id} has yet to enter the queue, because of max_materialize or max_idle."
        try:
            return self._access.explain(self._id, record)
        except CondorletError:
            if record.in_queue:
                raise
            return tell(record).text(LONGEST_STORY)  # it can be read after its pool has closed

    def wait(self, status: Status | None = None, *, timeout: float = 60) -> None:
        """Wait until the job has left the queue or, with `status`, has been in that status.

        A status that it only passed through counts. But each stay counts once, and in order: a wait looks
        only at what came after the stay that the last wait returned for, and after the last `hold`,
        `release`, `remove` or `evict`. The clock does not jump; `timeout` is in seconds.

        Raises DeadEnd as soon as it is clear that the job will not get there, or else WaitTimeout.
        """
        __tracebackhide__ = True
        if status is not None and status not in get_args(Status):
            raise InputError(
                None, f"{status!r} is not a status.", f"Use one of {', '.join(get_args(Status))}."
            )
        if not (isinstance(timeout, int | float) and timeout >= 0):
            raise InputError(None, f"A timeout is a number of seconds, not {timeout!r}.")
        has_waited, timeout = False, self._access.limit(self._id, timeout)
        for _ in self._access.polls(timeout):
            if self._has_reached(status, record := self._record()):
                self._settle_after_wait(record, has_waited)
                return
            if reason := self._dead_end(record):
                goal = f"be {status}" if status else "leave the queue"
                first_line = reason.partition("\n")[0]  # the explanation has the rest
                raise DeadEnd(self._failure_message(f"will never {goal}: it {first_line}", status, record))
            has_waited = True
        missed = f"was not {status}" if status else "did not leave the queue"
        is_timed = (record.policy_pending or is_scripted(decode(record.ad.json))) and not loop(record)
        hint = " A wait never jumps: use advance() to get to a later time." * is_timed
        raise WaitTimeout(self._failure_message(f"{missed} within {timeout:g} s.{hint}", status, record))

    def hold(self, reason: str = "") -> None:
        """Hold the job, as condor_hold does. No policy releases such a hold."""
        self._act("hold", "held", reason)

    def release(self) -> None:
        self._act("release")

    def remove(self) -> None:
        self._act("remove")

    def evict(self) -> None:
        """Push the job out of its slot, as condor_vacate_job does. It runs again."""
        self._act("evict")

    def suspend(self) -> None:
        """Stop the running job where it is, as condor_suspend does. It keeps its slot."""
        self._act("suspend")

    def resume(self) -> None:
        """Let the job go on after `suspend`, as condor_continue does."""
        self._act("resume")

    def edit(self, /, **attributes: str | float | bool) -> None:
        """Set attributes, as condor_qedit does. A str is an expression, so a string needs inner quotes."""
        values = ClassAd({name: _expression(name, value) for name, value in attributes.items()})
        if not values:
            return
        ad = decode(self._settled_record().ad.json)
        for name in attributes:
            refuse_command(name, ad)
        if not self._access.edit(self._id, values):
            raise CondorletError(f"Cannot edit job {self.id}: it is not in the queue.")
        self._access.settle()

    def _act(self, verb: str, aim: Status | None = None, reason: str = "") -> None:
        *earlier, present = _periods(self.story)
        self._access.act(verb, self._id, reason)
        self._last_seen = present if present.status != aim else earlier[-1] if earlier else None

    def _settled_record(self) -> JobStory:
        if self._final is None:
            self._access.catch_up()
        return self._record()

    def _record(self) -> JobStory:
        if self._final is not None:
            return self._final
        try:
            record = self._access.record(self._id)
        except Refused:
            if self._submitted is None:
                raise
            # max_materialize or max_idle keeps it out of the queue for now.
            ad, now = Ad(json=encode(self._submitted.flattened())), self._access.now()
            return JobStory(now=now, ad=ad, in_queue=True, policy_pending=True)
        self._submitted = None
        self._final = None if record.in_queue else record
        return record

    def _settle_after_wait(self, record: JobStory, has_waited: bool) -> None:
        """Let the pool come to rest. A held or removed job's program gets a moment to end first."""
        for _ in self._access.polls(_GRACE) if _is_leaving_slot(record) else ():
            has_waited = True
            if not _is_leaving_slot(self._record()):
                break
        if has_waited:
            self._access.settle()

    def _has_reached(self, status: Status | None, record: JobStory) -> bool:
        if status is None:
            return not record.in_queue
        periods = _periods(tell(record))
        if status not in _FINAL and self._last_seen in periods:
            periods = periods[periods.index(self._last_seen) + 1 :]
        found = next((each for each in periods if each.status == status and each.has_begun), None)
        self._last_seen = found or self._last_seen
        return found is not None

    def _dead_end(self, record: JobStory) -> str | None:
        if not record.in_queue:
            return f"{tell(record).failure or 'completed'}, and has left the queue"
        return self._access.dead_end(self._id, record)

    def _failure_message(self, words: str, status: Status | None, record: JobStory) -> str:
        lines = [f"Job {self.id} {words}"]
        if self._last_seen and any(event.status == status for event in tell(record).events):
            lines.append(
                f"It has been {status}, but not anew since the last wait or action. "
                "To check how it stands now, use job.status."
            )
        return "\n".join([*lines, "", self.explain()])


def _periods(story: Story) -> list[_StatusPeriod]:
    counts: dict[Status, int] = {}
    periods = []
    for status, events in itertools.groupby(story.events, lambda event: event.status):
        counts[status] = counts.get(status, 0) + 1
        # A job is running from when it has a slot, but a test that waits for that wants its program started.
        has_begun = status != "running" or any(event.kind in ("executing", "resumed") for event in events)
        periods.append(_StatusPeriod(status, counts[status], has_begun))
    return periods or [_StatusPeriod(story.status, 1, True)]


def _is_leaving_slot(record: JobStory) -> bool:
    if not record.in_queue:
        return False
    story = tell(record)
    return story.status not in ("running", "suspended") and any(not each.ending for each in story.attempts)


def _expression(name: str, value: object) -> Expr:
    if isinstance(value, bool | int | float):
        return literal(value)
    if not isinstance(value, str):
        raise InputError(None, f"{name} must be a number, a bool or an expression as a str, not {value!r}.")
    try:
        return parse(value)
    except ParseError as error:
        raise InputError(
            None, f"{name} = {value} is not an expression: {error.cause}.", "A string needs quotes inside it."
        ) from None
