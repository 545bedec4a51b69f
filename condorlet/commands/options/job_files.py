"""Answers a query for jobs from files, with no pool: a user log, a file of ads, or a real pool's history."""

import itertools
import os
import pwd
import sys
from collections.abc import Collection, Iterable, Iterator

from condorlet.classad import ClassAd, ParseError, parse, references
from condorlet.model import history_file
from condorlet.model.query import AdFilter, id_of
from condorlet.proto.common_pb2 import Query
from condorlet.proto.schedd_pb2 import JobQuery, Selection
from condorlet.proto.text import from_field


def logged_jobs(path: str, request: JobQuery, now: float) -> Iterator[ClassAd]:
    from condorlet.model.userlog.job_ads import jobs_in_log

    try:
        reader = pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        reader = "???"
    return _matching(jobs_in_log(path, reader, now), request, now)


def listed_jobs(path: str, request: JobQuery, now: float) -> tuple[list[ClassAd], float]:
    """The jobs in a file that `condor_q -long` wrote, by id, and the time at which it did."""
    from condorlet.commands.options.ad_file import read_ads

    jobs = sorted(read_ads(path), key=id_of)
    then = jobs[0].number("ServerTime") if jobs else 0
    return list(_matching(jobs, request, then or now)), then or now


def recorded_jobs(
    paths: list[str], types: Collection[str], request: JobQuery, now: float
) -> Iterator[ClassAd]:
    """The records of these types, or of any with ALL, in history files that are given oldest first."""
    selection = request.selection
    clusters = set() if selection.owners else {*selection.clusters, *(job.cluster for job in selection.jobs)}

    def ads(wanted: history_file.Closure) -> Iterator[ClassAd]:
        for path in paths if request.forwards else reversed(paths):
            for record in history_file.records(path, forwards=request.forwards):
                is_of_type = "ALL" in types or record.type in types
                if is_of_type and (not clusters or record.cluster is None or record.cluster in clusters):
                    try:
                        yield record.ad(wanted)
                    except ParseError as error:
                        warning = f'{path}: skipped the malformed ad before "{record.banner}": {error.cause}'
                        print(f"Warning: {warning}", file=sys.stderr)

    return _matching(ads(_needed_for(request)), request, now)


def _needed_for(request: JobQuery) -> history_file.Closure:
    AdFilter(request.query), AdFilter(Query(constraint=request.until))  # these word a syntax error
    texts = [from_field(text) for text in (request.query.constraint, request.until)]
    reads = [references(parse(text)) for text in texts if text.strip()]
    if not request.query.projection or any(each.opaque for each in reads):
        return lambda _: None
    names = {"ClusterId", "ProcId", "Owner", *request.query.projection}.union(*(each.my for each in reads))
    return AdFilter(Query(projection=names)).names_for


def _matching(jobs: Iterable[ClassAd], request: JobQuery, now: float) -> Iterator[ClassAd]:
    wanted, until = AdFilter(request.query), AdFilter(Query(constraint=request.until or "false"))
    scanned = itertools.islice(jobs, request.scan_limit or None)
    recent = itertools.takewhile(lambda job: not until.matches(job, now), scanned)
    found = (job for job in recent if _is_named(job, request.selection) and wanted.matches(job, now))
    return itertools.islice(found, request.query.limit or None)


def _is_named(job: ClassAd, selection: Selection) -> bool:
    cluster, proc = id_of(job)
    return (
        not (selection.jobs or selection.clusters or selection.owners)
        or cluster in selection.clusters
        or job.string("Owner") in selection.owners
        or any((each.cluster, each.proc) == (cluster, proc) for each in selection.jobs)
    )
