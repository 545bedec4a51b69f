"""What a resident imports and prepares for its workers, and whether those files have changed since."""

import contextlib
import gc
import importlib
import itertools
import os
import signal
import site
import sys
from collections.abc import Iterable
from pathlib import Path

from condorlet.client.folder import PoolFolder, residents
from condorlet.commands.main import COMMANDS

_IMPORTED_ON_USE = """
    client.routes client.shared_disk client.spooling.sending client.folder.conditions runtime.rpc.blocking
    client.folder.local_dir client.folder.path_knobs commands.output.fields
"""
_CONFIG = "LOCAL_DIR = /\nLOG = $(LOCAL_DIR)/log\nif defined LOG\n  include : /dev/null\nendif\n"
_SUBMIT = """
executable = /bin/sh
arguments = "-c 'exit $(Process)'"
environment = "A=b"
transfer_executable = false
output = job.$(Cluster).out
log = job.log
request_memory = 1GB
queue
"""
_REHEARSALS = 10
"""Python specializes a function's code once that has run some eight times."""
_COARSEST_TIME = 2_000_000_000
"""Nanoseconds by which a file's time may lag behind its change."""

_channels: list[object] = []


class Sources:
    """The files that this process has loaded of condorlet, and the places that all else comes from."""

    def __init__(self) -> None:
        paths = {sys.executable, "/etc/os-release", *site.getsitepackages(), site.getusersitepackages()}
        paths |= {os.path.join(entry, "condorlet") for entry in sys.path}
        self._modules = set(sys.modules)
        self._paths = [os.fsencode(path) for path in paths | _files_of(self._modules)]
        self._changed_at = _changed_at(self._paths)

    def add_imported(self, since: int) -> bool:
        """Watch what has been imported after that time, in nanoseconds. False if it has changed meanwhile."""
        new, self._modules = sys.modules.keys() - self._modules, set(sys.modules)
        times = _changed_at(paths := list(map(os.fsencode, _files_of(new))))
        self._paths, self._changed_at = self._paths + paths, self._changed_at + times
        return max(times, default=0) < since - _COARSEST_TIME

    def last_change(self) -> int:
        """When the latest of them had been changed, in nanoseconds."""
        return max(self._changed_at)

    def have_changed(self) -> bool:
        return _changed_at(self._paths) != self._changed_at


def _files_of(modules: Iterable[str]) -> set[str]:
    return {
        getattr(sys.modules[name], "__file__", None) or sys.executable
        for name in modules
        if name.startswith("condorlet.") or ("." not in name and name not in sys.stdlib_module_names)
    }


def _changed_at(paths: list[bytes]) -> list[int]:
    times = []
    for path in paths:
        try:
            times.append(os.stat(path).st_ctime_ns)
        except OSError:
            times.append(0)
    return times


def preload() -> Sources:
    for command in COMMANDS:
        if command.name in residents.SERVED:
            importlib.import_module(command.module)
    for name in _IMPORTED_ON_USE.split():
        importlib.import_module(f"condorlet.{name}")
    for name in ("array", "hashlib", "platformdirs", "subprocess"):
        importlib.import_module(name)
    with contextlib.suppress(ImportError):
        importlib.import_module("grpc._channel")  # gRPC imports it for the first channel
    for _ in range(_REHEARSALS):
        _rehearse()
    sources = Sources()
    gc.collect()
    gc.freeze()  # or a worker's collections would copy every page
    return sources


def _rehearse() -> None:
    """Run what most commands do, only so that its patterns are compiled and its tables filled."""
    import psutil

    from condorlet.client import requests
    from condorlet.lang.config import from_text
    from condorlet.lang.submit import read_submit
    from condorlet.proto import services
    from condorlet.runtime.rpc import wire

    config = from_text(_CONFIG).scoped("SUBMIT")
    description = read_submit(
        _SUBMIT, config, cwd=Path("/"), environ={}, owner="nobody", now=0, name="", check_files=False
    )
    for part in requests.submit_parts(description.clusters(itertools.count(1).__next__)):
        part.SerializeToString()
    for interface in (services.BlockingSchedd, services.BlockingCollector):
        list(wire.methods(interface))
    psutil.Process(os.getpid()).ionice()
    PoolFolder(Path("/")).log_of("schedd")
    wire.is_named(wire.on_loopback("127.0.0.1:1"))


def warm_up() -> None:
    """Start gRPC, in a spare worker. Its threads are to take no signals, which are the command's."""
    import grpc

    from condorlet.runtime.rpc import wire

    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    with wire.grpc_settings():
        _channels.append(grpc.insecure_channel("unix:/dev/null", wire.CHANNEL_OPTIONS))  # it never connects
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def can_run(arguments: list[str]) -> bool:
    """Whether the command is for a worker. `condor_submit -interactive` lasts, and handles signals."""
    command, *rest = arguments
    if command == "submit" and any(word.lower().startswith(("-i", "--i")) for word in rest):
        return False
    return command in residents.SERVED
