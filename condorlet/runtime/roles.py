"""What a daemon's name says: whether it is a node, and which view of the configuration is its own."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from condorlet.lang.config import Config

CENTRAL_DAEMONS = ("collector", "negotiator", "schedd")


def is_node(daemon: str) -> bool:
    return daemon not in CENTRAL_DAEMONS


def config_for(daemon: str, config: Config) -> Config:
    if is_node(daemon):
        return config.with_values({"FULL_HOSTNAME": daemon, "HOSTNAME": daemon}).scoped("STARTD", daemon)
    return config.scoped(daemon.upper())
