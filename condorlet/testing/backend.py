"""A test's pool as the stand-ins for htcondor2 and classad2 see it."""

from collections.abc import Callable, Mapping

from condorlet.bindings import Backend, Target
from condorlet.client.client import Client
from condorlet.errors import CondorletError
from condorlet.lang.config import Config
from condorlet.pool.control.controls import Controls
from condorlet.testing.hosting import clean_environ


class PoolBackend(Backend):
    """Has the bindings use one test's pool, configuration and clock."""

    def __init__(self, controls: Callable[[], Controls], config: Config) -> None:
        super().__init__()
        self._controls = controls
        self._pool_config = config

    def target(self, collector: str | None = None) -> Target:
        return Target(collector)

    def is_open_test_pool(self) -> bool:
        try:
            self._controls()
        except CondorletError:
            return False
        return True

    def client(self, target: Target) -> Client:
        """The client of the test's pool. Another collector is refused, so no test touches a real pool."""
        client, collector = self._controls().engine.client, target.collector
        if collector and not client.is_name_of("collector", collector):
            raise CondorletError(
                f"{collector} is not the collector of the test's pool, and a test gets no other."
            )
        return client

    def environ(self) -> Mapping[str, str]:
        """An environment that selects this pool, for a DAG's manager and for jobs that run commands."""
        folder = self._controls().engine.client.folder
        return clean_environ() | ({"CONDOR_CONFIG": str(folder.config)} if folder else {})

    def dagman(self) -> str:
        folder = self._controls().engine.client.folder
        return str(folder.bin / "condor_dagman") if folder else ""

    def now(self) -> float:
        return self._controls().engine.now()

    def liveness_time(self) -> float:
        return self._controls().engine.liveness_time()

    def pause(self, seconds: float) -> None:
        self._controls().engine.pause(seconds)

    def settle(self) -> None:
        self._controls().settle()

    def is_on_this_machine(self) -> bool:
        return True

    def read_config(self) -> Config:
        return self._pool_config
