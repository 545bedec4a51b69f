"""Which pool the bindings call: a test's, or else the one that the environment selects."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from condorlet.bindings.knobs import knob_text
from condorlet.client.environment import (
    means_own_pool,
    own_folder,
    pool_config,
    pool_time,
    require_schedd,
    selected_folder,
)
from condorlet.client.folder import NoPool, PoolFolder
from condorlet.client.own_environment import users_environ
from condorlet.errors import CondorletError
from condorlet.lang.config import Config, load

if TYPE_CHECKING:
    from condorlet.client.client import Client
    from condorlet.client.routes import Route
    from condorlet.model.outcomes import Outcome

_HOST_KNOBS = ("CONDOR_HOST", "COLLECTOR_HOST")


class Target(NamedTuple):
    """The pool that an object was made for. Later changes of the environment or the login do not move it."""

    collector: str | None
    """The collector's address, as the program named it."""
    place: Path | Route | None = None
    """A pool's folder, or the way to a head. None for a test's pool, or after a `failure`."""
    failure: str = ""
    """Why the environment selected no pool. As in HTCondor, making a Collector does not raise for that."""


class Backend:
    """How the bindings reach a pool, its configuration and its clock.

    This class uses the pool that a command would. The testing kit has a subclass for a test's pool.
    """

    outcomes: Sequence[Outcome] = ()
    """What submitted jobs play in place of their programs."""

    def __init__(self) -> None:
        self.target_of: dict[str, Target] = {}
        """Targets by the address of a daemon that was located, and by the path of a spooled job's log."""
        self._config: Config | None = None
        self._read_from: str | None = None
        self._set: dict[str, str] = {}
        self.subsystem = "TOOL"

    def target(self, collector: str | None = None) -> Target:
        """The pool that a command would use now, with `collector` as its -pool. Nothing is contacted."""
        try:
            named = collector or self._collector_set()
            if means_own_pool(named) and (folder := selected_folder()):
                return Target(collector, folder.path)
            from condorlet.client.routes import route_to

            return Target(collector, route_to(named))
        except CondorletError as error:
            return Target(collector, failure=str(error))

    def client(self, target: Target) -> Client:
        """A new client for the target, since a pool that has been restarted has new addresses."""
        if target.failure:
            raise NoPool(target.failure)
        if target.place is None:  # pickled by a test, for a process that has its pool's environment
            return self.client(self.target(target.collector))
        if isinstance(target.place, Path):
            from condorlet.client.client import Client

            return Client(require_schedd(PoolFolder(target.place).trusted()))
        from condorlet.client.routes import client_at, with_present_tokens

        return client_at(with_present_tokens(target.place))

    def is_open_test_pool(self) -> bool:
        return False

    def _collector_set(self) -> str | None:
        """The first collector that the program has named through `param`, if any."""
        is_set = any(self._set.get(knob) for knob in _HOST_KNOBS)
        knob = "COLLECTOR_HOST" if self._set.get("COLLECTOR_HOST") else "CONDOR_HOST"
        names = (self.config().get(knob) or "").replace(",", " ").split() if is_set else []
        return names[0] if names else None

    def environ(self) -> Mapping[str, str]:
        return users_environ()

    def dagman(self) -> str:
        """The program that manages a DAG; empty for that of the pool that `environ` selects."""
        return ""

    def now(self) -> float:
        return pool_time()

    def liveness_time(self) -> float:
        return time.monotonic()

    def pause(self, seconds: float) -> None:
        time.sleep(seconds)

    def settle(self) -> None:
        """After a change to the queue, wait until a test's pool is at rest. Others need no wait."""

    def read_config(self) -> Config:
        return pool_config()

    def daemons_config(self, client: Client) -> Config:
        """The configuration of the client's pool, on this machine, without this process's changes."""
        if client.folder is None or self.is_open_test_pool():
            return self.read_config()
        environ = {
            name: value for name, value in self.environ().items() if not name.upper().startswith("_CONDOR_")
        }
        return load(client.folder.config, environ)

    def is_on_this_machine(self) -> bool:
        with contextlib.suppress(NoPool):
            return own_folder() is not None
        return False

    def config(self) -> Config:
        """The configuration as first read, with what `set_knob` has set since."""
        named = os.environ.get("CONDOR_CONFIG")
        if self._config is None or named != self._read_from:
            self._config = self.read_config().scoped(self.subsystem).with_values(self._set)
            self._read_from = named
        return self._config

    def knob(self, name: str) -> str | None:
        """A knob's value. For one's own pool the collector is "localhost", whatever a site's file says.

        Programs pass COLLECTOR_HOST to Collector(), and must not reach the site's pool by that.
        """
        if name.upper() in _HOST_KNOBS and name.upper() not in self._set and self.is_on_this_machine():
            return "localhost"
        return knob_text(self.config(), name)

    def set_knob(self, name: str, value: str) -> None:
        self._set[name.upper()] = value
        self._config = None

    def reload_config(self) -> None:
        self._config, self._set = None, {}


_DEFAULT = Backend()
_test_backends: list[Backend] = []


def current(made_for: Backend = _DEFAULT) -> Backend:
    """The backend that an object was `made_for`. A running test's replaces the user's or a closed one.

    So a test never reaches the user's own pool, nor does a Schedd that outlives it, as in a late teardown.
    """
    return _test_backends[-1] if _test_backends and not made_for.is_open_test_pool() else made_for


@contextlib.contextmanager
def using(backend: Backend, outcomes: Sequence[Outcome]) -> Iterator[None]:
    """Within this block the bindings use this backend, and jobs that they submit play `outcomes`."""
    earlier, backend.outcomes = backend.outcomes, outcomes
    _test_backends.append(backend)
    try:
        yield
    finally:
        _test_backends.pop()
        backend.outcomes = earlier
