"""The one place where a daemon is put together, be its host a Ray actor, the simulator or a test.

A host supplies what differs between them: the `Context`, and the launcher that runs jobs. Each daemon's code
is imported only when it is asked for, since a Ray actor has no use for the others'.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import TYPE_CHECKING

from condorlet.lang.config import Config
from condorlet.runtime.daemon.context import Context, Service

if TYPE_CHECKING:
    from condorlet.startd.launch.launcher import Launcher

_MODULES = {
    "collector": "condorlet.collector.service",
    "negotiator": "condorlet.negotiator.service",
    "schedd": "condorlet.pool.daemons.access_point",
    "startd": "condorlet.startd.service",
}


def preload(kind: str) -> None:
    """Import one kind of daemon's code before its start, so that a pool's actors all do so at once."""
    importlib.import_module(_MODULES[kind])


async def start_service(context: Context, config: Config, launcher: Callable[[Context], Launcher]) -> Service:
    """Make and start the daemon that `context` names. `config` is that daemon's, from `roles.config_for`.

    `launcher` is called for each startd: a node's, or the one beside the schedd.
    """
    service: Service
    match context.name:
        case "collector":
            from condorlet.collector.service import CollectorService

            service = CollectorService(context, config)
        case "negotiator":
            from condorlet.negotiator.service import NegotiatorService

            service = NegotiatorService(context, config)
        case "schedd":
            from condorlet.pool.daemons.access_point import AccessPoint

            service = AccessPoint(context, config, launcher)
        case _:
            from condorlet.startd.service import StartdService
            from condorlet.startd.site.inventory import with_inventories

            made = launcher(context)
            service = StartdService(context, config, made, await with_inventories(config, made.machine()))
    await service.start()
    return service
