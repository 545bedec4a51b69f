"""A head on a Ray cluster that is not ours, with a startd on each chosen node as those come and go."""

import asyncio
import contextlib
import dataclasses
import hashlib
import logging
import os
import shutil
from collections import Counter
from collections.abc import Coroutine
from functools import partial
from typing import Any, cast

from condorlet.errors import CondorletError
from condorlet.pool.daemons.logfiles import LogFile
from condorlet.pool.daemons.serving import DaemonSpec
from condorlet.pool.membership.enrolment import enrol_own, key_in, revoke_node
from condorlet.pool.membership.own_addresses import LOOPBACK
from condorlet.pool.ray import cluster
from condorlet.pool.ray.actor import ActorSource
from condorlet.pool.ray.cluster_actor import ClusterActor, ClusterActors, ConfigSource, LogLine, portable
from condorlet.pool.ray.cluster_nodes import ClusterNode, chosen, health_check_warning
from condorlet.pool.supervisor.head import HeadPool
from condorlet.pool.supervisor.master import ManagedDaemon, cancel_all
from condorlet.pool.supervisor.running import health_of
from condorlet.runtime.files import is_locked
from condorlet.runtime.roles import CENTRAL_DAEMONS
from condorlet.runtime.rpc.control_channel import StartRequest
from condorlet.runtime.rpc.peers import GrpcNetwork
from condorlet.runtime.security.addresses import HeadAddress
from condorlet.runtime.security.members import NodeSecurity

_FOLLOW_EVERY = 2.0
_RETRY_UNFIT = 30.0
_NODES_TIMEOUT = 120.0
_ADS_TIMEOUT = 30.0
_DYING_TIME = 5.0
"""Seconds from a raylet's shutdown until its workers, and so their jobs, are usually gone."""
_SLOWEST_DEATH = 60.0


class ClusterHead(HeadPool):
    def __init__(self, request: StartRequest, actors: ActorSource) -> None:
        super().__init__(request, actors)
        self._keys = self.folder.secrets / "ray"
        self._served: dict[str, ClusterNode] = {}
        """The Ray nodes that have a startd, by name."""
        self._changes: dict[str, asyncio.Task[None]] = {}
        """For each node, the last adding or removal of its startd."""
        self._removing: set[str] = set()
        self._barred: set[str] = set()
        """Nodes that have been revoked or forgotten. They get no other startd until the next `up`."""
        self._earlier_starts: Counter[str] = Counter()
        """A node may be chosen a second time, and its incarnations must go on growing."""
        self._logs: dict[str, LogFile] = {}
        self._follower: asyncio.Task[None] | None = None

    async def stop(self) -> None:
        await super().stop()
        for log in self._logs.values():
            log.close()

    async def _start(self) -> None:
        own = await asyncio.to_thread(cluster.connect, self._manifest.ray_address)
        nodes = await asyncio.to_thread(cluster.nodes)
        self._own = next(node for node in nodes if node.id == own)
        self._actors = ClusterActors(self._own)
        self._source = ConfigSource(self.folder, self._environ, self._own)
        await self._await_earlier_daemons()
        await super()._start()
        self._until_stop.push_async_callback(self._stop_following)
        await self._source.loaded()
        await self._warn_of_health_checks()
        for name in {path.name for path in self._keys.glob("*")} - {n.name for n in nodes if n.is_alive}:
            self._revoke(name)
        self._follow(nodes)
        await self._await_nodes()
        self._follower = asyncio.create_task(self._keep_following())

    async def _await_earlier_daemons(self) -> None:
        """Wait for Ray to end the actors of a supervisor that was killed, since they have the ports.

        A daemon's folder is locked for as long as its actor's process lives.
        """
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_SLOWEST_DEATH):
                for name in CENTRAL_DAEMONS:
                    if is_locked(state := self.folder.state_of(name)):
                        self.log.info("waiting for the %s of the last run to end", name)
                    while is_locked(state):
                        await asyncio.sleep(0.1)

    async def _stop_following(self) -> None:
        await cancel_all([task for task in (self._follower, *self._changes.values()) if task])

    async def _central_spec(self, daemon: ManagedDaemon) -> DaemonSpec:
        actor = cast(ClusterActor, daemon.actor)
        await actor.loaded()
        identity = (self.folder.lock.stat().st_ino, os.geteuid())
        if failure := await actor.handle.lock_state.remote(self.folder.path, daemon.name, identity):
            raise CondorletError(failure)
        return await super()._central_spec(daemon)

    async def _warn_of_health_checks(self) -> None:
        """Warn if Ray gives up on a node before a lease ends. Its settings can be read only on its head."""
        if self._own.is_rays_head:
            actor = cast(ClusterActor, self._master.daemons["collector"].actor)
            settings = await actor.handle.health_settings.remote() | cluster.system_config()
            with contextlib.suppress(CondorletError, ValueError):
                if warning := health_check_warning(
                    settings, self._config.number("JOB_DEFAULT_LEASE_DURATION")
                ):
                    self._warn(warning)

    async def _await_nodes(self) -> None:
        """Wait for the first nodes. The pool does not wait for ever for one, nor fail because of one."""
        if not self._changes:
            return self._warn("No Ray node is chosen yet, so jobs will wait for one.")
        await asyncio.wait(self._changes.values(), timeout=_NODES_TIMEOUT)
        serving = [name for name in self._nodes if self._master.daemons[name].serving]
        try:
            await asyncio.wait_for(self._await_ads(serving), _ADS_TIMEOUT)
        except TimeoutError:
            self._warn(
                f"Not every node has called the head. They try {self._central_for(None)['collector']}.\n"
                "  Open the head's ports to them; with a loopback --address they are closed."
            )

    async def _keep_following(self) -> None:
        while True:
            await asyncio.sleep(_FOLLOW_EVERY)
            try:
                nodes = await asyncio.to_thread(cluster.nodes)
            except Exception as error:
                return self.fail(f"The Ray cluster no longer answers: {error}")
            if not any(node.is_alive and node.id == self._own.id for node in nodes):
                return self.fail("Ray has declared dead the node that has the pool's folder.")
            self._follow(nodes)

    def _follow(self, nodes: list[ClusterNode]) -> None:
        manifest, known = self._manifest, {node.name: node for node in nodes}
        self._barred |= self._revoked()
        fit = chosen(nodes, self._own.id, manifest.ray_labels, manifest.ray_resources)
        wanted = {node.name: node for node in fit if node.name not in self._barred}
        for name in sorted(wanted.keys() - self._served.keys()):
            self._served[name] = wanted[name]
            self._change(name, self._add_startd(wanted[name]))
        for name in self._served.keys() - wanted.keys() - self._removing:
            self._removing.add(name)
            node = known.get(name) or self._served[name]._replace(is_alive=False)
            self._change(name, self._remove_startd(node, self._changes[name]))

    def _revoked(self) -> set[str]:
        serving = {name for name in self._nodes if self._master.daemons[name].serving}
        try:
            records = self._security.authority.issued()
        except CondorletError as error:
            self.log.error("%s", error)
            return set()
        return serving - {record.name for record in records if record.key and not record.revoked}

    def _change(self, name: str, change: Coroutine[Any, Any, None]) -> None:
        def done(task: asyncio.Task[None]) -> None:
            if not task.cancelled() and (error := task.exception()):
                self.log.error("following %s failed", name, exc_info=error)

        self._changes[name] = asyncio.create_task(change)
        self._changes[name].add_done_callback(done)

    async def _add_startd(self, node: ClusterNode) -> None:
        self.log.info("%s gets a startd, at %s", node.name, node.host)
        log = self._logs[node.name] = LogFile(self.folder, node.name)

        actors = ClusterActors(node, lambda line: _copy(line, log))
        self._master.add(ManagedDaemon(node.name, actors, None, partial(self._node_spec, node=node)))
        try:
            await self._master.start([node.name])
        except CondorletError as error:
            self._warn(f"{node.name} has no startd yet: {error}")
            self._master.keep_trying(node.name, _RETRY_UNFIT)
        self._master.try_to_publish()

    async def _node_spec(self, daemon: ManagedDaemon, node: ClusterNode) -> DaemonSpec:
        actor = cast(ClusterActor, daemon.actor)
        await actor.loaded()
        pool = hashlib.sha256(self._authority()).hexdigest()[:8]
        host, gpus = LOOPBACK if node.id == self._own.id else node.host, int(node.resources.get("GPU", 0))
        room = await actor.handle.reserve_folder_and_port.remote(f"condorlet-{pool}-{node.name}", host, gpus)
        if isinstance(room, str):
            raise CondorletError(room)
        folder, address = room
        enrolled = enrol_own(self._security.authority, node.name, key_in(self._keys / node.name))
        # The pool's secret stays on the head. Nothing on that machine has a use for one.
        security = NodeSecurity(enrolled.token.text, enrolled.certified, address, "")
        spec = await self._spec(security, daemon)
        return dataclasses.replace(
            spec,
            incarnation=spec.incarnation + self._earlier_starts[node.name],
            folder=folder,
            address=address,
            addresses=self._central_for(node),
            environ={},
            fallback_config=portable(self._config, node) if daemon.monitor else None,
            read_config=partial(self._source.read, node),
        )

    def _central_for(self, node: ClusterNode | None) -> dict[str, str]:
        """The central daemons' addresses for a node: Ray's address for the head is one that nodes reach."""
        is_here = node is not None and node.id == self._own.id
        return self._central if is_here else HeadAddress(self._own.host, self._manifest.port).daemons()

    async def _remove_startd(self, node: ClusterNode, adding: asyncio.Task[None]) -> None:
        adding.cancel()
        await asyncio.wait([adding])
        if node.name in self._barred:
            # Its jobs may be running elsewhere already, so they get no time.
            self.log.warning("%s has lost its token, so its startd is killed", node.name)
        elif node.is_alive:
            self.log.info("%s is no longer chosen, and leaves", node.name)
            await self._master.stop([node.name], self._leaving_timeout([node.name]))
        daemon = await self._master.end(node.name)
        self._master.try_to_publish()
        self._logs.pop(node.name).close()
        self._revoke(node.name)
        if node.is_alive:
            self._earlier_starts[node.name] += daemon.starts
        else:
            await self._report_if_ended(node, daemon.address)
        del self._served[node.name], self._changes[node.name]
        self._removing.remove(node.name)

    async def _report_if_ended(self, node: ClusterNode, address: str | None) -> None:
        if node.has_shut_down and address:
            async with self._network() as network:
                if await stops_answering(network, address):
                    self.log.info("%s has left the Ray cluster, and its jobs run elsewhere", node.name)
                    await self._report_gone([node.name])
                    return
        self.log.warning(
            "Ray calls %s dead. It may only be cut off, so its jobs wait for their leases to end",
            node.name,
        )

    def _revoke(self, name: str) -> None:
        revoke_node(self._security.authority, name)
        shutil.rmtree(self._keys / name, ignore_errors=True)

    def _warn(self, text: str) -> None:
        self.log.warning("%s", text)
        if self._follower is None:
            self.warnings.append(text)


async def stops_answering(network: GrpcNetwork, address: str) -> bool:
    """Whether the startd of a raylet that has shut down ends too."""
    for _ in range(int(_SLOWEST_DEATH / _DYING_TIME)):
        await asyncio.sleep(_DYING_TIME)
        if await health_of(network, address, _DYING_TIME) is None:
            return True
    return False


def _copy(line: LogLine, log: LogFile) -> None:
    created, level, text = line
    log.handle(
        logging.makeLogRecord(
            {"created": created, "msecs": created % 1 * 1000, "levelname": level, "msg": text}
        )
    )
