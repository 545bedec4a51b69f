"""Runs one daemon in this process: its service, its gRPC server and its log."""

import asyncio
import contextlib
import logging
import os
import signal
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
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
from condorlet.pool.daemons.assembly import start_service
from condorlet.pool.daemons.logfiles import LogFile
from condorlet.pool.folder.configuration import load_config, refresh_copy
from condorlet.proto import services
from condorlet.proto.common_pb2 import Conditions, Empty
from condorlet.runtime.clock import Clock, busy_time, keep_up_after_sleep
from condorlet.runtime.daemon import open_files
from condorlet.runtime.daemon.context import Context, Service
from condorlet.runtime.daemon.control import DaemonControl, PartitionableNetwork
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
class DaemonSpec:
    """All that a process needs to know in order to be one daemon of one pool."""

    folder: Path
    name: str
    address: str
    incarnation: int
    addresses: dict[str, str]
    security: Security
    environ: dict[str, str] = field(repr=False)
    fallback_config: Config | None
    """For a restart: the configuration of the pool's start, in case its files have been spoilt since."""
    extra_config: str
    """Configuration for this daemon alone, read after the pool's."""
    listen: str = ""
    """Where the daemon listens, if not at `address`, which it advertises."""
    read_config: Callable[[], Config] | None = None
    """Fetches the configuration, for a daemon on another machine than its files."""
    open_files: int | None = None
    """The jobs' soft limit, if not the one that the daemon's process came with."""
    sleeps_alone: bool = False
    """Whether the schedd is on another machine, so that leases run on while this one is suspended."""

    @property
    def is_shared(self) -> bool:
        return not isinstance(self.security, Private)

    @property
    def is_shared_node(self) -> bool:
        return self.is_shared and is_node(self.name)


def leaving_time(config: Config) -> float:
    """The most seconds that jobs get to vacate when their node leaves a shared pool."""
    return max(config.number("SHUTDOWN_GRACEFUL_TIMEOUT", _LEAVING_TIME), 0.0)


def _launcher(spec: DaemonSpec, config: Config, context: Context) -> "Launcher":
    """Only a shared pool's node may change to a job's own account, and only a local pool plays scripts."""
    from condorlet.startd.containers.launcher import ContainerLauncher
    from condorlet.startd.launch.processes import ProcessLauncher
    from condorlet.startd.scripted.launcher import ScriptedLauncher

    if spec.is_shared_node:
        from condorlet.startd.launch.shared_pool import shared_pool_launcher

        confining = shared_pool_launcher(context.folder, config, spec.environ, spec.folder)
        return ContainerLauncher(confining, context.folder, config, spec.environ)
    plain = ProcessLauncher(context.folder)
    launcher = ContainerLauncher(plain, context.folder, config, spec.environ) if is_node(spec.name) else plain
    return launcher if spec.is_shared else ScriptedLauncher(context, launcher, _crash)


def _crash() -> None:
    log.warning("crashing, as a job's scripted outcome asks")
    os.kill(os.getpid(), signal.SIGKILL)


@contextlib.asynccontextmanager
async def serving(spec: DaemonSpec) -> AsyncIterator[None]:
    """Start a daemon, which answers calls for as long as the block lasts."""
    folder = PoolFolder(spec.folder)
    state = folder.state_of(spec.name)
    for part in (folder.daemons, state):  # never the pool's folder, which may just have been deleted
        part.mkdir(exist_ok=True)
    open_files.raise_limit(spec.open_files)
    network = GrpcNetwork(spec.security.credentials_for)
    links = PartitionableNetwork(network, spec.name)
    context = Context(
        spec.name,
        spec.address,
        spec.incarnation,
        state,
        Clock(),
        links,
        spec.addresses,
        busy_time=busy_time,
    )
    stored = read_conditions(folder)
    control = DaemonControl(context, links, Conditions(offset=stored.offset, cut_off=stored.cut_off))

    async def start(config: Config) -> Service:
        control.clock.stride = _stride(config)
        _leaving_time(spec, config)  # a bad value must fail the start, not the stop
        return await start_service(context, config, partial(_launcher, spec, config))

    async with contextlib.AsyncExitStack() as stack:
        stack.enter_context(_logging_to(folder, spec.name))
        stack.push_async_callback(network.close)
        log.info("%s starts on %s, as process %d", spec.name, spec.address, os.getpid())
        service, config = await _started(spec, start)
        stack.push_async_callback(service.stop)
        leases = context.node_clocks[spec.name] if spec.sleeps_alone else None
        stack.callback(asyncio.create_task(keep_up_after_sleep(context.clock, leases)).cancel)
        daemon = _DaemonService(spec, service, control, config)
        interfaces = {**service.interfaces(), services.Daemon: daemon}
        if spec.is_shared:
            interfaces |= _shared_interfaces(spec, context, service, network)
        if spec.is_shared and spec.name == "collector":
            from condorlet.pool.membership.group_login import GroupLogin

            port = int(spec.address.rpartition(":")[2])
            logins = GroupLogin(cast("HeadSecurity", spec.security).authority, port)
            stack.callback(logins.close)
            await logins.configure(config)
            daemon.on_reconfig.append(logins.configure)
        trouble = service.trouble if isinstance(service, _StartsJobs) else str
        server = await serve(spec.listen or spec.address, spec.security, interfaces, trouble)
        # No grace: every call is safe to repeat, and none may reach a service that has stopped.
        stack.push_async_callback(server.stop, None)
        yield
        if spec.is_shared_node:
            log.info("%s leaves the pool, and gives its jobs up to %g s", spec.name, daemon.leaving_time)
            await cast("StartdService", service).leave(daemon.leaving_time)


def _shared_interfaces(
    spec: DaemonSpec, context: Context, service: Service, network: GrpcNetwork
) -> dict[type, object]:
    from condorlet.pool.daemons.metrics import MetricsService
    from condorlet.runtime.daemon.knobs import KnobService

    interfaces: dict[type, object] = {
        services.Metrics: MetricsService(service),
        services.Knobs: KnobService(partial(_config_in_files, spec)),
    }
    if spec.name == "collector":
        from condorlet.pool.membership.service import MembershipService
        from condorlet.runtime.security.service import AccessService

        authority = cast("HeadSecurity", spec.security).authority
        interfaces |= {
            services.Access: AccessService(authority),
            services.Membership: MembershipService(
                context, authority, cast("CollectorService", service).sender, network.check_health
            ),
        }
    return interfaces


async def _started(spec: DaemonSpec, start: Callable[[Config], Awaitable[Service]]) -> tuple[Service, Config]:
    try:
        return await start(config := _read_config(spec)), config
    except InputError as error:
        if spec.fallback_config is None:
            raise
        log.error("starting with the configuration of the last `up`, because of %s", error)
    return await start(config := _scoped(spec, spec.fallback_config)), config


@runtime_checkable
class _StartsJobs(Protocol):
    def trouble(self) -> str:
        """Why this daemon cannot start jobs, fit for a message's field; empty if it can."""


class _DaemonService:
    """The Daemon service: reconfiguration, and a test's control of time and links."""

    def __init__(self, spec: DaemonSpec, service: Service, control: DaemonControl, config: Config) -> None:
        self._spec = spec
        self.leaving_time = _leaving_time(self._spec, config)
        self._service = service
        self._control = control
        self.on_reconfig: list[Callable[[Config], Awaitable[None]]] = []
        self.set_conditions, self.settle = control.set_conditions, control.settle

    async def reconfig(self, _request: Empty) -> Empty:
        try:
            # An `include command` may take its time.
            config = await asyncio.to_thread(_read_config, self._spec)
            times = _stride(config), _leaving_time(self._spec, config)
            for configure in self.on_reconfig:
                await configure(config)
            self._service.reconfigure(config)
            self._control.clock.stride, self.leaving_time = times
        except InputError as error:
            log.warning("the new configuration is refused: %s", error)
            raise
        if self._spec.read_config is None:
            refresh_copy(PoolFolder(self._spec.folder))
        log.info("reconfigured")
        return Empty()


def _leaving_time(spec: DaemonSpec, config: Config) -> float:
    return leaving_time(config) if spec.is_shared_node else 0.0


def _config_in_files(spec: DaemonSpec) -> Config:
    read = spec.read_config or partial(load_config, PoolFolder(spec.folder), spec.environ)
    return _scoped(spec, read())


def _read_config(spec: DaemonSpec) -> Config:
    config = _config_in_files(spec)
    set_user_maps(user_maps(config))
    return config


def _scoped(spec: DaemonSpec, config: Config) -> Config:
    lines = spec.extra_config
    return config_for(spec.name, config.followed_by(lines) if lines else config)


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
