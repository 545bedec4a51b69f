"""What a local pool, a head and a worker have in common: their start, their stop and their control calls."""

import asyncio
import contextlib
import json
import logging
import os
import secrets
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from functools import partial
from pathlib import Path
from typing import TypeVar

from condorlet.client.folder import PoolFolder, control_socket, lost
from condorlet.client.folder.manifest import read_manifest
from condorlet.errors import CondorletError
from condorlet.lang.text import as_bytes
from condorlet.pool.daemons.logfiles import LogFile
from condorlet.pool.daemons.serving import DaemonSpec
from condorlet.pool.folder.configuration import load_config
from condorlet.pool.ray.actor import ActorSource
from condorlet.pool.supervisor import folder_watch
from condorlet.pool.supervisor.folder_watch import FolderWatch
from condorlet.pool.supervisor.master import ManagedDaemon, Master
from condorlet.pool.supervisor.peaceful import PeacefulStop
from condorlet.proto import services
from condorlet.proto.common_pb2 import Empty, Query, Retirement
from condorlet.proto.schedd_pb2 import NodesGoneRequest
from condorlet.runtime.daemon.advertiser import find_ads
from condorlet.runtime.files import replace_file
from condorlet.runtime.roles import is_node
from condorlet.runtime.rpc.control_channel import AWAIT_END, HEALTH, RETIRE, RETIRING, STOP, StartRequest
from condorlet.runtime.rpc.control_server import ControlServer, Handlers
from condorlet.runtime.rpc.errors import RpcError, Unavailable
from condorlet.runtime.rpc.peers import GrpcNetwork
from condorlet.runtime.rpc.security import Credentials, Security
from condorlet.trees import remove_tree

T = TypeVar("T")

POLL_INTERVAL = 0.01
_START_TIMEOUT = 600.0
_HEALTH_TIMEOUT = 10.0


class RunningPool(ABC):
    starts_per_generation = 10**9

    def __init__(self, request: StartRequest, actors: ActorSource) -> None:
        self.folder = PoolFolder(Path(request.folder))
        self.warnings: list[str] = []
        """Warnings for the command that started the pool."""
        self._environ = request.environ
        self._open_files = request.open_files
        self._actors = actors
        self._manifest = read_manifest(self.folder)
        self._config = load_config(self.folder, self._environ)
        self._secret = secrets.token_urlsafe(32)
        self._central: dict[str, str] = {}
        """Where this machine calls the central daemons."""
        self.log = logging.Logger("supervisor")
        self.log.addHandler(LogFile(self.folder, "supervisor"))
        self.failure = ""
        """Why the pool stops unasked, if it does."""
        self._is_disposable = request.disposable
        self.must_stop = asyncio.Event()
        self.watch = FolderWatch(self.folder)
        self._master = Master(self.folder, self.log, self.watch.loss)
        self._turn = asyncio.Lock()
        """Lets the start, and then each call of the control channel, have the daemons to itself."""
        self._until_stop = contextlib.AsyncExitStack()
        """Whatever runs beside the daemons, and ends before they are stopped."""
        self._peaceful = PeacefulStop(self._retire, self._network, self.must_stop.set, self.log)
        self._until_stop.push_async_callback(self._peaceful.cancel)
        self._until_end = contextlib.ExitStack()
        self._until_end.callback(self.watch.close)

    async def start(self) -> None:
        """Returns once every node is advertised. Call `stop` however it ends, and then `close`."""
        self.log.info("the pool starts, under process %d", os.getpid())
        self._until_stop.callback(asyncio.create_task(self._stop_on_loss()).cancel)
        handlers = {verb: partial(self._in_turn, handler) for verb, handler in self._handlers().items()}
        handlers |= {RETIRE: partial(self._in_turn, self._ask_to_retire)}
        server = control_socket.listen(self.folder, {**handlers, **self._urgent_handlers()})
        self._until_stop.push_async_callback(server.aclose)
        # A container that shares our network may have the same path, and so the name.
        with contextlib.suppress(OSError):
            by_path = ControlServer(lost.socket_name(self.folder.path), {AWAIT_END: self._await_end})
            self._until_end.callback(by_path.close)
        async with self._turn, self._deadline("The pool did not start"):
            await self._start()
            self._publish()
        self.watch.pool_is_up()
        self.log.info("the pool is up")

    async def stop(self) -> None:
        await self._until_stop.aclose()
        await (self._stop_without_folder() if self.watch.loss() else self._stop_in_order())
        self.log.info("the pool has stopped")
        self.log.handlers.pop().close()

    def close(self) -> None:
        """Let the commands that wait for the pool's end go on. Call it once nothing of the pool is left."""
        self._until_end.close()

    async def _stop_on_loss(self) -> None:
        while not self.watch.loss():
            await asyncio.sleep(folder_watch.POLL_INTERVAL)
        self.must_stop.set()

    async def _in_turn(self, handler: Callable[[str], Awaitable[object]], argument: str) -> object:
        async with self._turn:
            return await handler(argument)

    async def _ask_to_stop(self, _argument: str) -> None:
        self.must_stop.set()

    async def _ask_to_retire(self, _argument: str) -> str:
        return self._peaceful.begin()

    async def _retiring(self, _argument: str) -> str:
        return self._peaceful.awaited

    async def _await_end(self, _argument: str) -> None:
        """Keeps the caller waiting until `close` if the folder is lost."""
        if self.watch.loss():
            await asyncio.Future()

    async def _stop_without_folder(self) -> None:
        """Kill the daemons: they know their files by path, and what is there now may be another pool's."""
        await self._master.kill_all()
        await self._after_losing_folder()
        moved = self.watch.moved_to()
        fate = "Starting it there resumes it" if moved else "Starting it again uses whatever is there now"
        self.failure = f"{self.watch.loss()} while it ran, so it ended its jobs.\n  {fate}."
        self.log.error("%s", self.failure)
        lost.write_note(self.folder.path, self.failure)
        if moved:
            with contextlib.suppress(CondorletError):
                replace_file(moved.failure_file, os.fsencode(self.failure))

    async def _stop_in_order(self) -> None:
        """Stop the daemons in good order. The schedd outlasts the nodes, to record their evictions."""
        self.watch.pool_is_stopping()
        await self._master.stop_monitoring(self._master.daemons)
        with contextlib.suppress(OSError):
            self.folder.clear_signs_of_life()
        await asyncio.gather(self._master.stop(["negotiator"]), self._stop_nodes())
        for name in ("schedd", "collector"):
            await self._master.stop([name])
        remove_tree(self.folder.sockets)
        with contextlib.suppress(OSError):
            self.folder.supervisor_file.unlink()  # there is nothing to sweep up

    def fail(self, cause: str) -> None:
        """Stop the pool, and record why for later commands."""
        self.log.error("%s", cause)
        self.failure = cause
        if self._is_disposable:  # its folder goes with it
            lost.write_note(self.folder.path, cause)
        elif not self.watch.loss():
            with contextlib.suppress(CondorletError):
                replace_file(self.folder.failure_file, as_bytes(cause))
        self.must_stop.set()

    # What differs between the kinds

    @abstractmethod
    async def _start(self) -> None:
        """Give the master the daemons, and start them."""

    @abstractmethod
    def _credentials_for(self, address: str) -> Credentials:
        """The credentials for the supervisor's own calls."""

    def _handlers(self) -> Handlers:
        """The calls of the control channel that this kind of pool takes, besides STOP and RETIRE."""
        return {HEALTH: self._health}

    def _urgent_handlers(self) -> Handlers:
        """The calls that do not wait for their turn."""
        return {STOP: self._ask_to_stop, RETIRING: self._retiring}

    def _authority(self) -> bytes:
        return b""

    async def _after_losing_folder(self) -> None:  # noqa: B027  (most kinds have nobody to tell)
        """Called once the daemons of a pool that lost its folder are gone, and their jobs too."""

    async def _retire(self, network: GrpcNetwork) -> Retirement:
        """Have no more jobs start, and return what still runs."""
        return await network.connect(services.Schedd, self._central["schedd"]).retire(Empty())

    async def _stop_nodes(self) -> None:
        await self._master.stop(self._nodes)

    async def _health(self, _argument: str) -> str:
        """Raises unless each daemon on this machine answers and can work. Returns what else is amiss."""
        addresses = self._nearest()
        async with self._network() as network:
            checks = (health_of(network, address, _HEALTH_TIMEOUT) for address in addresses.values())
            causes = dict(zip(addresses, await asyncio.gather(*checks), strict=True))
        faults = [
            f"{name} cannot start jobs: {cause.rstrip('.')}." for name, cause in causes.items() if cause
        ]
        if silent := [name for name, cause in causes.items() if cause is None]:
            faults.append(f"No answer from {', '.join(silent)}.")
        if faults:
            raise CondorletError("\n".join(faults) + f" The logs are in {self.folder.logs}.")
        return ""

    # What the kinds use

    @property
    def _nodes(self) -> list[str]:
        return list(filter(is_node, self._master.daemons))

    def _incarnation(self, daemon: ManagedDaemon) -> int:
        # Counted, not timed: it grows whatever the wall clock does, and a restart needs no room on the disk.
        return self._manifest.generation * self.starts_per_generation + daemon.starts

    async def _spec(self, security: Security, daemon: ManagedDaemon, extra_config: str = "") -> DaemonSpec:
        if loss := self.watch.loss():
            raise CondorletError(f"{loss}.")
        return DaemonSpec(
            self.folder.path,
            daemon.name,
            daemon.port.address if daemon.port else "",
            self._incarnation(daemon),
            self._central,
            security,
            self._environ,
            self._config if daemon.monitor else None,
            extra_config,
            daemon.port.listen if daemon.port else "",
            open_files=self._open_files,
        )

    @contextlib.asynccontextmanager
    async def _deadline(self, failure: str) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(_START_TIMEOUT):
                yield
        except TimeoutError:
            raise CondorletError(f"{failure} in time. Its logs are in {self.folder.logs}.") from None

    def _network(self) -> GrpcNetwork:
        return GrpcNetwork(self._credentials_for)

    async def _start_daemons(self) -> None:
        """Start the central daemons that are due, then the nodes, and wait until those are advertised."""
        daemons = self._master.daemons
        due = [name for name, daemon in daemons.items() if not (daemon.is_off or daemon.is_kept_alive)]
        for name in due:
            daemons[name].take_actor()
        await self._master.loaded()
        await self._master.start(name for name in due if not is_node(name))
        await self._master.start(filter(is_node, due))
        if not daemons["collector"].is_off:
            await self._await_ads(list(filter(is_node, due)))

    async def _await_ads(self, nodes: Collection[str]) -> None:
        async with self._network() as network:
            collector = network.connect(services.Collector, self._central["collector"])
            find = partial(find_ads, collector, "StartD", Query(projection=["Machine"]))
            while set(nodes) - {ad.string("Machine") for ad in await until_answered(find)}:
                await asyncio.sleep(POLL_INTERVAL)

    async def _report_gone(self, nodes: list[str]) -> None:
        if nodes:
            async with self._network() as network:
                schedd = network.connect(services.Schedd, self._central["schedd"])
                await until_answered(lambda: schedd.nodes_gone(NodesGoneRequest(nodes=nodes)))

    def _former_nodes(self) -> list[str]:
        """The nodes that ran in this folder once, and no longer do."""
        earlier = (path.name for path in self.folder.daemons.iterdir() if path.is_dir())
        return sorted(name for name in earlier if is_node(name) and name not in self._master.daemons)

    def _nearest(self) -> dict[str, str]:
        return {name: daemon.port.nearest for name, daemon in self._master.daemons.items() if daemon.port}

    def _publish(self) -> None:
        self._master.publish()
        endpoints: dict[str, object] = {"addresses": self._nearest(), "secret": self._secret}
        if authority := self._authority():
            endpoints["authority"] = authority.decode()
        if off := [name for name, each in self._master.daemons.items() if each.is_off and not each.serving]:
            endpoints["off"] = off
        replace_file(self.folder.endpoints_file, json.dumps(endpoints).encode())


async def until_answered(call: Callable[[], Awaitable[T]]) -> T:
    while True:
        with contextlib.suppress(Unavailable):
            return await call()
        await asyncio.sleep(POLL_INTERVAL)


async def health_of(network: GrpcNetwork, address: str, timeout: float) -> str | None:
    """Why the daemon there cannot work; empty if it can, and None if it does not answer."""
    try:
        return await asyncio.wait_for(network.check_health(address), timeout)
    except (RpcError, TimeoutError):
        return None
