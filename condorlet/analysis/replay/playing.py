"""Plays a history on the simulated pool, under one policy. The real services decide; this only counts."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from condorlet.analysis.replay.costs import PolicyCost, Tally, cost_of
from condorlet.analysis.replay.jobs import RecordedJob
from condorlet.analysis.replay.policies import Overlay, Policy
from condorlet.analysis.replay.sites import Site, slots_of
from condorlet.classad import ClassAd, decode
from condorlet.client.requests import ClusterAds
from condorlet.errors import CondorletError
from condorlet.lang.codes import JobStatus
from condorlet.model.outcomes import Runs, script
from condorlet.model.resources import STANDARD
from condorlet.pool.simulation import SimulatedEngine
from condorlet.proto.common_pb2 import JobId
from condorlet.proto.schedd_pb2 import ActRequest, Selection
from condorlet.runtime.rpc.errors import Refused
from condorlet.schedd.job import job_key, split_key

_WEEK = 7 * 86400
_PATIENCE = 31 * 86400
"""Once nothing has happened for this long beyond the longest job's run time, the replay is over."""
_LARGEST_CLUSTER = 5000
_PROGRESS_EVERY = 100


class Trial(NamedTuple):
    """One row of the table, to be played."""

    name: str
    jobs: Sequence[RecordedJob]
    policy: Policy
    site: Site
    fail_at: float = 1.0
    """The part of its run time after which a job reaches its peak, and fails if its slot is too small."""
    by_category: Mapping[str, Policy] = {}
    """The policies for those categories of jobs that have their own."""


def play(trial: Trial, progress: Callable[[int], None] = lambda _: None) -> PolicyCost:
    """`progress` is told, now and then, how many jobs have ended."""
    engine = trial.site.start(limits_disk=trial.policy.sizes_disk(trial.site.config.read()))
    try:
        return _Player(trial, engine, progress).play()
    finally:
        engine.close()


class _Player:
    def __init__(self, trial: Trial, engine: SimulatedEngine, progress: Callable[[int], None]) -> None:
        self._trial, self._engine, self._progress = trial, engine, progress
        slots = None if trial.site.machines else slots_of(engine)
        self._overlay = functools.cache(lambda policy: Overlay(policy, engine.config, slots, engine.now()))
        self._tally = Tally()
        self._notes: dict[str, None] = {}
        self._reported = 0
        self._clusters = engine.client.cluster_ids()
        engine.watch(self._tally.take)

    def play(self) -> PolicyCost:
        trial, tally, engine = self._trial, self._tally, self._engine
        engine.run_to(engine.now())  # From here on, no time is spent on ads that only people would read.
        # The first job arrives on its own day of the week and at its own hour, which a site's rules may read.
        first = trial.jobs[0].arrival
        shift = engine.now() + ((first - engine.now()) % _WEEK if first else 0) - first
        most = engine.config.scoped("SCHEDD").integer("MAX_JOBS_PER_SUBMISSION", _LARGEST_CLUSTER)
        for jobs in _clusters(trial.jobs, max(min(most, _LARGEST_CLUSTER), 1)):
            self._run_to(jobs[0].arrival + shift)
            self._submit(jobs)
        patience = _PATIENCE + max(job.seconds for job in trial.jobs)
        while tally.queued and engine.now() < tally.last_move + patience - 1:
            self._run_to(tally.last_move + patience, lambda: not tally.queued)
        if faults := [record for record in engine.log if record.exc_info]:
            raise CondorletError(f"The replay of {trial.name} failed: {faults[0].getMessage()}")
        self._explain_leftovers()
        self._progress(len(trial.jobs))
        return PolicyCost(
            **vars(cost_of(tally.accounts)),
            name=trial.name,
            file=trial.policy.file,
            config=trial.site.config.name or None,
            users=tally.by("user"),
            groups=tally.by("group"),
            memory_slots=dict(sorted(tally.memory_slots.items())),
            sizes_disk=trial.policy.sizes_disk(trial.site.config.read()),
            use=tally.use(),
            notes=[*self._overlay(trial.policy).notes, *self._notes],
        )

    def _run_to(self, time: float, until: Callable[[], bool] = lambda: False) -> None:
        engine, tally = self._engine, self._tally

        def must_stop() -> bool:
            if (ended := len(tally.accounts) - len(tally.queued)) >= self._reported + _PROGRESS_EVERY:
                self._reported = ended
                self._progress(ended)
            return bool(tally.endless) or until()

        while time - engine.now() > 0.01 and not until():
            engine.run_to(time, must_stop)
            if endless := [JobId(cluster=c, proc=p) for c, p in map(split_key, tally.endless)]:
                tally.endless.clear()
                engine.client.act(ActRequest.REMOVE, Selection(jobs=endless))

    def _submit(self, jobs: list[RecordedJob]) -> None:
        client, tally, trial = self._engine.client, self._tally, self._trial
        ad = self._overlay(trial.by_category.get(jobs[0].category, trial.policy)).ad_for(jobs[0].ad)
        user, group = _user_and_group(ad)
        cluster, now = next(self._clusters), self._engine.now()
        procs = [ClassAd({"ProcId": proc}) for proc in range(len(jobs))]
        for number, (proc, job) in enumerate(zip(procs, jobs, strict=True)):
            script(proc, [_outcome(job, trial.fail_at)])
            tally.open(
                job_key(cluster, number), job, user, group, now, is_held=ad.get("JobStatus") == JobStatus.HELD
            )
        try:
            client.submit_clusters([ClusterAds(cluster, ad, procs, [])])
        except Refused as refusal:
            self._notes[f"Refused: {' '.join(str(refusal).split())}"] = None
            for number in range(len(jobs)):
                tally.close(job_key(cluster, number), "refused")

    def _explain_leftovers(self) -> None:
        """Note why the first job that was left held, the first left idle and the first removed ended so."""
        client = self._engine.client
        if removal := self._tally.first_removal:
            self._notes[f"The first job removed: {_plain(removal)}"] = None
        for fate in ("held", "unmatchable"):
            key = next((key for key, account in self._tally.queued.items() if account.fate == fate), None)
            if key is None:
                continue
            cluster, proc = split_key(key)
            job = decode(client.story(JobId(cluster=cluster, proc=proc)).ad.json)
            if fate == "held":
                self._notes[f"The first job left held: {_plain(job.string('HoldReason'))}"] = None
            else:
                cpus, memory, disk = (job.integer(f"Request{name}") for name in STANDARD)
                asked = (
                    f"{cpus} CPU{'s' * (cpus != 1)}, {memory:,} MB of memory and {disk // 1024:,} MB of disk"
                )
                self._notes[f"The first job left idle asks for {asked}."] = None


def _plain(reason: str) -> str:
    """The reason without its slot's name, which means nothing here, and without its advice."""
    return re.sub(r"Error from \S+ |  Consider.*", "", reason)


def _clusters(jobs: Sequence[RecordedJob], largest: int) -> Iterator[list[RecordedJob]]:
    """The jobs, in runs that arrive together and are alike."""
    for _, alike in itertools.groupby(jobs, lambda job: (job.arrival, id(job.ad), job.category)):
        while cluster := list(itertools.islice(alike, largest)):
            yield cluster


def _user_and_group(job: ClassAd) -> tuple[str, str]:
    group, _, user = job.string("AccountingGroup").rpartition(".")
    user = job.string("AcctGroupUser") or job.string("Owner") or user
    return user, job.string("AcctGroup") or group


def _outcome(job: RecordedJob, fail_at: float) -> Runs:
    busy = (
        job.ad.number("RequestCpus", 1) if job.cpu_seconds is None else job.cpu_seconds / max(job.seconds, 1)
    )
    peak = Runs(
        seconds=job.seconds * (1 - fail_at), memory=job.memory, disk=job.disk, cpus=busy, then=job.ending
    )
    return Runs(seconds=job.seconds * fail_at, cpus=busy, then=peak)
