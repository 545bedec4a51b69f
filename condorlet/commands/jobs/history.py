"""condor_history: the jobs that have left the queue, the latest first."""

from condorlet.client.requests import job_id, selection
from condorlet.commands.options.constraints import all_of, any_of, expression
from condorlet.commands.options.flags import Arguments, Flag, Usage
from condorlet.commands.options.selection import NAME_FLAG, POOL_FLAG, named_pool
from condorlet.commands.output.formats import FORMAT_FLAGS, chosen_format, peek
from condorlet.commands.output.job_tables import HISTORY_COLUMNS
from condorlet.commands.output.tables import (
    WIDE_FLAG,
    attributes_read,
    line_limit,
    print_lines,
    streamed_table,
)
from condorlet.proto.common_pb2 import Query
from condorlet.proto.schedd_pb2 import JobQuery

USAGE = Usage(
    "condor_history",
    "[options] [<cluster> | <cluster>.<proc> | <owner>]...",
    [
        Flag("c|onstraint", "<expression>", "Only the jobs for which this is true"),
        Flag("lim|it m|atch", "<count>", "At most this many jobs"),
        Flag("si|nce", "<id|expression>", "Stop at this job, or at the first for which this is true"),
        Flag("com|pletedsince", "<time>", "Stop at the first job that completed at or before this time"),
        Flag("b|ackwards", "", "The latest first (the default)"),
        Flag("forw|ards", "", "The earliest first"),
        WIDE_FLAG,
        *FORMAT_FLAGS,
        Flag("sch|edd loc|al", "", "The schedd's history, which is the only one"),
        Flag("str|eam-results", "", "Accepted; results are always streamed"),
        NAME_FLAG,
        POOL_FLAG,
    ],
    lacking="fi|le search start|d ep|ochs transfer-history daemon user|log dir|ectory scan|limit "
    "pr|int-format extract deb|ug",
)


def main(argv: list[str]) -> int:
    arguments = USAGE.parse(argv)
    ad_format = chosen_format(arguments, ["ClusterId", "ProcId"])
    limit = line_limit(arguments)
    order = arguments.last("forwards", "backwards")
    request = JobQuery(
        selection=selection(arguments.words),
        query=Query(
            constraint=all_of(arguments.values("constraint")),
            projection=ad_format.projection if ad_format else attributes_read(HISTORY_COLUMNS),
            limit=max(arguments.integer("limit") or 0, 0),
        ),
        forwards=order is not None and order.name == "forwards",
        until=_until(arguments),
    )
    client = named_pool(arguments)
    found, jobs = peek(client.history(request))
    if not ad_format:
        print_lines(streamed_table(HISTORY_COLUMNS, jobs, client.now), limit)
    elif not found and "json" in arguments:
        # Unlike condor_q, which prints nothing.
        print("[\n]")
    else:
        ad_format.print(jobs, client.now)
    return 0


def _until(arguments: Arguments) -> str:
    terms = []
    for text in arguments.values("since"):
        match job_id(text):
            case None:
                terms.append(text)
            case cluster, None:
                terms.append(f"ClusterId == {cluster}")
            case cluster, proc:
                terms.append(f"ClusterId == {cluster} && ProcId == {proc}")
    for text in arguments.values("completedsince"):
        terms.append(f"CompletionDate > 0 && CompletionDate <= ({expression(text, '-completedsince')})")
    return any_of(terms, "-since")
