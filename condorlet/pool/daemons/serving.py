"""Runs one daemon in this process: its service, its gRPC server and its log."""

import asyncio
import contextlib
import logging
import os
import signal
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, cast, runtime_checkable

from condorlet.classad import set_user_maps
from condorlet.client.folder import PoolFolder
from condorlet.client.folder.conditions import read_conditions
from condorlet.errors import InputError
from condorlet.lang.config import Config
from condorlet.lang.config.user_maps import user_maps
from condorlet.pool.daemons.logfiles import LogFile
from condorlet.pool.folder.configuration import load_config, refresh_copy
from condorlet.proto import services
from condorlet.proto.common_pb2 import Conditions, Empty
from condorlet.proto.internal.pulse_pb2 import Beat
from condorlet.runtime.clock import Clock, keep_up_after_sleep
from condorlet.runtime.daemon import open_files
from condorlet.runtime.daemon.context import Context, Service
from condorlet.runtime.daemon.control import Control, PartitionableNetwork
from condorlet.runtime.roles import config_for, is_node
from condorlet.runtime.rpc.peers import GrpcNetwork
from condorlet.runtime.rpc.security import Private, Security
from condorlet.runtime.rpc.server import serve

if TYPE_CHECKING:
    from condorlet.collector.service import CollectorService
    from condorlet.runtime.security.members import HeadSecurity
    from condorlet.startd.launch.launcher import Launcher
    from condorlet.startd.service import StartdService

log = logging.getLogger(__name__)

_LEAVING_TIME = 60.0


@dataclass(frozen=True)
class Assignment:
    """Which daemon of which pool to be."""

    folder: Path
    name: str
    address: str
    incarnation: int
    addresses: dict[str, str]
    security: Security
    environ: dict[str, str] = field(repr=False)
    reserve: Config | None
    """For a restart: what the pool started with, in case its files have been spoilt since."""
    own_lines: str
    """Configuration for this daemon alone, read after the pool's."""
    listen: str = ""
    """If not `address`, which is what it advertises."""
    read_config: Callable[[], Config] | None = None
    """For a daemon on another machine than the pool's configuration."""
    open_files: int | None = None
    """The jobs' soft limit, if not the one that the daemon's process came with."""
    sleeps_alone: bool = False
    """For a node on another machine than its schedd, whose leases run on while this one is suspended."""

    @property
    def is_shared(self) -> bool:
        return not isinstance(self.security, Private)


Maker = Callable[[Assignment, Context, Config], Service]


def maker(kind: str) -> Maker:
    """Imports one daemon's code: a process has no use for the others'."""
    if kind == "collector":
        from condorlet.collector.service import CollectorService

        return lambda _, context, config: CollectorService(context, config)
    if kind == "negotiator":
        from condorlet.negotiator.service import NegotiatorService

        return lambda _, context, config: NegotiatorService(context, config)
    if kind == "schedd":
        from condorlet.pool.daemons.access_point import AccessPoint

        return lambda own, context, config: AccessPoint(context, config, partial(_own_launcher, own))
    from condorlet.startd.service import StartdService

    def make_startd(assignment: Assignment, context: Context, config: Config) -> Service:
        if not assignment.is_shared:
            return StartdService(context, config, _own_launcher(assignment, context))
        from condorlet.startd.launch.shared import shared_launcher

        leaving_time(config)
        return StartdService(context, config, shared_launcher(context.folder, config, assignment.environ))

    return make_startd


def leaving_time(config: Config) -> float:
    """The most seconds that jobs get to vacate when their node leaves a shared pool."""
    return max(config.number("SHUTDOWN_GRACEFUL_TIMEOUT", _LEAVING_TIME), 0.0)


def _own_launcher(assignment: Assignment, context: Context) -> "Launcher":
    """It runs jobs as the pool's own account. Only in a local pool may they script a daemon's crash."""
    from condorlet.startd.launch.processes import ProcessLauncher
    from condorlet.startd.launch.scripted import ScriptedLauncher

    launcher = ProcessLauncher(context.folder)
    return launcher if assignment.is_shared else ScriptedLauncher(context, launcher, _crash)


def _crash() -> None:
    log.warning("crashing, as a job's scripted outcome asks")
    os.kill(os.getpid(), signal.SIGKILL)


@contextlib.asynccontextmanager
async def serving(assignment: Assignment, make: Maker) -> AsyncIterator[None]:
    """The daemon answers for as long as the block lasts."""
    folder = PoolFolder(assignment.folder)
    state = folder.state_of(assignment.name)
    for part in (folder.daemons, state):  # never the pool's folder, which may just have been deleted
        part.mkdir(exist_ok=True)
    open_files.raise_limit(assignment.open_files)
    network = GrpcNetwork(assignment.security.credentials_for)
    links = PartitionableNetwork(network, assignment.name)
    context = Context(
        assignment.name,
        assignment.address,
        assignment.incarnation,
        state,
        Clock(),
        links,
        assignment.addresses,
    )
    stored = read_conditions(folder)
    control = Control(context, links, Conditions(offset=stored.offset, cut_off=stored.cut_off))

    def made(config: Config) -> Service:
        control.stride = _stride(config)
        return make(assignment, context, config)

    async with contextlib.AsyncExitStack() as stack:
        stack.enter_context(_logging_to(folder, assignment.name))
        stack.push_async_callback(network.close)
        log.info("%s starts on %s, as process %d", assignment.name, assignment.address, os.getpid())
        service, config = await _started(assignment, made)
        stack.push_async_callback(service.stop)
        leases = context.node_clocks[assignment.name] if assignment.sleeps_alone else None
        stack.callback(asyncio.create_task(keep_up_after_sleep(context.clock, leases)).cancel)
        daemon = _DaemonService(assignment, service, control, config)
        interfaces = {**service.interfaces(), services.Daemon: daemon, services.Pulse: daemon}
        if assignment.is_shared:
            interfaces |= _shared_interfaces(assignment, context, service)
        server = await serve(assignment.listen or assignment.address, assignment.security, interfaces)
        # No grace: every call is safe to repeat, and none may reach a service that has stopped.
        stack.push_async_callback(server.stop, None)
        yield
        if assignment.is_shared and is_node(assignment.name):
            log.info(
                "%s leaves the pool, and gives its jobs up to %g s", assignment.name, daemon.leaving_time
            )
            await cast("StartdService", service).leave(daemon.leaving_time)


def _shared_interfaces(assignment: Assignment, context: Context, service: Service) -> dict[type, object]:
    from condorlet.pool.daemons.metrics import MetricsService
    from condorlet.runtime.daemon.knobs import KnobService

    interfaces: dict[type, object] = {
        services.Metrics: MetricsService(service),
        services.Knobs: KnobService(partial(_config_in_files, assignment)),
    }
    if assignment.name == "collector":
        from condorlet.pool.membership.roster import Roster
        from condorlet.runtime.security.service import AccessService

        authority = cast("HeadSecurity", assignment.security).authority
        interfaces |= {
            services.Access: AccessService(authority),
            services.Membership: Roster(context, authority, cast("CollectorService", service).speaker),
        }
    return interfaces


async def _started(assignment: Assignment, make: Callable[[Config], Service]) -> tuple[Service, Config]:
    try:
        service = make(config := _read_config(assignment))
        await service.start()
        return service, config
    except InputError as error:
        if assignment.reserve is None:
            raise
        log.error("starting with the configuration of the last `up`, because of %s", error)
    service = make(config := _own(assignment, assignment.reserve))
    await service.start()
    return service, config


@runtime_checkable
class _StartsJobs(Protocol):
    def trouble(self) -> str:
        """Why it cannot start jobs, fit for a message's field; empty if it can."""


class _DaemonService:
    """The Daemon and Pulse services."""

    def __init__(self, assignment: Assignment, service: Service, control: Control, config: Config) -> None:
        self._assignment = assignment
        self.leaving_time = self._leaving_time(config)
        self._service = service
        self._control = control
        self.set_conditions, self.settle = control.set_conditions, control.settle

    async def check(self, _request: Empty) -> Beat:
        return Beat(trouble=self._service.trouble() if isinstance(self._service, _StartsJobs) else "")

    async def reconfig(self, _request: Empty) -> Empty:
        try:
            # An `include command` may take its time.
            config = await asyncio.to_thread(_read_config, self._assignment)
            times = _stride(config), self._leaving_time(config)
            self._service.reconfigure(config)
            self._control.stride, self.leaving_time = times
        except InputError as error:
            log.warning("the new configuration is refused: %s", error)
            raise
        if self._assignment.read_config is None:
            refresh_copy(PoolFolder(self._assignment.folder))
        log.info("reconfigured")
        return Empty()

    def _leaving_time(self, config: Config) -> float:
        return leaving_time(config) if self._assignment.is_shared and is_node(self._assignment.name) else 0.0


def _config_in_files(assignment: Assignment) -> Config:
    read = assignment.read_config or partial(load_config, PoolFolder(assignment.folder), assignment.environ)
    return _own(assignment, read())


def _read_config(assignment: Assignment) -> Config:
    config = _config_in_files(assignment)
    set_user_maps(user_maps(config))
    return config


def _own(assignment: Assignment, config: Config) -> Config:
    lines = assignment.own_lines
    return config_for(assignment.name, config.followed_by(lines) if lines else config)


def _stride(config: Config) -> float:
    return config.number("PERIODIC_EXPR_INTERVAL")


@contextlib.contextmanager
def _logging_to(folder: PoolFolder, name: str) -> Iterator[None]:
    handler = LogFile(folder, name)
    logging.getLogger().addHandler(handler)
    logging.getLogger("condorlet").setLevel(logging.INFO)
    try:
        yield
        log.info("%s has stopped", name)
    except Exception as error:
        log.error("%s failed: %s", name, error, exc_info=not isinstance(error, InputError))
        raise
    finally:
        logging.getLogger().removeHandler(handler)
        handler.close()
