"""What a head and a worker have in common: enrolled nodes, which give their jobs time when they leave."""

import contextlib

from condorlet.errors import CondorletError
from condorlet.pool.daemons.ports import HeldPort
from condorlet.pool.daemons.serving import DaemonSpec, leaving_time
from condorlet.pool.folder.configuration import load_config
from condorlet.pool.membership.enrolment import Enrolment
from condorlet.pool.supervisor.master import STOP_PATIENCE, ManagedDaemon
from condorlet.pool.supervisor.running import RunningPool
from condorlet.runtime.files import replace_file
from condorlet.runtime.roles import config_for
from condorlet.runtime.security.members import NodeSecurity

_WINDING_UP = 2 * STOP_PATIENCE
"""Seconds that a startd may take to stop once its jobs have had their time."""


class SharedPool(RunningPool):
    def _add_node(self, enrolled: Enrolment, port: HeldPort) -> None:
        security = NodeSecurity(enrolled.token.text, enrolled.certified, port.address, self._secret)

        async def make_spec(daemon: ManagedDaemon) -> DaemonSpec:
            return self._spec(daemon, security)

        self._master.add(ManagedDaemon(enrolled.token.name, self._actors, port, make_spec))

    async def _stop_nodes(self) -> None:
        patience = self._leaving_patience(self._nodes)
        with contextlib.suppress(CondorletError):
            replace_file(self.folder.patience_file, str(patience).encode())
        await self._master.stop(self._nodes, patience)

    def _leaving_patience(self, nodes: list[str]) -> float:
        """Each startd has either the configuration of the start, or a later one."""
        configs, times = [self._config], [0.0]
        with contextlib.suppress(CondorletError):
            configs.append(load_config(self.folder, self._environ))
        for config in configs:
            with contextlib.suppress(CondorletError):
                times += [leaving_time(config_for(name, config)) for name in nodes]
        return max(times) + _WINDING_UP
