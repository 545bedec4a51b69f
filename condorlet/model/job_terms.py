"""Facts about a job that two daemons must read alike from its ad."""

import functools
import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping

from condorlet.classad import ClassAd, Expr, parse
from condorlet.lang.codes import Universe

SPOOLED = "JobIsSpooled"
"""The attribute that marks a cluster whose files are in the spool. The schedd opens none of its paths."""
SHADOW, SHADOW_SUBMIT = "ShadowId", "ShadowSubmitId"
"""Which of its owner's shadows delivers a cluster's results, and that shadow's name for the submit."""
RESULTS_WAITING = "ResultsWaiting"
"""True for a job that has finished, and that completes when its shadow has delivered its results."""
OUTPUT_WAITING = "OutputWaiting"
"""The attempt whose output is still to be delivered. Until then the job does not leave the queue."""
DELIVERY_ERROR = "DeliveryError"
SHADOW_NODE = "shadow:"
"""What a shadow's name starts with. No node's name can."""

_LOCAL_UNIVERSES = (Universe.SCHEDULER, Universe.LOCAL)
_LIMIT = re.compile(r"([^\s,:]+)(?::([^\s,]*))?")

MEMORY_USAGE = parse("((ResidentSetSize + 1023) / 1024)")


def runs_beside_schedd(job: ClassAd) -> bool:
    """Whether the job runs with no slot: beside the schedd or, if it has one, beside its shadow."""
    return is_of_local_universe(job) and (not is_spooled(job) or bool(shadow_of(job)))


def is_of_local_universe(job: ClassAd) -> bool:
    return job.integer("JobUniverse") in _LOCAL_UNIVERSES


def is_dag_manager(job: ClassAd) -> bool:
    program = job.string("Cmd").rpartition("/")[2]
    return program == "condor_dagman" and job.integer("JobUniverse") == Universe.SCHEDULER


def is_skipped(job: ClassAd) -> bool:
    """Whether the job is to end as soon as it has a slot, because of skip_if_dataflow."""
    return job.get("DataflowJobSkipped") is True and job.boolean("SkipIfDataflow")


def note_placement(job: ClassAd, slot: str, size: Mapping[str, float], now: float) -> None:
    """Write into a job's ad that it has got a slot. It is done in the queue and in the job's own copy."""
    if (before := job.get("JobCurrentStartDate")) is not None:
        job["JobLastStartDate"] = before
    if "JobStartDate" not in job:
        job["JobStartDate"] = int(now)
    job["JobCurrentStartDate"] = job["ShadowBday"] = int(now)
    job["JobRunCount"], job["CurrentHosts"], job["OrigMaxHosts"] = job.integer("JobRunCount") + 1, 1, 1
    is_beside_schedd = runs_beside_schedd(job)
    if not (is_beside_schedd and job.integer("JobUniverse") == Universe.SCHEDULER):
        job["NumShadowStarts"] = job.integer("NumShadowStarts") + 1
    if is_beside_schedd:
        return
    job["NumJobMatches"] = job.integer("NumJobMatches") + 1
    job["RemoteHost"], job["LastMatchTime"] = slot, int(now)
    for name, amount in sorted(size.items()):
        job[f"{name}Provisioned"] = int(amount) if amount == int(amount) else amount


def freeze_requests(job: ClassAd, requested: Mapping[str, float]) -> None:
    """In a copy of a running job's ad, put in place of each request's expression its value at the match."""
    for name, amount in requested.items():
        if isinstance(job.get(f"Request{name}"), Expr) and not runs_beside_schedd(job):
            job[f"Request{name}"] = int(amount) if amount.is_integer() else amount


def requests(job: ClassAd, slot: ClassAd, resources: Iterable[str], now: float) -> dict[str, float]:
    """What the job asks for as it stands, before any rounding."""
    asked = ((name, job.number(f"Request{name}", -1.0, target=slot, now=now)) for name in resources)
    return {name: amount for name, amount in asked if amount >= 0}


def input_counts(job: ClassAd) -> ClassAd:
    """TransferInputFileCounts: how many inputs the job names, by protocol. CEDAR is HTCondor's own."""
    unlisted = (job.get("TransferExecutable") is not False) + (job.get("TransferIn") is not False)
    return _input_counts(job.string("TransferInput"), unlisted)


@functools.lru_cache(16)
def _input_counts(listed: str, unlisted: int) -> ClassAd:
    urls = (re.match(r"\s*(\w+)://", name) for name in listed.split(",") if name.strip())
    return ClassAd(Counter(CEDAR=unlisted) + Counter(url[1].upper() if url else "CEDAR" for url in urls))


def limits_of(job: ClassAd, slot: ClassAd, now: float) -> dict[str, float]:
    """The concurrency limits that the job would use: `Solver:2, db` as amounts by lower-case name.

    As in HTCondor, a count that is not above 0 means 1.
    """
    text = job.string("ConcurrencyLimits", target=slot, now=now)
    amounts: dict[str, float] = {}
    for name, count in _LIMIT.findall(text.encode(errors="replace").decode().lower()):
        try:
            amount = float(count)
        except ValueError:
            amount = 1.0
        amounts[name] = amounts.get(name, 0.0) + (amount if 0 < amount < math.inf else 1.0)
    return amounts


def as_submitted(job: ClassAd) -> ClassAd:
    """The cluster's ad, which nothing changes once it is queued."""
    while job.parent is not None:
        job = job.parent
    return job


def is_spooled(job: ClassAd) -> bool:
    return as_submitted(job).get(SPOOLED) is True


def shadow_of(job: ClassAd) -> str:
    """The name of the shadow that delivers the job's results; empty if none does."""
    id = (shared := as_submitted(job)).get(SHADOW)
    return shadow_name(shared.string("Owner"), id) if isinstance(id, str) and is_spooled(shared) else ""


def shadow_name(owner: str, id: str) -> str:
    return f"{SHADOW_NODE}{id}:{owner}"
