"""The environment in which Ray keeps to this machine and leaves our daemons and their jobs alone."""

import contextlib
import os
import re
import site
import tempfile
from collections.abc import Mapping
from pathlib import Path

from condorlet.errors import CondorletError
from condorlet.pool.folder.machine import lack_of_room

TOKEN_FILE = "token"
NO_CLOUD_FILE = "ray_bootstrap_config.yaml"
"""With this file in its HOME, no part of Ray probes for a cloud."""
RAY_FOLDER = "ray"
"""Ray opens its folder to everyone, so it gets one inside our private one."""

_LONGEST_RAY_FOLDER = 36
"""Bytes. A socket's path may have 107, and Ray adds the rest."""
_PREFIX = "condorlet-"

_SETTINGS = {
    # Despite its name this selects loopback on Linux. Otherwise Ray finds its address
    # by connecting towards a public DNS server, and listens on every interface.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    # Jobs inherit both from the daemon that starts them.
    "RAY_worker_niceness": "0",
    "RAY_worker_oom_score_adjustment": "0",
    # Short of memory, Ray would kill the daemons and not the job that took it.
    "RAY_memory_monitor_refresh_ms": "0",
    # A startd's starter must outlive it for the moment that it takes to end the jobs.
    "RAY_kill_child_processes_on_worker_exit": "0",
    "RAY_process_group_cleanup_enabled": "0",
    # The supervisor learns of a death from the kernel. A machine that is slow, or was asleep, lives on.
    "RAY_health_check_period_ms": "60000",
    "RAY_health_check_failure_threshold": "1000000",
    "RAY_gcs_rpc_server_reconnect_timeout_s": "86400",
    "RAY_worker_register_timeout_seconds": "600",
    "RAY_raylet_death_check_interval_milliseconds": "500",
    # The agents' stand-ins end when the raylet's pipe closes.
    "RAY_enable_pipe_based_agent_to_parent_health_check": "1",
    # Nothing reads these, and an idle pool should be idle.
    "RAY_enable_metrics_collection": "0",
    "RAY_task_events_report_interval_ms": "0",
    "RAY_event_stats": "0",
    "RAY_metrics_report_interval_ms": "600000",
    "RAY_report_worker_backlog_interval_ms": "600000",
    "RAY_ROTATION_MAX_BYTES": str(8 << 20),
    "RAY_ROTATION_BACKUP_COUNT": "1",
    # gRPC's fork handlers can hang a process that spawns another, and its own resolver opens sockets.
    "GRPC_ENABLE_FORK_SUPPORT": "0",
    "GRPC_DNS_RESOLVER": "native",
    # A user's text is UTF-8 with escapes for other bytes, and must name the same file in any locale.
    "PYTHONUTF8": "1",
}
_ON_ANY_RAY = [name for name in _SETTINGS if not name.startswith("RAY_")]


def ray_environment(environ: Mapping[str, str], temporary: Path) -> dict[str, str]:
    """The caller's environment, less all that could point Ray at a cluster, a proxy or a tracing service."""
    kept = {
        name: value
        for name, value in environ.items()
        if not name.startswith(("RAY_", "OTEL_", "GRPC_")) and not name.lower().endswith("_proxy")
    }
    return {
        **_with_absolute_pythonpath(kept),
        **_SETTINGS,
        "HOME": str(temporary),
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_TMPDIR": str(temporary),
        "RAY_AUTH_TOKEN_PATH": str(temporary / TOKEN_FILE),
    }


def external_ray_environment(environ: Mapping[str, str]) -> dict[str, str]:
    """The environment of a supervisor on another's cluster, with the caller's settings for being let in."""
    ours = ("RAY_USAGE_STATS_ENABLED", "RAY_AUTH_MODE", "RAY_ENABLE_UV_RUN_RUNTIME_ENV", *_ON_ANY_RAY)
    # A job's settings would bring packages or a working folder to every node.
    kept = {name: value for name, value in environ.items() if name != "RAY_JOB_CONFIG_JSON_ENV_VAR"}
    if token_file := kept.get("RAY_AUTH_TOKEN_PATH"):
        kept["RAY_AUTH_TOKEN_PATH"] = os.path.abspath(token_file)
    return {**_with_absolute_pythonpath(kept), **{name: _SETTINGS[name] for name in ours}}


def external_actor_settings() -> dict[str, str]:
    """Those of our settings that a single worker on such a cluster can be given."""
    names = (
        "RAY_worker_niceness",
        "RAY_kill_child_processes_on_worker_exit",
        "RAY_gcs_rpc_server_reconnect_timeout_s",
        *_ON_ANY_RAY,
    )
    # Otherwise Ray hides a node's GPUs from an actor that reserves none.
    return {name: _SETTINGS[name] for name in names} | {"RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES": "1"}


def _with_absolute_pythonpath(environ: dict[str, str]) -> dict[str, str]:
    """The environment with PYTHONPATH made absolute, since the supervisor works in another folder."""
    if paths := environ.get("PYTHONPATH"):
        return environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, paths.split(os.pathsep)))}
    return environ


def is_temporary_folder(path: Path) -> bool:
    """Whether `short_temporary_folder` could have given this path."""
    return path.is_absolute() and bool(re.fullmatch(rf"{_PREFIX}\w{{8}}", path.name))


def short_temporary_folder() -> Path:
    """A new private folder, with a path short enough for Ray's sockets and plain enough for its commands."""
    parents = ["/tmp", "/var/tmp", "/dev/shm"]
    with contextlib.suppress(FileNotFoundError):  # raised if no usual folder can take a few bytes
        parents.insert(0, tempfile.gettempdir())
    full = []
    for parent in dict.fromkeys(map(os.path.realpath, parents)):
        longest = f"{parent}/{_PREFIX}12345678/{RAY_FOLDER}"
        plain = re.fullmatch(r"[\w/.+-]+", parent, re.ASCII)
        if plain and len(longest) <= _LONGEST_RAY_FOLDER and os.access(parent, os.W_OK | os.X_OK):
            if not (lack := lack_of_room(Path(parent))):
                return Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
            full.append(f"{parent} ({lack})")
    if full:
        raise CondorletError(
            f"The pool cannot start: each temporary folder is full: {', '.join(full)}.\n"
            "  Make room in one, or set TMPDIR to another with a short path."
        )
    raise CondorletError(
        "Ray needs a temporary folder with a short path.\n  Set TMPDIR to one, such as /tmp."
    )
