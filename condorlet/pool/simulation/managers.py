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
from condorlet.startd.launch.launcher import CannotRun, Command, Watcher, Workspace
from condorlet.startd.launch.scripted import Play, ScriptedLauncher


class ManagerLauncher(ScriptedLauncher):
    """Any other job is scripted, as on a node. `config` is the pool's."""

    def __init__(self, context: Context, die: Callable[[], object], config: Config, network: Network) -> None:
        super().__init__(context, None, die)
        self.config = config
        self.network = network
        """For the managers, whose calls can be lost and repeated like any others."""

    def workspace(self, attempt: int, job: ClassAd) -> Workspace:
        if not is_dag_manager(job):
            return super().workspace(attempt, job)
        self.playing[attempt] = _Manager(self, attempt, job)
        return self.playing[attempt]


class _Manager(Play):
    def __init__(self, launcher: ManagerLauncher, attempt: int, job: ClassAd) -> None:
        super().__init__(launcher, attempt, job)
        self._host = launcher
        self._task: asyncio.Task[int] | None = None
        self._fatal_signal = 0

    def prepare(self) -> None:
        pass

    async def run(self, command: Command, job: ClassAd, machine: ClassAd, watcher: Watcher) -> Exit:
        from condorlet.dagman.manager import ManagerContext, manage

        network, address = self._host.network, self._host.context.address
        schedd = network.connect(services.Schedd, address)
        node_jobs = network.connect(services.NodeJobs, address)
        around = ManagerContext(
            schedd, node_jobs, lambda: self._host.config, command.environment, is_simulated=True
        )
        watcher.started()
        self._task = task = asyncio.create_task(manage(job.flattened(), command.argv[1:], around))
        await asyncio.wait([task])
        try:
            return Exit(signal=self._fatal_signal) if task.cancelled() else Exit(code=task.result())
        except InputError as error:
            raise CannotRun(str(error), Reason.FailedToCreateProcess) from None

    def signal(self, number: int) -> None:
        """It hears of its removal from the schedd, and so lets that signal pass."""
        if self._task is not None and number != signal.SIGUSR1:
            self._fatal_signal = self._fatal_signal or number
            self._task.cancel()

    async def read(self, path: Path, offset: int, limit: int) -> tuple[bytes, int]:
        raise CondorletError("A simulated manager prints nothing. Its log is the DAG's .dagman.out file.")
