"""pool.json, the manifest of a pool folder: the pool's role and size, kept from one start to the next."""

from __future__ import annotations

from typing import NamedTuple

from condorlet import __version__
from condorlet.client.folder import FORMAT, LOCAL_FORMAT, PoolFolder
from condorlet.runtime.files import reading_versioned, write_versioned
from condorlet.runtime.roles import CENTRAL_DAEMONS, is_node

LOCAL, HEAD, WORKER = "local", "head", "worker"
MAX_NODES = 256
"""How many nodes one machine may run. Each is a process."""


class Manifest(NamedTuple):
    """What pool.json remembers from one `up` to the next."""

    nodes: int = 1
    config: str | None = None
    """The user's configuration file."""
    generation: int = 0
    """A number that grows with each start of the pool."""
    role: str = LOCAL
    name: str = ""
    """A worker's node name, or the name that a head's machine had at its first start."""
    address: str = ""
    """The host that the head or worker advertises."""
    address_is_chosen: bool = False
    """Whether the user gave `address`. Otherwise it is detected again if it no longer works."""
    port: int = 0
    head: str = ""
    """The address of a worker's head, as host:port."""
    ray_address: str = ""
    """The address of the Ray cluster that a head runs on, if condorlet did not start it."""
    ray_labels: tuple[str, ...] = ()
    ray_resources: tuple[str, ...] = ()
    daemon_list: tuple[tuple[str, str], ...] = ()
    """For a pool of `condor_master`: each word of DAEMON_LIST that we have a daemon for, and that daemon."""

    @property
    def is_of_master(self) -> bool:
        return bool(self.daemon_list)

    @property
    def node_names(self) -> list[str]:
        if self.role == WORKER:
            return [self.name]
        if self.is_of_master:
            return [name for _, name in self.daemon_list if is_node(name)]
        return [f"node{number}" for number in range(1, self.nodes + 1)]

    @property
    def daemons(self) -> dict[str, str]:
        """The daemons that start on this machine, by their words in DAEMON_LIST. STARTD is the first node."""
        if self.is_of_master:
            return dict(self.daemon_list)
        central = {name.upper(): name for name in CENTRAL_DAEMONS if self.role != WORKER}
        return central | {name.upper() if n else "STARTD": name for n, name in enumerate(self.node_names)}


_LOCAL_FIELDS = Manifest._fields.index("role")


def read_manifest(folder: PoolFolder) -> Manifest:
    with reading_versioned(
        folder.manifest,
        FORMAT,
        newer="this pool was made by a newer condorlet: its folder has format {found}, "
        f"and condorlet {__version__} knows format {FORMAT}.",
        damaged="this is not the manifest of a condorlet pool.",
        if_damaged="Choose another folder with --dir.",
    ) as found:
        local = Manifest(int(found["nodes"]), found["config"], int(found["generation"]))
        if found["format"] <= LOCAL_FORMAT:
            listed = found.get("daemon_list", ())
            return local._replace(daemon_list=tuple((str(word), str(name)) for word, name in listed))
        if found["role"] not in (HEAD, WORKER):
            raise ValueError
        blanks = list(local._asdict().items())[_LOCAL_FIELDS:-1]
        return local._replace(**{name: type(blank)(found[name]) for name, blank in blanks})


def write_manifest(folder: PoolFolder, manifest: Manifest) -> None:
    fields = list(manifest._asdict().items())
    if manifest.role == LOCAL:
        local = fields[:_LOCAL_FIELDS] + fields[-1:] * manifest.is_of_master
        write_versioned(folder.manifest, LOCAL_FORMAT, dict(local))
    else:
        write_versioned(folder.manifest, FORMAT, dict(fields[:-1]))
