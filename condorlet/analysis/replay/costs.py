"""What a replay cost, and the tally that works that out from the schedd's events."""

from __future__ import annotations

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from condorlet.analysis.replay.jobs import RecordedJob
from condorlet.proto.schedd_pb2 import JobEvent

MOST_ROUNDS = 50
"""A job that goes round this often without getting a larger slot is taken to do so for ever."""
_SAMPLES = 240
_MB_SECONDS, _KB_SECONDS = 1024 * 3600, 1024 * 1024 * 3600
"""How many of each make a GB hour."""

Fate = Literal["completed", "held", "removed", "unmatchable", "refused", "endless"]


@dataclass(frozen=True, kw_only=True)
class Cost:
    """How some jobs fared. Each job is in one of the six counts from `completed` to `endless`."""

    jobs: int
    completed: int
    held: int
    removed: int
    unmatchable: int
    """Left idle, with no slot that would take them."""
    refused: int
    """Turned away at submit, by the site's rules."""
    endless: int
    """Retried or suspended with no end in sight."""
    attempts: int
    memory_gb_hours: float
    """The size of each attempt's slot, times the time for which it had it."""
    memory_gb_hours_wasted: float
    """All but the need of the attempts that completed."""
    cpu_hours: float
    cpu_hours_wasted: float
    disk_gb_hours: float
    disk_gb_hours_wasted: float
    wait_mean_seconds: float
    """A job's wait is all the time that it spent idle or held before its last attempt began."""
    wait_median_seconds: float
    wait_p95_seconds: float
    wait_max_seconds: float
    makespan_seconds: float
    """From the first arrival to the end of the last attempt."""


class Use(NamedTuple):
    """The pool's mean use in one stretch of time."""

    seconds: float
    """The stretch's start, counted from the first arrival."""
    memory_gb: float
    memory_gb_needed: float
    cpus: float


@dataclass(frozen=True, kw_only=True)
class PolicyCost(Cost):
    """One row of the table: all the jobs, under one policy and one config."""

    name: str
    file: str | None
    """The policy's file; None for the recorded requests, and for a policy that was given as text."""
    config: str | None
    users: dict[str, Cost] = field(repr=False)
    groups: dict[str, Cost] = field(repr=False)
    memory_slots: dict[int, int] = field(repr=False)
    """How many attempts had a slot of each size, in MB."""
    sizes_disk: bool = field(repr=False)
    """Whether the policy sets the request for disk."""
    use: list[Use] = field(repr=False)
    notes: list[str]


@dataclass(slots=True)
class Account:
    """What has become of one job so far. Amounts are in units of the resource, times seconds."""

    job: RecordedJob
    user: str
    group: str
    arrival: float
    fate: Fate
    """What it would be if nothing more happened."""
    attempts: int = 0
    placements: int = 0
    holds: int = 0
    """This and `placements` are counted since the job's slot last grew."""
    hold_reason: str = ""
    is_endless: bool = False
    largest: tuple[float, float] = (0, 0)
    placed: float | None = None
    waited: float = 0
    free_since: float = 0
    memory: float = 0
    cpus: float = 0
    disk: float = 0
    useful: tuple[float, float, float] = (0, 0, 0)


class Tally:
    """Folds events into an account for each job, and keeps none of them."""

    def __init__(self) -> None:
        self.accounts: list[Account] = []
        self.queued: dict[int, Account] = {}
        """The accounts of the jobs that have not left, by the schedd's key."""
        self.endless: list[int] = []
        """The keys of jobs that the caller is to remove."""
        self.first_removal = ""
        """The reason for the first removal that was not the caller's."""
        self.last_move = 0.0
        self.memory_slots: Counter[int] = Counter()
        self._spans: list[tuple[float, float, float, float, float]] = []

    def open(self, key: int, job: RecordedJob, user: str, group: str, now: float, *, is_held: bool) -> None:
        account = Account(job, user, group, now, "held" if is_held else "unmatchable", free_since=now)
        self.accounts.append(account)
        self.queued[key], self.last_move = account, now

    def take(self, events: Iterable[tuple[int, JobEvent]]) -> None:
        for key, event in events:
            if (account := self.queued.get(key)) is None:
                continue
            match event.kind:
                case JobEvent.PLACED:
                    self._placed(key, account, event)
                case JobEvent.EVICTED | JobEvent.LOST:
                    self._left_slot(account, event)
                    account.fate = "unmatchable"
                case JobEvent.TERMINATED:
                    self._left_slot(account, event)
                    self.close(key, "completed")
                case JobEvent.REMOVED:
                    if not (account.is_endless or self.first_removal):
                        after = f" Its last hold: {account.hold_reason}" if account.fate == "held" else ""
                        self.first_removal = f"{event.reason.rstrip('.')}.{after}"
                    self.close(key, "endless" if account.is_endless else "removed")
                case JobEvent.HELD:
                    account.fate, account.hold_reason = "held", event.reason
                    account.holds += 1
                    self._check_rounds(key, account)
                case JobEvent.RELEASED:
                    account.fate = "unmatchable"
                case _:
                    continue
            self.last_move = event.time

    def _placed(self, key: int, account: Account, event: JobEvent) -> None:
        memory, disk = event.provisioned["Memory"], event.provisioned["Disk"]
        if (largest := (max(memory, account.largest[0]), max(disk, account.largest[1]))) != account.largest:
            account.largest, account.placements, account.holds = largest, 0, 0
        account.placements += 1
        self._check_rounds(key, account)
        self.memory_slots[int(memory)] += 1
        account.attempts += 1
        account.waited += event.time - account.free_since
        account.placed, account.fate = event.time, "endless"

    def _check_rounds(self, key: int, account: Account) -> None:
        if max(account.placements, account.holds) > MOST_ROUNDS and not account.is_endless:
            account.is_endless = True
            self.endless.append(key)

    def _left_slot(self, account: Account, event: JobEvent) -> None:
        if account.placed is None:
            return
        job, size, seconds = account.job, event.provisioned, event.time - account.placed
        memory, cpus, disk = size["Memory"], size["Cpus"], size["Disk"]
        account.memory += memory * seconds
        account.cpus += cpus * seconds
        account.disk += disk * seconds
        needed = 0.0
        if event.kind == JobEvent.TERMINATED:
            needed = min(job.memory, memory)
            busy = cpus * seconds if job.cpu_seconds is None else min(job.cpu_seconds, cpus * seconds)
            account.useful = (needed * seconds, busy, min(job.disk, disk) * seconds)
        self._spans.append((account.placed, event.time, memory, needed, cpus))
        account.placed, account.free_since = None, event.time

    def close(self, key: int, fate: Fate) -> None:
        self.queued.pop(key).fate = fate

    def by(self, what: Literal["user", "group"]) -> dict[str, Cost]:
        shares = defaultdict(list)
        for account in self.accounts:
            shares[getattr(account, what)].append(account)
        return {name: cost_of(shares[name]) for name in sorted(shares) if name}

    def use(self) -> list[Use]:
        start = self.accounts[0].arrival
        if (width := (max((span[1] for span in self._spans), default=start) - start) / _SAMPLES) <= 0:
            return []
        sums = [[0.0, 0.0, 0.0] for _ in range(_SAMPLES)]
        for began, ended, *amounts in self._spans:
            first, last = (began - start) / width, (ended - start) / width
            for index in range(int(first), min(math.ceil(last), _SAMPLES)):
                share = min(last, index + 1) - max(first, index)
                for which, amount in enumerate(amounts):
                    sums[index][which] += amount * share
        return [
            Use(i * width, memory / 1024, need / 1024, cpus) for i, (memory, need, cpus) in enumerate(sums)
        ]


def cost_of(accounts: Sequence[Account]) -> Cost:
    fates = Counter(account.fate for account in accounts)
    ran = [account for account in accounts if account.attempts]
    waits = sorted(account.waited for account in ran) or [0.0]
    memory, cpus, disk = (math.fsum(getattr(a, name) for a in ran) for name in ("memory", "cpus", "disk"))
    useful = [math.fsum(account.useful[which] for account in ran) for which in range(3)]
    first = min(account.arrival for account in accounts)
    return Cost(
        jobs=len(accounts),
        completed=fates["completed"],
        held=fates["held"],
        removed=fates["removed"],
        unmatchable=fates["unmatchable"],
        refused=fates["refused"],
        endless=fates["endless"],
        attempts=sum(account.attempts for account in ran),
        memory_gb_hours=memory / _MB_SECONDS,
        memory_gb_hours_wasted=(memory - useful[0]) / _MB_SECONDS,
        cpu_hours=cpus / 3600,
        cpu_hours_wasted=(cpus - useful[1]) / 3600,
        disk_gb_hours=disk / _KB_SECONDS,
        disk_gb_hours_wasted=(disk - useful[2]) / _KB_SECONDS,
        wait_mean_seconds=statistics.fmean(waits),
        wait_median_seconds=statistics.median(waits),
        wait_p95_seconds=waits[math.ceil(0.95 * len(waits)) - 1],
        wait_max_seconds=waits[-1],
        makespan_seconds=max((account.free_since for account in ran), default=first) - first,
    )
