"""A running pool as commands see it: ads and plain values in and out, with no gRPC in sight."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from condorlet.classad import ClassAd, decode, encode
from condorlet.folder import PoolFolder
from condorlet.proto import services
from condorlet.proto.collector_pb2 import FindRequest
from condorlet.proto.common_pb2 import Ad, Empty, Origin, Query
from condorlet.proto.schedd_pb2 import JobPage, JobQuery, SubmitPart
from condorlet.rpc import blocking
from condorlet.rpc.errors import Unavailable

if TYPE_CHECKING:
    from condorlet.submit import Description

T = TypeVar("T")

_PATIENCE = 30.0
"""Seconds to wait for a daemon that is being restarted."""
_PART_BYTES = 128 << 10


class Submitted(NamedTuple):
    cluster: int
    jobs: int


class Client:
    """Raises NoPool if none runs in the folder."""

    def __init__(self, folder: PoolFolder) -> None:
        self.folder = folder
        self.addresses, self._secret = folder.endpoints()
        self.now = 0.0
        """Pool time as of the last page of ads: evaluate them at this time."""
        self.schedd = self.connect(services.BlockingSchedd, "schedd")

    def connect(self, interface: Callable[..., T], daemon: str) -> T:
        """A proxy for a daemon, given by name or by address."""
        return blocking.connect(interface, self.addresses.get(daemon, daemon.strip("<>")), self._secret)

    def patiently(self, call: Callable[[], T]) -> T:
        """Repeat a call while its daemon restarts."""
        deadline = time.monotonic() + _PATIENCE
        while True:
            try:
                return call()
            except Unavailable:
                self.folder.endpoints()
                if time.monotonic() > deadline:
                    raise
            time.sleep(0.1)

    def stream(self, call: Callable[[], Iterator[T]]) -> Iterator[T]:
        """The pages of a reply, waiting patiently for the first."""

        def begin() -> Iterator[T]:
            pages = call()
            return itertools.chain(list(itertools.islice(pages, 1)), pages)

        return self.patiently(begin)

    def queue(self, query: JobQuery) -> Iterator[ClassAd]:
        return self._jobs(self.stream(lambda: self.schedd.queue(query)))

    def history(self, query: JobQuery) -> Iterator[ClassAd]:
        return self._jobs(self.stream(lambda: self.schedd.history(query)))

    def ads(self, my_type: str, constraint: str = "", projection: Sequence[str] = ()) -> Iterator[ClassAd]:
        """Ads from the collector."""
        collector = self.connect(services.BlockingCollector, "collector")
        request = FindRequest(type=my_type, query=Query(constraint=constraint, projection=projection))
        for page in self.stream(lambda: collector.find(request)):
            self.now = page.now
            yield from (decode(ad.json) for ad in page.ads)

    def submit(self, description: Description) -> tuple[list[Submitted], list[str]]:
        """Queue all of its jobs or none. Returns the clusters, and the schedd's warnings."""
        submitted: list[Submitted] = []
        # Kept, so that the very same submit can be repeated if the schedd dies before it answers.
        parts = list(self._parts(description, submitted))
        if not parts:
            return [], []
        parts[-1].last = True
        return submitted, list(self.patiently(lambda: self.schedd.submit(iter(parts))).warnings)

    def _new_cluster(self) -> int:
        return self.patiently(lambda: self.schedd.new_cluster(Empty())).cluster

    def _parts(self, description: Description, submitted: list[Submitted]) -> Iterator[SubmitPart]:
        for cluster in description.clusters(self._new_cluster):
            head = part = SubmitPart(cluster=cluster.id)
            count = size = 0
            for job in cluster.jobs:
                if size > _PART_BYTES:
                    yield part
                    part, size = SubmitPart(cluster=cluster.id), 0
                text = encode(job)
                part.jobs.add(json=text)
                count += 1
                size += len(text)
            if count:
                head.shared.CopyFrom(Ad(json=encode(cluster.ad)))
                head.origins.extend(Origin(**origin._asdict()) for origin in cluster.origins)
                submitted.append(Submitted(cluster.id, count))
                yield part

    def _jobs(self, pages: Iterable[JobPage]) -> Iterator[ClassAd]:
        clusters: dict[int, ClassAd] = {}
        for page in pages:
            self.now = page.now
            clusters.update((number, decode(ad.json)) for number, ad in page.clusters.items())
            for job in page.jobs:
                yield decode(job.ad.json, clusters[job.cluster])
