"""condor_q: the jobs in the queue."""

from __future__ import annotations

import os
import re
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

from condorlet.classad import ClassAd
from condorlet.client.client import Client
from condorlet.client.requests import job_query, selection
from condorlet.commands.options.constraints import all_of, any_of, equals
from condorlet.commands.options.flags import VERSION_FLAG, Arguments, Flag, Usage, debug_flag
from condorlet.commands.options.selection import NAME_FLAG, POOL_FLAG, named_pool, only_own
from condorlet.commands.output import job_tables
from condorlet.commands.output.batches import BATCH_ATTRIBUTES, batch_table
from condorlet.commands.output.formats import FORMAT_FLAGS, PRINT_FORMAT_FLAG, AdFormat, chosen_format, peek
from condorlet.commands.output.tables import (
    WIDE_FLAG,
    Column,
    attributes_read,
    line_limit,
    print_lines,
    table,
    write,
)
from condorlet.lang.codes import JobStatus, Universe
from condorlet.model.query import AdFilter, id_of
from condorlet.proto.common_pb2 import JobId, Query
from condorlet.proto.schedd_pb2 import JobQuery, Selection

if TYPE_CHECKING:
    from condorlet.commands.print_format.queue import QueueView

USAGE = Usage(
    "condor_q",
    "[options] [<cluster> | <cluster>.<proc> | <owner>]...",
    [
        Flag("c|onstraint", "<expression>", "Only the jobs for which this is true"),
        Flag("s|ubmitter", "<name>", "Only the jobs of this owner or accounting group"),
        Flag("al|lusers", "", "Everyone's jobs; with a user's token the default is one's own"),
        Flag("g|lobal", "", "Every schedd's jobs; a pool has one schedd"),
        Flag("ho|ld held", "", "The held jobs, with the reasons", options="<code>[/<subcode>],..."),
        Flag("hold-c|odes holdc|odes", "", "A line for each hold code", options="<code>[/<subcode>],..."),
        Flag("io", "", "The jobs that are transferring files, with their bytes"),
        Flag("fac|tory", "", "A line for each cluster whose jobs enter the queue bit by bit"),
        Flag("r|un", "", "The running jobs, with their slots"),
        Flag("idl|e", "", "The idle jobs, with their requests"),
        Flag("lim|it", "<count>", "At most this many jobs"),
        Flag("ba|tch", "", "A line for each batch (the default)"),
        Flag("nob|atch", "", "A line for each job"),
        Flag("tot|als", "", "Only the totals"),
        Flag("da|g", "", "Show each DAG's nodes under it, by name"),
        Flag("cp|utime", "", "Show CPU time in place of run time"),
        Flag("cur|rentrun", "", "Show the present run's time (the default)"),
        Flag("cum|ulative-time", "", "Show the time of all runs together"),
        Flag("u|serlog", "<file>", "In place of the queue, the jobs that this user log tells of"),
        Flag(
            "joba|ds", "<file>", "In place of the queue, the jobs in this file of ads; - for standard input"
        ),
        WIDE_FLAG,
        *FORMAT_FLAGS,
        PRINT_FORMAT_FLAG,
        Flag("an|alyze", "", "Say why jobs do or do not run", options="reverse,summary"),
        Flag("be|tter-analyze better-analyse", "", "The same, clause by clause", options="reverse,summary"),
        Flag("rev|erse reverse-|analyze", "", "Analyze the slots' requirements against the jobs"),
        Flag("ma|chine", "<name>", "Analyze against this node or slot alone"),
        Flag("st|ream-results", "", "Accepted; all but tables are always streamed"),
        Flag("e|xpert", "", "Accepted; messages are always short"),
        NAME_FLAG,
        POOL_FLAG,
        VERSION_FLAG,
        Flag("verb|ose", "", "Accepted, except in an analysis; there are no progress messages"),
        Flag("nouserp|rios", "", "Accepted; the counts of an analysis always ignore user priority"),
        Flag("dir|ect", "schedd", "Accepted; the schedd is always asked directly"),
        debug_flag("deb|ug"),
    ],
    lacking="jobset autocluster unmatch|able grid good|put schedd-constraint mconst|raint slotads userprios "
    "addr|ess aaf",
)

_STATES = {"hold": (JobStatus.HELD,), "run": job_tables.ACTIVE, "idle": (JobStatus.IDLE,)}
_ANALYSES = ("analyze", "better-analyze", "reverse")
_IDENTITY = ["ClusterId", "ProcId"]


def main(argv: list[str]) -> int:
    arguments = USAGE.parse(argv)
    if arguments.value("direct") not in (None, "schedd"):
        raise USAGE.error('-direct takes only "schedd"')
    ad_format = chosen_format(arguments, _IDENTITY)
    view = _view(arguments, ad_format)
    request = _request(arguments, view)
    if source := arguments.which("userlog", "jobads"):
        _print_file(source, request, arguments, ad_format, view)
        return 0
    client = named_pool(arguments)
    owner = None if arguments.words or arguments.last("allusers", "submitter") else only_own(client)
    if owner:
        request.selection.owners.append(owner)
    if arguments.last(*_ANALYSES):
        return _analyze(client, request, arguments)
    if "machine" in arguments:
        raise USAGE.error("-machine goes with -analyze or -better-analyze")
    if "factory" in arguments and "totals" not in arguments:
        _print_factories(client, request, arguments, ad_format, view)
    elif ad_format:
        _print_formatted(client, request, ad_format)
    else:
        _print_table(client, request, arguments, owner, view)
    return 0


def _view(arguments: Arguments, ad_format: AdFormat | None) -> QueueView | None:
    """The print format that the flags ask for. Beside another output form, a file's WHERE still counts."""
    if "print-format" in arguments:
        flag = "print-format"
    elif ad_format or "totals" in arguments or not (flag := arguments.which("io", "hold-codes", "factory")):
        return None
    from condorlet.commands.print_format.queue import chosen_view

    return chosen_view(arguments, flag)


def _request(arguments: Arguments, view: QueueView | None) -> JobQuery:
    terms = arguments.values("constraint")
    if view and view.form.constraint:
        terms.append(view.form.constraint)
    holds = [use for use in arguments.given if use.name in ("hold", "hold-codes")]
    terms += [any_of(map(_has_hold_code, use.options.split(","))) for use in holds if use.options]
    if len(states := [state for state in _STATES if state in arguments or (state == "hold" and holds)]) > 1:
        raise USAGE.error(f"-{states[0]} and -{states[1]} do not go together")
    terms += [any_of(f"JobStatus == {status:d}" for status in _STATES[state]) for state in states]
    if submitters := arguments.values("submitter"):
        names = [name.partition("@")[0] for name in submitters]
        terms.append(any_of(equals(key, name) for name in names for key in ("Owner", "AccountingGroup")))
    query = Query(constraint=all_of(terms), limit=arguments.integer("limit", minimum=1))
    return JobQuery(selection=selection(arguments.words), query=query)


def _has_hold_code(text: str) -> str:
    if not (found := re.fullmatch(r"([0-9]{1,9})(?:/([0-9]{1,9}))?", text)):
        raise USAGE.error(f'"{text}" is not a hold code, such as 34 or 34/102')
    return f"HoldReasonCode == {int(found[1])}" + (
        f" && HoldReasonSubCode == {int(found[2])}" if found[2] else ""
    )


def _analyze(client: Client, request: JobQuery, arguments: Arguments) -> int:
    from condorlet.commands.output.analysis import print_analysis, print_summary

    if other := arguments.last("verbose", "factory"):
        raise USAGE.error(f"condorlet does not have -{other.name} in an analysis")
    qualifiers = {"reverse"} if "reverse" in arguments else set()
    for word in re.findall(
        r"[^,:]+", ",".join(use.options for use in arguments.given if use.name in _ANALYSES)
    ):
        if not (meant := {name for name in ("reverse", "summary") if name.startswith(word)}):
            raise USAGE.error(f"condorlet does not have -analyze:{word}")
        qualifiers |= meant
    if qualifiers == {"summary"}:
        request.query.projection.extend([*_IDENTITY, "AutoClusterId", "JobStatus", "Owner"])
    _, jobs = peek(client.query(request))
    print(_banner(client))
    machine = arguments.value("machine")
    if qualifiers == {"summary"}:
        return print_summary(client, jobs, machine)
    better = "better-analyze" in arguments and "summary" not in qualifiers
    return print_analysis(client, jobs, better=better, reverse="reverse" in qualifiers, machine=machine)


def _banner(client: Client) -> str:
    host = client.session.head.host if client.session else os.uname().nodename
    return f"\n\n-- Schedd: {host} : <{client.addresses['schedd']}>"


def _print_formatted(client: Client, request: JobQuery, ad_format: AdFormat) -> None:
    request.query.projection.extend(ad_format.projection)
    _, jobs = peek(client.query(request))
    if not ad_format.projection or "servertime" in map(str.lower, ad_format.projection):
        jobs = _with_server_time(jobs, client.now)
    ad_format.print(jobs, client.now)


def _with_server_time(jobs: Iterable[ClassAd], now: float) -> Iterator[ClassAd]:
    for job in jobs:
        job["ServerTime"] = int(now)
        yield job


def _print_factories(
    client: Client,
    request: JobQuery,
    arguments: Arguments,
    ad_format: AdFormat | None,
    view: QueueView | None,
) -> None:
    from condorlet.commands.print_format.queue import factory_ads

    made = "JobMaterializeNextProcId =!= undefined"
    jobs = client.query_all(job_query([*_IDENTITY, "JobStatus"], request.selection, made))
    firsts = Selection(jobs=[JobId(cluster=c, proc=p) for c, p in dict(map(id_of, reversed(jobs))).items()])
    found = factory_ads(sorted(client.query(job_query([], firsts)), key=id_of) if jobs else [], jobs)
    wanted = AdFilter(request.query)
    ads = [ad for ad in found if wanted.matches(ad, client.now)][: request.query.limit or None]
    if ad_format:
        ad_format.print(ads, client.now)
    elif view:
        if view.form.has_title:
            print(f"{_banner(client)} @ {_stamp(client.now)}")
        write(view.text(ads, client.now, line_limit(arguments)))


def _print_table(
    client: Client, request: JobQuery, arguments: Arguments, owner: str | None, view: QueueView | None
) -> None:
    """Print the table and the totals. `owner` is set if only that user's jobs are shown by default."""
    limit = line_limit(arguments)
    columns = _columns(arguments)
    if "totals" in arguments:
        projection = ["JobStatus"]
    elif view:
        projection = view.projection
    else:
        projection = attributes_read(columns) if columns else BATCH_ATTRIBUTES
    restricted = bool(
        arguments.words or request.selection.owners or request.query.constraint or request.query.limit
    )
    if projection:
        request.query.projection.extend(dict.fromkeys([*projection, *_IDENTITY, "JobStatus", "JobUniverse"]))
    is_counted = "totals" in arguments and not restricted
    jobs = [] if is_counted else list(client.query(request))
    if request.selection.clusters and ("dag" in arguments or not (columns or view)):
        jobs = _with_nodes(client, request, jobs)
    if (columns or view) and "dag" in arguments:
        jobs = job_tables.in_dag_order(jobs)
    has_summary = view.form.has_summary if view else not (columns and arguments.last("run", "idle"))
    has_totals = has_summary or "totals" in arguments
    shown = everyone = _by_status(jobs)
    queued: Mapping[int, int] = Counter(job.integer("ClusterId") for job in jobs)
    if is_counted or (has_totals and restricted):
        counts = client.counts(queued)
        everyone, queued = Counter(dict(counts.statuses)), dict(counts.cluster_sizes)
        shown = everyone if is_counted else shown
    if "global" in arguments and not (shown or jobs):
        print("All queues are empty")
        return

    if not view or view.form.has_title:
        print(f"{_banner(client)} @ {_stamp(client.now)}")
    if "totals" not in arguments:
        if view:
            write(view.text(list(_with_server_time(jobs, client.now)), client.now, limit))
        else:
            print_lines(_table_lines(columns, jobs, queued, client.now), limit)
        print_lines([""] * has_totals)
    if has_totals:
        counted = [("query", shown)]
        if owner:
            is_narrowed = request.query.constraint or request.query.limit
            counted.append((owner, _by_status(_jobs_of(client, owner)) if is_narrowed else shown))
        counted.append(("all users", everyone))
        print(" \n".join(job_tables.totals(*each) for each in counted), end="\n\n")


def _table_lines(
    columns: list[Column] | None, jobs: list[ClassAd], queued: Mapping[int, int], now: float
) -> list[str]:
    return table([job_tables.id_column(jobs), *columns], jobs, now) if columns else batch_table(jobs, queued)


def _print_file(
    flag: str, request: JobQuery, arguments: Arguments, ad_format: AdFormat | None, view: QueueView | None
) -> None:
    """Print the jobs in the file of -userlog or -jobads."""
    from condorlet.commands.options.job_files import listed_jobs, logged_jobs
    from condorlet.runtime.clock import wall_time

    if needs_a_pool := arguments.last(*_ANALYSES, "machine", "factory"):
        raise USAGE.error(f"-{flag} and -{needs_a_pool.name} do not go together")
    path, now, limit = arguments.values(flag)[-1], wall_time(), line_limit(arguments)
    if flag == "jobads":
        jobs, now = listed_jobs(path, request, now)
    else:
        jobs = list(logged_jobs(path, request, now))
    if ad_format:
        ad_format.print(jobs, now)
        return
    if not view or view.form.has_title:
        print(f"\n\n-- {flag.title()}: {path} @ {_stamp(now)}")
    has_totals = not view or view.form.has_summary or "totals" in arguments
    if "totals" not in arguments:
        if view:
            write(view.text(jobs, now, limit))
        else:
            print_lines(_table_lines(_columns(arguments), jobs, {}, now), limit)
        print_lines([""] * has_totals)
    if has_totals:
        print(job_tables.totals("query", _by_status(jobs)), end="\n\n")


def _stamp(now: float) -> str:
    return time.strftime("%m/%d/%y %H:%M:%S", time.localtime(now))


def _jobs_of(client: Client, owner: str) -> Iterator[ClassAd]:
    return client.query(job_query(["JobStatus", "JobUniverse"], Selection(owners=[owner])))


def _by_status(jobs: Iterable[ClassAd]) -> Counter[int]:
    return Counter(job.integer("JobStatus") for job in jobs if not _may_manage(job))


def _may_manage(job: ClassAd) -> bool:
    """Whether the job is of the scheduler universe, as a DAG's manager is. The totals leave those out."""
    return job.integer("JobUniverse") == Universe.SCHEDULER


def _with_nodes(client: Client, request: JobQuery, jobs: list[ClassAd]) -> list[ClassAd]:
    """The jobs, and the nodes of any DAG among them, in the order of their ids."""
    found, new = {id_of(job): job for job in jobs}, jobs
    while managers := [f"DAGManJobId == {job.integer('ClusterId')}" for job in new if _may_manage(job)]:
        terms = [any_of(managers), *filter(None, [request.query.constraint])]
        query = job_query(request.query.projection, constraint=all_of(terms))
        new = [job for job in client.query(query) if id_of(job) not in found]
        found |= {id_of(job): job for job in new}
    return [found[id] for id in sorted(found)]


def _columns(arguments: Arguments) -> list[Column] | None:
    """The table's columns after the job's id; None for the table of batches."""
    style = arguments.which("batch", "nobatch")
    if style == "batch" if style else not arguments.last(*_STATES):
        return None
    owner = job_tables.NODE_OR_OWNER if "dag" in arguments else job_tables.OWNER
    if "hold" in arguments:
        return [owner, *job_tables.HELD_COLUMNS]
    if "idle" in arguments:
        return [owner, *job_tables.IDLE_COLUMNS]
    times = {"cputime": job_tables.CPU_TIME, "cumulative-time": job_tables.CUMULATIVE_TIME}
    shown = times.get(arguments.which(*times, "currentrun"), job_tables.RUN_TIME)
    view = job_tables.running_columns if "run" in arguments else job_tables.standard_columns
    return [owner, *view(shown)]
