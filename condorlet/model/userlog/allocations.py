"""Reads a user log into allocations: the spans for which a job had a host."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from condorlet.classad import ClassAd
from condorlet.model.userlog.event_ads import event_ad
from condorlet.model.userlog.event_types import JobEventType
from condorlet.model.userlog.reader import Event

_ENDS = (
    JobEventType.JOB_TERMINATED,
    JobEventType.JOB_EVICTED,
    JobEventType.EXECUTABLE_ERROR,
    JobEventType.SHADOW_EXCEPTION,
    JobEventType.JOB_RECONNECT_FAILED,
)
_CPU_TIME = re.compile(r"(\d{1,9}) (\d\d):(\d\d):(\d\d)")


class Allocation(NamedTuple):
    """One run of a job. Times are in seconds."""

    job: tuple[int, int]
    address: str
    """The host, as the log has it: <ip:port?...>."""
    start: int
    end: int
    is_evicted: bool
    good_time: int
    """The time that counted towards the job's completion."""
    cpu_time: int
    """The CPU time that did."""

    @property
    def wall_time(self) -> int:
        return self.end - self.start


def allocations(events: Iterable[Event], this_year: int) -> Iterator[Allocation]:
    """The runs that have ended, in the order in which they did."""
    running: dict[tuple[int, int], tuple[str, int]] = {}
    for event in events:
        job = event.cluster, event.proc
        if event.kind == JobEventType.EXECUTE:
            ad, now = event_ad(event, this_year)
            # As in HTCondor, a second start on the same host continues a run that has no end in the log.
            if job not in running or running[job][0] != ad.string("ExecuteHost"):
                running[job] = ad.string("ExecuteHost"), now
        elif event.kind in _ENDS and job in running:
            (address, start), (ad, now) = running.pop(job), event_ad(event, this_year)
            is_good = event.kind == JobEventType.JOB_TERMINATED or ad.boolean("Checkpointed")
            good_time, cpu_time = (now - start, _cpu_time(ad)) if is_good else (0, 0)
            if now >= start:
                is_evicted = event.kind == JobEventType.JOB_EVICTED
                yield Allocation(job, address, start, now, is_evicted, good_time, cpu_time)


def _cpu_time(ad: ClassAd) -> int:
    spans = (map(int, parts) for parts in _CPU_TIME.findall(ad.string("RunRemoteUsage")))
    return sum(((days * 24 + hours) * 60 + minutes) * 60 + seconds for days, hours, minutes, seconds in spans)
