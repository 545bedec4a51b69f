"""Matchmaking and the simulated pool. The ads are those that condor_submit and the startd make."""

import asyncio
import contextlib
import itertools
import operator
import os
import statistics
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import mixture

from condorlet.classad import ClassAd, Expr, accepts, decode, encode, format_new, references, symmetric_match
from condorlet.lang.config import from_text
from condorlet.lang.submit import read_submit
from condorlet.model.outcomes import Runs
from condorlet.negotiator.accounting.shares import UserPrio
from condorlet.negotiator.matching.matcher import Matcher
from condorlet.negotiator.matching.planner import MatchPlan, planning
from condorlet.negotiator.service import MOST_MATCHES
from condorlet.negotiator.settings import NegotiatorSettings
from condorlet.negotiator.snapshot import Snapshot
from condorlet.negotiator.steps import in_slices
from condorlet.pool.control.controls import Controls
from condorlet.pool.simulation import SimulatedEngine
from condorlet.proto import services
from condorlet.proto.collector_pb2 import ChangesPage
from condorlet.proto.common_pb2 import Query
from condorlet.proto.negotiator_pb2 import AccountsRequest
from condorlet.proto.schedd_pb2 import ActRequest, DemandPage, JobQuery, Selection
from gauges import Figures, expect, megabytes, scaled, timed

STATIC = "NUM_CPUS = 1\nNUM_SLOTS_TYPE_1 = 1\nSLOT_TYPE_1 = 100%\nSLOT_TYPE_1_PARTITIONABLE = false\n"
KINDS, AUTOCLUSTERS, USERS = 50, 500, 10
RACKS = 10
"""Each kind of slot is in one rack, and each autocluster requires one."""
CHOOSY = (
    "request_memory = 1024 * pow(2, NumJobStarts)\nrequest_disk = 2G\n"
    'requirements = TARGET.Machine != "node7" && TARGET.Cpus >= 2'
)


@contextlib.contextmanager
def _pool(config: str = "", nodes: int = 1) -> Iterator[SimulatedEngine]:
    with contextlib.closing(SimulatedEngine(from_text(config), nodes)) as engine:
        yield engine


def _submit(engine: SimulatedEngine, commands: str) -> None:
    description = read_submit(
        f"executable = /bin/true\n{commands}",
        engine.config.scoped("SUBMIT"),
        cwd=Path.cwd(),
        environ={},
        owner="ann",
        now=engine.now(),
    )
    engine.client.submit(description, [Runs(hours=1)])


def _ads(config: str, commands: str) -> tuple[ClassAd, list[ClassAd]]:
    """An empty slot, and jobs as the queue holds them."""
    with _pool(config) as engine:
        _submit(engine, f"hold = true\n{commands}")
        (slot,) = engine.client.ads("Machine")
        return slot, list(engine.client.query(JobQuery()))


def _varied(slot: ClassAd, number: int) -> ClassAd:
    ad, memory = slot.copy(), 16384 + 1024 * (number % KINDS)
    ad.update({"Name": f"slot1@node{number}", "Machine": f"node{number}", "Rack": number % RACKS})
    ad.update(dict.fromkeys(("Memory", "TotalMemory", "TotalSlotMemory"), memory))
    return ad


def simulated(scale: float) -> Figures:
    nodes = scaled(1000, scale)
    jobs, began = 8 * nodes, time.perf_counter()
    with _pool(nodes=nodes) as engine:
        yield f"Start {nodes:,} nodes, s", time.perf_counter() - began
        controls, began = Controls(engine), time.perf_counter()
        _submit(engine, f"queue {jobs}")
        controls.settle()
        yield f"{jobs:,} jobs all running, s", time.perf_counter() - began
        running = engine.client.query(JobQuery(query=Query(projection=["JobStatus"])))
        expect("running jobs", sum(job["JobStatus"] == 2 for job in running), jobs)
        yield "Memory of the process, MB", megabytes([os.getpid()], "Rss")
        yield from _quiet_cycle(engine, scaled(AUTOCLUSTERS, scale))
        yield "An hour passes and they finish, s", timed(controls.advance, 3660)
        done = engine.client.history(JobQuery(query=Query(projection=["ExitCode"])))
        expect("completed jobs", sum(job.get("ExitCode") == 0 for job in done), jobs)


def _quiet_cycle(engine: SimulatedEngine, autoclusters: int) -> Figures:
    """Asking for the accounts runs a whole cycle: the collector's part, the schedd's and the negotiator's."""
    client, controls = engine.client, Controls(engine)
    _submit(engine, f"size = 512 + $(Process)\nrequest_memory = $INT(size)\nqueue {autoclusters}")
    controls.settle()
    negotiator = client.connect(services.BlockingNegotiator, "negotiator")
    seconds = [timed(lambda: list(negotiator.accounts(AccountsRequest()))) for _ in range(5)]
    label = (
        f"With {autoclusters} autoclusters waiting, a cycle of all three daemons in which nothing changed, s"
    )
    yield label, statistics.median(seconds)
    removed = client.act(ActRequest.REMOVE, Selection(), "JobStatus == 1")
    expect("waiting jobs", len(removed), autoclusters)
    controls.settle()


def negotiation(scale: float) -> Figures:
    slots, autoclusters = scaled(10_000, scale), scaled(AUTOCLUSTERS, scale, least=RACKS)
    commands = (
        f"size = 512 + 3 * $(Process)\nrequest_memory = $INT(size)\nrack = $(Process) % {RACKS}\n"
        f"requirements = TARGET.Rack == $INT(rack)\nqueue {autoclusters}"
    )
    yield f"Slots, of {min(KINDS, slots)} kinds", slots
    yield (
        f"Idle jobs, in {autoclusters} autoclusters that each fit {KINDS // RACKS} kinds of {KINDS}",
        200 * autoclusters,
    )
    yield "Matches that the service sends at a time, before it plans the rest again", MOST_MATCHES
    for label, config in (("Static slots", STATIC), ("Partitionable slots of 8 cpus", "")):
        slot, jobs = _ads(config, commands)
        for name, figure in _cycles([_varied(slot, number) for number in range(slots)], jobs, 200):
            yield f"{label}: {name}", figure


def _cycles(slots: list[ClassAd], autoclusters: list[ClassAd], idle: int) -> Figures:
    """The steps of the negotiator's cycle, from the replies that it gets to the plan."""
    snapshot, matcher = Snapshot(), Matcher(NegotiatorSettings(from_text("").scoped("NEGOTIATOR")))
    changes = ChangesPage()
    for ad in slots:
        changes.changes.add(node=ad["Machine"], key=ad["Name"]).ad.json = encode(ad)

    def fetch(changes: ChangesPage, demand: bytes) -> None:
        snapshot.apply_changes([changes])
        matcher.prepare(snapshot, 0)
        snapshot.apply_demand([DemandPage.FromString(demand)])
        matcher.prepare(snapshot, 0)

    def decide() -> MatchPlan:
        # Not asyncio.run, which in Python 3.11 makes the repr of its result twice: all the matches.
        with contextlib.closing(asyncio.new_event_loop()) as loop:
            return loop.run_until_complete(in_slices(planning(snapshot, matcher, lambda _: UserPrio(500.0))))

    yield "read and sort every slot's ad, as after a restart, s", timed(fetch, changes, b"")
    demand = DemandPage(epoch="1")
    for number, job in enumerate(autoclusters, start=1):
        submitter = f"user{(number - 1) // RACKS % USERS}@localhost"  # so that all compete for every rack
        row = demand.autoclusters.add(id=number, submitter=submitter, idle=idle)
        row.first.cluster, row.ad.json = number, encode(_significant(job, matcher))
    message = demand.SerializeToString()
    yield "cold cycle, s", timed(fetch, ChangesPage(), message) + timed(decide)
    for row in demand.autoclusters:
        row.ClearField("ad")
    message, began = demand.SerializeToString(), time.perf_counter()
    fetch(ChangesPage(), message)
    matches = decide().matches
    yield "warm cycle, s", time.perf_counter() - began
    wanted = Counter(job["ProcId"] % RACKS for job in autoclusters for _ in range(idle))
    offered = Counter(ad["Rack"] for ad in slots for _ in range(ad["Cpus"]))
    expect("matches by rack", Counter(match.slot.ad["Rack"] for match in matches), wanted & offered)
    yield "matches in each", len(matches)

    for number, match in enumerate(matches):
        demand.autoclusters[match.job.id - 1].idle -= 1
        claim = demand.claims.add(id=str(number), node=match.slot.node, slot=match.slot.name)
        claim.submitter, claim.weight = match.job.submitter, match.fit.weight
        claim.resources.update(dict(match.fit.size))
    waiting = [row for row in demand.autoclusters if row.idle]
    held = DemandPage(epoch=demand.epoch, autoclusters=waiting, claims=demand.claims)
    fetch(ChangesPage(), held.SerializeToString())
    message = DemandPage(epoch=demand.epoch, update=True).SerializeToString()
    before = snapshot.slots_version, snapshot.demand_version, matcher.generation
    seconds = timed(fetch, ChangesPage(), message)
    yield "those claims held and nothing changed, the negotiator's part, s", seconds
    expect("claims", len(snapshot.claims), len(matches))
    # While these stay the same, the negotiator keeps its last plan.
    expect("versions", (snapshot.slots_version, snapshot.demand_version, matcher.generation), before)


def _significant(job: ClassAd, matcher: Matcher) -> ClassAd:
    """What the schedd sends of a class: the attributes that matching may read."""
    names = {*matcher.significant, "requirements", "rank", "owner"}
    names.update(*(references(job[name], job).my for name in names if name in job))
    return ClassAd({name: item for name, item in job.items() if name.lower() in names})


def matching(scale: float) -> Figures:
    import classad2
    import htcondor2  # noqa: F401  (adds stringListMember and the like to the language)

    expect("HTCondor's own classad2, and not condorlet's stand-in", hasattr(classad2, "classad2_impl"), True)

    cases = {
        "Plain job that fits": ("size = 1000 + $(Process)\nrequest_memory = $INT(size)", True),
        "Plain job that is too large": ("size = 900000 + $(Process)\nrequest_memory = $INT(size)", False),
        "Job with a growing request and its own requirements": (CHOOSY, True),
    }
    for label, (commands, fits) in cases.items():
        slot, jobs = _ads("", f"{commands}\nqueue 10")
        slots = [decode(encode(_varied(slot, number))) for number in range(10, 20)]
        expect("answers", {symmetric_match(job, slot) for job in jobs for slot in slots}, {fits})
        yield from _compared(label, jobs, slots, scaled(100, scale, least=2))
    yield from _mixed(scale)


def _mixed(scale: float) -> Figures:
    """Each job in turn meets every slot, as in a cycle, so that no two matches in a row are alike."""
    kinds = [_ads(f"START = {start}", "queue")[0] for start in mixture.STARTS]
    many = [
        _varied(kinds[number // 2 % len(kinds)], number) for number in range(scaled(10_000, scale, least=20))
    ]
    for number, slot in enumerate(many):
        slot.update(mixture.site_attributes(number))
    many = [decode(encode(slot)) for slot in many]
    slots = many[: scaled(300, scale, least=10)]
    jobs = [_ads("", f"{commands}\nqueue")[1][0] for commands in mixture.jobs(scaled(48, scale, least=7))]
    for job in jobs[2::3]:
        job.update(mixture.HAS_RUN)
    yield f"Mixture: slots, with {len(kinds)} START expressions", len(slots)
    first = _microseconds(symmetric_match, list(itertools.product(jobs, slots)))
    yield f"Mixture of {len(jobs)} kinds of job: the first round, in which the code is written, µs", first
    for some in (jobs[:6], jobs):
        yield from _compared(f"Mixture of {len(some)} kinds of job", some, slots, scaled(8, scale, least=2))
    ranking = [(job, slot) for job in jobs for slot in slots if isinstance(job["Rank"], Expr)]
    yield "Mixture: a job's Rank, µs", min(_microseconds(_rank, ranking) for _ in range(3))
    # More machines than the evaluator remembers answers for.
    yield from _compared(f"Mixture of 6 kinds of job on {len(many):,} slots", jobs[:6], many, 2)


def _compared(label: str, jobs: list[ClassAd], slots: list[ClassAd], rounds: int) -> Figures:
    import classad2

    ours = list(itertools.product(jobs, slots))
    theirs = list(
        itertools.product(*([classad2.ClassAd(format_new(ad)) for ad in ads] for ads in (jobs, slots)))
    )
    sides = ((classad2.ClassAd.symmetricMatch, theirs), (symmetric_match, ours), (_both_accept, ours))
    # Twice running, or a short round pays for the processor's caches that the side before it emptied.
    taken = [[min(_microseconds(*side), _microseconds(*side)) for side in sides] for _ in range(rounds)]
    right, *answers = ([match(*pair) for pair in pairs] for match, pairs in sides)
    expect(
        "answers that differ from HTCondor's", [sum(map(operator.ne, right, got)) for got in answers], [0, 0]
    )
    yield f"{label}: pairs that match, %", 100 * statistics.mean(right)
    reference, *times = map(min, zip(*taken, strict=True))
    yield f"{label}: `classad2` {classad2.version()} `symmetricMatch`, µs", reference
    ways = ("`symmetric_match`", "`accepts` on each side, as the negotiator does")
    for way, microseconds in zip(ways, times, strict=True):
        yield f"{label}: {way}, µs", microseconds
        yield f"{label}: {way}, advantage", reference / microseconds


def _rank(job: ClassAd, slot: ClassAd) -> object:
    return job.evaluate("Rank", slot)


def _both_accept(job: ClassAd, slot: ClassAd) -> bool:
    return accepts(job, slot, 0) and accepts(slot, job, 0)


def _microseconds(match: Callable[..., object], pairs: list[tuple[object, object]]) -> float:
    began = time.thread_time()
    for job, slot in pairs:
        match(job, slot)
    return 1e6 * (time.thread_time() - began) / len(pairs)
