"""A startd with a small fake schedd and collector, on real processes or on fake ones."""

import asyncio
import inspect
import itertools
import signal
import textwrap
from pathlib import Path

from condorlet.classad import ClassAd, decode, encode, parse
from condorlet.lang.config import from_text
from condorlet.pool.simulation.loop import Scheduler
from condorlet.proto import claims_pb2 as pb
from condorlet.proto.collector_pb2 import UpdateReply
from condorlet.proto.common_pb2 import Ad, Cause, Empty, JobId
from condorlet.runtime.clock import Clock
from condorlet.runtime.daemon.context import Context
from condorlet.runtime.rpc.errors import Unavailable
from condorlet.startd.launch import steps
from condorlet.startd.launch.launcher import LaunchPlan
from condorlet.startd.launch.processes import ProcessLauncher
from condorlet.startd.machine.detect import Machine
from condorlet.startd.service import StartdService

MACHINE = Machine(cpus=2, memory_mib=2048, disk_kib=1_000_000, swap_kib=4000, home="/home/ann")
EPOCH = 1_800_000_000.0
CLUSTER = {"RequestCpus": 1, "RequestMemory": 128, "RequestDisk": 1024, "JobUniverse": 5, "Owner": "ann"}


def node_config(text=""):
    """The text keeps its own line numbers."""
    defaults = {"NUM_CPUS": "4", "MEMORY": "4096", "UID_DOMAIN": "test", "FILESYSTEM_DOMAIN": "test"}
    config = from_text(textwrap.dedent(text), "pool.conf").scoped("STARTD", "node1")
    return config.with_values({knob: value for knob, value in defaults.items() if not config.place(knob)})


def run_on_virtual_time(coroutine):
    """Run it as a process of the simulator, where liveness time is exact however busy the host is."""
    scheduler = Scheduler()
    process = scheduler.spawn("test", [])
    task = process.create_task(coroutine)
    try:
        scheduler.run(until=task.done)
    finally:
        process.kill()
        scheduler.run(0)
    return task.result()


def on_node(config="", *, real=False):
    """Make a test of an async function that takes a started Rig, and then any parameters."""

    def decorate(function):
        async def run(folder, parameters):
            async with Rig(config, folder if real else None) as rig:
                await function(rig, **parameters)

        def test(tmp_path, **parameters):
            (asyncio.run if real else run_on_virtual_time)(run(tmp_path, parameters))

        first, *rest = inspect.signature(function).parameters.values()
        test.__signature__ = inspect.Signature([first.replace(name="tmp_path"), *rest])
        return test

    return decorate


async def until(holds, seconds=30):
    async with asyncio.timeout(seconds):
        while not (value := holds()):
            await asyncio.sleep(0.001)
    return value


class FakeRuntime:
    """A runtime whose process does only what the test says."""

    def __init__(self):
        self.signals = []
        self.runs = 0
        self.is_suspended = False
        self._ended = None

    async def run(self, launch):
        self.command, self.listener = launch.command, launch.listener
        self.runs += 1
        self._ended = asyncio.get_running_loop().create_future()
        self.listener.started()
        return await self._ended

    @property
    def is_running(self):
        return self._ended is not None and not self._ended.done()

    def exit(self, **how):
        if self.is_running:
            self._ended.set_result(pb.Exit(**(how or {"code": 0})))

    def signal(self, number, *, to_all=False):
        if to_all:
            self.is_suspended = number == signal.SIGSTOP
        else:
            self.signals.append(number)

    def kill(self):
        self.exit(signal=9)

    def policy_reviewed(self):
        pass


class FakeLauncher:
    def __init__(self):
        self.jobs = {}

    def machine(self):
        return MACHINE

    async def start(self):
        pass

    async def stop(self):
        pass

    def trouble(self):
        return ""

    def set_deadline(self, deadline):
        pass

    def plan(self, attempt, job):
        self.jobs[attempt] = runtime = FakeRuntime()
        return LaunchPlan(Path(f"/scratch/dir_{attempt}"), steps.standard(None), runtime)


class Run:
    """One attempt, as the schedd hears of it."""

    def __init__(self, rig, number, claim):
        self._rig, self.number, self.claim = rig, number, claim
        self.reports = []

    @property
    def kinds(self):
        return [report.WhichOneof("what") for report in self.reports]

    @property
    def process(self):
        return self._rig.launcher.jobs[self.number]

    async def hears(self, kind):
        await until(lambda: {kind, "ended", "refused"} & set(self.kinds))
        assert kind in self.kinds, self.reports[-1]
        return getattr(self.reports[self.kinds.index(kind)], kind)

    async def ended(self):
        return await self.hears("ended")


class Rig:
    """Given a folder it runs real processes on real time; without, fake ones on a clock that stands."""

    def __init__(self, config="", folder=None):
        self.folder = folder
        self.launcher = ProcessLauncher(folder) if folder else FakeLauncher()
        self.clock = Clock() if folder else Clock(lambda: EPOCH)
        self.ads = {}
        self.runs = {}
        self.requests = []
        self.reachable = True
        self.loses_replies = 0
        self.hangs = 0
        self.on_report = lambda run, report: None
        self._orders = pb.SyncReply()
        self._numbers = itertools.count(1)
        self._cluster = ClassAd(CLUSTER | {"Requirements": parse("TARGET.Memory >= RequestMemory")})
        self._cluster.update({"Iwd": str(folder or "/"), "Cmd": "/bin/true", "User": "ann@test"})
        addresses = dict.fromkeys(("collector", "negotiator", "schedd"), "central:1")
        self.context = Context("node1", "node1:1", 1, folder or Path("/nowhere"), self.clock, self, addresses)
        self.startd = StartdService(self.context, node_config(config), self.launcher)

    async def __aenter__(self):
        await self.startd.start()
        await until(lambda: self.ads and self.requests)
        return self

    async def __aexit__(self, *_):
        self.reachable = True
        if self.ads:
            await self.order(release=[run.claim for run in self.runs.values()])
            await self.startd.stop()
        assert not self.ads

    def connect(self, interface, address):
        return self

    async def update(self, request):
        if not request.base:
            self.ads.clear()
        self.ads |= {key: decode(ad.json) for key, ad in request.ads.items()}
        for key in request.removed:
            del self.ads[key]
        return UpdateReply()

    async def sync(self, request):
        await asyncio.sleep(0)
        if not self.reachable:
            raise Unavailable("no answer from the schedd")
        if self.hangs:
            self.hangs -= 1
            await asyncio.Future()
        self.requests.append(request)
        for report in request.reports:
            run = self.runs[report.attempt]
            assert report.index <= len(run.reports) + 1
            if report.index > len(run.reports):
                run.reports.append(report)
                self.on_report(run, report)
        if self.loses_replies:
            self.loses_replies -= 1
            raise Unavailable("the reply was lost")
        reply, self._orders = self._orders, pb.SyncReply()
        if reply.start and 1 not in request.known_clusters:
            reply.clusters[1].json = encode(self._cluster)
        return reply

    async def order(self, **orders):
        """Returns once the orders are carried out, and whatever followed at once has been reported."""
        self._orders.MergeFrom(pb.SyncReply(**orders))
        for _ in range(3):
            seen = len(self.requests)
            await self.startd.wake(Empty())
            await until(lambda seen=seen: len(self.requests) > seen and not self.loses_replies)

    def place(self, slot="slot1", *, reuse=None, preempts=(), submitter="ann@test", **attributes):
        """Queue an order to start a job, for the next reply."""
        number = next(self._numbers)
        run = self.runs[number] = Run(self, number, reuse.claim if reuse else f"claim{number}")
        ad = Ad(json=encode(ClassAd({"ClusterId": 1, "ProcId": number} | attributes)))
        run.order = pb.Start(attempt=number, job=JobId(cluster=1, proc=number), ad=ad, claim=run.claim)
        run.order.lease = attributes.get("JobLeaseDuration", 2400)
        if reuse is None:
            cause = Cause(daemon="negotiator", rule="RANK")
            victims = [victim.claim for victim in preempts]
            terms = pb.NewClaim(slot=f"{slot}@node1", submitter=submitter, preempts=victims, cause=cause)
            run.order.new_claim.CopyFrom(terms)
        self._orders.start.append(run.order)
        return run

    async def start(self, slot="slot1", **options):
        run = self.place(slot, **options)
        await self.order()
        return run

    async def script(self, text, interpreter="/bin/sh", **options):
        """Run a script in the rig's folder."""
        path = self.folder / f"script{len(self.runs)}"
        path.write_text(f"#!{interpreter}\n{textwrap.dedent(text)}\n")
        path.chmod(0o755)
        return await self.start(Cmd=str(path), **options)

    async def advance(self, seconds):
        """Each timer fires at its own moment."""
        end = self.clock.now() + seconds
        while (due := self.clock.next_timer()) <= end:
            self.clock.advance(due - self.clock.now())
            await asyncio.sleep(0)
        self.clock.advance(end - self.clock.now())
        await self.order()

    async def shows(self, slot, constraint="true"):
        """Wait until the collector has the slot and its ad satisfies the constraint."""

        def found():
            ad = self.ads.get(f"{slot}@node1")
            return ad if ad and parse(constraint).evaluate(ad, None, self.clock.now()) is True else None

        return await until(found)
