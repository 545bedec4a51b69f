"""The schedd together with a startd of its own, which runs its scheduler and local universe jobs.

That startd is made when the first such job comes. It sends no ads, so no negotiator ever sees it.
"""

from __future__ import annotations

import asyncio
import dataclasses
from collections.abc import AsyncIterator, Callable, Mapping
from typing import TYPE_CHECKING, NoReturn, TypeVar, cast

from condorlet.errors import CondorletError
from condorlet.lang.config import Config
from condorlet.model.causes import printable
from condorlet.proto import services
from condorlet.proto.collector_pb2 import UpdateReply, UpdateRequest
from condorlet.proto.common_pb2 import Empty
from condorlet.runtime.daemon.context import Context, Network
from condorlet.runtime.rpc.callers import THE_POOL, calling_as
from condorlet.schedd.service import ScheddService

if TYPE_CHECKING:
    from condorlet.proto.claims_pb2 import SyncReply, SyncRequest
    from condorlet.proto.internal.relay_pb2 import InputTaken, SessionInput, SessionOutput, SessionRequest
    from condorlet.proto.startd_pb2 import TailReply, TailRequest
    from condorlet.startd.launch.launcher import Launcher
    from condorlet.startd.service import StartdService

T = TypeVar("T")


class AccessPoint:
    """The service of the daemon called schedd. `launcher` is given the context of the schedd's own startd."""

    def __init__(self, context: Context, config: Config, launcher: Callable[[Context], Launcher]) -> None:
        self._own = _OwnStartd(lambda: self._make_startd(context, launcher))
        network = _InProcessNetwork(context.network, {(services.Startd, context.address): self._own})
        self.schedd = ScheddService(dataclasses.replace(context, network=network), config)
        self._config = config
        self.start = self.schedd.start
        self.metrics = self.schedd.metrics

    def reconfigure(self, config: Config) -> None:
        self.schedd.reconfigure(config)
        self._config = config
        self._own.reconfigure(lambda: _own_config(config))

    def trouble(self) -> str:
        """Why the queue takes no changes, or no job can start beside the schedd; empty if all is well."""
        return printable(self.schedd.trouble()) or self._own.trouble()

    def interfaces(self) -> Mapping[type, object]:
        return {
            **self.schedd.interfaces(),
            services.Startd: self._own,
            services.Sessions: self._own,
            services.NodeJobs: self.schedd.followers,
        }

    async def stop(self) -> None:
        self.schedd.local_jobs.close()
        await self._own.stop()
        await self.schedd.stop()

    def _make_startd(self, context: Context, launcher: Callable[[Context], Launcher]) -> StartdService:
        from condorlet.startd.service import StartdService

        in_process: dict[tuple[object, str], object] = {
            (services.Schedd, context.addresses["schedd"]): _OwnSchedd(self.schedd),
            (services.Collector, context.addresses["collector"]): _NoCollector(),
        }
        own = dataclasses.replace(context, network=_InProcessNetwork(context.network, in_process))
        return StartdService(own, _own_config(self._config), launcher(own))


def _own_config(pools: Config) -> Config:
    """As in HTCondor, the site's wrapper and ENABLE_SSH_TO_JOB are for local universe jobs too."""
    from condorlet.startd.local_config import local_config

    own = local_config(pools.get("USER_JOB_WRAPPER") or "")
    return own.with_values({"ENABLE_SSH_TO_JOB": pools.get("ENABLE_SSH_TO_JOB") or ""})


class _InProcessNetwork:
    """A network in which some services are objects of this process."""

    def __init__(self, network: Network, services: Mapping[tuple[object, str], object]) -> None:
        self._network = network
        self._services = services

    def connect(self, interface: Callable[..., T], address: str) -> T:
        near = self._services.get((interface, address))
        return self._network.connect(interface, address) if near is None else cast(T, near)


class _OwnSchedd:
    """The schedd as its own startd calls it. No server stands between them to say who the caller is."""

    def __init__(self, schedd: ScheddService) -> None:
        self._schedd = schedd

    async def sync(self, request: SyncRequest) -> SyncReply:
        with calling_as(THE_POOL):
            return await self._schedd.sync(request)


class _NoCollector:
    async def update(self, request: UpdateRequest) -> UpdateReply:
        return UpdateReply()


class _OwnStartd:
    """The startd beside the schedd, which is made and started at its first wake-up."""

    def __init__(self, make: Callable[[], StartdService]) -> None:
        self._make = make
        self._startd: StartdService | None = None
        self._turn = asyncio.Lock()
        self._has_stopped = False
        self._failure = ""

    def reconfigure(self, config: Callable[[], Config]) -> None:
        if self._startd:
            self._startd.reconfigure(config())

    def trouble(self) -> str:
        """Why no job can start beside the schedd; empty if one can, as far as is known."""
        return self._startd.trouble() if self._startd else self._failure

    async def wake(self, request: Empty) -> Empty:
        async with self._turn:
            if self._startd is None and not self._has_stopped:
                startd = self._make()
                try:
                    await startd.start()
                except (CondorletError, OSError) as error:
                    self._failure = startd.trouble() or str(error)
                    raise
                self._startd = startd
        return await self._startd.wake(request) if self._startd else Empty()

    async def stop(self) -> None:
        async with self._turn:
            self._has_stopped = True
        if self._startd is not None:
            await self._startd.stop()

    async def tail(self, request: TailRequest) -> TailReply:
        return await self._running().tail(request)

    async def write(self, request: SessionInput) -> InputTaken:
        return await self._running().sessions.write(request)

    async def open(self, request: SessionRequest) -> AsyncIterator[SessionOutput]:
        await self.wake(Empty())  # it may be starting for this very job
        sessions = self._running().sessions
        request.node_secret = sessions.secret  # The head's own secret has let this call in.
        async for output in sessions.open(request):
            yield output

    def _running(self) -> StartdService:
        if self._startd is None:
            raise CondorletError("No job runs beside the schedd.")
        return self._startd

    async def _refuse(self, request: object) -> NoReturn:
        raise CondorletError(
            "The schedd is no node. To stop a job that runs beside it, use condor_vacate_job."
        )

    vacate = drain = cancel_drain = retire = _refuse
