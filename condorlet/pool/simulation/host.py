"""Hosts one daemon in a simulated pool, from one incarnation to the next."""

from __future__ import annotations

import asyncio
import sqlite3
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from condorlet.classad import set_user_maps
from condorlet.lang.config import Config
from condorlet.lang.config.user_maps import user_maps
from condorlet.pool.daemons.access_point import AccessPoint
from condorlet.pool.daemons.assembly import start_service
from condorlet.pool.simulation.loop import Process, Scheduler
from condorlet.pool.simulation.managers import manager_launcher
from condorlet.pool.simulation.network import DirectPeers, Listener, Peers, SimulatedNetwork
from condorlet.pool.simulation.pacer import SimulatedPacer
from condorlet.proto import services
from condorlet.proto.common_pb2 import Conditions, Empty
from condorlet.runtime.daemon.context import Context
from condorlet.runtime.daemon.control import DaemonControl, PartitionableNetwork
from condorlet.runtime.roles import CENTRAL_DAEMONS
from condorlet.schedd.service import EventWatcher
from condorlet.startd.scripted.launcher import ScriptedLauncher

FOLDER = Path("/nonexistent/simulated-pool")
"""The pool's folder, which is never made: the databases are in memory, and jobs have no files."""

_RESTART_AFTER = 0.05


def address_of(daemon: str) -> str:
    return f"{daemon}:9618"


_ADDRESSES = {name: address_of(name) for name in CENTRAL_DAEMONS}


@dataclass
class Simulation:
    """The parts of a simulated pool that outlive any daemon."""

    scheduler: Scheduler
    network: SimulatedNetwork
    supervisor: Process
    """The process that restarts daemons, and makes the client's calls."""
    pacer: SimulatedPacer
    is_faultless: bool
    """Whether all daemons run in the supervisor's process, call one another directly, and keep no records."""
    conditions: Conditions = field(default_factory=Conditions)
    watchers: list[EventWatcher] = field(default_factory=list)


class SimulatedHost:
    """Starts, kills and restarts one daemon, and keeps its databases. `config` is scoped to that daemon."""

    def __init__(self, simulation: Simulation, name: str, config: Config) -> None:
        self.name = name
        self.incarnation = 0
        self.process: Process | None = None
        self.launcher: ScriptedLauncher | None = None
        """A node's launcher, while its startd lives."""
        self._simulation = simulation
        self._config = config
        self.databases: dict[Path, sqlite3.Connection] = {}
        self._restart: asyncio.TimerHandle | None = None

    def start(self) -> asyncio.Task[None]:
        """Start the daemon. The task ends once the daemon answers calls."""
        simulation = self._simulation
        self.incarnation += 1
        simulation.pacer.down.add(self.name)
        self.process = simulation.supervisor
        if not simulation.is_faultless:
            self.process = simulation.scheduler.spawn(self.name, simulation.supervisor.records)
        return self.process.create_task(self._boot(self.process))

    def stop(self, *, for_good: bool = False) -> None:
        """End the daemon with no warning. Only what it has committed is left, or `for_good` nothing."""
        if self._restart is not None:
            self._restart.cancel()
        if self.process is not None:
            self.process.kill()
            self._simulation.pacer.remove(self.name)
            self._simulation.pacer.down.add(self.name)
            self._simulation.network.disconnect(self.name)
            if not for_good:
                self.databases = {path: _committed(database) for path, database in self.databases.items()}
        while for_good and self.databases:
            self.databases.popitem()[1].close()
        self.process = self.launcher = None

    def amend(self, lines: str) -> None:
        self._config = self._config.followed_by(lines)

    def crash(self, downtime: float = _RESTART_AFTER) -> None:
        self.stop()
        self._restart = self._simulation.supervisor.call_later(downtime, self.start)

    def _connect(self, path: Path) -> sqlite3.Connection:
        if path not in self.databases:
            self.databases[path] = _in_memory()
        return self.databases[path]

    async def _boot(self, process: Process) -> None:
        simulation, name, config = self._simulation, self.name, _without_pool_folder(self._config)
        set_user_maps(user_maps(config), in_context=True)
        peers = (DirectPeers if simulation.is_faultless else Peers)(simulation.network, process)
        network = PartitionableNetwork(peers, name)
        clock, folder = simulation.pacer.clock_for(process), FOLDER / name
        clock.stride = config.number("PERIODIC_EXPR_INTERVAL")
        context = Context(
            name,
            address_of(name),
            self.incarnation,
            folder,
            clock,
            network,
            _ADDRESSES,
            activity=simulation.pacer.activity,
            connect_database=self._connect,
            may_restart=not simulation.is_faultless,
            nonce=self.incarnation << 32,  # so that a seed gives the same run each time
        )
        control = _Daemon(context, network, simulation.conditions)
        simulation.pacer.add(name, process, control)
        service = await start_service(context, config, partial(self._launcher, network))
        if isinstance(service, AccessPoint):
            service.schedd.watchers = simulation.watchers
        interfaces = {**service.interfaces(), services.Daemon: control}
        simulation.network.listeners[name] = Listener(process, interfaces)
        simulation.pacer.down.discard(name)

    def _launcher(self, network: PartitionableNetwork, context: Context) -> ScriptedLauncher:
        """`context` is a startd's. DAG managers run beside the schedd, and call it over the network."""
        if self.name == "schedd":
            return manager_launcher(context, self.crash, self._config, network)
        self.launcher = ScriptedLauncher(context, None, self.crash)
        return self.launcher


def _in_memory() -> sqlite3.Connection:
    return sqlite3.connect(":memory:", check_same_thread=False)


def _committed(database: sqlite3.Connection) -> sqlite3.Connection:
    """A copy of what the database has committed. The original is closed, so the dead cannot write to it."""
    database.rollback()
    database.backup(copy := _in_memory())
    database.close()
    return copy


class _Daemon(DaemonControl):
    async def reconfig(self, request: Empty) -> Empty:
        """A simulated pool's config has no files, so it is as it was."""
        return Empty()


def _without_pool_folder(config: Config) -> Config:
    """The config with no EVENT_LOG in `$(LOG)` or `$(LOCAL_DIR)`. Here those could only be a real pool's."""
    if not (path := config.get("EVENT_LOG")):
        return config
    if config.followed_by(f"LOCAL_DIR = {FOLDER}\nLOG = {FOLDER}").get("EVENT_LOG") == path:
        return config
    return config.followed_by("EVENT_LOG =\nSCHEDD.EVENT_LOG =")
