"""The testing kit's hold on a real pool, from any process. It imports no Ray."""

from __future__ import annotations

import contextlib
import fcntl
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

from condorlet.client.client import Client
from condorlet.client.folder import PoolFolder
from condorlet.client.folder.conditions import Stored, read_conditions, write_conditions
from condorlet.client.folder.manifest import LOCAL, read_manifest
from condorlet.errors import CondorletError
from condorlet.pool.folder.control_socket import call_supervisor
from condorlet.proto.common_pb2 import Conditions
from condorlet.runtime.clock import wall_time
from condorlet.runtime.rpc import control_channel

T = TypeVar("T")

_LONGEST_PAUSE = 0.05


class RayEngine:
    """Raises NoPool if none runs in the folder. All state is in the folder, so others may steer it too."""

    def __init__(self, folder: PoolFolder) -> None:
        if folder.manifest.exists() and (role := read_manifest(folder).role) != LOCAL:
            raise CondorletError(
                f"{folder.path} is a {role} of a shared pool, whose clock and faults are real.\n"
                "  Steering is for tests, in a local pool: condorlet up --dir NEW_FOLDER"
            )
        self._folder = folder
        self._client = _LastingClient(folder)
        self.client: Client = self._client

    @contextlib.contextmanager
    def exclusive(self) -> Iterator[None]:
        """Two jumps at once would each start from the same time, and one would be lost."""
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

    def pause(self, seconds: float) -> None:
        time.sleep(min(seconds, _LONGEST_PAUSE))

    def kill(self, daemon: str) -> None:
        call_supervisor(self._folder, control_channel.KILL, daemon)

    def add_node(self, config: str = "") -> str:
        return call_supervisor(self._folder, control_channel.ADD_NODE, config)

    def lose_node(self, node: str) -> None:
        call_supervisor(self._folder, control_channel.LOSE_NODE, node)

    def close(self) -> None:
        """The pool runs on."""
        self._client.proxies.clear()


class _LastingClient(Client):
    """A jump makes thousands of calls, so it keeps its connections."""

    def __init__(self, folder: PoolFolder) -> None:
        self.proxies: dict[tuple[object, str], Any] = {}
        super().__init__(folder)

    def connect(self, interface: Callable[..., T], daemon: str) -> T:
        if (interface, daemon) not in self.proxies:
            self.proxies[interface, daemon] = super().connect(interface, daemon)
        proxy: T = self.proxies[interface, daemon]
        return proxy
