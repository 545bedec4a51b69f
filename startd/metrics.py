"""The metrics that a node exports: its resources, its slots and its jobs."""

from collections import Counter, defaultdict

from condorlet.proto.internal.metrics_pb2 import Metric
from condorlet.runtime.daemon.metrics import labelled, metric
from condorlet.startd.node import Node

_BYTES = {"Memory": 1 << 20, "Disk": 1 << 10}


def node_metrics(node: Node) -> list[Metric]:
    slots = [each for slot in node.slots.values() for each in (slot, *slot.children.values())]
    claimed = {claim.slot for claim in node.claims.values()}
    total: defaultdict[tuple[str, ...], float] = defaultdict(float)
    used = total.copy()
    for slot in slots:
        for name, amount in slot.size.items():
            total[name,] += amount * _BYTES.get(name, 1) * (slot.parent is None)
            used[name,] += amount * _BYTES.get(name, 1) * (slot in claimed)
    phases: Counter[tuple[str, ...]] = Counter((slot.phase.state, slot.phase.activity) for slot in slots)
    return [
        labelled("node_resources", "What the node has; Memory and Disk in bytes.", "resource", total),
        labelled("node_resources_claimed", "What its claimed slots hold.", "resource", used),
        labelled("node_slots", "Slots, dynamic ones included.", "state activity", phases),
        metric("node_jobs", "Jobs that are on the node.", len(node.attempts())),
    ]
