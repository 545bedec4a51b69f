"""condor_transfer_data: fetch the output and the user logs of spooled jobs."""

import sys

from condorlet.client.requests import selection
from condorlet.client.spooling.fetching import fetch
from condorlet.commands.options.constraints import all_of
from condorlet.commands.options.flags import VERSION_FLAG, Flag, Usage, debug_flag
from condorlet.commands.options.selection import NAME_FLAG, POOL_FLAG, named_pool

USAGE = Usage(
    "condor_transfer_data",
    "[options] [<cluster> | <cluster>.<proc> | <owner>]...",
    [
        Flag("c|onstraint", "<expression>", "The jobs for which this is true"),
        Flag("a|ll", "", "All of your spooled jobs"),
        Flag("i|nto", "<folder>", "Put each job's files in <folder>/<cluster>.<proc>, whatever its ad says"),
        NAME_FLAG,
        POOL_FLAG,
        VERSION_FLAG,
        debug_flag(),
    ],
    lacking="ad|dr",
)


def main(argv: list[str]) -> int:
    arguments = USAGE.parse(argv)
    terms = arguments.values("constraint")
    if "all" in arguments and (arguments.words or terms):
        raise USAGE.error("-all does not go with other ways of naming jobs")
    if not ("all" in arguments or arguments.words or terms):
        raise USAGE.error("you did not specify any jobs")
    if (into := arguments.value("into")) == "":
        raise USAGE.error("-into needs a folder")
    chosen, constraint = selection(arguments.words), all_of(terms)
    client = named_pool(arguments)
    print("Fetching data files...", flush=True)
    finished, unfinished, failures, remarks, delivered = fetch(client, chosen, constraint, into)
    for line in (*failures, *(f"WARNING: {remark}" for remark in remarks)):
        print(line, file=sys.stderr)
    if unfinished:
        cluster, proc = unfinished[0]
        print(
            f"WARNING: {len(unfinished)} job(s) have not completed, such as {cluster}.{proc}. "
            "Fetch them again when they have.",
            file=sys.stderr,
        )
    elif not (finished or failures or delivered):
        print("WARNING: No spooled job in the queue matches.", file=sys.stderr)
    return 1 if failures else 0
