"""Finds the startd that has a node or a slot."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from condorlet.client.client import Client
from condorlet.errors import CondorletError
from condorlet.proto import services
from condorlet.proto.common_pb2 import Empty
from condorlet.proto.internal.relay_pb2 import NodeName, RelayedDrain, RelayedTail, RelayedVacate
from condorlet.runtime.roles import is_node

if TYPE_CHECKING:
    from condorlet.proto.startd_pb2 import DrainRequest, TailReply, TailRequest, VacateRequest


class LocatedNode(NamedTuple):
    """A node of the pool, and the way to call its startd."""

    name: str
    address: str
    slot: str = ""
    """The slot by whose name the node was found; empty for the whole node."""

    def startd(self, client: Client) -> services.BlockingStartd | _Relayed:
        if client.is_shared:
            return _Relayed(client, self.name)
        return client.connect(services.BlockingStartd, self.address)


class _Relayed:
    """A shared pool's startd, reached through the head."""

    def __init__(self, client: Client, node: str) -> None:
        self._relay = client.connect(services.BlockingRelay, "collector")
        self._node = node

    def vacate(self, request: VacateRequest, /) -> Empty:
        return self._relay.vacate(RelayedVacate(node=self._node, request=request))

    def drain(self, request: DrainRequest, /) -> Empty:
        return self._relay.drain(RelayedDrain(node=self._node, request=request))

    def cancel_drain(self, request: Empty, /) -> Empty:
        return self._relay.cancel_drain(NodeName(node=self._node))

    def tail(self, request: TailRequest, /) -> TailReply:
        return self._relay.tail(RelayedTail(node=self._node, request=request))


def all_nodes(client: Client, constraint: str = "") -> list[LocatedNode]:
    """The nodes that have a slot for which the constraint is true."""
    slots = client.ads("Machine", constraint, ["Machine", "MyAddress"])
    return sorted({LocatedNode(slot.string("Machine"), slot.string("MyAddress")) for slot in slots})


def find_node(client: Client, name: str) -> LocatedNode:
    """Find a node by its name or a slot's. Only addresses that the pool itself gave out are called."""
    slot, at, machine = name.rpartition("@")
    if machine in client.addresses and is_node(machine):
        return LocatedNode(machine, f"<{client.addresses[machine]}>", name if at else "")
    nodes = all_nodes(client)
    for node in nodes:
        if machine.lower() == node.name.lower() or name == node.address:
            return node._replace(slot=f"{slot}@{node.name}" if at else "")
    known = ", ".join(node.name for node in nodes) or "none"
    raise CondorletError(f"Can't find address for startd {name}\n  The pool's nodes are: {known}")


def chosen_nodes(client: Client, names: list[str], constraint: str) -> list[LocatedNode]:
    """The nodes that are named and those that match the constraint. With neither, all nodes."""
    named = [find_node(client, name) for name in names]
    if named and not constraint:
        return named
    if not (matching := all_nodes(client, constraint)) and not named:
        raise CondorletError(
            f"Found no node that matches {constraint}" if constraint else "The pool has no node."
        )
    return named + matching


def reconfigure(client: Client, name: str, address: str) -> None:
    """Have a node or one of the head's daemons read its configuration again."""
    if is_node(name) and client.is_shared:
        relay = client.connect(services.BlockingRelay, "collector")
        client.retry(lambda: relay.reconfig(NodeName(node=name)))
    else:
        client.retry(lambda: client.connect(services.BlockingDaemon, address).reconfig(Empty()))
