"""The seam between a daemon's service and whatever hosts it: a Ray actor, or one process for all."""

import secrets
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, TypeVar

from condorlet.lang.config import Config
from condorlet.proto import services
from condorlet.proto.internal.metrics_pb2 import Metric
from condorlet.runtime.clock import Clock, NodeClocks
from condorlet.runtime.daemon.background import BackgroundTask
from condorlet.runtime.daemon.database import Connect, on_disk

T = TypeVar("T")

_NONCE_BITS = 44
"""Attempts are numbered on from it, and name scratch folders, whose paths must leave room for a socket."""


class Network(Protocol):
    def connect(self, interface: Callable[..., T], address: str) -> T:
        """A proxy for the service at that address. Cheap to call again."""


@dataclass(frozen=True)
class Context:
    """All that a service knows of the world outside it."""

    name: str
    """`collector`, `negotiator`, `schedd` or the node's name."""
    address: str
    incarnation: int
    """Greater than at any earlier start of this daemon that its folder knows of."""
    folder: Path
    """This daemon's own, kept across restarts."""
    clock: Clock
    network: Network
    addresses: Mapping[str, str]
    """Of the collector, negotiator and schedd. They hold across restarts of those daemons."""
    node_clocks: NodeClocks = field(default_factory=NodeClocks)
    background_tasks: list[BackgroundTask] = field(default_factory=list)
    connect_database: Connect = on_disk
    """Opens a database in `folder`. A simulated pool keeps them in memory."""
    nonce: int = field(default_factory=lambda: secrets.randbits(_NONCE_BITS))
    """Tells this start of the daemon from every other. Counters cannot: a restored folder repeats them."""

    def background_task(self, name: str, step: Callable[[], Awaitable[object]]) -> BackgroundTask:
        """For work that other daemons may be waiting on: a jump in time waits for it too."""
        self.background_tasks.append(BackgroundTask(name, step))
        return self.background_tasks[-1]

    @property
    def collector(self) -> services.Collector:
        return self.network.connect(services.Collector, self.addresses["collector"])

    @property
    def negotiator(self) -> services.Negotiator:
        return self.network.connect(services.Negotiator, self.addresses["negotiator"])

    @property
    def schedd(self) -> services.Schedd:
        return self.network.connect(services.Schedd, self.addresses["schedd"])

    @property
    def files(self) -> services.Files:
        return self.network.connect(services.Files, self.addresses["schedd"])


class Service(Protocol):
    """A daemon, less its host. Its constructor takes a Context and the Config scoped to it."""

    def interfaces(self) -> Mapping[type, object]:
        """What to serve, by interface."""

    async def start(self) -> None:
        """Recover and begin background work. Waits for no other daemon; RPCs are served once it returns."""

    async def stop(self) -> None:
        """Wind down in good order, within a few seconds even if no other daemon answers."""

    def reconfigure(self, config: Config) -> None:
        """Take up new settings, or raise InputError and keep the old ones."""

    def metrics(self) -> list[Metric]:
        """Its figures as they stand now."""
