"""`htcondor2.Schedd` and `htcondor2.SubmitResult`."""

from __future__ import annotations

import os
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from condorlet import classad as own
from condorlet.bindings import backend, summaries
from condorlet.bindings.ads import ClassAd, ExprTree, constraint_text
from condorlet.bindings.collector import attribute_names
from condorlet.bindings.enums import JobAction, QueryOpt, TransactionFlag
from condorlet.bindings.errors import HTCondorException, Unsupported, reported_as, require
from condorlet.bindings.job_spec import JobSpec, checked, chosen, is_by_id, stop_at
from condorlet.bindings.lacking import with_lacking
from condorlet.bindings.submit import ItemData, Submit, describe
from condorlet.client.client import Client
from condorlet.client.environment import user_name
from condorlet.client.spooling import fetching, sending, shadowed
from condorlet.client.spooling.logs import logs_of
from condorlet.errors import InputError
from condorlet.lang.submit import Description
from condorlet.model.outcomes import Outcome
from condorlet.model.query import AdFilter, id_of, projected
from condorlet.proto.common_pb2 import Query
from condorlet.proto.schedd_pb2 import ActRequest, ActResult, JobQuery, Selection

_OWN_ITEMS: Any = object()
"""The default of `itemdata`, which differs from None: that leaves out the description's own items."""

_BAD_STATUS = (ActResult.WRONG_STATUS, ActResult.TOO_MANY_RELEASES, ActResult.RESULTS_WAITING)
_USUAL_REASON = "Python-initiated action"
_ACTIONS = {
    JobAction.Hold: ActRequest.HOLD,
    JobAction.Release: ActRequest.RELEASE,
    JobAction.Remove: ActRequest.REMOVE,
    JobAction.RemoveX: ActRequest.FORCE_REMOVE,
    JobAction.Vacate: ActRequest.VACATE,
    JobAction.VacateFast: ActRequest.VACATE_FAST,
    JobAction.Suspend: ActRequest.SUSPEND,
    JobAction.Continue: ActRequest.CONTINUE,
}


class SubmitResult:
    """What one call of `Schedd.submit` queued. `int()` of it is the cluster's id."""

    def __init__(self, cluster: int, jobs: int, shared: ClassAd, is_spooled: bool) -> None:
        self._cluster, self._jobs, self._shared, self._is_spooled = cluster, jobs, shared, is_spooled

    def __int__(self) -> int:
        return self._cluster

    def __repr__(self) -> str:
        return (
            f"SubmitResult(cluster={self._cluster}, first_proc=0, num_procs={self._jobs}, "
            f"clusterad={self._shared})"
        )

    def __str__(self) -> str:
        return f"Submitted {self._jobs} jobs into cluster {self._cluster},0 :\n{self._shared}"

    def cluster(self) -> int:
        return self._cluster

    def clusterad(self) -> ClassAd:
        """What the jobs share."""
        return self._shared

    def first_proc(self) -> int:
        """Each submit has a cluster of its own, so this is 0."""
        return 0

    def num_procs(self) -> int:
        return self._jobs


@with_lacking
class Schedd:
    """The schedd that `location`, an ad from a Collector, describes; or else the selected pool's."""

    def __init__(self, location: ClassAd | None = None) -> None:
        self._made_for = backend.current()
        address = None
        if location is not None:
            require(location, ClassAd, "location")
            address = str(location["MyAddress"])
            location.lookup("CondorVersion")  # HTCondor needs it, so a projection must not leave it out
        located = self._pool.target_of.get(address) if address else None
        self._target = located or self._pool.target()
        with reported_as(HTCondorException):
            client = self._client()
            if address and not located:
                known = [ad.string("MyAddress") for ad in client.ads("Scheduler", projection=["MyAddress"])]
                if address not in known:
                    raise HTCondorException(
                        f"{address} is not the schedd of {client.place}.\n"
                        "  Locate it with the Collector of its own pool."
                    )

    @property
    def _pool(self) -> backend.Backend:
        return backend.current(self._made_for)

    def __getstate__(self) -> dict[str, object]:
        return {"_target": self._target}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state, _made_for=backend.current())

    def _client(self) -> Client:
        return self._pool.client(self._target)

    def submit(
        self,
        description: Submit,
        count: int = 0,
        spool: bool = False,
        itemdata: ItemData | None = _OWN_ITEMS,
        queue: str | None = None,
    ) -> SubmitResult:
        """Queue one cluster, with `count` jobs for each item. By default its queue statement gives both."""
        if not isinstance(description, Submit):
            kind = type(description)
            raise TypeError(
                f"description must be the stand-ins' Submit, not {kind.__module__}.{kind.__name__}"
            )
        require(count, int, "count")
        if queue is not None and (count or itemdata is not _OWN_ITEMS):
            raise ValueError("queue goes with neither count nor itemdata")
        pool = self._pool
        with reported_as(HTCondorException):
            if itemdata is _OWN_ITEMS:
                holder = description if queue is None else Submit(queue=queue)
                jobs = describe(description, count, None, holder, pool)
            else:
                jobs = describe(description, count, itemdata, None, pool)
            if not jobs.cluster_sizes:
                raise HTCondorException("The queue statement asks for no job.")
            # A DAG's manager hands the outcomes on to its nodes, and plays none itself.
            result, remarks = self._send(jobs, spool, pool.outcomes if description._dag is None else ())
            pool.settle()
        for remark in (*jobs.warnings, *remarks):
            warnings.warn(remark, stacklevel=2)
        return result

    def _send(
        self, jobs: Description, spool: bool, outcomes: Sequence[Outcome]
    ) -> tuple[SubmitResult, list[str]]:
        shared, client = own.ClassAd(), self._client()
        is_spooled = spool or client.is_remote
        if spool:
            jobs.ask_to_spool()

        def note(job: own.ClassAd) -> None:
            nonlocal shared
            shared = job.parent or job
            # The one path that HTCondor's bindings look at. A job that plays outcomes needs no files.
            if not (outcomes or os.path.isdir(folder := job.string("Iwd"))):
                raise InputError(None, f"initialdir: no such directory: {folder}")
            if spool:
                paths = map(os.path.abspath, logs_of(job))
                self._pool.target_of.update(dict.fromkeys(paths, self._target))

        jobs.on_job = note
        if is_spooled:
            (*_, submitted), remarks = sending.submit(client, jobs, outcomes)
        else:
            (*_, submitted), remarks = client.submit(jobs, outcomes)
        return SubmitResult(submitted.cluster, submitted.jobs, ClassAd._of(shared), spool), remarks

    def spool(self, result: SubmitResult) -> None:
        """Nothing is left to send: a submit with `spool` takes the files along, so that it is all or none."""
        require(result, SubmitResult, "result")
        if not result._is_spooled:
            raise ValueError("result must be that of a submit with spool=True")

    def retrieve(self, job_spec: JobSpec) -> None:
        """Fetch the output and the user logs of spooled jobs."""
        selection, constraint = chosen(job_spec)
        with reported_as(HTCondorException):
            failures = fetching.fetch(self._client(), selection, constraint).failures
            self._pool.settle()
        if failures:
            raise HTCondorException("\n".join(failures))

    def query(
        self,
        constraint: object = "True",
        projection: list[str] = [],  # noqa: B006  (only read; a tuple would be refused)
        callback: Callable[[ClassAd], Any] | None = None,
        limit: int = -1,
        opts: QueryOpt = QueryOpt.Default,
    ) -> list[Any]:
        """The jobs in the queue; or with `callback`, what it returns for each, less None."""
        if opts & QueryOpt.AutoCluster:
            raise Unsupported("htcondor2.QueryOpt.AutoCluster")
        require(projection, list, "projection")
        # Here alone, HTCondor takes None for the name of an attribute, and so finds no job.
        text = "false" if constraint is None else constraint_text(constraint)
        request = JobQuery(query=Query(constraint=text, projection=attribute_names(projection)))
        with reported_as(HTCondorException):
            found = _queried(self._client(), request, int(limit), opts) if limit else []
        ads = [ClassAd._of(ad) for ad in found]
        return ads if callback is None else [each for each in map(callback, ads) if each is not None]

    def history(
        self,
        constraint: object = None,
        projection: Sequence[str] = (),
        match: int = -1,
        since: str | int | ExprTree | None = None,
    ) -> list[ClassAd]:
        """At most `match` jobs that have left the queue, the latest first, back to just after `since`."""
        return self._history(constraint, projection, match, since, epochs=False)

    def jobEpochHistory(
        self,
        constraint: object = None,
        projection: Sequence[str] = (),
        match: int = -1,
        since: str | int | ExprTree | None = None,
        **kwargs: object,
    ) -> list[ClassAd]:
        """As `history`, but with an ad for each run of each job, as the job was when the run ended."""
        wanted = kwargs.get("ad_type") or "EPOCH"
        require(wanted, (str, list), "ad_type")
        if set(re.findall(r"\w+", str(wanted).upper())) != {"EPOCH"}:
            raise Unsupported("An ad_type other than EPOCH in htcondor2.Schedd.jobEpochHistory")
        return self._history(constraint, projection, match, since, epochs=True)

    def _history(
        self,
        constraint: object,
        projection: Sequence[str],
        match: int,
        since: str | int | ExprTree | None,
        epochs: bool,
    ) -> list[ClassAd]:
        names = attribute_names(projection)
        text = constraint_text(constraint)
        query = Query(constraint=text and checked(text), projection=names, limit=max(int(match), 0))
        request = JobQuery(query=query, until=stop_at(since), epochs=epochs)
        with reported_as(HTCondorException):
            return [ClassAd._of(ad) for ad in _narrowed(self._client().history(request), names)]

    def act(
        self, action: JobAction, job_spec: JobSpec, reason: str | tuple[str, int] | None = None
    ) -> ClassAd:
        """Act on jobs, and count the outcomes.

        As in HTCondor, a reason counts only in a tuple with a subcode. Text alone leaves the jobs with none.
        """
        require(action, JobAction, "action")
        text, subcode = (
            reason if isinstance(reason, tuple) else (_USUAL_REASON if reason is None else None, 0)
        )
        digits = re.match(r"\s*-?\d+", str(subcode))
        selection, constraint = chosen(job_spec)
        text = None if text is None else f"{text} (by user {user_name()})"
        with reported_as(HTCondorException):
            client = self._client()
            results = client.act(
                _ACTIONS[action], selection, constraint, reason=text, subcode=int(digits[0]) if digits else 0
            )
            count = Counter(result.outcome for result in results)
            self._pool.settle()
            schedds = list(client.ads("Scheduler", projection=["TotalJobAds"]))
        if not is_by_id(selection):
            del count[ActResult.WRONG_STATUS], count[ActResult.NOT_FOUND]
        return ClassAd(
            {
                "TotalSuccess": count[ActResult.DONE],
                "TotalNotFound": count[ActResult.NOT_FOUND],
                "TotalAlreadyDone": count[ActResult.ALREADY_DONE],
                "TotalBadStatus": sum(count[each] for each in _BAD_STATUS),
                "TotalError": 0,
                "TotalPermissionDenied": count[ActResult.DENIED],
                "TotalChangedAds": int(count[ActResult.DONE] > 0),  # a flag in HTCondor, despite its name
                "TotalJobAds": sum(ad.integer("TotalJobAds") for ad in schedds),
            }
        )

    def edit(
        self, job_spec: JobSpec, attr: str, value: object, flags: TransactionFlag = TransactionFlag.Default
    ) -> int:
        """Set an attribute, and count the jobs. A str is an expression, so a string needs quotes in it."""
        require(flags, TransactionFlag, "flags")
        require(attr, str, "attr")
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", attr):
            raise HTCondorException(f"{attr!r} cannot be the name of an attribute.")
        if not isinstance(value, ExprTree) and "\n" in str(value):
            raise HTCondorException(f"The value of {attr} must be one line. For a ClassAd, pass its repr().")
        selection, constraint = chosen(job_spec)
        with reported_as(HTCondorException):
            item = value._tree if isinstance(value, ExprTree) else own.parse(str(value))
            client = self._client()
            if is_by_id(selection) and (missing := _not_queued(client, selection)):
                raise HTCondorException(f"Cannot set {attr}: no job {missing[0]} is in the queue.")
            count = shadowed.edit(client, own.ClassAd({attr: item}), selection, constraint)
            self._pool.settle()
        if not count:
            raise HTCondorException(f"Cannot set {attr}: no job in the queue matches {job_spec!r}.")
        return count

    def reschedule(self) -> None:
        """Have the negotiator begin a cycle, as each change of the queue does anyway."""
        with reported_as(HTCondorException):
            self._client().reschedule()
            self._pool.settle()


def _not_queued(client: Client, selection: Selection) -> list[str]:
    jobs = client.query(JobQuery(selection=selection, query=Query(projection=["ClusterId", "ProcId"])))
    present = {id_of(job) for job in jobs}
    return [f"{job.cluster}.{job.proc}" for job in selection.jobs if (job.cluster, job.proc) not in present]


def _queried(client: Client, request: JobQuery, limit: int, opts: QueryOpt) -> list[own.ClassAd]:
    names = list(request.query.projection)
    if opts & QueryOpt.DefaultMyJobsOnly:
        request.selection.owners.append(client.whoami().name or user_name())
    if opts & QueryOpt.GroupBy:
        request.query.projection.extend(summaries.COUNTED)
        return summaries.groups(client.query(request), names)[: limit if limit > 0 else None]
    if opts & QueryOpt.SummaryOnly:
        request.query.projection.extend(summaries.COUNTED)
        everyone = JobQuery(query=Query(projection=summaries.COUNTED))
        ads = [summaries.summary(list(client.query(request)), client.query(everyone))]
    else:
        request.query.limit = max(limit, 0)
        jobs = client.query(request)
        ads = list(_narrowed(_with_clusters(jobs) if opts & QueryOpt.IncludeClusterAd else jobs, names))
    for ad in ads:
        ad["ServerTime"] = int(client.now)
    return ads


def _with_clusters(jobs: Iterable[own.ClassAd]) -> Iterator[own.ClassAd]:
    cluster = None
    for job in jobs:
        if job.parent is not None and job.parent is not cluster:
            yield (cluster := job.parent)
        yield job


def _narrowed(jobs: Iterable[own.ClassAd], names: Sequence[str]) -> Iterator[own.ClassAd]:
    """The jobs with only the projection's attributes. The schedd sends their ids in any case."""
    wanted = AdFilter(Query(projection=names))
    return (projected(job.flattened(), wanted.names_for(job)) for job in jobs)
