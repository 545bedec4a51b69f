"""All the services in one process, on an in-memory network, with real job processes and no Ray."""

import asyncio
import contextlib
import inspect
import itertools
import os
import textwrap
from pathlib import Path

from condorlet.classad import ClassAd, decode, encode, parse
from condorlet.collector.service import CollectorService
from condorlet.errors import CondorletError
from condorlet.lang.config import from_text
from condorlet.lang.submit import read_submit
from condorlet.negotiator.service import NegotiatorService
from condorlet.pool.daemons.access_point import AccessPoint
from condorlet.proto import services
from condorlet.proto.collector_pb2 import FindRequest
from condorlet.proto.common_pb2 import Ad, Empty, JobId, Origin, Query
from condorlet.proto.schedd_pb2 import ActRequest, EditRequest, JobQuery, Selection, SubmitPart
from condorlet.runtime.clock import Clock
from condorlet.runtime.daemon.context import Context
from condorlet.runtime.rpc.callers import THE_POOL, calling_as, current_caller
from condorlet.runtime.rpc.errors import Refused, Unavailable
from condorlet.startd.launch.processes import ProcessLauncher
from condorlet.startd.service import StartdService

BASE = """
NUM_CPUS = 4
MEMORY = 16384
JOB_DEFAULT_REQUESTDISK = 1024
UID_DOMAIN = test
FILESYSTEM_DOMAIN = test
"""
CENTRAL = {
    "collector": CollectorService,
    "negotiator": NegotiatorService,
    "schedd": lambda context, config: AccessPoint(context, config, lambda own: ProcessLauncher(own.folder)),
}


def _copy(message):
    return type(message).FromString(message.SerializeToString())


class _Proxy:
    def __init__(self, pool, caller, interface, address):
        self._pool, self._caller, self._interface, self._name = pool, caller, interface, address.split(":")[0]

    def _method(self, name):
        pool = self._pool
        if self._name not in pool.services or {self._name, self._caller} & pool.cut_off:
            raise Unavailable(f"no answer from {self._name}")
        return getattr(pool.services[self._name].interfaces()[self._interface], name)

    def _who(self):
        """Daemons call as the pool, and so does the test unless it is `calling_as` someone."""
        if self._caller == "test":
            with contextlib.suppress(RuntimeError):
                return current_caller()
        return THE_POOL

    def __getattr__(self, name):
        async def ask(request):
            await asyncio.sleep(0)
            with _refusals(), calling_as(self._who()):
                return _copy(
                    await self._method(name)(request if hasattr(request, "__aiter__") else _copy(request))
                )

        async def stream(request):
            await asyncio.sleep(0)
            who, pages = self._who(), None
            while True:
                # Left before each page is handed over, since its reader shares this context.
                with _refusals(), calling_as(who):
                    pages = pages or self._method(name)(_copy(request))
                    if (page := await anext(pages, None)) is None:
                        return
                yield _copy(page)

        return ask if inspect.iscoroutinefunction(getattr(self._interface, name)) else stream


@contextlib.contextmanager
def _refusals():
    try:
        yield
    except Unavailable:
        raise
    except CondorletError as error:
        raise Refused(str(error)) from error


class _Network:
    def __init__(self, pool, caller):
        self._pool, self._caller = pool, caller

    def connect(self, interface, address):
        return _Proxy(self._pool, self._caller, interface, address)


class LocalPool:
    """`async with LocalPool(tmp_path, config, nodes=2) as pool`. Jobs are submitted from `pool.work`."""

    def __init__(self, root, config="", nodes=1):
        self.root = Path(root)
        self.work = self.root / "work"
        self.work.mkdir(parents=True, exist_ok=True)
        self.config = from_text(BASE + textwrap.dedent(config))
        self.clock = Clock()
        self.nodes = [f"node{n + 1}" for n in range(nodes)]
        self.services, self.contexts = {}, {}
        self.cut_off = set()
        """Daemons that can neither call nor be called."""
        self._incarnations = itertools.count(1)
        self.schedd = self.connect(services.Schedd, "schedd")
        self.collector = self.connect(services.Collector, "collector")
        self.negotiator = self.connect(services.Negotiator, "negotiator")

    async def __aenter__(self):
        for name in [*CENTRAL, *self.nodes]:
            await self.start(name)

        async def advertised():
            return len({slot.string("Machine") for slot in await self.slots()}) == len(self.nodes)

        await self.until(advertised)
        return self

    async def __aexit__(self, *_):
        self.cut_off.clear()
        for name in [*self.nodes, *reversed(CENTRAL)]:
            if name in self.services:
                await self.stop(name)

    def connect(self, interface, name):
        return _Proxy(self, "test", interface, name)

    async def start(self, name):
        folder = self.root / "daemons" / name
        folder.mkdir(parents=True, exist_ok=True)
        addresses = {daemon: f"{daemon}:1" for daemon in CENTRAL}
        network = _Network(self, name)
        context = Context(name, f"{name}:1", next(self._incarnations), folder, self.clock, network, addresses)
        if name in CENTRAL:
            service = CENTRAL[name](context, self.config.scoped(name.upper()))
        else:
            config = self.config.scoped("STARTD", name).with_values({"FULL_HOSTNAME": name, "HOSTNAME": name})
            service = StartdService(context, config, ProcessLauncher(folder))
        await service.start()
        self.services[name], self.contexts[name] = service, context

    async def stop(self, name):
        await self.services[name].stop()
        del self.services[name]

    def write(self, name, text):
        path = self.work / name
        path.parent.mkdir(parents=True, exist_ok=True)
        text = textwrap.dedent(text).lstrip("\n").replace("@WORK@", str(self.work))
        path.write_text(text)
        if text.startswith("#!"):
            path.chmod(0o755)
        return path

    def read(self, name):
        path = self.work / name
        return path.read_text().splitlines() if path.exists() else []

    async def submit(self, source, owner="ann"):
        """Submit a Path or a description of one cluster. Returns the cluster's id."""
        description = read_submit(
            source if isinstance(source, Path) else textwrap.dedent(source),
            self.config.scoped("SUBMIT"),
            cwd=self.work,
            environ=os.environ,
            owner=owner,
            now=self.clock.now(),
            name="job.sub",
        )
        id = (await self.schedd.new_cluster(Empty())).cluster

        async def parts():
            for cluster in description.clusters(lambda: id):
                jobs = [Ad(json=encode(job)) for job in cluster.jobs]
                origins = [Origin(**origin._asdict()) for origin in cluster.origins]
                yield SubmitPart(cluster=id, shared=Ad(json=encode(cluster.ad)), origins=origins, jobs=jobs)
            yield SubmitPart(cluster=id, last=True)

        await self.schedd.submit(parts())
        return id

    async def queue(self, constraint=""):
        return await self._jobs(self.schedd.queue(JobQuery(query=Query(constraint=constraint))))

    async def history(self, constraint=""):
        """In the order in which the jobs left."""
        return await self._jobs(
            self.schedd.history(JobQuery(query=Query(constraint=constraint), forwards=True))
        )

    async def slots(self, constraint=""):
        pages = self.collector.find(FindRequest(type="Machine", query=Query(constraint=constraint)))
        return [decode(ad.json) async for page in pages for ad in page.ads]

    async def story(self, cluster, proc=0):
        return await self.schedd.story(JobId(cluster=cluster, proc=proc))

    async def act(self, action, cluster):
        """`action` is "HOLD", "RELEASE", "REMOVE", ... Returns the outcome for each job."""
        request = ActRequest(action=action, selection=Selection(clusters=[cluster]))
        return [result.outcome async for page in self.schedd.act(request) for result in page.results]

    async def edit(self, cluster, **expressions):
        values = ClassAd({name: parse(text) for name, text in expressions.items()})
        request = EditRequest(selection=Selection(clusters=[cluster]), values=Ad(json=encode(values)))
        return (await self.schedd.edit(request)).jobs

    async def reach(self, constraint, jobs=1):
        """Wait until that many queued jobs satisfy the constraint, and return them."""
        return await self._enough(self.queue, constraint, jobs)

    async def finish(self, cluster, jobs=1):
        """Wait until that many of the cluster's jobs are in the history, and return them."""
        return await self._enough(self.history, f"ClusterId == {cluster}", jobs)

    async def until(self, holds, seconds=60):
        """Wait until `holds()`, which may be async, gives something true, and return that."""
        loop = asyncio.get_running_loop()
        deadline = loop.time() + seconds
        while True:
            value = holds()
            if value := await value if inspect.isawaitable(value) else value:
                return value
            if loop.time() > deadline:
                names = ("ClusterId", "ProcId", "JobStatus", "NumJobStarts", "HoldReason")
                jobs = [[job.evaluate(name) for name in names] for job in await self.queue()]
                raise TimeoutError(f"still waiting; the queue has {jobs[:10]}")
            await asyncio.sleep(0.01)

    async def _enough(self, find, constraint, jobs):
        async def found():
            ads = await find(constraint)
            return ads if len(ads) >= jobs else None

        return await self.until(found)

    @staticmethod
    async def _jobs(pages):
        clusters, jobs = {}, []
        async for page in pages:
            clusters |= {id: decode(ad.json) for id, ad in page.clusters.items()}
            jobs += [decode(job.ad.json, clusters[job.cluster]) for job in page.jobs]
        return jobs
