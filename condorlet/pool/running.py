"""What all that runs in a folder has in common, be it a local pool, a head or a worker."""

import asyncio
import contextlib
import json
import logging
import os
import secrets
import shutil
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping
from pathlib import Path
from typing import TypeVar

from condorlet.classad import decode
from condorlet.errors import CondorletError
from condorlet.folder import PoolFolder, replace_file
from condorlet.pool import orders
from condorlet.pool.actor import ActorSource
from condorlet.pool.configuration import load_config
from condorlet.pool.keeper import Daemon, Keeper
from condorlet.pool.layout import read_manifest
from condorlet.pool.logfiles import LogFile
from condorlet.pool.requests import StartRequest
from condorlet.pool.serving import Assignment
from condorlet.proto import services
from condorlet.proto.collector_pb2 import FindRequest
from condorlet.proto.common_pb2 import Empty, Query
from condorlet.proto.schedd_pb2 import NodesGoneRequest
from condorlet.roles import is_node
from condorlet.rpc.errors import RpcError, Unavailable
from condorlet.rpc.peers import GrpcNetwork
from condorlet.rpc.security import Pass, Security

T = TypeVar("T")

LOOK_INTERVAL = 0.01
_START_PATIENCE = 600.0
_PULSE_PATIENCE = 10.0


class RunningPool(ABC):
    starts_per_generation = 10**9

    def __init__(self, request: StartRequest, actors: ActorSource) -> None:
        self.folder = PoolFolder(Path(request.folder))
        self.warnings: list[str] = []
        """For the command that started it."""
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
        self._keeper = Keeper(self.folder, self.log)
        os.mkfifo(self.folder.stop_pipe, 0o600)
        # Opened for writing too, so that it never reads as ended.
        self._stop_pipe = os.open(self.folder.stop_pipe, os.O_RDWR | os.O_NONBLOCK)
        self._desk = orders.OrderDesk(self.folder, self._verbs())

    def when_asked_to_stop(self, callback: Callable[[], object]) -> None:
        loop = asyncio.get_running_loop()

        def asked() -> None:
            loop.remove_reader(self._stop_pipe)
            callback()

        loop.add_reader(self._stop_pipe, asked)

    async def start(self) -> None:
        """Returns once every node is advertised. Call `stop` however it ends."""
        self.log.info("the pool starts, under process %d", os.getpid())
        async with self._patience("The pool did not start"):
            await self._start()
        await self._desk.open()
        self._publish()
        self.log.info("the pool is up")

    async def stop(self) -> None:
        """The schedd outlasts the nodes, so that it records their evictions."""
        asyncio.get_running_loop().remove_reader(self._stop_pipe)
        await self._desk.close()
        await self._before_stop()
        await self._keeper.let_go(self._keeper.daemons)
        with contextlib.suppress(OSError):
            self.folder.clear_signs_of_life()
        await asyncio.gather(self._keeper.stop(["negotiator"]), self._stop_nodes())
        for name in ("schedd", "collector"):
            await self._keeper.stop([name])
        shutil.rmtree(self.folder.sockets, ignore_errors=True)
        with contextlib.suppress(OSError):
            self.folder.supervisor_file.unlink()  # there is nothing to sweep up
        self.log.info("the pool has stopped")
        self.log.handlers.pop().close()
        os.close(self._stop_pipe)

    def fail(self, cause: str) -> None:
        """Stop, and leave word of why."""
        self.log.error("%s", cause)
        with contextlib.suppress(CondorletError):
            replace_file(self.folder.failure_file, cause.encode(errors="replace"))
        os.write(self._stop_pipe, b"\n")

    # What differs between the kinds

    @abstractmethod
    async def _start(self) -> None:
        """Give the keeper the daemons, and start them."""

    @abstractmethod
    async def _before_stop(self) -> None:
        """End whatever runs beside the daemons."""

    @abstractmethod
    def _pass_for(self, address: str) -> Pass:
        """For the supervisor's own calls."""

    def _verbs(self) -> Mapping[str, Callable[[str], Awaitable[str]]]:
        return {orders.HEALTH: self._health}

    def _authority(self) -> bytes:
        return b""

    async def _stop_nodes(self) -> None:
        await self._keeper.stop(self._nodes)

    async def _health(self, _argument: str) -> str:
        """Raises unless each daemon on this machine answers. Returns what else is amiss."""
        addresses = self._nearest()
        async with self._network() as network:
            pulses = (answers(network, address, _PULSE_PATIENCE) for address in addresses.values())
            answered = await asyncio.gather(*pulses)
        if silent := [name for name, has in zip(addresses, answered, strict=True) if not has]:
            raise CondorletError(f"No answer from {', '.join(silent)}. The logs are in {self.folder.logs}.")
        return ""

    # What the kinds use

    @property
    def _nodes(self) -> list[str]:
        return list(filter(is_node, self._keeper.daemons))

    def _incarnation(self, daemon: Daemon) -> int:
        # Counted, not timed: it grows whatever the wall clock does, and a restart needs no room on the disk.
        return self._manifest.generation * self.starts_per_generation + daemon.starts

    def _assignment(self, daemon: Daemon, security: Security) -> Assignment:
        return Assignment(
            self.folder.path,
            daemon.name,
            daemon.port.address if daemon.port else "",
            self._incarnation(daemon),
            self._central,
            security,
            self._environ,
            self._config if daemon.keeping else None,
            "",
            daemon.port.listen if daemon.port else "",
            open_files=self._open_files,
        )

    @contextlib.asynccontextmanager
    async def _patience(self, failure: str) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(_START_PATIENCE):
                yield
        except TimeoutError:
            raise CondorletError(f"{failure} in time. Its logs are in {self.folder.logs}.") from None

    @contextlib.asynccontextmanager
    async def _network(self) -> AsyncIterator[GrpcNetwork]:
        network = GrpcNetwork(self._pass_for)
        try:
            yield network
        finally:
            await network.close()

    async def _await_ads(self, nodes: Collection[str]) -> None:
        request = FindRequest(type="StartD", query=Query(projection=["Machine"]))
        async with self._network() as network:
            collector = network.connect(services.Collector, self._central["collector"])

            async def advertised() -> set[str]:
                pages = collector.find(request)
                return {decode(ad.json).string("Machine") async for page in pages for ad in page.ads}

            while not (await until_answered(advertised)).issuperset(nodes):
                await asyncio.sleep(LOOK_INTERVAL)

    async def _report_gone(self, nodes: list[str]) -> None:
        if nodes:
            async with self._network() as network:
                schedd = network.connect(services.Schedd, self._central["schedd"])
                await until_answered(lambda: schedd.nodes_gone(NodesGoneRequest(nodes=nodes)))

    def _nodes_gone(self) -> list[str]:
        """Those that ran in this folder once, and no longer do."""
        earlier = (path.name for path in self.folder.daemons.iterdir() if path.is_dir())
        return sorted(name for name in earlier if is_node(name) and name not in self._keeper.daemons)

    def _nearest(self) -> dict[str, str]:
        return {name: daemon.port.nearest for name, daemon in self._keeper.daemons.items() if daemon.port}

    def _publish(self) -> None:
        self._keeper.publish()
        endpoints: dict[str, object] = {"addresses": self._nearest(), "secret": self._secret}
        if authority := self._authority():
            endpoints["authority"] = authority.decode()
        replace_file(self.folder.endpoints_file, json.dumps(endpoints).encode())


async def until_answered(call: Callable[[], Awaitable[T]]) -> T:
    while True:
        with contextlib.suppress(Unavailable):
            return await call()
        await asyncio.sleep(LOOK_INTERVAL)


async def answers(network: GrpcNetwork, address: str, patience: float) -> bool:
    try:
        await asyncio.wait_for(network.connect(services.Pulse, address).check(Empty()), patience)
    except (RpcError, TimeoutError):
        return False
    return True
