"""Which pool the stand-ins speak to: a test's, or else the one that the environment selects."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from condorlet.commands.environment import own_folder, pool_client, pool_config, pool_time
from condorlet.commands.own_environment import users_environ
from condorlet.folder import NoPool

if TYPE_CHECKING:
    from condorlet.client import Client
    from condorlet.config import Config
    from condorlet.outcomes import Outcome

_HOST_KNOBS = ("CONDOR_HOST", "COLLECTOR_HOST")


class Access:
    """The pool that a command would use. The testing kit has a subclass for a test's pool."""

    outcomes: Sequence[Outcome] = ()
    """What submitted jobs play in place of their programs."""

    def __init__(self) -> None:
        self.collector_of: dict[str, str] = {}
        """The collector that a program named, by the address of its schedd or a spooled job's log."""
        self._config: Config | None = None
        self._read_from: str | None = None
        self._set: dict[str, str] = {}

    def client(self, collector: str | None = None) -> Client:
        """A new one each time, since a pool that has been restarted has new addresses."""
        return pool_client(collector)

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
        """Called after each change to the queue. A pool that runs by itself needs nothing."""

    def read_config(self) -> Config:
        return pool_config()

    def is_on_this_machine(self) -> bool:
        with contextlib.suppress(NoPool):
            return own_folder() is not None
        return False

    def config(self) -> Config:
        """As first read, with what `set_knob` has set since."""
        named = os.environ.get("CONDOR_CONFIG")
        if self._config is None or named != self._read_from:
            self._config, self._read_from = self.read_config().with_values(self._set), named
        return self._config

    def knob(self, name: str) -> str | None:
        """Programs pass COLLECTOR_HOST to Collector(), and a site's own file names another pool there."""
        if name.upper() in _HOST_KNOBS and name.upper() not in self._set and self.is_on_this_machine():
            return "localhost"
        return self.config().get(name)

    def set_knob(self, name: str, value: str) -> None:
        self._set[name.upper()] = value
        self._config = None

    def reload_config(self) -> None:
        self._config, self._set = None, {}


_environments = Access()
_tests: list[Access] = []


def pool(made_for: Access = _environments) -> Access:
    """That of the test in progress, or else the one that an object was `made_for`.

    So a Schedd that outlives its test, as in a late teardown, never reaches the user's own pool.
    """
    return _tests[-1] if _tests else made_for


@contextlib.contextmanager
def speaking_to(access: Access, outcomes: Sequence[Outcome]) -> Iterator[None]:
    earlier, access.outcomes = access.outcomes, outcomes
    _tests.append(access)
    try:
        yield
    finally:
        _tests.pop()
        access.outcomes = earlier
