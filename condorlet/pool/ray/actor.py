"""The Ray actor that hosts a daemon, and the supervisor's handle on it."""

import asyncio
import contextlib
import os
import signal
import threading
from concurrent.futures import Future, InvalidStateError
from typing import Any, Protocol

import psutil
import ray

from condorlet.errors import CondorletError
from condorlet.pool.daemons.assembly import preload
from condorlet.pool.daemons.gc_tuning import short_collections
from condorlet.pool.daemons.processes import kill_all
from condorlet.pool.daemons.serving import DaemonSpec, serving

_STOP = signal.SIGUSR2
_SIGNAL_CHECK = 2.0


class DaemonHost:
    """Hosts one daemon at a time. Each has a new event loop, so none leaves a task or timer behind."""

    def __init__(self, kind: str) -> None:
        preload(kind)
        self._thread = threading.Thread()
        self._stop: Future[None] = Future()
        self._clean = False

    def pid(self) -> int:
        return os.getpid()

    def start(self, spec: DaemonSpec) -> str | None:
        """Start a daemon. Returns None once it answers, or else why it cannot start."""
        started: Future[str | None] = Future()
        self._stop, self._clean = Future(), False
        self._thread = threading.Thread(target=self._run, args=(spec, started), name=spec.name)
        self._thread.start()
        return started.result()

    def ask_to_stop(self) -> None:
        with contextlib.suppress(InvalidStateError):
            self._stop.set_result(None)

    def _run(self, spec: DaemonSpec, started: Future[str | None]) -> None:
        async def live() -> None:
            async with short_collections(), serving(spec):
                started.set_result(None)
                await asyncio.wrap_future(self._stop)

        # Ray blocks SIGINT, and whatever the daemon spawns would inherit that.
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
        try:
            asyncio.run(live())
            self._clean = True
        except BaseException as error:
            if not started.done():
                started.set_result(_cause(spec, error))


class DaemonActor(DaemonHost):
    """A daemon's actor in our own Ray, where the supervisor and the actors are on one machine.

    Whenever its main thread is free, a Ray worker wakes it a hundred times a second to look for signals. So
    that thread stays in `wait`, where no other call can reach it, and a signal asks the daemon to stop.
    """

    def __init__(self, kind: str) -> None:
        super().__init__(kind)
        signal.signal(_STOP, lambda *_: self.ask_to_stop())

    def wait(self) -> bool:
        """Wait for the daemon's end. True if it was orderly, which leaves this actor fit for another."""
        while self._thread.is_alive():
            # Should the kernel hand the signal to another thread, its handler waits for this one to wake.
            self._thread.join(_SIGNAL_CHECK)
        return self._clean


def _cause(spec: DaemonSpec, error: BaseException) -> str:
    if isinstance(error, CondorletError):
        return str(error)
    return f"The {spec.name} cannot start: {type(error).__name__}: {error}"


# Restarts are the supervisor's: it has to count incarnations.
_OPTIONS: dict[str, Any] = {"num_cpus": 0, "max_restarts": 0}
_RemoteActor: Any = ray.remote(**_OPTIONS)(DaemonActor)


class Actor(Protocol):
    """The supervisor's handle on an actor. A call raises RayError if the actor has died."""

    kind: str
    id: str
    pid: int | None

    async def loaded(self) -> None: ...

    async def start(self, spec: DaemonSpec) -> None:
        """Start the daemon. Raises CondorletError if it cannot start."""

    async def ended(self) -> None:
        """Returns once the actor's daemon has ended."""

    async def stop(self) -> bool:
        """Stop the daemon, and return whether it stopped in good order."""

    async def kill(self) -> None:
        """End the actor, so that a later one cannot run the daemon at the same time."""


class ActorSource(Protocol):
    def take(self, kind: str) -> Actor: ...

    async def release(self, actor: Actor) -> None:
        """Take back an actor whose daemon has stopped in good order."""


class _OwnActor:
    def __init__(self, kind: str) -> None:
        self.kind = kind
        self.handle = _RemoteActor.remote(kind)
        self.id: str = self.handle._actor_id.hex()
        self.pid: int | None = None
        self.process: psutil.Process | None = None

    async def loaded(self) -> None:
        if self.pid is None:
            self.pid = await self.handle.pid.remote()
            with contextlib.suppress(psutil.NoSuchProcess):  # then the next call says that it has died
                self.process = psutil.Process(self.pid)

    async def start(self, spec: DaemonSpec) -> None:
        await self.loaded()
        if failure := await self.handle.start.remote(spec):
            raise CondorletError(failure)

    async def ended(self) -> None:
        await self.handle.wait.remote()

    async def stop(self) -> bool:
        if self.process is not None:
            with contextlib.suppress(psutil.NoSuchProcess):
                self.process.send_signal(_STOP)
        return bool(await self.handle.wait.remote())

    async def kill(self) -> None:
        """Returns once the process is gone: a daemon must never run twice at once."""
        ray.kill(self.handle)
        if (process := self.process) is not None:
            await asyncio.to_thread(kill_all, lambda: [process])


class OwnActors:
    """Hands out actors in our own Ray: those that an earlier pool has left, while there are any."""

    def __init__(self) -> None:
        self._spare: list[Actor] = []

    def take(self, kind: str) -> Actor:
        for actor in self._spare:
            if actor.kind == kind:
                self._spare.remove(actor)
                return actor
        return _OwnActor(kind)

    async def release(self, actor: Actor) -> None:
        self._spare.append(actor)
