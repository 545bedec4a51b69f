"""condor_reconfig: make daemons read the configuration again."""

import sys

from condorlet.client.client import Client
from condorlet.client.environment import pool_config
from condorlet.client.nodes import all_nodes, chosen_nodes, reconfigure
from condorlet.commands.options.constraints import all_of
from condorlet.commands.options.flags import VERSION_FLAG, Arguments, Flag, Usage, debug_flag
from condorlet.commands.options.selection import POOL_FLAG, named_pool
from condorlet.errors import CondorletError
from condorlet.lang.config.problems import find_problems
from condorlet.runtime.roles import CENTRAL_DAEMONS, is_node
from condorlet.runtime.rpc.errors import RpcError

USAGE = Usage(
    "condor_reconfig",
    "[options] [<node>]...",
    [
        Flag("a|ll m|aster", "", "Every daemon (the default)"),
        Flag("sc|hedd", "", "The schedd"),
        Flag("st|artd", "", "The nodes"),
        Flag("ne|gotiator", "", "The negotiator"),
        Flag("col|lector", "", "The collector"),
        Flag("da|emon su|bsystem", "<name>", "One of those four"),
        Flag("n|ame", "<node>", "The same as naming it"),
        Flag("con|straint", "<expression>", "The nodes that have a slot for which this is true"),
        Flag("f|ull", "", "Accepted; everything is always read again"),
        POOL_FLAG,
        VERSION_FLAG,
        debug_flag("deb|ug"),
    ],
    lacking="addr drain reason request-id check deadline annex-name annex-slots kbdd",
)

_KINDS = (*CENTRAL_DAEMONS, "startd")


def main(argv: list[str]) -> int:
    arguments = USAGE.parse(argv)
    kinds = {kind for kind in _KINDS if kind in arguments} | set(map(str.lower, arguments.values("daemon")))
    kinds.discard("master")
    if unknown := kinds.difference(_KINDS):
        raise USAGE.error(f'a pool has no daemon "{min(unknown)}"')
    client = named_pool(arguments)
    targets = _targets(client, kinds, arguments)
    failures: dict[str, list[str]] = {}
    for name, address in targets.items():
        try:
            reconfigure(client, name, address)
        except RpcError as error:
            failures.setdefault(str(error), []).append(name)
    if failures:
        lines = [f"{', '.join(names)} kept the old settings: {why}" for why, names in failures.items()]
        raise CondorletError("\n".join(lines))
    if not client.is_remote:
        # A daemon goes without a malformed rule, and says nothing.
        for problem in find_problems(pool_config()):
            print(f"WARNING: {problem}", file=sys.stderr)
    if not kinds and not (arguments.words or arguments.last("name", "constraint")):
        print('Sent "Reconfig" command to local master')
    else:
        for name in targets:
            print(f'Sent "Reconfig" command to {"startd" if is_node(name) else "local"} {name}')
    return 0


def _targets(client: Client, kinds: set[str], arguments: Arguments) -> dict[str, str]:
    """The daemons' addresses by their names."""
    names = arguments.words + arguments.values("name")
    constraint = all_of(arguments.values("constraint"))
    central = {name: client.addresses[name] for name in CENTRAL_DAEMONS if name in kinds}
    if names or constraint:
        return central | {node.name: node.address for node in chosen_nodes(client, names, constraint)}
    nodes = {name: address for name, address in client.addresses.items() if is_node(name)}
    if client.is_shared:
        nodes |= {node.name: node.address for node in all_nodes(client)}
    off = client.folder.endpoints().off if client.folder else ()
    nodes = {name: address for name, address in nodes.items() if name not in off}
    if not kinds:
        return {name: address for name, address in client.addresses.items() if name not in off} | nodes
    return central | nodes if "startd" in kinds else central
