"""Builds the schedd's requests from plain values, for `Client` and for DAGMan, which calls asynchronously.

A `constraint` here is as it travels in a message: `condorlet.proto.text.to_field` has been applied to it.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from condorlet.classad import ClassAd, encode
from condorlet.errors import InputError
from condorlet.proto.common_pb2 import Ad, Query
from condorlet.proto.schedd_pb2 import ActRequest, EditRequest, JobQuery, Selection, SubmitPart
from condorlet.proto.text import origin_message, to_field

if TYPE_CHECKING:
    from condorlet.lang.submit.jobs import Cluster
    from condorlet.lang.submit.origins import Origin
    from condorlet.model.outcomes import Outcome

_PART_BYTES = 128 << 10


class ClusterAds(NamedTuple):
    """A cluster to submit whose ads were not made from a submit description."""

    id: int
    ad: ClassAd
    jobs: Iterable[ClassAd]
    origins: Sequence[Origin]


class Submitted(NamedTuple):
    """A cluster that was queued, and how many jobs it has."""

    cluster: int
    jobs: int


def require_utf8(text: str) -> str:
    """Return a name that is to go into a message unescaped. Raises InputError if it cannot."""
    try:
        text.encode()
    except UnicodeEncodeError:
        shown = text.encode(errors="surrogateescape").decode(errors="backslashreplace")
        raise InputError(None, f"{shown} has bytes that are not UTF-8.") from None
    return text


def job_id(word: str) -> tuple[int, int | None] | None:
    """The cluster and proc of "12.3", or of "12" with no proc. None for any other word."""
    if match := re.fullmatch(r"([0-9]{1,18})(?:\.([0-9]{1,18})?)?", word):
        return int(match[1]), int(match[2]) if match[2] else None
    return None


def selection(words: Iterable[str]) -> Selection:
    """The jobs that the words name. Each word is a job id, a cluster or an owner."""
    chosen = Selection()
    for word in words:
        match job_id(word):
            case None:
                chosen.owners.append(require_utf8(word))
            case int(cluster), None:
                chosen.clusters.append(cluster)
            case int(cluster), int(proc):
                chosen.jobs.add(cluster=cluster, proc=proc)
    return chosen


def job_query(projection: Iterable[str], jobs: Selection | None = None, constraint: str = "") -> JobQuery:
    return JobQuery(selection=jobs, query=Query(constraint=constraint, projection=projection))


def act_request(
    action: ActRequest.Action,
    jobs: Selection,
    constraint: str = "",
    *,
    reason: str | None = "",
    subcode: int = 0,
) -> ActRequest:
    """An empty `reason` gives HTCondor's usual one, and None gives none."""
    request = ActRequest(action=action, selection=jobs, constraint=constraint, subcode=subcode)
    request.reason, request.without_reason = to_field(reason or ""), reason is None
    return request


def edit_request(values: ClassAd, jobs: Selection, constraint: str = "") -> EditRequest:
    return EditRequest(selection=jobs, constraint=constraint, values=Ad(json=encode(values)))


def submit_parts(
    clusters: Iterable[Cluster | ClusterAds], outcomes: Sequence[Outcome] = ()
) -> Iterator[SubmitPart]:
    """The messages of one submit, made as the jobs are. With `outcomes`, the jobs play those."""
    part = None  # held back until it is known whether it is the last
    for cluster in clusters:
        size = origins_sent = 0
        for index, job in enumerate(cluster.jobs):
            if part is None or not index or size > _PART_BYTES:
                if part is not None:
                    yield part
                part, size = SubmitPart(cluster=cluster.id), 0
            if not index:
                part.shared.json = encode(_scripted(cluster.ad, outcomes) if outcomes else cluster.ad)
            if origins_sent < len(cluster.origins):
                part.origins.extend(map(origin_message, cluster.origins[origins_sent:]))
                origins_sent = len(cluster.origins)
            part.jobs.add(json=(text := encode(job)))
            size += len(text)
    if part is not None:
        part.last = True
        yield part


def clusters_in(parts: Iterable[SubmitPart]) -> list[Submitted]:
    sizes: Counter[int] = Counter()
    for part in parts:
        sizes[part.cluster] += len(part.jobs)
    return [Submitted(*each) for each in sizes.items()]


def _scripted(shared: ClassAd, outcomes: Sequence[Outcome]) -> ClassAd:
    from condorlet.model.outcomes import script

    script(shared := shared.copy(), outcomes)
    return shared
