"""condor_prio: set, raise or lower JobPrio, which orders one user's jobs."""

import re
import sys

from condorlet.classad import ClassAd
from condorlet.client.requests import job_query, selection
from condorlet.commands.options.flags import Flag, Usage
from condorlet.commands.options.selection import NAME_FLAG, POOL_FLAG, named_pool
from condorlet.model.query import id_of
from condorlet.proto.schedd_pb2 import Selection

USAGE = Usage(
    "condor_prio",
    "{-p <priority> | +<step> | -<step>} [<cluster> | <cluster>.<proc> | <owner>]...",
    [Flag("p", "<priority>", "The new priority"), Flag("a|ll", "", "Every job"), NAME_FLAG, POOL_FLAG],
)

_LARGEST = (1 << 31) - 1


def main(argv: list[str]) -> int:
    arguments = USAGE.parse(argv)
    steps = [word for word in arguments.words if re.fullmatch(r"[-+][0-9]{1,10}", word)]
    words = [word for word in arguments.words if word not in steps]
    priority = arguments.integer("p")
    if len(steps) + (priority is not None) != 1:
        raise USAGE.error("give one of -p <priority>, +<step> and -<step>")
    if not words and "all" not in arguments:
        raise USAGE.error("you did not specify any jobs")
    chosen = selection([] if "all" in arguments else words)

    client = named_pool(arguments)
    query = job_query(["ClusterId", "ProcId", "JobPrio"], chosen)
    present = {id_of(j): j.integer("JobPrio") for j in client.query(query)}
    changes: dict[int, Selection] = {}
    for (cluster, proc), old in present.items():
        new = old + int(steps[0]) if priority is None else priority
        changes.setdefault(new, Selection()).jobs.add(cluster=cluster, proc=proc)
    if any(abs(new) > _LARGEST for new in changes):
        raise USAGE.error(f"a priority must be between -{_LARGEST} and {_LARGEST}")
    for new, jobs in changes.items():
        client.edit(ClassAd({"JobPrio": new}), jobs)

    missing = [job for job in chosen.jobs if (job.cluster, job.proc) not in present]
    for job in missing:
        print(f"Couldn't retrieve current priority for {job.cluster}.{job.proc}.", file=sys.stderr)
    return 1 if missing else 0
