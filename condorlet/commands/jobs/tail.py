"""condor_tail: the end of a running job's output, read from its node."""

import re
import sys
import time
from functools import partial

from condorlet.classad import ClassAd
from condorlet.client.client import Client
from condorlet.client.nodes import find_node
from condorlet.client.requests import job_query
from condorlet.commands.options.flags import VERSION_FLAG, Arguments, Flag, Usage, debug_flag
from condorlet.commands.options.selection import NAME_FLAG, POOL_FLAG, named_pool, one_job
from condorlet.commands.output.job_tables import ACTIVE
from condorlet.errors import CondorletError
from condorlet.lang.codes import JobStatus
from condorlet.proto.common_pb2 import Empty, JobId
from condorlet.proto.schedd_pb2 import Selection
from condorlet.proto.startd_pb2 import TailRequest
from condorlet.proto.text import to_field
from condorlet.runtime.rpc.errors import Forbidden, Refused

USAGE = Usage(
    "condor_tail",
    "[options] <cluster>.<proc> [<file in the scratch folder>]...",
    [
        Flag("m|axbytes", "<count>", "Show at most this much of each file; 1024 by default"),
        Flag("f|ollow", "", "Go on showing what is added, until the job stops running"),
        Flag("a|uto-retry", "", "Wait for the job to start"),
        Flag("s|tderr", "", "Show its standard error too"),
        Flag("no-|stdout", "", "Leave out its standard output"),
        NAME_FLAG,
        POOL_FLAG,
        VERSION_FLAG,
        debug_flag(),
    ],
)

_PAUSE = 0.2
_SILENT_PAUSES = 10
"""How long to wait for a job that has its slot before saying so."""
_FOLLOW_BYTES = 1 << 20


def main(argv: list[str]) -> int:
    arguments = USAGE.parse(argv)
    job = one_job(USAGE, arguments.words[:1])
    requests = _requests(job, arguments)
    client = named_pool(arguments)
    run = _await_run(client, job, wait_if_idle="auto-retry" in arguments)
    startd = find_node(client, run[0]).startd(client)
    while True:
        try:
            replies = [client.retry(partial(startd.tail, request)) for request in requests]
        except Forbidden:
            raise
        except Refused:
            # Once some output has been read, a refusal means that the job's process has ended.
            if requests[0].offset >= 0:
                return 0
            raise
        sys.stdout.buffer.writelines(reply.data for reply in replies)
        sys.stdout.buffer.flush()
        if "follow" not in arguments:
            return 0
        for request, reply in zip(requests, replies, strict=True):
            request.offset, request.max_bytes = reply.next_offset, _FOLLOW_BYTES
        if not any(reply.data for reply in replies):
            if _run_of(_look_up(client, job)) != run:
                return 0
            time.sleep(_PAUSE)


def _requests(job: JobId, arguments: Arguments) -> list[TailRequest]:
    request = partial(
        TailRequest, job=job, offset=-1, max_bytes=arguments.integer("maxbytes", minimum=1) or 1024
    )
    requests = [] if "no-stdout" in arguments else [request(stdout=Empty())]
    if "stderr" in arguments:
        requests.append(request(stderr=Empty()))
    names = [name for word in arguments.words[1:] for name in re.split(r",\s*", word) if name]
    requests += [request(file=to_field(name)) for name in names]
    if not requests:
        raise USAGE.error("with -no-stdout, give -stderr or name a file")
    return requests


def _look_up(client: Client, job: JobId) -> ClassAd | None:
    query = job_query(["JobStatus", "RemoteHost", "ShadowBday", "NumJobStarts"], Selection(jobs=[job]))
    found = list(client.query(query))
    return found[0] if found else None


def _run_of(ad: ClassAd | None) -> tuple[str, int] | None:
    """The slot and the number of the start, if the job is running."""
    if ad and ad.integer("JobStatus") in ACTIVE and "ShadowBday" in ad:
        return ad.string("RemoteHost", "slot1@schedd"), ad.integer("NumJobStarts")
    return None


def _await_run(client: Client, job: JobId, wait_if_idle: bool) -> tuple[str, int]:
    pauses = 0
    while ad := _look_up(client, job):
        if (run := _run_of(ad)) and run[1]:
            return run
        # A job that has its slot is only fetching its input, so it is always worth waiting for.
        if not run and not (wait_if_idle and ad.integer("JobStatus") in (JobStatus.IDLE, JobStatus.RUNNING)):
            raise CondorletError(f"Job {job.cluster}.{job.proc} is not running.")
        if run and (pauses := pauses + 1) == _SILENT_PAUSES:
            print(f"Waiting: job {job.cluster}.{job.proc} is still getting its input.", file=sys.stderr)
        time.sleep(_PAUSE)
    raise CondorletError(f"No such job: {job.cluster}.{job.proc}")
