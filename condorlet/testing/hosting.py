"""Starts a test's pool on either engine. All the real pools of a process share one Ray."""

from __future__ import annotations

import contextlib
import os
import re
import tempfile
import textwrap
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from condorlet.client.folder import PoolFolder
from condorlet.client.own_environment import users_environ
from condorlet.errors import CondorletError, InputError, Place
from condorlet.lang.config import Config, from_text, load
from condorlet.lang.macros import read_text
from condorlet.pool.control.controls import Controls
from condorlet.pool.daemons.preflight import check_config
from condorlet.pool.folder.configuration import refuse_unless_includable
from condorlet.testing.errors import PoolWarning

if TYPE_CHECKING:
    from condorlet.pool.supervisor.launch import SupervisorProcess

_DEFAULTS = """\
UID_DOMAIN = localhost
FILESYSTEM_DOMAIN = localhost
NUM_CPUS = 8
MEMORY = 32768
DISK = 1073741824
"""
"""The configuration under a test's own. Nodes have a fixed size, so results do not depend on the host."""

_TEXT_FILE, _TEXT_LABEL = "config", "<config>"

Fit = Callable[[Config, str], tuple[str, int]]
"""Given the config and the name of its file of defaults, returns lines to add and the number of nodes."""


class Started(NamedTuple):
    """A test's pool, once it runs."""

    controls: Controls
    config: Config
    folder: PoolFolder | None
    """The pool's folder, or None if the pool is simulated."""


class _SharedRay:
    """The Ray that this process's pools share. It stops when its last user is done."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._host: SupervisorProcess | None = None

    @contextlib.contextmanager
    def kept(self) -> Iterator[None]:
        with self._lock:
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._stop()

    def host(self, nodes: int) -> SupervisorProcess:
        from condorlet.pool.supervisor.launch import SupervisorProcess

        with self._lock:
            if self._host is None or not self._host.is_alive():
                self._stop()
                self._host = SupervisorProcess(nodes)
            return self._host

    def _stop(self) -> None:
        host, self._host = self._host, None
        if host is not None:
            host.close()


_RAY = _SharedRay()


def keep_ray() -> contextlib.AbstractContextManager[None]:
    """Within this block, Ray outlives the pool that started it, so that the next pool starts at once."""
    return _RAY.kept()


@contextlib.contextmanager
def shared_host(nodes: int) -> Iterator[SupervisorProcess]:
    with keep_ray():
        yield _RAY.host(nodes)


def clean_environ() -> dict[str, str]:
    """This process's environment, without what would let another pool's settings into a test."""
    return {
        name: value
        for name, value in users_environ().items()
        if name != "CONDOR_CONFIG" and not name.upper().startswith("_CONDOR_")
    }


@contextlib.contextmanager
def started(
    engine: str, nodes: int, config: str | Path, seed: int, fit: Fit | None = None
) -> Iterator[Started]:
    if engine == "simulated" and not config and not fit:  # nothing needs a file
        with _simulated(nodes, from_text(_DEFAULTS, "<defaults>", clean_environ()), seed) as pool:
            yield pool
        return
    with tempfile.TemporaryDirectory(prefix="condorlet-test-") as temporary:
        file, environ = _write_config(Path(temporary), config), clean_environ()
        text_file = str(file.with_name(_TEXT_FILE))
        with contextlib.ExitStack() as stack:
            try:
                # Read first, so that a mistake costs no start of Ray.
                loaded = load(file, environ)
                if fit:
                    lines, nodes = fit(loaded, str(file))
                    file.write_bytes(file.read_bytes() + lines.encode(errors="surrogateescape"))
                    loaded = load(file, environ)
                for problem in _problems(loaded, nodes) if config else ():
                    warnings.warn(problem.replace(text_file, _TEXT_LABEL), PoolWarning, stacklevel=5)
                starting = _real(nodes, file, environ) if engine == "ray" else _simulated(nodes, loaded, seed)
                pool = stack.enter_context(starting)
            except CondorletError as error:
                if text_file not in str(error):
                    raise
                raise _relabelled(error, text_file) from None
            yield pool


def _problems(config: Config, nodes: int) -> list[str]:
    """The configuration's warnings. A fault that would keep a daemon from starting is raised."""
    problems: list[str] = []
    check_config(config, [f"node{number + 1}" for number in range(nodes)], problems.append)
    for macro in config.reading().macros:
        if (found := re.match(r"(?i)node(\d{1,9})\.", macro.name)) and not 1 <= int(found[1]) <= nodes:
            problems.append(
                f"{macro.place}: {macro.name} has no effect yet: there is no node{found[1]}, "
                f"as the pool starts with nodes={nodes}."
            )
    return problems


def _relabelled(error: CondorletError, text_file: str) -> CondorletError:
    """The error with "<config>" for the file that holds the test's text, which the test never saw."""
    if isinstance(error, InputError) and error.place and error.place.source == text_file:
        return InputError(Place(_TEXT_LABEL, error.place.line), error.cause, error.fix)
    return CondorletError(str(error).replace(text_file, _TEXT_LABEL))


def _write_config(folder: Path, config: str | Path) -> Path:
    """Write the pool's configuration. The test's text has its own file, to keep its line numbers."""
    if isinstance(config, str):
        text, config = textwrap.dedent(config), folder / _TEXT_FILE
        config.write_text(text, encoding="utf-8", errors="surrogateescape")
    else:
        read_text(config)  # if it cannot be read, the message should name it, and not the file below
        refuse_unless_includable(config)
    file = folder / "defaults"
    file.write_bytes(
        os.fsencode(f"{_DEFAULTS}include : {os.path.abspath(config).replace('$', '$(DOLLAR)')}\n")
    )
    return file


@contextlib.contextmanager
def _real(nodes: int, config: Path, environ: Mapping[str, str]) -> Iterator[Started]:
    from condorlet.pool.control.ray_engine import RayEngine
    from condorlet.pool.supervisor.launch import prepare
    from condorlet.pool.supervisor.shutdown import stop_pool

    folder = PoolFolder(config.parent / "pool")
    with contextlib.ExitStack() as stack:
        host = stack.enter_context(shared_host(nodes))
        stack.callback(stop_pool, folder)
        with prepare(folder, nodes=nodes, config=config, environ=environ, warn=str) as pool:
            host.start(pool, disposable=True)
        engine = stack.enter_context(contextlib.closing(RayEngine(folder)))
        controls = Controls(engine, engine.exclusive)
        controls.settle()
        yield Started(controls, pool.config, folder)


@contextlib.contextmanager
def _simulated(nodes: int, config: Config, seed: int) -> Iterator[Started]:
    from condorlet.pool.simulation import SimulatedEngine

    with contextlib.closing(SimulatedEngine(config, nodes, seed=seed)) as engine:
        yield Started(Controls(engine), engine.config, None)
