"""Runs a simulated pool under seeded faults, with checks after each step. See docs/testing/simulation.md."""

import asyncio
import contextlib
import tempfile
import zlib
from collections import Counter
from pathlib import Path
from random import Random
from unittest import mock

from condorlet.classad import ClassAd, encode
from condorlet.negotiator.accounting.store import AccountStore
from condorlet.pool.control import operations
from condorlet.proto import services
from condorlet.proto.common_pb2 import Ad, Empty, JobId
from condorlet.proto.schedd_pb2 import ActRequest, EditRequest, Selection
from condorlet.proto.startd_pb2 import DrainRequest, VacateRequest
from condorlet.runtime.rpc.errors import Unavailable
from condorlet.schedd.state.store import Store
from condorlet.schedd.userlog import writer
from condorlet.startd.scripted.runtime import ScriptedRuntime
from support.chaos import workload
from support.chaos.checks import Broken, Checks
from support.simulated import Simulated
from support.validation import validating

_DOWNTIMES = (0.001, 0.05, 0.05, 1, 6, 27)
_DRAIN_ROUNDS = 40
_LONGEST_TRACE = 40_000


class _Endless(BaseException):
    """No daemon catches it, so it ends the run from wherever it is raised."""


class Chaos:
    """One seed's run. `trace` has every step, fault and message; `met` counts faults and job events."""

    def __init__(self, seed, small=False):
        """A `small` run has 4 steps and not 20, fewer nodes and jobs, and faults twice as often."""
        self.seed, self.small = seed, small
        self.trace, self.met = [], Counter()
        self.chance = Random(f"steps {seed}")
        self.site = workload.site(self.chance, small)
        self.message_faults = self.crash_rate = 0.0
        """The chance of a fault for each message, and of a crash at each commit point."""
        self._dice = Random(f"faults {seed}")
        self._partitions = {}
        """When each one-way link comes back."""
        self._jobs = []

    def run(self):
        """Raises Broken, saying how to see it again."""
        with (
            tempfile.TemporaryDirectory(prefix="chaos-") as folder,
            contextlib.closing(Simulated(self.site.config, self.site.nodes, self.seed)) as self.pool,
            self._hooks(),
            validating() as inconsistencies,
        ):
            self.user_log = Path(folder, "jobs.log")
            self.checks = Checks(self.pool, self.site, self.user_log)
            try:
                self.play()
                self.heal_and_drain()
                if inconsistencies:
                    raise Broken(f"the schedd is inconsistent: {inconsistencies[0]}")
            except (Exception, _Endless) as error:
                what = error if isinstance(error, Broken) else repr(error)
                replay = f"python benchmarks/chaos.py {self.seed} --trace{' --small' * self.small}"
                raise Broken(f"seed {self.seed}: {what}\n  Replay it with: {replay}") from error
            self.met.update(self.checks.happenings())
            ads = "".join(encode(ad) for ad in self.pool.history()).replace(folder, "")
            self.note(f"history {zlib.crc32(ads.encode()):x}")
            self.note(f"user log {zlib.crc32(self.user_log.read_bytes()) if self.user_log.exists() else 0:x}")
        return self

    def note(self, text):
        self.trace.append(f"{self.pool.simulation.scheduler.time:12.6f} {text}")

    def play(self):
        chance = self.chance
        moves = {self.submit: 5, self.act: 5, self.edit: 1, self.vacate_node: 1, self.crash: 2, self.jump: 2}
        moves |= {self.partition: 2, self.cut_off: 1, self.replace_node: 0.3, self.wait: 2}
        steps, harshness = (4, 2) if self.small else (20, 1)
        if self.small:
            moves |= {self.submit: 1.5, self.wait: 1}
        self.message_faults = chance.choice((0, 0.02, 0.05, 0.15)) * harshness
        self.crash_rate = chance.choice((0, 0.002, 0.01, 0.03)) * harshness
        for move in [self.submit, *chance.choices(list(moves), list(moves.values()), k=steps - 1)]:
            with contextlib.suppress(Unavailable):
                move()
            self.pool.pause(chance.choice((0, 0.001, 0.003, 0.01, 0.1, 1)))
            self.checks.check()

    def heal_and_drain(self):
        pool = self.pool
        self.note("heal")
        self.message_faults = self.crash_rate = 0
        self._partitions.clear()
        for host in pool.hosts.values():
            if host.process is None:
                host.crash(downtime=0)
        self._until_answered(self._heal_nodes)
        for _ in range(_DRAIN_ROUNDS):
            self._until_answered(lambda: self._act("RELEASE", Selection()))
            self._until_answered(lambda: pool.advance(4000))
            self.checks.check()
            if self.checks.is_drained():
                break
            pool.pause(3)
        # Heartbeats bring a restarted collector up to date, and free the slots of forgotten claims.
        pool.pause(3.5)
        self._until_answered(lambda: pool.advance(0))
        self.checks.check_drained()

    def _heal_nodes(self):
        for node in self._nodes():
            if node in self.pool.conditions().cut_off:
                operations.heal(self.pool, node)

    def _until_answered(self, call):
        """A message lost before the healing can still hold a daemon up until its deadline."""
        with contextlib.suppress(Unavailable):
            return call()
        return call()

    # The steps

    def submit(self):
        chance = self.chance
        lines, outcomes = workload.description(chance, self.site), workload.outcomes(chance, self.small)
        count = chance.choice((1, 1, 2) if self.small else (1, 1, 2, 4))
        self.queue(lines, outcomes, count, chance.choice(workload.OWNERS))

    def queue(self, lines, outcomes, count, owner):
        self.note(f"{owner} submits {count} of {lines!r} with {outcomes}")
        description = self.pool.describe(f"{lines}\nlog = {self.user_log}", count, owner)
        ((cluster, _),), _ = self.pool.client.submit(description, outcomes)
        self.note(f"cluster {cluster} is acknowledged")
        self._jobs += [(cluster, proc) for proc in range(count)]
        self.checks.acknowledged.update(self._jobs)

    def act(self):
        action = self.chance.choice(("HOLD", "HOLD", "RELEASE", "RELEASE", "REMOVE", "VACATE", "VACATE_FAST"))
        selection = self._some_jobs(action)
        if action == "REMOVE":
            self.checks.removed_clusters.update(selection.clusters)
        self._act(action, selection)

    def _act(self, action, selection):
        request, client = ActRequest(action=action, selection=selection), self.pool.client
        list(client.stream(lambda: client.schedd.act(request)))

    def edit(self):
        values = workload.edit(self.chance)
        selection = self._some_jobs(f"edit {values} in")
        self.pool.client.schedd.edit(
            EditRequest(selection=selection, values=Ad(json=encode(ClassAd(values))))
        )

    def _some_jobs(self, purpose):
        cluster, proc = self.chance.choice(self._jobs[-8:] or [(1, 0)])
        whole = self.chance.random() < 0.5
        self.note(f"{purpose} {cluster}" if whole else f"{purpose} {cluster}.{proc}")
        return Selection(clusters=[cluster]) if whole else Selection(jobs=[JobId(cluster=cluster, proc=proc)])

    def vacate_node(self):
        node, how = self.chance.choice(self._nodes()), self.chance.choice(("vacate", "drain", "cancel_drain"))
        self.note(f"{how} {node}")
        requests = {
            "vacate": VacateRequest(fast=self.chance.random() < 0.5),
            "drain": DrainRequest(resume_on_completion=True),
            "cancel_drain": Empty(),
        }
        getattr(self.pool.client.connect(services.BlockingStartd, node), how)(requests[how])

    def crash(self):
        self._crash(self.chance.choice(["schedd", *self.pool.hosts]), "at rest")

    def jump(self):
        seconds = self.chance.choice((1, 10, 30, 100, 4000))
        self.note(f"advance {seconds}")
        with self._messages_spared():
            self.pool.advance(seconds)

    def wait(self):
        self.pool.pause(self.chance.choice((2, 5, 28)))

    def partition(self):
        ends = self.chance.choice(["schedd", "schedd", "collector", "negotiator"]), self._nodes()
        one, other = self.chance.sample([ends[0], self.chance.choice([*ends[1] * 2, "negotiator"])], 2)
        seconds = self.chance.choice((1, 18, 50))
        for link in [(one, other), (other, one)][: self.chance.choice((1, 2))]:
            self.note("no messages from {} to {} for {} s".format(*link, seconds))
            self._partitions[link] = self.pool.simulation.scheduler.time + seconds

    def cut_off(self):
        node = self.chance.choice(self._nodes())
        change = operations.heal if node in self.pool.conditions().cut_off else operations.cut_off
        self.note(f"{change.__name__} {node}")
        with self._messages_spared():
            change(self.pool, node)

    def replace_node(self):
        node = self.chance.choice(self._nodes())
        self.note(f"replace {node}")
        # Telling the pool that a node is gone is its owner's duty, so it must get through.
        with self._messages_spared(), mock.patch.object(self, "crash_rate", 0):
            self.pool.add_node()
            self.pool.lose_node(node)

    def _nodes(self):
        return [name for name in self.pool.hosts if name.startswith("node")]

    @contextlib.contextmanager
    def _messages_spared(self):
        """Steering waits for every daemon to come to rest, which none does while messages go missing."""
        with mock.patch.object(self, "message_faults", 0), mock.patch.object(self, "_partitions", {}):
            yield

    # The faults

    def _delays(self, message):
        source, target, method, is_reply, parts = message
        if len(self.trace) > _LONGEST_TRACE:
            self.pool.simulation.network.delays = lambda _: ()  # a second error would come as the pool closes
            raise _Endless("the pool never comes to rest")
        dice, fault = self._dice, ""
        if self._partitions.get((source, target), 0) > self.pool.simulation.scheduler.time:
            fault = "partitioned"
        elif dice.random() < self.message_faults:
            fault = dice.choice(("dropped", "reset", "reset", "delayed", "delayed", "repeated", "repeated"))
        kind = "reply" if is_reply else "request"
        self.note(
            f"  {source} > {target}: {method} {kind}, {sum(len(data) for _, data in parts)} bytes {fault}"
        )
        if fault:
            self.met[f"{kind} {fault}"] += 1
        if source != "client" and dice.random() < self.crash_rate / 4:
            self._crash(source, "as it sends")
        if fault == "reset" or (fault == "partitioned" and dice.random() < 0.7):
            raise ConnectionResetError
        if fault in ("dropped", "partitioned"):
            return []
        usual, late = dice.uniform(0.0002, 0.001), dice.choice((0.002, 0.01, 0.2, 4, 25)) * dice.random()
        return {"": [usual], "delayed": [late], "repeated": [usual, late]}[fault]

    def _crash(self, daemon, when):
        downtime = self._dice.choice(_DOWNTIMES)
        self.note(f"{daemon} crashes {when}, for {downtime} s")
        self.met[f"{daemon.rstrip('0123456789')} crashes {when}"] += 1
        self.pool.hosts[daemon].crash(downtime)

    def strikes(self):
        """Whether to crash at this commit point."""
        return self._dice.random() < self.crash_rate

    def _commit_point(self, daemon, when, last_act=lambda: None):
        if self.strikes():
            last_act()
            self._crash(daemon, when)
            raise asyncio.CancelledError  # nothing catches it, so not another line of the daemon runs

    @contextlib.contextmanager
    def _hooks(self):
        commit, save, append, run = Store.commit, AccountStore.save, writer._append, ScriptedRuntime.run

        def committing(daemon, real):
            def method(*arguments, **named):
                self._commit_point(daemon, "before a commit")
                real(*arguments, **named)
                self._commit_point(daemon, "after a commit")

            return method

        def appending(path, text):
            part = text[: self._dice.randrange(len(text) + 1)]
            self._commit_point("schedd", "in the user log", lambda: append(path, part))
            append(path, text)
            self._commit_point("schedd", "after the user log")

        async def running(runtime, launch):
            job, machine = launch.job, launch.slot.ad
            self.note(f"job {job['ClusterId']}.{job['ProcId']} runs in {machine['Name']}")
            self.checks.began(runtime, runtime.context, launch.attempt, job, machine)
            exit = None
            try:
                exit = await run(runtime, launch)
                return exit
            finally:
                self.checks.ended(runtime, exit)

        with (
            mock.patch.object(self.pool.simulation.network, "delays", self._delays),
            mock.patch.object(Store, "commit", committing("schedd", commit)),
            mock.patch.object(AccountStore, "save", committing("negotiator", save)),
            mock.patch.object(writer, "_append", appending),
            mock.patch.object(ScriptedRuntime, "run", running),
        ):
            yield
