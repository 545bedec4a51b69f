"""Pieces together, from a user log, the ad that each job would have left in the history."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator

from condorlet.analysis.replay.history.needs import FIRST_REQUESTS
from condorlet.analysis.replay.jobs import MEMORY_STEPS
from condorlet.classad import ClassAd
from condorlet.errors import CondorletError, InputError, Place
from condorlet.lang.codes import JobStatus, Overuse, Reason
from condorlet.model.userlog.event_ads import event_ad
from condorlet.model.userlog.event_types import JobEventType as Kind
from condorlet.model.userlog.job_ads import ENDS_OF_A_RUN
from condorlet.model.userlog.reader import events_in

_RESOURCES = ("Cpus", "Memory", "Disk", "GPUs")
_HALF_A_YEAR = 183 * 86400


class _LoggedJob:
    def __init__(self, cluster: int, proc: int) -> None:
        self.ad = ClassAd({"ClusterId": cluster, "ProcId": proc, "JobStatus": JobStatus.IDLE})
        self.ad.update({"NumJobStarts": 0, FIRST_REQUESTS: True})
        self._began: int | None = None
        self._suspended = 0
        self._outgrown: list[int] = []
        """The sizes of the slots whose memory was too small."""

    def take(self, kind: int, event: ClassAd, when: int) -> None:
        ad = self.ad
        match kind:
            case Kind.SUBMIT:
                ad["QDate"] = when
                if isinstance(notes := event.get("StructuredNotes"), ClassAd):
                    ad.update(notes)
            case Kind.EXECUTE:
                self._executing(event, when)
            case Kind.IMAGE_SIZE if "MemoryUsage" in event:
                ad["MemoryUsage"] = max(ad.integer("MemoryUsage"), event.integer("MemoryUsage"))
            case Kind.JOB_SUSPENDED:
                self._suspended = when
            case Kind.JOB_UNSUSPENDED if self._suspended:
                ad["CommittedSuspensionTime"] = ad.integer("CommittedSuspensionTime") + when - self._suspended
            case Kind.JOB_AD_INFORMATION:
                ad.update({name: item for name, item in event.items() if name not in ad})
            case Kind.JOB_EVICTED if "ReasonCode" in event:
                self._stopped(event.integer("ReasonCode"), event.integer("ReasonSubCode"))
            case Kind.JOB_HELD | Kind.REMOTE_ERROR if "HoldReasonCode" in event:
                self._stopped(event.integer("HoldReasonCode"), event.integer("HoldReasonSubCode"))
            case Kind.JOB_TERMINATED:
                self._terminated(event)
        if kind in ENDS_OF_A_RUN:
            ad.update({"LastJobStatus": ad["JobStatus"], "JobStatus": ENDS_OF_A_RUN[kind]})
            if self._began is not None:
                ad["LastRemoteWallClockTime"], self._began = max(when - self._began, 0), None

    def _executing(self, event: ClassAd, when: int) -> None:
        ad, self._began = self.ad, when
        ad.update({"NumJobStarts": ad.integer("NumJobStarts") + 1, "JobStatus": JobStatus.RUNNING})
        ad.update({"JobCurrentStartDate": when, "CommittedSuspensionTime": 0, "VacateReasonCode": 0})
        if isinstance(slot := event.get("ExecuteProps"), ClassAd):
            for name in _RESOURCES:
                if slot.integer(name):
                    ad[f"{name}Provisioned"] = ad[f"Request{name}"] = slot.integer(name)

    def _stopped(self, code: int, subcode: int) -> None:
        if self.ad.integer("VacateReasonCode"):
            return
        self.ad.update({"VacateReasonCode": code, "VacateReasonSubCode": subcode})
        is_for_memory = subcode == Overuse.MEMORY or (code == Reason.JobOutOfResources and not subcode)
        if is_for_memory and (size := self.ad.integer("MemoryProvisioned")):
            self._outgrown.append(size)

    def _terminated(self, event: ClassAd) -> None:
        ad = self.ad
        for name in _RESOURCES:
            for theirs, ours in (
                (f"Request{name}",) * 2,
                (f"{name}Usage",) * 2,
                (name, f"{name}Provisioned"),
            ):
                if theirs in event:
                    ad[ours] = event[theirs]
        ad.update({"ExitBySignal": "TerminatedBySignal" in event, "ExitCode": event.integer("ReturnValue")})
        ad["ExitSignal"] = event.integer("TerminatedBySignal")
        if times := re.findall(r"(\d{1,9}) (\d\d):(\d\d):(\d\d)", event.string("RunRemoteUsage")):
            ad["RemoteUserCpu"] = sum(
                int(days) * 86400 + int(hours) * 3600 + int(minutes) * 60 + int(seconds)
                for days, hours, minutes, seconds in times
            )

    def finished(self) -> ClassAd:
        """The ad, with the sizes that the job went through as its first request and its later ones."""
        first, *later = sorted({*self._outgrown, self.ad.integer("RequestMemory")})
        if first and later and self.ad.integer("RequestMemory") == later[-1]:
            self.ad.update({"RequestMemory": first, MEMORY_STEPS: ", ".join(f"{size}MB" for size in later)})
        return self.ad


def ads_in(text: str, name: str) -> Iterator[ClassAd]:
    jobs: dict[tuple[int, int], _LoggedJob] = {}
    year, latest = time.localtime().tm_year, 0
    for entry in events_in(text.encode(errors="surrogateescape")):
        try:
            event, when = event_ad(entry, year)
            if when < latest - _HALF_A_YEAR and (later := event_ad(entry, year + 1))[1] != when:
                (event, when), year = later, year + 1  # an old log's dates have no year
        except CondorletError as error:
            line = text.count("\n", 0, text.find(entry.text)) + 1
            raise InputError(Place(name, line), str(error)) from None
        id, latest = (entry.cluster, entry.proc), when
        if entry.proc < 0:
            continue
        if entry.kind == Kind.SUBMIT and id in jobs:
            yield jobs.pop(id).finished()  # another pool has given out the same number
        if id not in jobs:
            jobs[id] = _LoggedJob(*id)
        jobs[id].take(entry.kind, event, when)
    yield from (job.finished() for job in jobs.values())
