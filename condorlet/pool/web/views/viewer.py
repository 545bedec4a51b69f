"""One request's way to the daemons."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Mapping, Sequence

from condorlet.classad import ClassAd
from condorlet.errors import CondorletError
from condorlet.model.query import jobs_in
from condorlet.proto import services
from condorlet.proto.common_pb2 import Empty, JobId
from condorlet.proto.internal.metrics_pb2 import Metric
from condorlet.proto.negotiator_pb2 import Analysis, AnalyzeRequest
from condorlet.proto.schedd_pb2 import JobQuery
from condorlet.runtime.daemon.context import Network
from condorlet.runtime.rpc.errors import Unavailable

PATIENCE = 5.0
"""Seconds after which a daemon counts as silent."""

Verdicts = dict[tuple[str, int, int], tuple[float, str]]
"""By viewer, cluster and autocluster: until when the verdict holds, and why such jobs cannot run, if so."""


class Silent(CondorletError):
    """A daemon does not answer."""


class Viewer:
    def __init__(
        self,
        name: str,
        network: Network,
        central: Mapping[str, str],
        members: Callable[[], Sequence[str]],
        verdicts: Verdicts,
    ) -> None:
        self.name = name
        self.members = members
        """Gives the names of the nodes that have joined, whether or not they answer."""
        self.verdicts = verdicts
        self.collector = network.connect(services.Collector, central["collector"])
        self.schedd = network.connect(services.Schedd, central["schedd"])
        self.node_jobs = network.connect(services.NodeJobs, central["schedd"])
        self._network, self._central = network, central

    async def metrics(self, daemon: str) -> Sequence[Metric]:
        """A central daemon's figures. It is also the quick way to find out that one is `Silent`."""
        async with answering(daemon):
            service = self._network.connect(services.Metrics, self._central[daemon])
            return (await service.read(Empty())).metrics

    async def analysis(self, job: JobId) -> Analysis:
        async with answering("negotiator"):
            negotiator = self._network.connect(services.Negotiator, self._central["negotiator"])
            return await negotiator.analyze(AnalyzeRequest(job=job))

    async def jobs(self, query: JobQuery, *, past: bool = False) -> list[ClassAd]:
        clusters: dict[int, ClassAd] = {}
        pages = self.schedd.history(query) if past else self.schedd.queue(query)
        return [job async for page in pages for job in jobs_in(page, clusters)]


@contextlib.asynccontextmanager
async def answering(daemon: str) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(PATIENCE):
            yield
    except (Unavailable, TimeoutError):
        raise Silent(f"The {daemon} does not answer") from None
