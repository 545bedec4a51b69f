"""Scheduler and local universe jobs, which run beside the schedd, with no negotiator and no accounting.

Whoever hosts the schedd also answers as a startd at its address. That one is given these jobs directly,
so that their attempts, policy, signals and logs are those of any job. A job that has a shadow is given
to the startd in that shadow instead.
"""

import math
from collections import Counter
from collections.abc import Callable
from functools import partial

from condorlet.classad import ClassAd, Expr, is_true, next_change, parse, references
from condorlet.lang.codes import Universe
from condorlet.lang.config import Config
from condorlet.proto import services
from condorlet.proto.claims_pb2 import SyncRequest
from condorlet.proto.common_pb2 import Empty
from condorlet.runtime.clock import Timer
from condorlet.runtime.daemon.context import Context
from condorlet.schedd.claims.dispatch import OWN_NODE, Dispatcher, is_local_node
from condorlet.schedd.queue.job_queue import JobQueue

_ANY_AMOUNT = 2**62
_REQUIREMENTS = parse("MY.Requirements")
_LOOK_AGAIN = 60.0
"""Seconds between looks at a rule that reads the time in a way that cannot be worked out."""


class LocalRules:
    """What the config says about starting scheduler and local universe jobs."""

    def __init__(self, config: Config, schedd: ClassAd) -> None:
        self.start = {
            int(Universe.SCHEDULER): config.expr_if_sound("START_SCHEDULER_UNIVERSE") or parse("true"),
            int(Universe.LOCAL): config.expr_if_sound("START_LOCAL_UNIVERSE") or parse("true"),
        }
        self.per_owner = config.integer("MAX_RUNNING_SCHEDULER_JOBS_PER_OWNER")
        self.host = ClassAd({"Arch": config.get("ARCH") or "", "OpSys": config.get("OPSYS") or ""}, schedd)
        """What a job's Requirements are held against. Nothing is set aside for it, so any request fits."""
        self.host.update(dict.fromkeys(("Cpus", "Memory", "Disk"), _ANY_AMOUNT))
        totals = ClassAd(dict.fromkeys(map(_total, self.start), 0), self.host)
        reads = {universe: references(start, totals) for universe, start in self.start.items()}
        self.depends_on_job = {universe for universe, read in reads.items() if read.target or read.opaque}
        """The universes whose START depends on the job."""


def _total(universe: int) -> str:
    return f"Total{Universe(universe).name.title()}JobsRunning"


class LocalJobs:
    def __init__(self, context: Context, rules: Callable[[], LocalRules]) -> None:
        self._context = context
        self._rules = rules
        self._is_open = True
        self._waker = context.background_task("waking the schedd's own startd", self._wake)
        self._timers: dict[str, Timer] = {}
        self.wake_shadows: Callable[[list[str]], None] = lambda names: None

    def close(self) -> None:
        """Start no more jobs."""
        self._is_open = False

    async def stop(self) -> None:
        await self._waker.stop()

    def wake(self) -> None:
        self._waker.wake()

    def offer(
        self,
        queue: JobQueue,
        dispatcher: Dispatcher,
        request: SyncRequest,
        machine: ClassAd | None,
        now: float,
    ) -> None:
        """Give the schedd's own startd, or a shadow's on that `machine`, every job that may start there.

        The reply to its request orders them.
        """
        waiting, node = queue.idle.local, dispatcher.nodes.get(request.node)
        if not (waiting and self._is_open and is_local_node(request.node)):
            return
        shadow = "" if request.node == OWN_NODE else request.node
        rules, running = self._rules(), [job.ad for _, job, _ in node.attempts()] if node else []
        universes = Counter(ad.integer("JobUniverse") for ad in running)
        owners = Counter((ad.integer("JobUniverse"), ad.string("Owner")) for ad in running)

        def host() -> ClassAd:
            ad = ClassAd({_total(each): universes[each] for each in rules.start}, rules.host)
            ad.update(machine or {})
            return ad

        again = math.inf

        def holds(rule: Expr, my: ClassAd, target: ClassAd | None) -> bool:
            nonlocal again
            if not (is_met := is_true(rule.evaluate(my, target, now))):
                change = next_change(rule, my, target, now)
                again = min(again, now + _LOOK_AGAIN if change is None else change)
            return is_met

        def has_room(universe: int, owner: str, job: ClassAd | None = None) -> bool:
            """Whether the job may start or, with no job, whether any of that universe and owner might."""
            if universe == Universe.SCHEDULER and owners[universe, owner] >= rules.per_owner:
                return False
            if universe == Universe.LOCAL and dispatcher.throttle.is_paused:
                return False
            if job is None and universe in rules.depends_on_job:
                return True
            return holds(rules.start[universe], host(), job)

        chosen = []
        for job in waiting.in_order(shadow, has_room):
            universe, owner = job.ad.integer("JobUniverse"), job.ad.string("Owner")
            if has_room(universe, owner, job.ad) and holds(_REQUIREMENTS, job.ad, host()):
                chosen.append(job)
                universes[universe] += 1
                owners[universe, owner] += 1
                if universe == Universe.LOCAL:
                    dispatcher.throttle.started(queue.policy.starts, job.ad, None, now)
        for job in chosen:
            dispatcher.start_here(job, request)
        if timer := self._timers.pop(shadow, None):
            timer.cancel()
        if again < math.inf:
            wake = partial(self.wake_shadows, [shadow]) if shadow else self._waker.wake
            self._timers[shadow] = self._context.clock.call_at(again, wake)

    async def _wake(self) -> None:
        if self._is_open:
            await self._context.network.connect(services.Startd, self._context.address).wake(Empty())
