"""The attempts, events and causes that a story is made of. The testing kit hands out these classes."""

from __future__ import annotations

import signal
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

Status = Literal["idle", "running", "suspended", "held", "completed", "removed"]
Ending = Literal["completed", "retried", "evicted", "held", "removed", "lost"]


@dataclass(frozen=True, kw_only=True)
class Cause:
    """The rule behind an event."""

    daemon: str
    rule: str
    """An attribute or knob, such as "PeriodicRelease" or "PREEMPT", or the command that a person ran."""
    expression: str
    values: Mapping[str, str]
    """What the expression read, as ClassAd text."""
    source: str
    """Where the rule was written, if it came from the submit file: "fit.sub:7"."""


@dataclass(frozen=True, kw_only=True)
class Event:
    kind: str
    """A JobEvent.Kind of schedd.proto, in lower case: "submitted", "placed", "held", ..."""
    time: float
    attempt: int | None
    status: Status
    """The job's status after the event."""
    reason: str
    code: int
    subcode: int
    cause: Cause | None


@dataclass(frozen=True, kw_only=True)
class Usage:
    """What one attempt used. Memory is in MiB and disk in KiB, as in requests; both are peaks."""

    memory: int
    disk: int
    cpu_seconds: float


@dataclass(frozen=True, kw_only=True)
class Attempt:
    """One stay in a slot. `memory` (MiB), `cpus` and `disk` (KiB) are the slot's size."""

    number: int
    node: str
    slot: str
    memory: int
    cpus: int
    disk: int
    requested: Mapping[str, float]
    """The amounts that the job requested, by resource name, before the slot rounded them up."""
    usage: Usage
    waited: float
    """Seconds since the submit or the end of the attempt before, whether idle or held."""
    started: float
    ended: float | None
    ending: Ending | None
    """How the attempt ended; None while it lasts. "retried": on_exit_remove kept the job in the queue."""
    exit_code: int | None
    signal: int | None
    succeeded: bool
    reason: str
    code: int
    subcode: int
    """`code` and `subcode` are those of the hold or the eviction."""
    cause: Cause | None

    @property
    def summary(self) -> str:
        """The ending in a few words, alike for attempts that ended alike."""
        if self.signal is None and self.exit_code is None:
            return self.ending or "running"
        status = f"exit {self.exit_code}" if self.signal is None else f"killed by {signal_name(self.signal)}"
        if self.ending == "completed":
            return status
        return f"{status}, {'to be retried' if self.ending == 'retried' else self.ending}"


def signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"
