"""condor_vacate: evict the jobs on a node, or in one slot, and end their claims."""

from functools import partial

from condorlet.client.nodes import all_nodes, chosen_nodes
from condorlet.client.requests import require_utf8
from condorlet.commands.options.constraints import all_of
from condorlet.commands.options.flags import VERSION_FLAG, Flag, Usage, debug_flag
from condorlet.commands.options.selection import POOL_FLAG, named_pool
from condorlet.proto.startd_pb2 import VacateRequest

USAGE = Usage(
    "condor_vacate",
    "[options] [<node> | <slot>]...",
    [
        Flag("g|raceful", "", "Send the soft signal, and allow the vacate time (the default)"),
        Flag("f|ast", "", "Kill at once"),
        Flag("n|ame", "<node|slot>", "The same as naming it"),
        Flag("c|onstraint", "<expression>", "The nodes that have a slot for which this is true"),
        Flag("a|ll", "", "Every node"),
        POOL_FLAG,
        VERSION_FLAG,
        debug_flag(),
    ],
    lacking="addr annex-name annex-slots",
)


def main(argv: list[str]) -> int:
    arguments = USAGE.parse(argv)
    names = [require_utf8(name) for name in arguments.words + arguments.values("name")]
    constraint = all_of(arguments.values("constraint"))
    fast = arguments.which("graceful", "fast") == "fast"
    client = named_pool(arguments)
    # With no name HTCondor means the local startd, which is clear only in a pool that has one.
    if not (names or constraint or "all" in arguments) and len(all_nodes(client)) > 1:
        raise USAGE.error("the pool has several nodes: name one, or give -all")
    for node in chosen_nodes(client, names, constraint):
        request = VacateRequest(slot=node.slot, fast=fast)
        client.retry(partial(node.startd(client).vacate, request))
        command = ("Vacate-Claim" if node.slot else "Vacate-All-Claims") + "-Fast" * fast
        print(f'Sent "{command}" command to startd {node.slot or node.name}')
    return 0
