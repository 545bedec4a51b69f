"""What a head and a worker have in common: enrolled nodes, which give their jobs time when they leave."""

import contextlib
from functools import partial

from condorlet.errors import CondorletError
from condorlet.pool.daemons.ports import HeldPort
from condorlet.pool.daemons.serving import leaving_time
from condorlet.pool.folder.configuration import load_config
from condorlet.pool.membership.enrolment import Enrolment
from condorlet.pool.supervisor.master import STOP_TIMEOUT, ManagedDaemon
from condorlet.pool.supervisor.running import RunningPool
from condorlet.runtime.files import replace_file
from condorlet.runtime.roles import config_for
from condorlet.runtime.security.members import NodeSecurity

_STOP_MARGIN = 2 * STOP_TIMEOUT
"""Seconds that a startd may take to stop once its jobs have had their time."""


class SharedPool(RunningPool):
    def _add_node(self, enrolled: Enrolment, port: HeldPort) -> None:
        security = NodeSecurity(enrolled.token.text, enrolled.certified, port.address, self._secret)
        self._master.add(
            ManagedDaemon(enrolled.token.name, self._actors, port, partial(self._spec, security))
        )

    async def _stop_nodes(self) -> None:
        timeout = self._leaving_timeout(self._nodes)
        with contextlib.suppress(CondorletError):
            replace_file(self.folder.stop_timeout_file, str(timeout).encode())
        await self._master.stop(self._nodes, timeout)

    def _leaving_timeout(self, nodes: list[str]) -> float:
        """The longest that these nodes may take to stop, by the configuration of the start or of now."""
        configs, times = [self._config], [0.0]
        with contextlib.suppress(CondorletError):
            configs.append(load_config(self.folder, self._environ))
        for config in configs:
            with contextlib.suppress(CondorletError):
                times += [leaving_time(config_for(name, config)) for name in nodes]
        return max(times) + _STOP_MARGIN
