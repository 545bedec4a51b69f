"""The store of a schedd that never restarts, and whose history nobody reads, as in a replay."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from condorlet.errors import CondorletError
from condorlet.runtime.daemon.database import Connect
from condorlet.schedd.effects import Changes
from condorlet.schedd.job import Cluster
from condorlet.schedd.state.store import Store
from condorlet.schedd.userlog.spooled_logs import Row
from condorlet.schedd.userlog.writer import Pending


class VolatileStore(Store):
    """Keeps only the cluster ids that are reserved, since a submit is checked against those."""

    def __init__(self, path: Path, connect: Connect) -> None:
        super().__init__(path, connect)
        self._reserved: dict[int, str] = {}
        self._has_dropped_jobs = False

    def commit(self, changes: Changes, spooled: list[Row], unlogged: Mapping[str, Pending | None]) -> None:
        self._reserved.update(changes.reserved)
        for cluster in changes.clusters:
            del self._reserved[cluster.id]
            self._has_dropped_jobs = True

    def is_reserved(self, id: int) -> bool:
        return id in self._reserved

    def reserved_for(self, id: int) -> str | None:
        return self._reserved.get(id)

    def queued_clusters(self) -> Iterator[Cluster]:
        if self._has_dropped_jobs:
            raise CondorletError("This schedd keeps no copy of its queue.")
        return iter(())
