"""The records that the schedd keeps: jobs, their clusters and autoclusters, attempts and claims."""

from __future__ import annotations

import heapq
from collections import Counter, OrderedDict
from collections.abc import Mapping, MutableMapping
from dataclasses import dataclass, field
from typing import Any

from condorlet.classad import ClassAd
from condorlet.proto import schedd_pb2
from condorlet.proto.claims_pb2 import Exit, Usage
from condorlet.proto.common_pb2 import JobId, Origin
from condorlet.proto.schedd_pb2 import JobEvent

_PROC_BITS = 32
MAX_ID = 2**31 - 1


def job_key(cluster: int, proc: int) -> int:
    """One number for a job, which sorts as its id does. An id that no job can have gives -1."""
    return cluster << _PROC_BITS | proc if 0 <= cluster <= MAX_ID and 0 <= proc <= MAX_ID else -1


def split_key(key: int) -> tuple[int, int]:
    return divmod(key, 1 << _PROC_BITS)


@dataclass(slots=True, eq=False)
class Cluster:
    id: int
    ad: ClassAd
    """What its jobs share. It never changes after the first match, so startds may cache it."""
    text: str
    """The ad, encoded."""
    origins: list[Origin]
    jobs: dict[int, Job] = field(default_factory=dict)
    """Its jobs that are in the queue, by key."""
    statuses: Counter[int] = field(default_factory=Counter)
    """How many of its queued jobs have each status."""
    waiting: OrderedDict[int, Job] = field(default_factory=OrderedDict)
    """Its jobs that max_materialize or max_idle keeps out of the queue for now."""
    dropped: int = 0
    """How many of its jobs were removed while still waiting."""

    def add(self, job: Job) -> None:
        self.jobs[job.key] = job
        self.statuses[job.status] += 1

    def dissolve(self) -> None:
        """Break the cycle between the cluster and its jobs, since garbage collection skips old objects."""
        self.jobs, self.waiting = {}, OrderedDict()

    @property
    def next_proc(self) -> int:
        """How many of a factory's jobs have entered the queue so far."""
        first = next(iter(self.waiting), None)
        return self.ad.integer("TotalSubmitProcs") - self.dropped if first is None else split_key(first)[1]

    @property
    def is_factory(self) -> bool:
        return "JobMaterializeLimit" in self.ad or "JobMaterializeMaxIdle" in self.ad


@dataclass(slots=True, eq=False)
class Attempt:
    """One try at running a job, from the order to start it until the startd reports its end."""

    id: int
    claim: str
    node: str
    address: str
    incarnation: int
    """The incarnation of the startd that was given the order."""
    autocluster: int
    lease: float
    reused: bool
    """Whether its claim ran another job before."""
    number: int = 0
    """1 for the job's first placement. 0 until the startd has accepted the job."""
    slot: str = ""
    requested: dict[str, float] = field(default_factory=dict)
    provisioned: dict[str, float] = field(default_factory=dict)
    reports: int = 0
    executing: bool = False
    disconnected: bool = False
    usage: Usage = field(default_factory=Usage)
    stop: JobEvent | None = None
    """Why the schedd wants it ended: the EVICTED event to record when it has."""
    hard: bool = False
    suspended: bool = False
    """Whether condor_suspend has asked for it to be stopped."""
    chirp_logged: int = field(default=0, compare=False)
    """How many characters its job has asked condor_chirp to log since the schedd started. Not stored."""
    deferred: list[JobEvent] = field(default_factory=list)
    """Holds, releases and removals that took effect meanwhile. The record has them after the eviction."""

    def event(self, kind: JobEvent.Kind, time: float, **fields: Any) -> JobEvent:
        return JobEvent(
            kind=kind, time=time, attempt=self.number, slot=self.slot, address=self.address, **fields
        )

    def ending(self, kind: JobEvent.Kind, time: float, exit: Exit | None = None, **fields: Any) -> JobEvent:
        return self.sized(self.event(kind, time, exit=exit, usage=self.usage, **fields))

    def sized(self, event: JobEvent) -> JobEvent:
        """The event, with what was requested and provisioned."""
        copy_amounts(self.requested, event.requested)
        copy_amounts(self.provisioned, event.provisioned)
        return event


def copy_amounts(amounts: Mapping[str, float], field: MutableMapping[str, float]) -> None:
    """Several times faster than a message's constructor, or the field's own `update`."""
    for name in amounts:
        field[name] = amounts[name]


class Job:
    """One job in the queue. A million may be held, so it has few fields, and only JobQueue changes them."""

    __slots__ = ("ad", "attempt", "autocluster", "check_at", "cluster", "counted", "key")

    def __init__(self, cluster: Cluster, key: int, ad: ClassAd) -> None:
        self.cluster = cluster
        self.key = key
        self.ad = ad
        self.attempt: Attempt | None = None
        self.autocluster: Autocluster | None = None
        self.check_at: float | None = None
        """When its policy must next be evaluated. It belongs to PolicyTimers."""
        self.counted: tuple[str, int] | None = None
        """The submitter and status under which JobCounts has it."""

    @property
    def status(self) -> int:
        return self.ad.integer("JobStatus")

    @property
    def id(self) -> JobId:
        cluster, proc = split_key(self.key)
        return JobId(cluster=cluster, proc=proc)

    def __repr__(self) -> str:
        return "{}.{}".format(*split_key(self.key))


class Autocluster:
    """Idle jobs that agree on every attribute that matching reads, and so match the same slots."""

    __slots__ = ("_keys", "ad", "id", "place", "priority", "promised", "size", "submitter")

    def __init__(self, id: int, ad: str, submitter: str, priority: tuple[int, ...]) -> None:
        self.id = id
        self.ad = ad
        """The attributes that matching reads, encoded."""
        self.submitter = submitter
        self.priority = priority
        """PreJobPrio1 and 2, JobPrio, and PostJobPrio1 and 2."""
        self.size = 0
        self.promised = 0
        """Matches made for it whose jobs are not yet chosen."""
        self.place: tuple[list[int], int, int] | None = None
        """Where it stands in its submitter's order: minus its priority, its first job's key, and its id."""
        self._keys: list[int] = []

    def add(self, job: Job, jobs: Mapping[int, Job]) -> None:
        job.autocluster = self
        self.size += 1
        heapq.heappush(self._keys, job.key)
        if len(self._keys) > 2 * self.size + 64:
            self._keys = sorted({key for key in self._keys if key in jobs and jobs[key].autocluster is self})

    def first(self, jobs: Mapping[int, Job]) -> Job | None:
        """The job to run next. Those that have left the autocluster are dropped lazily."""
        while self._keys:
            job = jobs.get(self._keys[0])
            if job is not None and job.autocluster is self:
                return job
            heapq.heappop(self._keys)
        return None


@dataclass(slots=True, eq=False)
class Claim:
    """The schedd's hold on one slot, from the match until the slot is released."""

    terms: schedd_pb2.Claim
    autocluster: Autocluster | None = None
    """The autocluster that it was matched for, until the startd calls and its first job is chosen."""
    matched: float = 0.0
    job: Job | None = None
    slot: ClassAd | None = None
    """The slot's ad, once the startd has granted the claim."""
    slot_text: str = ""
    requested: dict[str, float] = field(default_factory=dict)
    """What its last job asked for."""
    retiring: bool = False
    seen: bool = True
    """Whether the negotiator may be counting the claim."""
    misfits: set[int] = field(default_factory=set)
    """The autoclusters that have been found not to match the slot."""


class JobFault(Exception):
    """A bug of ours that one job has tripped."""

    def __init__(self, job: Job, cause: Exception) -> None:
        super().__init__(f"The schedd failed on job {job}: {cause!r}")
        self.key = job.key


class JobFaultGuard:
    """Turns an exception in the block into a JobFault."""

    __slots__ = ("_job",)

    def __init__(self, job: Job) -> None:
        self._job = job

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if isinstance(error, Exception):
            raise JobFault(self._job, error) from error


def submitted_event(time: float, address: str) -> JobEvent:
    return JobEvent(kind=JobEvent.SUBMITTED, time=time, address=address)


def submitter_of(job: ClassAd, domain: str) -> str:
    return f"{job.string('AccountingGroup') or job.string('Owner')}@{domain}"
