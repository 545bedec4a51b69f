"""The actor that hosts a daemon on a Ray cluster that is not ours, and the supervisor's handle on it.

The two may be on different machines, with a network between them that fails. So they share no signal and no
process id, and it is a lock on the actor's machine that keeps a daemon from running twice.
"""

import asyncio
import collections
import contextlib
import dataclasses
import fcntl
import itertools
import logging
import os
import re
import stat
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import ActorDiedError, ActorUnavailableError, RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from condorlet import __version__
from condorlet.client.folder import PoolFolder
from condorlet.errors import CondorletError
from condorlet.lang.config import Config
from condorlet.pool.daemons.ports import HeldPort
from condorlet.pool.daemons.serving import DaemonSpec
from condorlet.pool.folder.configuration import load_config
from condorlet.pool.ray.actor import Actor, DaemonHost
from condorlet.pool.ray.cluster_nodes import HEALTH_SETTINGS, ClusterNode, sized, visible_gpus
from condorlet.pool.ray.settings import external_actor_settings
from condorlet.runtime.roles import config_for
from condorlet.trees import remove_tree

_POLL_WAIT = 2.0
"""Seconds. A call whose answer is lost holds a thread no longer than this."""
_ANSWER_TIMEOUT = 15.0
"""Seconds. After a partition, Ray finds a connection broken only when it next sends on it."""
_LOCK_TIMEOUT = 60.0
_CONFIG_TIMEOUT = 20.0
_KILL_TIMEOUT = 10.0
_KEPT_LINES = 2000

LogLine = tuple[float, str, str]
"""A log record's time, level and text."""


class _LogBuffer(logging.Handler):
    """The latest log lines, numbered, so that an answer which is lost loses none."""

    def __init__(self) -> None:
        super().__init__()
        self._numbers = itertools.count(1)
        self._kept: collections.deque[tuple[int, LogLine]] = collections.deque(maxlen=_KEPT_LINES)

    def emit(self, record: logging.LogRecord) -> None:
        self._kept.append((next(self._numbers), (record.created, record.levelname, self.format(record))))

    def after(self, number: int) -> list[tuple[int, LogLine]]:
        return [entry for entry in self._kept.copy() if entry[0] > number]


class ClusterDaemonActor(DaemonHost):
    def __init__(self, kind: str) -> None:
        _reset_oom_score()
        super().__init__(kind)
        self._lines = _LogBuffer()
        self._folder: Path | None = None
        self._environ: dict[str, str] | None = None

    def version(self) -> str:
        return __version__

    def health_settings(self) -> dict[str, str]:
        """The health check settings of our raylet. On Ray's head they are its control store's too."""
        raylets = _environment_of(os.getppid()) or os.environ
        return {name: raylets[f"RAY_{name}"] for name in HEALTH_SETTINGS if f"RAY_{name}" in raylets}

    def lock_state(self, folder: Path, name: str, identity: tuple[int, int]) -> str | None:
        """Lock a central daemon's folder, which must be the very one that `up` has. Returns why it cannot."""
        try:
            status = PoolFolder(folder).lock.stat()
        except OSError:
            status = None
        if status is None or (status.st_ino, os.geteuid()) != identity:
            return (
                f"Ray's workers on this node cannot use {folder}.\n"
                "  Run `condorlet up` on a node of the cluster, in its container, as the user that runs Ray."
            )
        return _lock(PoolFolder(folder).state_of(name))

    def reserve_folder_and_port(self, folder_name: str, host: str, gpus: int) -> tuple[Path, str] | str:
        """For a startd: a folder and a port on this machine, or why there are none."""
        folder = Path(tempfile.gettempdir(), folder_name)
        try:
            if failure := _lock(folder):
                return failure
            self._folder = folder
            PoolFolder(folder).logs.mkdir(exist_ok=True)
            self._port = HeldPort(host)
        except (OSError, CondorletError) as error:
            self._remove_folder()
            return str(error)
        self._environ = {**os.environ, "CUDA_VISIBLE_DEVICES": visible_gpus(gpus, os.environ)}
        logging.getLogger().addHandler(self._lines)
        return folder, self._port.address

    def start(self, spec: DaemonSpec) -> str | None:
        if self._environ is not None:
            spec = dataclasses.replace(
                spec,
                environ=self._environ,
                listen=self._port.listen,
                open_files=None,
                sleeps_alone=True,
            )
        if failure := super().start(spec):
            self._remove_folder()
        return failure

    def poll(self, last_line: int) -> tuple[bool | None, list[tuple[int, LogLine]]]:
        """Whether the daemon has ended in good order, or None if it runs on; and a startd's new log lines."""
        self._thread.join(_POLL_WAIT)
        ending = None if self._thread.is_alive() else self._clean
        if ending:
            self._remove_folder()
        return ending, self._lines.after(last_line)

    def _remove_folder(self) -> None:
        if self._folder is not None:
            remove_tree(self._folder)
            self._folder = None


def _reset_oom_score() -> None:
    """Ray makes its workers the first that the kernel kills for memory, and jobs would inherit that."""
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text(Path(f"/proc/{os.getppid()}/oom_score_adj").read_text())


def _environment_of(pid: int) -> dict[str, str]:
    import psutil

    with contextlib.suppress(psutil.Error):
        return psutil.Process(pid).environ()
    return {}


def _lock(folder: Path) -> str | None:
    """Make the folder if need be, and lock it for the life of this process. Returns why it cannot.

    Ray may call an actor dead, or its supervisor may be, a while before its process is.
    """
    deadline = time.monotonic() + _LOCK_TIMEOUT
    while time.monotonic() < deadline:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        if (status := os.fstat(lock)).st_uid != os.geteuid() or status.st_mode & (
            stat.S_IWGRP | stat.S_IWOTH
        ):
            os.close(lock)
            return f"{folder} is open to another user.\n  Remove it."
        with contextlib.suppress(BlockingIOError, FileNotFoundError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if os.path.samestat(status, folder.stat()):  # its last holder may have removed it
                return None
        os.close(lock)
        time.sleep(0.1)
    return f"An earlier daemon still runs in {folder}."


def _pinned(node_id: str) -> dict[str, Any]:
    """The options of an actor that reserves nothing and never moves, since its files are on that node."""
    return {"num_cpus": 0, "scheduling_strategy": NodeAffinitySchedulingStrategy(node_id, soft=False)}


_RemoteActor: Any = ray.remote(max_restarts=0, max_concurrency=4)(ClusterDaemonActor)  # type: ignore[call-overload]


class ClusterActor:
    def __init__(self, kind: str, node: ClusterNode, on_log: Callable[[LogLine], object]) -> None:
        self.kind = kind
        self._node = node
        self._on_log = on_log
        self._last_line = 0
        options = {**_pinned(node.id), "runtime_env": {"env_vars": external_actor_settings()}}
        self.handle = _RemoteActor.options(**options).remote(kind)
        self.id: str = self.handle._actor_id.hex()
        self.pid: int | None = None

    async def loaded(self) -> None:
        where = f"the Ray node {self._node.hostname} ({self._node.host})"
        install = f"Install condorlet {__version__} there, in the environment that Ray runs in."
        try:
            version = await self.handle.version.remote()
        except ActorDiedError as error:
            if lack := re.search(r"(?:ModuleNotFound|Import)Error: (.*)", str(error)):
                raise CondorletError(
                    f"condorlet cannot be loaded on {where}: {lack[1]}.\n  {install}"
                ) from None
            raise
        if version != __version__:
            raise CondorletError(
                f"There is condorlet {version} on {where}, and {__version__} here.\n  {install}"
            )
        self.pid = await self.handle.pid.remote()

    async def start(self, spec: DaemonSpec) -> None:
        if failure := await self.handle.start.remote(spec):
            raise CondorletError(failure)

    async def ended(self) -> None:
        await self._ending()

    async def stop(self) -> bool:
        await _answer_to(self.handle.ask_to_stop)
        return await self._ending()

    async def kill(self) -> None:
        with contextlib.suppress(TimeoutError, RayError):  # without its control store, Ray ends it anyway
            await asyncio.wait_for(asyncio.to_thread(ray.kill, self.handle), _KILL_TIMEOUT)

    async def _ending(self) -> bool:
        while True:
            ending, lines = await _answer_to(self.handle.poll, self._last_line)
            for number, line in lines:
                self._on_log(line)
                self._last_line = number
            if ending is not None:
                return bool(ending)


async def _answer_to(method: Any, *arguments: object) -> Any:
    """Repeats a call until it is answered. Out of reach is not dead: leases decide about the jobs."""
    while True:
        try:
            async with asyncio.timeout(_ANSWER_TIMEOUT):
                return await method.remote(*arguments)
        except (ActorUnavailableError, TimeoutError):
            await asyncio.sleep(_POLL_WAIT)


class ClusterActors:
    """Hands out actors on one node. `on_log` is given a startd's log."""

    def __init__(self, node: ClusterNode, on_log: Callable[[LogLine], object] = lambda _: None) -> None:
        self._node = node
        self._on_log = on_log

    def take(self, kind: str) -> Actor:
        return ClusterActor(kind, self._node, self._on_log)

    async def release(self, actor: Actor) -> None:
        await actor.kill()


class _ConfigReader:
    def __init__(self, folder: Path, environ: Mapping[str, str]) -> None:
        self._folder = PoolFolder(folder)
        self._environ = environ

    def read(self, node: ClusterNode) -> Config | CondorletError:
        """The configuration for a node, or the error: Ray would wrap a raised one in its own."""
        try:
            return portable(load_config(self._folder, self._environ), node)
        except CondorletError as error:
            return error


class ConfigSource:
    """Lets startds read a configuration whose files are on the head. Its actor ends with the supervisor."""

    def __init__(self, folder: PoolFolder, environ: Mapping[str, str], head: ClusterNode) -> None:
        reader: Any = ray.remote(max_restarts=-1, max_task_retries=1, **_pinned(head.id))(_ConfigReader)
        self._handle = reader.remote(folder.path, dict(environ))

    async def loaded(self) -> None:
        await self._handle.__ray_ready__.remote()

    def read(self, node: ClusterNode) -> Config:
        try:
            found: Config | CondorletError = ray.get(self._handle.read.remote(node), timeout=_CONFIG_TIMEOUT)
        except RayError as error:
            raise CondorletError(f"Cannot fetch the configuration from the head: {error}") from None
        if isinstance(found, CondorletError):
            raise found
        return found


def portable(config: Config, node: ClusterNode) -> Config:
    """The configuration, read here as that node will read it, so that it carries every file it needs."""
    config_for(node.name, config := sized(config, node)).reading()
    return config
