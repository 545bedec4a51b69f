"""Brings spooled jobs' output and user logs to this machine."""

import math
import os
import secrets
from collections.abc import Iterator
from typing import NamedTuple

from condorlet.classad import ClassAd
from condorlet.client.client import Client
from condorlet.client.requests import job_query
from condorlet.client.spooling import signatures
from condorlet.client.spooling.late_delivery import HeadClock, LateDelivery, plan_of
from condorlet.client.spooling.logs import SpooledLog, copy_logs, logs_of
from condorlet.lang.codes import JobStatus
from condorlet.model.job_terms import SHADOW, SPOOLED, is_of_local_universe, is_spooled, shadow_of
from condorlet.model.query import id_of
from condorlet.model.transfer.match_time import recorded_paths
from condorlet.model.transfer.plan import Plan
from condorlet.proto import services
from condorlet.proto.common_pb2 import JobId
from condorlet.proto.internal.spool_pb2 import SpooledJobs
from condorlet.proto.schedd_pb2 import Selection
from condorlet.runtime.clock import wall_time
from condorlet.runtime.ownership import TOKEN_SUBJECT, owns
from condorlet.runtime.rpc.errors import RpcError

_Key = tuple[int, int]

_JOBS_PER_CALL = 500
_MATCHED = [f"MATCH_EXP_{name}" for name in signatures.SIGNED]
_STANDING = ("JobStatus", "JobUniverse", "CompletionDate", SHADOW)
_PROJECTION = [
    *_STANDING,
    "Owner",
    "QDate",
    SPOOLED,
    TOKEN_SUBJECT,
    signatures.ATTRIBUTE,
    *signatures.SIGNED,
    *_MATCHED,
]


class Fetched(NamedTuple):
    """The result of a fetch."""

    finished: list[_Key]
    """Jobs whose whole output is now here."""
    unfinished: list[_Key]
    """Jobs that have not completed, whose output so far is now here."""
    failures: list[str]
    remarks: list[str]
    delivered: list[_Key]
    """Jobs that were asked for, and whose shadows have already put their output in place."""


def fetch(client: Client, selection: Selection, constraint: str = "", into: str | None = None) -> Fetched:
    """Fetch the output and the user logs of the selected jobs.

    Other people's jobs, and those that were not spooled, are passed over unless the selection names them.
    With `into`, a job's output goes to `into/<cluster>.<proc>/` and not where its submit file says.
    """
    jobs = {id_of(job): job for job in client.query_all(job_query(_PROJECTION, selection, constraint))}
    result = Fetched([], [], [], [], [])
    if client.is_remote and (selection.jobs or selection.clusters):
        left = client.history(
            job_query(
                ["ClusterId", "ProcId", SHADOW], Selection(jobs=selection.jobs, clusters=selection.clusters)
            )
        )
        result.delivered.extend(id_of(job) for job in left if SHADOW in job)
    result.failures.extend(_missing(selection, {*jobs, *result.delivered}))
    destinations = _Destinations(client, into)
    refusals: dict[str, None] = {}
    plans: dict[_Key, Plan] = {}
    logs: dict[SpooledLog, str] = {}
    for key, job in jobs.items():
        if (
            shadow_of(job)
            and (is_of_local_universe(job) or _is_delivered(job))
            and owns(client.whoami(), job)
        ):
            result.delivered.append(key)
        elif refusal := destinations.refusal(job, is_named=bool(selection.ListFields())):
            refusals[refusal] = None
        elif is_spooled(job) and owns(client.whoami(), job):
            plans[key] = destinations.plan(job)
            logs.update({} if shadow_of(job) else destinations.logs(job))
    result.failures.extend(refusals)
    if into is not None and plans:
        os.makedirs(into, exist_ok=True)
    keys = sorted(plans, key=lambda key: jobs[key].number("CompletionDate") or math.inf)
    clock = HeadClock()
    for start in range(0, len(keys), _JOBS_PER_CALL):
        wanted = {key: plans[key] for key in keys[start : start + _JOBS_PER_CALL]}
        batch = _Batch(client, jobs, wanted, result, clock)
        # An administrator's look at someone's output is not their fetch.
        batch.confirm([key for key in batch.fetch() if destinations.is_ours(jobs[key])])
    # After the files, so that the log tells of every end whose output has come.
    result.failures.extend(copy_logs(client, logs))
    return result


def _is_delivered(job: ClassAd) -> bool:
    return job.integer("JobStatus") == JobStatus.COMPLETED


def _ids(keys: list[_Key]) -> SpooledJobs:
    return SpooledJobs(jobs=[JobId(cluster=cluster, proc=proc) for cluster, proc in keys], oldest_first=True)


def _missing(selection: Selection, jobs: set[_Key]) -> Iterator[str]:
    for id in selection.jobs:
        if (id.cluster, id.proc) not in jobs:
            yield f"Job {id.cluster}.{id.proc} is not in the queue."


class _Destinations:
    """Decides where each job's files may be written. It trusts no path that only the head vouches for."""

    def __init__(self, client: Client, into: str | None) -> None:
        self._client = client
        self._into = None if into is None else os.path.abspath(into)
        self._key = signatures.read_key() if client.is_shared else None

    def refusal(self, job: ClassAd, *, is_named: bool) -> str:
        cluster = job.integer("ClusterId")
        if not owns(self._client.whoami(), job):
            return f"Permission denied to read the files of cluster {cluster}" * is_named
        if not is_spooled(job):
            return f"Cluster {cluster} was not spooled, so there is nothing to fetch." * is_named
        if (
            self._into
            or (not self._client.is_remote and self.is_ours(job))
            or signatures.is_signed(self._key, job)
        ):
            return ""
        return (
            f"Cluster {cluster} was not submitted from this account, or its paths have changed since, "
            "so nothing is written where its ads say.\n"
            f"  Choose the place yourself: condor_transfer_data -into <folder> {cluster}"
        )

    def plan(self, job: ClassAd) -> Plan:
        if self._into:
            # Whatever the sandbox sent, under the name that it had there.
            folder = "{}.{}".format(*id_of(job))
            return Plan(ClassAd({"Iwd": self._into, "OutputDestination": folder, "TransferOutput": "."}))
        paths = ClassAd(signatures.signed_values(job))
        return plan_of(paths, recorded_paths(job), is_shared=self._client.is_shared)

    def logs(self, job: ClassAd) -> dict[SpooledLog, str]:
        logs = logs_of(ClassAd(signatures.signed_values(job)))
        if self._into:
            return {log: os.path.join(self._into, f"{log.cluster}.log") for log in list(logs.values())[:1]}
        return {log: path for path, log in logs.items()}

    def is_ours(self, job: ClassAd) -> bool:
        """Whether the job was submitted with our token's name or, for the pool's own account, with none."""
        return job.parent is not None and job.parent.string(TOKEN_SUBJECT) == self._client.whoami().name


class _Batch:
    """Fetches the output of as many jobs as go in one call."""

    def __init__(
        self,
        client: Client,
        jobs: dict[_Key, ClassAd],
        plans: dict[_Key, Plan],
        result: Fetched,
        clock: HeadClock,
    ) -> None:
        self._clock = clock
        self._jobs = jobs
        self._client = client
        self._spool = client.connect(services.BlockingSpool, "schedd")
        self._wanted = plans
        self._result = result
        self._finished: list[_Key] = []

    def fetch(self) -> list[_Key]:
        """Fetch the output. Returns the jobs whose whole output is now here."""
        self._client.retry_transfer(self._fetch_the_rest)
        self._result.failures.extend(
            "Job {}.{} left the queue before its output could be fetched.".format(*key)
            for key in self._wanted
        )
        self._result.finished.extend(self._finished)
        return self._finished

    def confirm(self, keys: list[_Key]) -> None:
        """Have the schedd set the jobs' StageOutFinish, which a `leave_in_queue` may wait for."""
        if keys:
            self._client.retry(lambda: self._spool.fetched(_ids(keys)))

    def _fetch_the_rest(self) -> None:
        asked = wall_time()
        parts = self._spool.fetch(_ids(list(self._wanted)))
        for first in parts:
            if (key := (first.job.cluster, first.job.proc)) not in self._wanted:
                raise RpcError("The schedd sent the files of a job that was not asked for.")
            if first.submitted != self._jobs[key].integer("QDate"):
                raise RpcError("Job {}.{} is another by now, as after a restore. Fetch again.".format(*key))
            self._clock.note(asked, first.now, wall_time())
            written, prefix = self._clock.ours(first.written), f".condorlet-{secrets.token_hex(6)}-"
            delivery = LateDelivery(self._wanted[key], written, prefix, is_shared=self._client.is_shared)
            failure = delivery.receive(first, parts)
            self._result.remarks.extend("Job {}.{}: {}".format(*key, each) for each in delivery.remarks())
            if failure:
                self._result.failures.append("Job {}.{}: {}".format(*key, failure))
            else:
                (self._finished if first.finished else self._result.unfinished).append(key)
            del self._wanted[key]
