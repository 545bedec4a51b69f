"""The configuration of a shared pool's daemon, whose files may be on another machine."""

import os
from collections.abc import Sequence
from functools import partial

from condorlet.client.client import Client
from condorlet.client.nodes import chosen_nodes
from condorlet.client.requests import require_utf8
from condorlet.errors import InputError, Place
from condorlet.lang.macros import Macro
from condorlet.proto import services
from condorlet.proto.internal.knobs_pb2 import KnobQuery
from condorlet.proto.internal.relay_pb2 import RelayedKnobs


class RemoteKnobs:
    """The named knobs of a daemon, or all of them. A "master" is the head's, unless a node is named."""

    def __init__(self, client: Client, daemon: str, node: str | None, names: Sequence[str]) -> None:
        query = KnobQuery(names=map(require_utf8, names), subsystem="MASTER" * (daemon == "master"))
        if daemon == "startd" or (daemon == "master" and node is not None):
            first, *_ = chosen_nodes(client, [] if node is None else [node], "")
            request = RelayedKnobs(node=first.name, request=query)
            ask = partial(client.connect(services.BlockingRelay, "collector").knobs, request)
        else:
            which = "collector" if daemon == "master" else daemon
            ask = partial(client.connect(services.BlockingKnobs, which).look, query)
        found = client.retry(ask)
        self._knobs, self.machine = found.knobs, found.machine

    def names(self) -> list[str]:
        return sorted(self._knobs)

    def find(self, name: str) -> Macro | None:
        if (knob := self._knobs.get(name)) is None:
            return None
        place = Place(os.fsdecode(knob.source), knob.line) if knob.source else None
        return Macro(knob.name, os.fsdecode(knob.written), place)

    def get(self, name: str) -> str | None:
        if (knob := self._knobs.get(name)) and knob.fault:
            raise InputError(None, os.fsdecode(knob.fault))
        return os.fsdecode(knob.expanded) or None if knob else None
