"""A job's events, as a schedd would have stored them, from the text of its user log."""

import itertools
import math
import re
import time
from collections.abc import Iterable, Iterator

from condorlet.classad import ClassAd
from condorlet.lang.codes import Reason
from condorlet.model.userlog.event_ads import event_ad
from condorlet.model.userlog.event_types import JobEventType as Logged
from condorlet.model.userlog.reader import Event
from condorlet.proto.schedd_pb2 import JobEvent
from condorlet.proto.text import to_field

_KINDS: dict[int, JobEvent.Kind] = {
    Logged.SUBMIT: JobEvent.SUBMITTED,
    Logged.EXECUTE: JobEvent.EXECUTING,
    Logged.JOB_EVICTED: JobEvent.EVICTED,
    Logged.JOB_TERMINATED: JobEvent.TERMINATED,
    Logged.IMAGE_SIZE: JobEvent.MEASURED,
    Logged.SHADOW_EXCEPTION: JobEvent.EVICTED,
    Logged.JOB_ABORTED: JobEvent.REMOVED,
    Logged.JOB_SUSPENDED: JobEvent.SUSPENDED,
    Logged.JOB_UNSUSPENDED: JobEvent.RESUMED,
    Logged.JOB_HELD: JobEvent.HELD,
    Logged.JOB_RELEASED: JobEvent.RELEASED,
    Logged.JOB_DISCONNECTED: JobEvent.DISCONNECTED,
    Logged.JOB_RECONNECTED: JobEvent.RECONNECTED,
    Logged.JOB_RECONNECT_FAILED: JobEvent.LOST,
    Logged.FILE_TRANSFER: JobEvent.TRANSFER,
}
_STOPS = (JobEvent.HELD, JobEvent.REMOVED)
_ENDS = (JobEvent.EVICTED, JobEvent.TERMINATED, JobEvent.LOST)
_RULE = re.compile(r"The (?:job attribute|system macro) (\S+) expression '(.*)' evaluated to")
_TABLE = re.compile(r"(?m)^\tPartitionable Resources *:(.*)\n((?:\t   .*\n)*)")
_CPU = re.compile(r"(\d+) (\d+):(\d+):(\d+)")


class JobEvents:
    """One job's events so far. The log has no event for getting a slot, and often none for leaving it."""

    def __init__(self) -> None:
        self.events: list[JobEvent] = []
        self._unexplained: set[int] = set()
        """The attempts whose end the log shows only as a hold or a removal."""
        self._placed: JobEvent | None = None
        """The start of the attempt that is under way."""
        self._attempts = 0

    def add(self, logged: Event) -> None:
        if (kind := _KINDS.get(logged.kind)) is None:
            return
        ad, when = event_ad(logged, time.localtime().tm_year)
        event, last = _event(kind, ad, when, logged), self.events[-1] if self.events else JobEvent()
        if self._placed is None and _begins_attempt(event, last):
            self._attempts += 1
            self._placed = JobEvent(kind=JobEvent.PLACED, time=when, attempt=self._attempts)
            self.events.append(self._placed)
        if placed := self._placed:
            event.attempt = placed.attempt
            _note_slot(placed, event, ad, logged.text)
            if kind in _STOPS:
                self.events.append(JobEvent(kind=JobEvent.EVICTED, time=when, attempt=event.attempt))
                self._unexplained.add(event.attempt)
            if kind in (*_STOPS, *_ENDS):
                self._placed = None
        elif kind in _STOPS and last.kind == JobEvent.EVICTED and _leads_to(last, event):
            event.attempt = last.attempt
        elif kind == JobEvent.EVICTED:
            return
        self.events.append(event)

    def add_requests(self, job: ClassAd) -> None:
        """Add the requests that the log leaves out, if they are constants that the attempt can have had."""
        for placed in (event for event in self.events if event.kind == JobEvent.PLACED):
            for name, size in placed.provisioned.items():
                asked = job.get(f"Request{name}")
                if name not in placed.requested and isinstance(asked, int | float) and asked <= size:
                    placed.requested[name] = asked

    def lacks_exits(self, job: ClassAd) -> bool:
        """Whether the program has exited more often than the log says, as it does under on_exit_hold."""
        known = sum(event.HasField("exit") for event in self.events)
        return bool(self._unexplained) and job.integer("NumJobCompletions") > known

    def add_exits(self, ads: Iterable[ClassAd]) -> None:
        """Take those exits from the job's ads as they were after each start, as far as those are known."""
        after = {ad.integer("NumJobStarts"): ad for ad in ads}
        starts, exits = 0, 0.0
        for event in self.events:
            starts += event.kind == JobEvent.EXECUTING
            if event.kind not in _ENDS or event.attempt not in self._unexplained:
                exits += event.HasField("exit")
            elif (ad := after.get(starts)) is None:
                exits = exits + 1 if event.HasField("exit") else math.nan
            else:
                if ad.integer("NumJobCompletions") == exits + 1 and ad.boolean("ExitBySignal"):
                    event.exit.signal = ad.integer("ExitSignal")
                elif ad.integer("NumJobCompletions") == exits + 1:
                    event.exit.code = ad.integer("ExitCode")
                exits = ad.integer("NumJobCompletions")


def _begins_attempt(event: JobEvent, last: JobEvent) -> bool:
    """Whether the event shows that a job which had no slot has got one."""
    if event.kind == JobEvent.TRANSFER:
        return "input" in event.reason and not event.reason.startswith("Finished")
    if event.kind == JobEvent.EVICTED:  # before its program could start, unless this is late news
        return last.kind not in _STOPS
    return event.kind == JobEvent.EXECUTING


def _leads_to(evicted: JobEvent, stop: JobEvent) -> bool:
    """Whether the job was evicted in order to be held or removed."""
    if not evicted.code:  # a job that runs beside the schedd
        return stop.time - evicted.time <= 1
    if stop.kind == JobEvent.REMOVED:
        return evicted.code == Reason.JobRemoved
    return evicted.code in (stop.code, Reason.ShadowException)


def _event(kind: JobEvent.Kind, ad: ClassAd, when: int, logged: Event) -> JobEvent:
    reason = ad.string("HoldReason") or ad.string("Reason") or ad.string("Message")
    if kind == JobEvent.TRANSFER:
        reason = logged.text.partition("\n")[0].split(maxsplit=4)[-1]
    event = JobEvent(kind=kind, time=when, reason=to_field(reason))
    event.code = ad.integer("HoldReasonCode") or ad.integer("ReasonCode")
    event.subcode = ad.integer("HoldReasonSubCode") or ad.integer("ReasonSubCode")
    if logged.kind == Logged.SHADOW_EXCEPTION:
        event.code = Reason.ShadowException
    elif ad.boolean("TerminatedAndRequeued"):
        event.code = Reason.JobShouldRequeue
    elif kind == JobEvent.LOST:
        event.code = Reason.ReconnectFailed
    if "ReturnValue" in ad:
        event.exit.code = ad.integer("ReturnValue")
    elif "TerminatedBySignal" in ad:
        event.exit.signal = ad.integer("TerminatedBySignal")
    if kind == JobEvent.MEASURED:
        event.usage.resident_kib = ad.integer("ResidentSetSize")
    if rule := _RULE.match(event.reason):
        event.cause.daemon, event.cause.rule, event.cause.expression = "schedd", rule[1], rule[2]
        if kind == JobEvent.REMOVED:
            event.code = Reason.SystemPolicy if rule[1].startswith("SYSTEM_") else Reason.JobPolicy
    return event


def _note_slot(placed: JobEvent, event: JobEvent, ad: ClassAd, text: str) -> None:
    """Add what an event says of its attempt's slot and usage."""
    placed.slot = to_field(ad.string("SlotName")) or placed.slot
    if isinstance(sizes := ad.get("ExecuteProps"), ClassAd):
        for name, size in sizes.items():
            if type(size) in (int, float):
                placed.provisioned[name] = sizes.number(name)
    if event.kind not in _ENDS:
        return
    if len(cpu := _CPU.findall(ad.string("RunRemoteUsage"))) == 2:
        user, system = (((int(d) * 24 + int(h)) * 60 + int(m)) * 60 + int(s) for d, h, m, s in cpu)
        event.usage.user_cpu, event.usage.system_cpu = user, system
    for name, (used, asked, given) in _resources(text):
        if asked is not None and given is not None:
            placed.requested[name], placed.provisioned[name] = asked, given
        if name == "Memory":
            event.usage.resident_kib = int(used or 0) * 1024
        elif name == "Disk":
            event.usage.disk_kib = int(used or 0)


def _resources(text: str) -> Iterator[tuple[str, list[float | None]]]:
    """Each row of an event's table: the usage, the request and the allocation end where their headings do."""
    if table := _TABLE.search(text):
        edges = [0, *(word.end() for word in re.finditer("Usage|Request|Allocated", table[1]))]
        for row in table[2].splitlines() if len(edges) == 4 else ():
            label, _, rest = row.partition(":")
            cells = (rest[start:stop].strip() for start, stop in itertools.pairwise(edges))
            yield label.split()[0], [float(c) if re.fullmatch(r"\d+(\.\d+)?", c) else None for c in cells]
