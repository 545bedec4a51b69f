"""A whole pool in this process. It runs only while it is being called."""

from __future__ import annotations

import contextlib
import logging
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from random import Random
from typing import Any

from condorlet.classad.state import RANDOM_SOURCE
from condorlet.client.client import Client
from condorlet.client.folder import PoolFolder
from condorlet.errors import CondorletError
from condorlet.lang.config import Config
from condorlet.lang.config.user_maps import user_maps
from condorlet.pool.control import operations
from condorlet.pool.simulation.host import FOLDER, SimulatedHost, Simulation, address_of
from condorlet.pool.simulation.loop import Scheduler
from condorlet.pool.simulation.network import BlockingPeers, SimulatedNetwork
from condorlet.pool.simulation.pacer import SimulatedPacer
from condorlet.proto import services
from condorlet.proto.collector_pb2 import UpdateRequest
from condorlet.proto.common_pb2 import Conditions, Empty
from condorlet.proto.schedd_pb2 import NodesGoneRequest
from condorlet.runtime.roles import CENTRAL_DAEMONS, config_for, is_node
from condorlet.runtime.rpc.callers import THE_POOL, call_always_as
from condorlet.runtime.rpc.errors import Unavailable
from condorlet.schedd.service import EventWatcher
from condorlet.startd.scripted.launcher import CPUS, MEMORY_MIB

_EACH_KIND = (*CENTRAL_DAEMONS, "node1")
_DEFAULTS = {
    "UID_DOMAIN": "localhost",
    "FILESYSTEM_DOMAIN": "localhost",
    # So that the same seed gives the same run on any machine.
    "FULL_HOSTNAME": "localhost",
    "HOSTNAME": "localhost",
    "DETECTED_MEMORY": str(MEMORY_MIB),
    **dict.fromkeys(
        ("DETECTED_CORES", "DETECTED_CPUS", "DETECTED_CPUS_LIMIT", "DETECTED_PHYSICAL_CPUS"),
        str(CPUS),
    ),
}


class SimulatedEngine:
    """A simulated pool's `Engine`, made with every node advertised. A seed fixes the run.

    A `faultless` pool makes the same decisions sooner. None of its daemons can be killed, and it keeps no
    history or stories: `watch` it instead.
    """

    def __init__(self, config: Config, nodes: int, *, seed: int = 0, faultless: bool = False) -> None:
        self.config = config.with_values({k: v for k, v in _DEFAULTS.items() if config.place(k) is None})
        """The pool's whole config, for read_submit."""
        self.log: list[logging.LogRecord] = []
        """The daemons' warnings and errors. A record's `processName` says whose it is."""
        self.hosts: dict[str, SimulatedHost] = {}
        scheduler = Scheduler()
        scheduler.context.run(RANDOM_SOURCE.set, Random(f"expressions {seed}"))
        scheduler.context.run(call_always_as, THE_POOL)  # it has no tokens, and nobody else can reach it
        supervisor = scheduler.spawn("client", self.log)
        # Each kind of daemon has maps of its own, which one process could not keep apart.
        faultless = faultless and not any(user_maps(config_for(name, self.config)) for name in _EACH_KIND)
        self.pacer = SimulatedPacer(scheduler, supervisor, has_latency=not faultless)
        network = SimulatedNetwork(scheduler, Random(f"network {seed}"), self.pacer.clock.is_jumping)
        self.simulation = Simulation(scheduler, network, supervisor, self.pacer, faultless)
        self._nodes_made = 0
        self._transport = _SimulatedTransport(self.simulation, self._publish)
        self.client = Client(self._transport)
        try:
            central = [
                SimulatedHost(self.simulation, name, config_for(name, self.config))
                for name in CENTRAL_DAEMONS
            ]
            self._start(central)
            self._start([self._node(self.config) for _ in range(nodes)])
            operations.settle(self)
        except BaseException:
            self.close()
            raise

    def now(self) -> float:
        return self.pacer.clock.now()

    def run_to(self, time: float, until: Callable[[], bool] | None = None) -> None:
        """Jump to that pool time, or until `until` holds, as `operations.advance` does with `onward`."""
        operations.settle(self)
        operations.advance(self, max(time - self.now(), 0), until, onward=True)

    def watch(self, watcher: EventWatcher) -> None:
        """Have the schedd call this with the jobs' events of each commit. It must not call the pool."""
        self.simulation.watchers.append(watcher)

    def liveness_time(self) -> float:
        return self._transport.time()

    def daemons(self) -> Mapping[str, str]:
        return dict(self.client.addresses)

    def conditions(self) -> Conditions:
        return Conditions.FromString(self.simulation.conditions.SerializeToString())

    def remember(self, conditions: Conditions) -> None:
        if conditions.cut_off != self.simulation.conditions.cut_off:
            self._publish()
        self.simulation.conditions.CopyFrom(conditions)

    def pause(self, seconds: float, *, if_quiet: float = 0) -> None:
        if not 0 <= seconds < math.inf:
            raise CondorletError(f"Cannot pause for {seconds} seconds.")
        events: list[object] = []
        self.watch(watcher := events.extend)
        try:
            self._transport.wait(seconds)
            if not events and if_quiet > seconds:
                self.simulation.network.scheduler.run(if_quiet - seconds, lambda: bool(events), eager=False)
        finally:
            self.simulation.watchers.remove(watcher)

    def kill(self, daemon: str) -> None:
        self._publish()
        self._host(daemon, self.hosts).crash()
        self._wait_for(daemon)

    def add_node(self, config: str = "") -> str:
        self._transport.wait(0)
        host = self._node(self.config.followed_by(config) if config else self.config)
        try:
            self._start([host])
        except CondorletError:
            self._nodes_made -= 1
            raise
        self._wait_for(host.name)
        return host.name

    def amend(self, node: str, config: str) -> None:
        self.hosts[node].amend(config)

    def lose_node(self, node: str) -> None:
        host = self._host(node, [name for name in self.hosts if is_node(name)])
        self._publish()
        self._forget(host)
        client = self.client
        collector = client.connect(services.BlockingCollector, "collector")
        no_ads = UpdateRequest(source=node, incarnation=host.incarnation + 1, sequence=1, lifetime=60)
        client.retry(lambda: collector.update(no_ads))
        client.retry(lambda: client.schedd.nodes_gone(NodesGoneRequest(nodes=[node])))

    def close(self) -> None:
        for host in list(self.hosts.values()):
            self._forget(host)
        self.simulation.supervisor.kill()
        self.simulation.scheduler.run(0)

    def _publish(self) -> None:
        """Every running job has news after a jump. It waits until the pool is looked at or disturbed."""
        if self.pacer.publish():
            with contextlib.suppress(Unavailable):  # a daemon that is down must not fail a call to another
                operations.settle(self)

    def _node(self, config: Config) -> SimulatedHost:
        self._nodes_made += 1
        name = f"node{self._nodes_made}"
        return SimulatedHost(self.simulation, name, config_for(name, config))

    def _start(self, hosts: list[SimulatedHost]) -> None:
        for host in hosts:
            self.hosts[host.name] = host
            self.client.addresses[host.name] = address_of(host.name)
        booting = [host.start() for host in hosts]
        for task in booting:
            self.simulation.scheduler.run(until=task.done)
        if errors := [error for task in booting if (error := task.exception())]:
            for host in hosts:
                self._forget(host)
            raise errors[0]

    def _wait_for(self, name: str) -> None:
        """Wait until a daemon answers, and has sent its ads."""
        daemon = self.client.connect(services.BlockingDaemon, name)
        self.client.retry(lambda: daemon.settle(Empty()))

    def _forget(self, host: SimulatedHost) -> None:
        host.stop(for_good=True)
        self.pacer.down.discard(host.name)
        del self.hosts[host.name], self.client.addresses[host.name]
        self.simulation.conditions.cut_off.pop(host.name, None)

    def _host(self, name: str, among: Iterable[str]) -> SimulatedHost:
        if self.simulation.is_faultless:
            raise CondorletError("A faultless pool cannot lose a daemon.")
        if name not in among:
            raise CondorletError(f"The pool has no {name!r} among: {', '.join(among) or 'none'}.")
        return self.hosts[name]


class _SimulatedTransport(BlockingPeers):
    runs_programs = False

    def __init__(self, simulation: Simulation, publish: Callable[[], None]) -> None:
        super().__init__(simulation.network, simulation.supervisor)
        self._publish = publish
        self.folder = PoolFolder(FOLDER)
        self.addresses = {name: address_of(name) for name in CENTRAL_DAEMONS}

    def time(self) -> float:
        return self._network.scheduler.time

    def download(self, address: str, interface: type, method: str, request: Any) -> Iterator[Any]:
        self.check_open()
        if method not in ("new_cluster", "submit"):
            self._publish()
        return super().download(address, interface, method, request)

    def wait(self, seconds: float) -> None:
        self.check_open()
        self._publish()
        self._network.scheduler.run(seconds)
