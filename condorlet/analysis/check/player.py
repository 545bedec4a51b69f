"""Plays a job through the simulated pool. The real services decide; this only watches and moves time on.

"For ever" has to be told from "for long" in a few attempts. So a job that goes round and round is edited to
stand just short of the next count that its policy names, and at last to be a year old and very large. If the
pool still sends it round again, nothing will stop it.
"""

from __future__ import annotations

import math
from collections.abc import Mapping

from condorlet.analysis.check import attributes, expressions
from condorlet.analysis.check.checked_job import CheckedJob
from condorlet.analysis.check.expressions import is_call, is_chain
from condorlet.analysis.check.scenarios import YEAR, Ending, Play, Scenario, ScenarioName
from condorlet.analysis.check.site import MOST_DISK, MOST_MEMORY
from condorlet.classad import ClassAd, Expr, Value, conjuncts, decode, literal, parse, references
from condorlet.classad.tree import Brackets, Chain
from condorlet.client.requests import ClusterAds
from condorlet.lang import cron
from condorlet.lang.codes import JobStatus
from condorlet.lang.config import Config
from condorlet.model.outcomes import stages
from condorlet.model.story import tell
from condorlet.pool.control import operations
from condorlet.pool.simulation import SimulatedEngine
from condorlet.proto.common_pb2 import JobId
from condorlet.proto.negotiator_pb2 import Analysis
from condorlet.proto.schedd_pb2 import ActRequest, JobEvent, JobStory, Selection

_HORIZON = 3 * YEAR
"""A job to which nothing happens for this long is taken to stay as it is."""
_FIRST_ROUNDS = 3
_GROWING_ROUNDS = 8
_MOST_ROUNDS = 40
_NEAR = 3
"""A limit this few tries ahead is played up to."""
_QUIET_STOPS = 4
"""After this many timers that change nothing, the rest are skipped and time moves in strides."""
_FIRST_STRIDE = 600
_ABOUT_TO_RUN = (Analysis.MATCHED, Analysis.NOT_IDLE, Analysis.BUSY, Analysis.PRIORITY)
_FAR_COUNT, _FAR_POWER = 10_000, 30
NO_LOGS = """
EVENT_LOG =
SCHEDD.EVENT_LOG =
JOB_TRANSFORM_NAMES = $(JOB_TRANSFORM_NAMES) NoLogs
JOB_TRANSFORM_NoLogs @=end
    REQUIREMENTS UserLog isnt undefined || DAGManNodesLog isnt undefined
    SET UserLog "/dev/null"
    DELETE DAGManNodesLog
@end
"""
"""Config that discards all logs. The transform comes last, as the site's own may name a log too."""
_NOT_PLAYED = (
    "JobMaterializeLimit",
    "JobMaterializeMaxIdle",
    "RequireGPUs",
    "IsNoopJob",
    "SkipIfDataflow",
    "NextJobStartDelay",
    *(field.attribute for field in cron.FIELDS),
)
_ENDINGS = {JobEvent.TERMINATED: Ending.DONE, JobEvent.REMOVED: Ending.REMOVED}
_MOVES = (JobEvent.PLACED, JobEvent.EVICTED, JobEvent.HELD, JobEvent.RELEASED, *_ENDINGS)


class Player:
    """A simulated pool in which one job is played, once for each of its fates."""

    def __init__(self, checked: CheckedJob, config: Config) -> None:
        self.checked = checked
        self.warnings: list[str] = []
        """The warnings that the schedd gave when the job was submitted."""
        self._engine = SimulatedEngine(config.followed_by(NO_LOGS), checked.site.nodes)

    def close(self) -> None:
        self._engine.close()

    def play_all(self, scenarios: list[Scenario]) -> list[Play]:
        """Play each of the fates. Raises Refused if the site does not take the job."""
        # Side by side they share the stops of the clock, which is much faster, but none may wait for another.
        has_room = not (self.checked.site.describes_nodes or "ConcurrencyLimits" in self.checked.admitted)
        together = [
            self._start(scenario, {})
            for scenario in scenarios
            if has_room and scenario.name is not ScenarioName.HANG
        ]
        plays = {play.scenario.name: play for play in self._follow(together)}
        return [plays.get(scenario.name) or self.play(scenario) for scenario in scenarios]

    def play(self, scenario: Scenario, changes: Mapping[str, Value | Expr] | None = None) -> Play:
        """Play one fate, with `changes` made to the job's ad."""
        return self._follow([self._start(scenario, changes or {})])[0]

    def _start(self, scenario: Scenario, changes: Mapping[str, Value | Expr]) -> _PlayedJob:
        job = _PlayedJob(self._engine, self._submit(scenario, changes), self.checked, scenario)
        admitted = self.checked.admitted
        is_transformed = admitted.get("Requirements") != self.checked.ad.get("Requirements")
        if is_transformed and "Requirements" not in changes:
            job.edit({"Requirements": self._decidable(admitted)})
        if admitted.integer("JobStatus") == JobStatus.HELD:
            job.act(ActRequest.RELEASE)
        return job

    def _follow(self, jobs: list[_PlayedJob]) -> list[Play]:
        quiet, stride = 0, 0.0

        def poll() -> bool:
            nonlocal quiet, stride
            changes = [job.poll() for job in jobs if job.play is None]
            is_busy = any(changes) or any(job.is_working() for job in jobs)
            quiet, stride = (0, 0.0) if is_busy else (quiet + 1, stride)
            return all(job.play for job in jobs) or quiet >= _QUIET_STOPS

        while not all(job.play for job in jobs):
            if quiet >= _QUIET_STOPS:
                stride = max(4 * stride, _FIRST_STRIDE)
                conditions = self._engine.conditions()
                conditions.offset += stride
                self._engine.remember(conditions)
            operations.advance(self._engine, _HORIZON, until=poll)
        return [job.play for job in jobs if job.play]

    def _submit(self, scenario: Scenario, changes: Mapping[str, Value | Expr]) -> int:
        ad, client = playable(self.checked.ad), self._engine.client
        ad.update({"Requirements": self._decidable(ad), **changes})
        origins = [origin for origin in self.checked.origins if origin.clause]
        cluster = ClusterAds(client.new_cluster(), ad, [ClassAd({"ProcId": 0})], origins)
        _, self.warnings = client.submit_clusters([cluster], scenario.outcomes)
        return cluster.id

    def _decidable(self, job: ClassAd) -> Expr:
        """The job's Requirements, without the clauses that only the real machines could answer."""
        clauses = conjuncts(literal(job.get("Requirements", True)))
        clauses = [clause for clause in clauses if "deferraltime" not in references(clause).my]
        return all_of([clause for clause in clauses if self.checked.site.decides(clause, job)])


def playable(job: ClassAd) -> ClassAd:
    """A copy of the job, without what would keep it from being played at once."""
    ad = job.flattened()
    if "DeferralTime" in ad or cron.is_scheduled(ad):
        # Each try is played from its match, and then waits in its slot for as long as it may have to.
        lead = ad.integer("DeferralPrepTime") + ad.integer("ScheddInterval")
        if not cron.is_scheduled(ad):
            now = ad.integer("QDate")
            lead = min(lead, ad.integer("DeferralTime", now=now) - now)
        ad["DeferralTime"] = parse(f"time() + {max(lead, 0)}")
    for name in (*_NOT_PLAYED, "ProcId"):
        ad.discard(name)
    for name, item in list(ad.items()):
        if isinstance(item, str) and "$$(" in item:
            ad[name] = item.replace("$$(", "(")  # only the real machines have what it stands for
    ad["Owner"] = ad.string("Owner", "nobody")
    return ad


def all_of(clauses: list[Expr]) -> Expr:
    terms = tuple(map(Brackets, clauses or [literal(True)]))
    return Chain(terms, ("&&",) * (len(terms) - 1)) if len(terms) > 1 else terms[0]


class _PlayedJob:
    """A job in the simulated pool. `play` is set once its ending is known."""

    def __init__(
        self, engine: SimulatedEngine, cluster: int, checked: CheckedJob, scenario: Scenario
    ) -> None:
        self.play: Play | None = None
        self._engine = engine
        self._client = engine.client
        self._id = JobId(cluster=cluster, proc=0)
        self._checked_job = checked
        self._scenario = scenario
        self._story = JobStory()
        self._analysis: Analysis | None = None
        self._goal = _FIRST_ROUNDS
        """The round in which the job is next edited or judged."""
        self._aged_after: int | None = None
        """How many of its attempts are worth showing, once it has been aged."""

    def edit(self, values: Mapping[str, Value | Expr]) -> None:
        self._client.edit(ClassAd(values), Selection(jobs=[self._id]))

    def act(self, action: ActRequest.Action) -> None:
        self._client.act(action, Selection(jobs=[self._id]))

    def poll(self) -> bool:
        """Read the job's story, and edit or finish the job if need be. Returns whether it has changed."""
        seen, self._story = len(self._story.events), self._client.story(self._id)
        has_changed = len(self._story.events) > seen
        if ending := self._ending(has_changed):
            self._finish(ending)
        elif (rounds := self._rounds()) >= self._goal:
            if self._aged_after is not None:
                self._finish(Ending.LOOPING)
            elif rounds < _MOST_ROUNDS and self._approach_a_limit():
                self._goal = rounds + 1
            else:
                self._aged_after, self._goal = self._goal, rounds + 2
                self._age()
        return has_changed

    def is_working(self) -> bool:
        """Whether it is the healthy job, and runs. A stride would leave its CPU time behind the clock."""
        if self.play or self._scenario.name is not ScenarioName.HEALTHY:
            return False
        move = next((event for event in reversed(self._story.events) if event.kind in _MOVES), JobEvent())
        seconds = sum(stage.duration for stage in stages(self._scenario.outcomes[0]))
        return move.kind == JobEvent.PLACED and self._story.now - move.time <= seconds

    def _ending(self, has_changed: bool) -> Ending | None:
        story = self._story
        move = next((event.kind for event in reversed(story.events) if event.kind in _MOVES), None)
        is_stale = story.now - story.events[-1].time >= _HORIZON
        if move in _ENDINGS:
            return _ENDINGS[move]
        if move == JobEvent.PLACED:
            return Ending.LOOPING if is_stale else None  # suspended, by the machine's policy
        if move == JobEvent.HELD:
            if is_stale and story.policy_pending and self._aged_after is not None:
                return Ending.LOOPING  # its back-off has outgrown the horizon
            return Ending.HELD if is_stale or not story.policy_pending else None
        if has_changed:
            analysis = self._client.analyze(self._id)
            if analysis.verdict not in _ABOUT_TO_RUN:
                self._analysis = analysis
            is_stale |= analysis.hopeless and not story.policy_pending
        return Ending.UNMATCHABLE if is_stale else None

    def _finish(self, ending: Ending) -> None:
        told = tell(self._story)
        self.play = Play(
            scenario=self._scenario,
            ending=ending,
            attempts=told.attempts[: self._aged_after],
            events=told.events,
            ad=self._ad(),
            analysis=self._analysis,
            is_aged=self._aged_after is not None,
            is_growing=self._is_growing(),
        )
        if self._story.in_queue:
            self.act(ActRequest.REMOVE)

    def _ad(self) -> ClassAd:
        return decode(self._story.ad.json)

    def _placements(self) -> list[JobEvent]:
        return [event for event in self._story.events if event.kind == JobEvent.PLACED]

    def _rounds(self) -> int:
        """How often the job has gone round. Rules can hold and release it without its getting a slot."""
        return max(
            len(self._placements()), sum(event.kind == JobEvent.RELEASED for event in self._story.events)
        )

    def _is_growing(self) -> bool:
        sizes = [event.requested for event in self._placements()[-2:]]
        return len(sizes) == 2 and any(size > sizes[0].get(name, 0) for name, size in sizes[1].items())

    def _approach_a_limit(self) -> bool:
        """Move the job's counts up to its policy's next limit. Returns whether another round is useful."""
        if self._is_growing() and self._rounds() < _GROWING_ROUNDS:
            return True
        ad = self._ad()
        counts = _counts(ad)
        count = max(counts.values(), default=0)
        ahead = [limit for limit in self._limits(ad, counts) if limit + 1 >= count]
        if ahead and min(ahead) - count > _NEAR:
            self.edit(_raised(ad, math.floor(min(ahead)) - count - 1))
        return bool(ahead)

    def _limits(self, ad: ClassAd, counts: Mapping[str, int]) -> list[float]:
        limits: list[float | None] = [
            expressions.count_limit(comparison, ad)
            for rule in self._checked_job.policy()
            for comparison in expressions.comparisons(rule)
            if not expressions.reads(comparison.whole, ad).isdisjoint(counts)
        ]
        if "numholds" in counts:
            limits.append(self._engine.config.scoped("SCHEDD").integer("SYSTEM_MAX_RELEASES"))
        return [limit for limit in limits if limit is not None]

    def _age(self) -> None:
        ad = self._ad()
        values: dict[str, Value | Expr] = {}
        values |= {name: ad.integer(name) - YEAR for name in ("QDate", "JobStartDate") if name in ad}
        sums = ("RemoteWallClockTime", "CumulativeSlotTime", "CumulativeRemoteUserCpu")
        values |= {name: ad.number(name) + YEAR for name in sums if ad.number(name)}
        if self._is_growing():
            nodes = (node for _, item in ad.items() if isinstance(item, Expr) for node in item.walk())
            has_power = any(is_call(node, "pow") or is_chain(node, "<<") for node in nodes)
            count = max(_counts(ad).values(), default=0)
            values |= _raised(ad, max((_FAR_POWER if has_power else _FAR_COUNT) - count, 0))
            values |= self._enlarged(ad)
        self.edit(values)

    def _enlarged(self, ad: ClassAd) -> dict[str, int]:
        """What the ad would say once the job had outgrown a slot of the greatest size."""
        values: dict[str, int] = {}
        for resource, usage, size, kib in (
            ("Memory", "ResidentSetSize", MOST_MEMORY, 1024),
            ("Disk", "DiskUsage", MOST_DISK, 1),
        ):
            raw = f"{usage}_RAW"
            if raw in ad and ad.integer(raw) * 16 > ad.integer(f"{resource}Provisioned") * kib:
                values |= {usage: size * kib, f"{resource}Provisioned": size}
                if f"TransformBody_Request{resource}" in ad:
                    values[f"Request{resource}"] = ad.integer(f"MaxRequest{resource}", size)
        return values


def _counts(ad: ClassAd) -> dict[str, int]:
    """The counters that rise as the job goes round, by lower-case name. A tally is given by its greatest."""
    counts = {key: ad.integer(key) for key in attributes.COUNTERS}
    for key in attributes.TALLIES:
        if isinstance(tally := ad.get(key), ClassAd):
            counts[key] = max(map(tally.integer, tally), default=0)
    return {key: count for key, count in counts.items() if count >= _FIRST_ROUNDS - 1}


def _raised(ad: ClassAd, by: int) -> dict[str, Value]:
    values: dict[str, Value] = {}
    for key, count in _counts(ad).items():
        if isinstance(tally := ad.get(key), ClassAd):
            raised = {name: tally.integer(name) + by * (tally.integer(name) == count) for name in tally}
            values[attributes.TALLIES[key]] = ClassAd(raised)
        else:
            values[attributes.COUNTERS[key]] = count + by
    return values
