"""A DAG's size and shape, under the names that condor_dag_checker gives them."""

from collections import Counter
from collections.abc import Mapping, Sequence

from condorlet.classad import ClassAd
from condorlet.lang.dag.graph import JOIN_NODE, Graph
from condorlet.lang.dag.node_statements import ORDINARY

_COUNTED = {"JOB": "NumNodes", "SERVICE": "NumServiceNodes", "SUBDAG": "NumSubDAGs"}


def statistics(graph: Graph) -> ClassAd:
    """The counts that are not zero, and then either the graph's height and widths or its cycle."""
    nodes = graph.nodes.values()
    position = {name: number for number, name in enumerate(graph.nodes)}
    children = {}
    for name, lines in graph.outgoing.items():
        named = {child for line in lines for child in graph.dependencies[line].children}
        children[name] = sorted(named, key=position.__getitem__)
    # As in HTCondor, a splice's join node counts as a node.
    counts = Counter(
        "NumJoinNodes" if node.name.startswith(JOIN_NODE) else _COUNTED[node.kind]
        for node in nodes
        if node.kind in _COUNTED
    )
    counts.update(NumArcs=sum(map(len, children.values())), NumSplices=graph.extras.splices)
    ad = ClassAd({"TotalNodes": len(nodes), **+counts})
    for name, node in (("FinalNode", graph.final), ("ProvisionerNode", graph.provisioner)):
        if node:
            ad[name] = node.name
    if not (ordinary := [node.name for node in nodes if node.kind in ORDINARY]):
        return ad
    depths, cycle = _walk([name for name in ordinary if not graph.incoming[name]], children)
    if not depths:
        cycle = "No initial nodes discovered"
    elif not cycle and (unreached := [name for name in ordinary if name not in depths]):
        cycle = f"Failed to visit nodes {','.join(unreached)}"
    if cycle:
        ad.update({"IsCyclic": True, "DetectedCycle": cycle})
    else:
        widths = list(Counter(depths.values()).values())
        ad.update({"GraphHeight": len(widths), "GraphWidth": max(widths), "WidthByDepth": [*widths]})
    return ad


def _walk(roots: Sequence[str], children: Mapping[str, Sequence[str]]) -> tuple[dict[str, int], str]:
    """The depth at which a depth-first walk first meets each node, and its path into the first cycle."""
    depths: dict[str, int] = {}
    path: dict[str, None] = {}
    pending = [iter(roots)]
    while pending:
        if (name := next(pending[-1], None)) is None:
            pending.pop()
            if path:
                path.popitem()
        elif name in path:
            return depths, " -> ".join([*path, name])
        elif name not in depths:
            depths[name], path[name] = len(path), None
            pending.append(iter(children[name]))
    return depths, ""
