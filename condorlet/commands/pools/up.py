"""condorlet up: start a local pool or a head, or resume the one in a folder."""

from collections.abc import Mapping
from functools import partial

from condorlet.client.folder import PoolFolder
from condorlet.client.folder.manifest import HEAD, WORKER, Manifest, read_manifest
from condorlet.commands.options import pool_flags
from condorlet.commands.options.flags import Arguments, Flag, Usage
from condorlet.commands.pools import starting
from condorlet.commands.pools.starting import quoted
from condorlet.errors import CondorletError
from condorlet.lang.text import counted
from condorlet.pool.membership import head_setup
from condorlet.runtime.security.addresses import DEFAULT_PORT, HEAD_PARTS, address_of

USAGE = Usage(
    "condorlet up",
    "[--dir <folder>] [--nodes <count>] [--config <file>] [--head | --ray-address <address>] [options]",
    [
        pool_flags.DIR,
        Flag(
            "n|odes", "<count>", "How many nodes: 1 in a new pool, 0 in a new head, else as many as last time"
        ),
        pool_flags.CONFIG,
        Flag("hea|d", "", "Be the head of a shared pool, which workers join and people call"),
        Flag("a|ddress", "<host>", "The head's name or IP address, as others reach it"),
        Flag("p|ort", "<port>", f"The first of the head's four ports; {DEFAULT_PORT} by default"),
        starting.FOREGROUND,
        Flag("ray-a|ddress", "<address>", "Be a head on this Ray cluster, whose nodes run the jobs; or auto"),
        Flag("ray-l|abel", "<key=value>", "Use only the Ray nodes that have this label"),
        Flag("ray-r|esource", "<name>", "Use only the Ray nodes that have this resource"),
    ],
)


def main(argv: list[str]) -> int:
    arguments = USAGE.parse_flags(argv)
    folder, options = pool_flags.chosen_folder(arguments), _options(arguments)
    _check_role(folder, options, read_manifest(folder) if folder.manifest.exists() else Manifest())
    update_manifest = partial(head_setup.update_manifest, folder, options, starting.warn)
    return starting.Start(arguments, update_manifest, partial(_announce, folder)).run(
        partial(_differences, options)
    )


def _options(arguments: Arguments) -> head_setup.UpOptions:
    cluster = arguments.value("ray-address")
    if cluster is not None and "://" in cluster:
        raise USAGE.error(
            "run it on a node of the Ray cluster, with the address of `ray start`: HOST:PORT or auto"
        )
    if cluster not in (None, "auto") and starting.parsed_address(arguments, cluster or "")[1] is None:
        raise USAGE.error("--ray-address takes HOST:PORT or auto")
    labels, resources = arguments.values("ray-label"), arguments.values("ray-resource")
    if stray := [label for label in labels if "=" not in label]:
        raise USAGE.error(f'--ray-label takes KEY=VALUE, not "{stray[0]}"')
    # Which nodes are chosen is said whole each time that it is said at all.
    chooses = bool(cluster or labels or resources)
    return head_setup.UpOptions(
        head="head" in arguments or cluster is not None,
        nodes=pool_flags.chosen_nodes(arguments, least=0),
        address=starting.chosen_host(arguments),
        port=starting.chosen_port(arguments, least=1, count=len(HEAD_PARTS)),
        ray_address=cluster,
        ray_labels=tuple(labels) if chooses else None,
        ray_resources=tuple(resources) if chooses else None,
    )


def _check_role(folder: PoolFolder, options: head_setup.UpOptions, earlier: Manifest) -> None:
    if earlier.role == WORKER:
        raise CondorletError(
            f"{folder.path} is the folder of the worker {earlier.name}.\n"
            f"  Start it with `condorlet join --dir {quoted(folder.path)}`, or choose another --dir."
        )
    if earlier.is_of_master and (options.head or options.nodes):
        raise CondorletError(
            f"The pool in {folder.path} is condor_master's, and DAEMON_LIST says which daemons it has.\n"
            "  Change that knob, or choose another --dir."
        )
    if not options.head and earlier.role != HEAD:
        if options.address or options.port:
            raise USAGE.error("--address and --port go with --head: a local pool stays on loopback")
        if options.nodes == 0:
            raise USAGE.error("--nodes must be at least 1, not 0, unless it is a --head")
    on_cluster = earlier.ray_address if options.ray_address is None else options.ray_address
    if (options.ray_labels or options.ray_resources) and not on_cluster:
        raise USAGE.error("--ray-label and --ray-resource go with --ray-address")
    if options.nodes and on_cluster:
        raise USAGE.error("on a Ray cluster the nodes are Ray's, so --nodes does not apply")


def _differences(options: head_setup.UpOptions, running: Manifest) -> Mapping[str, tuple[object, object]]:
    return {
        "--head": (options.head or None, running.role == HEAD),
        "--nodes": (options.nodes, running.nodes),
        "--address": (options.address, running.address),
        "--port": (options.port, running.port),
        "--ray-address": (options.ray_address, running.ray_address),
        "--ray-label": (options.ray_labels, running.ray_labels),
        "--ray-resource": (options.ray_resources, running.ray_resources),
    }


def _announce(folder: PoolFolder, already: bool) -> None:
    manifest, state = read_manifest(folder), "is already running" if already else "is up"
    nodes = counted(manifest.nodes, "node")
    if manifest.role == HEAD:
        address = address_of(manifest.address, manifest.port)
        page = address_of(manifest.address, manifest.port + len(HEAD_PARTS) - 1)
        size = "on the Ray cluster" if manifest.ray_address else f"with {nodes} of its own"
        print(f"The head in {folder.path} {state} at {address}, {size}.")
        if manifest.nodes and not manifest.ray_address and (confinement := folder.confinement_of("node1")):
            print(confinement)
        print(f"To add a worker, copy {folder.secrets / 'join.key'} to it, and run there:")
        print(f"  condorlet join {quoted(address)} --key join.key")
        print("To add a person, run the last line below, then: condor_token_create -identity NAME -file FILE")
        print("  On their own machine, they give that file to `condorlet login`.")
        print(f"The status page: https://{page}/")
    else:
        print(f"The pool in {folder.path} {state}, with {nodes}.")
    print(f'To use it: eval "$(condorlet env --dir {quoted(folder.path)})"')
