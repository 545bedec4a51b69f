"""Runs DAG managers inside a simulated schedd's process, where a real pool would start condor_dagman."""

from __future__ import annotations

import asyncio
import signal
from collections.abc import Callable
from pathlib import Path

from condorlet.classad import ClassAd
from condorlet.errors import CondorletError, InputError
from condorlet.lang.codes import Reason
from condorlet.lang.config import Config
from condorlet.model.job_terms import is_dag_manager
from condorlet.proto import services
from condorlet.proto.claims_pb2 import Exit
from condorlet.runtime.daemon.context import Context, Network
from condorlet.startd.launch.launcher import CannotRun, Launch
from condorlet.startd.launch.sessions import Entered, Wish
from condorlet.startd.scripted.launcher import ScriptedLauncher


def manager_launcher(
    context: Context, crash: Callable[[], object], config: Config, network: Network
) -> ScriptedLauncher:
    """A launcher that runs DAG managers, and scripts any other job as a node does. `config` is the pool's."""

    def runtime_for(job: ClassAd) -> ManagerRuntime | None:
        return ManagerRuntime(context.address, config, network) if is_dag_manager(job) else None

    return ScriptedLauncher(context, None, crash, runtime_for)


class ManagerRuntime:
    """Runs one DAG manager as a task. Its calls cross `network`, and can be lost or repeated like any."""

    def __init__(self, schedd_address: str, config: Config, network: Network) -> None:
        self._address = schedd_address
        self._config = config
        self._network = network
        self._task: asyncio.Task[int] | None = None
        self._fatal_signal = 0

    async def run(self, launch: Launch) -> Exit:
        from condorlet.dagman.manager import ManagerContext
        from condorlet.dagman.program import manage

        network, address = self._network, self._address
        job, command = launch.job, launch.command
        schedd = network.connect(services.Schedd, address)
        node_jobs = network.connect(services.NodeJobs, address)
        around = ManagerContext(
            schedd, node_jobs, lambda: self._config, command.environment, is_simulated=True
        )
        launch.listener.started()
        self._task = task = asyncio.create_task(manage(job.flattened(), command.argv[1:], around))
        await asyncio.wait([task])
        try:
            return Exit(signal=self._fatal_signal) if task.cancelled() else Exit(code=task.result())
        except InputError as error:
            raise CannotRun(str(error), Reason.FailedToCreateProcess) from None

    def signal(self, number: int, *, to_all: bool = False) -> None:
        """A manager hears of its removal from the schedd, and so lets that signal pass."""
        if self._task is not None and number != signal.SIGUSR1:
            self._fatal_signal = self._fatal_signal or number
            self._task.cancel()

    def kill(self) -> None:
        self.signal(signal.SIGKILL)

    def policy_reviewed(self) -> None:
        pass

    async def read(self, launch: Launch, path: Path, offset: int, limit: int) -> tuple[bytes, int]:
        raise CondorletError("A simulated manager prints nothing. Its log is the DAG's .dagman.out file.")

    async def enter(self, launch: Launch, wish: Wish) -> Entered:
        raise CondorletError("A simulated manager has no process to enter.")
