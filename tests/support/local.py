"""All the services in one process, on the simulator's network, with real time, files and job processes."""

import asyncio
import inspect
import itertools
import os
import textwrap
from pathlib import Path
from random import Random

from condorlet.classad import ClassAd, decode, parse
from condorlet.client.requests import act_request, edit_request, submit_parts
from condorlet.lang.config import from_text
from condorlet.lang.submit import read_submit
from condorlet.pool.daemons.assembly import start_service
from condorlet.pool.simulation.network import Listener, Peers, SimulatedNetwork
from condorlet.proto import services
from condorlet.proto.collector_pb2 import FindRequest
from condorlet.proto.common_pb2 import Empty, JobId, Query
from condorlet.proto.schedd_pb2 import JobQuery, Selection
from condorlet.runtime.clock import Clock
from condorlet.runtime.daemon.context import Context
from condorlet.runtime.roles import config_for
from condorlet.runtime.rpc.callers import THE_POOL, call_always_as, current_caller
from condorlet.startd.launch.processes import ProcessLauncher

BASE = """
NUM_CPUS = 4
MEMORY = 16384
JOB_DEFAULT_REQUESTDISK = 1024
UID_DOMAIN = test
FILESYSTEM_DOMAIN = test
"""
CENTRAL = ("collector", "negotiator", "schedd")


class _Process:
    """What the simulator's network needs of a process, played by the running event loop."""

    alive = True

    def __init__(self, name):
        self.name = name

    def time(self):
        return asyncio.get_running_loop().time()

    def create_future(self):
        return asyncio.get_running_loop().create_future()

    def call_later(self, *arguments):
        return asyncio.get_running_loop().call_later(*arguments)

    def create_task(self, coroutine):
        """A call is the pool's own, unless the test is `calling_as` someone."""
        try:
            caller = current_caller()
        except RuntimeError:
            caller = THE_POOL
        call_always_as(caller)
        return asyncio.create_task(coroutine)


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
        self._network = SimulatedNetwork(None, Random(0))
        self._network.delays = self._delays
        self._peers = Peers(self._network, _Process("test"))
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
        return self._peers.connect(interface, f"{name}:1")

    def listen(self, name, service):
        self.services[name] = service
        self._network.listeners[name] = Listener(_Process(name), service.interfaces())

    def _delays(self, message):
        if {message.source, message.target} & self.cut_off:
            raise ConnectionResetError
        return (0,)

    async def start(self, name):
        folder = self.root / "daemons" / name
        folder.mkdir(parents=True, exist_ok=True)
        addresses = {daemon: f"{daemon}:1" for daemon in CENTRAL}
        network = Peers(self._network, _Process(name))
        context = Context(name, f"{name}:1", next(self._incarnations), folder, self.clock, network, addresses)
        service = await start_service(context, config_for(name, self.config), self.launcher)
        self.contexts[name] = context
        self.listen(name, service)

    def launcher(self, context):
        return ProcessLauncher(context.folder)

    async def stop(self, name):
        await self.services[name].stop()
        self._network.disconnect(name)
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
            for part in submit_parts(description.clusters(lambda: id)):
                yield part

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
        request = act_request(action, Selection(clusters=[cluster]))
        return [result.outcome async for page in self.schedd.act(request) for result in page.results]

    async def edit(self, cluster, **expressions):
        values = ClassAd({name: parse(text) for name, text in expressions.items()})
        request = edit_request(values, Selection(clusters=[cluster]))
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
