"""Keeps daemons alive, as condor_master does: starts each in an actor, restarts it if it dies, stops it."""

import asyncio
import contextlib
import json
import logging
import os
from collections.abc import Awaitable, Callable, Collection, Iterable
from pathlib import Path

import psutil
from ray.exceptions import RayError

from condorlet.client.folder import PoolFolder
from condorlet.errors import CondorletError
from condorlet.pool.daemons.ports import HeldPort
from condorlet.pool.daemons.processes import await_end
from condorlet.pool.daemons.serving import DaemonSpec
from condorlet.pool.ray.actor import Actor, ActorSource
from condorlet.pool.supervisor import abandoned
from condorlet.runtime.files import replace_file
from condorlet.runtime.roles import is_node

STOP_TIMEOUT = 15.0
_DEATHS_WHILE_STARTING = 3
_SHORT_LIFE = 2.0
_FIRST_RETRY = 0.25
_SLOWEST_RETRY = 5.0


class ManagedDaemon:
    """One daemon in the master's care. `make_spec` is called for each start. A remote one has no `port`."""

    def __init__(
        self,
        name: str,
        actors: ActorSource,
        port: HeldPort | None,
        make_spec: Callable[["ManagedDaemon"], Awaitable[DaemonSpec]],
        *,
        is_off: bool = False,
    ) -> None:
        self.name = name
        self.actors = actors
        self.port = port
        self.make_spec = make_spec
        self.address = port.address if port else None
        self.kind = "startd" if is_node(name) else name
        self.is_off = is_off
        """Whether it has been told to be off. It may still serve, until its jobs have left."""
        # Taken now, so that all the workers load their code at once.
        self.actor: Actor | None = None if is_off else actors.take(self.kind)
        self.serving = False
        self.starts = 0
        self.scratch: Path | None = None
        """Where root's startd has its jobs' folders. Only a link in the pool's folder records that."""
        self.monitor: asyncio.Task[None] | None = None

    @property
    def is_kept_alive(self) -> bool:
        return self.monitor is not None and not self.monitor.done()

    def take_actor(self) -> Actor:
        self.actor = self.actor or self.actors.take(self.kind)
        return self.actor

    async def discard_actor(self) -> None:
        self.serving = False
        if self.actor is not None:
            await self.actor.kill()
            self.actor = None

    def descendants(self) -> list[psutil.Process]:
        """The processes that the daemon has started, if it is on this machine."""
        with contextlib.suppress(psutil.Error):
            if self.port and self.actor and self.actor.pid:
                return psutil.Process(self.actor.pid).children(recursive=True)
        return []

    def described(self) -> dict[str, object]:
        actor = self.actor if self.serving else None
        return {
            "name": self.name,
            "state": "running" if actor else "off" if self.is_off else "restarting",
            "pid": actor.pid if actor else None,
            "address": self.address,
            "actor_id": actor.id if actor else None,
            "restarts": max(self.starts - 1, 0),
        }


class Master:
    def __init__(
        self, folder: PoolFolder, log: logging.Logger, has_lost_folder: Callable[[], object]
    ) -> None:
        self._has_lost_folder = has_lost_folder
        self._folder = folder
        self._log = log
        self.daemons: dict[str, ManagedDaemon] = {}

    def add(self, daemon: ManagedDaemon) -> None:
        self.daemons[daemon.name] = daemon

    async def loaded(self) -> None:
        """Wait for all actors to load: a daemon that starts long before its peers backs off from them."""
        loading = (daemon.actor.loaded() for daemon in self.daemons.values() if daemon.actor)
        await asyncio.gather(*loading, return_exceptions=True)

    async def start(self, names: Iterable[str]) -> None:
        """Start these daemons together. Those that start are monitored, even if it raises for another."""
        starts = (self._start_and_monitor(self.daemons[name]) for name in names)
        for outcome in await asyncio.gather(*starts, return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome

    def keep_trying(self, name: str, delay: float) -> None:
        """Go on trying to start a daemon that could not start, and that the pool goes on without."""

        async def keep(daemon: ManagedDaemon) -> None:
            await self._restart(daemon, delay, fastest=delay)
            await self._monitor(daemon)

        self.daemons[name].monitor = asyncio.create_task(keep(self.daemons[name]))

    async def stop_monitoring(self, names: Iterable[str]) -> None:
        """Restart these daemons no more."""
        await cancel_all([task for name in names if (task := self.daemons[name].monitor)])

    async def stop(self, names: Iterable[str], timeout: float = STOP_TIMEOUT) -> None:
        """Stop these daemons together, in good order if they can within that time."""
        names = [name for name in names if name in self.daemons]
        await self.stop_monitoring(names)
        await asyncio.gather(*(self._stop(self.daemons[name], timeout) for name in names))

    async def turn_off(self, names: Iterable[str]) -> None:
        """Stop these daemons together, and end their processes. They keep their ports, for a later start."""
        daemons = [self.daemons[name] for name in names]
        await self.stop_monitoring(daemon.name for daemon in daemons)
        await asyncio.gather(*(self._ask_to_stop(daemon, STOP_TIMEOUT) for daemon in daemons))
        await asyncio.gather(*(daemon.discard_actor() for daemon in daemons))

    async def replace(self, name: str) -> None:
        """Kill a daemon with no warning, and start it again."""
        await self.stop_monitoring([name])
        await self.daemons[name].discard_actor()
        await self.start([name])
        self.try_to_publish()

    async def end(self, name: str) -> ManagedDaemon:
        """Kill a daemon with no warning, and forget it. Its port is then the caller's."""
        await self.stop_monitoring([name])
        await self.daemons[name].discard_actor()
        return self.daemons.pop(name)

    async def kill_all(self) -> None:
        """Kills every daemon with no warning, and returns once the jobs on this machine are gone too."""
        await self.stop_monitoring(self.daemons)
        # A starter outlives its startd to end the jobs, and is the parent of any that are orphaned.
        helpers = [each for daemon in self.daemons.values() for each in daemon.descendants()]
        await asyncio.gather(*(daemon.discard_actor() for daemon in self.daemons.values()))
        await asyncio.to_thread(await_end, helpers)
        for scratch in filter(None, (daemon.scratch for daemon in self.daemons.values())):
            await asyncio.to_thread(abandoned.remove_execute_folder, scratch)
        await self.stop(self.daemons)

    def publish(self) -> None:
        table = {"supervisor": os.getpid(), "daemons": [each.described() for each in self.daemons.values()]}
        replace_file(self._folder.daemons_file, json.dumps(table).encode())

    def try_to_publish(self) -> None:
        if self._has_lost_folder():
            return
        try:
            self.publish()
        except CondorletError as error:
            self._log.warning("%s", error)
            # On a full disk the old list makes room for the new, and no list is better than stale ids.
            with contextlib.suppress(CondorletError, OSError):
                self._folder.daemons_file.unlink(missing_ok=True)
                self.publish()

    async def _start_and_monitor(self, daemon: ManagedDaemon) -> None:
        for deaths in range(1, _DEATHS_WHILE_STARTING + 1):
            try:
                await self._start(daemon)
                break
            except RayError as error:
                await daemon.discard_actor()
                if deaths == _DEATHS_WHILE_STARTING:
                    raise CondorletError(f"The {daemon.name} keeps dying as it starts: {error}") from None
        daemon.monitor = asyncio.create_task(self._monitor(daemon))

    async def _start(self, daemon: ManagedDaemon) -> None:
        actor = daemon.take_actor()
        daemon.starts += 1
        spec = await daemon.make_spec(daemon)
        await actor.start(spec)
        daemon.address, daemon.serving = spec.address, True
        with contextlib.suppress(OSError):
            daemon.scratch = (self._folder.state_of(daemon.name) / "scratch").readlink()

    async def _monitor(self, daemon: ManagedDaemon) -> None:
        clock = asyncio.get_running_loop()
        while daemon.actor is not None:
            began = clock.time()
            with contextlib.suppress(RayError):
                await daemon.actor.ended()
            self._log.warning("%s has died, and is being restarted", daemon.name)
            await self._restart(daemon, _FIRST_RETRY if clock.time() - began < _SHORT_LIFE else 0)

    async def _restart(self, daemon: ManagedDaemon, delay: float, fastest: float = _FIRST_RETRY) -> None:
        last_cause = ""
        while True:
            await daemon.discard_actor()
            self.try_to_publish()
            await asyncio.sleep(delay)
            try:
                await self._start(daemon)
            except (RayError, CondorletError) as error:
                if str(error) != last_cause:
                    self._log.error("%s cannot start, and will be retried: %s", daemon.name, error)
                last_cause = str(error)
                # Being killed again is no reason to come back later.
                backoff = min(2 * delay, _SLOWEST_RETRY) if isinstance(error, CondorletError) else 0
                delay = max(backoff, fastest)
            else:
                self._log.info("%s is back", daemon.name)
                self.try_to_publish()
                return

    async def _stop(self, daemon: ManagedDaemon, timeout: float) -> None:
        if await self._ask_to_stop(daemon, timeout) and daemon.actor is not None:
            await daemon.actors.release(daemon.actor)
            daemon.actor = None
        await daemon.discard_actor()
        if daemon.port is not None:
            daemon.port.close()

    async def _ask_to_stop(self, daemon: ManagedDaemon, timeout: float) -> bool:
        """Whether the daemon was serving, and has stopped in good order."""
        if not daemon.serving or daemon.actor is None:
            return False
        with contextlib.suppress(RayError, TimeoutError):
            async with asyncio.timeout(timeout):
                if await daemon.actor.stop():
                    return True
        self._log.warning("%s did not stop in good order, and is killed", daemon.name)
        return False


async def cancel_all(tasks: Collection[asyncio.Task[None]]) -> None:
    """Cancel the tasks, and wait for them to unwind."""
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
