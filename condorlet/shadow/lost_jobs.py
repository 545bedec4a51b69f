"""Ends the user logs of jobs that the pool has lost, as a restore loses those submitted since its backup.

Otherwise `condor_wait`, and whatever else follows such a log, would wait for ever.
"""

import contextlib
import logging
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from condorlet.client.spooling.records import LoggedSubmit
from condorlet.model.transfer.disk import open_plain
from condorlet.model.transfer.faults import FILE_ERRORS
from condorlet.schedd.userlog import log_text

log = logging.getLogger(__name__)

_REASON = "The pool no longer has this job, as after a restore from a backup. Submit it again."
_BEGINNINGS = (b"000", b"035")
_HEADER = re.compile(rb"(000|005|009|035|036) \(([0-9]{1,18})\.(-?[0-9]{1,18})\.")

_Job = tuple[int, int]
"""A cluster and a proc. A factory's own events have the proc -1."""


def missing_ends(gone: Mapping[str, LoggedSubmit], now: float) -> dict[str, list[str]]:
    """By path, the events that end what the logs of these submits have begun and not ended."""
    submits_in: defaultdict[str, dict[int, tuple[str, int]]] = defaultdict(dict)
    for id, submit in gone.items():
        for path, start in submit.logs.items():
            submits_in[path].update(dict.fromkeys(submit.clusters, (id, start)))
    begun: defaultdict[tuple[str, _Job], set[str]] = defaultdict(set)
    ended: set[tuple[str, _Job]] = set()
    for path, submits in submits_in.items():
        for offset, code, job in _headers(path, min(start for _, start in submits.values())):
            if job[0] in submits and offset >= submits[job[0]][1]:
                key = submits[job[0]][0], job
                if code in _BEGINNINGS:
                    begun[key].add(path)
                else:
                    ended.add(key)
    made = Counter((id, cluster) for id, (cluster, proc) in begun if proc >= 0)
    events: defaultdict[str, list[str]] = defaultdict(list)
    for id, job in sorted(begun.keys() - ended, key=lambda key: (key[1][1] < 0, key[1])):
        if job[1] < 0:
            text = log_text.entry(36, job, now, log_text.cluster_removed(made[id, job[0]]))
        else:
            text = log_text.entry(9, job, now, f"Job was aborted.\n\t{_REASON}\n")
            log.warning("Job %d.%d: %s", *job, _REASON)
        for path in begun[id, job]:
            events[path].append(text)
    return events


def _headers(path: str, offset: int) -> Iterator[tuple[int, bytes, _Job]]:
    """The offset, code and job of each event that begins or ends a job or a factory."""
    with contextlib.suppress(*FILE_ERRORS), open(open_plain(path, os.O_RDONLY), "rb") as file:
        file.seek(offset)
        for line in file:
            if found := _HEADER.match(line):
                yield offset, found[1], (int(found[2]), int(found[3]))
            offset += len(line)
