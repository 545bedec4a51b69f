"""Starts a supervisor process, and pools in it. This side imports neither Ray nor gRPC."""

from __future__ import annotations

import contextlib
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any, NamedTuple, Self

from condorlet.client.folder import NoPool, PoolFolder, lost
from condorlet.client.folder.conditions import read_conditions, write_conditions
from condorlet.client.folder.launchers import allow_residents, write_launchers
from condorlet.client.folder.manifest import WORKER, Manifest, read_manifest, write_manifest
from condorlet.errors import CondorletError
from condorlet.lang.config import Config
from condorlet.pool.daemons.preflight import check_config
from condorlet.pool.folder import layout
from condorlet.pool.folder.configuration import adopt_config, load_config, write_config
from condorlet.pool.folder.machine import naming_a_full_disk, require_linux
from condorlet.pool.ray.settings import external_ray_environment, ray_environment, short_temporary_folder
from condorlet.pool.supervisor import shutdown
from condorlet.runtime.daemon import open_files
from condorlet.runtime.files import replace_file
from condorlet.runtime.roles import CENTRAL_DAEMONS
from condorlet.runtime.rpc import control_channel
from condorlet.runtime.rpc.control_channel import DETACH, START, StartRequest


class Prepared(NamedTuple):
    """A folder that is locked, swept and ready for its pool to start."""

    folder: PoolFolder
    lock: int
    manifest: Manifest
    config: Config
    environ: Mapping[str, str]


def start_unless_running(folder: PoolFolder, start: Callable[[], None]) -> bool:
    """Whether `start` was needed. Another command may be starting or stopping the pool; that is awaited."""
    while not _is_up(folder):
        with contextlib.suppress(layout.AlreadyRunning):
            start()
            return True
        time.sleep(0.05)
    return False


def _is_up(folder: PoolFolder) -> bool:
    try:
        folder.endpoints()
    except NoPool:
        return False
    return True


@contextlib.contextmanager
def prepare(
    folder: PoolFolder,
    *,
    nodes: int | None,
    config: Path | None,
    environ: Mapping[str, str],
    warn: Callable[[str], object],
    update_manifest: Callable[[Manifest], Manifest] = lambda earlier: earlier,
) -> Iterator[Prepared]:
    """Lock and prepare a folder for a start. Settings change only if given, and if the block succeeds.

    `update_manifest` applies the command's options. What it writes to the folder itself stays in any case.
    """
    require_linux()
    if not folder.is_running():
        lost.await_end(folder.path)
    with naming_a_full_disk(folder.path), layout.claimed(folder) as lock:
        shutdown.sweep(folder)
        lost.remove_note(folder.path)
        folder.failure_file.unlink(missing_ok=True)
        if (conditions := read_conditions(folder)).cut_off:
            write_conditions(folder, conditions._replace(cut_off={}))
        manifest = update_manifest(read_manifest(folder))
        manifest = manifest._replace(generation=manifest.generation + 1)
        with _restoring(folder, read_manifest(folder)._replace(generation=manifest.generation)):
            source = _choose_config(folder, config, manifest.config, warn)
            manifest = manifest._replace(nodes=nodes or manifest.nodes, config=source)
            write_manifest(folder, manifest)
            write_launchers(folder)
            loaded = load_config(folder, environ)
            check_config(loaded, manifest.node_names, warn)
            if manifest.is_of_master:
                layout.link_logs(folder, Path(loaded.get("LOG") or folder.logs))
            allow_residents(folder)
            yield Prepared(folder, lock, manifest, loaded, environ)


def _choose_config(
    folder: PoolFolder, given: Path | None, earlier: str | None, warn: Callable[[str], object]
) -> str | None:
    if given is not None and given.resolve() != folder.config.resolve():
        return adopt_config(folder, given)
    if earlier is None or os.path.exists(earlier):
        return earlier and adopt_config(folder, Path(earlier))
    warn(f"{earlier} is gone, so the pool uses its copy of that file, {folder.config_copy}.")
    return earlier


@contextlib.contextmanager
def _restoring(folder: PoolFolder, manifest: Manifest) -> Iterator[None]:
    copy = folder.config_copy.read_bytes() if folder.config_copy.exists() else None
    try:
        yield
    except BaseException:
        # The first failure is the one to report; a full disk would only fail again here.
        with contextlib.suppress(CondorletError, OSError):
            if copy is not None:
                replace_file(folder.config_copy, copy)
            write_manifest(folder, manifest)
            write_config(folder, manifest)
        raise


def _in_utf8(text: str | Path) -> str:
    """Text whose bytes the supervisor will read as they are here, whatever this process's locale."""
    return os.fsencode(text).decode(errors="surrogateescape")


class SupervisorProcess:
    """A supervisor process and its Ray. It ends, with all its pools, when this object is closed
    or this process ends in any way, unless it has been detached.

    The actors of a pool that has stopped wait to serve the next, which then starts in a fraction of a second.
    """

    def __init__(self, nodes: int, *, central: bool = True, own_ray: bool = True) -> None:
        """Returns at once, while Ray starts with workers for that many nodes and the central daemons."""
        require_linux()
        temporary = short_temporary_folder()
        self._stdin, theirs = socket.socketpair()
        self._output: IO[bytes] = tempfile.TemporaryFile(dir=temporary)  # noqa: SIM115  (closed by `close`)
        self._detached = False
        workers = central * len(CENTRAL_DAEMONS) + nodes if own_ray else 0
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "condorlet.pool.supervisor.program", str(workers), temporary],
                stdin=theirs.fileno(),
                stdout=self._output,
                stderr=self._output,
                cwd=temporary,
                env=ray_environment(os.environ, temporary)
                if own_ray
                else external_ray_environment(os.environ),
                start_new_session=True,
            )
        self.record = shutdown.SupervisorRecord(self._process.pid, str(temporary))

    @classmethod
    def for_manifest(cls, manifest: Manifest) -> Self:
        return cls(manifest.nodes, central=manifest.role != WORKER, own_ray=not manifest.ray_address)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def start(self, pool: Prepared, *, disposable: bool = False) -> list[str]:
        """Start a pool, and return its warnings once it is up. A disposable one's folder goes with it."""
        shutdown.write_record(pool.folder, self.record)
        environ = {_in_utf8(name): _in_utf8(value) for name, value in pool.environ.items()}
        request = StartRequest(_in_utf8(pool.folder.path), environ, disposable, open_files.soft_limit())
        warnings: list[str] = self._call(START, request._asdict(), pool.lock)
        return warnings

    def is_alive(self) -> bool:
        """Whether the supervisor runs and has its temporary folder, without which it is about to end."""
        return self._process.poll() is None and os.path.exists(self.record.temporary)

    def detach(self, pid_file: str = "") -> None:
        """Let the supervisor outlive this process. It ends with its last pool, and then removes that file."""
        self._call(DETACH, pid_file and _in_utf8(Path(pid_file).absolute()))
        self._detached = True

    def close(self) -> None:
        self._stdin.close()
        self._output.close()
        if self._detached:
            return
        self._process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(shutdown.STOP_TIMEOUT)
        self.record.clean_up()
        self._process.wait()

    def _call(self, verb: str, argument: object = "", *descriptors: int) -> Any:
        """Each call has a connection of its own, which goes to the supervisor with the `descriptors`."""
        if self._output.closed:
            raise CondorletError("The supervisor that was to run this pool has been stopped.")
        ours, theirs = socket.socketpair()
        try:
            with ours:
                with theirs:
                    socket.send_fds(self._stdin, [b"\0"], [theirs.fileno(), *descriptors])
                return control_channel.call(ours, verb, argument)
        except (ConnectionError, EOFError):
            said = self._last_output()
            raise CondorletError(f"The pool's supervisor ended as it started.\n{said}".strip()) from None

    def _last_output(self) -> str:
        self._output.seek(0)
        return "\n".join(self._output.read().decode(errors="replace").splitlines()[-20:])
