"""What a submit goes through: the schedd's own attributes, then the site's transforms and checks."""

from collections import Counter
from collections.abc import Iterator
from functools import lru_cache, partial
from typing import NamedTuple

from condorlet.classad import (
    UNDEFINED,
    ClassAd,
    Expr,
    conjuncts,
    decode,
    encode,
    is_true,
    literal,
    parse,
    unparse,
)
from condorlet.lang.codes import JobStatus, Reason
from condorlet.lang.config import Config
from condorlet.lang.config.transforms import Transform, load_transforms
from condorlet.model.causes import printable
from condorlet.model.owner_accounts import OS_USER
from condorlet.proto.common_pb2 import Origin
from condorlet.proto.internal.spool_pb2 import ShadowSubmit
from condorlet.proto.schedd_pb2 import SubmitPart
from condorlet.runtime.rpc.callers import Caller
from condorlet.runtime.rpc.errors import Refused
from condorlet.schedd.job import Cluster, Job, job_key
from condorlet.schedd.queue import lifecycle
from condorlet.schedd.queue.eviction_transforms import (
    GIVEN,
    SCHEDDS_OWN,
    eviction_transforms,
    plain_transform,
)
from condorlet.schedd.queue.frozen import FrozenAttributes
from condorlet.schedd.requests import permissions
from condorlet.schedd.requests.os_users import OsUsers
from condorlet.schedd.userlog import log_text

_UNLIMITED = 2**31 - 1
_VETTED = frozenset({"jobstatus", "clusterid", "userlog", "dagmannodeslog", *map(str.lower, SCHEDDS_OWN)})
_FROM_THE_PROXY = frozenset({"x509userproxysubject", "x509userproxyemail"})
"""Secure attributes that condor_submit reads from the proxy, where in HTCondor the schedd does."""
_ADDED_HERE = frozenset(
    {"qdate", "enteredcurrentstatus", "stageinstart", "stageinfinish", "totalsubmitprocs"}
    | {"user", "firstjobmatchdate", "maxtransferinputmb", "maxtransferoutputmb"}
)
"""What a cluster's ad gets from the schedd's clock and config, and so may differ in a repeat."""


class _Requirement(NamedTuple):
    name: str
    holds: Expr
    reason: Expr | None
    is_warning: bool


class Admission:
    """The site's settings for submits."""

    def __init__(self, config: Config, schedd: ClassAd) -> None:
        self.schedd = schedd
        self.domain = config.get("UID_DOMAIN") or ""
        self.os_users = OsUsers(config)
        frozen = FrozenAttributes(config)
        self.secure = frozen.secure - GIVEN - lifecycle.FIXED - _FROM_THE_PROXY
        self.ignores_secure = frozen.ignores_secure
        self.groups = frozen.groups
        self.vetted = _VETTED | self.secure
        """A job that sets none of these fares like any other of its cluster."""
        self.transforms = load_transforms(config)
        self.plain_transform = lru_cache(256)(partial(plain_transform, config))
        self.requirements = [
            _Requirement(
                name,
                holds,
                config.expr_if_sound(f"{knob}_REASON"),
                config.boolean(f"{knob}_IS_WARNING", False),
            )
            for name in config.words("SUBMIT_REQUIREMENT_NAMES")
            if (holds := config.expr_if_sound(knob := f"SUBMIT_REQUIREMENT_{name}")) is not None
        ]
        self.defaults = {
            f"MaxTransfer{way}MB": limit
            for way in ("Input", "Output")
            if (limit := config.expr(f"MAX_TRANSFER_{way.upper()}_MB")) is not None and limit != parse("-1")
        }
        knobs = ("MAX_JOBS_PER_SUBMISSION", "MAX_JOBS_PER_OWNER", "MAX_JOBS_SUBMITTED")
        self._limits = {knob: config.integer(knob, _UNLIMITED) for knob in knobs}

    def check_limit(self, knob: str, jobs: int) -> None:
        if jobs > self._limits[knob]:
            raise Refused(
                f"That would make {jobs} jobs, and {knob} is {self._limits[knob]}. Nothing was queued."
            )


class Submission:
    """One submit, gathered part by part. Nothing in the queue changes until all of it is accepted."""

    def __init__(self, admission: Admission, now: float, caller: Caller, *, spooled: bool) -> None:
        if not spooled:
            permissions.check_may_name_paths(caller)
        self.admission = admission
        self.caller = caller
        self._spooled = spooled
        self.shadow: ShadowSubmit | None = None
        """Who is to deliver the results of a spooled submit. Set it before the first part is added."""
        self.clusters: dict[int, Cluster] = {}
        self.unstored: list[Job] = []
        self.logged: set[int] = set()
        """The clusters in which a job may have a user log."""
        self.warnings: dict[str, None] = {}
        self._now = now
        self._transformed: set[tuple[int, str]] = set()

    def add(self, part: SubmitPart) -> Iterator[None]:
        """Take in one part of the submit. Yields after each job, so that the caller can pause."""
        if part.cluster not in self.clusters:
            self._open(part)
        cluster = self.clusters[part.cluster]
        cluster.origins += part.origins
        prefix, suffix = f"{self.admission.schedd.string('Name')}#{cluster.id}.", f"#{int(self._now)}"
        is_factory, is_guarded = cluster.is_factory, self._spooled or bool(self.caller.name)
        has_rules = is_guarded or bool(self.admission.transforms or self.admission.requirements)
        usual_is_vetted = False
        for proc, sent in enumerate(part.jobs, _size(cluster)):
            ad = decode(sent.json, cluster.ad)
            if ad.get("ProcId") != proc:
                raise Refused(f"Job {cluster.id}.{proc} came with another ProcId. Nothing was queued.")
            ad["GlobalJobId"] = f"{prefix}{proc}{suffix}"
            is_usual = not has_rules and self.admission.vetted.isdisjoint(ad.own_keys())
            if not (is_usual and usual_is_vetted):
                self._vet(cluster, ad, proc, is_guarded)
                usual_is_vetted |= is_usual
            self.unstored.append(job := Job(cluster, job_key(cluster.id, proc), ad))
            if is_factory:
                cluster.waiting[job.key] = job
            else:
                cluster.add(job)
            yield
        self.admission.check_limit("MAX_JOBS_PER_SUBMISSION", self.jobs_by_owner().total())

    def jobs_by_owner(self) -> Counter[str]:
        """How many jobs count against the limits, by owner. Jobs that wait to be materialized do not."""
        counts: Counter[str] = Counter()
        for cluster in self.clusters.values():
            counts[cluster.ad.string("Owner")] += len(cluster.jobs)
        return counts

    def is_repeat_of(self, stored: ClassAd) -> bool:
        """Whether the stored cluster of the same id came from this very submit."""
        cluster = self.clusters[stored.integer("ClusterId")]
        if "DAGNodeName" in stored:  # Its manager reads the node's file afresh for each repeat.
            return all(stored.get(name) == cluster.ad.get(name) for name in ("DAGManJobId", "DAGNodeName"))
        sent = decode(encode(cluster.ad))  # as the store would give it back
        names = {*stored.own_keys(), *sent.own_keys()} - _ADDED_HERE
        is_alike = all(unparse(stored.get(n, UNDEFINED)) == unparse(sent.get(n, UNDEFINED)) for n in names)
        return is_alike and stored.get("TotalSubmitProcs") == _size(cluster)

    def close(self) -> list[Cluster]:
        """The clusters that have jobs, ready to be queued."""
        for cluster in self.clusters.values():
            cluster.ad["TotalSubmitProcs"] = _size(cluster)
            cluster.text = encode(cluster.ad)
        return [cluster for cluster in self.clusters.values() if _size(cluster)]

    def _open(self, part: SubmitPart) -> None:
        ad = decode(part.shared.json or "{}")
        self._drop_secure(ad)
        permissions.give(ad, self.caller, self._now, spooled=self._spooled, shadow=self.shadow)
        if self._spooled:
            permissions.check_job(self.caller, ad)
            ad.discard(OS_USER)
            if self.admission.os_users.has_account(self.caller):
                ad[OS_USER] = self.caller.name
        if not (owner := ad.string("Owner")):
            raise Refused(f"Cluster {part.cluster} has no Owner. Nothing was queued.")
        ad.update({"ClusterId": part.cluster, "User": f"{owner}@{self.admission.domain}"})
        ad.update({"QDate": int(self._now), "EnteredCurrentStatus": int(self._now)})
        ad.update({name: value for name, value in self.admission.defaults.items() if name not in ad})
        lifecycle.round_sizes(ad)
        _count_hold(ad)
        self.clusters[part.cluster] = Cluster(part.cluster, ad, "", [])

    def _vet(self, cluster: Cluster, ad: ClassAd, proc: int, is_guarded: bool) -> None:
        """Transform and check a job.

        With no guard or site rules, jobs that set none of `Admission.vetted` fare alike.
        """
        if ad.get("JobStatus") != cluster.ad.get("JobStatus"):
            _count_hold(ad)
        if is_guarded:
            self._guard(ad, proc)
        asked_group = ad.get("AccountingGroup")
        for transform in self.admission.transforms:
            self._transform(cluster, ad, transform)
            if is_guarded:
                permissions.restore_given(ad)
        for name in () if is_guarded else SCHEDDS_OWN:
            if name.lower() in ad.own_keys():
                ad.discard(name)
        self._drop_secure(ad)
        if is_guarded and ad.get("AccountingGroup") == asked_group:  # Otherwise the site has chosen it.
            permissions.check_group(self.admission.groups, self.caller, ad)
        self._check(cluster, ad)
        if log_text.names_a_log(ad):
            self.logged.add(cluster.id)

    def _drop_secure(self, ad: ClassAd) -> None:
        """Take out what only the schedd may set, whether the submit or a transform has set it."""
        if not (keys := self.admission.secure.intersection(ad.own_keys())):
            return
        for name in [name for name in ad if name.lower() in keys]:
            cause = f"{printable(name)} is a secure attribute, which only the schedd may set."
            if not self.admission.ignores_secure:
                raise Refused(f"{cause} Nothing was queued.")
            self.warnings[f"{cause} It is left out."] = None
            ad.discard(name)

    def _guard(self, ad: ClassAd, proc: int) -> None:
        ad["ProcId"] = proc
        permissions.restore_given(ad)
        if not self._spooled:
            return
        permissions.check_job(self.caller, ad)
        for tag, body in eviction_transforms(ad):
            if self.admission.plain_transform(tag, body) is None:
                raise Refused(
                    f"TransformBody_{printable(tag, 100)} must be a few plain edits, with no macros, "
                    "patterns, conditions or includes, since the job is spooled. Nothing was queued."
                )

    def _transform(self, cluster: Cluster, ad: ClassAd, transform: Transform) -> None:
        before = ad.get("Requirements", True)
        changed = transform.apply(ad, self._now)
        if not changed or (cluster.id, transform.name) in self._transformed:
            return
        self._transformed.add((cluster.id, transform.name))
        source = f"JOB_TRANSFORM_{transform.name}"
        cluster.origins += [Origin(attribute=name, source=source) for name in changed]
        kept = set(conjuncts(literal(before)))
        for clause in conjuncts(literal(ad.get("Requirements", True))):
            if clause not in kept:
                text = printable(str(clause))
                cluster.origins.append(Origin(attribute="Requirements", clause=text, source=source))

    def _check(self, cluster: Cluster, ad: ClassAd) -> None:
        status = ad.get("JobStatus")
        if status not in (JobStatus.IDLE, JobStatus.HELD) or ad.get("ClusterId") != cluster.id:
            raise Refused("A job must start idle or held, in its own cluster. Nothing was queued.")
        for name, holds, reason, is_warning in self.admission.requirements:
            if is_true(holds.evaluate(self.admission.schedd, ad, self._now)):
                continue
            said = reason.evaluate(self.admission.schedd, ad, self._now) if reason else None
            text = said[:2000] if isinstance(said, str) else f"Submit requirement {name} not met."
            if not is_warning:
                raise Refused(f"{text}\n  SUBMIT_REQUIREMENT_{name} refused the job. Nothing was queued.")
            self.warnings[printable(text)] = None


def _size(cluster: Cluster) -> int:
    return len(cluster.jobs) + len(cluster.waiting)


def _count_hold(ad: ClassAd) -> None:
    if ad.get("JobStatus") == JobStatus.HELD:
        lifecycle.count_reason(ad, "NumHolds", Reason.SubmittedOnHold)
    elif ad.parent is not None:
        ad.discard("NumHolds")
        ad.discard("NumHoldsByReason")
