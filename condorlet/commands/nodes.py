"""Finds the startd that has a node or a slot."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from condorlet.errors import CondorletError
from condorlet.proto import services
from condorlet.roles import is_node

if TYPE_CHECKING:
    from condorlet.client import Client


class Node(NamedTuple):
    name: str
    address: str
    slot: str = ""
    """The slot that it was asked for by; empty for the whole node."""

    def startd(self, client: Client) -> services.BlockingStartd:
        return client.connect(services.BlockingStartd, self.address)


def all_nodes(client: Client, constraint: str = "") -> list[Node]:
    """The nodes that have a slot for which the constraint is true."""
    slots = client.ads("Machine", constraint, ["Machine", "MyAddress"])
    return sorted({Node(slot.string("Machine"), slot.string("MyAddress")) for slot in slots})


def find_node(client: Client, name: str) -> Node:
    """By a node's name or a slot's. Only addresses that the pool itself gave out are ever called."""
    slot, at, machine = name.rpartition("@")
    if machine in client.addresses and is_node(machine):
        return Node(machine, f"<{client.addresses[machine]}>", name if at else "")
    nodes = all_nodes(client)
    for node in nodes:
        if machine.lower() == node.name.lower() or name == node.address:
            return node._replace(slot=f"{slot}@{node.name}" if at else "")
    known = ", ".join(node.name for node in nodes) or "none"
    raise CondorletError(f"Can't find address for startd {name}\n  The pool's nodes are: {known}")


def chosen_nodes(client: Client, names: list[str], constraint: str) -> list[Node]:
    """Those named, and those that match. With neither, all of them."""
    named = [find_node(client, name) for name in names]
    if named and not constraint:
        return named
    if not (matching := all_nodes(client, constraint)) and not named:
        raise CondorletError(
            f"Found no node that matches {constraint}" if constraint else "The pool has no node."
        )
    return named + matching
