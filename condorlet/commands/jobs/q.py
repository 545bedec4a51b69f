"""condor_q: the jobs in the queue."""

import os
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from condorlet.classad import ClassAd
from condorlet.client.client import Client
from condorlet.client.requests import job_query, selection
from condorlet.commands.options.constraints import all_of, any_of, equals
from condorlet.commands.options.flags import VERSION_FLAG, Arguments, Flag, Usage
from condorlet.commands.options.selection import NAME_FLAG, POOL_FLAG, named_pool, only_own
from condorlet.commands.output import job_tables
from condorlet.commands.output.batches import BATCH_ATTRIBUTES, batch_table
from condorlet.commands.output.formats import FORMAT_FLAGS, AdFormat, chosen_format, peek
from condorlet.commands.output.tables import (
    WIDE_FLAG,
    Column,
    attributes_read,
    line_limit,
    print_lines,
    table,
)
from condorlet.lang.codes import JobStatus, Universe
from condorlet.model.query import id_of
from condorlet.proto.common_pb2 import Query
from condorlet.proto.schedd_pb2 import JobQuery, Selection

USAGE = Usage(
    "condor_q",
    "[options] [<cluster> | <cluster>.<proc> | <owner>]...",
    [
        Flag("c|onstraint", "<expression>", "Only the jobs for which this is true"),
        Flag("s|ubmitter", "<name>", "Only the jobs of this owner or accounting group"),
        Flag("al|lusers", "", "Everyone's jobs; with a user's token the default is one's own"),
        Flag("g|lobal", "", "Every schedd's jobs; a pool has one schedd"),
        Flag("ho|ld held", "", "The held jobs, with the reasons"),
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
        WIDE_FLAG,
        *FORMAT_FLAGS,
        Flag("an|alyze", "", "Say why jobs do or do not run", options="reverse"),
        Flag("be|tter-analyze better-analyse", "", "The same, clause by clause", options="reverse"),
        Flag("rev|erse reverse-|analyze", "", "Analyze the slots' requirements against the jobs"),
        Flag("ma|chine", "<name>", "Analyze against this node or slot alone"),
        Flag("st|ream-results", "", "Accepted; all but tables are always streamed"),
        Flag("e|xpert", "", "Accepted; messages are always short"),
        NAME_FLAG,
        POOL_FLAG,
        VERSION_FLAG,
    ],
    lacking="jobads fac|tory jobset autocluster unmatch|able grid good|put io hold-codes "
    "pr|int-format schedd-constraint mconst|raint slotads userprios nouserprios verb|ose deb|ug direct "
    "addr|ess",
)

_STATES = {"hold": (JobStatus.HELD,), "run": job_tables.ACTIVE, "idle": (JobStatus.IDLE,)}
_IDENTITY = ["ClusterId", "ProcId"]


def main(argv: list[str]) -> int:
    arguments = USAGE.parse(argv)
    request = _request(arguments)
    ad_format = chosen_format(arguments, _IDENTITY)
    if path := arguments.value("userlog"):
        _print_logged(path, request, arguments, ad_format)
        return 0
    client = named_pool(arguments)
    owner = None if arguments.words or arguments.last("allusers", "submitter") else only_own(client)
    if owner:
        request.selection.owners.append(owner)
    if arguments.last("analyze", "better-analyze", "reverse"):
        return _analyze(client, request, arguments)
    if "machine" in arguments:
        raise USAGE.error("-machine goes with -analyze or -better-analyze")
    if ad_format:
        _print_formatted(client, request, ad_format)
    else:
        _print_table(client, request, arguments, owner)
    return 0


def _request(arguments: Arguments) -> JobQuery:
    terms = arguments.values("constraint")
    if len(states := [state for state in _STATES if state in arguments]) > 1:
        raise USAGE.error(f"-{states[0]} and -{states[1]} do not go together")
    terms += [any_of(f"JobStatus == {status:d}" for status in _STATES[state]) for state in states]
    if submitters := arguments.values("submitter"):
        names = [name.partition("@")[0] for name in submitters]
        terms.append(any_of(equals(key, name) for name in names for key in ("Owner", "AccountingGroup")))
    query = Query(constraint=all_of(terms), limit=arguments.integer("limit", minimum=1))
    return JobQuery(selection=selection(arguments.words), query=query)


def _analyze(client: Client, request: JobQuery, arguments: Arguments) -> int:
    from condorlet.commands.output.analysis import print_analysis

    qualifiers = [
        word for use in arguments.given if use.name.endswith("analyze") for word in use.options.split(",")
    ]
    if unknown := [word for word in qualifiers if not "reverse".startswith(word)]:
        raise USAGE.error(f"condorlet does not have -analyze:{unknown[0]}")
    _, jobs = peek(client.query(request))
    print(_banner(client))
    return print_analysis(
        client,
        jobs,
        better="better-analyze" in arguments,
        reverse="reverse" in arguments or any(qualifiers),
        machine=arguments.value("machine"),
    )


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


def _print_table(client: Client, request: JobQuery, arguments: Arguments, owner: str | None) -> None:
    """Print the table and the totals. `owner` is set if only that user's jobs are shown by default."""
    limit = line_limit(arguments)
    columns = _columns(arguments)
    if "totals" in arguments:
        projection = ["JobStatus"]
    else:
        projection = attributes_read(columns) if columns else BATCH_ATTRIBUTES
    restricted = bool(
        arguments.words or request.selection.owners or request.query.constraint or request.query.limit
    )
    request.query.projection.extend(dict.fromkeys([*projection, *_IDENTITY, "JobStatus", "JobUniverse"]))
    is_counted = "totals" in arguments and not restricted
    jobs = [] if is_counted else list(client.query(request))
    if request.selection.clusters and ("dag" in arguments or not columns):
        jobs = _with_nodes(client, request, jobs)
    if columns and "dag" in arguments:
        jobs = job_tables.in_dag_order(jobs)
    has_totals = "totals" in arguments or not (columns and arguments.last("run", "idle"))
    shown = everyone = _by_status(jobs)
    queued: Mapping[int, int] = Counter(job.integer("ClusterId") for job in jobs)
    if is_counted or (has_totals and restricted):
        counts = client.counts(queued)
        everyone, queued = Counter(dict(counts.statuses)), dict(counts.cluster_sizes)
        shown = everyone if is_counted else shown
    if "global" in arguments and not (shown or jobs):
        print("All queues are empty")
        return

    print(f"{_banner(client)} @ {_stamp(client.now)}")
    if "totals" not in arguments:
        if columns:
            lines = table([job_tables.id_column(jobs), *columns], jobs, client.now)
        else:
            lines = batch_table(jobs, queued)
        print_lines([*lines, ""] if has_totals else lines, limit)
    if has_totals:
        counted = [("query", shown)]
        if owner:
            is_narrowed = request.query.constraint or request.query.limit
            counted.append((owner, _by_status(_jobs_of(client, owner)) if is_narrowed else shown))
        counted.append(("all users", everyone))
        print(" \n".join(job_tables.totals(*each) for each in counted), end="\n\n")


def _print_logged(path: str, request: JobQuery, arguments: Arguments, ad_format: AdFormat | None) -> None:
    from condorlet.commands.options.job_files import logged_jobs
    from condorlet.runtime.clock import wall_time

    if needs_a_pool := arguments.last("analyze", "better-analyze", "reverse", "machine"):
        raise USAGE.error(f"-userlog and -{needs_a_pool.name} do not go together")
    now, columns = wall_time(), _columns(arguments)
    jobs = list(logged_jobs(path, request, now))
    if ad_format:
        ad_format.print(jobs, now)
        return
    print(f"\n\n-- Userlog: {path} @ {_stamp(now)}")
    if "totals" not in arguments:
        lines = table([job_tables.id_column(jobs), *columns], jobs, now) if columns else batch_table(jobs, {})
        print_lines([*lines, ""], line_limit(arguments))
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
