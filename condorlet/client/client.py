"""`Client`, the typed calls to a running pool: `submit`, `query`, `history`, `act`, `edit` and `story`.

Each call is repeated while its daemon restarts. A `Transport` carries it: over gRPC, or to a simulated pool.
"""

from __future__ import annotations

import functools
import itertools
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeVar, cast

from condorlet.classad import ClassAd, decode
from condorlet.client import requests
from condorlet.client.folder import Endpoints, NoPool, PoolFolder
from condorlet.client.retry import retry, within
from condorlet.errors import CondorletError
from condorlet.model.query import jobs_in
from condorlet.proto import services
from condorlet.proto.collector_pb2 import FindRequest
from condorlet.proto.common_pb2 import Empty, JobId, Query
from condorlet.proto.schedd_pb2 import (
    ActRequest,
    ActResult,
    JobPage,
    JobQuery,
    JobStory,
    NewClusterReply,
    NewClustersRequest,
    Selection,
    SubmitPart,
)
from condorlet.proto.text import from_field
from condorlet.runtime.rpc.callers import THE_POOL, Caller
from condorlet.runtime.rpc.errors import Unavailable
from condorlet.runtime.rpc.security import HEAD_NAME, Credentials

if TYPE_CHECKING:
    from pathlib import Path

    from condorlet.client.requests import ClusterAds, Submitted
    from condorlet.lang.submit import Description
    from condorlet.lang.submit.jobs import Cluster
    from condorlet.model.outcomes import Outcome
    from condorlet.proto.negotiator_pb2 import Analysis
    from condorlet.runtime.security.addresses import HeadAddress

T = TypeVar("T")

_RETRY_TIMEOUT = 30.0
"""Seconds to wait for a daemon that is being restarted."""
_RETRY_PAUSE = 0.1
_IDS_PER_CALL = 50
_AD_TYPES = {"schedd": "Scheduler", "collector": "Collector", "negotiator": "Negotiator"}


class Session(NamedTuple):
    """How a shared pool was reached with a token: the head's address, the token, and whose it is."""

    head: HeadAddress
    token_id: str
    caller: Caller
    credentials: Credentials
    token_file: Path

    @property
    def pool(self) -> str:
        """What tells the pool from any other, wherever its head is: its certificate authority."""
        return (self.credentials.authority or b"").decode()


class Transport(Protocol):
    """How a client reaches its pool, and how it waits for it."""

    addresses: dict[str, str]
    runs_programs: bool
    """Whether the pool can run a job's program, and not only play scripted outcomes."""

    @property
    def folder(self) -> PoolFolder | None:
        """The pool's folder, or None for a pool that is reached with a token."""

    def connect(self, interface: Callable[..., T], address: str) -> T: ...

    def time(self) -> float:
        """Seconds on a clock that no jump in pool time moves."""

    def wait(self, seconds: float) -> None:
        """Pause between two tries. Raises NoPool if the pool has ended."""


def owner_credentials(folder: PoolFolder, endpoints: Endpoints) -> Credentials:
    """The credentials of the account that runs a pool.

    Its secret is sent only to a daemon that has proved to be the pool's.
    """
    if endpoints.authority:
        return Credentials(endpoints.secret, endpoints.authority.encode(), HEAD_NAME)
    return Credentials(endpoints.secret, sockets=str(folder.sockets))


class _Grpc:
    """The transport to the pool in a folder, as the account that runs it."""

    runs_programs = True

    def __init__(self, folder: PoolFolder) -> None:
        self.folder = folder
        endpoints = folder.endpoints()
        self.addresses, self.is_shared = endpoints.addresses, bool(endpoints.authority)
        self._credentials = owner_credentials(folder, endpoints)
        self._off = {self.addresses[name]: name for name in endpoints.off}

    def connect(self, interface: Callable[..., T], address: str) -> T:
        from condorlet.runtime.rpc import blocking  # a simulated pool does without gRPC

        proxy = blocking.connect(interface, address, self._credentials)
        return cast(T, _TurnedOff(self.folder, self._off[address], proxy)) if address in self._off else proxy

    def time(self) -> float:
        return time.monotonic()

    def wait(self, seconds: float) -> None:
        self.folder.endpoints()
        time.sleep(seconds)


class _TurnedOff:
    """The proxy of a daemon that was off. While it is, a call fails at once, as no restart is under way."""

    def __init__(self, folder: PoolFolder, daemon: str, proxy: object) -> None:
        self._folder, self._daemon, self._proxy = folder, daemon, proxy

    def __getattr__(self, method: str) -> object:
        if self._daemon in self._folder.endpoints().off:
            raise NoPool(
                f"Can't find address for local {self._daemon}\n"
                f"  It is off. Start it with: condor_on -daemon {self._daemon}"
            )
        return getattr(self._proxy, method)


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
    """A connection to one pool. Given a pool folder, it raises NoPool if no pool runs there."""

    def __init__(self, pool: PoolFolder | Transport, session: Session | None = None) -> None:
        self._transport: Transport = _Grpc(pool) if isinstance(pool, PoolFolder) else pool
        self.session = session
        self.folder = self._transport.folder
        self.is_remote = session is not None
        """Whether the pool is reached with a token. Then none of its paths are ours to use."""
        self.is_shared = self.is_remote or (isinstance(self._transport, _Grpc) and self._transport.is_shared)
        """Whether the pool has a head and tokens. Its nodes then answer only the head."""
        self.addresses = self._transport.addresses
        self.now = 0.0
        """Pool time as of the last page of ads: evaluate them at this time."""
        self.schedd = self.connect(services.BlockingSchedd, "schedd")

    def whoami(self) -> Caller:
        """Who the pool takes us for. THE_POOL for the account that runs it."""
        return self.session.caller if self.session else THE_POOL

    @property
    def place(self) -> str:
        """The pool as a message names it: "the pool in /path"."""
        if self.session:
            return f"the pool at {self.session.head}"
        return f"the pool in {self.folder.path}" if self.folder else "the pool"

    def connect(self, interface: Callable[..., T], daemon: str) -> T:
        """A proxy for a daemon, given by name or by address."""
        return self._transport.connect(interface, self.addresses.get(daemon, daemon.strip("<>")))

    def submit(
        self, description: Description, outcomes: Sequence[Outcome] = ()
    ) -> tuple[list[Submitted], list[str]]:
        """Queue all of a description's jobs or none. Returns the clusters, and the schedd's warnings.

        With `outcomes`, every job plays them in place of its program.
        """
        clusters = self.clusters_of(description)
        return self.submit_clusters(
            clusters if outcomes or self._transport.runs_programs else map(_require_scripted, clusters),
            outcomes,
        )

    def submit_clusters(
        self, clusters: Iterable[Cluster | ClusterAds], outcomes: Sequence[Outcome] = ()
    ) -> tuple[list[Submitted], list[str]]:
        """As `submit`, for clusters whose ids came from `new_cluster`."""
        parts = _Replayable(requests.submit_parts(clusters, outcomes))
        if next(iter(parts), None) is None:
            return [], []
        reply = self.retry(lambda: self.schedd.submit(iter(parts)))
        return requests.clusters_in(parts), list(map(from_field, reply.warnings))

    def clusters_of(self, description: Description) -> Iterator[Cluster]:
        """The description's clusters, with ids from the schedd and with the commands that it adds."""

        def new_cluster() -> int:
            reply = self.retry(lambda: self.schedd.new_cluster(Empty()))
            self.apply_terms(description, reply)
            return reply.cluster

        return description.clusters(new_cluster)

    def apply_terms(self, description: Description, reply: NewClusterReply) -> None:
        """Give a description what the schedd says of every submit."""
        description.extend(from_field(reply.extended_commands))
        if reply.HasField("shared_disk") and (submission := description.submission).spooled:
            from condorlet.client.shared_disk import in_place

            if not (submission.asks_to_spool or submission.in_place):
                description.share_disk(in_place(self.ads, reply.shared_disk, submission.config))

    def reschedule(self) -> None:
        self.retry(lambda: self.schedd.reschedule(Empty()))

    def new_cluster(self) -> int:
        return self.retry(lambda: self.schedd.new_cluster(Empty())).cluster

    def cluster_ids(self) -> Iterator[int]:
        """Ids without end, for one who makes many clusters. They are asked for in batches."""
        request = NewClustersRequest(count=_IDS_PER_CALL)
        while True:
            yield from (
                each.cluster for each in self.retry(lambda: self.schedd.new_clusters(request)).clusters
            )

    def query(self, query: JobQuery) -> Iterator[ClassAd]:
        """Jobs in the queue, as they arrive. The call is repeated only until the first has come."""
        query.takes_tables = True
        return self._jobs(self.stream(lambda: self.schedd.queue(query)))

    def query_all(self, query: JobQuery) -> list[ClassAd]:
        """Jobs in the queue. A reply that breaks off is asked for again from its start."""
        query.takes_tables = True
        return self.retry(lambda: list(self._jobs(self.schedd.queue(query))))

    def counts(self, clusters: Iterable[int]) -> JobPage:
        """How many jobs the queue has in each status, and in each of these clusters."""
        query = JobQuery(counts_only=True, selection=Selection(clusters=list(clusters)))
        (page,) = self.stream(lambda: self.schedd.queue(query))
        self.now = page.now
        return page

    def history(self, query: JobQuery) -> Iterator[ClassAd]:
        """Jobs that have left the queue, the latest first unless the query says otherwise."""
        return self._jobs(self.stream(lambda: self.schedd.history(query)))

    def act(
        self,
        action: ActRequest.Action,
        jobs: Selection,
        constraint: str = "",
        *,
        reason: str | None = "",
        subcode: int = 0,
    ) -> list[ActResult]:
        """Hold, release, remove or vacate jobs. Returns the result for each."""
        request = requests.act_request(action, jobs, constraint, reason=reason, subcode=subcode)
        return [result for page in self.stream(lambda: self.schedd.act(request)) for result in page.results]

    def edit(self, values: ClassAd, jobs: Selection, constraint: str = "") -> int:
        """Set attributes in all of the jobs or none. Returns how many jobs there were."""
        request = requests.edit_request(values, jobs, constraint)
        return self.retry(lambda: self.schedd.edit(request)).jobs

    def story(self, job: JobId) -> JobStory:
        """A job's ad and events. Raises Refused if neither the queue nor the history has the job."""
        return self.retry(lambda: self.schedd.story(job))

    def analyze(self, job: JobId, *, reverse: bool = False, machine: str = "") -> Analysis:
        """The negotiator's account of why a job does or does not match. Raises Refused if it has left."""
        from condorlet.proto.negotiator_pb2 import AnalyzeRequest

        request = AnalyzeRequest(job=job, reverse=reverse, machine=requests.require_utf8(machine))
        return self.retry(lambda: self._negotiator.analyze(request))

    def ads(self, my_type: str, constraint: str = "", projection: Sequence[str] = ()) -> Iterator[ClassAd]:
        """Ads from the collector."""
        collector = self.connect(services.BlockingCollector, "collector")
        request = FindRequest(type=my_type, query=Query(constraint=constraint, projection=projection))
        for page in self.stream(lambda: collector.find(request)):
            self.now = page.now
            yield from (decode(ad.json) for ad in page.ads)

    def is_name_of(self, daemon: str, name: str) -> bool:
        """Whether `name` is a name or the address of the pool's schedd, collector or negotiator."""
        host, _, port = self.addresses[daemon].rpartition(":")
        name = name.strip("<>").lower().removesuffix(f":{port}")
        if self.session:
            aliases = (self.session.head.host, str(self.session.head))
        else:
            aliases = ("localhost", os.uname().nodename.lower())
        return name in (daemon, host, *aliases) or self.is_advertised_as(daemon, name)

    def is_advertised_as(self, daemon: str, name: str) -> bool:
        """Whether the daemon's ad has that Name or that Machine."""
        ads = self.ads(_AD_TYPES[daemon], projection=["Name", "Machine"])
        return any(name.lower() in (ad.string("Name").lower(), ad.string("Machine").lower()) for ad in ads)

    def retry(self, call: Callable[[], T]) -> T:
        """Repeat a call while its daemon restarts. This is for calls that have no method here."""
        may_retry = within(_RETRY_TIMEOUT, self._transport.time)
        try:
            return retry(call, Unavailable, may_retry=may_retry, pause=self._pause)
        except Unavailable as error:
            advice = f"\n  {self.session.head.advice()}" if self.session else ""
            raise Unavailable(f"{error}{advice}") from None

    def retry_transfer(self, call: Callable[[], T]) -> T:
        """As `retry`, but the time limit starts at the first failure, however long the call had run."""
        try:
            return call()
        except Unavailable:
            return self.retry(call)

    def stream(self, call: Callable[[], Iterator[T]]) -> Iterator[T]:
        """The pages of a streamed reply. The call is repeated until the first page has come."""

        def begin() -> Iterator[T]:
            pages = call()
            return itertools.chain(list(itertools.islice(pages, 1)), pages)

        return self.retry(begin)

    @functools.cached_property
    def _negotiator(self) -> services.BlockingNegotiator:
        return self.connect(services.BlockingNegotiator, "negotiator")

    def _pause(self) -> None:
        self._transport.wait(_RETRY_PAUSE)

    def _jobs(self, pages: Iterable[JobPage]) -> Iterator[ClassAd]:
        clusters: dict[int, ClassAd] = {}
        for page in pages:
            self.now = page.now
            yield from jobs_in(page, clusters)


def _require_scripted(cluster: Cluster) -> Cluster:
    from condorlet.model.outcomes import NODES_ATTRIBUTE, is_scripted

    if not (is_scripted(cluster.ad) or NODES_ATTRIBUTE in cluster.ad):
        raise CondorletError(
            "A simulated pool cannot run a job's program. Nothing was queued.\n"
            "  Say what the job does: give pool.submit or pool.bindings outcomes=[Exit(0)]. "
            'Or choose engine="ray".'
        )
    return cluster
