"""Checks that a node's update to the collector describes only that node."""

import re
from collections.abc import Collection, Mapping

from condorlet.classad import ClassAd, excess_in
from condorlet.model.causes import printable
from condorlet.proto.collector_pb2 import UpdateRequest
from condorlet.runtime.rpc.errors import Forbidden

LONGEST_LIFETIME = 600.0
"""In seconds. Short, so that a node's ads expire soon after its token is revoked."""

MOST_ADS, MOST_CHARACTERS = 10_000, 64_000_000
"""For all of one node's ads. A full node with 1,000 cores needs about a tenth of each."""

_LONGEST_NAME = 1000
_ADDRESS = re.compile(r"<((?:[\w.-]+|\[[0-9A-Fa-f:.]+\]):[0-9]{1,5})>")


def check_update(node: str, request: UpdateRequest) -> None:
    if request.source != node:
        raise Forbidden(f"Permission denied: {node} may not speak for {request.source!r}.")
    if not 0 <= request.lifetime <= LONGEST_LIFETIME:
        raise Forbidden(f"Permission denied: a node's ads last at most {LONGEST_LIFETIME:.0f} seconds.")


def check_room(held: Mapping[str, str], request: UpdateRequest) -> None:
    """Raise Forbidden if the node would have too much after the update. `held` has its ads' texts by key."""
    sizes = {key: len(text) for key, text in held.items()} if request.base else {}
    for key in request.removed:
        sizes.pop(key, None)
    sizes |= {key: len(ad.json) for key, ad in request.ads.items()}
    if len(sizes) > MOST_ADS or sum(sizes.values()) + sum(map(len, sizes)) > MOST_CHARACTERS:
        raise Forbidden(
            f"Permission denied: a node may have at most {MOST_ADS:,} ads, of {MOST_CHARACTERS:,} characters "
            f"in all, and {request.source} would have more.\n  Give it fewer slots, or fewer STARTD_ATTRS."
        )


def check_ad(node: str, ad: ClassAd, heads: Collection[str]) -> None:
    """Raise Forbidden unless the node may send this ad. `heads` are the head's daemons' addresses.

    Only constants pass: an expression could give one name here, and another later or in a match.
    """
    my_type, name, machine, address = (
        value if isinstance(value := ad.get(attribute), str) else ""
        for attribute in ("MyType", "Name", "Machine", "MyAddress")
    )
    slot, _, holder = name.partition("@")
    if my_type.lower() not in ("machine", "startd"):
        fault = "MyType must be Machine or StartD"
    elif machine != node:
        fault = f'Machine must be "{node}"'
    elif my_type.lower() == "startd" and name != node:
        fault = f'Name must be "{node}"'
    elif my_type.lower() == "machine" and not (slot and holder == node):
        fault = f'Name must be a slot\'s, followed by "@{node}"'
    elif not (found := _ADDRESS.fullmatch(address)) or found[1] in heads:
        fault = "MyAddress must be its own <host:port>"
    elif not all(_is_plain(ad.get(each, "")) for each in ("Name", "MyAddress", "MachineResources")):
        fault = f"Name, MyAddress and MachineResources must be at most {_LONGEST_NAME} printable characters"
    elif not (fault := excess_in(ad.own_items())):
        return
    raise Forbidden(f"Permission denied: in an ad from {node}, {printable(fault)}.")


def _is_plain(value: object) -> bool:
    """Whether a value is short, printable text.

    The negotiator repeats it in each match, and one that could not be sent would stop all matches.
    """
    return isinstance(value, str) and len(value) <= _LONGEST_NAME and value.isprintable()
