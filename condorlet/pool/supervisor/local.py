"""A local pool: all the daemons on loopback with one secret, and the faults that tests can ask for."""

import asyncio
import itertools
from functools import partial
from typing import Any

from condorlet.client.folder.conditions import read_conditions, write_conditions
from condorlet.errors import CondorletError
from condorlet.pool.daemons.ports import HeldPort
from condorlet.pool.daemons.serving import leaving_time
from condorlet.pool.folder.address_files import write_address_files
from condorlet.pool.ray.actor import ActorSource
from condorlet.pool.supervisor import abandoned, switching
from condorlet.pool.supervisor.master import ManagedDaemon
from condorlet.pool.supervisor.running import POLL_INTERVAL, RunningPool, until_answered
from condorlet.proto import services
from condorlet.runtime.daemon.advertiser import withdrawal
from condorlet.runtime.roles import CENTRAL_DAEMONS
from condorlet.runtime.rpc.control_channel import ADD_NODE, KILL, LOSE_NODE, SWITCH, StartRequest, Switch
from condorlet.runtime.rpc.control_server import Handlers
from condorlet.runtime.rpc.security import Credentials, Private


class LocalPool(RunningPool):
    def __init__(self, request: StartRequest, actors: ActorSource) -> None:
        super().__init__(request, actors)
        self._security = Private(self._secret, str(self.folder.sockets))
        self._added: set[int] = set()
        """The numbers of the nodes that were added, lost ones included."""

    async def _start(self) -> None:
        self.folder.sockets.mkdir(0o700)
        listed = self._manifest.daemons.values()
        for name in (*CENTRAL_DAEMONS, *self._manifest.node_names):
            self._add(name, is_off=name not in listed)
        self._central = {name: at for name, at in self._nearest().items() if name in CENTRAL_DAEMONS}
        await self._start_daemons()
        if "schedd" in listed:
            await self._report_gone(self._former_nodes())
        if self._manifest.is_of_master:
            write_address_files(self._config, self._manifest, self._nearest(), self._until_end)

    def _credentials_for(self, address: str) -> Credentials:
        return self._security.credentials_for(address)

    def _handlers(self) -> Handlers:
        faults = {KILL: self._kill, ADD_NODE: self._add_node, LOSE_NODE: self._lose_node}
        return {**super()._handlers(), **faults}

    def _urgent_handlers(self) -> Handlers:
        return {**super()._urgent_handlers(), SWITCH: self._switch}

    async def _switch(self, argument: list[Any]) -> None:
        """Carry out an order. While it waits for jobs to leave, a later order may overtake it."""
        action, names, manner = Switch(*argument)
        async with self._turn:
            daemons = [self._daemon(name) for name in names or self._master.daemons]
            self.log.info("ordered %s, %s: %s", action, manner, ", ".join(each.name for each in daemons))
            for daemon in daemons if action != "exit" else ():
                daemon.is_off = action == "off"
            shutdown = switching.Shutdown(self._master, action, daemons)
        if action != "on":
            patience = None if manner == "peaceful" else leaving_time(self._config)
            async with self._network() as network:
                await shutdown.await_jobs(manner, network, patience)
        if action == "exit":
            self.must_stop.set()
            return
        async with self._turn, self._deadline("The daemons did not start"):
            try:
                if action != "on":
                    await shutdown.turn_off()
                    self._publish()
                await self._start_daemons()
            finally:
                if not self.must_stop.is_set():
                    self._publish()

    def _add(self, name: str, extra_config: str = "", *, is_off: bool = False) -> None:
        make_spec = partial(self._spec, self._security, extra_config=extra_config)
        self._master.add(ManagedDaemon(name, self._actors, HeldPort(), make_spec, is_off=is_off))

    async def _kill(self, name: str) -> str:
        if (daemon := self._daemon(name)).is_off:
            raise CondorletError(f"{name} is off.\n  Start it with: condor_on -daemon {name}")
        async with self._deadline(f"{name} did not come back"):
            while not (daemon.serving and daemon.actor):
                await asyncio.sleep(POLL_INTERVAL)
            starts = daemon.starts
            self.log.info("%s is killed on request", name)
            await daemon.actor.kill()
            while not (daemon.serving and daemon.starts > starts):
                await asyncio.sleep(POLL_INTERVAL)
        return ""

    async def _add_node(self, extra_config: str) -> str:
        number = next(n for n in itertools.count(self._manifest.nodes + 1) if n not in self._added)
        self._added.add(number)
        name = f"node{number}"
        has_started = False
        self._add(name, extra_config)
        try:
            async with self._deadline(f"{name} did not start"):
                await self._master.start([name])
                has_started = True
                await self._await_ads([name])
        except CondorletError:
            await self._end_node(name)
            if not has_started:  # no other daemon has heard the name
                self._added.remove(number)
            raise
        self.log.info("%s has been added", name)
        self._publish()
        return name

    async def _lose_node(self, name: str) -> str:
        await self._end_node(name)
        self.log.info("%s is lost on request", name)
        # The schedd may run its jobs again only once none of their processes is left.
        await abandoned.clear(self.folder.state_of(name))
        async with self._deadline(f"The pool did not take in the loss of {name}"), self._network() as network:
            collector = network.connect(services.Collector, self._central["collector"])
            later = (self._manifest.generation + 1) * self.starts_per_generation
            await until_answered(lambda: collector.update(withdrawal(name, later)))
            await self._report_gone([name])
        conditions = read_conditions(self.folder)
        if conditions.cut_off.pop(name, None):
            write_conditions(self.folder, conditions)
        return ""

    async def _end_node(self, name: str) -> None:
        # Others may still call its address, so the port stays ours.
        if port := (await self._master.end(self._daemon(name).name)).port:
            self._until_end.callback(port.close)
        self._publish()

    def _daemon(self, name: str) -> ManagedDaemon:
        if name not in self._master.daemons:
            raise CondorletError(f"The pool has no daemon {name!r}.")
        return self._master.daemons[name]
