"""Starts the least of Ray that can run actors: its control store and one raylet, on loopback.

Ray has no switches for the rest, so it is left out through private names. That is why Ray's version is
pinned; if one of them changes, the start fails here, before anything has reached out.
"""

import contextlib
import secrets
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest.mock import patch

import ray
from ray._private import services
from ray._private.node import Node
from ray._private.resource_and_label_spec import ResourceAndLabelSpec

from condorlet.pool.daemons.ports import HeldPort
from condorlet.pool.ray.settings import NO_CLOUD_FILE, RAY_FOLDER, TOKEN_FILE

_OBJECT_STORE_BYTES = 80 << 20
_DECLARED_MEMORY = 1 << 30
"""No actor reserves memory. Left to estimate it, Ray refuses to start in a container near its limit."""

# The API server asks the cloud metadata address where it is, even with usage statistics off.
_UNWANTED = ("start_api_server", "start_monitor", "start_log_monitor")
# The raylet insists on two agents, for metrics and runtime environments. They take 100 MB; we use neither.
_STAND_IN = '/bin/sh -c "read end"'


class RayNode:
    """Our own Ray. Make it on the main thread: its processes die with the thread that started them."""

    def __init__(self, temporary: Path, workers: int) -> None:
        (temporary / TOKEN_FILE).touch(mode=0o600)
        (temporary / TOKEN_FILE).write_text(secrets.token_hex(32))
        (temporary / NO_CLOUD_FILE).write_text("{}")
        self.pids: set[int] = set()
        """The ids of the processes that Ray cannot do without."""
        self._agent_port = HeldPort()
        with contextlib.ExitStack() as patches:
            for name in _UNWANTED:
                patches.enter_context(patch.object(Node, name))
            # Describing a TPU means asking a metadata server. The startd finds accelerators itself.
            patches.enter_context(
                patch.object(ResourceAndLabelSpec, "_get_current_node_accelerator", return_value=(None, 0))
            )
            patches.enter_context(
                patch.object(services, "start_ray_process", self._spawning(services.start_ray_process))
            )
            context: Any = ray.init(
                address="local",
                num_cpus=workers,
                num_gpus=0,
                _memory=_DECLARED_MEMORY,
                object_store_memory=_OBJECT_STORE_BYTES,
                include_dashboard=False,
                log_to_driver=False,
                logging_level=40,
                _temp_dir=str(temporary / RAY_FOLDER),
            )
        # Not through the link session_latest, which each new worker of Ray's deletes and makes again.
        session = Path(context.address_info["session_dir"])
        self.files = [temporary, temporary / TOKEN_FILE, temporary / NO_CLOUD_FILE, session / "logs"]
        """The paths without which Ray starts no worker."""
        self.files += session.glob("sockets/*")

    def _spawning(self, spawn: Callable[..., Any]) -> Callable[..., Any]:
        def spawn_ours(command: list[str], process_type: str, *args: Any, **kwargs: Any) -> Any:
            if process_type == "raylet":
                command = [*command, *self._without_agents()]
            started = spawn(command, process_type, *args, **kwargs)
            self.pids.add(started.process.pid)
            return started

        return spawn_ours

    def _without_agents(self) -> list[str]:
        """Flags that override the raylet's agents. Told no port, it would wait to hear theirs."""
        ports = ("metrics-agent-port", "metrics_export_port", "dashboard_agent_listen_port")
        return [
            f"--dashboard_agent_command={_STAND_IN}",
            f"--runtime_env_agent_command={_STAND_IN}",
            *(f"--{name}={self._agent_port.number}" for name in (*ports, "runtime_env_agent_port")),
        ]
