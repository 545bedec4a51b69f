"""The ads that `Schedd.query` gives in place of jobs when it is asked for totals or groups."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from condorlet.classad import UNDEFINED, ClassAd, unparse
from condorlet.lang.codes import JobStatus, Universe

COUNTED = ("ClusterId", "ProcId", "JobStatus", "JobUniverse")
"""The attributes that these functions read."""

_STATUSES = {
    "Idle": JobStatus.IDLE,
    "Running": JobStatus.RUNNING,
    "Removed": JobStatus.REMOVED,
    "Completed": JobStatus.COMPLETED,
    "Held": JobStatus.HELD,
    "Suspended": JobStatus.SUSPENDED,
}


def summary(chosen: Iterable[ClassAd], everyone: Iterable[ClassAd]) -> ClassAd:
    """The ad that counts jobs by status. The scheduler universe is counted apart, as in HTCondor."""
    ad = ClassAd({"MyType": "Summary"})
    for whose, jobs in (("", chosen), ("Allusers", everyone)):
        counts: dict[str, Counter[int]] = {"": Counter(), "Scheduler": Counter()}
        for job in jobs:
            is_apart = job.integer("JobUniverse") == Universe.SCHEDULER
            counts["Scheduler" * is_apart][job.integer("JobStatus")] += 1
        for kind, count in counts.items():
            ad[f"{whose}{kind}Jobs"] = count.total()
            ad.update({f"{whose}{kind}{word}": count[status] for word, status in _STATUSES.items()})
    return ad


def groups(jobs: Iterable[ClassAd], names: Sequence[str]) -> list[ClassAd]:
    """An ad for each combination of the named attributes, with the number of jobs that have it."""
    alike: defaultdict[tuple[str, ...], list[ClassAd]] = defaultdict(list)
    for job in jobs:
        alike[tuple(unparse(job.get(name, UNDEFINED)) for name in names)].append(job)
    ads = []
    for number, members in enumerate(alike.values(), 1):
        ids = [f"{job['ClusterId']}.{job['ProcId']}" for job in members]
        ad = ClassAd({name: members[0][name] for name in names if name in members[0]})
        shown = ids if len(ids) < 3 else [ids[0], "...", ids[-1]]
        ad.update({"Id": number, "JobCount": len(ids), "JobIds": " ".join(shown)})
        ads.append(ad)
    return ads
