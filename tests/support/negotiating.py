"""A model of the collector, schedd and startds, just real enough to run the pure planner against."""

import itertools
import textwrap
from collections import Counter
from dataclasses import dataclass

from condorlet.classad import ClassAd, encode, parse
from condorlet.lang.config import from_text
from condorlet.negotiator.accounting.shares import UserPrio
from condorlet.negotiator.analysis.analyzer import JobAnalyzer
from condorlet.negotiator.analysis.report import analyze, autocluster_of
from condorlet.negotiator.matching.inventory import Inventory
from condorlet.negotiator.matching.matcher import Matcher
from condorlet.negotiator.matching.planner import planning
from condorlet.negotiator.settings import NegotiatorSettings
from condorlet.negotiator.snapshot import Snapshot
from condorlet.proto.collector_pb2 import ChangesPage
from condorlet.proto.schedd_pb2 import Claim, DemandPage

START = 1_700_000_000
FITS = "TARGET.Cpus >= RequestCpus && TARGET.Memory >= RequestMemory"


def ad_of(**attributes):
    """A str is ClassAd text."""
    return ClassAd({name: parse(v) if isinstance(v, str) else v for name, v in attributes.items()})


def settings_of(config=""):
    return NegotiatorSettings(from_text("UID_DOMAIN = test\n" + textwrap.dedent(config)).scoped("NEGOTIATOR"))


@dataclass(eq=False)
class Jobs:
    id: int
    user: str
    ad: ClassAd
    idle: int


@dataclass(eq=False)
class Held:
    claim: Claim
    jobs: Jobs
    shown: bool = False
    rank: float = 0.0
    began: float = 0.0


class ModelPool:
    """`negotiate` makes claims, `grant` has the startds carry them out, and `settle` repeats the two."""

    def __init__(self, config=""):
        self.settings = settings_of(config)
        self.matcher = Matcher(self.settings)
        self.snapshot = Snapshot()
        self._inventories = {}
        self.now = START
        self.slots = {}
        self.jobs = []
        self.held = {}
        self.userprio = {}
        self.avoid = []
        self.retired = set()
        self.evictions = []
        self._lingering = []
        self._advertised = {}
        self._ids = itertools.count(1)

    def slot(self, node, cpus=1, memory=1024, *, partitionable=False, resources=None, **attributes):
        number = 1 + sum(name.endswith(f"@{node}") for name in self.slots)
        name, size = f"slot{number}@{node}", {"Cpus": cpus, "Memory": memory, **(resources or {})}
        ad = ad_of(Requirements="START", Start=True, Rank=0, SlotWeight="Cpus", SlotID=number, **size)
        ad.update({"Name": name, "Machine": node, "State": "Unclaimed", "MachineResources": " ".join(size)})
        ad.update({"PartitionableSlot": partitionable, "TotalMemory": memory, "CurrentRank": 0.0})
        ad.update(ad_of(**attributes))
        self.slots[name] = ad
        return name

    def node(self, node, cpus, memory=16384, **attributes):
        return self.slot(node, cpus, memory, partitionable=True, **attributes)

    def static(self, count, node="node1", **attributes):
        return [self.slot(node, **attributes) for _ in range(count)]

    def submit(self, user="ann", count=1, **attributes):
        ad = ad_of(**{"Requirements": FITS, "RequestCpus": 1, "RequestMemory": 128, **attributes})
        ad["Owner"] = user
        self.jobs.append(Jobs(len(self.jobs) + 1, user, ad, count))
        return self.jobs[-1]

    def priority(self, user, priority, **bounds):
        self.userprio[f"{user}@test"] = UserPrio(priority, **bounds)

    def running(self):
        return dict(Counter(held.jobs.user for held in self.held.values() if held.shown))

    def where(self, jobs):
        return sorted(held.claim.slot for held in self.held.values() if held.jobs is jobs)

    def plan(self, *more):
        steps = self.planning(*more)
        try:
            while True:
                next(steps)
        except StopIteration as end:
            return end.value

    def planning(self, *more):
        self.snapshot.apply_changes([self._changes()])
        self.snapshot.apply_demand([self._demand()])
        self.matcher.prepare(self.snapshot, self.now, more)
        inventory = self._inventories.setdefault(self.matcher, Inventory(self.snapshot, self.matcher))
        return planning(
            self.snapshot, self.matcher, lambda name: self.userprio.get(name, UserPrio(500.0)), inventory
        )

    def plan_from_scratch(self):
        """A plan that uses nothing of the last one's inventory, and leaves that as it is."""
        kept, self._inventories = self._inventories, {}
        result, self._inventories = self.plan(), kept
        return result

    def negotiate(self):
        result = self.plan()
        for match in result.matches:
            jobs = self.jobs[match.job.id - 1]
            jobs.idle -= 1
            claim = Claim(
                id=f"c{next(self._ids)}",
                node=match.slot.node,
                slot=match.slot.name,
                submitter=match.job.submitter,
                resources=dict(match.fit.size),
                weight=match.fit.weight,
                limits=dict(match.fit.limits),
                preempts=match.victims,
                cause=match.cause,
                regrouped=match.regrouped,
            )
            self.held[claim.id] = Held(claim, jobs)
        self.retired.update(result.retire)
        self.snapshot.reservations.record(
            [self.held[id].claim for id in result.retire], result.state.reserved
        )
        return result

    def grant(self):
        self._lingering.clear()
        for held in [held for held in self.held.values() if not held.shown]:
            for victim in [self.held.pop(id) for id in held.claim.preempts if id in self.held]:
                victim.jobs.idle += 1
                self.evictions.append((victim, held))
            held.shown, held.began = True, self.now
            own = ClassAd(dict(held.claim.resources), self.slots[held.claim.slot])
            held.rank = own.number("Rank", target=held.jobs.ad, now=self.now)

    def settle(self, most=30):
        for _ in range(most):
            self.grant()
            if not self.negotiate().matches:
                return self.running()
        raise AssertionError("the pool does not come to rest")

    def finish(self, held, *, linger=False):
        """A job ends and its claim with it. If it lingers, the slot's ad shows it until the next `grant`."""
        del self.held[held.claim.id]
        if linger:
            self._lingering.append(held)

    def analyze(self, jobs, *, origins=(), reverse=False, machine="", status=1):
        self.plan()
        job = autocluster_of(ClassAd({"JobStatus": status}, jobs.ad), self.matcher)
        return analyze(JobAnalyzer(self.plan(job).state, job, machine), origins, reverse=reverse)

    def _slot_ads(self):
        ads = {name: ad.copy() for name, ad in self.slots.items()}
        for held in [*(held for held in self.held.values() if held.shown), *self._lingering]:
            claim, ad = held.claim, ads[held.claim.slot]
            if ad.boolean("PartitionableSlot"):
                parent, ad = ad, self.slots[claim.slot].copy()
                for name, amount in claim.resources.items():
                    parent[name], ad[name] = int(parent.number(name) - amount), int(amount)
                name = claim.slot.replace("@", f"_{claim.id}@")
                ad.update({"Name": name, "PartitionableSlot": False, "DynamicSlot": True})
                ads[name] = ad
            ad.update({"State": "Claimed", "PublicClaimId": claim.id, "RemoteOwner": claim.submitter})
            ad.update({"CurrentRank": held.rank, "JobStart": int(held.began)})
        return ads

    def _changes(self):
        current = {name: encode(ad) for name, ad in self._slot_ads().items()}
        page = ChangesPage()
        for name in current | self._advertised:
            if current.get(name) != self._advertised.get(name):
                change = page.changes.add(node=name.partition("@")[2], key=name)
                if name in current:
                    change.ad.json = current[name]
        self._advertised = current
        return page

    def _demand(self):
        page = DemandPage(epoch="1", claims=[held.claim for held in self.held.values()], avoid=self.avoid)
        for jobs in self.jobs:
            if jobs.idle:
                row = page.autoclusters.add(id=jobs.id, submitter=f"{jobs.user}@test", idle=jobs.idle)
                row.priority[:], row.first.cluster = [jobs.ad.integer("JobPrio")], jobs.id
                if jobs.id not in self.snapshot.autoclusters:
                    row.ad.json = encode(jobs.ad)
        return page
