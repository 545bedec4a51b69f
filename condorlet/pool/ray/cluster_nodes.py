"""Decisions about a Ray cluster that is not ours: which nodes get a startd, and how large."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from condorlet.lang.config import Config
from condorlet.pool.membership.names import name_from
from condorlet.runtime.roles import config_for

_EXPECTED_TERMINATION = 1
_RAY_HEAD = "node:__internal_head__"
_HEALTH_DEFAULTS = {
    "health_check_period_ms": 3000,
    "health_check_failure_threshold": 5,
    "gcs_rpc_server_reconnect_timeout_s": 60,
}
HEALTH_SETTINGS = tuple(_HEALTH_DEFAULTS)
_ADVISED_PERIOD = 10


class ClusterNode(NamedTuple):
    id: str
    host: str
    hostname: str
    resources: Mapping[str, float]
    labels: Mapping[str, str]
    is_alive: bool = True
    has_shut_down: bool = False
    """Whether its raylet said that it was ending. Any other dead node may only be cut off."""

    @classmethod
    def described(cls, entry: Mapping[str, Any]) -> "ClusterNode":
        """The node that an entry of `ray.nodes()` describes."""
        return cls(
            entry["NodeID"],
            entry["NodeManagerAddress"],
            entry["NodeManagerHostname"],
            entry.get("Resources", {}),
            entry.get("Labels", {}),
            entry["Alive"],
            not entry["Alive"] and entry.get("DeathReason") == _EXPECTED_TERMINATION,
        )

    @property
    def name(self) -> str:
        """Its startd's name. No other Ray node ever has it, not even a later one on the same machine.

        So when Ray gives up on a node that is only cut off, no second startd can speak for its jobs.
        """
        return f"{name_from(self.hostname)[:54]}-{self.id[:8]}"

    @property
    def is_rays_head(self) -> bool:
        return _RAY_HEAD in self.resources


def chosen(
    nodes: Iterable[ClusterNode], own: str, labels: Sequence[str], resources: Sequence[str]
) -> list[ClusterNode]:
    """The nodes that get a startd. `own` is the id of the node that has the pool's folder."""
    alive = [node for node in nodes if node.is_alive]
    if not (labels or resources):
        others = [node for node in alive if node.id != own]
        return [node for node in others or alive if node.resources.get("CPU")]
    pairs = [label.split("=", 1) for label in labels]
    return [
        node
        for node in alive
        if all(node.labels.get(key) == value for key, value in pairs)
        and all(node.resources.get(name) for name in resources)
    ]


def sized(config: Config, node: ClusterNode) -> Config:
    """The configuration, with the CPUs and memory that the node declares to Ray wherever it is silent."""
    declared = {
        "NUM_CPUS": math.ceil(node.resources.get("CPU", 0)),
        "MEMORY": int(node.resources.get("memory", 0)) >> 20,
    }
    own = config_for(node.name, config)
    return config.with_values(
        {k: str(amount) for k, amount in declared.items() if amount and not own.place(k)}
    )


def visible_gpus(declared: int, environ: Mapping[str, str]) -> str:
    """CUDA_VISIBLE_DEVICES for the GPUs that Ray counts as its node's: the first that it can see."""
    listed = environ.get("CUDA_VISIBLE_DEVICES")
    return ",".join(map(str, range(declared)) if listed is None else listed.split(",")[:declared])


def health_check_warning(settings: Mapping[str, Any], lease: float) -> str | None:
    """A warning, if a partition would end a node before it ends a lease. Unset settings are Ray's own."""
    period, failures, reconnect = (
        float(settings.get(name, usual)) for name, usual in _HEALTH_DEFAULTS.items()
    )
    if (seconds := min(period / 1000 * failures, reconnect)) >= lease:
        return None
    return (
        f"This Ray cluster may give up on a node after {seconds:.0f} s out of touch, which ends its jobs, "
        f"though their leases last {lease:.0f} s.\n"
        f"  To change that, start every Ray node with RAY_health_check_period_ms={_ADVISED_PERIOD * 1000} "
        f"RAY_health_check_failure_threshold={math.ceil(lease / _ADVISED_PERIOD)} "
        f"RAY_gcs_rpc_server_reconnect_timeout_s={math.ceil(lease)}"
    )
