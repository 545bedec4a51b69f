"""condor_q's print formats: a user's file, or that of -io, -hold-codes or -factory."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

from condorlet.classad import ClassAd, unparse
from condorlet.commands.options.flags import Arguments
from condorlet.commands.print_format.functions import queue_functions
from condorlet.commands.print_format.language import PrintFormat, parse_print_format, read_print_format
from condorlet.commands.print_format.printing import in_order, records
from condorlet.lang.codes import JobStatus
from condorlet.model.query import id_of

_JOB = """
    ClusterId             AS ' ID'   PRINTF %4d.
    strcat(ProcId ?: "")  AS '   '   NOPREFIX
    Owner                 AS OWNER   WIDTH -14 PRINTAS OWNER OR ??
"""
_BUILT_IN = {
    "io": f"""SELECT {_JOB}
        NumJobStarts            AS RUNS      PRINTF %4d OR ?
        JobStatus               AS ST        PRINTAS JOB_STATUS
        BytesRecvd              AS ' INPUT'
        BytesSent               AS ' OUTPUT'
        BytesRecvd + BytesSent  AS ' RATE'   WIDTH 10 FIT
        JobUniverse             AS MISC
        WHERE TransferQueued =?= true || TransferringInput =?= true || TransferringOutput =?= true
        SUMMARY STANDARD
    """,
    "hold-codes": """SELECT
        Owner                 AS OWNER          WIDTH -14 PRINTAS OWNER OR ??
        HoldReasonCode        AS CODE           PRINTF %4d OR ?
        HoldReasonSubCode     AS /SUB           PRINTF /%-3d NOPREFIX
        JobCount              AS '   COUNT '    PRINTF %9d
        ClusterId             AS OLDEST_JOB_ID  PRINTAS JOB_ID
        EnteredCurrentStatus  AS HELD_SINCE     WIDTH 11 PRINTAS QDATE OR ??
        HoldReason            AS HOLD_REASON    WIDTH 0
    """,
    "factory": f"""SELECT {_JOB}
        QDate                     AS '  SUBMITTED'  WIDTH 11 PRINTAS QDATE
        JobMaterializeLimit       AS ' LIMIT'       PRINTF %6d
        JobsPresent               AS PRESNT         PRINTF %6d
        JobsRunning               AS '  RUN '       PRINTF %6d
        JobsIdle                  AS '  IDLE'       PRINTF %6d
        JobsHeld                  AS '  HOLD'       PRINTF %6d
        JobMaterializeNextProcId  AS NEXTID         PRINTF %6d
        JobFactoryPaused          AS MODE           PRINTAS JOB_FACTORY_MODE
        JobMaterializeDigestFile  AS DIGEST
    """,
}
_IDENTITY = ["ClusterId", "ProcId", "JobStatus", "JobUniverse"]
_FACTORY_RUNS, _FACTORY_IS_DONE = 0, 2


class QueueView(NamedTuple):
    """A print format, and the flag that asked for it."""

    flag: str
    form: PrintFormat

    @property
    def projection(self) -> list[str]:
        return self.form.projection(_IDENTITY + ["AutoClusterId"] * (self.form.grouping == "AUTOCLUSTER"))

    def text(self, jobs: Sequence[ClassAd], now: float, limit: int | None) -> Iterable[str]:
        pieces = records(self.form, in_order(self._rows(jobs, now), self.form.order, now), now, limit)
        return pieces if self.flag == "print-format" else (f"{line.rstrip()}\n" for line in pieces)

    def _rows(self, jobs: Sequence[ClassAd], now: float) -> Iterable[ClassAd]:
        if self.flag == "hold-codes":
            groups = _grouped(jobs, lambda job: _values(job, ("HoldReasonCode", "HoldReasonSubCode"), now))
            # As in HTCondor, the codes are in the order of their text.
            return (_counted(groups[key][0], groups[key]) for key in sorted(groups, key=str))
        if self.form.grouping == "AUTOCLUSTER":
            groups = _grouped((job for job in jobs if "AutoClusterId" in job), _autocluster)
            return (_counted(_common(each), each) for each in sorted(groups.values(), key=_first_autocluster))
        if self.form.grouping:
            names = [name for name in self.form.attributes() if name.lower() not in ("jobcount", "jobids")]
            groups = _grouped(jobs, lambda job: _values(job, names, now))
            return (_counted(_common(each, names, now), each) for each in groups.values())
        return jobs


def chosen_view(arguments: Arguments, flag: str) -> QueueView:
    functions = queue_functions(arguments.which("cputime", "cumulative-time"), "dag" in arguments)
    if flag == "print-format":
        return QueueView(flag, read_print_format(arguments.values(flag)[-1], functions))
    return QueueView(flag, parse_print_format(_BUILT_IN[flag], f"-{flag}", functions))


def factory_ads(firsts: Iterable[ClassAd], jobs: Iterable[ClassAd]) -> Iterator[ClassAd]:
    """Each factory's cluster ad, from the first of its jobs, with the counts of those in the queue."""
    members = _grouped(jobs, lambda job: job.integer("ClusterId"))
    for first in firsts:
        cluster, made = first.integer("ClusterId"), first.integer("JobMaterializeNextProcId")
        total = first.integer("TotalSubmitProcs")
        counts = Counter(job.integer("JobStatus") for job in members[cluster])
        ad = ClassAd(dict((first.parent or first).items()))
        ad.discard("ProcId")
        ad.update({"ClusterId": cluster, "JobFactoryId": cluster, "JobFactoryTotalProcs": total})
        ad["JobMaterializeLimit"] = first.get("JobMaterializeLimit", total)
        ad["JobMaterializeNextProcId"] = made
        ad["JobFactoryPaused"] = _FACTORY_RUNS if made < total else _FACTORY_IS_DONE
        ad["JobsPresent"], ad["JobsIdle"] = counts.total(), counts[JobStatus.IDLE]
        ad["JobsRunning"] = counts[JobStatus.RUNNING] + counts[JobStatus.TRANSFERRING_OUTPUT]
        ad["JobsHeld"] = counts[JobStatus.HELD]
        yield ad


def _grouped(jobs: Iterable[ClassAd], key: Callable[[ClassAd], Hashable]) -> dict[Hashable, list[ClassAd]]:
    groups: dict[Hashable, list[ClassAd]] = {}
    for job in jobs:
        groups.setdefault(key(job), []).append(job)
    return groups


def _autocluster(job: ClassAd) -> int:
    return job.integer("AutoClusterId")


def _first_autocluster(jobs: Sequence[ClassAd]) -> int:
    return _autocluster(jobs[0])


def _values(job: ClassAd, names: Iterable[str], now: float) -> tuple[str, ...]:
    return tuple(unparse(job.evaluate(name, None, now)) for name in names)


def _common(jobs: Sequence[ClassAd], evaluated: Sequence[str] = (), now: float = 0) -> ClassAd:
    """The attributes that all the jobs have alike, and the values of those that come out alike."""
    first = jobs[0]
    ad = ClassAd({name: item for name, item in first.items() if all(job.get(name) == item for job in jobs)})
    ad.update(
        {name: first.evaluate(name, None, now) for name in evaluated if name in first and name not in ad}
    )
    return ad


def _counted(ad: ClassAd, jobs: Sequence[ClassAd]) -> ClassAd:
    first, last = ("{}.{}".format(*id_of(job)) for job in (jobs[0], jobs[-1]))
    row = ad.copy()
    row["JobCount"] = len(jobs)
    row["JobIds"] = first if len(jobs) == 1 else f"{first} {'... ' * (len(jobs) > 2)}{last}"
    return row
