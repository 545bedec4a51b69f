"""A running pool as commands see it: ads and plain values in and out, with no gRPC in sight."""

from __future__ import annotations

import itertools
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeVar

from condorlet.classad import ClassAd, decode, encode
from condorlet.client.folder import Endpoints, PoolFolder
from condorlet.errors import CondorletError
from condorlet.model.query import jobs_in
from condorlet.proto import services
from condorlet.proto.collector_pb2 import FindRequest
from condorlet.proto.common_pb2 import Empty, Query
from condorlet.proto.schedd_pb2 import JobPage, JobQuery, SubmitPart
from condorlet.proto.text import from_field, origin_message
from condorlet.runtime.rpc.callers import THE_POOL, Caller
from condorlet.runtime.rpc.errors import Unavailable
from condorlet.runtime.rpc.security import HEAD_NAME, Credentials

if TYPE_CHECKING:
    from condorlet.lang.submit import Description
    from condorlet.model.outcomes import Outcome
    from condorlet.runtime.security.addresses import HeadAddress

T = TypeVar("T")

_PATIENCE = 30.0
"""Seconds to wait for a daemon that is being restarted."""
_PART_BYTES = 128 << 10


class Submitted(NamedTuple):
    cluster: int
    jobs: int


class Visit(NamedTuple):
    """How a pool was reached with a token."""

    head: HeadAddress
    token_id: str
    caller: Caller


class Transport(Protocol):
    """How a client reaches its pool, and how it waits for it."""

    addresses: dict[str, str]
    runs_programs: bool
    """False for a pool that can only play scripted outcomes."""

    @property
    def folder(self) -> PoolFolder | None:
        """None for a pool that is reached with a token."""

    def connect(self, interface: Callable[..., T], address: str) -> T: ...

    def time(self) -> float:
        """Liveness time."""

    def wait(self, seconds: float) -> None:
        """Raises NoPool if the pool has ended."""


def owners_pass(folder: PoolFolder, endpoints: Endpoints) -> Credentials:
    """How the account that runs a pool calls it. The secret goes to nothing that has not proved to be it."""
    if endpoints.authority:
        return Credentials(endpoints.secret, endpoints.authority.encode(), HEAD_NAME)
    return Credentials(endpoints.secret, sockets=str(folder.sockets))


class _Grpc:
    runs_programs = True

    def __init__(self, folder: PoolFolder) -> None:
        self.folder = folder
        endpoints = folder.endpoints()
        self.addresses, self.is_shared = endpoints.addresses, bool(endpoints.authority)
        self._credentials = owners_pass(folder, endpoints)

    def connect(self, interface: Callable[..., T], address: str) -> T:
        from condorlet.runtime.rpc import blocking  # a simulated pool does without gRPC

        return blocking.connect(interface, address, self._credentials)

    def time(self) -> float:
        return time.monotonic()

    def wait(self, seconds: float) -> None:
        self.folder.endpoints()
        time.sleep(seconds)


class _Replayable:
    """A submit's parts: sent as they are made, and kept in case the schedd dies before it answers."""

    def __init__(self, source: Iterator[SubmitPart]) -> None:
        self._source = source
        self._made: list[SubmitPart] = []
        self._failure: Exception | None = None
        # gRPC reads each try on a thread of its own, which may outlast the try.
        self._lock = threading.Lock()

    def __iter__(self) -> Iterator[SubmitPart]:
        for index in itertools.count():
            with self._lock:
                if index == len(self._made) and not self._make():
                    return
            yield self._made[index]

    def _make(self) -> bool:
        if self._failure is not None:
            raise self._failure
        try:
            self._made.append(next(self._source))
        except StopIteration:
            return False
        except Exception as error:
            self._failure = error
            raise
        return True


class Client:
    """Given a folder, raises NoPool if none runs in it."""

    def __init__(self, pool: PoolFolder | Transport, visit: Visit | None = None) -> None:
        self._transport: Transport = _Grpc(pool) if isinstance(pool, PoolFolder) else pool
        self.visit = visit
        self.folder = self._transport.folder
        self.is_remote = visit is not None
        """Reached with a token: none of the pool's paths are ours, even if it runs on this machine."""
        self.is_shared = self.is_remote or (isinstance(self._transport, _Grpc) and self._transport.is_shared)
        """It has a head and tokens. Its nodes answer only the head."""
        self.addresses = self._transport.addresses
        self.now = 0.0
        """Pool time as of the last page of ads: evaluate them at this time."""
        self.schedd = self.connect(services.BlockingSchedd, "schedd")

    def whoami(self) -> Caller:
        """Who the pool takes us for. THE_POOL for the account that runs it."""
        return self.visit.caller if self.visit else THE_POOL

    @property
    def place(self) -> str:
        """For messages."""
        if self.visit:
            return f"the pool at {self.visit.head}"
        return f"the pool in {self.folder.path}" if self.folder else "the pool"

    def connect(self, interface: Callable[..., T], daemon: str) -> T:
        """A proxy for a daemon, given by name or by address."""
        return self._transport.connect(interface, self.addresses.get(daemon, daemon.strip("<>")))

    def retry(self, call: Callable[[], T]) -> T:
        """Repeat a call while its daemon restarts."""
        deadline = self._transport.time() + _PATIENCE
        while True:
            try:
                return call()
            except Unavailable as error:
                if self._transport.time() > deadline:
                    advice = f"\n  {self.visit.head.advice()}" if self.visit else ""
                    raise Unavailable(f"{error}{advice}") from None
            self._transport.wait(0.1)

    def stream(self, call: Callable[[], Iterator[T]]) -> Iterator[T]:
        """The pages of a reply, waiting patiently for the first."""

        def begin() -> Iterator[T]:
            pages = call()
            return itertools.chain(list(itertools.islice(pages, 1)), pages)

        return self.retry(begin)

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

    def goes_by(self, my_type: str, name: str) -> bool:
        """Whether a daemon's ad has that name, or says that it is on that machine."""
        ads = self.ads(my_type, projection=["Name", "Machine"])
        return any(name.lower() in (ad.string("Name").lower(), ad.string("Machine").lower()) for ad in ads)

    def submit(
        self, description: Description, outcomes: Sequence[Outcome] = ()
    ) -> tuple[list[Submitted], list[str]]:
        """Queue all of its jobs or none. Returns the clusters, and the schedd's warnings.

        With `outcomes`, every job plays them in place of its program.
        """
        submitted: list[Submitted] = []
        parts = _Replayable(self.parts(description, outcomes, submitted))
        if next(iter(parts), None) is None:
            return [], []
        reply = self.retry(lambda: self.schedd.submit(iter(parts)))
        return submitted, list(map(from_field, reply.warnings))

    def _new_cluster(self) -> int:
        return self.retry(lambda: self.schedd.new_cluster(Empty())).cluster

    def parts(
        self, description: Description, outcomes: Sequence[Outcome], submitted: list[Submitted]
    ) -> Iterator[SubmitPart]:
        """A part is held back until it is known whether it is the last."""
        part = None
        for cluster in description.clusters(self._new_cluster):
            count = size = told = 0
            for job in cluster.jobs:
                if part is None or not count or size > _PART_BYTES:
                    if part is not None:
                        yield part
                    part, size = SubmitPart(cluster=cluster.id), 0
                if not count:
                    part.shared.json = encode(self._scripted(cluster.ad, outcomes))
                if told < len(cluster.origins):
                    part.origins.extend(map(origin_message, cluster.origins[told:]))
                    told = len(cluster.origins)
                part.jobs.add(json=(text := encode(job)))
                count += 1
                size += len(text)
            if count:
                submitted.append(Submitted(cluster.id, count))
        if part is not None:
            part.last = True
            yield part

    def _scripted(self, shared: ClassAd, outcomes: Sequence[Outcome]) -> ClassAd:
        if not outcomes and self._transport.runs_programs:
            return shared
        from condorlet.model.outcomes import NODES_ATTRIBUTE, is_scripted, script

        if outcomes:
            script(shared := shared.copy(), outcomes)
        elif not (is_scripted(shared) or NODES_ATTRIBUTE in shared):
            raise CondorletError(
                "A simulated pool cannot run a job's program. Nothing was queued.\n"
                "  Say what the job does: give pool.submit or pool.bindings outcomes=[Exit(0)]. "
                'Or choose engine="ray".'
            )
        return shared

    def _jobs(self, pages: Iterable[JobPage]) -> Iterator[ClassAd]:
        clusters: dict[int, ClassAd] = {}
        for page in pages:
            self.now = page.now
            yield from jobs_in(page, clusters)
