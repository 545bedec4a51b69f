"""The `Engine` of a real pool, for the testing kit or a command in any process. It imports no Ray."""

from __future__ import annotations

import contextlib
import fcntl
import functools
import itertools
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

from condorlet.client.client import Client
from condorlet.client.folder import PoolFolder
from condorlet.client.folder.conditions import Stored, read_conditions, write_conditions
from condorlet.client.folder.control_socket import call_supervisor
from condorlet.client.folder.manifest import LOCAL, read_manifest
from condorlet.errors import CondorletError
from condorlet.pool.folder.configuration import append_config
from condorlet.proto import services
from condorlet.proto.common_pb2 import Conditions, Empty, Settled
from condorlet.runtime.clock import wall_time
from condorlet.runtime.roles import is_node
from condorlet.runtime.rpc import control_channel

T = TypeVar("T")

_LONGEST_PAUSE = 0.05


class RayEngine:
    """Raises NoPool if no pool runs in the folder. All its state is there, so several may control a pool."""

    def __init__(self, folder: PoolFolder) -> None:
        if folder.manifest.exists() and (role := read_manifest(folder).role) != LOCAL:
            raise CondorletError(
                f"{folder.path} is a {role} of a shared pool, whose clock and faults are real.\n"
                "  Steering is for tests, in a local pool: condorlet up --dir NEW_FOLDER"
            )
        self._folder = folder
        self._client = _CachingClient(folder)
        self.client: Client = self._client
        self.pacer = _Pacer(self)

    @contextlib.contextmanager
    def exclusive(self) -> Iterator[None]:
        """Keep other processes from controlling the pool. Of two jumps at once, one would be lost."""
        self._folder.endpoints()
        with self._folder.controls_lock.open("ab") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def now(self) -> float:
        return wall_time() + read_conditions(self._folder).offset

    def liveness_time(self) -> float:
        return time.monotonic()

    def daemons(self) -> Mapping[str, str]:
        return self._folder.endpoints().addresses

    def conditions(self) -> Conditions:
        stored = read_conditions(self._folder)
        return Conditions(offset=stored.offset, cut_off=stored.cut_off)

    def remember(self, conditions: Conditions) -> None:
        write_conditions(self._folder, Stored(conditions.offset, dict(conditions.cut_off)))

    def pause(self, seconds: float, *, if_quiet: float = 0) -> None:
        time.sleep(min(seconds, _LONGEST_PAUSE))

    def kill(self, daemon: str) -> None:
        call_supervisor(self._folder, control_channel.KILL, daemon)

    def add_node(self, config: str = "") -> str:
        return call_supervisor(self._folder, control_channel.ADD_NODE, config)

    def amend(self, node: str, config: str) -> None:
        append_config(self._folder, config)

    def lose_node(self, node: str) -> None:
        call_supervisor(self._folder, control_channel.LOSE_NODE, node)

    def close(self) -> None:
        """Drop the connections. The pool runs on."""
        self._client.proxies.clear()


class _Pacer:
    """Calls every daemon in turn."""

    def __init__(self, engine: RayEngine) -> None:
        self._engine = engine
        self._states: dict[int, Settled] = {}

    def apply(self, conditions: Conditions) -> None:
        for daemon in self._daemons():
            self._engine.client.retry(functools.partial(daemon.set_conditions, conditions))

    def rounds(self) -> Iterator[None]:
        """The pool is at rest when every daemon in turn, since the last that had news, has done no more."""
        daemons, quiet = self._daemons(), 0
        (states := self._states).clear()
        for index, daemon in itertools.cycle(enumerate(daemons)):
            state = self._engine.client.retry(functools.partial(daemon.settle, Empty()))
            quiet = quiet + 1 if index in states and states[index].activity == state.activity else 0
            states[index] = state
            if quiet == len(daemons):
                return
            if daemon is daemons[-1]:
                yield

    def next_offset(self) -> float:
        return min(state.next_offset for state in self._states.values())

    def _daemons(self) -> list[services.BlockingDaemon]:
        """The daemons, in the order in which news of a job travels, so one round deals with most of it."""
        client, addresses = self._engine.client, self._engine.daemons()
        names = ["schedd", "negotiator", *filter(is_node, addresses), "collector"]
        return [client.connect(services.BlockingDaemon, addresses[name]) for name in names]


class _CachingClient(Client):
    """A client that keeps its connections, since a jump in time makes thousands of calls."""

    def __init__(self, folder: PoolFolder) -> None:
        self.proxies: dict[tuple[object, str], Any] = {}
        super().__init__(folder)

    def connect(self, interface: Callable[..., T], daemon: str) -> T:
        if (interface, daemon) not in self.proxies:
            self.proxies[interface, daemon] = super().connect(interface, daemon)
        proxy: T = self.proxies[interface, daemon]
        return proxy
