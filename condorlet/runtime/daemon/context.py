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
from condorlet.runtime.daemon.background import Activity, BackgroundTask
from condorlet.runtime.daemon.database import Connect, on_disk

T = TypeVar("T")

_NONCE_BITS = 44
"""Attempts are numbered on from the nonce, and name scratch folders, whose paths must fit a socket's."""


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
    """A number that is greater than at any earlier start of this daemon that its folder knows of."""
    folder: Path
    """This daemon's own folder, kept across restarts."""
    clock: Clock
    network: Network
    addresses: Mapping[str, str]
    """The addresses of the collector, negotiator and schedd, which hold across their restarts."""
    node_clocks: NodeClocks = field(default_factory=NodeClocks)
    background_tasks: list[BackgroundTask] = field(default_factory=list)
    activity: Activity = field(default_factory=Activity)
    connect_database: Connect = on_disk
    """Opens a database in `folder`. A simulated pool keeps them in memory."""
    may_restart: bool = True
    """If not, the daemon need keep no records."""
    busy_time: Callable[[], float] = float
    """For how long the daemon has computed. On a simulated pool that takes no time."""
    nonce: int = field(default_factory=lambda: secrets.randbits(_NONCE_BITS))
    """Tells this start of the daemon from every other. Counters cannot: a restored folder repeats them."""

    def background_task(self, name: str, step: Callable[[], Awaitable[object]]) -> BackgroundTask:
        """A new task for work that other daemons may be waiting on. A jump in time waits for it too."""
        self.background_tasks.append(BackgroundTask(name, step, self.activity))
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
        """The daemon's metrics as they stand now."""
